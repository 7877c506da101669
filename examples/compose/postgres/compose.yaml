# A database, a migration and tests, each under a user of its own. For the exit code of the tests:
#   docker compose up --abort-on-container-failure --exit-code-from tests
x-wrapped: &wrapped
  build: .
  volumes:
    - graveyard:/graveyard

x-shared: &shared
  EPITAPH_KEYSTONES: migrate,tests
  EPITAPH_SIDECARS: db
  PGHOST: db
  PGUSER: postgres

services:
  db:
    <<: *wrapped
    user: '999'
    # The wrapper may hold a TERM for 8 s, and some engines kill sooner than that unless they are told.
    stop_grace_period: 20s
    command:
      - sh
      - -ec
      - |
        rm -rf $$PGDATA
        initdb --auth=trust --no-sync >/dev/null
        echo 'host all all samenet trust' >>$$PGDATA/pg_hba.conf
        exec postgres -h '*' -k /tmp
    environment:
      <<: *shared
      PGDATA: /tmp/data
      EPITAPH_NAME: db
      # Over TCP, since an image's entry script may first run a temporary server on the Unix socket alone.
      EPITAPH_READY: postgres://localhost
      # On TERM, PostgreSQL would wait for every client to disconnect.
      EPITAPH_STOP_SIGNAL: INT

  migrate:
    <<: *wrapped
    user: '1001'
    command: [psql, --set=ON_ERROR_STOP=1, --file=/sql/migrate.sql]
    environment:
      <<: *shared
      EPITAPH_NAME: migrate

  tests:
    <<: *wrapped
    user: '1002'
    command: [psql, --set=ON_ERROR_STOP=1, --file=/sql/tests.sql]
    environment:
      <<: *shared
      EPITAPH_NAME: tests
      EPITAPH_VITAL_DEPS: db
    # Only compose knows that this is the migration of this `up`, and not yesterday's.
    depends_on:
      migrate: { condition: service_completed_successfully }

volumes:
  graveyard:
