// The socket to the supervisor. Each message is a line of words; a flag is 0 or 1.
//
// Reports:
//   hello IGNORED TERMINAL LEADER SIZE  the ignored signals as a hexadecimal mask, and whether we have a controlling
//                                       terminal and lead its session; then SIZE bytes of NUL-ended strings: our name,
//                                       our path and the environment
//   signal NUMBER KERNEL APART          whether the kernel sent it, and whether the child was outside our process group
//   started PID | failed ERRNO | stale  the answer to spawn
//   signalled RUNNING ERRNO             the answer to signal
//   polled UNREAD FULL BROKEN           the answer to poll
//   stopped SIGNAL | continued | exited CODE | killed SIGNAL
//
// Commands:
//   unset NAME                          keep this variable from the child
//   spawn SEEN INDEX OWN_GROUP LAST     run our arguments from INDEX on, unless we have reported over SEEN signals
//   poll PID                            look at the pipes that are this process's stdin and stdout
//   signal NUMBER GROUP                 signal the child, or its process group
//   suspend SIGNAL                      stop ourselves, unless the child is running
//   exit CODE
#include "init.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

int link_fd;

// A failure means that the supervisor has died, which the main loop is about to learn.
static void send_all(const char *bytes, size_t size) {
  while (size > 0) {
    ssize_t sent = send(link_fd, bytes, size, MSG_NOSIGNAL);
    if (sent < 0 && errno == EINTR) continue;
    if (sent < 0) return;
    bytes += sent;
    size -= (size_t)sent;
  }
}

static bool has_controlling_terminal(void) {
  for (int fd = 0; fd <= STDERR_FILENO; fd++) {
    if (tcgetpgrp(fd) >= 0) return true;
  }
  int terminal = open("/dev/tty", O_RDONLY | O_NONBLOCK | O_NOCTTY);
  if (terminal < 0) return false;
  bool is_terminal = isatty(terminal);
  close(terminal);
  return is_terminal;
}

void link_greet(const char *program_name, const char *path, uint64_t ignored_signals) {
  size_t size = strlen(program_name) + 1 + strlen(path) + 1;
  for (char **entry = environ; *entry; entry++) size += strlen(*entry) + 1;
  char *block = malloc(size);
  if (!block) fail("out of memory; raise the limit");
  char *end = stpcpy(stpcpy(block, program_name) + 1, path) + 1;
  for (char **entry = environ; *entry; entry++) end = stpcpy(end, *entry) + 1;

  link_report("hello %" PRIx64 " %d %d %zu", ignored_signals, has_controlling_terminal(),
              getsid(0) == getpid(), size);
  send_all(block, size);
  free(block);
}

void link_report(const char *format, ...) {
  char line[128];
  va_list values;
  va_start(values, format);
  int length = vsnprintf(line, sizeof line - 1, format, values);
  va_end(values);
  line[length] = '\n';
  send_all(line, (size_t)length + 1);
}

// Reads once and obeys each whole line. False when the supervisor has closed its end.
bool link_receive(void (*obey)(const char *command)) {
  static char buffer[4096];
  static size_t held;

  ssize_t received = read(link_fd, buffer + held, sizeof buffer - held);
  if (received <= 0) return received < 0 && errno == EINTR;
  held += (size_t)received;

  char *line = buffer;
  for (char *end; (end = memchr(line, '\n', held)); line = end + 1) {
    *end = '\0';
    held -= (size_t)(end + 1 - line);
    obey(line);
  }
  memmove(buffer, line, held);
  return true;
}
