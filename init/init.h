// The init does what Node cannot, and decides nothing: see link.c for what it tells the supervisor and is told.
// Left to itself it forwards signals, reaps and keeps a journal. Each file uses only those that are listed before it.
#pragma once

#include <limits.h>
#include <poll.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define EXIT_WRAPPER_FAILED 125
#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127
#define KILLED_BY(signal) (128 + (signal))
#define FIRST_REALTIME_SIGNAL 32
#define LAST_SIGNAL 64
#define NEVER INT64_MAX
#define COUNT(array) (sizeof(array) / sizeof *(array))
#define CHECKED __attribute__((warn_unused_result))
#define PRINTS __attribute__((format(printf, 1, 2)))

// support.c
struct buffer {
  char *bytes;
  size_t size, capacity;
};
// Both are false, and change nothing, when memory has run out. That must never end an init whose child runs.
bool buffer_reserve(struct buffer *buffer, size_t total) CHECKED;
bool buffer_add(struct buffer *buffer, const void *bytes, size_t size) CHECKED;
void buffer_drop(struct buffer *buffer, size_t size);
void complain(const char *format, ...) PRINTS;
_Noreturn void fail(const char *format, ...) PRINTS;
int above_stdio(int fd);
void close_from(int first);
void retitle(char **argv, const char *title);
int64_t now_ms(void);
extern bool fails_silently;

// signals.c
void signals_hold(void);
int signals_next(bool *from_kernel);
void signals_forget_caller(void);
void signals_restore_for_child(void);
void signals_prepare_for_supervisor(void);
void signals_raise(int signal);
void signals_reap_within(pid_t pid, int milliseconds);
extern int signals_fd;
extern uint64_t signals_ignored_by_caller;

// interrupt.c
void interrupt_forget(void);
void interrupt_note(bool unanswered, bool typed);
_Noreturn void interrupt_or_exit(int code, bool has_had_child);

// inheritance.c
void inheritance_let_go(bool of_directory);

// terminal.c
void terminal_find(void);
bool terminal_signals_whole_group(int signal);
extern bool on_terminal;

// descriptors.c
bool descriptor_pair(int ends[2], int flags);
void descriptor_send(int socket, int fd);
ssize_t descriptor_receive(int socket, char *bytes, size_t size, int *fd);

// link.c
void link_reset(void);
void link_set_supervisor(int fd, pid_t supervisor);
void link_open(int fd, const struct buffer *greeting);
void link_close(void);
void link_flush(void);
bool link_is_behind(void);
bool link_has_room(void);
unsigned long link_report(const char *format, ...) PRINTS;
void link_save(unsigned long seen, const char *text);
void link_note(const char *text);
void link_forget_notes(void);
void link_stop_journal(void);
bool link_receive(void (*obey)(const char *command));
extern int link_fd, link_kept_fd;
extern unsigned long link_seen;
extern bool link_has_journal, link_has_checkpoint;

// pipes.c
bool pipes_is_output_broken(pid_t pid);

// user.c
bool user_become(const char *ids);
void user_run_tool(char **argv);

// command.c
// What a fork was at when it failed.
enum step { RUNNING_IT, ENTERING_DIRECTORY, CHANGING_USER };
bool command_note(const char *setting);
void command_forget(void);
char **command_apply(char **command, enum step *step);

// child.c
void child_spawn(char **command);
int child_signal(int signal, bool whole_group);
void child_changed(int status);
bool child_has_left_processes(void);
extern pid_t child_pid;
extern bool child_stopped;
// How the last child ended, or -1.
extern int child_code;

// output.c
#define MAX_OUTPUTS 3
#define OUTPUT_WATCHES 3
void output_add(int source, int target);
void output_attach(int link);
void output_finish(void);
void output_catch_up(void);
size_t output_watch(struct pollfd *watched);
void output_serve(const struct pollfd *watched);

// group.c
enum input { NO_INPUT, OPEN_INPUT, INHERITED_INPUT };
struct membership {
  int door;
  volatile bool *has_child;
};
bool group_fork(size_t index, bool ends_by_itself, struct membership *membership);
void group_attach(size_t index, pid_t supervisor);
void group_signal(int signal);
void group_end(void);
void group_changed(pid_t pid, int status);
size_t group_count(bool with_child);
size_t group_size(void);
bool group_may_end_by_itself(void);

// member.c
void member_begin(struct membership membership, enum input input, bool is_piped, bool has_hooks);
void member_answer_door(void (*obey)(const char *command));
bool member_tend(void);
void member_kill_orphans(void);
extern int member_door;

// shield.c
int shield_signal(int signal);

// relay.c
void relay_forget(void);
void relay_reset(bool whole_group, int64_t patience_ms);
void relay_set(int signal, int as, int64_t patience_ms, int64_t due_at);
int relay_take(int signal, bool reached_child);
int relay_unless_done(int signal, bool whole_group);
int64_t relay_tend(void);
bool relay_has_unseen(void);

// plain.c
char **plain_command(const char *program_name, char **arguments);

// payload.c
#define MAX_PARTS 16
struct part {
  char name[48];
  uint64_t offset, size;
};
// The order of the parts in the index. The libraries follow these.
enum { PART_INIT, PART_SUPERVISOR, PART_LOADER, PART_FIRST_LIBRARY };
struct payload {
  char path[PATH_MAX];
  // Set in the unpacked form. The other fields below are set in the one-file form.
  char directory[PATH_MAX];
  int fd;
  size_t count;
  struct part parts[MAX_PARTS];
};
void payload_find(struct payload *payload);
#define TRY_UNPACKED "use the files that `epitaph install --unpacked DIR` writes"

// limits.c
void limits_prepare(int pool_threads);

// launch.c
_Noreturn void launch(struct payload *payload, char **argv, int link, bool yields_memory);

// supervisor.c
void supervisor_prepare(char **argv);
void supervisor_share(void);
void supervisor_want(bool child_came_first);
void supervisor_spoke(void);
void supervisor_changed(int status);
void supervisor_hurry(void);
int64_t supervisor_tend(void);
void supervisor_end(void);
const char *supervisor_advice(void);
extern pid_t supervisor_pid;
extern enum supervisor_phase { NOT_NEEDED, DUE, STARTING, AT_WORK, DYING } supervisor_phase;
// Those that have failed in a row since the child last started or ended. One that never spoke counts twice.
extern int supervisor_strikes;
extern int supervisor_status;
