ARG POSTGRES_IMAGE=localhost/example/postgres:1

# It starts and stops as the official image does.
FROM ${POSTGRES_IMAGE} AS db
COPY docker-entrypoint.sh /bin/
RUN mkdir /data && chown postgres /data
ENV PGDATA=/data/db PGHOST=/tmp
USER postgres
STOPSIGNAL SIGINT
ENTRYPOINT ["docker-entrypoint.sh"]
CMD ["postgres", "-k", "/tmp"]

FROM ${POSTGRES_IMAGE} AS app
COPY serve /bin/
RUN mkdir /www && echo 'hello from the app' >/www/index.html
USER 1001
HEALTHCHECK --interval=1s --retries=120 CMD wget -qO- http://127.0.0.1:8080/
ENTRYPOINT ["env", "ENTERED=yes"]
CMD ["serve", "8080"]
