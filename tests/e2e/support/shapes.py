"""Checks of the values that appear all over the API."""

import re
from datetime import datetime

UUID7 = r"[0-9a-f]{8}-[0-9a-f]{4}-7[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}"
UNUSED_UUID = "01900000-0000-7000-8000-000000000000"


def is_id(value, prefix):
    return re.fullmatch(prefix + UUID7, value) is not None


def seconds(timestamp):
    """An RFC 3339 time, as seconds since the epoch."""
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)", timestamp)
    return datetime.fromisoformat(timestamp).timestamp()


def sized_map(total, value_size, key_size=8):
    """Entries whose keys and values come to exactly `total` bytes."""
    entries = {}
    while total:
        size = min(value_size, total - key_size)
        entries[f"K{len(entries):0{key_size - 1}}"] = "v" * size
        total -= key_size + size
    return entries


def brief(value):
    """A test's id for a parameter."""
    return repr(value)[:60]


def already_completed(operation):
    return (operation["result"]["controller_response"] or {}).get("already_completed", False)


def assert_not_running(response, sandbox, state, remedy="wake"):
    assert not response.expect_error(409, "conflict")["retryable"]
    assert list(response.details.items()) == [
        ("reason", "sandbox_not_running"),
        ("state", state),
        ("wake", f"POST {sandbox.path}:{remedy}"),
    ]
