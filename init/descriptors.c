// Passes descriptors over a socket, one at a time. Neither side ever waits.
#include "init.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

union control {
  struct cmsghdr header;
  char space[CMSG_SPACE(sizeof(int))];
};

bool descriptor_pair(int ends[2], int flags) {
  return socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | flags, 0, ends) == 0 &&
         (ends[0] = above_stdio(ends[0])) >= 0 && (ends[1] = above_stdio(ends[1])) >= 0;
}

// It goes with the byte 1, which no message holds. If the other side has left, nothing happens.
void descriptor_send(int socket, int fd) {
  union control control = {0};
  control.header = (struct cmsghdr){.cmsg_len = CMSG_LEN(sizeof fd), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
  memcpy(CMSG_DATA(&control.header), &fd, sizeof fd);
  struct iovec data = {"\1", 1};
  struct msghdr message = {.msg_iov = &data, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};
  if (sendmsg(socket, &message, MSG_NOSIGNAL | MSG_DONTWAIT) > 0) return;
  if (socket < 0 || errno == EPIPE || errno == ECONNRESET) return;
  fail("cannot pass a descriptor on: %s; raise the limit on open files (ulimit -n)", strerror(errno));
}

// As recv. `fd` becomes the descriptor that came with the bytes, or -1.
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
