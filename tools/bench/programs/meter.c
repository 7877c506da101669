// meter FILE PATH [ARG...]: runs a program, and writes to FILE the microseconds of processor time that it and all its
// descendants used. Node cannot ask the kernel for that.
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv) {
  // An orphan's time counts only if we reap it.
  if (argc < 3 || prctl(PR_SET_CHILD_SUBREAPER, 1) < 0) return 2;
  pid_t pid = fork();
  if (pid == 0) {
    execv(argv[2], argv + 2);
    _exit(127);
  }
  int status;
  if (pid < 0 || waitpid(pid, &status, 0) < 0) return 2;
  while (wait(NULL) > 0) continue;
  struct rusage used;
  FILE *file = fopen(argv[1], "w");
  if (!file || getrusage(RUSAGE_CHILDREN, &used) < 0) return 2;
  long seconds = used.ru_utime.tv_sec + used.ru_stime.tv_sec;
  fprintf(file, "%ld\n", seconds * 1000000 + used.ru_utime.tv_usec + used.ru_stime.tv_usec);
  return status != 0;
}
