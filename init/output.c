// A member reads what its process prints, and writes it out. The supervisor only formats it, and raw bytes leave `held`
// only in exchange for their formatted text. So a supervisor may die at any moment, and no byte is lost or repeated.
// While there is no supervisor, the member writes whole lines unformatted.
//
// Each output has a socket to the supervisor. The member sends a `raw_header` and its bytes, and gets back a
// `formatted_header` and its bytes.
#include "init.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <unistd.h>

#define READ_SIZE 65536
// lib/up/output/relay.ts shows a longer line without waiting for its end.
#define MAX_LINE (2 * 1024 * 1024)
// A terminal does not say how much it holds, but that is far less than this.
#define MAX_IN_TERMINAL (1024 * 1024)
// A timer interrupts a write after this long, so that the member can see to signals. O_NONBLOCK is no option, since it
// would apply to every process that shares the output.
#define WRITE_SLICE_US 10000

// lib/process/init/init-members.ts reads and writes these two.
struct raw_header {
  // `error` is the errno of a failed write. `is_ack` says that the last formatted text is written. After `is_last`, no
  // more bytes follow. With `is_missed`, the bytes have been written already, while there was no supervisor.
  uint32_t size, error, is_ack, is_last, is_missed;
};
struct formatted_header {
  // `replaces` is the number of held bytes that the text stands for.
  uint32_t size, replaces;
};

static struct output {
  int source, target, socket;
  bool is_to_pipe, is_from_terminal, is_closing;
  // `missed` is the end of what was written unformatted. It may hold the text that makes the process ready.
  struct buffer held, outbox, formatted, missed;
  // How many of the held bytes the supervisor has been sent.
  size_t sent_size;
  // The supervisor has yet to get a header with `is_ack`, or with `is_last`.
  bool owes_ack, owes_last;
  // The buffer that is being written, if any, from `at` to `end`.
  struct buffer *writing;
  size_t at, end;
  // The most that will still be read from `source`.
  size_t left;
  int error;
} outputs[MAX_OUTPUTS];
static size_t count;

#define FOR_EACH(output) for (struct output *output = outputs; output < outputs + count; output++)

static void close_once(int *fd) {
  if (*fd >= 0) close(*fd);
  *fd = -1;
}

static void wake(int signal) { (void)signal; }

// Takes ownership of `source`. Its bytes will go to the file that `target` refers to now.
void output_add(int source, int target, bool is_terminal) {
  struct output *output = &outputs[count++];
  *output = (struct output){.source = source, .socket = -1, .is_from_terminal = is_terminal, .left = SIZE_MAX};
  output->target = fcntl(target, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  struct stat file;
  output->is_to_pipe = fstat(target, &file) == 0 && S_ISFIFO(file.st_mode);
  // These buffers cost no memory until they are written to.
  if (output->target < 0 || !buffer_reserve(&output->held, MAX_LINE + READ_SIZE) ||
      !buffer_reserve(&output->outbox, sizeof(struct raw_header) + READ_SIZE)) {
    fail("cannot copy a process's output: %s; raise the limit on memory or open files (ulimit -n)", strerror(errno));
  }
  sigaction(SIGALRM, &(struct sigaction){.sa_handler = wake}, NULL);
}

static void disconnect(struct output *output) {
  close_once(&output->socket);
  output->sent_size = output->outbox.size = 0;
  // The next supervisor then gets a header, even with no bytes, as soon as no write is under way.
  output->owes_ack = output->owes_last = true;
  if (output->writing != &output->formatted) output->formatted.size = 0;
}

void output_attach(int link) {
  FOR_EACH(output) {
    int ends[2];
    disconnect(output);
    if (!descriptor_pair(ends, SOCK_NONBLOCK)) fail_for_descriptors("copy a process's output");
    descriptor_send(link, ends[1]);
    close(ends[1]);
    output->socket = ends[0];
  }
}

static size_t unread_in(const struct output *output) {
  int unread = 0;
  ioctl(output->source, FIONREAD, &unread);
  return (size_t)unread;
}

// Ends each output after the bytes that are in its pipe now, since an orphan could go on writing for ever.
void output_close_all(void) {
  FOR_EACH(output) {
    size_t unread = output->is_from_terminal ? MAX_IN_TERMINAL : unread_in(output);
    output->is_closing = true;
    if (unread < output->left) output->left = unread;
    if (output->left == 0) close_once(&output->source);
  }
}

static bool has_room(const struct buffer *held) {
  return held->size < READ_SIZE || (held->size <= MAX_LINE && !memchr(held->bytes, '\n', held->size));
}

static void read_source(struct output *output) {
  struct buffer *held = &output->held;
  ssize_t size = read(output->source, held->bytes + held->size, output->left < READ_SIZE ? output->left : READ_SIZE);
  if (size < 0 && output->is_closing) close_once(&output->source);
  if (size < 0) return;
  held->size += (size_t)size;
  output->left -= (size_t)size;
  if (size == 0 || output->left == 0) close_once(&output->source);
}

static void read_if_ready(struct output *output) {
  bool may_have_bytes = output->source >= 0 && (output->is_from_terminal || unread_in(output) > 0);
  if (may_have_bytes && has_room(&output->held)) read_source(output);
}

// The reader of the target has left. Closing the source passes that on to the writers, as SIGPIPE.
static void break_source(struct output *output) {
  if (unread_in(output) > 0 && !output->error) output->error = EPIPE;
  // A closed terminal gives its writers no signal, so the member sends one, once something could not be written.
  if (output->is_from_terminal && !output->error) return (void)(output->is_to_pipe = false);
  if (output->is_from_terminal && output->source >= 0) child_signal(SIGPIPE, true);
  close_once(&output->source);
}

static void start_writing(struct output *output, struct buffer *buffer, size_t at, size_t end) {
  output->writing = buffer;
  output->at = at;
  output->end = end;
}

// Returns how much to write at once. A pipe never interleaves a write of up to PIPE_BUF bytes with another, so lines
// stay whole even with no supervisor to take turns.
static size_t whole_lines(const char *bytes, size_t size) {
  if (size <= PIPE_BUF) return size;
  const char *last = memrchr(bytes, '\n', PIPE_BUF);
  if (!last) last = memchr(bytes, '\n', size);
  return last ? (size_t)(last + 1 - bytes) : size;
}

static void set_write_timer(bool is_on) {
  struct timeval slice = {.tv_usec = is_on ? WRITE_SLICE_US : 0};
  sigset_t alarm;
  sigemptyset(&alarm);
  sigaddset(&alarm, SIGALRM);
  setitimer(ITIMER_REAL, &(struct itimerval){slice, slice}, NULL);
  sigprocmask(is_on ? SIG_UNBLOCK : SIG_BLOCK, &alarm, NULL);
}

static void keep_missed(struct output *output) {
  struct buffer *missed = &output->missed;
  size_t size = output->end < READ_SIZE ? output->end : READ_SIZE;
  if (missed->size + size > READ_SIZE) buffer_drop(missed, missed->size + size - READ_SIZE);
  if (!buffer_add(missed, output->held.bytes + output->end - size, size)) missed->size = 0;
}

static void write_target(struct output *output) {
  int64_t until = now_ms() + WRITE_SLICE_US / 1000;
  ssize_t size;
  set_write_timer(true);
  do {
    const char *bytes = output->writing->bytes + output->at;
    size = write(output->target, bytes, whole_lines(bytes, output->end - output->at));
  } while (size > 0 && (output->at += (size_t)size) < output->end && now_ms() < until);
  int error = size < 0 && errno != EINTR && errno != EAGAIN ? errno : 0;
  set_write_timer(false);

  if (error && !output->error) output->error = error;
  if (error == EPIPE || error == ECONNRESET) break_source(output);
  if (!error && output->at < output->end) return;
  if (output->writing == &output->held) keep_missed(output);
  buffer_drop(output->writing, output->end);
  output->writing = NULL;
  // The next header has to carry what is waiting, or the supervisor would think that the writer had paused.
  read_if_ready(output);
}

static void receive_formatted(struct output *output) {
  struct buffer *formatted = &output->formatted;
  struct formatted_header head = {0};
  if (formatted->size >= sizeof head) memcpy(&head, formatted->bytes, sizeof head);
  size_t total = sizeof head + head.size;
  if (!buffer_reserve(formatted, total)) return disconnect(output);
  ssize_t size = recv(output->socket, formatted->bytes + formatted->size, total - formatted->size, 0);
  if (size < 0 && errno == EAGAIN) return;
  if (size <= 0) return disconnect(output);
  if ((formatted->size += (size_t)size) < total) return;
  memcpy(&head, formatted->bytes, sizeof head);
  if (formatted->size < sizeof head + head.size) return receive_formatted(output);

  buffer_drop(&output->held, head.replaces);
  output->sent_size -= head.replaces;
  output->owes_ack = true;
  if (head.size > 0) start_writing(output, formatted, sizeof head, formatted->size);
  else formatted->size = 0;
}

static void send_raw(struct output *output) {
  struct buffer *outbox = &output->outbox;
  if (outbox->size == 0 && !output->writing && output->missed.size > 0) {
    struct raw_header header = {.size = (uint32_t)output->missed.size, .is_missed = true};
    memcpy(mempcpy(outbox->bytes, &header, sizeof header), output->missed.bytes, header.size);
    outbox->size = sizeof header + header.size;
    output->missed.size = 0;
  }
  for (;;) {
    size_t unsent = output->held.size - output->sent_size, size = unsent < READ_SIZE ? unsent : READ_SIZE;
    bool is_last = output->owes_last && output->source < 0 && size == unsent;
    if (outbox->size == 0 && !output->writing && (size > 0 || output->owes_ack || is_last)) {
      struct raw_header header = {(uint32_t)size, (uint32_t)output->error, output->owes_ack, is_last, false};
      memcpy(mempcpy(outbox->bytes, &header, sizeof header), output->held.bytes + output->sent_size, size);
      outbox->size = sizeof header + size;
      output->sent_size += size;
      output->owes_ack = false;
      if (is_last) output->owes_last = false;
    }
    ssize_t sent = outbox->size > 0 ? send(output->socket, outbox->bytes, outbox->size, MSG_NOSIGNAL) : 0;
    if (sent <= 0) return;
    buffer_drop(outbox, (size_t)sent);
  }
}

// A process's last output has to reach the supervisor before the report of its exit.
void output_send_pending(void) {
  FOR_EACH(output) {
    read_if_ready(output);
    if (output->socket >= 0) send_raw(output);
  }
}

static void write_unformatted(struct output *output) {
  struct buffer *held = &output->held;
  const char *last = memrchr(held->bytes, '\n', held->size);
  if (last) start_writing(output, held, 0, (size_t)(last + 1 - held->bytes));
  else if (held->size > MAX_LINE) start_writing(output, held, 0, held->size);
}

// Fills in OUTPUT_WATCHES entries for each output, and returns how many.
size_t output_watch(struct pollfd *watched) {
  FOR_EACH(output) {
    // Only a read that finds nothing shows that a terminal is empty.
    while (output->is_closing && output->is_from_terminal && output->source >= 0 && has_room(&output->held)) {
      read_source(output);
    }
    if (output->socket >= 0) send_raw(output);
    else if (!output->writing) write_unformatted(output);
    bool is_writing = output->writing;
    *watched++ = (struct pollfd){.fd = has_room(&output->held) ? output->source : -1, .events = POLLIN};
    // A pipe reports an error when its reader leaves, whatever we wait for.
    bool is_watched = is_writing || (output->is_to_pipe && output->source >= 0);
    *watched++ = (struct pollfd){.fd = is_watched ? output->target : -1, .events = is_writing ? POLLOUT : 0};
    short socket_events = POLLIN | (output->outbox.size ? POLLOUT : 0);
    *watched++ = (struct pollfd){.fd = is_writing ? -1 : output->socket, .events = socket_events};
  }
  return count * OUTPUT_WATCHES;
}

void output_serve(const struct pollfd *watched) {
  FOR_EACH(output) {
    if (watched[0].revents) read_source(output);
    if (watched[1].revents) (output->writing ? write_target : break_source)(output);
    if (watched[2].revents & ~POLLOUT) receive_formatted(output);
    watched += OUTPUT_WATCHES;
  }
}
