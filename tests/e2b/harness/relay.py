"""Carries TCP from one network namespace to another."""

import contextlib
import socket
import threading
from urllib.parse import urlsplit

from support.lab_network import inside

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


def _carry(near, far_network, find_url):
    url = urlsplit(find_url())
    with near, contextlib.suppress(ConnectionError):
        with inside(far_network):
            far = socket.create_connection(("127.0.0.1", url.port))
        with far:
            for side in (near, far):
                side.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            back = threading.Thread(target=_copy, args=(far, near), daemon=True)
            back.start()
            _copy(near, far)
            back.join()


@contextlib.contextmanager
def relay(near_network, far_network, find_url, port=0):
    """Gives a loopback port in `near_network` that leads to the loopback port of `find_url()`."""

    def accept():
        with contextlib.suppress(OSError):
            while True:
                arguments = (listener.accept()[0], far_network, find_url)
                threading.Thread(target=_carry, args=arguments, daemon=True).start()

    with inside(near_network):
        listener = socket.create_server(("127.0.0.1", port))
    with listener:
        acceptor = threading.Thread(target=accept, daemon=True)
        acceptor.start()
        try:
            yield listener.getsockname()[1]
        finally:
            listener.shutdown(socket.SHUT_RDWR)
            acceptor.join()
