// How the next child is to be run. The settings are kept as they came, and applied in the fork, so that our own
// environment stays whole for the next supervisor. HEX is text with two digits for each byte.
//   unset HEX                the name of a variable that it must not inherit
//   set HEX                  NAME=VALUE
//   argument HEX             the next word of its command, which then stands in for our own arguments
//   directory HEX
//   user UID GID GROUP...
#include "init.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// Each ends with a NUL.
static struct buffer settings;
static bool is_incomplete;

static char *value_of(const char *setting, const char *key) {
  return strncmp(setting, key, strlen(key)) == 0 ? (char *)setting + strlen(key) : NULL;
}

// False if it is no such setting.
bool command_note(const char *setting) {
  static const char *const KEYS[] = {"unset ", "set ", "argument ", "directory ", "user "};
  for (size_t i = 0; i < COUNT(KEYS); i++) {
    if (!value_of(setting, KEYS[i])) continue;
    if (!buffer_add(&settings, setting, strlen(setting) + 1)) is_incomplete = true;
    return true;
  }
  return false;
}

void command_forget(void) {
  settings.size = 0;
  is_incomplete = false;
}

static int digit(char letter) { return letter <= '9' ? letter - '0' : letter - 'a' + 10; }

static char *decoded(char *hex) {
  char *to = hex;
  for (const char *from = hex; from[0] && from[1]; from += 2) *to++ = (char)(digit(from[0]) << 4 | digit(from[1]));
  *to = '\0';
  return hex;
}

// Call it in the fork. Returns the command to run, or NULL with errno and `step` set.
char **command_apply(char **command, enum step *step) {
  struct buffer words = {0};
  for (size_t at = 0; at < settings.size && !is_incomplete;) {
    char *setting = settings.bytes + at, *value;
    at += strlen(setting) + 1;
    if ((value = value_of(setting, "unset "))) unsetenv(decoded(value));
    else if ((value = value_of(setting, "set "))) putenv(decoded(value));
    else if ((value = value_of(setting, "argument "))) is_incomplete = !buffer_add(&words, &(char *){decoded(value)}, sizeof value);
    else if ((value = value_of(setting, "directory ")) && chdir(decoded(value)) < 0) *step = ENTERING_DIRECTORY;
    else if ((value = value_of(setting, "user ")) && !user_become(value)) *step = CHANGING_USER;
    if (*step != RUNNING_IT) return NULL;
  }
  errno = ENOMEM;
  if (is_incomplete) return NULL;
  if (words.size == 0) return command;
  return buffer_add(&words, &(char *){NULL}, sizeof(char *)) ? (char **)words.bytes : NULL;
}
