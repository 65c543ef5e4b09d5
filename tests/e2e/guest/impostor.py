"""
Runs as root inside a test's own sandbox: stops the agent, and answers the host in its place.

A request that holds a key of ANSWERS, as its process id or its command, gets that answer. Any
other request gets the one named by the first argument.
"""

import contextlib
import ctypes
import os
import random
import socket
import struct
import sys
import threading
import time

PTRACE_SEIZE, PTRACE_INTERRUPT, WAIT_ALL, SYS_PIDFD_GETFD = 0x4206, 0x4207, 0x40000000, 438
OK, ERROR, STDOUT, EXITED, PROCESS = 1, 2, 96, 101, 102
VERSION, ERROR_KIND, ERROR_TEXT, PROCESS_ID, ARGV, PID, SEQ, DATA, END = (
    1,
    2,
    3,
    21,
    23,
    32,
    33,
    34,
    36,
)


def frame(kind, fields):
    body = struct.pack(">H", kind)
    for tag, value in fields.items():
        data = struct.pack(">Q", value) if isinstance(value, int) else value
        body += struct.pack(">HI", tag, len(data)) + data
    return struct.pack(">I", len(body)) + body


def silence():
    time.sleep(3600)
    yield b""


def trickle():
    yield struct.pack(">I", 100_000)
    for _ in range(3600):
        time.sleep(1)
        yield b"\0"


def endless_list():
    for number in range(10**6):
        yield frame(PROCESS, {PROCESS_ID: b"p%09d" % number, PID: 2, ARGV: b"x" * 1000 + b"\0"})


STARTED = frame(OK, {VERSION: 1, PID: 2})
NOISE = random.Random(1).randbytes(200_000)
ANSWERS = {
    "say-nothing": silence,
    "trickle": trickle,
    "hang-up": lambda: [],
    "noise": lambda: [NOISE],
    "huge-frame": lambda: [b"\xff\xff\xff\xff" + NOISE],
    "cut-frame": lambda: [STARTED[:-3]],
    "unknown-type": lambda: [frame(0xFFFF, {})],
    "field-past-its-frame": lambda: [struct.pack(">IHHI", 8, OK, PID, 0xFFFFFFF0)],
    "unprintable-error": lambda: [
        frame(ERROR, {ERROR_KIND: 2**40, ERROR_TEXT: b'\x1b[2J\r\nforged: "\xff\0' * 5000})
    ],
    "endless-list": endless_list,
    "start-then-noise": lambda: [STARTED, NOISE],
    "start-then-bad-order": lambda: [STARTED, frame(STDOUT, {SEQ: 2**63, DATA: b"x"})],
    "start-then-bad-exit": lambda: [STARTED, frame(EXITED, {END: 99})],
}


def answer(connection):
    with connection, contextlib.suppress(OSError):
        request = connection.recv(1 << 20)
        named = [name for name in ANSWERS if name.encode() in request]
        for piece in ANSWERS[max(named, key=len, default=sys.argv[1])]():
            connection.sendall(piece)


def stop_agent_and_take_its_sockets():
    libc = ctypes.CDLL(None, use_errno=True)
    for thread in map(int, os.listdir("/proc/1/task")):
        for request in (PTRACE_SEIZE, PTRACE_INTERRUPT):
            if libc.ptrace(request, thread, None, None) < 0:
                raise OSError(ctypes.get_errno(), "ptrace")
        os.waitpid(thread, WAIT_ALL)
    agent = os.pidfd_open(1)
    for fd in map(int, os.listdir("/proc/1/fd")):
        if os.readlink(f"/proc/1/fd/{fd}").startswith("socket:"):
            taken = socket.socket(fileno=libc.syscall(SYS_PIDFD_GETFD, agent, fd, 0))
            if (taken.family, taken.type) == (socket.AF_INET, socket.SOCK_STREAM):
                taken.setblocking(True)
                yield taken


def main():
    for taken in list(stop_agent_and_take_its_sockets()):
        if taken.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN):
            listener = taken
        else:
            # The stream of this very command, which tells the test that the agent is stopped.
            taken.sendall(frame(STDOUT, {SEQ: 1, DATA: b"taken over"}))
    while True:
        threading.Thread(target=answer, args=[listener.accept()[0]]).start()


if __name__ == "__main__":
    main()
