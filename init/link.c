// The _link_ is the socket to the supervisor. This file also keeps what the next supervisor will need: the checkpoint,
// the notes, and the journal of the reports since the checkpoint.
// Each message is a line of words. A flag is 0 or 1, and a time is in milliseconds on the monotonic clock.
//
// A new supervisor gets a greeting (see supervisor.c and member.c), then `checkpoint SEEN TEXT`, where TEXT starts with
// the notes, and then every report after the one numbered SEEN. The reports are:
//   signal NUMBER REACHED HOW AS ERRNO TIME
//                                          REACHED: a terminal sent the signal to the child too. HOW: 1 if the init
//                                          passed it on at once as the signal AS, 2 if it did so when overdue, or 0
//   started PID TIME | failed ERRNO STEP | refused
//                                          answers spawn, which is refused while the supervisor has not seen a signal
//   signalled RUNNING ERRNO                answers signal and signal-traced
//   answer NUMBER                          answers output-broken and last-orphan
//   stopped SIGNAL | continued | exited CODE TIME
//
// Commands come in batches that end with an empty line. The init obeys a batch whole or not at all, so a checkpoint
// always matches what was done. A descriptor that comes with a batch is the lifeline, which the init keeps open.
//   hello                                  the supervisor has started
//   save SEEN [TEXT]                       the first SEEN reports are dealt with, and TEXT is the new checkpoint
//   note TEXT | clear-notes                add TEXT to the notes, which a save does not replace; or drop them all
//   leave AT_EXIT                          end this supervisor, unless it has news to see. AT_EXIT: the child's exit
//                                          needs another, even if the child leaves nothing behind
//   disable-replacement                    keep no journal, and start no other supervisor
//   rules GROUP PATIENCE ZERO              reset the rules: each signal goes to the child or its group, once it has
//                                          waited PATIENCE to be seen. With no supervisor, a child's 0 becomes ZERO
//   relay NUMBER AS PATIENCE DUE           set the rule for one signal: see relay.c
//   unset, set, argument, directory, user  say how to run the next child: see command.c
//   spawn INDEX                            run the init's arguments from INDEX on
//   let-go DIRECTORY                       no child will follow: see child.c. DIRECTORY: leave the working directory too
//   member INDEX INPUT PIPED HOOKS ENDS TERMINAL_1 TERMINAL_2 COLUMNS ROWS OWNER
//                                          fork the init of one process of a group: see group.c and member.c
//   attach INDEX                           send the descriptor of a new link to that member
//   close-outputs                          in a member: end each output after the bytes that are in its pipe now
//   signal NUMBER GROUP                    signal the child or its process group, or every member
//   signal-traced NUMBER                   signal the child, and drop that signal if the child then raises it itself
//   output-broken PID                      say whether that process's stdout is a pipe that nobody reads
//   last-orphan                            say how the orphans have ended since the child did: see last_orphan_code
//   suspend SIGNAL                         stop the init with that signal, unless the child is running
//   exit CODE
#include "init.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define MAX_REPORT 128
// The room that the journal keeps for reports that cannot be left out: the answers to one batch, and the child's end.
#define JOURNAL_SPARE (8 * MAX_REPORT)

int link_fd = -1, link_lifeline_fd = -1;
unsigned long link_seen;
bool link_has_journal = true, link_has_checkpoint;

static struct buffer notes, checkpoint, journal, outbox, inbox;
static unsigned long reported;

// A new member has closed the descriptors of the group's init, and numbers its own reports from the start.
void link_reset_for_member(void) {
  link_fd = link_lifeline_fd = -1;
  link_seen = reported = 0;
  link_has_checkpoint = false;
  notes = checkpoint = outbox = inbox = (struct buffer){0};
  journal.size = 0;
}

// Stores the supervisor's pid as the socket's owner. A member that receives the socket can read the pid from it, and
// the kernel forgets the pid when that process has gone.
void link_set_supervisor(int fd, pid_t supervisor) { fcntl(fd, F_SETOWN, supervisor); }

// When memory runs out, the init gives up the supervisor and keeps the child. The next supervisor starts from the
// checkpoint and the journal. The kill comes first, since a supervisor takes a closed link for the init's death and
// kills the child.
static void drop_supervisor(void) {
  pid_t supervisor = fcntl(link_fd, F_GETOWN);
  if (supervisor > 0) kill(supervisor, SIGKILL);
  link_close();
}

// `greeting` is NULL if there was no memory for it.
void link_open(int fd, const struct buffer *greeting) {
  char head[48];
  link_fd = fd;
  outbox.size = inbox.size = 0;
  bool is_complete = greeting && buffer_add(&outbox, greeting->bytes, greeting->size) &&
                     buffer_add(&outbox, head, (size_t)snprintf(head, sizeof head, "checkpoint %lu ", link_seen)) &&
                     buffer_add(&outbox, notes.bytes, notes.size) &&
                     buffer_add(&outbox, checkpoint.bytes, checkpoint.size) && buffer_add(&outbox, "\n", 1) &&
                     buffer_add(&outbox, journal.bytes, journal.size);
  if (is_complete) link_flush();
  else drop_supervisor();
}

void link_close(void) {
  if (link_fd >= 0) close(link_fd);
  link_fd = -1;
}

// This never blocks, since a supervisor that does not read must not keep the init from forwarding signals.
void link_flush(void) {
  ssize_t sent = send(link_fd, outbox.bytes, outbox.size, MSG_NOSIGNAL | MSG_DONTWAIT);
  if (sent > 0) buffer_drop(&outbox, (size_t)sent);
}

bool link_has_unsent(void) { return outbox.size > 0; }

// Call this before a report that can be left out, and before any action that must be reported.
bool link_has_room(void) { return buffer_reserve(&journal, journal.size + JOURNAL_SPARE); }

// Returns the report's number.
unsigned long link_report(const char *format, ...) {
  char line[MAX_REPORT];
  va_list values;
  va_start(values, format);
  if (vsnprintf(line, sizeof line, format, values) < 0) *line = '\0';
  va_end(values);
  size_t length = strlen(line);
  line[length++] = '\n';
  if (!link_has_journal) link_seen++;
  else if (!buffer_add(&journal, line, length)) return reported;
  if (link_fd < 0) return ++reported;
  if (buffer_add(&outbox, line, length)) link_flush();
  else drop_supervisor();
  return ++reported;
}

void link_save(unsigned long seen, const char *text) {
  size_t done = 0;
  for (; link_seen < seen && done < journal.size; done++) link_seen += journal.bytes[done] == '\n';
  buffer_drop(&journal, done);
  if (!text) return;
  checkpoint.size = 0;
  link_has_checkpoint = buffer_add(&checkpoint, text, strlen(text));
}

void link_add_note(const char *text) {
  if (!buffer_add(&notes, text, strlen(text))) drop_supervisor();
}

void link_clear_notes(void) { notes.size = 0; }

void link_stop_journal(void) {
  link_save(reported, NULL);
  link_has_journal = false;
}

// Reads once, and obeys each complete batch. Returns false if there was nothing to read.
bool link_receive(void (*obey)(const char *command)) {
  char bytes[8192];
  if (link_fd < 0) return false;
  int lifeline;
  ssize_t received = descriptor_receive(link_fd, bytes, sizeof bytes, &lifeline);
  if (received == 0 || (received < 0 && errno != EAGAIN)) link_close();
  if (received <= 0) return false;
  if (lifeline >= 0) {
    if (link_lifeline_fd >= 0) close(link_lifeline_fd);
    link_lifeline_fd = lifeline;
  }
  // A long batch comes in many reads, and the bytes of the earlier reads have already been searched.
  size_t from = inbox.size > 0 ? inbox.size - 1 : 0;
  if (!buffer_add(&inbox, bytes, (size_t)received)) return drop_supervisor(), false;

  for (char *last; (last = memmem(inbox.bytes + from, inbox.size - from, "\n\n", 2)); from = 0) {
    // The room is made first, so that memory cannot run out half way through a batch.
    size_t size = (size_t)(last - inbox.bytes);
    bool has_room = link_has_room() && buffer_reserve(&checkpoint, size) && buffer_reserve(&notes, notes.size + size);
    if (!has_room) return drop_supervisor(), false;
    for (char *line = inbox.bytes, *end; line <= last; line = end + 1) {
      *(end = rawmemchr(line, '\n')) = '\0';
      obey(line);
    }
    buffer_drop(&inbox, (size_t)(last + 2 - inbox.bytes));
  }
  return true;
}
