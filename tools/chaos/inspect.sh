# The end of a PID namespace kills all that is in it, so leftovers must be looked for from inside: in a pod by a
# --post-stop hook, and in a group after `up`. Only PID 1, this shell and its parent should be running by now.
for process in /proc/[0-9]*; do
  read -r pid command state _ 2>/dev/null <"$process/stat" || continue
  case $pid in 1 | "$PPID" | "$$") continue ;; esac
  [ "$state" = Z ] || echo "$WHO leaves $command" >>journal
done
echo "$WHO inspected" >>journal
