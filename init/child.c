#include "init.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

struct failure {
  int error;
  enum step step;
};

pid_t child_pid;
bool child_stopped;
int child_code = -1;
static pid_t last_pid;

// Socket activation names the process that the sockets are for. Without us, that would have been the child.
static void readdress_sockets(pid_t init) {
  const char *addressee = getenv("LISTEN_PID");
  if (!addressee || atoi(addressee) != init) return;
  char pid[16];
  snprintf(pid, sizeof pid, "%d", getpid());
  setenv("LISTEN_PID", pid, 1);
}

static void become(char **command, pid_t init) {
  // On a terminal it stays in our group, so that the terminal reaches it directly.
  // setsid makes a group of its own, and if it leads one already it forks, exits 0 and leaves the work behind.
  if (!on_terminal && strcmp(basename(command[0]), "setsid") != 0) setpgid(0, 0);
  // After any change of user, which would undo it.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  // The request above does nothing if the parent has already died.
  if (getppid() != init) _exit(EXIT_WRAPPER_FAILED);
  readdress_sockets(init);
  signals_restore_for_child();
  execvp(command[0], command);
}

static _Noreturn void run_in_fork(char **command, pid_t init, int error_pipe) {
  struct failure failure = {.step = RUNNING_IT};
  if ((command = command_apply(command, &failure.step))) become(command, init);
  failure.error = errno;
  _exit(write(error_pipe, &failure, sizeof failure) < 0 ? EXIT_WRAPPER_FAILED : 0);
}

static void report_failure(struct failure failure) {
  int error = failure.error;
  bool lacks_resources = error == EAGAIN || error == ENOMEM || error == EMFILE || error == ENFILE;
  child_code = error == ENOENT || error == ENOTDIR ? EXIT_NOT_FOUND : lacks_resources ? -1 : EXIT_CANNOT_RUN;
  link_report("failed %d %d", error, failure.step);
}

// Everything that the child inherits is still as the caller left it: the init changes only what `become` puts back.
void child_spawn(char **command) {
  int errors[2];
  if (pipe2(errors, O_CLOEXEC) < 0) return report_failure((struct failure){.error = errno});
  pid_t init = getpid(), pid = fork();
  if (pid == 0) run_in_fork(command, init, errors[1]);

  struct failure failure = {.error = pid < 0 ? errno : 0};
  close(errors[1]);
  // A successful exec closes the pipe with nothing in it.
  if (pid > 0 && read(errors[0], &failure, sizeof failure) > 0) waitpid(pid, NULL, 0);
  close(errors[0]);
  if (failure.error) return report_failure(failure);

  child_pid = last_pid = pid;
  child_stopped = false;
  link_report("started %d %" PRId64, pid, now_ms());
  interrupt_forget();
}

// Returns the error number for the child itself. A signal to a group succeeds if it reaches any member.
int child_signal(int signal, bool whole_group) {
  if (!child_pid) return 0;
  bool to_group = whole_group && !on_terminal;
  bool is_member = to_group && getpgid(child_pid) == child_pid;
  int error = kill(child_pid, is_member ? 0 : signal) < 0 ? errno : 0;
  if (to_group) kill(-child_pid, signal);
  return error;
}

void child_changed(int status) {
  child_stopped = WIFSTOPPED(status);
  if (WIFEXITED(status) || WIFSIGNALED(status)) {
    child_pid = 0;
    child_code = WIFEXITED(status) ? WEXITSTATUS(status) : KILLED_BY(WTERMSIG(status));
    link_report("exited %d", child_code);
    interrupt_note(WIFSIGNALED(status) && WTERMSIG(status) == SIGINT, false);
  } else if (on_terminal && link_has_room()) {
    if (child_stopped) link_report("stopped %d", WSTOPSIG(status));
    else link_report("continued");
  }
}

// We adopt every orphan, so any that lives is a child of ours. Where adoption is refused, the group still shows most.
bool child_has_left_processes(void) {
  siginfo_t info;
  if (waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0) return true;
  return last_pid && !on_terminal && kill(-last_pid, 0) == 0;
}
