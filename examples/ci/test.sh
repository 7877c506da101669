#!/bin/sh
# Runs the command in the arguments against a Redis of its own, and exits with that command's code.
#   examples/ci/test.sh redis-cli ping
set -eu

EPITAPH_GRAVEYARD=$(mktemp -d)
export EPITAPH_GRAVEYARD
trap 'rm -rf "$EPITAPH_GRAVEYARD"' EXIT

epitaph --name redis --ready tcp://localhost:6379 --death-deps tests -- redis-server --save '' --loglevel warning &

code=0
epitaph --name tests --birth-deps redis --vital-deps redis -- "$@" || code=$?

wait
epitaph status
exit "$code"
