"""Carries TCP from one network namespace to another."""

import contextlib
import socket
import threading
from urllib.parse import urlsplit

from .lab_network import inside

CHUNK_SIZE = 65536


def _copy(source, sink):
    try:
        while data := source.recv(CHUNK_SIZE):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)
    except OSError:
        for side in (source, sink):
            with contextlib.suppress(OSError):
                side.shutdown(socket.SHUT_RDWR)


def _carry(near, dial):
    with near, contextlib.suppress(ConnectionError), dial() as far:
        for side in (near, far):
            side.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        back = threading.Thread(target=_copy, args=(far, near), daemon=True)
        back.start()
        _copy(near, far)
        back.join()


def dial_loopback(network, port):
    with inside(network):
        return socket.create_connection(("127.0.0.1", port))


@contextlib.contextmanager
def forwarding(listener, dial):
    """Joins each connection to a socket from `dial()`. Closes the listener at the end."""

    def accept():
        with contextlib.suppress(OSError):
            while True:
                arguments = (listener.accept()[0], dial)
                threading.Thread(target=_carry, args=arguments, daemon=True).start()

    with listener:
        acceptor = threading.Thread(target=accept, daemon=True)
        acceptor.start()
        try:
            yield listener.getsockname()[1]
        finally:
            listener.shutdown(socket.SHUT_RDWR)
            acceptor.join()


def relay(near_network, far_network, find_url, port=0):
    """Gives a loopback port in `near_network` that leads to the loopback port of `find_url()`."""
    with inside(near_network):
        listener = socket.create_server(("127.0.0.1", port))
    return forwarding(listener, lambda: dial_loopback(far_network, urlsplit(find_url()).port))
