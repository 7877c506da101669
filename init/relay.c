// Passes signals on by the supervisor's standing orders, so that no signal waits for a supervisor that is stuck or gone.
#include "init.h"

#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

// A flood of signals must not fill the journal. For a signal that has already reached the child, two reports in a burst
// tell the supervisor as much as more would.
#define MAX_UNSEEN 256
#define MAX_UNSEEN_IN_BURST 2
#define BURST_MS 1000

enum { NOT_RELAYED, AT_ONCE, OVERDUE };

static struct relay {
  // The signal that the child gets in place of this one. 0 sends nothing.
  int as;
  // How long the signal waits for the supervisor to see it, and when the wait of a pending signal ends.
  int64_t patience_ms, waits_until;
  // When to send the signal although none has come: the supervisor is holding one back, or owes the child a KILL.
  int64_t due_at;
  unsigned long last_report;
  int64_t reported_at;
  int unseen;
} relays[LAST_SIGNAL + 1];

// For each signal, the number of the report which says that the init last sent that signal by itself.
static unsigned long sent_reports[LAST_SIGNAL + 1];
static unsigned long last_report;
static bool to_group;

// Signals are for the child, or else for the members of a group.
static bool has_target(void) { return child_pid || group_size() > 0; }

static int deliver(int signal, bool whole_group) {
  group_signal(signal);
  return child_signal(signal, whole_group);
}

// A new member numbers its reports from the start.
void relay_reset_for_member(void) {
  memset(relays, 0, sizeof relays);
  memset(sent_reports, 0, sizeof sent_reports);
  last_report = 0;
  relay_reset_rules(false, 0);
}

void relay_reset_rules(bool whole_group, int64_t patience_ms) {
  to_group = whole_group;
  for (int signal = 1; signal <= LAST_SIGNAL; signal++) relay_set_rule(signal, signal, patience_ms, 0);
}

void relay_set_rule(int signal, int as, int64_t patience_ms, int64_t due_at) {
  if (signal < 1 || signal > LAST_SIGNAL || as < 0 || as > LAST_SIGNAL) return;
  relays[signal].as = as;
  relays[signal].patience_ms = patience_ms;
  relays[signal].due_at = due_at;
}

static void report(int signal, bool reached_child, int how, int error) {
  struct relay *relay = &relays[signal];
  last_report = relay->last_report = link_report("signal %d %d %d %d %d %" PRId64, signal, reached_child, how, relay->as,
                                                 error, relay->reported_at = now_ms());
  if (how != NOT_RELAYED && !error) sent_reports[relay->as] = last_report;
}

// Handles a signal that the init has received. Returns the errno if it could not be passed on.
int relay_receive(int signal, bool reached_child) {
  struct relay *relay = &relays[signal];
  if (relay->last_report <= link_seen) relay->unseen = relay->waits_until = 0;
  // A signal that cannot be reported is passed on at once, since the supervisor would never see it.
  bool has_room = link_has_room();
  bool must_forward = has_target() && !reached_child, at_once = must_forward && (relay->patience_ms == 0 || !has_room);
  int error = at_once ? deliver(relay->as, to_group) : 0;
  if (must_forward && !at_once && !relay->waits_until) relay->waits_until = now_ms() + relay->patience_ms;
  bool is_burst = (at_once || reached_child) && now_ms() - relay->reported_at < BURST_MS;
  if (relay->unseen >= (is_burst ? MAX_UNSEEN_IN_BURST : MAX_UNSEEN) || !has_room) return error;
  relay->unseen++;
  report(signal, reached_child, at_once ? AT_ONCE : NOT_RELAYED, error);
  return error;
}

// The supervisor may ask for a TERM before it has read that the init has passed one on. The child must get only one.
int relay_send_once(int signal, bool whole_group) {
  bool was_sent = signal > 0 && signal < FIRST_REALTIME_SIGNAL && sent_reports[signal] > link_seen;
  return deliver(was_sent ? 0 : signal, whole_group);
}

// Sends the signals that are overdue, and returns when the next one is due.
int64_t relay_send_overdue(void) {
  int64_t now = now_ms(), next = NEVER;
  if (!has_target()) return NEVER;
  for (int signal = 1; signal <= LAST_SIGNAL; signal++) {
    struct relay *relay = &relays[signal];
    int64_t due = relay->due_at ? relay->due_at : NEVER;
    if (relay->last_report > link_seen && relay->waits_until && relay->waits_until < due) due = relay->waits_until;
    if (due > now) {
      if (due < next) next = due;
      continue;
    }
    relay->due_at = relay->waits_until = 0;
    report(signal, false, OVERDUE, relay_send_once(relay->as, to_group || signal == SIGKILL));
  }
  return next;
}

bool relay_has_unseen(void) { return last_report > link_seen; }

// The child's handler normally runs at once, but a container that has used up its processor quota is frozen for a
// while.
#define TRACE_MS 500

static bool has_raised_itself(int signal) {
  siginfo_t info;
  if (ptrace(PTRACE_GETSIGINFO, child_pid, 0, &info) < 0) return false;
  return info.si_signo == signal && info.si_code == SI_TKILL && info.si_pid == child_pid;
}

// Node catches TERM only to reset its terminal, and then raises it again. The kernel drops that second signal for PID
// 1. To do the same for the child, the init traces it for a moment. Where tracing is refused, this only sends the
// signal.
int relay_send_traced(int signal) {
  bool is_traced = child_pid && ptrace(PTRACE_SEIZE, child_pid, 0, 0) == 0;
  int error = relay_send_once(signal, false);
  for (int64_t deadline = now_ms() + TRACE_MS; is_traced; usleep(500)) {
    // ptrace can detach only from a stopped process.
    if (now_ms() >= deadline) ptrace(PTRACE_INTERRUPT, child_pid, 0, 0);
    siginfo_t change = {0};
    // An exit is left for the main loop to reap.
    if (waitid(P_PID, (id_t)child_pid, &change, WEXITED | WSTOPPED | WNOHANG | WNOWAIT) < 0) break;
    if (!change.si_pid) continue;
    if (change.si_code != CLD_TRAPPED && change.si_code != CLD_STOPPED) break;
    // If higher bits are set, the stop is our PTRACE_INTERRUPT or a suspension, and no signal waits to be delivered.
    bool has_signal = change.si_code == CLD_TRAPPED && change.si_status >> 8 == 0;
    if (has_signal && !has_raised_itself(signal)) ptrace(PTRACE_CONT, child_pid, 0, (long)change.si_status);
    else is_traced = ptrace(PTRACE_DETACH, child_pid, 0, 0) < 0;
  }
  return error;
}
