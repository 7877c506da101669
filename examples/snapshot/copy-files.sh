#!/bin/sh
# Copies each server's files to DIRECTORY/POD. To restore one: redis-server --dir DIRECTORY/POD --appendonly yes
# Arguments after the directory go to kubectl. With real volumes, create a VolumeSnapshot here, and wait for it.
set -eu
directory=$1
shift
pods=$(kubectl "$@" get pods --selector app=db --output 'jsonpath={.items[*].metadata.name}')
for pod in $pods; do
  mkdir -p "$directory/$pod"
  kubectl "$@" exec "$pod" --container redis -- tar -C /data -c . >"$directory/$pod.tar"
  tar -C "$directory/$pod" -xf "$directory/$pod.tar"
  rm "$directory/$pod.tar"
done
