#!/bin/sh
# A Helm post-renderer that runs the `epitaph` on the PATH. Its arguments are those of `epitaph inject`.

# Helm drops a post-renderer's stderr, warnings and refusals with it, so write to Helm's own or else to the terminal.
for messages in "/proc/$PPID/fd/2" /dev/tty; do
  if (: >>"$messages") 2>/dev/null; then
    exec 2>>"$messages"
    break
  fi
done
exec epitaph inject - "$@"
