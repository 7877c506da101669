# cold.sh, in a virtual machine: wraps `true` under ever smaller memory limits, with nothing in the page cache.
# Each line is: SUBJECT LIMIT_MIB EXIT_CODE HUNDREDTHS_OF_A_SECOND KIB_READ

hundredths() { sed 's/ .*//; s/\.//; s/^0*//' /proc/uptime; }
kib_read() { awk '{ print int($3 / 2) }' /sys/block/vda/stat; }

# sweep SUBJECT COMMAND...
sweep() {
  subject=$1 patience=300
  shift
  for limit in 512 64 48 40 32 28 24 20 16 12 8 4 2 1; do
    cgroup=/sys/fs/cgroup/$subject-$limit
    mkdir "$cgroup" && echo "${limit}M" >"$cgroup/memory.max" || exit
    rm -rf /tmp/graveyard
    sync
    echo 3 >/proc/sys/vm/drop_caches
    began=$(hundredths) read_before=$(kib_read)
    timeout -s KILL $patience sh -c 'echo $$ >"$0/cgroup.procs" && exec "$@"' "$cgroup" "$@" >/dev/null 2>&1
    code=$? took=$(($(hundredths) - began))
    echo "$subject $limit $code $took $(($(kib_read) - read_before))"
    echo 1 >"$cgroup/cgroup.kill"
    [ $code = 0 ] || break
    [ $limit != 512 ] || patience=$((took * 4 / 100 + 5))
  done
}

sweep named ./epitaph --graveyard /tmp/graveyard --name job -- true
sweep plain ./epitaph -- true
