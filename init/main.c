#include "init.h"

#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define OWN_WATCHES 3
#define MAX_STRIKES 5
// For a group in which processes wait for a decision, and those that run need one to end. It comes to about a minute.
#define MAX_GROUP_STRIKES 16
// With no child to pass it to, a TERM that no supervisor has seen for this long ends the wrapper.
#define UNHEEDED_MS 5000

static char **arguments;
static size_t argument_count;
// Since the child's end: the code of the first orphan that failed, or else of the last that ended.
static int last_orphan_code;
static bool has_orphan_failed;
// What a child's 0 becomes if no supervisor can tell the peers of it.
static int unattended_zero;
static struct {
  int signal;
  int64_t at;
} unheeded;

static _Noreturn void serve(void);
static void catch_up(bool just_forked);
static int64_t tend(void);
static void obey(const char *command);
static _Noreturn void finish(int code);

int main(int argc, char **argv) {
  user_run_tool(argv);
  // At once: the kernel drops a signal that PID 1 neither blocks nor handles.
  signals_hold();
  // Where this is refused, as under an emulator, orphans go to the real init instead.
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  if (argc == 0) fail("it was started with no name; give it one in argv[0]");
  arguments = argv + 1;
  argument_count = (size_t)argc - 1;
  terminal_find();
  relay_reset(false, 0);
  supervisor_prepare(argv);
  if (!link_has_room()) fail("out of memory; raise the limit");

  char **command = plain_command(argv[0], arguments);
  catch_up(false);
  // A signal that has come already calls for a decision. So do earlier children, which are not the command's.
  bool is_plain = command && !relay_has_unseen() && !child_has_left_processes();
  if (is_plain) child_spawn(command);
  if (child_pid) inheritance_let_go(true);
  else supervisor_want(is_plain);
  catch_up(true);
  serve();
}

static _Noreturn void serve(void) {
  while (member_tend()) {
    int64_t wait_ms = tend() - now_ms();
    struct pollfd watched[OWN_WATCHES + MAX_OUTPUTS * OUTPUT_WATCHES] = {
        {.fd = signals_fd, .events = POLLIN},
        {.fd = link_fd, .events = POLLIN | (link_is_behind() ? POLLOUT : 0)},
        {.fd = member_door, .events = POLLIN}};
    size_t count = OWN_WATCHES + output_watch(watched + OWN_WATCHES);
    if (poll(watched, count, wait_ms < 0 ? 0 : wait_ms > INT_MAX ? -1 : (int)wait_ms) <= 0) continue;
    output_serve(watched + OWN_WATCHES);
    if (watched[0].revents) catch_up(false);
    if (watched[1].revents & POLLOUT) link_flush();
    if (watched[1].revents & ~POLLOUT) link_receive(obey);
    if (watched[2].revents) member_answer_door(obey);
  }
  child_signal(SIGKILL, true);
  member_kill_orphans();
  finish(KILLED_BY(SIGKILL));
}

static bool has_work_running(void) { return child_pid || group_count(true) > 0; }

static void take_signal(int signal, bool from_kernel, bool just_forked) {
  // What a terminal sent to our process group missed a child that has left it, and may have come before the fork.
  bool reached_child = from_kernel && !just_forked && terminal_signals_whole_group(signal) &&
                       (child_pid ? getpgid(child_pid) == getpgrp() : group_size() == 0 || signal == SIGWINCH);
  bool ends_us = (signal == SIGTERM || signal == SIGINT) && !(signals_ignored_by_caller >> (signal - 1) & 1);
  if (ends_us && signal == SIGINT) interrupt_note(!child_pid, from_kernel);
  if (!relay_has_unseen()) unheeded.signal = 0;
  if (ends_us && !has_work_running() && !unheeded.signal) {
    unheeded.signal = signal;
    unheeded.at = now_ms() + UNHEEDED_MS;
  }
  if (relay_take(signal, reached_child) != 0) supervisor_want(true);
}

// The next process to reap, if it led its session or was in ours. That cannot be asked once it is reaped.
static pid_t ended_leader(void) {
  siginfo_t next = {0};
  if (child_pid || waitid(P_ALL, 0, &next, WEXITED | WNOHANG | WNOWAIT) < 0 || !next.si_pid) return 0;
  pid_t session = getsid(next.si_pid);
  return session == next.si_pid || session == getsid(0) ? next.si_pid : 0;
}

static void note_orphan(int status, bool is_leader) {
  if (has_orphan_failed || !(WIFEXITED(status) || WIFSIGNALED(status))) return;
  last_orphan_code = WIFEXITED(status) ? WEXITSTATUS(status) : KILLED_BY(WTERMSIG(status));
  // The supervisor kills what a probe leaves in its session, and that is no failure of the command's.
  has_orphan_failed = last_orphan_code != 0 && (is_leader || last_orphan_code != KILLED_BY(SIGKILL));
}

// Takes every signal so far, and reaps whatever has ended. The two go together, since reading signals uses up CHLD.
static void catch_up(bool just_forked) {
  bool from_kernel;
  for (int signal; (signal = signals_next(&from_kernel));) take_signal(signal, from_kernel, just_forked);

  int status, child_status = 0;
  bool child_has_news = false;
  if (child_pid) last_orphan_code = has_orphan_failed = false;
  for (pid_t pid, leader; leader = ended_leader(), (pid = waitpid(-1, &status, WNOHANG | WUNTRACED | WCONTINUED)) > 0;) {
    if (pid == supervisor_pid) supervisor_changed(status);
    else if (pid != child_pid) note_orphan(status, pid == leader);
    group_changed(pid, status);
    if (pid != child_pid) continue;
    child_status = status;
    child_has_news = true;
  }
  if (!child_has_news) return;
  output_catch_up();
  // Only now, so that the supervisor does not take zombies for descendants that live on.
  child_changed(child_status);
  if (!child_pid && supervisor_phase == NOT_NEEDED && !child_has_left_processes()) finish(child_code);
  if (!child_pid || (child_stopped && on_terminal)) {
    supervisor_want(true);
    supervisor_hurry();
  }
}

static _Noreturn void give_up(void) {
  // With this code, our own fork has already said why.
  if (WIFEXITED(supervisor_status) && WEXITSTATUS(supervisor_status) == EXIT_WRAPPER_FAILED) fails_silently = true;
  int code = child_code == 0 ? unattended_zero : child_code;
  complain("%s", supervisor_advice());
  // The kernel kills them when PID 1 exits, and one may be a filter with work left.
  if (code == 0 && getpid() == 1 && child_has_left_processes()) {
    fails_silently = false;
    complain("the command succeeded, but what it left running is cut off, since there is no supervisor to wait for it");
    code = EXIT_WRAPPER_FAILED;
  }
  finish(code < 0 ? EXIT_WRAPPER_FAILED : code);
}

// Does whatever is due, and returns when to look again.
static int64_t tend(void) {
  static bool has_followed;
  static size_t were_running;
  size_t running = group_count(true);
  // A process's end may have freed the memory that supervisors lacked.
  if (running < were_running) supervisor_hurry();
  were_running = running;
  if (supervisor_phase == DUE) {
    // It may have sent its last commands just before it died.
    while (link_receive(obey)) continue;
    link_close();
    bool was_refused = !link_has_checkpoint && supervisor_status == W_EXITCODE(EXIT_WRAPPER_FAILED, 0);
    if (!child_pid && running == 0 && (was_refused || !link_has_journal || supervisor_strikes >= MAX_STRIKES)) give_up();
    if (supervisor_strikes >= MAX_GROUP_STRIKES && group_count(false) > 0 && !group_may_end_by_itself()) give_up();
    // With nobody to follow the child's lead, the shell would never get its prompt back.
    if (child_stopped && on_terminal && supervisor_strikes > 0 && !has_followed) signals_raise(SIGTSTP);
    has_followed = child_stopped && supervisor_strikes > 0;
  }
  int64_t next = relay_tend();
  // One that is slow to start is given its time first, so that it can write the tombstone.
  if (supervisor_phase == STARTING && supervisor_strikes < 2) unheeded.at = NEVER;
  else if (unheeded.at == NEVER) unheeded.at = now_ms() + UNHEEDED_MS;
  if (unheeded.signal && !has_work_running() && relay_has_unseen()) {
    if (unheeded.at <= now_ms()) finish(KILLED_BY(unheeded.signal));
    if (unheeded.at < next) next = unheeded.at;
  }
  int64_t supervisors = supervisor_tend();
  return supervisors < next ? supervisors : next;
}

static void add_member(size_t index, enum input input, bool is_piped, bool has_hooks, bool ends_by_itself) {
  struct membership membership;
  if (!group_fork(index, ends_by_itself, &membership)) return;
  member_begin(membership, input, is_piped, has_hooks);
  supervisor_share();
  relay_forget();
  unheeded.signal = 0;
  serve();
}

static void obey(const char *command) {
  unsigned long seen;
  int64_t patience, due_at;
  size_t index;
  int number, flag, has_hooks, ends_by_itself, length = 0;

  supervisor_spoke();
  if (sscanf(command, "save %lu%n", &seen, &length) == 1) {
    link_save(seen, command[length] ? command + length + 1 : NULL);
  } else if (strncmp(command, "note ", 5) == 0) {
    link_note(command + 5);
  } else if (strcmp(command, "forget") == 0) {
    link_forget_notes();
  } else if (sscanf(command, "signal %d %d", &number, &flag) == 2) {
    // A child that has already ended must be reported as that, and not as one that we signalled.
    catch_up(false);
    link_report("signalled %d %d", child_pid != 0, relay_unless_done(number, flag));
  } else if (sscanf(command, "shield %d", &number) == 1) {
    catch_up(false);
    link_report("signalled %d %d", child_pid != 0, shield_signal(number));
  } else if (sscanf(command, "exit %d", &number) == 1) {
    finish(number);
  } else if (sscanf(command, "rules %d %" SCNd64 " %d", &flag, &patience, &unattended_zero) == 3) {
    relay_reset(flag, patience);
  } else if (sscanf(command, "relay %d %d %" SCNd64 " %" SCNd64, &number, &flag, &patience, &due_at) == 4) {
    relay_set(number, flag, patience, due_at);
  } else if (sscanf(command, "member %zu %d %d %d %d", &index, &number, &flag, &has_hooks, &ends_by_itself) == 5) {
    add_member(index, number, flag, has_hooks, ends_by_itself);
  } else if (sscanf(command, "attach %zu", &index) == 1) {
    group_attach(index, supervisor_pid);
  } else if (sscanf(command, "spawn %zu", &index) == 1 && index < argument_count) {
    catch_up(false);
    if (relay_has_unseen()) link_report("stale");
    else child_spawn(arguments + index);
    command_forget();
    unheeded.signal = child_pid ? 0 : unheeded.signal;
    catch_up(true);
  } else if (sscanf(command, "let-go %d", &flag) == 1) {
    inheritance_let_go(flag);
  } else if (sscanf(command, "output-broken %d", &number) == 1) {
    link_report("answer %d", pipes_is_output_broken(number));
  } else if (strcmp(command, "last-orphan") == 0) {
    catch_up(false);
    link_report("answer %d", last_orphan_code);
  } else if (sscanf(command, "suspend %d", &number) == 1) {
    catch_up(false);
    if (!child_pid || child_stopped) signals_raise(number);
  } else if (strcmp(command, "hush") == 0) {
    output_finish();
  } else if (strcmp(command, "irreplaceable") == 0) {
    link_stop_journal();
  } else if (!command_note(command) && strcmp(command, "hello") != 0) {
    fail("the init does not know the command \"%.40s\"; install epitaph again, all of one version", command);
  }
}

static _Noreturn void finish(int code) {
  child_signal(SIGKILL, false);
  supervisor_end();
  group_end();
  interrupt_or_exit(code, child_code >= 0);
}
