"""A sandbox's stats, once and as a stream."""

import contextlib
import os
import signal
import time

import pytest

from support import wait_until
from support.jails import jail_of
from support.lab_http import Reply
from support.lab_policy import policy
from support.lab_world import ECHO_PORT

MIB = 1 << 20
STREAMS_PER_SANDBOX = 512
FIGURES = {
    *("memory_max", "memory_current", "pids_max", "pids_current", "cpu_usage_usec"),
    *("network_tx_bytes", "network_rx_bytes", "disk_total_bytes", "disk_used_bytes"),
    *("tcp_active_connections", "tcp_total_connections", "tcp_denied_connections"),
    *("udp_active_mappings", "bytes_forwarded"),
}
FIELDS = FIGURES | {"sandbox_id", "cpu_max", "net_gateway_reachable"}


def stats_of(sandbox):
    return sandbox.api.get(f"{sandbox.path}/stats").expect(200)


def metrics_of(sandbox):
    return sandbox.api.stream("GET", f"{sandbox.path}/metrics-stream")


def once_active(sandbox, count):
    def settled():
        stats = stats_of(sandbox)
        return stats if stats["tcp_active_connections"] == count else None

    return wait_until(settled, f"{count} connections")


@contextlib.contextmanager
def growth(sandbox):
    """Gives a dict that afterwards holds by how much each figure grew."""
    before, grown = once_active(sandbox, 0), {}
    yield grown
    after = once_active(sandbox, 0)
    grown.update({name: after[name] - before[name] for name in FIGURES})


@pytest.mark.core
def test_stats_agree_with_what_the_guest_sees(sandbox):
    stats = stats_of(sandbox)
    assert stats.keys() == FIELDS
    assert all(type(stats[name]) is int and stats[name] >= 0 for name in FIGURES)
    assert (stats["sandbox_id"], stats["cpu_max"]) == (sandbox.id, "100000 100000")
    assert stats["net_gateway_reachable"] is True
    seen = sandbox.sh("cd /sys/fs/cgroup; cat memory.max pids.max; df -B1 --output=size / | sed 1d")
    limits = [stats[name] for name in ("memory_max", "pids_max", "disk_total_bytes")]
    assert limits == [int(word) for word in seen.split()]


def test_figures_follow_the_workload(new_sandbox):
    sandbox = new_sandbox()
    with growth(sandbox) as grown:
        sandbox.sh("head -c 16M /dev/zero >/dev/shm/held; head -c 4M /dev/zero >written; sync")
        sandbox.sh("for each in 1 2 3; do sleep 600 & done")
    assert grown["memory_current"] >= 16 * MIB
    assert 4 * MIB <= grown["disk_used_bytes"] < 5 * MIB
    assert grown["pids_current"] == 3

    with growth(sandbox) as grown:
        sandbox.exec("sh", "-c", "ulimit -t 1; while :; do :; done")
        sandbox.sh("rm /dev/shm/held")
    assert grown["cpu_usage_usec"] >= 500_000
    assert grown["memory_current"] < -8 * MIB

    # Asking must not look like activity of the guest's.
    with growth(sandbox) as grown:
        stats_of(sandbox)
    assert grown["cpu_usage_usec"] == grown["network_tx_bytes"] == grown["network_rx_bytes"] == 0

    limited = stats_of(sandbox)
    sandbox.sh("cd /sys/fs/cgroup; echo max | tee memory.max pids.max; umount -l /sys", user="root")
    lifted = stats_of(sandbox)
    assert limited["memory_max"] < lifted["memory_max"] < 512 * MIB
    assert limited["pids_max"] < lifted["pids_max"]
    assert lifted["pids_current"] == 3


def test_the_gateway_counts_connections(guest):
    guest.set_policy(policy({"domain": "api.test", "ports": [80, ECHO_PORT]}))
    with growth(guest) as grown:
        assert guest.talk("api.test", ECHO_PORT) == ["hello"]
    assert (grown["tcp_total_connections"], grown["tcp_denied_connections"]) == (1, 0)
    assert grown["bytes_forwarded"] == 2 * len("hello\n")

    with growth(guest) as grown:
        assert guest.talk("cdn.test", ECHO_PORT) == []
        assert guest.curl("http://cdn.test").status == 403
    assert (grown["tcp_total_connections"], grown["tcp_denied_connections"]) == (2, 2)
    assert grown["bytes_forwarded"] == 0

    holder = guest.command("bash", "-c", f"exec 3<>/dev/tcp/api.test/{ECHO_PORT}; exec sleep 600")
    with growth(guest), holder.attach():
        once_active(guest, 1)
        holder.kill()


@pytest.mark.parametrize(
    ("scheme", "intercept"), [("http", False), ("https", False), ("https", True)]
)
def test_bytes_are_counted_on_each_way_out(guest, world, scheme, intercept):
    down, up, overhead = 400_000, 100_000, 50_000
    world.routes["/"] = Reply(b"x" * down)
    guest.set_policy(policy("api.test", intercept=intercept))
    with growth(guest) as grown:
        fetched = guest.curl("--data-binary", "@-", f"{scheme}://api.test", data=b"y" * up)
        assert len(fetched.text) == down
    assert down + up < grown["bytes_forwarded"] < down + up + overhead
    assert up < grown["network_tx_bytes"] < down < grown["network_rx_bytes"]


@pytest.mark.one_machine
def test_a_gateway_that_does_not_answer_is_reported_and_left_alone(server, sandbox):
    gateway = jail_of(server, sandbox).gateway
    os.kill(gateway.pid, signal.SIGSTOP)
    try:
        stats = stats_of(sandbox)
    finally:
        os.kill(gateway.pid, signal.SIGCONT)
    assert stats["net_gateway_reachable"] is False
    assert stats["memory_max"] > 0
    assert stats_of(sandbox)["net_gateway_reachable"] is True
    assert jail_of(server, sandbox).gateway.pid == gateway.pid


@pytest.mark.core
def test_a_stream_moves_until_the_sandbox_stops_running(api, new_sandbox):
    sandbox = new_sandbox()
    with metrics_of(sandbox) as events:
        first = next(events)
        assert first.keys() == FIELDS | {"type"}
        assert (first["type"], first["pids_current"]) == ("metrics", 0)
        sandbox.sh("sleep 600 & sleep 600 &")
        wait_until(lambda: next(events)["pids_current"] == 2, "the stream to show two processes")
        sandbox.pause()
        *samples, last = events.rest()
    assert all(sample["type"] == "metrics" for sample in samples)
    assert (last["type"], last["code"], last["retryable"]) == ("error", "conflict", False)

    for action, state in [("pause", "paused"), ("suspend", "suspended")]:
        sandbox.act(action)
        for route in ("stats", "metrics-stream"):
            assert (
                state in api.get(f"{sandbox.path}/{route}").expect_error(409, "conflict")["message"]
            )
        assert sandbox.state == state

    sandbox.wake()
    with metrics_of(sandbox) as events:
        assert next(events)["pids_current"] == 2
        sandbox.delete()
        assert events.rest()[-1]["code"] in ("not_found", "conflict")
    for route in ("stats", "metrics-stream"):
        api.get(f"{sandbox.path}/{route}").expect_error(404, "not_found")


@pytest.mark.slow
def test_streams_count_against_the_limit(api, new_sandbox):
    sandbox = new_sandbox()
    path = f"{sandbox.path}/metrics-stream"
    assert api.request("HEAD", path).headers.get_content_type() == "text/event-stream"
    with contextlib.ExitStack() as streams:
        for _ in range(STREAMS_PER_SANDBOX):
            streams.enter_context(metrics_of(sandbox))
        api.get(path).expect_error(429, "rate_limited")
        assert stats_of(sandbox)["sandbox_id"] == sandbox.id
    wait_until(lambda: api.request("HEAD", path).status == 200, "a stream's place to come free")


def test_a_stream_rides_out_checkpoints(new_sandbox):
    sandbox = new_sandbox()
    with metrics_of(sandbox) as events:
        # For longer than a sample's interval, the sandbox does little but be captured.
        until = time.monotonic() + 2
        while time.monotonic() < until:
            snapshot = sandbox.checkpoint()
            assert sandbox.api.delete(f"/v1/snapshots/{snapshot}").status == 204
        sandbox.sh("sleep 600 & sleep 600 &")
        wait_until(lambda: next(events)["pids_current"] == 2, "a sample from after the checkpoints")


def test_reading_stats_is_not_activity(api, new_sandbox):
    sandbox = new_sandbox(idle_timeout="2s")
    with metrics_of(sandbox) as events:
        wait_until(lambda: next(events)["type"] == "error", "the idle policy to end the stream")
    wait_until(lambda: sandbox.state == "suspended", "the suspend")
    api.get(f"{sandbox.path}/stats").expect_error(409, "conflict")
    assert sandbox.state == "suspended"
