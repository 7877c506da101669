// Node crashes or hangs when it meets a limit as it starts. So the limits are lifted where they can be, and tried first.
#include "init.h"

#include <errno.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define KIB 1024
#define STACK_SIZE (8 << 20)
#define V8_THREADS 2

static const struct {
  int resource;
  rlim_t least, unit;
  const char *name;
} LIMITS[] = {
    {RLIMIT_AS, (rlim_t)1200 << 20, KIB, "address space (ulimit -v)"},
    {RLIMIT_DATA, (rlim_t)576 << 20, KIB, "data (ulimit -d)"},
    {RLIMIT_NOFILE, 24, 1, "open files (ulimit -n)"},
    {RLIMIT_STACK, 128 << 10, KIB, "the stack (ulimit -s)"},
    {RLIMIT_CPU, 0, 1, NULL},
    {RLIMIT_FSIZE, 0, 1, NULL},
    {RLIMIT_NPROC, 0, 1, NULL},
};

// A process that has ended counts against the limit until it is reaped, just as a thread would.
static void try_threads(int beside_main) {
  volatile int made = 0;
  for (; made < beside_main; made++) {
    pid_t pid = vfork();
    if (pid == 0) _exit(0);
    if (pid < 0) break;
  }
  int error = errno;
  while (wait(NULL) > 0) continue;
  if (made == beside_main) return;
  fail("cannot start the supervisor's %d threads: %s; raise the limit on processes (pids, ulimit -u) by %d or more",
       beside_main + 1, strerror(error), beside_main - made + 1);
}

// Soft limits were set with the app in mind. Call it in the fork that is to become the supervisor.
void limits_prepare(int pool_threads) {
  for (size_t i = 0; i < COUNT(LIMITS); i++) {
    struct rlimit limit;
    if (getrlimit(LIMITS[i].resource, &limit) < 0) continue;
    if (limit.rlim_max < LIMITS[i].least) {
      fail("cannot start the supervisor: the hard limit on %s is %lu; raise it to %lu, or set only the soft limit",
           LIMITS[i].name, limit.rlim_max / LIMITS[i].unit, LIMITS[i].least / LIMITS[i].unit);
    }
    bool capped = LIMITS[i].resource == RLIMIT_STACK && limit.rlim_max > STACK_SIZE;
    limit.rlim_cur = capped ? STACK_SIZE : limit.rlim_max;
    setrlimit(LIMITS[i].resource, &limit);
  }
  try_threads(V8_THREADS + pool_threads);
}
