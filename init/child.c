// Starts and signals the child, lets go of what it has inherited, and answers questions about what it leaves behind.
#include "init.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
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

// systemd's LISTEN_PID names the process that inherited sockets are for. Without the wrapper, that would be the child.
static void update_listen_pid(pid_t init) {
  const char *listen_pid = getenv("LISTEN_PID");
  if (!listen_pid || atoi(listen_pid) != init) return;
  char pid[16];
  snprintf(pid, sizeof pid, "%d", getpid());
  setenv("LISTEN_PID", pid, 1);
}

static void exec_command(char **command, pid_t init) {
  // On a terminal the child stays in our process group, so that the terminal reaches it directly.
  // The program setsid must not lead a group either: it would then fork, exit 0 and leave its work behind.
  if (!on_terminal && strcmp(basename(command[0]), "setsid") != 0) setpgid(0, 0);
  // This comes after any change of user, since such a change clears the parent-death signal.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  // The request above does nothing if the parent has already died.
  if (getppid() != init) _exit(EXIT_WRAPPER_FAILED);
  update_listen_pid(init);
  signals_restore_for_child();
  execvp(command[0], command);
}

static _Noreturn void run_in_fork(char **command, pid_t init, int error_pipe) {
  struct failure failure = {.step = EXECUTING};
  if ((command = command_apply(command, &failure.step))) exec_command(command, init);
  failure.error = errno;
  _exit(write(error_pipe, &failure, sizeof failure) < 0 ? EXIT_WRAPPER_FAILED : 0);
}

static void report_failure(struct failure failure) {
  int error = failure.error;
  bool lacks_resources = error == EAGAIN || error == ENOMEM || error == EMFILE || error == ENFILE;
  child_code = error == ENOENT || error == ENOTDIR ? EXIT_NOT_FOUND : lacks_resources ? -1 : EXIT_CANNOT_RUN;
  link_report("failed %d %d", error, failure.step);
}

// The child inherits everything as the caller left it: exec_command restores the little that the init has changed.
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
  interrupt_reset();
}

// Returns the errno of signalling the child itself. kill on a process group hides it, by succeeding if any process is
// reached.
int child_signal(int signal, bool whole_group) {
  if (!child_pid) return 0;
  bool to_group = whole_group && !on_terminal;
  bool leads_group = to_group && getpgid(child_pid) == child_pid;
  int error = kill(child_pid, leads_group ? 0 : signal) < 0 ? errno : 0;
  if (to_group) kill(-child_pid, signal);
  return error;
}

void child_changed(int status) {
  child_stopped = WIFSTOPPED(status);
  if (exit_code_of(status) >= 0) {
    child_pid = 0;
    child_code = exit_code_of(status);
    link_report("exited %d %" PRId64, child_code, now_ms());
    interrupt_record(WIFSIGNALED(status) && WTERMSIG(status) == SIGINT, false);
  } else if (on_terminal && link_has_room()) {
    if (child_stopped) link_report("stopped %d", WSTOPSIG(status));
    else link_report("continued");
  }
}

// The init adopts every orphan, so a living descendant means that it has a child. Where the kernel refuses to make it a
// subreaper, the child's process group still shows most descendants.
bool child_has_left_processes(void) {
  siginfo_t info;
  if (waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0) return true;
  return last_pid && !on_terminal && kill(-last_pid, 0) == 0;
}

// Says whether a process's stdout is a pipe that nobody reads. Node has no poll, and a write would add to the output.
bool child_is_output_broken(pid_t leftover) {
  char path[32];
  struct stat file;
  snprintf(path, sizeof path, "/proc/%d/fd/%d", leftover, STDOUT_FILENO);
  if (stat(path, &file) < 0 || !S_ISFIFO(file.st_mode)) return false;
  struct pollfd end = {.fd = open(path, O_WRONLY | O_NONBLOCK | O_CLOEXEC)};
  if (end.fd < 0) return false;
  poll(&end, 1, 0);
  close(end.fd);
  return end.revents & POLLERR;
}

// A fork inherits no fcntl lock, so the init has to keep any that the caller took. Any close of that file would drop
// it.
static bool may_hold_lock(int fd, const struct stat *file) {
  struct flock lock = {.l_type = F_WRLCK};
  return S_ISREG(file->st_mode) && (fcntl(fd, F_OFD_GETLK, &lock) < 0 || lock.l_type != F_UNLCK);
}

// An O_PATH descriptor does not hold a pipe open, and yet /proc still shows which pipe the wrapper was given.
static void replace_stdio(int fd, const struct stat *file) {
  char path[32];
  snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
  int placeholder = S_ISFIFO(file->st_mode) ? open(path, O_PATH) : -1;
  if (placeholder < 0) placeholder = open("/dev/null", O_RDWR);
  if (dup2(placeholder, fd) < 0) close(fd);
  close(placeholder);
}

static void let_go(int fd) {
  struct stat file;
  // The init's own descriptors are all close-on-exec, so one without that flag is the caller's.
  if (fcntl(fd, F_GETFD) != 0 || fstat(fd, &file) < 0 || may_hold_lock(fd, &file)) return;
  if (fd > STDERR_FILENO) close(fd);
  else if (!isatty(fd)) replace_stdio(fd, &file);
}

// Closes what the caller gave for the child. A child closes a pipe to say that it is ready, a socket to bind its port
// again, or a file to free a lock, and leaves a directory so that it can be unmounted. None of that works while the
// init holds a copy. The init keeps stderr for its messages, and as PID 1 stdout too, since images log to /proc/1/fd/1.
void child_let_go(bool leaves_directory) {
  DIR *descriptors = opendir("/proc/self/fd");
  for (struct dirent *entry; descriptors && (entry = readdir(descriptors));) {
    if (atoi(entry->d_name) > STDERR_FILENO) let_go(atoi(entry->d_name));
  }
  if (descriptors) closedir(descriptors);
  let_go(STDIN_FILENO);
  if (getpid() != 1) let_go(STDOUT_FILENO);
  if (leaves_directory && chdir("/") < 0) return;
}
