// How the next child is to be run. The init stores each setting as it came and applies it in the fork, so that its own
// environment stays unchanged for the next supervisor. HEX is text with two digits for each byte.
//   unset HEX                the name of a variable that the child must not inherit
//   set HEX                  NAME=VALUE
//   argument HEX             the next word of the child's command, which then replaces the init's own arguments
//   directory HEX
//   user UID GID GROUP...
//   prints-to-stderr         the child's stdout is the init's stderr
#include "init.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// Each setting ends with a NUL.
static struct buffer settings;
static bool is_incomplete;

// Returns false if the line is not one of the settings above.
bool command_add_setting(const char *setting) {
  static const char *const KEYS[] = {"unset ", "set ", "argument ", "directory ", "user ", "prints-to-stderr"};
  for (size_t i = 0; i < COUNT(KEYS); i++) {
    if (!after_prefix(setting, KEYS[i])) continue;
    if (!buffer_add(&settings, setting, strlen(setting) + 1)) is_incomplete = true;
    return true;
  }
  return false;
}

void command_reset(void) {
  settings.size = 0;
  is_incomplete = false;
}

static int digit(char letter) { return letter <= '9' ? letter - '0' : letter - 'a' + 10; }

// Decodes in place.
static char *decoded(const char *hex) {
  char *start = (char *)hex, *to = start;
  for (const char *from = hex; from[0] && from[1]; from += 2) *to++ = (char)(digit(from[0]) << 4 | digit(from[1]));
  *to = '\0';
  return start;
}

static bool add_word(struct buffer *words, char *word) { return buffer_add(words, &word, sizeof word); }

// Call this in the fork. It returns the command to run, or NULL with errno and `step` set.
char **command_apply(char **command, enum step *step) {
  struct buffer words = {0};
  for (size_t at = 0; at < settings.size && !is_incomplete;) {
    const char *setting = settings.bytes + at, *value;
    at += strlen(setting) + 1;
    if ((value = after_prefix(setting, "unset "))) unsetenv(decoded(value));
    else if ((value = after_prefix(setting, "set "))) putenv(decoded(value));
    else if ((value = after_prefix(setting, "argument "))) is_incomplete = !add_word(&words, decoded(value));
    else if (strcmp(setting, "prints-to-stderr") == 0) dup2(STDERR_FILENO, STDOUT_FILENO);
    else if ((value = after_prefix(setting, "directory ")) && chdir(decoded(value)) < 0) *step = ENTERING_DIRECTORY;
    else if ((value = after_prefix(setting, "user ")) && !user_become(value)) *step = CHANGING_USER;
    if (*step != EXECUTING) return NULL;
  }
  errno = ENOMEM;
  if (is_incomplete) return NULL;
  if (words.size == 0) return command;
  return add_word(&words, NULL) ? (char **)words.bytes : NULL;
}
