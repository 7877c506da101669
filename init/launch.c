// Turns a fork of the init into the supervisor.
#include "loader/loader.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

// lib/process/init/greeting.ts knows the first two.
enum { LINK_FD = 3, LIFELINE_FD, PAYLOAD_FD, FIRST_FREE_FD };

// Node writes to it when it is given its title.
static char name[] = "supervisor";
static char pool_size[32];

// None of the caller's variables: those are the app's. The spare slot is for the loader's LD_PRELOAD.
// Without TZ, ICU would search the image's zone files for the local time, which nothing here uses.
static char *environment[] = {
    "OPENSSL_CONF=/dev/null", "MALLOC_ARENA_MAX=1", "UV_USE_IO_URING=0", pool_size, "TZ=UTC", NULL, NULL,
};

static int moved_aside(int fd) { return fd < 0 ? fd : fcntl(fd, F_DUPFD, FIRST_FREE_FD); }

// Leaves 0 to 2 and our own three, so that the supervisor and its hooks hold nothing else of the caller's.
static void arrange_descriptors(struct payload *payload, int link) {
  int kept[] = {moved_aside(link), moved_aside(link_kept_fd), moved_aside(payload->fd)};
  for (int fd = LINK_FD; fd < FIRST_FREE_FD; fd++) {
    if (dup2(kept[fd - LINK_FD], fd) < 0) close(fd);
  }
  if (payload->fd >= 0) payload->fd = PAYLOAD_FD;
  close_from(FIRST_FREE_FD);

  // Node aborts if it may not fstat one, as under SELinux, or if one is closed in an image that has no /dev/null.
  for (int fd = 0; fd <= STDERR_FILENO; fd++) {
    struct stat file;
    if (fstat(fd, &file) == 0) continue;
    close(fd);
    if (open("/dev/null", O_RDWR) < 0) open("/", O_PATH);
  }
}

// Memory has probably run out once. If it does again as we start, the kernel is to take us and not the app.
static void yield_memory(void) {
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

_Noreturn void launch(struct payload *payload, char **argv, int link, bool yields_memory) {
  // `up` writes its processes' output from the pool, where a stalled stdout and stderr would take a thread each.
  int pool_threads = argv[1] && strcmp(argv[1], "up") == 0 ? 4 : 2;
  snprintf(pool_size, sizeof pool_size, "UV_THREADPOOL_SIZE=%d", pool_threads);
  // It gets the arguments over the link.
  retitle(argv, name);
  // Out of reach of the terminal, and of whoever signals the wrapper's process group.
  setsid();
  // It leaves when the link closes, which it could not notice while stopped.
  prctl(PR_SET_PDEATHSIG, SIGCONT);
  signals_prepare_for_supervisor();
  limits_prepare(pool_threads);
  arrange_descriptors(payload, link);
  if (yields_memory) yield_memory();
  if (*payload->directory) exec_unpacked(payload->directory);

  environment[COUNT(environment) - 2] = libraries_offer(payload);
  loader_run(payload, (char *[]){name, NULL}, environment);
}
