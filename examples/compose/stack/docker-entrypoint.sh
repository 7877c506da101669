#!/bin/sh
# A new database is set up through a temporary server, which listens on the Unix socket alone.
set -e
if [ "$1" = postgres ] && [ ! -e "$PGDATA/PG_VERSION" ]; then
  echo "$POSTGRES_PASSWORD" >/tmp/password
  initdb --auth-local=trust --auth-host=password --pwfile=/tmp/password --no-sync >/dev/null
  echo "listen_addresses = '*'" >>"$PGDATA/postgresql.conf"
  echo 'host all all samenet password' >>"$PGDATA/pg_hba.conf"
  "$@" -c listen_addresses= &
  until pg_isready --quiet; do sleep 0.1; done
  psql --quiet -c 'CREATE DATABASE shop' -c 'SELECT pg_sleep(1)' >/dev/null
  kill $!
  wait $!
fi
exec "$@"
