// stopwatch PATH [ARG...]: runs a program, and prints the nanoseconds from its exec until it has been reaped.
// Node cannot time that: its own fork takes several times as long as tini does.
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

int main(int argc, char **argv) {
  struct timespec end, *start = mmap(NULL, sizeof *start, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (argc < 2 || start == MAP_FAILED) return 2;
  pid_t pid = fork();
  if (pid == 0) {
    clock_gettime(CLOCK_MONOTONIC, start);
    execv(argv[1], argv + 1);
    _exit(127);
  }
  int status;
  if (pid < 0 || waitpid(pid, &status, 0) < 0) return 2;
  clock_gettime(CLOCK_MONOTONIC, &end);
  printf("%lld\n", (end.tv_sec - start->tv_sec) * 1000000000LL + end.tv_nsec - start->tv_nsec);
  return status != 0;
}
