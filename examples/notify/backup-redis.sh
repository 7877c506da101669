#!/bin/sh
# Quiesces a busy database, copies its files, and lets it go on. Needs epitaph and Redis on the PATH.
set -eu
work=$(mktemp -d)
cd "$work"
mkdir live
export EPITAPH_GRAVEYARD="$work/graveyard"
trap 'epitaph stop writer; epitaph stop db; rm -rf "$work"' EXIT

redis='redis-server --port 0 --loglevel warning --appendonly yes --appendfsync always --auto-aof-rewrite-percentage 0'
count() { redis-cli -s "$1.sock" get orders; }

# The pause ends by itself after a minute, in case the backup dies before it can unquiesce.
epitaph --name db --ready 'exec:redis-cli -e -s live.sock ping' \
  --notifier 'quiesce=exec:redis-cli -e -s live.sock client pause 60000 write' \
  --notifier 'unquiesce=exec:redis-cli -e -s live.sock client unpause' \
  -- $redis --dir live --unixsocket "$work/live.sock" >&2 &
epitaph --name writer --birth-deps db --ready "exec:sh -c 'redis-cli -s live.sock get orders | grep -q .'" \
  -- redis-cli -s live.sock -r -1 -i 0.005 incr orders >/dev/null &
epitaph wait writer

epitaph notify quiesce
echo "before the copy: $(count live)"
cp -R live copy
echo "after the copy: $(count live)"
epitaph notify unquiesce
echo "writes go on: $(redis-cli -s live.sock incr orders)"

epitaph --name restored --ready 'exec:redis-cli -e -s copy.sock ping' \
  -- $redis --dir copy --unixsocket "$work/copy.sock" >&2 &
epitaph wait restored
echo "in the copy: $(count copy)"
epitaph stop restored
