"""Hang guards. They only end a test that is stuck, and say nothing about speed."""

import os
import time

SLOWDOWN = float(os.environ.get("AIRLOCK_TEST_SLOWDOWN") or 1)
DEFAULT_GUARD = 60


def guard(seconds=DEFAULT_GUARD):
    """`seconds`, scaled for the machine that the tests run on."""
    return seconds * SLOWDOWN


def wait_until(condition, what, seconds=DEFAULT_GUARD):
    """Returns the first true value of `condition()`."""
    deadline = time.monotonic() + guard(seconds)
    pause = 0.02
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(pause)
        pause = min(pause * 1.5, 0.5)
    return value
