# yaml-language-server: $schema=../../../schema/up.schema.json
#
# php starts before nginx and stops after it, so a request that nginx has accepted always finds it.
expand: true
setup: [directories]
sidecars: [php]
keystones: [nginx]

processes:
  # Only this runs as root. /run may be an empty tmpfs, so the image cannot hold these.
  # Mode 2750 gives php's socket the group of its directory, so that nginx can connect.
  directories:
    command:
      - sh
      - -ec
      - |
        mkdir -p /run/nginx /run/php
        chown www-data /run/nginx
        chown app:www-data /run/php
        chmod 2750 /run/php

  php:
    command: php-fpm --nodaemonize --fpm-config /etc/web/php-fpm.conf
    user: app
    # The kernel accepts connections for a frozen php-fpm too, so this asks for an answer.
    ready: &ping exec:env REQUEST_METHOD=GET SCRIPT_NAME=/ping SCRIPT_FILENAME=/ping cgi-fcgi -bind -connect /run/php/fpm.sock
    health: *ping
    health-interval: ${HEALTH_INTERVAL:-10s}
    restart: always
    # On QUIT, both servers finish the requests that they have. On TERM they drop them.
    stop-signal: QUIT
    grace-period: 5s
    # docker exec web epitaph notify reload
    notifier: reload=signal:USR2

  nginx:
    command: nginx -c /etc/web/nginx.conf
    user: www-data
    ready: tcp://localhost:8080
    # If php is gone for good, the container ends.
    vital-deps: php
    stop-signal: QUIT
    notifier: reload=signal:HUP
