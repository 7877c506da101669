// The init of one process in a group. It is an init like any other, but for where its supervisor and its stdio come from.
#include "init.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

enum { DOOR_FD = STDERR_FILENO + 1, READ_END = 0, WRITE_END = 1 };

int member_door = -1;
static volatile bool *has_child;
// The read ends of stdout and stderr. Holding them keeps SIGPIPE from the process while no supervisor reads.
static int outputs[2];
static size_t output_count;

// Puts one end of a new pipe in place of `fd`, and returns the other.
static int replace_with_pipe(int fd, int end) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) < 0 || (ends[0] = above_stdio(ends[0])) < 0 || (ends[1] = above_stdio(ends[1])) < 0) {
    fail("cannot make a pipe: %s; raise the limit on open files (ulimit -n)", strerror(errno));
  }
  // A process that has changed its user must still be able to open /dev/stdout.
  fchmod(ends[end], 0666);
  dup2(ends[end], fd);
  close(ends[end]);
  fcntl(ends[!end], F_SETFL, O_NONBLOCK);
  return ends[!end];
}

static void open_input(enum input input) {
  if (input == INHERITED_INPUT) return;
  close(STDIN_FILENO);
  if (input == NO_INPUT && open("/dev/null", O_RDONLY) == STDIN_FILENO) return;
  int writer = replace_with_pipe(STDIN_FILENO, READ_END);
  if (input == NO_INPUT) close(writer);
}

void member_begin(struct membership membership, enum input input, bool is_piped) {
  // Out of the terminal's reach: Ctrl-C would stop all of the group at once, in no order.
  setsid();
  on_terminal = false;
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  has_child = membership.has_child;
  member_door = dup2(membership.door, DOOR_FD);
  fcntl(member_door, F_SETFD, FD_CLOEXEC);
  close_from(DOOR_FD + 1);
  link_reset();
  signals_forget_caller();
  open_input(input);
  for (int fd = STDOUT_FILENO; is_piped && fd <= STDERR_FILENO; fd++) {
    outputs[output_count++] = replace_with_pipe(fd, WRITE_END);
  }
}

// A new supervisor gets the outputs and the lifeline, and then the greeting: member PID OUTPUTS
void member_answer_door(void (*obey)(const char *command)) {
  char text[48];
  int link;
  if (descriptor_receive(member_door, text, 1, &link) == 0) {
    close(member_door);
    member_door = -1;
  }
  if (link < 0) return;
  // The last one may have sent commands just before it died.
  while (link_receive(obey)) continue;
  link_close();
  for (size_t i = 0; i < output_count; i++) descriptor_send(link, outputs[i]);
  if (link_kept_fd >= 0) descriptor_send(link, link_kept_fd);
  int length = snprintf(text, sizeof text, "member %d %zu\n", getpid(), output_count);
  link_open(link, &(struct buffer){.bytes = text, .size = (size_t)length});
}

// The supervisor then finds the end of each output, once it has read the rest.
void member_hush(void) {
  for (size_t i = 0; i < output_count; i++) close(STDOUT_FILENO + (int)i);
}

// False for a member that has lost both the group's init and the supervisor, so that no other will ever come.
bool member_tend(void) {
  if (!has_child) return true;
  *has_child = child_pid != 0;
  return member_door >= 0 || link_fd >= 0;
}
