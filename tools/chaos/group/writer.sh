# Every process and hook of a chaos group: writer.sh WHO ON_TERM STEP...
# It takes its steps in order, and writes what befalls it to the journal, as "WHO EVENT [DETAIL]".
who=$1 on_term=$2
shift 2

note() { echo "$who $*" >>journal; }
leave() {
  trap '' TERM
  note exits "$1"
  exit "$1"
}
# A piece is a file that is named WHO.FD.NUMBER. The shell keeps a TERM back until `cat` has ended.
write() {
  note writes "$1"
  fd=${1#*.}
  cat "$1" >&"${fd%.*}" || leave $?
  note wrote "$1"
}
is_gone() { [ -s "$1.pid" ] && read -r pid <"$1.pid" && [ ! -e "/proc/$pid" ]; }

# A TERM is answered between steps, so that the journal has the end of every piece that was written whole.
asked=
trap 'asked=1' TERM
answer() {
  [ -z "$asked" ] && return
  note asked
  [ -e "$who.1.last" ] && write "$who.1.last"
  leave "$on_term"
}
nap() {
  answer
  sleep "$1"
}

note starts
echo $$ >"$who.pid"
for step; do
  answer
  detail=${step#*:}
  case ${step%%:*} in
  write) write "$detail" ;;
  flood) while :; do write "$detail" && nap 0.01; done ;;
  sleep) nap "$detail" ;;
  serve) while :; do nap 0.1; done ;;
  await) until [ -e "$detail" ]; do nap 0.03; done ;;
  outlive) until is_gone "$detail"; do nap 0.03; done && note outlives "$detail" ;;
  orphan) (sleep 999 &) ;;
  # Each `dd` fills 4 MiB, and keeps them while it waits for room in a pipe that nobody reads.
  fill)
    mkfifo ballast && exec 9<>ballast 8>ballast
    for _ in $(seq "$detail"); do dd if=/dev/zero bs=4M count=1 >&8 2>/dev/null 9<&- & done
    ;;
  free) exec 9<&- && wait 2>/dev/null ;;
  exit) note finishes "$detail" && leave "$detail" ;;
  esac
done
