#include "init.h"

#include <fcntl.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define FULL_STDERR_MS 1000

static void write_unless_full(int fd, const char *line) {
  struct pollfd output = {.fd = fd, .events = POLLOUT};
  if (fd < 0 || poll(&output, 1, FULL_STDERR_MS) <= 0) return;
  if (write(fd, line, strlen(line)) < 0) return;
}

_Noreturn void fail(const char *format, ...) {
  char line[PIPE_BUF] = "epitaph: ";
  size_t prefix = strlen(line);
  va_list values;
  va_start(values, format);
  vsnprintf(line + prefix, sizeof line - prefix - 1, format, values);
  va_end(values);
  for (char *at = line; *at; at++) {
    if ((unsigned char)*at < ' ') *at = '?';
  }
  strcat(line, "\n");

  write_unless_full(STDERR_FILENO, line);
  write_unless_full(open("/dev/termination-log", O_WRONLY | O_APPEND | O_NONBLOCK), line);
  _exit(EXIT_WRAPPER_FAILED);
}

// A caller may leave 0, 1 or 2 closed. The child must find them closed too, and no message may go to one of ours.
int above_stdio(int fd) {
  if (fd < 0 || fd > STDERR_FILENO) return fd;
  int moved = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  close(fd);
  return moved;
}
