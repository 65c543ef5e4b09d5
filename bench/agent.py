"""Just enough of the agent's protocol (src/wire/agent_messages.h) to run a command."""

import os
import socket
import struct
import time
from collections.abc import Iterator

ADDRESS = ("10.12.0.2", 1024)
PATIENCE_S = 120

OK, ERROR, ACTIVATE, ATTACH, LIST, STDOUT, EXITED = 1, 2, 16, 18, 19, 96, 101
ERROR_TEXT, ENTROPY, CLOCK_NS, PROCESS_ID, ARGV, ENV, USER, DATA = 3, 16, 17, 21, 23, 24, 26, 34
LIMIT = 35


def request(
    kind: int, fields: dict[int, bytes], timeout: float = PATIENCE_S
) -> Iterator[tuple[int, dict[int, bytes]]]:
    """Yields each frame of the answer, as its type and its fields."""
    body = struct.pack(">H", kind)
    body += b"".join(struct.pack(">HI", tag, len(data)) + data for tag, data in fields.items())
    with socket.create_connection(ADDRESS, timeout) as link, link.makefile("rb") as answer:
        link.settimeout(PATIENCE_S)
        link.sendall(struct.pack(">I", len(body)) + body)
        while header := answer.read(6):
            size, kind = struct.unpack(">IH", header)
            rest, found = answer.read(size - 2), {}
            while rest:
                tag, size = struct.unpack_from(">HI", rest)
                found[tag], rest = rest[6 : 6 + size], rest[6 + size :]
            if kind == ERROR:
                raise RuntimeError(f"the agent refused: {found[ERROR_TEXT].decode()}")
            yield kind, found
    raise ConnectionError("the agent hung up")


def activate_after_boot() -> None:
    deadline = time.monotonic() + PATIENCE_S
    while True:
        fields = {ENTROPY: os.urandom(32), CLOCK_NS: struct.pack(">Q", time.time_ns())}
        try:
            next(request(ACTIVATE, fields, timeout=0.5))
            return
        except OSError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.1)


def ask_anything() -> None:
    """The request that costs the agent least."""
    next(request(LIST, {LIMIT: struct.pack(">Q", 1)}))


def first_output(command: list[str], user: str = "user") -> tuple[float, bytes]:
    """Runs the command to its end. Returns when its first output came, and that output."""
    fields = {
        PROCESS_ID: os.urandom(8).hex().encode(),
        ARGV: "".join(f"{word}\0" for word in command).encode(),
        ENV: b"LANG=C.UTF-8\0",
        USER: user.encode(),
    }
    outputs = []
    for kind, found in request(ATTACH, fields):
        if kind == STDOUT:
            outputs.append((time.perf_counter(), found[DATA]))
        elif kind == EXITED:
            break
    return outputs[0]
