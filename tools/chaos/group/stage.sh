# PID 1 of a chaos group: stage.sh [under-shell] COMMAND... It becomes the command, or runs it and looks for leftovers.
# An `up` that is an entry point announces itself in /dev/shm, which must not be the host's.
mount -t tmpfs shm /dev/shm || exit
[ "$1" = under-shell ] || exec "$@"
shift
"$@"
code=$?
WHO=up . "${0%/*}/../inspect.sh"
exit "$code"
