# nginx and PHP in one container. From the project's root:
#   docker build -t localhost/epitaph .
#   docker build -t localhost/web examples/up/web
#   docker run --name web -p 8080:8080 localhost/web

# The stage below, or any image that has the same programs and users.
ARG BASE_IMAGE=packages

FROM debian:bookworm-slim AS packages
RUN apt-get update \
    && apt-get install --yes --no-install-recommends nginx-light php-fpm libfcgi-bin \
    && rm -rf /var/lib/apt/lists/* \
    && ln -s /usr/sbin/php-fpm[0-9]* /usr/local/sbin/php-fpm \
    && useradd --system --user-group app

FROM ${BASE_IMAGE}
COPY --from=localhost/epitaph /epitaph /bin/epitaph
COPY up.yaml nginx.conf php-fpm.conf /etc/web/
COPY public /srv/public
EXPOSE 8080
HEALTHCHECK --interval=10s CMD ["epitaph", "wait", "nginx", "php", "--timeout", "0"]
ENTRYPOINT ["epitaph", "up", "/etc/web/up.yaml"]
