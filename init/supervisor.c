// Starts a supervisor when one is needed, and another when that one dies, is suspended or never answers.
#include "init.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

// How long a new supervisor has to answer. The time doubles with each failure, since a cold start on a small share of a
// processor can be very slow.
#define STARTUP_MS 10000
#define MAX_STARTUP_DOUBLINGS 2
#define FIRST_BACKOFF_MS 25
#define MAX_BACKOFF_DOUBLINGS 8
#define STEADY_AFTER_MS 10000
#define WARN_EVERY_MS 60000
// A process that is stuck in the kernel outlives KILL, and must not hold us up.
#define KILL_TIMEOUT_MS 1000

enum loss { NO_LOSS, ENDED, STOPPED, SILENT };

pid_t supervisor_pid;
enum supervisor_phase supervisor_phase;
int supervisor_failures;

static struct payload payload;
static char **own_argv;
static bool child_started_first, was_killed;
static int pool_size, backoff_step, last_status;
static int64_t began_at, deadline, started_at, next_warning_at;
// Why the last supervisor was lost. The `unreported` copies are kept until a new supervisor has answered its greeting.
static enum loss loss, unreported_loss;
static int unreported_status;

void supervisor_prepare(char **argv, int pool_threads) {
  pool_size = pool_threads;
  began_at = now_ms();
  own_argv = argv;
  payload_find(&payload);
}

// Only the group's init starts and ends supervisors. A member acts as if one were always running.
void supervisor_reset_for_member(void) {
  set_title(own_argv, "subinit");
  supervisor_pid = 0;
  supervisor_phase = RUNNING;
  deadline = NEVER;
}

void supervisor_request(bool has_started_child) {
  if (supervisor_phase != NOT_NEEDED) return;
  supervisor_phase = DUE;
  child_started_first = has_started_child;
}

static bool add_string(struct buffer *strings, const char *text) { return buffer_add(strings, text, strlen(text) + 1); }

// The greeting is `hello IGNORED TERMINAL STARTED LIFELINE LOSS STATUS ARGUMENTS SIZE TIME`: the ignored signals as a
// hexadecimal mask; whether the init has a controlling terminal, has started the child by itself and holds a lifeline;
// how the last supervisor was lost; and when the init began. Then come SIZE bytes of NUL-ended strings: the
// executable's path, ARGUMENTS arguments from argv[0] on, and the environment.
static void greet(int fd) {
  static struct buffer strings, greeting;
  size_t count = 0;
  strings.size = greeting.size = 0;
  bool is_complete = add_string(&strings, payload.path);
  for (; own_argv[count]; count++) is_complete &= add_string(&strings, own_argv[count]);
  for (char **entry = environ; *entry; entry++) is_complete &= add_string(&strings, *entry);

  char head[128];
  int length = snprintf(head, sizeof head, "hello %" PRIx64 " %d %d %d %d %d %zu %zu %" PRId64 "\n",
                        signals_ignored_by_caller, on_terminal, child_started_first, link_lifeline_fd >= 0,
                        unreported_loss, unreported_status, count, strings.size, began_at);
  is_complete &= buffer_add(&greeting, head, (size_t)length) && buffer_add(&greeting, strings.bytes, strings.size);
  link_set_supervisor(fd, supervisor_pid);
  link_open(fd, is_complete ? &greeting : NULL);
}

static int64_t doubled(int64_t base, int times, int most) { return base << (times < most ? times : most); }

static void record_loss(int status) {
  int64_t now = now_ms();
  if (loss != SILENT && now - started_at > STEADY_AFTER_MS) backoff_step = supervisor_failures = 0;
  if (loss == NO_LOSS) loss = ENDED;
  was_killed = loss == ENDED && WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL;
  if (now >= next_warning_at) {
    unreported_loss = loss;
    unreported_status = status;
  }
  next_warning_at = now + WARN_EVERY_MS;
  last_status = status;
  supervisor_failures += loss == SILENT ? 2 : 1;
  supervisor_pid = 0;
  supervisor_phase = DUE;
  deadline = backoff_step++ == 0 ? now : now + doubled(FIRST_BACKOFF_MS, backoff_step - 2, MAX_BACKOFF_DOUBLINGS);
}

// The fork exits with this code when it cannot become the supervisor, and has then printed why.
bool supervisor_could_not_start(void) { return last_status == W_EXITCODE(EXIT_WRAPPER_FAILED, 0); }

static void start(void) {
  // The reason why no supervisor can start is printed only once.
  bool was_reported = backoff_step > 0 && supervisor_could_not_start();
  int ends[2] = {-1, -1};
  bool has_socket = descriptor_pair(ends, 0);
  pid_t pid = has_socket ? fork() : -1;
  if (pid == 0) {
    errors_are_silenced = was_reported;
    launch(&payload, own_argv, ends[1], pool_size, was_killed);
  }
  int error = errno;
  close(ends[1]);
  loss = NO_LOSS;
  started_at = now_ms();
  if (pid < 0) {
    close(ends[0]);
    const char *limit = has_socket ? "processes (pids) or memory" : "open files (ulimit -n)";
    if (!was_reported) print_error("cannot start the supervisor: %s; raise the limit on %s", strerror(error), limit);
    return record_loss(W_EXITCODE(EXIT_WRAPPER_FAILED, 0));
  }
  supervisor_pid = pid;
  supervisor_phase = STARTING;
  deadline = started_at + doubled(STARTUP_MS, backoff_step, MAX_STARTUP_DOUBLINGS);
  greet(ends[0]);
}

static void kill_supervisor(enum loss why) {
  if (supervisor_phase == DYING) return;
  loss = why;
  kill(supervisor_pid, SIGKILL);
  supervisor_phase = DYING;
  deadline = now_ms() + KILL_TIMEOUT_MS;
}

void supervisor_answered(void) {
  if (supervisor_phase != STARTING) return;
  supervisor_phase = RUNNING;
  unreported_loss = NO_LOSS;
  deadline = NEVER;
}

void supervisor_changed(int status) {
  if (WIFSTOPPED(status)) kill_supervisor(STOPPED);
  else if (!WIFCONTINUED(status)) record_loss(status);
}

// The child has ended or is suspended, so a supervisor is needed now. Whatever kept one from starting may have gone
// too.
void supervisor_skip_backoff(void) {
  backoff_step = backoff_step > 0;
  supervisor_failures = 0;
  if (supervisor_phase == DUE) deadline = 0;
}

// Starts or kills a supervisor if that is due. Returns the next deadline.
int64_t supervisor_run_timers(void) {
  // A subcommand must not be run twice, even if the command that it started is still running.
  if (supervisor_phase == NOT_NEEDED || (supervisor_phase == DUE && !link_has_journal)) return NEVER;
  if (deadline > now_ms()) return deadline;
  if (supervisor_phase == STARTING) kill_supervisor(SILENT);
  else if (supervisor_phase == DYING) record_loss(SIGKILL);
  else start();
  return deadline;
}

// Ends a supervisor that has nothing left to decide. It is reaped here, or it would look like a process that the child
// has left behind. The next `supervisor_request` starts another from the checkpoint.
void supervisor_dismiss(void) {
  if (supervisor_phase != RUNNING) return;
  kill(supervisor_pid, SIGKILL);
  link_close();
  int64_t until = now_ms() + KILL_TIMEOUT_MS;
  while (waitpid(supervisor_pid, NULL, WNOHANG) == 0 && now_ms() < until) usleep(500);
  supervisor_phase = NOT_NEEDED;
  deadline = supervisor_pid = backoff_step = supervisor_failures = 0;
}

void supervisor_end(void) {
  if (!supervisor_pid) return;
  // Left to exit by itself, Node would put back the terminal settings and descriptor flags that it saw at its start.
  kill(supervisor_pid, SIGKILL);
  signals_reap_within(supervisor_pid, KILL_TIMEOUT_MS);
}

const char *supervisor_failure_message(void) {
  static char advice[256];
  bool signalled = WIFSIGNALED(last_status);
  const char *fix = "check the limits on processes (pids) and memory, or else report this";
  if (was_killed) fix = "if memory ran out, raise the limit";
  else if (!link_has_checkpoint && link_has_journal && !*payload.directory) {
    fix = "check the limits on processes (pids) and memory; if it never starts on this host, " TRY_UNPACKED;
  }
  if (loss == SILENT) return "the supervisor never came up; raise the limit on memory, processes (pids) or processor time";
  snprintf(advice, sizeof advice, "the supervisor %s %d; %s", signalled ? "was killed by signal" : "exited with code",
           signalled ? WTERMSIG(last_status) : WEXITSTATUS(last_status), fix);
  return advice;
}
