// A member is the init of one process in a group. It differs from any other init only in where its supervisor and its
// stdio come from.
#include "init.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

enum { CONTROL_FD = STDERR_FILENO + 1, READ_END = 0, WRITE_END = 1, KILL_ORPHANS_MS = 1000 };

int member_control_fd = -1;
// This member's flag in the group's shared memory. It is NULL in an init that is not a member.
static volatile bool *has_child;
// For the greeting: the number of the descriptor that each output is copied to.
static char targets[2 * MAX_OUTPUTS + 1];
static int hooks_fd = -1;

// Returns the given end of a new pipe. The other end is the member's, and goes into `own`.
static int open_pipe(int end, int *own) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) < 0 || (ends[0] = above_stdio(ends[0])) < 0 || (ends[1] = above_stdio(ends[1])) < 0) {
    fail_for_descriptors("make a pipe");
  }
  // A process that has changed its user must still be able to open /dev/stdout.
  fchmod(ends[end], 0666);
  fcntl(*own = ends[!end], F_SETFL, O_NONBLOCK);
  return ends[end];
}

static void move_to(int fd, int from) {
  dup2(from, fd);
  close(from);
}

// Returns the process's end of a new terminal, or -1. The other end is the member's, and goes into `own`.
static int open_terminal(const struct streams *streams, int *own) {
  *own = above_stdio(posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC | O_NONBLOCK));
  const char *path = *own >= 0 && unlockpt(*own) == 0 ? ptsname(*own) : NULL;
  int fd = path ? above_stdio(open(path, O_RDWR | O_NOCTTY | O_CLOEXEC)) : -1;
  struct termios modes;
  if (fd < 0 || tcgetattr(fd, &modes) < 0) {
    print_error("cannot make a terminal: %s; mount /dev/pts, or write tty: false. A pipe stands in", strerror(errno));
    close(*own);
    close(fd);
    return -1;
  }
  // The bytes must arrive as they were written, with no carriage return added.
  modes.c_oflag &= ~(tcflag_t)OPOST;
  tcsetattr(fd, TCSANOW, &modes);
  ioctl(fd, TIOCSWINSZ, &(struct winsize){.ws_col = (uint16_t)streams->columns, .ws_row = (uint16_t)streams->rows});
  // Without CAP_CHOWN, the process can still write to it, but not open it as /dev/stdout.
  if (fchown(fd, (uid_t)streams->owner, (gid_t)-1) < 0) return fd;
  return fd;
}

// Returns what to write to so that the bytes go on to `target`, or -1 if the caller of `up` has closed `target`.
static int open_output(int target, const struct streams *terminal) {
  if (fcntl(target, F_GETFD) < 0) return -1;
  int source, writer = terminal ? open_terminal(terminal, &source) : -1;
  bool is_terminal = writer >= 0;
  if (!is_terminal) writer = open_pipe(WRITE_END, &source);
  output_add(source, target, is_terminal);
  strcat(targets, target == STDOUT_FILENO ? " 1" : " 2");
  return writer;
}

static void open_input(enum input input) {
  if (input == INHERITED_INPUT) return;
  close(STDIN_FILENO);
  if (input == NO_INPUT && open("/dev/null", O_RDONLY) == STDIN_FILENO) return;
  int writer;
  move_to(STDIN_FILENO, open_pipe(READ_END, &writer));
  if (input == NO_INPUT) close(writer);
}

void member_begin(struct membership membership, const struct streams *streams) {
  // The member leaves the terminal's session, or Ctrl-C would stop all processes at once, in no order.
  setsid();
  on_terminal = false;
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  has_child = membership.has_child;
  member_control_fd = dup2(membership.control_fd, CONTROL_FD);
  fcntl(member_control_fd, F_SETFD, FD_CLOEXEC);
  close_from(CONTROL_FD + 1);
  link_reset_for_member();
  signals_reset_for_member();
  open_input(streams->input);
  if (streams->has_hooks) hooks_fd = open_output(STDERR_FILENO, NULL);
  for (int fd = STDOUT_FILENO; streams->is_piped && fd <= STDERR_FILENO; fd++) {
    int writer = open_output(fd, streams->is_terminal[fd] ? streams : NULL);
    if (writer >= 0) move_to(fd, writer);
  }
}

// A new supervisor gets a socket for each output, the hooks' pipe and the lifeline, and then the greeting:
// member PID HOOKS TARGET...
void member_accept_link(void (*obey)(const char *command)) {
  char text[48];
  int link;
  if (descriptor_receive(member_control_fd, text, 1, &link) == 0) {
    close(member_control_fd);
    member_control_fd = -1;
  }
  if (link < 0) return;
  // The last supervisor may have sent commands just before it died.
  while (link_receive(obey)) continue;
  link_close();
  output_attach(link);
  if (hooks_fd >= 0) descriptor_send(link, hooks_fd);
  if (link_lifeline_fd >= 0) descriptor_send(link, link_lifeline_fd);
  int length = snprintf(text, sizeof text, "member %d %d%s\n", getpid(), hooks_fd >= 0, targets);
  link_open(link, &(struct buffer){.bytes = text, .size = (size_t)length});
}

// Tells the group's init whether this member's child is running.
void member_publish_state(void) {
  if (!has_child) return;
  bool has_ended = *has_child && !child_pid;
  *has_child = child_pid != 0;
  // This wakes the group's init, which may be pausing before it starts another supervisor.
  if (has_ended && link_fd < 0 && member_control_fd >= 0) kill(getppid(), SIGCHLD);
}

// True in a member that has lost both the group's init and the supervisor, so that no new supervisor can come.
bool member_is_abandoned(void) { return has_child && member_control_fd < 0 && link_fd < 0; }

// With no supervisor to come, what the process has left behind would outlive the group. The loop repeats because the
// member adopts the children of each orphan that it kills.
void member_kill_orphans(void) {
  for (int64_t deadline = now_ms() + KILL_ORPHANS_MS; now_ms() < deadline; usleep(1000)) {
    FILE *children = fopen("/proc/thread-self/children", "re");
    if (!children) return;
    // If /proc belongs to another PID namespace, these are not our children, and waitpid says so.
    for (pid_t pid; fscanf(children, "%d", &pid) == 1;) {
      if (waitpid(pid, NULL, WNOHANG) == 0) kill(pid, SIGKILL);
    }
    fclose(children);
    if (waitpid(-1, NULL, WNOHANG) < 0) return;
  }
}
