#include "init.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define KILL_TAKES_MS 1000

pid_t child_pid;
bool child_stopped;
static bool leads_group;

// Socket activation names the process that the sockets are for. Without us, that would have been the child.
static void readdress_sockets(pid_t init) {
  const char *addressee = getenv("LISTEN_PID");
  if (!addressee || atoi(addressee) != init) return;
  char pid[16];
  snprintf(pid, sizeof pid, "%d", getpid());
  setenv("LISTEN_PID", pid, 1);
}

static _Noreturn void become(char **command, pid_t init, int error_pipe) {
  if (leads_group) setpgid(0, 0);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  // The request above does nothing if the parent has already died.
  if (getppid() != init) _exit(EXIT_WRAPPER_FAILED);
  readdress_sockets(init);
  signals_restore_for_child();
  execvp(command[0], command);
  int error = errno;
  _exit(write(error_pipe, &error, sizeof error) < 0 ? EXIT_WRAPPER_FAILED : 0);
}

// Everything that the child inherits is still as the caller left it: the init changes only what `become` puts back.
void child_spawn(char **command, bool own_group) {
  int errors[2];
  if (pipe2(errors, O_CLOEXEC) < 0) {
    link_report("failed %d", errno);
    return;
  }
  leads_group = own_group;
  pid_t init = getpid(), pid = fork();
  if (pid == 0) become(command, init, errors[1]);

  int error = pid < 0 ? errno : 0;
  close(errors[1]);
  // A successful exec closes the pipe with nothing in it.
  if (pid > 0 && read(errors[0], &error, sizeof error) > 0) waitpid(pid, NULL, 0);
  close(errors[0]);
  if (error) {
    link_report("failed %d", error);
    return;
  }

  child_pid = pid;
  child_stopped = false;
  link_report("started %d", pid);
}

// Returns the error number for the child itself. A signal to a group succeeds if it reaches any member.
int child_signal(int signal, bool whole_group) {
  if (!child_pid) return 0;
  bool to_group = whole_group && leads_group;
  bool is_member = to_group && getpgid(child_pid) == child_pid;
  int error = kill(child_pid, is_member ? 0 : signal) < 0 ? errno : 0;
  if (to_group) kill(-child_pid, signal);
  return error;
}

void child_changed(int status) {
  child_stopped = WIFSTOPPED(status);
  if (WIFSTOPPED(status)) {
    link_report("stopped %d", WSTOPSIG(status));
  } else if (WIFCONTINUED(status)) {
    link_report("continued");
  } else {
    child_pid = 0;
    if (WIFEXITED(status)) link_report("exited %d", WEXITSTATUS(status));
    else link_report("killed %d", WTERMSIG(status));
  }
}

// With no supervisor, nobody would ever stop the child.
void child_end(int patience_ms) {
  if (!child_pid) return;
  child_signal(SIGTERM, true);
  child_signal(SIGCONT, true);
  bool ended = signals_reap_within(child_pid, patience_ms, NULL);
  // A group's number is not given out again while it has members.
  if (leads_group) kill(-child_pid, SIGKILL);
  if (ended) return;
  kill(child_pid, SIGKILL);
  signals_reap_within(child_pid, KILL_TAKES_MS, NULL);
}
