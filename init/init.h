// The init does what Node cannot do, and what cannot wait for Node. The supervisor makes every other decision, and
// link.c lists the messages between the two.
// Each file uses only the files that are listed before it here. main.c comes last.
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
// When memory has run out, these two return false and change nothing. That must never end an init whose child runs.
bool buffer_reserve(struct buffer *buffer, size_t total) CHECKED;
bool buffer_add(struct buffer *buffer, const void *bytes, size_t size) CHECKED;
void buffer_drop(struct buffer *buffer, size_t size);
void print_error(const char *format, ...) PRINTS;
_Noreturn void fail(const char *format, ...) PRINTS;
_Noreturn void fail_for_descriptors(const char *action);
const char *after_prefix(const char *text, const char *prefix);
int exit_code_of(int status);
int64_t now_ms(void);
void set_title(char **argv, const char *title);
int above_stdio(int fd);
void close_from(int first);
bool descriptor_pair(int ends[2], int flags);
void descriptor_send(int socket, int fd);
ssize_t descriptor_receive(int socket, char *bytes, size_t size, int *fd);
extern bool errors_are_silenced;

// signals.c
void signals_block_all(void);
int signals_next(bool *from_kernel);
void signals_reset_for_member(void);
void signals_restore_for_child(void);
void signals_prepare_for_supervisor(void);
void signals_raise(int signal);
void signals_reap_within(pid_t pid, int milliseconds);
void terminal_detect(void);
bool terminal_signals_whole_group(int signal);
void interrupt_reset(void);
void interrupt_record(bool is_unhandled, bool is_ctrl_c);
_Noreturn void interrupt_exit(int code, bool has_had_child);
extern int signals_fd;
extern uint64_t signals_ignored_by_caller;
extern bool on_terminal;

// link.c
void link_reset_for_member(void);
void link_set_supervisor(int fd, pid_t supervisor);
void link_open(int fd, const struct buffer *greeting);
void link_close(void);
void link_flush(void);
bool link_has_unsent(void);
bool link_has_room(void);
unsigned long link_report(const char *format, ...) PRINTS;
void link_save(unsigned long seen, const char *text);
void link_add_note(const char *text);
void link_clear_notes(void);
void link_stop_journal(void);
bool link_receive(void (*obey)(const char *command));
extern int link_fd, link_lifeline_fd;
// The number of the last report that the supervisor has dealt with.
extern unsigned long link_seen;
extern bool link_has_journal, link_has_checkpoint;

// user.c
bool user_become(const char *ids);
void user_run_tool(char **argv);

// command.c
// The step at which the fork of a child failed.
enum step { EXECUTING, ENTERING_DIRECTORY, CHANGING_USER };
bool command_add_setting(const char *setting);
void command_reset(void);
char **command_apply(char **command, enum step *step);

// child.c
void child_spawn(char **command);
int child_signal(int signal, bool whole_group);
void child_changed(int status);
bool child_has_left_processes(void);
bool child_is_output_broken(pid_t leftover);
void child_let_go(bool leaves_directory);
extern pid_t child_pid;
extern bool child_stopped;
// The exit code of the last child, or -1.
extern int child_code;

// output.c
#define MAX_OUTPUTS 3
#define OUTPUT_WATCHES 3
void output_add(int source, int target, bool is_terminal);
void output_attach(int link);
void output_close_all(void);
void output_send_pending(void);
size_t output_watch(struct pollfd *watched);
void output_serve(const struct pollfd *watched);

// group.c
struct membership {
  int control_fd;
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
enum input { NO_INPUT, OPEN_INPUT, INHERITED_INPUT };
struct streams {
  int input, is_piped, has_hooks;
  // By descriptor: the output gets a terminal in place of a pipe. That terminal has this size and this owner, or -1.
  int is_terminal[3], columns, rows, owner;
};
void member_begin(struct membership membership, const struct streams *streams);
void member_accept_link(void (*obey)(const char *command));
void member_publish_state(void);
bool member_is_abandoned(void);
void member_kill_orphans(void);
extern int member_control_fd;

// relay.c
void relay_reset_for_member(void);
void relay_reset_rules(bool whole_group, int64_t patience_ms);
void relay_set_rule(int signal, int as, int64_t patience_ms, int64_t due_at);
int relay_receive(int signal, bool reached_child);
int relay_send_once(int signal, bool whole_group);
int relay_send_traced(int signal);
int64_t relay_send_overdue(void);
bool relay_has_unseen(void);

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
  // Only the unpacked form has a directory. Only the one-file form has the fields below it.
  char directory[PATH_MAX];
  int fd;
  size_t count;
  struct part parts[MAX_PARTS];
};
void payload_find(struct payload *payload);
#define TRY_UNPACKED "use the files that `epitaph install --unpacked DIR` writes"

// loader.c
_Noreturn void loader_run(const struct payload *payload, char *name, char **environment);

// launch.c
_Noreturn void launch(struct payload *payload, char **argv, int link, int pool_threads, bool is_after_kill);

// supervisor.c
void supervisor_prepare(char **argv, int pool_threads);
void supervisor_reset_for_member(void);
void supervisor_request(bool has_started_child);
void supervisor_answered(void);
void supervisor_changed(int status);
void supervisor_skip_backoff(void);
int64_t supervisor_run_timers(void);
void supervisor_dismiss(void);
void supervisor_end(void);
bool supervisor_could_not_start(void);
const char *supervisor_failure_message(void);
extern pid_t supervisor_pid;
extern enum supervisor_phase { NOT_NEEDED, DUE, STARTING, RUNNING, DYING } supervisor_phase;
// How many supervisors have failed in a row since the child last ended or was suspended. One that never answered counts
// twice.
extern int supervisor_failures;
