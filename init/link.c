// The socket to the supervisor, and what the next supervisor will need: the checkpoint and the journal of reports since.
// Each message is a line of words; a flag is 0 or 1, and a time is in milliseconds on the monotonic clock.
//
// A supervisor is first sent a greeting (see supervisor.c and member.c), then `checkpoint SEEN TEXT`, with the notes
// at the start of TEXT, and then the reports after SEEN:
//   signal NUMBER REACHED HOW AS ERRNO TIME
//                                          REACHED: a terminal gave it to the child too. HOW: 1 if we passed it on at
//                                          once as the signal AS, and 2 if we did so because it was overdue
//   started PID TIME | failed ERRNO STEP | stale
//                                          the answer to spawn, which is stale if a signal is unseen
//   signalled RUNNING ERRNO                the answer to signal
//   answer NUMBER                          to output-broken or last-orphan
//   stopped SIGNAL | continued | exited CODE
//
// Commands come in batches that end with an empty line. A batch is obeyed whole or not at all, so a checkpoint always
// matches what was done. A descriptor that comes with one is kept for the next supervisor: it is the lifeline.
//   hello
//   save SEEN [TEXT]                       the first SEEN reports are dealt with, and this is the new checkpoint
//   note TEXT | forget                     add this to the notes, which outlast a save; or drop them all
//   irreplaceable                          keep no journal, and start no other supervisor
//   rules GROUP PATIENCE ZERO              forget the rules. Signals go to the child or its group, after waiting so long
//                                          to be seen. If no supervisor can be had, a child's 0 becomes ZERO
//   relay NUMBER AS PATIENCE DUE           the rule for one signal: see relay.c
//   unset, set, argument, directory, user  how to run the next child: see command.c
//   spawn INDEX                            run our arguments from INDEX on
//   let-go DIRECTORY                       no child will follow: see inheritance.c. DIRECTORY: leave ours too
//   member INDEX INPUT PIPED HOOKS ENDS    fork an init for one process of a group: see group.c and member.c
//   attach INDEX                           answered by a descriptor: a new link to that member
//   hush                                   for a member: end its outputs, after what they hold by now
//   signal NUMBER GROUP                    signal the child or its process group, or every member
//   shield NUMBER                          signal the child, and drop that signal if the child then raises it itself
//   output-broken PID                      say whether this process's stdout is a pipe that nobody reads
//   last-orphan                            say with which code an orphan failed since the child ended, or else the last one's
//   suspend SIGNAL                         stop ourselves, unless the child is running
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
// For the reports that cannot be left out: the answers to one batch, and the child's end.
#define JOURNAL_SPARE (8 * MAX_REPORT)

int link_fd = -1, link_kept_fd = -1;
unsigned long link_seen;
bool link_has_journal = true, link_has_checkpoint;

static struct buffer notes, checkpoint, journal, outbox, inbox;
static unsigned long reported;

// For a member, which has closed our descriptors and begins a history of its own.
void link_reset(void) {
  link_fd = link_kept_fd = -1;
  link_seen = reported = 0;
  link_has_checkpoint = false;
  notes = checkpoint = outbox = inbox = (struct buffer){0};
  journal.size = 0;
}

// The kernel remembers it with the socket, so a member knows it too, and forgets it when that process has gone.
void link_set_supervisor(int fd, pid_t supervisor) { fcntl(fd, F_SETOWN, supervisor); }

// Out of memory, we give up the supervisor and keep the child. The next one starts from the checkpoint and the journal.
// It is killed first, since it would take a closed link for our death and kill the child.
static void abandon(void) {
  pid_t supervisor = fcntl(link_fd, F_GETOWN);
  if (supervisor > 0) kill(supervisor, SIGKILL);
  link_close();
}

// `greeting` is NULL if there was no memory for it.
void link_open(int fd, const struct buffer *greeting) {
  char head[48];
  link_fd = fd;
  outbox.size = inbox.size = 0;
  bool is_whole = greeting && buffer_add(&outbox, greeting->bytes, greeting->size) &&
                  buffer_add(&outbox, head, (size_t)snprintf(head, sizeof head, "checkpoint %lu ", link_seen)) &&
                  buffer_add(&outbox, notes.bytes, notes.size) && buffer_add(&outbox, checkpoint.bytes, checkpoint.size) &&
                  buffer_add(&outbox, "\n", 1) && buffer_add(&outbox, journal.bytes, journal.size);
  if (is_whole) link_flush();
  else abandon();
}

void link_close(void) {
  if (link_fd >= 0) close(link_fd);
  link_fd = -1;
}

// Never blocks: a supervisor that does not read must not keep us from forwarding.
void link_flush(void) {
  ssize_t sent = send(link_fd, outbox.bytes, outbox.size, MSG_NOSIGNAL | MSG_DONTWAIT);
  if (sent > 0) buffer_drop(&outbox, (size_t)sent);
}

bool link_is_behind(void) { return outbox.size > 0; }

// Ask before a report that can be left out, and before doing what must be reported.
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
  else abandon();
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

void link_note(const char *text) {
  if (!buffer_add(&notes, text, strlen(text))) abandon();
}

void link_forget_notes(void) { notes.size = 0; }

void link_stop_journal(void) {
  link_save(reported, NULL);
  link_has_journal = false;
}

// Reads once and obeys each whole batch. False if there was nothing to read.
bool link_receive(void (*obey)(const char *command)) {
  char bytes[8192];
  if (link_fd < 0) return false;
  int lifeline;
  ssize_t received = descriptor_receive(link_fd, bytes, sizeof bytes, &lifeline);
  if (received == 0 || (received < 0 && errno != EAGAIN)) link_close();
  if (received <= 0) return false;
  if (lifeline >= 0) {
    if (link_kept_fd >= 0) close(link_kept_fd);
    link_kept_fd = lifeline;
  }
  // A long batch comes in many pieces, and the earlier ones have been searched.
  size_t from = inbox.size > 0 ? inbox.size - 1 : 0;
  if (!buffer_add(&inbox, bytes, (size_t)received)) return abandon(), false;

  for (char *last; (last = memmem(inbox.bytes + from, inbox.size - from, "\n\n", 2)); from = 0) {
    // The room is made first, so that memory cannot run out half way through a batch.
    size_t size = (size_t)(last - inbox.bytes);
    bool has_room = link_has_room() && buffer_reserve(&checkpoint, size) && buffer_reserve(&notes, notes.size + size);
    if (!has_room) return abandon(), false;
    for (char *line = inbox.bytes, *end; line <= last; line = end + 1) {
      *(end = rawmemchr(line, '\n')) = '\0';
      obey(line);
    }
    buffer_drop(&inbox, (size_t)(last + 2 - inbox.bytes));
  }
  return true;
}
