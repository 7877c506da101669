// Starts a supervisor when one is wanted, and another when that one dies, is stopped or never speaks.
#include "init.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

// It doubles with each failure, since a cold start on a small share of a processor can be very slow.
#define SILENCE_MS 10000
#define MAX_SILENCE_DOUBLINGS 2
#define FIRST_BACKOFF_MS 25
#define MAX_BACKOFF_DOUBLINGS 8
#define STEADY_AFTER_MS 10000
#define WARN_EVERY_MS 60000
// A process that is stuck in the kernel outlives KILL, and must not hold us up.
#define KILL_TAKES_MS 1000

enum loss { NO_LOSS, ENDED, STOPPED, SILENT };

pid_t supervisor_pid;
enum supervisor_phase supervisor_phase;
int supervisor_strikes, supervisor_status;

static struct payload payload;
static char **own_argv;
static bool is_late, was_killed;
static int failures;
static int64_t began_at, deadline, started_at, next_warning_at;
// Why the last one was lost, and the same until a successor has been told.
static enum loss loss, untold_loss;
static int untold_status;

void supervisor_prepare(char **argv) {
  began_at = now_ms();
  own_argv = argv;
  payload_find(&payload);
}

// For a member. To start and to end supervisors is for the group's init.
void supervisor_share(void) {
  retitle(own_argv, "subinit");
  supervisor_pid = 0;
  supervisor_phase = AT_WORK;
  deadline = NEVER;
}

void supervisor_want(bool child_came_first) {
  if (supervisor_phase != NOT_NEEDED) return;
  supervisor_phase = DUE;
  is_late = child_came_first;
}

static bool add_string(struct buffer *strings, const char *text) { return buffer_add(strings, text, strlen(text) + 1); }

// hello IGNORED TERMINAL LATE LIFELINE LOSS STATUS ARGUMENTS SIZE TIME: the ignored signals as a hexadecimal mask;
// whether we have a controlling terminal, have started the child by ourselves and hold a lifeline; how the last
// supervisor was lost; when we began. Then SIZE bytes of NUL-ended strings: our path, our arguments from the 0th on,
// and the environment.
static void greet(int fd) {
  static struct buffer strings, greeting;
  size_t count = 0;
  strings.size = greeting.size = 0;
  bool is_whole = add_string(&strings, payload.path);
  for (; own_argv[count]; count++) is_whole &= add_string(&strings, own_argv[count]);
  for (char **entry = environ; *entry; entry++) is_whole &= add_string(&strings, *entry);

  char head[128];
  int length = snprintf(head, sizeof head, "hello %" PRIx64 " %d %d %d %d %d %zu %zu %" PRId64 "\n",
                        signals_ignored_by_caller, on_terminal, is_late, link_kept_fd >= 0, untold_loss, untold_status,
                        count, strings.size, began_at);
  is_whole &= buffer_add(&greeting, head, (size_t)length) && buffer_add(&greeting, strings.bytes, strings.size);
  link_set_supervisor(fd, supervisor_pid);
  link_open(fd, is_whole ? &greeting : NULL);
}

static int64_t doubled(int64_t base, int times, int most) { return base << (times < most ? times : most); }

static void note_loss(int status) {
  int64_t now = now_ms();
  if (loss != SILENT && now - started_at > STEADY_AFTER_MS) failures = supervisor_strikes = 0;
  if (loss == NO_LOSS) loss = ENDED;
  was_killed = loss == ENDED && WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL;
  if (now >= next_warning_at) {
    untold_loss = loss;
    untold_status = status;
  }
  next_warning_at = now + WARN_EVERY_MS;
  supervisor_status = status;
  supervisor_strikes += loss == SILENT ? 2 : 1;
  supervisor_pid = 0;
  supervisor_phase = DUE;
  deadline = failures++ == 0 ? now : now + doubled(FIRST_BACKOFF_MS, failures - 2, MAX_BACKOFF_DOUBLINGS);
}

static void start(void) {
  // Whatever keeps one from starting has been said once.
  bool has_said = failures > 0 && supervisor_status == W_EXITCODE(EXIT_WRAPPER_FAILED, 0);
  int ends[2] = {-1, -1};
  bool has_socket = descriptor_pair(ends, 0);
  pid_t pid = has_socket ? fork() : -1;
  if (pid == 0) {
    fails_silently = has_said;
    launch(&payload, own_argv, ends[1], was_killed);
  }
  int error = errno;
  close(ends[1]);
  loss = NO_LOSS;
  started_at = now_ms();
  if (pid < 0) {
    close(ends[0]);
    const char *limit = has_socket ? "processes (pids) or memory" : "open files (ulimit -n)";
    if (!has_said) complain("cannot start the supervisor: %s; raise the limit on %s", strerror(error), limit);
    return note_loss(W_EXITCODE(EXIT_WRAPPER_FAILED, 0));
  }
  supervisor_pid = pid;
  supervisor_phase = STARTING;
  deadline = started_at + doubled(SILENCE_MS, failures, MAX_SILENCE_DOUBLINGS);
  greet(ends[0]);
}

static void dismiss(enum loss why) {
  if (supervisor_phase == DYING) return;
  loss = why;
  kill(supervisor_pid, SIGKILL);
  supervisor_phase = DYING;
  deadline = now_ms() + KILL_TAKES_MS;
}

void supervisor_spoke(void) {
  if (supervisor_phase != STARTING) return;
  supervisor_phase = AT_WORK;
  untold_loss = NO_LOSS;
  deadline = NEVER;
}

void supervisor_changed(int status) {
  if (WIFSTOPPED(status)) dismiss(STOPPED);
  else if (!WIFCONTINUED(status)) note_loss(status);
}

// The child has ended or is suspended, so a supervisor is needed now, and what kept one from starting may have gone.
void supervisor_hurry(void) {
  failures = failures > 0;
  supervisor_strikes = 0;
  if (supervisor_phase == DUE) deadline = 0;
}

// Does what is due, and returns when to look again.
int64_t supervisor_tend(void) {
  if (supervisor_phase == NOT_NEEDED) return NEVER;
  if (deadline > now_ms()) return deadline;
  if (supervisor_phase == STARTING) dismiss(SILENT);
  else if (supervisor_phase == DYING) note_loss(SIGKILL);
  else start();
  return deadline;
}

void supervisor_end(void) {
  if (!supervisor_pid) return;
  // Left to exit by itself, Node would put back the terminal settings and descriptor flags that it saw at its start.
  kill(supervisor_pid, SIGKILL);
  signals_reap_within(supervisor_pid, KILL_TAKES_MS);
}

const char *supervisor_advice(void) {
  static char advice[256];
  bool signalled = WIFSIGNALED(supervisor_status);
  const char *fix = "check the limits on processes (pids) and memory, or else report this";
  if (was_killed) fix = "if memory ran out, raise the limit";
  else if (!link_has_checkpoint && link_has_journal && !*payload.directory) {
    fix = "check the limits on processes (pids) and memory; if it never starts on this host, " TRY_UNPACKED;
  }
  if (loss == SILENT) return "the supervisor never came up; raise the limit on memory, processes (pids) or processor time";
  snprintf(advice, sizeof advice, "the supervisor %s %d; %s", signalled ? "was killed by signal" : "exited with code",
           signalled ? WTERMSIG(supervisor_status) : WEXITSTATUS(supervisor_status), fix);
  return advice;
}
