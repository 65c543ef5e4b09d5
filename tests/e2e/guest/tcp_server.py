"""Listens on the loopback, and prints the port. A connection's first byte picks its job."""

import contextlib
import socketserver
import struct
import sys
import time
from pathlib import Path
from socket import SHUT_WR, SO_LINGER, SOL_SOCKET

BLOCK = 65536
RESET_ORDER = Path("/tmp/port-reset")


class Handler(socketserver.BaseRequestHandler):
    greets = False

    def pieces(self):
        return iter(lambda: self.request.recv(BLOCK), b"")

    def echo(self):
        for piece in self.pieces():
            self.request.sendall(piece)
        self.request.sendall(b"<end>")

    def count(self):
        """Ends its own side first."""
        self.request.sendall(b"hello")
        self.request.shutdown(SHUT_WR)
        Path("/tmp/port-count").write_text(str(sum(map(len, self.pieces()))))

    def flood(self):
        while True:
            self.request.sendall(bytes(BLOCK))

    def reset(self):
        """Reads nothing, and breaks off once it is told to."""
        while not RESET_ORDER.exists():
            time.sleep(0.05)
        RESET_ORDER.unlink()
        self.request.setsockopt(SOL_SOCKET, SO_LINGER, struct.pack("ii", 1, 0))
        self.request.close()

    def greet_next(self):
        Handler.greets = True

    def http(self):
        """Sends the request's head as the body. After a path of /hold it stays open."""
        head = b""
        while b"\r\n\r\n" not in head:
            head += next(self.pieces())
        self.request.sendall(b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n" + head)
        if b"/hold" in head:
            self.request.recv(1)

    def handle(self):
        if Handler.greets:
            Handler.greets = False
            self.request.sendall(b"220 ready")
            return
        jobs = {b"e": self.echo, b"c": self.count, b"f": self.flood, b"g": self.greet_next}
        jobs[b"r"] = self.reset
        with contextlib.suppress(ConnectionError):
            jobs.get(self.request.recv(1), self.http)()


socketserver.ThreadingTCPServer.request_queue_size = 256
with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
    sys.stdout.write(f"{server.server_address[1]}\n")
    sys.stdout.flush()
    server.serve_forever()
