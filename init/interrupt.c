// After Ctrl-C, bash ends a script only if the command died of INT. An exit with 130 means that it dealt with the signal.
// lib/process/direct/interruption.ts has the same rule for the npm form.
#include "init.h"

#include <signal.h>
#include <unistd.h>

// Since the last child started: an INT has killed it or has found none running, and a terminal has sent one.
static bool is_unanswered, was_typed;

void interrupt_forget(void) { is_unanswered = was_typed = false; }

void interrupt_note(bool unanswered, bool typed) {
  is_unanswered |= unanswered;
  was_typed |= typed;
}

// A Ctrl-C also ends the script when it comes between restarts or during a hook, where the code is the child's own.
_Noreturn void interrupt_or_exit(int code, bool has_had_child) {
  if (is_unanswered && (code == KILLED_BY(SIGINT) || (was_typed && has_had_child))) {
    signal(SIGINT, SIG_DFL);
    // The kernel drops it for PID 1.
    signals_raise(SIGINT);
  }
  _exit(code);
}
