# A stack for plain compose: nothing here needs epitaph. To run its tests:
#   epitaph compose --keystones tests --sidecars db run --rm tests
x-client: &client
  build: { context: ., target: app }
  image: localhost/example/app:1
  environment:
    PGHOST: db
    PGUSER: postgres
    PGPASSWORD: ${DB_PASSWORD:-secret}

services:
  db:
    build: { context: ., target: db }
    image: localhost/example/db:1
    restart: unless-stopped
    environment:
      POSTGRES_PASSWORD: ${DB_PASSWORD:-secret}
    volumes:
      - data:/data
    healthcheck:
      test: pg_isready --host=localhost
      interval: 1s
      retries: 120

  migrate:
    <<: *client
    command: [psql, -c, 'CREATE TABLE IF NOT EXISTS orders (total numeric)']
    healthcheck: { disable: true }
    depends_on:
      db: { condition: service_healthy }

  app:
    <<: *client
    restart: unless-stopped
    depends_on:
      migrate: { condition: service_completed_successfully }

  worker:
    <<: *client
    user: '1002'
    command: [serve, '9090']
    restart: unless-stopped
    healthcheck:
      test: [CMD, wget, -qO-, 'http://127.0.0.1:9090/']
    depends_on: [db]

  admin:
    <<: *client
    profiles: [debug]

  tests:
    <<: *client
    profiles: [test]
    user: '1003'
    command: [sh, -ec, 'wget -qO- http://app:8080/; psql -qc "TABLE orders" >/dev/null; echo tests passed']
    healthcheck: { disable: true }
    depends_on:
      app: { condition: service_healthy }
    x-epitaph:
      vital-deps: db

volumes:
  data:
