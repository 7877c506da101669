#include "init.h"
// The build generates this from lib/cli/subcommands.ts.
#include "subcommands.h"

#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define OWN_WATCHES 3
#define MAX_FAILURES 5
// The limit for a group in which some processes wait for a supervisor and the others would not end without one. These
// attempts take about a minute.
#define MAX_GROUP_FAILURES 16
// When no child is running, a TERM or INT that no supervisor has seen for this long ends the wrapper.
#define PENDING_STOP_MS 5000

static char **arguments;
static size_t argument_count;
// The exit code of the first orphan that has failed since the child's end, or else of the last that has ended.
static int last_orphan_code;
static bool has_orphan_failed;
// The wrapper's exit code if the child exits 0 and there is no supervisor to tell the peers.
static int unsupervised_success_code;
// A supervisor has left, and has asked for another when the child exits.
static bool needs_supervisor_at_exit;
static struct {
  int signal;
  int64_t at;
} pending_stop;

static _Noreturn void serve(void);
static void take_signals_and_reap(bool just_forked);
static int64_t run_timers(void);
static void obey(const char *command);
static _Noreturn void finish(int code);

static const struct subcommand *subcommand_named(const char *word) {
  for (size_t i = 0; word && i < COUNT(SUBCOMMANDS); i++) {
    if (strcmp(word, SUBCOMMANDS[i].name) == 0) return &SUBCOMMANDS[i];
  }
  return NULL;
}

// Returns the command, if nothing else was given. Anything that might be an option is for the supervisor to read.
static char **plain_command(const char *program_name) {
  for (char **entry = environ; *entry; entry++) {
    // An image may set the graveyard's path for all of its containers, whether or not they need one.
    if (after_prefix(*entry, "EPITAPH_GRAVEYARD=")) continue;
    if (after_prefix(*entry, "EPITAPH_") || after_prefix(*entry, "KUBEXIT_")) return NULL;
  }
  if (!*arguments) return NULL;
  // kubexit has no flags and no subcommands.
  if (strcmp(basename(program_name), "kubexit") == 0) return arguments;
  if (strcmp(*arguments, "--") == 0) return arguments[1] ? arguments + 1 : NULL;
  return **arguments == '-' || subcommand_named(*arguments) ? NULL : arguments;
}

int main(int argc, char **argv) {
  user_run_tool(argv);
  // This comes first, since the kernel drops a signal that PID 1 neither blocks nor handles.
  signals_block_all();
  // Where this is refused, as under an emulator, orphans go to the real init instead.
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  if (argc == 0) fail("it was started with no name; give it one in argv[0]");
  arguments = argv + 1;
  argument_count = (size_t)argc - 1;
  terminal_detect();
  relay_reset_rules(false, 0);
  const struct subcommand *subcommand = subcommand_named(*arguments);
  supervisor_prepare(argv, subcommand ? subcommand->pool_threads : DEFAULT_POOL_THREADS);
  if (!link_has_room()) fail("out of memory; raise the limit");

  char **command = plain_command(argv[0]);
  take_signals_and_reap(false);
  // Only the supervisor can deal with a signal that has already come, or tell children from before the exec from the
  // command's.
  bool is_plain = command && !relay_has_unseen() && !child_has_left_processes();
  if (is_plain) child_spawn(command);
  if (child_pid) child_let_go(true);
  else supervisor_request(is_plain);
  take_signals_and_reap(true);
  serve();
}

static _Noreturn void serve(void) {
  for (;;) {
    member_publish_state();
    if (member_is_abandoned()) break;
    int64_t wait_ms = run_timers() - now_ms();
    struct pollfd watched[OWN_WATCHES + MAX_OUTPUTS * OUTPUT_WATCHES] = {
        {.fd = signals_fd, .events = POLLIN},
        {.fd = link_fd, .events = POLLIN | (link_has_unsent() ? POLLOUT : 0)},
        {.fd = member_control_fd, .events = POLLIN}};
    size_t count = OWN_WATCHES + output_watch(watched + OWN_WATCHES);
    if (poll(watched, count, wait_ms < 0 ? 0 : wait_ms > INT_MAX ? -1 : (int)wait_ms) <= 0) continue;
    output_serve(watched + OWN_WATCHES);
    if (watched[0].revents) take_signals_and_reap(false);
    if (watched[1].revents & POLLOUT) link_flush();
    if (watched[1].revents & ~POLLOUT) link_receive(obey);
    if (watched[2].revents) member_accept_link(obey);
  }
  child_signal(SIGKILL, true);
  member_kill_orphans();
  finish(KILLED_BY(SIGKILL));
}

static bool has_work_running(void) { return child_pid || group_count(true) > 0; }

static void take_signal(int signal, bool from_kernel, bool just_forked) {
  // A terminal's signal to our process group has missed the child if the child has left the group, or was not yet
  // forked.
  bool reached_child = from_kernel && !just_forked && terminal_signals_whole_group(signal) &&
                       (child_pid ? getpgid(child_pid) == getpgrp() : group_size() == 0 || signal == SIGWINCH);
  bool is_stop_signal = (signal == SIGTERM || signal == SIGINT) && !(signals_ignored_by_caller >> (signal - 1) & 1);
  if (is_stop_signal && signal == SIGINT) interrupt_record(!child_pid, from_kernel);
  if (!relay_has_unseen()) pending_stop.signal = 0;
  if (is_stop_signal && !has_work_running() && !pending_stop.signal) {
    pending_stop.signal = signal;
    pending_stop.at = now_ms() + PENDING_STOP_MS;
  }
  if (relay_receive(signal, reached_child) != 0) supervisor_request(true);
}

// Returns the next process to reap, if it led its session or was in ours. Its session cannot be read once it is reaped.
static pid_t ended_leader(void) {
  siginfo_t next = {0};
  if (child_pid || waitid(P_ALL, 0, &next, WEXITED | WNOHANG | WNOWAIT) < 0 || !next.si_pid) return 0;
  pid_t session = getsid(next.si_pid);
  return session == next.si_pid || session == getsid(0) ? next.si_pid : 0;
}

static void record_orphan(int status, bool is_leader) {
  if (has_orphan_failed || exit_code_of(status) < 0) return;
  last_orphan_code = exit_code_of(status);
  // The supervisor kills what a probe leaves in the probe's session, and that is no failure of the command.
  has_orphan_failed = last_orphan_code != 0 && (is_leader || last_orphan_code != KILLED_BY(SIGKILL));
}

// These two jobs go together, since reading the pending signals also consumes CHLD.
static void take_signals_and_reap(bool just_forked) {
  bool from_kernel;
  for (int signal; (signal = signals_next(&from_kernel));) take_signal(signal, from_kernel, just_forked);

  int status, child_status = 0;
  bool has_child_changed = false;
  if (child_pid) last_orphan_code = has_orphan_failed = false;
  for (pid_t pid, leader; leader = ended_leader(), (pid = waitpid(-1, &status, WNOHANG | WUNTRACED | WCONTINUED)) > 0;) {
    if (pid == supervisor_pid) supervisor_changed(status);
    else if (pid != child_pid) record_orphan(status, pid == leader);
    group_changed(pid, status);
    if (pid != child_pid) continue;
    child_status = status;
    has_child_changed = true;
  }
  if (!has_child_changed) return;
  output_send_pending();
  // The child's exit is reported after all reaping, so that the supervisor does not take zombies for living
  // descendants.
  child_changed(child_status);
  bool is_alone = supervisor_phase == NOT_NEEDED && !needs_supervisor_at_exit;
  if (!child_pid && is_alone && !child_has_left_processes()) finish(child_code);
  if (!child_pid || (child_stopped && on_terminal)) {
    supervisor_request(true);
    supervisor_skip_backoff();
  }
}

// Exits because no supervisor can be started.
static _Noreturn void give_up(void) {
  int code = child_code == 0 ? unsupervised_success_code : child_code;
  if (!supervisor_could_not_start()) print_error("%s", supervisor_failure_message());
  // The kernel kills the leftovers when PID 1 exits, and one of them may be a filter with work left.
  if (code == 0 && getpid() == 1 && child_has_left_processes()) {
    print_error("the command succeeded, but what it left running is cut off, since there is no supervisor to wait for it");
    code = EXIT_WRAPPER_FAILED;
  }
  finish(code < 0 ? EXIT_WRAPPER_FAILED : code);
}

// Does whatever is due, and returns the next deadline.
static int64_t run_timers(void) {
  static bool has_suspended_self;
  static size_t were_running;
  size_t running = group_count(true);
  // A process's end may have freed the memory that supervisors lacked.
  if (running < were_running) supervisor_skip_backoff();
  were_running = running;
  if (supervisor_phase == DUE) {
    // The last supervisor may have sent commands just before it died.
    while (link_receive(obey)) continue;
    link_close();
    bool was_refused = !link_has_checkpoint && supervisor_could_not_start();
    bool is_hopeless = was_refused || !link_has_journal || supervisor_failures >= MAX_FAILURES;
    if (is_hopeless && !child_pid && running == 0) give_up();
    if (supervisor_failures >= MAX_GROUP_FAILURES && group_count(false) > 0 && !group_may_end_by_itself()) give_up();
    // With no supervisor to ask for it, the init suspends itself, or the shell would never get its prompt back.
    if (child_stopped && on_terminal && supervisor_failures > 0 && !has_suspended_self) signals_raise(SIGTSTP);
    has_suspended_self = child_stopped && supervisor_failures > 0;
  }
  int64_t next = relay_send_overdue();
  // A supervisor that is slow to start gets its time first, so that it can write the tombstone.
  if (supervisor_phase == STARTING && supervisor_failures < 2) pending_stop.at = NEVER;
  else if (pending_stop.at == NEVER) pending_stop.at = now_ms() + PENDING_STOP_MS;
  if (pending_stop.signal && !has_work_running() && relay_has_unseen()) {
    if (pending_stop.at <= now_ms()) finish(KILLED_BY(pending_stop.signal));
    if (pending_stop.at < next) next = pending_stop.at;
  }
  int64_t supervisors = supervisor_run_timers();
  return supervisors < next ? supervisors : next;
}

// In the new member this never returns: the member runs the main loop as an init of its own.
static void add_member(size_t index, const struct streams *streams, bool ends_by_itself) {
  struct membership membership;
  if (!group_fork(index, ends_by_itself, &membership)) return;
  member_begin(membership, streams);
  supervisor_reset_for_member();
  relay_reset_for_member();
  pending_stop.signal = 0;
  serve();
}

static void obey(const char *command) {
  unsigned long seen;
  int64_t patience, due_at;
  size_t index;
  int number, flag, length = 0;
  struct streams streams = {0};

  supervisor_answered();
  if (sscanf(command, "save %lu%n", &seen, &length) == 1) {
    link_save(seen, command[length] ? command + length + 1 : NULL);
  } else if (after_prefix(command, "note ")) {
    link_add_note(command + strlen("note "));
  } else if (strcmp(command, "clear-notes") == 0) {
    link_clear_notes();
  } else if (sscanf(command, "signal %d %d", &number, &flag) == 2) {
    // If the child has already ended, the supervisor must hear of its exit and not that the signal reached it.
    take_signals_and_reap(false);
    link_report("signalled %d %d", child_pid != 0, relay_send_once(number, flag));
  } else if (sscanf(command, "signal-traced %d", &number) == 1) {
    take_signals_and_reap(false);
    link_report("signalled %d %d", child_pid != 0, relay_send_traced(number));
  } else if (sscanf(command, "exit %d", &number) == 1) {
    finish(number);
  } else if (sscanf(command, "rules %d %" SCNd64 " %d", &flag, &patience, &unsupervised_success_code) == 3) {
    relay_reset_rules(flag, patience);
  } else if (sscanf(command, "relay %d %d %" SCNd64 " %" SCNd64, &number, &flag, &patience, &due_at) == 4) {
    relay_set_rule(number, flag, patience, due_at);
  } else if (sscanf(command, "member %zu %d %d %d %d %d %d %d %d %d", &index, &streams.input, &streams.is_piped,
                    &streams.has_hooks, &flag, &streams.is_terminal[STDOUT_FILENO], &streams.is_terminal[STDERR_FILENO],
                    &streams.columns, &streams.rows, &streams.owner) == 10) {
    add_member(index, &streams, flag);
  } else if (sscanf(command, "attach %zu", &index) == 1) {
    group_attach(index, supervisor_pid);
  } else if (sscanf(command, "spawn %zu", &index) == 1 && index < argument_count) {
    take_signals_and_reap(false);
    if (relay_has_unseen()) link_report("refused");
    else child_spawn(arguments + index);
    command_reset();
    pending_stop.signal = child_pid ? 0 : pending_stop.signal;
    take_signals_and_reap(true);
  } else if (sscanf(command, "let-go %d", &flag) == 1) {
    child_let_go(flag);
  } else if (sscanf(command, "output-broken %d", &number) == 1) {
    link_report("answer %d", child_is_output_broken(number));
  } else if (strcmp(command, "last-orphan") == 0) {
    take_signals_and_reap(false);
    link_report("answer %d", last_orphan_code);
  } else if (sscanf(command, "suspend %d", &number) == 1) {
    take_signals_and_reap(false);
    if (!child_pid || child_stopped) signals_raise(number);
  } else if (strcmp(command, "close-outputs") == 0) {
    output_close_all();
  } else if (sscanf(command, "leave %d", &flag) == 1) {
    needs_supervisor_at_exit = flag;
    if (child_pid && !(child_stopped && on_terminal) && !relay_has_unseen()) supervisor_dismiss();
  } else if (strcmp(command, "disable-replacement") == 0) {
    link_stop_journal();
  } else if (!command_add_setting(command) && strcmp(command, "hello") != 0) {
    fail("the init does not know the command \"%.40s\"; install epitaph again, all of one version", command);
  }
}

static _Noreturn void finish(int code) {
  child_signal(SIGKILL, false);
  supervisor_end();
  group_end();
  interrupt_exit(code, child_code >= 0);
}
