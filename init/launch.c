// Turns a fork of the init into the supervisor.
#include "init.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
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

// Checks that the limit on processes leaves room for Node's threads. A zombie counts against that limit as a thread
// does.
static void try_threads(int extra_threads) {
  volatile int made = 0;
  for (; made < extra_threads; made++) {
    pid_t pid = vfork();
    if (pid == 0) _exit(0);
    if (pid < 0) break;
  }
  int error = errno;
  while (wait(NULL) > 0) continue;
  if (made == extra_threads) return;
  fail("cannot start the supervisor's %d threads: %s; raise the limit on processes (pids, ulimit -u) by %d or more",
       extra_threads + 1, strerror(error), extra_threads - made + 1);
}

// Node crashes or hangs when it meets a limit as it starts, so the hard limits are checked first. The soft limits were
// set for the app, and the supervisor raises its own.
static void prepare_limits(int pool_threads) {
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

// lib/process/init/init-link.ts relies on the first two numbers.
enum { LINK_FD = 3, LIFELINE_FD, PAYLOAD_FD, FIRST_FREE_FD };

// This is not const, since Node overwrites argv[0] when it sets its title.
static char name[] = "supervisor";
static char pool_size[32];

// The supervisor gets none of the caller's variables, which are the app's. Without TZ, ICU would search the image's
// zone files for the local time, which epitaph does not use.
static char *environment[] = {
    "OPENSSL_CONF=/dev/null", "MALLOC_ARENA_MAX=1", "UV_USE_IO_URING=0", pool_size, "TZ=UTC", NULL,
};

static int moved_aside(int fd) { return fd < 0 ? fd : fcntl(fd, F_DUPFD, FIRST_FREE_FD); }

// Closes all but stdio and our own three descriptors, so that the supervisor and its hooks hold nothing else of the
// caller's.
static void arrange_descriptors(struct payload *payload, int link) {
  int kept[] = {moved_aside(link), moved_aside(link_lifeline_fd), moved_aside(payload->fd)};
  for (int fd = LINK_FD; fd < FIRST_FREE_FD; fd++) {
    if (dup2(kept[fd - LINK_FD], fd) < 0) close(fd);
  }
  if (payload->fd >= 0) payload->fd = PAYLOAD_FD;
  close_from(FIRST_FREE_FD);

  // Node aborts if it may not fstat a stdio descriptor, as under SELinux, or if one is closed and there is no
  // /dev/null.
  for (int fd = 0; fd <= STDERR_FILENO; fd++) {
    struct stat file;
    if (fstat(fd, &file) == 0) continue;
    close(fd);
    if (open("/dev/null", O_RDWR) < 0) open("/", O_PATH);
  }
}

// The last supervisor was probably killed for lack of memory. If that happens again, the kernel must not choose the
// app.
static void raise_oom_score(void) {
  int score = open("/proc/self/oom_score_adj", O_WRONLY);
  if (score >= 0) dprintf(score, "1000");
  close(score);
}

static _Noreturn void exec_unpacked(char *directory) {
  char *loader, *program;
  if (asprintf(&loader, "%s/loader", directory) < 0 || asprintf(&program, "%s/supervisor", directory) < 0) {
    fail("out of memory; raise the limit");
  }
  char *command[] = {loader, "--inhibit-cache", "--library-path", directory, "--argv0", name, program, NULL};
  execve(loader, command, environment);
  fail("cannot run %s: %s; install epitaph again, on a volume that allows execution", loader, strerror(errno));
}

_Noreturn void launch(struct payload *payload, char **argv, int link, int pool_threads, bool is_after_kill) {
  snprintf(pool_size, sizeof pool_size, "UV_THREADPOOL_SIZE=%d", pool_threads);
  // The supervisor gets the arguments over the link.
  set_title(argv, name);
  // In its own session, the supervisor gets no signal from the terminal or for the wrapper's process group.
  setsid();
  // The supervisor exits when the link closes, which it could not notice while suspended.
  prctl(PR_SET_PDEATHSIG, SIGCONT);
  signals_prepare_for_supervisor();
  prepare_limits(pool_threads);
  arrange_descriptors(payload, link);
  if (is_after_kill) raise_oom_score();
  if (*payload->directory) exec_unpacked(payload->directory);
  loader_run(payload, name, environment);
}
