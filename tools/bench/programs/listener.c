// Prints "up", then the monotonic clock in nanoseconds at each USR1. It ends when its stdin does.
// A shell's trap, and the pipe back to the benchmark, would take longer than tini does to forward the signal.
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

static void note(int signal) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  // Safe here, since all that it can interrupt is a read.
  if (signal == SIGUSR1) dprintf(STDOUT_FILENO, "%lld\n", now.tv_sec * 1000000000LL + now.tv_nsec);
}

int main(void) {
  sigaction(SIGUSR1, &(struct sigaction){.sa_handler = note}, NULL);
  char byte;
  if (write(STDOUT_FILENO, "up\n", 3) < 0) return 1;
  while (read(STDIN_FILENO, &byte, 1) < 0 && errno == EINTR) continue;
  return 0;
}
