ARG POSTGRES_IMAGE=localhost/example/postgres:1
FROM ${POSTGRES_IMAGE}
# This brings /epitaph and a /graveyard that all users may write to. A new volume takes its mode from that directory.
COPY --from=localhost/epitaph / /
COPY migrate.sql tests.sql /sql/
ENTRYPOINT ["/epitaph", "--"]
