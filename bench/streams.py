"""What thousands of open output streams cost a command elsewhere."""

import contextlib
import resource
import socket
import time
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlsplit

from figures import SETTLE_S, Report, progress, summarise
from filesystems import scratch_folder
from server import PATIENCE_S, Airlock, serve

TITLES = {
    "no_streams": "A command, with no stream open",
    "among_streams": "A command, with the streams open",
}
TARGETS = [("among_streams", "no_streams", 2.0)]
STREAMS_PER_SANDBOX = 500
READERS_PER_PROCESS = 10
PERIOD_S = 10
# In the server.
DESCRIPTORS_PER_STREAM, OTHER_DESCRIPTORS = 3, 3000
# Builtins alone, so that a line starts no process. $1 spreads the processes over the period.
TICKER = f'exec 3<> <(:); read -t "$1" -u 3; while echo tick; do read -t {PERIOD_S} -u 3; done'
OUTPUT_EVENT = b"event: stdout"


def read_until(stream: socket.socket, mark: bytes) -> None:
    received = b""
    while mark not in received:
        if not (more := stream.recv(65536)):
            raise ConnectionError(f"a stream ended with {received[-300:]!r}")
        received += more


def drain(stream: socket.socket) -> None:
    stream.setblocking(False)
    with contextlib.suppress(BlockingIOError):
        while stream.recv(65536):
            pass
    stream.settimeout(PATIENCE_S)


def attach(airlock: Airlock, session: Report) -> socket.socket:
    plane = urlsplit(airlock.env["SPACE_DATA_PLANE_URL"])
    stream = socket.create_connection((plane.hostname, plane.port or 0), PATIENCE_S)
    head = f"GET /v1/sessions/{session['session_id']}/events HTTP/1.1\r\nHost: {plane.netloc}\r\n"
    stream.sendall(f"{head}Authorization: Bearer {session['attach']['token']}\r\n\r\n".encode())
    read_until(stream, b"event: attached")
    return stream


@contextlib.contextmanager
def open_streams(airlock: Airlock, count: int) -> Iterator[list[socket.socket]]:
    with contextlib.ExitStack() as cleanup:
        streams = []
        for number in range(count):
            if number % STREAMS_PER_SANDBOX == 0:
                progress(f"streams: {number} of {count}")
                sandbox_id = cleanup.enter_context(airlock.sandbox())
            if number % READERS_PER_PROCESS == 0:
                delay = f"{0.1 + number * 0.0618 % PERIOD_S:.2f}"
                command = {"command": ["bash", "-c", TICKER, "ticker", delay]}
                session = airlock.call("POST", f"/v1/sandboxes/{sandbox_id}/commands", command)
            streams.append(cleanup.enter_context(attach(airlock, session)))
        yield streams


def sample_commands(airlock: Airlock, sandbox_id: str) -> list[float]:
    """For a whole period, so that they meet every process's line."""
    airlock.time_command(sandbox_id)
    samples, end = [], time.monotonic() + PERIOD_S
    while time.monotonic() < end:
        time.sleep(SETTLE_S / 10)
        samples.append(airlock.time_command(sandbox_id))
    return samples


def benchmark(program: Path, count: int) -> Report:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    if (needed := DESCRIPTORS_PER_STREAM * count + OTHER_DESCRIPTORS) > most:
        fit = (most - OTHER_DESCRIPTORS) // DESCRIPTORS_PER_STREAM
        advice = f"raise `ulimit -Hn` from {most} to {needed}, or give --streams {fit}"
        return {"not_measured": [f"{count} streams: {advice}"]}
    with (
        scratch_folder() as folder,
        serve(program, folder / "state", 0, "--overcommit", "4") as airlock,
        airlock.sandbox() as elsewhere,
    ):
        quiet = sample_commands(airlock, elsewhere)
        with open_streams(airlock.in_new_organisation(), count) as streams:
            busy = sample_commands(airlock, elsewhere)
            for stream in streams:
                drain(stream)
            # Every one must still deliver what is printed from now on.
            for stream in streams:
                read_until(stream, OUTPUT_EVENT)
        quiet += sample_commands(airlock, elsewhere)
    return {"streams": count} | summarise({"no_streams": quiet, "among_streams": busy}, TARGETS)
