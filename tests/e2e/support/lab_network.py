"""
Two network namespaces, joined to each other and to nothing else: one for the server, one for the
hosts that it dials. They must be apart, since a sandbox may never reach its server's own addresses.
"""

import contextlib
import ctypes
import os
import subprocess

CLONE_NEWNET = 0x40000000
SERVER_ADDRESS = "198.51.100.1"
SERVICE_ADDRESS = "198.51.100.2"  # the resolver and the upstream proxy

libc = ctypes.CDLL(None, use_errno=True)


def _check(result):
    if result:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def _open_current():
    return os.open("/proc/thread-self/ns/net", os.O_RDONLY)


@contextlib.contextmanager
def _returning():
    home = _open_current()
    try:
        yield
    finally:
        _check(libc.setns(home, CLONE_NEWNET))
        os.close(home)


@contextlib.contextmanager
def inside(namespace_fd):
    """Sockets, threads and processes that this thread makes meanwhile stay inside."""
    with _returning():
        _check(libc.setns(namespace_fd, CLONE_NEWNET))
        yield


class Namespace:
    """It has no name, so it ends with the last process and descriptor that use it."""

    def __init__(self):
        with _returning():
            _check(libc.unshare(CLONE_NEWNET))
            self.fd = _open_current()
        self.ip("link set lo up")

    def entered(self):
        return inside(self.fd)

    def ip(self, *commands):
        with self.entered():
            subprocess.run(["ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)

    def close(self):
        os.close(self.fd)


def join(server, world, addresses):
    """Gives `world` the addresses, and `server` a route to each. Neither has a default route."""
    server.ip(
        f"link add uplink type veth peer name downlink netns /proc/{os.getpid()}/fd/{world.fd}",
        f"address add {SERVER_ADDRESS}/30 dev uplink",
        "link set uplink up",
    )
    world.ip(
        f"address add {SERVICE_ADDRESS}/30 dev downlink",
        "link set downlink up",
        *(f"address add {address}/32 dev lo" for address in addresses),
    )
    server.ip(*(f"route add {address}/32 via {SERVICE_ADDRESS}" for address in addresses))
