#include "init.h"

#include <string.h>
#include <unistd.h>

// Those of lib/cli/subcommands.ts. A test runs each of them through the init.
static const char *const SUBCOMMANDS[] = {
    "compose", "inject", "install", "notify", "restart", "status", "stop", "up", "wait", "webhook",
};

static bool starts_with(const char *text, const char *prefix) { return strncmp(text, prefix, strlen(prefix)) == 0; }

// The command, if it is all that was given. Anything that might be an option is for the supervisor to read.
char **plain_command(const char *program_name, char **arguments) {
  for (char **entry = environ; *entry; entry++) {
    // An image may say where the graveyard is, for the containers that turn out to need one.
    if (starts_with(*entry, "EPITAPH_GRAVEYARD=")) continue;
    if (starts_with(*entry, "EPITAPH_") || starts_with(*entry, "KUBEXIT_")) return NULL;
  }
  if (!*arguments) return NULL;
  if (strcmp(basename(program_name), "kubexit") == 0) return arguments;
  if (strcmp(*arguments, "--") == 0) return arguments[1] ? arguments + 1 : NULL;
  for (size_t i = 0; i < COUNT(SUBCOMMANDS); i++) {
    if (strcmp(*arguments, SUBCOMMANDS[i]) == 0) return NULL;
  }
  return **arguments == '-' ? NULL : arguments;
}
