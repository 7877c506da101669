# yaml-language-server: $schema=../../../schema/up.schema.json
#
# Starts a dev server, runs the tests against it, and exits with their code. There is nothing to install.
#   epitaph up examples/up/ci/up.yaml
expand: true
env:
  PORT: ${PORT:-3000}
sidecars: [server]
keystones: [tests]

processes:
  server:
    command: npm run dev
    cwd: .
    ready: http://localhost:${PORT}/
  tests:
    command: npm test
    cwd: .
    # If the server dies, the tests are stopped and have failed.
    vital-deps: server
