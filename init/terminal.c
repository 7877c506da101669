#include "init.h"

#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

bool on_terminal;

void terminal_find(void) {
  for (int fd = 0; fd <= STDERR_FILENO; fd++) on_terminal = on_terminal || tcgetpgrp(fd) >= 0;
  int terminal = on_terminal ? -1 : open("/dev/tty", O_RDONLY | O_NONBLOCK | O_NOCTTY);
  if (terminal < 0) return;
  on_terminal = isatty(terminal);
  close(terminal);
}

// Whether the kernel, when it sends this signal, sends it to our whole process group.
bool terminal_signals_whole_group(int signal) {
  if (!on_terminal) return false;
  // A hang-up goes to the session's leader alone, and to the foreground group once that leader has exited.
  if (signal == SIGHUP || signal == SIGCONT) return getsid(0) != getpid();
  return signal == SIGINT || signal == SIGQUIT || signal == SIGWINCH || signal == SIGTSTP || signal == SIGTTIN ||
         signal == SIGTTOU;
}
