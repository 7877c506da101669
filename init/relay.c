// Passes signals on by rules that the supervisor has left, so that none waits for a supervisor that is stuck or gone.
#include "init.h"

#include <inttypes.h>
#include <signal.h>
#include <string.h>

// A flood must not fill the journal. Of a signal that has been passed on, two in a burst are as telling as more.
#define MAX_UNSEEN 256
#define MAX_UNSEEN_IN_BURST 2
#define BURST_MS 1000

enum { NOT_RELAYED, AT_ONCE, LATE };

static struct relay {
  int as;
  // How long one waits for the supervisor to see it, and when the one that is waiting will have had that long.
  int64_t patience_ms, waits_until;
  // When to send it even though none has come: the supervisor has held one back, or owes the child a KILL.
  int64_t due_at;
  unsigned long last_report;
  int64_t reported_at;
  int unseen;
} relays[LAST_SIGNAL + 1];

// For each signal, the report that tells of the last time that we sent it of our own accord.
static unsigned long sent_reports[LAST_SIGNAL + 1];
static unsigned long last_report;
static bool to_group;

// Signals are for the child, or else for the members of a group.
static bool has_target(void) { return child_pid || group_size() > 0; }

static int deliver(int signal, bool whole_group) {
  group_signal(signal);
  return child_signal(signal, whole_group);
}

// For a member, whose reports are numbered from the start.
void relay_forget(void) {
  memset(relays, 0, sizeof relays);
  memset(sent_reports, 0, sizeof sent_reports);
  last_report = 0;
  relay_reset(false, 0);
}

void relay_reset(bool whole_group, int64_t patience_ms) {
  to_group = whole_group;
  for (int signal = 1; signal <= LAST_SIGNAL; signal++) relay_set(signal, signal, patience_ms, 0);
}

void relay_set(int signal, int as, int64_t patience_ms, int64_t due_at) {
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

// Returns the error number, if it could not be passed on.
int relay_take(int signal, bool reached_child) {
  struct relay *relay = &relays[signal];
  if (relay->last_report <= link_seen) relay->unseen = relay->waits_until = 0;
  // One that cannot be reported would wait for ever to be seen.
  bool has_room = link_has_room();
  bool is_owed = has_target() && !reached_child, at_once = is_owed && (relay->patience_ms == 0 || !has_room);
  int error = at_once ? deliver(relay->as, to_group) : 0;
  if (is_owed && !at_once && !relay->waits_until) relay->waits_until = now_ms() + relay->patience_ms;
  bool is_burst = (at_once || reached_child) && now_ms() - relay->reported_at < BURST_MS;
  if (relay->unseen >= (is_burst ? MAX_UNSEEN_IN_BURST : MAX_UNSEEN) || !has_room) return error;
  relay->unseen++;
  report(signal, reached_child, at_once ? AT_ONCE : NOT_RELAYED, error);
  return error;
}

// The supervisor asks for a TERM just as we have passed one on that it does not yet know of. The child gets one.
int relay_unless_done(int signal, bool whole_group) {
  bool is_done = signal > 0 && signal < FIRST_REALTIME_SIGNAL && sent_reports[signal] > link_seen;
  return deliver(is_done ? 0 : signal, whole_group);
}

// Sends what is overdue, and returns when the next will be.
int64_t relay_tend(void) {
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
    report(signal, false, LATE, relay_unless_done(relay->as, to_group || signal == SIGKILL));
  }
  return next;
}

bool relay_has_unseen(void) { return last_report > link_seen; }
