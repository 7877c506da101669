#include "loader/loader.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#define STACK_SIZE (8 << 20)
#define PAYLOAD_FD (SUPERVISOR_LINK_FD + 1)
// Node reads its first argument as a script's name or an option, so the real one goes over the link instead.
#define PROGRAM_NAME "epitaph"

// None of the caller's variables: those are the app's. The spare slot is for the loader's LD_PRELOAD.
// Without TZ, ICU would search the image's zone files for the local time, which nothing here uses.
static char *environment[] = {
    "OPENSSL_CONF=/dev/null", "MALLOC_ARENA_MAX=1", "UV_USE_IO_URING=0", "TZ=UTC", NULL, NULL,
};

// Limits that were set with the app in mind could keep Node from starting.
static void lift_soft_limits(void) {
  static const int resources[] = {RLIMIT_AS,    RLIMIT_CPU,    RLIMIT_DATA, RLIMIT_FSIZE,
                                  RLIMIT_NPROC, RLIMIT_NOFILE, RLIMIT_STACK};
  for (size_t i = 0; i < COUNT(resources); i++) {
    struct rlimit limit;
    if (getrlimit(resources[i], &limit) < 0) continue;
    bool capped = resources[i] == RLIMIT_STACK && limit.rlim_max > STACK_SIZE;
    limit.rlim_cur = capped ? STACK_SIZE : limit.rlim_max;
    setrlimit(resources[i], &limit);
  }
}

static void close_from(int first) {
  if (syscall(SYS_close_range, first, ~0U, 0) == 0) return;
  // Before Linux 5.9. The limit can be a billion, so this stops where descriptors plausibly do.
  for (int fd = first; fd < 1024; fd++) close(fd);
}

// Leaves 0 to 2, the link and our own file, so that the supervisor and its hooks hold nothing else of the caller's.
static void arrange_descriptors(struct payload *payload, int link) {
  if (payload->fd >= 0) payload->fd = fcntl(payload->fd, F_DUPFD, PAYLOAD_FD + 1);
  dup2(link, SUPERVISOR_LINK_FD);
  fcntl(SUPERVISOR_LINK_FD, F_SETFD, 0);
  if (payload->fd >= 0) payload->fd = dup2(payload->fd, PAYLOAD_FD);
  close_from(payload->fd >= 0 ? PAYLOAD_FD + 1 : PAYLOAD_FD);

  // Node would open /dev/null in place of a closed one, and abort in an image that has none.
  for (int fd = 0; fd <= STDERR_FILENO; fd++) {
    if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0) open("/", O_PATH);
  }
}

static char **joined(char **first, size_t first_count, char **rest) {
  size_t rest_count = 0;
  while (rest[rest_count]) rest_count++;
  char **all = calloc(first_count + rest_count + 1, sizeof *all);
  if (!all) fail("out of memory; raise the limit");
  memcpy(mempcpy(all, first, first_count * sizeof *all), rest, rest_count * sizeof *all);
  return all;
}

static _Noreturn void exec_unpacked(char *directory, char **arguments) {
  char *loader, *program;
  if (asprintf(&loader, "%s/loader", directory) < 0 || asprintf(&program, "%s/supervisor", directory) < 0) {
    fail("out of memory; raise the limit");
  }
  char *command[] = {loader, "--inhibit-cache", "--library-path", directory, "--argv0", PROGRAM_NAME, program};
  execve(loader, joined(command, COUNT(command), arguments), environment);
  fail("cannot run %s: %s; install epitaph again, on a volume that allows execution", loader, strerror(errno));
}

pid_t supervisor_start(struct payload *payload, char **arguments) {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0 || (link_fd = above_stdio(ends[0])) < 0 ||
      (ends[1] = above_stdio(ends[1])) < 0) {
    fail("cannot make a socket for the supervisor: %s; check the limit on open files", strerror(errno));
  }
  pid_t pid = fork();
  if (pid < 0) fail("cannot start the supervisor: %s; check the limits on processes and memory", strerror(errno));
  if (pid > 0) {
    close(ends[1]);
    if (payload->fd >= 0) close(payload->fd);
    return pid;
  }

  // Out of reach of the terminal, and of whoever signals the wrapper's process group.
  setsid();
  // It leaves when the link closes, which it could not notice while stopped.
  prctl(PR_SET_PDEATHSIG, SIGCONT);
  signals_prepare_for_supervisor();
  lift_soft_limits();
  arrange_descriptors(payload, ends[1]);
  if (*payload->directory) exec_unpacked(payload->directory, arguments);

  environment[COUNT(environment) - 2] = libraries_offer(payload);
  loader_run(payload, joined((char *[]){PROGRAM_NAME}, 1, arguments), environment);
}
