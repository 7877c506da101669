// Masks and dispositions go through raw system calls, because glibc hides signals 32 and 33 from its own functions.
#include "init.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define BIT(signal) (UINT64_C(1) << ((signal)-1))

struct kernel_action {
  void (*handler)(int);
  uint64_t flags, restorer, mask;
};

int signals_fd;
uint64_t signals_ignored_by_caller;

static const uint64_t EVERY_SIGNAL = UINT64_MAX;
static uint64_t callers_mask;

static void set_mask(uint64_t mask, uint64_t *previous) {
  syscall(SYS_rt_sigprocmask, SIG_SETMASK, &mask, previous, sizeof mask);
}

static void set_handler(int signal, void (*handler)(int)) {
  struct kernel_action action = {.handler = handler};
  syscall(SYS_rt_sigaction, signal, &action, NULL, sizeof action.mask);
}

static void watch(void) {
  signals_fd = above_stdio(syscall(SYS_signalfd4, -1, &EVERY_SIGNAL, sizeof EVERY_SIGNAL, SFD_CLOEXEC | SFD_NONBLOCK));
  if (signals_fd < 0) fail("cannot watch signals: %s; raise the limit on open files (ulimit -n)", strerror(errno));
}

// Blocks every signal for good. A blocked signal is queued even if it is ignored, so dispositions can stay as they are.
void signals_hold(void) {
  set_mask(EVERY_SIGNAL, &callers_mask);
  for (int signal = 1; signal <= LAST_SIGNAL; signal++) {
    struct kernel_action action = {0};
    syscall(SYS_rt_sigaction, signal, NULL, &action, sizeof action.mask);
    if (action.handler == SIG_IGN) signals_ignored_by_caller |= BIT(signal);
  }
  // While CHLD is ignored, the kernel throws exit codes away.
  if (signals_ignored_by_caller & BIT(SIGCHLD)) set_handler(SIGCHLD, SIG_DFL);
  watch();
}

// For a member, which has closed our descriptors. `up &` ignores INT, and yet a process's stop signal may be INT.
void signals_forget_caller(void) {
  for (int signal = 1; signal <= LAST_SIGNAL; signal++) {
    if (signals_ignored_by_caller & BIT(signal)) set_handler(signal, SIG_DFL);
  }
  signals_ignored_by_caller = callers_mask = 0;
  watch();
}

void signals_restore_for_child(void) {
  if (signals_ignored_by_caller & BIT(SIGCHLD)) set_handler(SIGCHLD, SIG_IGN);
  set_mask(callers_mask, NULL);
}

// The supervisor catches the ordinary signals itself, but Node has no names for the real-time ones.
void signals_prepare_for_supervisor(void) {
  for (int signal = 1; signal <= LAST_SIGNAL; signal++) {
    // Ignoring also discards what was sent to our process group before this fork had left it.
    set_handler(signal, SIG_IGN);
    if (signal < FIRST_REALTIME_SIGNAL) set_handler(signal, SIG_DFL);
  }
}

// The shell sees its job stopped or ended by the same signal as the child. After a stop, it returns once we are continued.
void signals_raise(int signal) {
  kill(getpid(), signal);
  set_mask(~BIT(signal), NULL);
  set_mask(EVERY_SIGNAL, NULL);
}

// Returns 0 once there are no more. It passes over those that are about us: a child's end, and a write of ours that failed.
int signals_next(bool *from_kernel) {
  for (struct signalfd_siginfo info; read(signals_fd, &info, sizeof info) == sizeof info;) {
    *from_kernel = info.ssi_code > 0;
    if (info.ssi_signo == SIGCHLD && *from_kernel) continue;
    if (info.ssi_signo != SIGPIPE || (pid_t)info.ssi_pid != getpid()) return (int)info.ssi_signo;
  }
  return 0;
}

// For the way out only: it discards the signals that come meanwhile.
void signals_reap_within(pid_t pid, int milliseconds) {
  int64_t deadline = now_ms() + milliseconds;
  bool from_kernel;
  for (int64_t left; waitpid(pid, NULL, WNOHANG) == 0 && (left = deadline - now_ms()) > 0;) {
    if (poll(&(struct pollfd){.fd = signals_fd, .events = POLLIN}, 1, (int)left) > 0) signals_next(&from_kernel);
  }
}
