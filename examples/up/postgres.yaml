# yaml-language-server: $schema=../../schema/up.schema.json
#
# A throw-away PostgreSQL, a migration and tests. Run it as a user other than root, with initdb on the PATH:
#   PATH=/usr/lib/postgresql/15/bin:$PATH epitaph up postgres.yaml
keystones: [migrate, tests]
sidecars: [db]

x-connection: &connection
  PGHOST: 127.0.0.1
  PGPORT: 54329
  PGUSER: postgres

processes:
  db:
    command:
      - sh
      - -ec
      # The graveyard is removed at the end, and the data with it.
      - |
        export PGDATA="$EPITAPH_GRAVEYARD/.pgdata"
        initdb --username=postgres --auth=trust --no-sync >/dev/null
        exec postgres -h "$PGHOST" -k '' -c fsync=off
    env: *connection
    # Over TCP, since an entry script may first run a temporary server on the Unix socket alone.
    ready: exec:pg_isready --host=127.0.0.1
    # On TERM, PostgreSQL would wait for every client to disconnect.
    stop-signal: INT

  migrate:
    command: psql --set=ON_ERROR_STOP=1 --command 'CREATE TABLE orders AS SELECT unnest(ARRAY[40, 2]) AS total'
    env: *connection

  tests:
    command: psql --set=ON_ERROR_STOP=1 --no-align --tuples-only --command "SELECT 'total ' || sum(total) FROM orders"
    env: *connection
    birth-deps: migrate:succeeded
    vital-deps: db
