// The init does what Node cannot, and decides nothing: see link.c for what it tells the supervisor and is told.
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define EXIT_WRAPPER_FAILED 125
#define SUPERVISOR_LINK_FD 3
#define COUNT(array) (sizeof(array) / sizeof *(array))

// support.c
_Noreturn void fail(const char *format, ...) __attribute__((format(printf, 1, 2)));
int above_stdio(int fd);

// signals.c
void signals_hold(void);
uint64_t signals_ignored_by_caller(void);
void signals_restore_for_child(void);
void signals_prepare_for_supervisor(void);
void signals_stop_self(int signal);
bool signals_reap_within(pid_t pid, int milliseconds, int *status);
void signals_report(pid_t child, bool just_forked);
extern int signals_fd;
extern unsigned long signals_reported;

// link.c
void link_greet(const char *program_name, const char *path, uint64_t ignored_signals);
void link_report(const char *format, ...) __attribute__((format(printf, 1, 2)));
bool link_receive(void (*obey)(const char *command));
extern int link_fd;

// child.c
void child_spawn(char **command, bool own_group);
int child_signal(int signal, bool whole_group);
void child_changed(int status);
void child_end(int patience_ms);
extern pid_t child_pid;
extern bool child_stopped;

// pipes.c
void pipes_let_go(void);
void pipes_poll(pid_t pid);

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

// supervisor.c
pid_t supervisor_start(struct payload *payload, char **arguments);
