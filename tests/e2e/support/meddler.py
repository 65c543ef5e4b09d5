"""A proxy on loopback that can change a server's answers, and hang up."""

import contextlib
import select
import socket
import socketserver
import threading
from urllib.parse import urlsplit


class _Carrier(socketserver.BaseRequestHandler):
    def handle(self):
        proxy, client, asked = self.server, self.request, b""
        with contextlib.suppress(ConnectionError), socket.create_connection(proxy.target) as server:
            while True:
                source = select.select([client, server], [], [])[0][0]
                if not (piece := source.recv(1 << 16)):
                    return
                if source is client:
                    asked += piece
                    server.sendall(piece)
                    continue
                answer, hangs_up = proxy.meddle(asked, piece)
                asked = b""
                proxy.cuts += hangs_up
                client.sendall(answer)
                if hangs_up:
                    return


class Meddler(socketserver.ThreadingTCPServer):
    """`meddle(asked, answer)` gives the bytes to pass on, and whether to hang up after them."""

    daemon_threads = True

    def __init__(self, url, meddle):
        super().__init__(("127.0.0.1", 0), _Carrier)
        self.target, self.meddle, self.cuts = ("127.0.0.1", urlsplit(url).port), meddle, 0
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
