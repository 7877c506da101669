#include "init.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

// Says whether a process's stdout is a pipe that nobody reads. Node has no poll, and a write would add to the output.
bool pipes_is_output_broken(pid_t pid) {
  char path[32];
  struct stat file;
  snprintf(path, sizeof path, "/proc/%d/fd/%d", pid, STDOUT_FILENO);
  if (stat(path, &file) < 0 || !S_ISFIFO(file.st_mode)) return false;
  struct pollfd end = {.fd = open(path, O_WRONLY | O_NONBLOCK | O_CLOEXEC)};
  if (end.fd < 0) return false;
  poll(&end, 1, 0);
  close(end.fd);
  return end.revents & POLLERR;
}
