// For `up`. Each process has an init of its own, a _member_, which adopts its orphans and keeps its checkpoint. A
// member is a fork of the group's init, and shares its supervisor. Over a _control socket_, the group's init sends the
// member a link to each new supervisor.
#include "init.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define MAX_MEMBERS 65536
#define EXIT_TIMEOUT_MS 2000

struct member {
  // This is 0 once the member has ended.
  pid_t pid;
  int control_fd;
  size_t index;
  bool ends_by_itself, was_killed;
};

static struct buffer members;
// Shared memory, with one flag for each index. A member updates its own flag, since there may be no supervisor to ask.
static volatile bool *has_child;
static int last_signal;

#define FOR_EACH_EVEN_ENDED(member) \
  for (struct member *member = (struct member *)members.bytes; (char *)member < members.bytes + members.size; member++)
#define FOR_EACH(member) FOR_EACH_EVEN_ENDED(member) if (member->pid)

// Returns true in the new member. A member that cannot be forked is treated as one that has ended.
bool group_fork(size_t index, bool ends_by_itself, struct membership *membership) {
  if (!has_child) has_child = mmap(NULL, MAX_MEMBERS, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (has_child == MAP_FAILED || index >= MAX_MEMBERS) fail("there is no room for more processes; run fewer");
  int ends[2] = {-1, -1};
  bool has_room = buffer_reserve(&members, members.size + sizeof(struct member));
  pid_t pid = has_room && descriptor_pair(ends, SOCK_NONBLOCK) ? fork() : -1;
  if (pid == 0) {
    members.size = 0;
    *membership = (struct membership){ends[1], has_child + index};
    return true;
  }
  struct member member = {.pid = pid, .control_fd = ends[0], .index = index, .ends_by_itself = ends_by_itself};
  if (pid < 0 || !buffer_add(&members, &member, sizeof member)) {
    print_error("cannot start the init of a process: %s; raise the limit on processes (pids), memory or open files",
                strerror(errno));
    close(ends[0]);
  } else if (last_signal) {
    // The supervisor asked for this member before it heard that the init had passed a TERM on.
    kill(pid, last_signal);
  }
  close(ends[1]);
  return false;
}

// If the member has ended, the supervisor gets a link that is already closed, with the line `killed` if a signal ended
// it.
void group_attach(size_t index, pid_t supervisor) {
  int ends[2];
  if (!descriptor_pair(ends, SOCK_NONBLOCK)) fail_for_descriptors("link up a process");
  link_set_supervisor(ends[0], supervisor);
  FOR_EACH_EVEN_ENDED(member) {
    if (member->index != index) continue;
    if (member->pid) descriptor_send(member->control_fd, ends[0]);
    else if (member->was_killed) send(ends[0], "killed\n", strlen("killed\n"), MSG_NOSIGNAL);
  }
  descriptor_send(link_fd, ends[1]);
  close(ends[0]);
  close(ends[1]);
}

void group_signal(int signal) {
  if (signal) last_signal = signal;
  FOR_EACH(member) kill(member->pid, signal);
}

// A member exits when its control socket closes. The init waits a moment for that, so that nothing of the group
// outlives it.
void group_end(void) {
  FOR_EACH(member) close(member->control_fd);
  int64_t deadline = now_ms() + EXIT_TIMEOUT_MS;
  FOR_EACH(member) while (waitpid(member->pid, NULL, WNOHANG) == 0 && now_ms() < deadline) usleep(1000);
}

void group_changed(pid_t pid, int status) {
  FOR_EACH(member) {
    if (member->pid != pid || WIFCONTINUED(status)) continue;
    // An app's `kill -STOP -1` suspends members too, and a suspended member could never stop its process.
    if (WIFSTOPPED(status)) return (void)kill(pid, SIGCONT);
    close(member->control_fd);
    member->pid = 0;
    member->was_killed = WIFSIGNALED(status);
  }
}

// Counts the living members whose child is running, or those that have no child at the moment.
size_t group_count(bool with_child) {
  size_t count = 0;
  FOR_EACH(member) count += has_child[member->index] == with_child;
  return count;
}

bool group_may_end_by_itself(void) {
  FOR_EACH(member) {
    if (member->ends_by_itself && has_child[member->index]) return true;
  }
  return false;
}

size_t group_size(void) { return group_count(true) + group_count(false); }
