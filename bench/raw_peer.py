"""Runs in a guest, as root: the far end of plain TCP transfers over the agent's link."""

import contextlib
import ctypes
import fcntl
import os
import socket
import sys

AGENT_PORT = 1024
SYS_PIDFD_GETFD = 438
SIOCGSKNS = 0x894C
PIECE = 1 << 20


def join_the_agents_network() -> None:
    """Only the agent's listening socket names that namespace."""
    libc, agent = ctypes.CDLL(None), os.pidfd_open(1)
    for number in os.listdir("/proc/1/fd"):
        with contextlib.suppress(OSError, ValueError):
            link = socket.socket(fileno=libc.syscall(SYS_PIDFD_GETFD, agent, int(number), 0))
            if link.getsockname() == ("0.0.0.0", AGENT_PORT):
                libc.setns(fcntl.ioctl(link, SIOCGSKNS), 0)
                return
    sys.exit("the agent's socket was not found")


def receive(link: socket.socket, size: int, path: str) -> None:
    with open(path, "wb", 0) as file:
        for _ in range(size // PIECE):
            link.recv_into(buffer, PIECE, socket.MSG_WAITALL)
            file.write(buffer)
    link.sendall(b"!")


def send(link: socket.socket, size: int, path: str) -> None:
    if path == os.devnull:
        for _ in range(size // PIECE):
            link.sendall(buffer)
        return
    with open(path, "rb", 0) as file:
        link.sendfile(file, 0, size)


join_the_agents_network()
buffer = bytearray(os.urandom(PIECE))
listener = socket.create_server(("", int(sys.argv[1])))
if os.fork():
    sys.exit()
while True:
    with listener.accept()[0] as peer:
        verb, count, name = peer.recv(256, socket.MSG_WAITALL).decode().split()
        (receive if verb == "up" else send)(peer, int(count), name)
