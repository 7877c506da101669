// Node catches TERM only to reset its terminal, and then raises it again. The kernel drops that second signal for PID 1.
// To do the same for our child, we have to trace it for a moment.
#include "init.h"

#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

// The handler runs at once, but a container that has used up its share of the processor stands still for a while.
#define TRACE_MS 500

static bool has_raised(int signal) {
  siginfo_t info;
  if (ptrace(PTRACE_GETSIGINFO, child_pid, 0, &info) < 0) return false;
  return info.si_signo == signal && info.si_code == SI_TKILL && info.si_pid == child_pid;
}

// Like relay_unless_done. Where tracing is refused, it only sends the signal.
int shield_signal(int signal) {
  bool is_traced = child_pid && ptrace(PTRACE_SEIZE, child_pid, 0, 0) == 0;
  int error = relay_unless_done(signal, false);
  for (int64_t deadline = now_ms() + TRACE_MS; is_traced; usleep(500)) {
    // Only a process that is stopped can be let go.
    if (now_ms() >= deadline) ptrace(PTRACE_INTERRUPT, child_pid, 0, 0);
    siginfo_t change = {0};
    // An exit is left for the main loop to reap.
    if (waitid(P_PID, (id_t)child_pid, &change, WEXITED | WSTOPPED | WNOHANG | WNOWAIT) < 0) break;
    if (!change.si_pid) continue;
    if (change.si_code != CLD_TRAPPED && change.si_code != CLD_STOPPED) break;
    // With higher bits set it is our own interruption or a suspension, and no signal is waiting to be delivered.
    bool has_signal = change.si_code == CLD_TRAPPED && change.si_status >> 8 == 0;
    if (has_signal && !has_raised(signal)) ptrace(PTRACE_CONT, child_pid, 0, (long)change.si_status);
    else is_traced = ptrace(PTRACE_DETACH, child_pid, 0, 0) < 0;
  }
  return error;
}
