#!/bin/sh
# Runs the server, and again whenever a signal ends it, as a user's "pkill python" does.
while true; do
    /usr/bin/python3 -P -m airlock_interpreter
    status=$?
    [ "$status" -gt 128 ] || exit "$status"
    sleep 1
done
