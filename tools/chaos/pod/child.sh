# The child of every wrapper in a chaos pod. It writes what befalls it to the journal, as "NAME LAUNCH EVENT [CODE]".
# FIRST and LATER are "SECONDS CODE": how long it works and how it ends, at the container's first start and after that.
note() { echo "$WHO $*" >>journal; }
leave() {
  [ "$DESCENDANT" = none ] && [ -n "$!" ] && kill -KILL "$!" 2>/dev/null && wait
  note exits
  exit "$1"
}

set -- $LATER
[ -e "$NAME.ran" ] || set -- $FIRST
: >"$NAME.ran"
seconds=$1 code=$2

case $ON_TERM in
ignore) trap '' TERM ;;
*) trap 'note asked; [ "$DRAIN" = 0 ] || sleep "$DRAIN"; leave "$ON_TERM"' TERM ;;
esac
note starts

case $DESCENDANT in
orphan) (sleep 999 &) ;;
daemon) (trap '' TERM && setsid sleep 999 &) ;;
# It is idle for a second after its input has ended, as one that uploads is.
filter)
  mkfifo "$WHO.pipe"
  { cat && sleep 1 && note flushes; } <"$WHO.pipe" &
  exec 3>"$WHO.pipe"
  ;;
esac

[ "$WARM_UP" = 0 ] || sleep "$WARM_UP"
: >"$WHO.ready"
sleep "$seconds" &
wait "$!"
note finishes "$code"
note exits
exit "$code"
