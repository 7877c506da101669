// How the init receives signals, which ones a terminal has also sent to the child, and when the init dies of INT.
// Masks and dispositions go through raw system calls, because glibc hides signals 32 and 33 from its own functions.
#include "init.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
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
bool on_terminal;

static const uint64_t EVERY_SIGNAL = UINT64_MAX;
static uint64_t callers_mask;

static void set_mask(uint64_t mask, uint64_t *previous) {
  syscall(SYS_rt_sigprocmask, SIG_SETMASK, &mask, previous, sizeof mask);
}

static void set_handler(int signal, void (*handler)(int)) {
  struct kernel_action action = {.handler = handler};
  syscall(SYS_rt_sigaction, signal, &action, NULL, sizeof action.mask);
}

static void open_signalfd(void) {
  signals_fd = above_stdio(syscall(SYS_signalfd4, -1, &EVERY_SIGNAL, sizeof EVERY_SIGNAL, SFD_CLOEXEC | SFD_NONBLOCK));
  if (signals_fd < 0) fail_for_descriptors("watch signals");
}

// Blocks every signal for good. A blocked signal is queued even if it is ignored, so dispositions can stay as they are.
void signals_block_all(void) {
  set_mask(EVERY_SIGNAL, &callers_mask);
  for (int signal = 1; signal <= LAST_SIGNAL; signal++) {
    struct kernel_action action = {0};
    syscall(SYS_rt_sigaction, signal, NULL, &action, sizeof action.mask);
    if (action.handler == SIG_IGN) signals_ignored_by_caller |= BIT(signal);
  }
  // While CHLD is ignored, the kernel throws exit codes away.
  if (signals_ignored_by_caller & BIT(SIGCHLD)) set_handler(SIGCHLD, SIG_DFL);
  open_signalfd();
}

// A member has closed the signalfd, and drops the signal settings of the caller of `up`. A shell starts `up &` with INT
// ignored, and yet a process's stop signal may be INT.
void signals_reset_for_member(void) {
  for (int signal = 1; signal <= LAST_SIGNAL; signal++) {
    if (signals_ignored_by_caller & BIT(signal)) set_handler(signal, SIG_DFL);
  }
  signals_ignored_by_caller = callers_mask = 0;
  open_signalfd();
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

// Sends the init a signal and lets it take effect, so that the shell sees its job stop or end as the child did. After a
// stop, this returns when the init is continued.
void signals_raise(int signal) {
  kill(getpid(), signal);
  set_mask(~BIT(signal), NULL);
  set_mask(EVERY_SIGNAL, NULL);
}

// Returns the next pending signal, or 0. It skips the signals that the init has caused itself: CHLD from a child's end,
// and PIPE from a failed write.
int signals_next(bool *from_kernel) {
  for (struct signalfd_siginfo info; read(signals_fd, &info, sizeof info) == sizeof info;) {
    *from_kernel = info.ssi_code > 0;
    if (info.ssi_signo == SIGCHLD && *from_kernel) continue;
    if (info.ssi_signo != SIGPIPE || (pid_t)info.ssi_pid != getpid()) return (int)info.ssi_signo;
  }
  return 0;
}

// Call this only just before the exit, since it discards the signals that come while it waits.
void signals_reap_within(pid_t pid, int milliseconds) {
  int64_t deadline = now_ms() + milliseconds;
  bool from_kernel;
  for (int64_t left; waitpid(pid, NULL, WNOHANG) == 0 && (left = deadline - now_ms()) > 0;) {
    if (poll(&(struct pollfd){.fd = signals_fd, .events = POLLIN}, 1, (int)left) > 0) signals_next(&from_kernel);
  }
}

void terminal_detect(void) {
  for (int fd = 0; fd <= STDERR_FILENO; fd++) on_terminal = on_terminal || tcgetpgrp(fd) >= 0;
  int terminal = on_terminal ? -1 : open("/dev/tty", O_RDONLY | O_NONBLOCK | O_NOCTTY);
  if (terminal < 0) return;
  on_terminal = isatty(terminal);
  close(terminal);
}

// Says whether a terminal sends this signal to our whole process group.
bool terminal_signals_whole_group(int signal) {
  if (!on_terminal) return false;
  // A hang-up goes to the session's leader alone, and to the foreground group once that leader has exited.
  if (signal == SIGHUP || signal == SIGCONT) return getsid(0) != getpid();
  return signal == SIGINT || signal == SIGQUIT || signal == SIGWINCH || signal == SIGTSTP || signal == SIGTTIN ||
         signal == SIGTTOU;
}

// Since the last child started: whether an INT has killed it or found no child running, and whether a terminal has sent
// one.
static bool is_int_unhandled, was_ctrl_c;

void interrupt_reset(void) { is_int_unhandled = was_ctrl_c = false; }

void interrupt_record(bool is_unhandled, bool is_ctrl_c) {
  is_int_unhandled |= is_unhandled;
  was_ctrl_c |= is_ctrl_c;
}

// Exits with `code`, or dies of INT. After Ctrl-C, bash ends a script only if the command died of INT, and takes an
// exit with 130 to mean that the command handled the signal. A Ctrl-C between restarts or during a hook must end the
// script too, although `code` is then the child's own. lib/process/direct/direct-host.ts has the same rule for the npm
// form.
_Noreturn void interrupt_exit(int code, bool has_had_child) {
  if (is_int_unhandled && (code == KILLED_BY(SIGINT) || (was_ctrl_c && has_had_child))) {
    signal(SIGINT, SIG_DFL);
    // The kernel drops this signal for PID 1, which then exits below.
    signals_raise(SIGINT);
  }
  _exit(code);
}
