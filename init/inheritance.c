// Lets go of what the caller gave us for the child. A child closes a pipe to say that it is ready, a socket to bind its
// port again, or a file to free a lock, and leaves a directory so that it can be unmounted. None works while we hold on.
#include "init.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

// A fork inherits no fcntl lock, so one that the caller took is ours to keep, and any close of that file would drop it.
static bool may_hold_lock(int fd, const struct stat *file) {
  struct flock lock = {.l_type = F_WRLCK};
  return S_ISREG(file->st_mode) && (fcntl(fd, F_OFD_GETLK, &lock) < 0 || lock.l_type != F_UNLCK);
}

// A path handle is no end of the pipe, and yet /proc still shows which pipe the wrapper was given.
static void replace_stdio(int fd, const struct stat *file) {
  char path[32];
  snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
  int stand_in = S_ISFIFO(file->st_mode) ? open(path, O_PATH) : -1;
  if (stand_in < 0) stand_in = open("/dev/null", O_RDWR);
  if (dup2(stand_in, fd) < 0) close(fd);
  close(stand_in);
}

static void let_go(int fd) {
  struct stat file;
  // Our own descriptors all close on exec.
  if (fcntl(fd, F_GETFD) != 0 || fstat(fd, &file) < 0 || may_hold_lock(fd, &file)) return;
  if (fd > STDERR_FILENO) close(fd);
  else if (!isatty(fd)) replace_stdio(fd, &file);
}

// We keep stderr for our own messages, and as PID 1 stdout too, since images log to /proc/1/fd/1.
void inheritance_let_go(bool of_directory) {
  DIR *descriptors = opendir("/proc/self/fd");
  for (struct dirent *entry; descriptors && (entry = readdir(descriptors));) {
    if (atoi(entry->d_name) > STDERR_FILENO) let_go(atoi(entry->d_name));
  }
  if (descriptors) closedir(descriptors);
  let_go(STDIN_FILENO);
  if (getpid() != 1) let_go(STDOUT_FILENO);
  if (of_directory && chdir("/") < 0) return;
}
