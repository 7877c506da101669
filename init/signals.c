// Masks and dispositions go through raw system calls, because glibc hides signals 32 and 33 from its own functions.
#include "init.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define LAST_SIGNAL 64
#define FIRST_REALTIME_SIGNAL 32
#define BIT(signal) (UINT64_C(1) << ((signal)-1))

struct kernel_action {
  void (*handler)(int);
  uint64_t flags, restorer, mask;
};

int signals_fd;
unsigned long signals_reported;

static const uint64_t EVERY_SIGNAL = UINT64_MAX;
static uint64_t callers_mask, callers_ignored;

static void set_mask(uint64_t mask, uint64_t *previous) {
  syscall(SYS_rt_sigprocmask, SIG_SETMASK, &mask, previous, sizeof mask);
}

static void set_handler(int signal, void (*handler)(int)) {
  struct kernel_action action = {.handler = handler};
  syscall(SYS_rt_sigaction, signal, &action, NULL, sizeof action.mask);
}

// Blocks every signal for good. A blocked signal is queued even if it is ignored, so dispositions can stay as they are.
void signals_hold(void) {
  set_mask(EVERY_SIGNAL, &callers_mask);
  for (int signal = 1; signal <= LAST_SIGNAL; signal++) {
    struct kernel_action action = {0};
    syscall(SYS_rt_sigaction, signal, NULL, &action, sizeof action.mask);
    if (action.handler == SIG_IGN) callers_ignored |= BIT(signal);
  }
  // While CHLD is ignored, the kernel throws exit codes away.
  if (callers_ignored & BIT(SIGCHLD)) set_handler(SIGCHLD, SIG_DFL);

  signals_fd = above_stdio(syscall(SYS_signalfd4, -1, &EVERY_SIGNAL, sizeof EVERY_SIGNAL, SFD_CLOEXEC | SFD_NONBLOCK));
  if (signals_fd < 0) fail("cannot watch signals: %s; check the limit on open files", strerror(errno));
}

uint64_t signals_ignored_by_caller(void) { return callers_ignored; }

void signals_restore_for_child(void) {
  if (callers_ignored & BIT(SIGCHLD)) set_handler(SIGCHLD, SIG_IGN);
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

// Returns once we are continued. The shell sees its job stopped by the same signal that stopped the child.
void signals_stop_self(int signal) {
  kill(getpid(), signal);
  set_mask(~BIT(signal), NULL);
  set_mask(EVERY_SIGNAL, NULL);
}

static bool next_signal(struct signalfd_siginfo *info) { return read(signals_fd, info, sizeof *info) == sizeof *info; }

void signals_report(pid_t child, bool just_forked) {
  for (struct signalfd_siginfo info; next_signal(&info);) {
    bool from_kernel = info.ssi_code > 0;
    if (info.ssi_signo == SIGCHLD && from_kernel) continue;
    // What was sent to our process group missed a child that has left it, and may have come before the fork.
    bool child_apart = just_forked || (child && getpgid(child) != getpgrp());
    link_report("signal %u %d %d", info.ssi_signo, from_kernel, child_apart);
    signals_reported++;
  }
}

static int64_t now_ms(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

// For the way out only: it discards the signals that come meanwhile.
bool signals_reap_within(pid_t pid, int milliseconds, int *status) {
  int64_t deadline = now_ms() + milliseconds;
  while (waitpid(pid, status, WNOHANG) == 0) {
    int64_t left = deadline - now_ms();
    if (left <= 0) return false;
    struct pollfd signals = {.fd = signals_fd, .events = POLLIN};
    struct signalfd_siginfo info;
    if (poll(&signals, 1, (int)left) > 0) next_signal(&info);
  }
  return true;
}
