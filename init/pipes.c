#include "init.h"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

// An app closes a pipe to say that it is ready, or a socket to bind its port again. Neither works while we hold a copy.
// Files stay open, since closing one would drop a lock that the caller took on it. Our own all close on exec.
void pipes_let_go(void) {
  DIR *descriptors = opendir("/proc/self/fd");
  if (!descriptors) return;
  for (struct dirent *entry; (entry = readdir(descriptors));) {
    int fd = atoi(entry->d_name);
    struct stat file;
    if (fd <= STDERR_FILENO || fcntl(fd, F_GETFD) != 0 || fstat(fd, &file) < 0) continue;
    if (S_ISFIFO(file.st_mode) || S_ISSOCK(file.st_mode)) close(fd);
  }
  closedir(descriptors);
}

// What poll says of another process's descriptor, or `otherwise` if that is no pipe. Nothing is read or written.
static int poll_pipe(pid_t pid, int fd, int access, short wanted, int otherwise) {
  char path[64];
  struct stat file;
  snprintf(path, sizeof path, "/proc/%d/fd/%d", pid, fd);
  if (stat(path, &file) < 0 || !S_ISFIFO(file.st_mode)) return otherwise;
  struct pollfd end = {.fd = open(path, access | O_NONBLOCK | O_CLOEXEC), .events = wanted};
  if (end.fd < 0) return otherwise;
  poll(&end, 1, 0);
  close(end.fd);
  return end.revents;
}

void pipes_poll(pid_t pid) {
  int input = poll_pipe(pid, STDIN_FILENO, O_RDONLY, POLLIN, 0);
  int output = poll_pipe(pid, STDOUT_FILENO, O_WRONLY, POLLOUT, POLLOUT);
  link_report("polled %d %d %d", (input & POLLIN) != 0, output == 0, (output & POLLERR) != 0);
}
