#include "init.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define UNWATCHED_GRACE_MS 2000
// A process that is stuck in the kernel outlives KILL, and must not hold up our exit.
#define SUPERVISOR_EXIT_MS 1000

static struct payload payload;
static char **arguments;
static size_t argument_count;
static pid_t supervisor;
static bool supervisor_spoke;

static void catch_up(bool just_forked);
static void obey(const char *command);
static _Noreturn void finish(int code);
static _Noreturn void supervisor_died(int status);

int main(int argc, char **argv) {
  // First of all: the kernel drops a signal that PID 1 neither blocks nor handles.
  signals_hold();
  // Where this is refused, as under an emulator, orphans go to the real init instead.
  prctl(PR_SET_CHILD_SUBREAPER, 1);

  arguments = argc > 0 ? argv + 1 : argv;
  argument_count = argc > 0 ? (size_t)argc - 1 : 0;
  payload_find(&payload);
  supervisor = supervisor_start(&payload, arguments);
  link_greet(argc > 0 ? argv[0] : "", payload.path, signals_ignored_by_caller());

  struct pollfd watched[] = {{.fd = signals_fd, .events = POLLIN}, {.fd = link_fd, .events = POLLIN}};
  for (;;) {
    if (poll(watched, COUNT(watched), -1) < 0) continue;
    if (watched[0].revents) catch_up(false);
    if (watched[1].revents && !link_receive(obey)) {
      int status = SIGKILL;
      if (!signals_reap_within(supervisor, SUPERVISOR_EXIT_MS, &status)) kill(supervisor, SIGKILL);
      supervisor_died(status);
    }
  }
}

// Reports every signal so far, and reaps whatever has ended. The two go together, since reading signals uses up CHLD.
static void catch_up(bool just_forked) {
  signals_report(child_pid, just_forked);

  int status, child_status = 0;
  bool child_has_news = false;
  for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | WUNTRACED | WCONTINUED)) > 0;) {
    bool ended = WIFEXITED(status) || WIFSIGNALED(status);
    if (pid == child_pid) {
      child_status = status;
      child_has_news = true;
    } else if (pid == supervisor && ended) {
      if (child_has_news) child_changed(child_status);
      supervisor_died(status);
    }
  }
  // Only now, so that the supervisor does not take zombies for descendants that live on.
  if (child_has_news) child_changed(child_status);
}

static void obey(const char *command) {
  unsigned long signals_seen;
  size_t index;
  int number, flag;

  supervisor_spoke = true;
  if (strncmp(command, "unset ", 6) == 0) {
    unsetenv(command + 6);
  } else if (sscanf(command, "spawn %lu %zu %d %d", &signals_seen, &index, &flag, &number) == 4 &&
             index < argument_count) {
    catch_up(false);
    if (signals_seen == signals_reported) child_spawn(arguments + index, flag);
    else link_report("stale");
    if (child_pid && number) pipes_let_go();
    catch_up(true);
  } else if (sscanf(command, "signal %d %d", &number, &flag) == 2) {
    // A child that has already ended must be reported as that, and not as one that we signalled.
    catch_up(false);
    link_report("signalled %d %d", child_pid != 0, child_signal(number, flag));
  } else if (sscanf(command, "poll %d", &number) == 1) {
    pipes_poll(number);
  } else if (sscanf(command, "suspend %d", &number) == 1) {
    catch_up(false);
    if (!child_pid || child_stopped) signals_stop_self(number);
  } else if (sscanf(command, "exit %d", &number) == 1) {
    finish(number);
  } else {
    child_end(UNWATCHED_GRACE_MS);
    fail("the init does not know the command \"%s\"; install epitaph again, all of one version", command);
  }
}

static _Noreturn void finish(int code) {
  // Left to exit by itself, Node would put back the terminal settings and descriptor flags that it saw at its start.
  kill(supervisor, SIGKILL);
  child_signal(SIGKILL, false);
  signals_reap_within(supervisor, SUPERVISOR_EXIT_MS, NULL);
  _exit(code);
}

static _Noreturn void supervisor_died(int status) {
  const char *outcome = child_pid ? ", so the command was stopped" : "";
  child_end(UNWATCHED_GRACE_MS);

  // With this code, our own fork has already said why.
  if (WIFEXITED(status) && WEXITSTATUS(status) == EXIT_WRAPPER_FAILED) _exit(EXIT_WRAPPER_FAILED);
  bool killed = WIFSIGNALED(status);
  const char *advice = "please report this";
  if (killed && WTERMSIG(status) == SIGKILL) advice = "if memory ran out, raise the limit";
  else if (!supervisor_spoke && !*payload.directory) advice = "if it never starts on this host, " TRY_UNPACKED;
  fail("the supervisor %s %d%s; %s", killed ? "was killed by signal" : "exited with code",
       killed ? WTERMSIG(status) : WEXITSTATUS(status), outcome, advice);
}
