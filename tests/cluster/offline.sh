#!/bin/sh
# Runs a command in a network namespace that has only a loopback.
exec unshare --net sh -c 'ip link set lo up && exec "$@"' - "$@"
