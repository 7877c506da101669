#include "init.h"

#include <fcntl.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define FULL_STDERR_MS 1000

bool fails_silently;

static void write_unless_full(int fd, const char *line) {
  struct pollfd output = {.fd = fd, .events = POLLOUT};
  if (fd < 0 || poll(&output, 1, FULL_STDERR_MS) <= 0) return;
  if (write(fd, line, strlen(line)) < 0) return;
}

static void say(const char *format, va_list values) {
  char line[PIPE_BUF] = "epitaph: ";
  size_t prefix = strlen(line);
  if (fails_silently) return;
  vsnprintf(line + prefix, sizeof line - prefix - 1, format, values);
  for (char *at = line; *at; at++) {
    if ((unsigned char)*at < ' ') *at = '?';
  }
  strcat(line, "\n");

  write_unless_full(STDERR_FILENO, line);
  int log = open("/dev/termination-log", O_WRONLY | O_APPEND | O_NONBLOCK);
  write_unless_full(log, line);
  close(log);
}

void complain(const char *format, ...) {
  va_list values;
  va_start(values, format);
  say(format, values);
  va_end(values);
}

_Noreturn void fail(const char *format, ...) {
  va_list values;
  va_start(values, format);
  say(format, values);
  _exit(EXIT_WRAPPER_FAILED);
}

bool buffer_reserve(struct buffer *buffer, size_t total) {
  if (total < buffer->capacity) return true;
  size_t capacity = buffer->size + total + 1;
  char *bytes = realloc(buffer->bytes, capacity);
  if (bytes) *buffer = (struct buffer){bytes, buffer->size, capacity};
  return bytes != NULL;
}

bool buffer_add(struct buffer *buffer, const void *bytes, size_t size) {
  if (!buffer_reserve(buffer, buffer->size + size)) return false;
  if (size > 0) memcpy(buffer->bytes + buffer->size, bytes, size);
  buffer->size += size;
  return true;
}

void buffer_drop(struct buffer *buffer, size_t size) {
  if (size > 0) memmove(buffer->bytes, buffer->bytes + size, buffer->size -= size);
}

int64_t now_ms(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

// A caller may leave 0, 1 or 2 closed. The child must find them closed too, and no message may go to one of ours.
int above_stdio(int fd) {
  if (fd < 0 || fd > STDERR_FILENO) return fd;
  int moved = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  close(fd);
  return moved;
}

void close_from(int first) {
  if (syscall(SYS_close_range, first, ~0U, 0) == 0) return;
  // Before Linux 5.9. The limit can be a billion, so this stops where descriptors plausibly do.
  for (int fd = first; fd < 1024; fd++) close(fd);
}

// For a fork of ours. Whoever looks for the wrapper or the app with `pgrep -f` must not find it.
void retitle(char **argv, const char *title) {
  char **last = argv;
  while (last[1]) last++;
  strncpy(*argv, title, (size_t)(strchr(*last, '\0') - *argv));
  prctl(PR_SET_NAME, title);
}
