// A member reads what its process prints, and writes it out. The supervisor only says how to show it, and bytes leave
// `held` only in exchange for what shows them. So a supervisor may die at any moment, and no byte is lost or repeated.
// While there is none, whole lines are passed on as they are.
//
// Each output has a socket to the supervisor. We send `struct news` and its bytes, and get `struct piece` and its bytes.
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
// A write may keep us from signals for this long. To make it non-blocking would change it for all who share the output.
#define WRITE_TURN_US 10000

// lib/process/init/member-output.ts knows both.
struct news {
  // `error` is why some output was not written. `is_shown` answers a piece, and after `is_last` come no more bytes.
  uint32_t size, error, is_shown, is_last;
};
struct piece {
  // How many of the held bytes it shows.
  uint32_t size, replaces;
};

static struct output {
  int source, target, socket;
  bool is_to_pipe;
  struct buffer held, outbox, piece;
  // What the supervisor has been told, and what it is yet to be.
  size_t told;
  bool owes_shown, owes_last;
  // The buffer that is being written, if any, from `at` to `end`.
  struct buffer *writing;
  size_t at, end;
  // How much more will be read.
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

// Takes over `source`, and copies it to what `target` is now.
void output_add(int source, int target) {
  struct output *output = &outputs[count++];
  *output = (struct output){.source = source, .socket = -1, .left = SIZE_MAX};
  output->target = fcntl(target, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  struct stat file;
  output->is_to_pipe = fstat(target, &file) == 0 && S_ISFIFO(file.st_mode);
  // Memory that is never touched costs nothing.
  if (output->target < 0 || !buffer_reserve(&output->held, MAX_LINE + READ_SIZE) ||
      !buffer_reserve(&output->outbox, sizeof(struct news) + READ_SIZE)) {
    fail("cannot copy a process's output: %s; raise the limit on memory or open files (ulimit -n)", strerror(errno));
  }
  sigaction(SIGALRM, &(struct sigaction){.sa_handler = wake}, NULL);
}

static void forget_supervisor(struct output *output) {
  close_once(&output->socket);
  output->told = output->outbox.size = 0;
  // The next one thus gets news, even with no bytes, as soon as no write is under way.
  output->owes_shown = output->owes_last = true;
  if (output->writing != &output->piece) output->piece.size = 0;
}

void output_attach(int link) {
  FOR_EACH(output) {
    int ends[2];
    forget_supervisor(output);
    if (!descriptor_pair(ends, SOCK_NONBLOCK)) fail("cannot copy a process's output: %s; raise the limit on open files (ulimit -n)", strerror(errno));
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

// Only what is in the pipes by now is read, since an orphan could add to them for ever.
void output_finish(void) {
  FOR_EACH(output) {
    size_t unread = unread_in(output);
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
  if (size < 0) return;
  held->size += (size_t)size;
  output->left -= (size_t)size;
  if (size == 0 || output->left == 0) close_once(&output->source);
}

static void top_up(struct output *output) {
  if (unread_in(output) > 0 && has_room(&output->held)) read_source(output);
}

// Our reader has left, so the writers get SIGPIPE.
static void break_source(struct output *output) {
  if (unread_in(output) > 0 && !output->error) output->error = EPIPE;
  close_once(&output->source);
}

static void start_writing(struct output *output, struct buffer *buffer, size_t at, size_t end) {
  output->writing = buffer;
  output->at = at;
  output->end = end;
}

// A pipe never mixes a write of up to PIPE_BUF with another's, so these lines stay whole without a supervisor too.
static size_t whole_lines(const char *bytes, size_t size) {
  if (size <= PIPE_BUF) return size;
  const char *last = memrchr(bytes, '\n', PIPE_BUF);
  if (!last) last = memchr(bytes, '\n', size);
  return last ? (size_t)(last + 1 - bytes) : size;
}

static void limit_writes(bool is_on) {
  struct timeval turn = {.tv_usec = is_on ? WRITE_TURN_US : 0};
  sigset_t alarm;
  sigemptyset(&alarm);
  sigaddset(&alarm, SIGALRM);
  setitimer(ITIMER_REAL, &(struct itimerval){turn, turn}, NULL);
  sigprocmask(is_on ? SIG_UNBLOCK : SIG_BLOCK, &alarm, NULL);
}

static void write_target(struct output *output) {
  int64_t until = now_ms() + WRITE_TURN_US / 1000;
  ssize_t size;
  limit_writes(true);
  do {
    const char *bytes = output->writing->bytes + output->at;
    size = write(output->target, bytes, whole_lines(bytes, output->end - output->at));
  } while (size > 0 && (output->at += (size_t)size) < output->end && now_ms() < until);
  int error = size < 0 && errno != EINTR && errno != EAGAIN ? errno : 0;
  limit_writes(false);

  if (error && !output->error) output->error = error;
  if (error == EPIPE || error == ECONNRESET) break_source(output);
  if (!error && output->at < output->end) return;
  buffer_drop(output->writing, output->end);
  output->writing = NULL;
  // The next news must not look as if the writer had paused.
  top_up(output);
}

static void receive_piece(struct output *output) {
  struct buffer *piece = &output->piece;
  struct piece head = {0};
  if (piece->size >= sizeof head) memcpy(&head, piece->bytes, sizeof head);
  size_t total = sizeof head + head.size;
  if (!buffer_reserve(piece, total)) return forget_supervisor(output);
  ssize_t size = recv(output->socket, piece->bytes + piece->size, total - piece->size, 0);
  if (size < 0 && errno == EAGAIN) return;
  if (size <= 0) return forget_supervisor(output);
  if ((piece->size += (size_t)size) < total) return;
  memcpy(&head, piece->bytes, sizeof head);
  if (piece->size < sizeof head + head.size) return receive_piece(output);

  buffer_drop(&output->held, head.replaces);
  output->told -= head.replaces;
  output->owes_shown = true;
  if (head.size > 0) start_writing(output, piece, sizeof head, piece->size);
  else piece->size = 0;
}

static void send_news(struct output *output) {
  struct buffer *outbox = &output->outbox;
  for (;;) {
    size_t untold = output->held.size - output->told, size = untold < READ_SIZE ? untold : READ_SIZE;
    bool is_last = output->owes_last && output->source < 0 && size == untold;
    if (outbox->size == 0 && !output->writing && (size > 0 || output->owes_shown || is_last)) {
      struct news news = {(uint32_t)size, (uint32_t)output->error, output->owes_shown, is_last};
      memcpy(mempcpy(outbox->bytes, &news, sizeof news), output->held.bytes + output->told, size);
      outbox->size = sizeof news + size;
      output->told += size;
      output->owes_shown = false;
      if (is_last) output->owes_last = false;
    }
    ssize_t sent = outbox->size > 0 ? send(output->socket, outbox->bytes, outbox->size, MSG_NOSIGNAL) : 0;
    if (sent <= 0) return;
    buffer_drop(outbox, (size_t)sent);
  }
}

// A process's last words have to reach the supervisor before the news of its exit.
void output_catch_up(void) {
  FOR_EACH(output) {
    top_up(output);
    if (output->socket >= 0) send_news(output);
  }
}

static void pass_on(struct output *output) {
  struct buffer *held = &output->held;
  const char *last = memrchr(held->bytes, '\n', held->size);
  if (last) start_writing(output, held, 0, (size_t)(last + 1 - held->bytes));
  else if (held->size > MAX_LINE) start_writing(output, held, 0, held->size);
}

// Fills in OUTPUT_WATCHES entries for each output, and returns how many.
size_t output_watch(struct pollfd *watched) {
  FOR_EACH(output) {
    if (output->socket >= 0) send_news(output);
    else if (!output->writing) pass_on(output);
    bool is_writing = output->writing;
    *watched++ = (struct pollfd){.fd = has_room(&output->held) ? output->source : -1, .events = POLLIN};
    // A pipe reports an error when its reader leaves, whatever we wait for.
    bool has_use = is_writing || (output->is_to_pipe && output->source >= 0);
    *watched++ = (struct pollfd){.fd = has_use ? output->target : -1, .events = is_writing ? POLLOUT : 0};
    *watched++ = (struct pollfd){.fd = is_writing ? -1 : output->socket, .events = POLLIN | (output->outbox.size ? POLLOUT : 0)};
  }
  return count * OUTPUT_WATCHES;
}

void output_serve(const struct pollfd *watched) {
  FOR_EACH(output) {
    if (watched[0].revents) read_source(output);
    if (watched[1].revents) (output->writing ? write_target : break_source)(output);
    if (watched[2].revents & ~POLLOUT) receive_piece(output);
    watched += OUTPUT_WATCHES;
  }
}
