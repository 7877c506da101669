// For `up`: each process has an init of its own, a _member_, which adopts its orphans and keeps its checkpoint. A member
// is a fork of this init, and shares its supervisor. Its _door_ is the socket on which it gets a link to each new one.
#include "init.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define MAX_MEMBERS 65536
#define END_MS 2000

struct member {
  // 0 once it has ended.
  pid_t pid;
  int door;
  size_t index;
  bool ends_by_itself, was_killed;
};

static struct buffer members;
// By index. Each member keeps its own up to date, since no supervisor may be there to ask.
static volatile bool *has_child;
static int last_signal;

#define FOR_EACH_EVER(member) \
  for (struct member *member = (struct member *)members.bytes; (char *)member < members.bytes + members.size; member++)
#define FOR_EACH(member) FOR_EACH_EVER(member) if (member->pid)

// True in the new member. One that cannot be made is like one that has ended.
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
  if (pid < 0 || !buffer_add(&members, &(struct member){pid, ends[0], index, ends_by_itself, false}, sizeof(struct member))) {
    complain("cannot start the init of a process: %s; raise the limit on processes (pids), memory or open files", strerror(errno));
    close(ends[0]);
  } else if (last_signal) {
    // The supervisor asked for it before it heard that we had passed a TERM on.
    kill(pid, last_signal);
  }
  close(ends[1]);
  return false;
}

// The link to a member that has ended is closed from the start. It says so first if that one was killed.
void group_attach(size_t index, pid_t supervisor) {
  int ends[2];
  if (!descriptor_pair(ends, SOCK_NONBLOCK)) fail("cannot link up a process: %s; raise the limit on open files (ulimit -n)", strerror(errno));
  link_set_supervisor(ends[0], supervisor);
  FOR_EACH_EVER(member) {
    if (member->index != index) continue;
    if (member->pid) descriptor_send(member->door, ends[0]);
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

// A member ends when its door is closed. We wait a moment for that, so that nothing of the group outlives it.
void group_end(void) {
  FOR_EACH(member) close(member->door);
  int64_t deadline = now_ms() + END_MS;
  FOR_EACH(member) while (waitpid(member->pid, NULL, WNOHANG) == 0 && now_ms() < deadline) usleep(1000);
}

void group_changed(pid_t pid, int status) {
  FOR_EACH(member) {
    if (member->pid != pid || WIFCONTINUED(status)) continue;
    // As after the app's own `kill -STOP -1`. Its process could never be stopped otherwise.
    if (WIFSTOPPED(status)) return (void)kill(pid, SIGCONT);
    close(member->door);
    member->pid = 0;
    member->was_killed = WIFSIGNALED(status);
  }
}

// The members whose child is running, or those that have none just now.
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
