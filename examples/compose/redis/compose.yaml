# The client waits for Redis, and Redis leaves when the client has ended, so `docker compose up` returns by itself.
x-wrapped: &wrapped
  image: ${REDIS_IMAGE:-localhost/example/redis:1}
  entrypoint: [/epitaph, --]
  volumes:
    - ../../../dist/epitaph:/epitaph:ro
    - graveyard:/graveyard

services:
  redis:
    <<: *wrapped
    command: [redis-server, --save, '', --protected-mode, 'no']
    # The wrapper may hold a TERM for 8 s, and some engines kill sooner than that unless they are told.
    stop_grace_period: 20s
    environment:
      EPITAPH_NAME: redis
      EPITAPH_KEYSTONES: client
      EPITAPH_SIDECARS: redis
      EPITAPH_READY: tcp://localhost:6379

  client:
    <<: *wrapped
    command: [redis-cli, -h, redis, ping]
    environment:
      EPITAPH_NAME: client
      EPITAPH_KEYSTONES: client
      EPITAPH_SIDECARS: redis

volumes:
  graveyard:
