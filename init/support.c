// Error messages, buffers, the clock, and descriptors.
#include "init.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define FULL_STDERR_MS 1000

bool errors_are_silenced;

static void write_unless_full(int fd, const char *line) {
  struct pollfd output = {.fd = fd, .events = POLLOUT};
  if (fd < 0 || poll(&output, 1, FULL_STDERR_MS) <= 0) return;
  if (write(fd, line, strlen(line)) < 0) return;
}

static void print_line(const char *format, va_list values) {
  char line[PIPE_BUF] = "epitaph: ";
  size_t prefix = strlen(line);
  if (errors_are_silenced) return;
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

void print_error(const char *format, ...) {
  va_list values;
  va_start(values, format);
  print_line(format, values);
  va_end(values);
}

_Noreturn void fail(const char *format, ...) {
  va_list values;
  va_start(values, format);
  print_line(format, values);
  _exit(EXIT_WRAPPER_FAILED);
}

_Noreturn void fail_for_descriptors(const char *action) {
  fail("cannot %s: %s; raise the limit on open files (ulimit -n)", action, strerror(errno));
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

// Returns the rest of `text`, or NULL if it does not start with `prefix`.
const char *after_prefix(const char *text, const char *prefix) {
  return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

// Returns the code that a shell would show for a status from waitpid, or -1 if the process has not ended.
int exit_code_of(int status) {
  return WIFEXITED(status) ? WEXITSTATUS(status) : WIFSIGNALED(status) ? KILLED_BY(WTERMSIG(status)) : -1;
}

int64_t now_ms(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

// Renames a fork of the init, so that `pgrep -f` does not take the fork for the wrapper or the app.
void set_title(char **argv, const char *title) {
  char **last = argv;
  while (last[1]) last++;
  strncpy(*argv, title, (size_t)(strchr(*last, '\0') - *argv));
  prctl(PR_SET_NAME, title);
}

// The caller may leave 0, 1 or 2 closed. Our own descriptors must not take those numbers: the child has to find them
// closed too, and an error message must not be written into one of our sockets.
int above_stdio(int fd) {
  if (fd < 0 || fd > STDERR_FILENO) return fd;
  int moved = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  close(fd);
  return moved;
}

void close_from(int first) {
  if (syscall(SYS_close_range, first, ~0U, 0) == 0) return;
  // Linux before 5.9 has no close_range. The limit on open files can be a billion, so the loop stops early.
  for (int fd = first; fd < 1024; fd++) close(fd);
}

union control {
  struct cmsghdr header;
  char space[CMSG_SPACE(sizeof(int))];
};

bool descriptor_pair(int ends[2], int flags) {
  return socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | flags, 0, ends) == 0 &&
         (ends[0] = above_stdio(ends[0])) >= 0 && (ends[1] = above_stdio(ends[1])) >= 0;
}

// Sends `fd` with the byte 1, which no message contains. It never blocks, and does nothing if the other side has left.
void descriptor_send(int socket, int fd) {
  union control control = {0};
  control.header = (struct cmsghdr){.cmsg_len = CMSG_LEN(sizeof fd), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
  memcpy(CMSG_DATA(&control.header), &fd, sizeof fd);
  struct iovec data = {"\1", 1};
  struct msghdr message = {.msg_iov = &data, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};
  if (sendmsg(socket, &message, MSG_NOSIGNAL | MSG_DONTWAIT) > 0) return;
  if (socket < 0 || errno == EPIPE || errno == ECONNRESET) return;
  fail_for_descriptors("pass a descriptor on");
}

// Works like a recv that never blocks. Sets `fd` to the descriptor that came with the bytes, or to -1.
ssize_t descriptor_receive(int socket, char *bytes, size_t size, int *fd) {
  union control control;
  struct iovec data = {bytes, size};
  struct msghdr message = {.msg_iov = &data, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};
  ssize_t received = recvmsg(socket, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
  struct cmsghdr *header = received > 0 ? CMSG_FIRSTHDR(&message) : NULL;
  *fd = -1;
  if (header && header->cmsg_type == SCM_RIGHTS) memcpy(fd, CMSG_DATA(header), sizeof *fd);
  *fd = above_stdio(*fd);
  return received;
}
