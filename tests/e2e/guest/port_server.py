"""
Runs in a guest: an HTTP server on bare sockets, so that it can misbehave on request. Arguments are
ADDRESS:PORT, with ":tls" for a port that uses /tmp/tls.pem. It returns once all of them listen.
"""

import _thread
import binascii
import hashlib
import os
import socket
import struct
import sys

BLOCK = bytes(range(256)) * 256
CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
WEBSOCKET_GUID = b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
notes = {}


class Exchange:
    def __init__(self, connection):
        self.connection = connection
        self.send = connection.sendall
        self.input = connection.makefile("rb")
        if not self.input.peek(1)[:1].isalpha():
            self.send(b"HTTP/1.1 400 Bad Request\r\n\r\n")
        self.head = b"".join(iter(lambda: self.input.readline() or b"\r\n", b"\r\n"))
        first, *lines = self.head.decode("latin-1").split("\r\n")[:-1]
        self.segments = first.split(" ")[1].split("/")[1:]
        self.headers = {key.lower(): value for key, value in (x.split(": ", 1) for x in lines)}

    def pieces(self):
        if "transfer-encoding" in self.headers:
            while size := int(self.input.readline(), 16):
                yield self.input.read(size)
                self.input.readline()
            self.input.readline()
        left = int(self.headers.get("content-length", 0))
        while left and (piece := self.input.read1(min(left, len(BLOCK)))):
            left -= len(piece)
            yield piece

    def answer(self, body):
        self.send(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))

    def measure(self):
        size = checksum = 0
        for piece in self.pieces():
            size, checksum = size + len(piece), binascii.crc32(piece, checksum)
        return b"%d %d" % (size, checksum)

    def do_digest(self):
        self.answer(self.measure())

    def do_accept(self, name):
        """Answers first, and reads afterwards."""
        self.answer(b"accepted")
        notes[name] = self.measure()

    def do_note(self, name):
        self.answer(notes.get(name, b""))

    def do_blocks(self, count):
        self.send(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % (int(count) * len(BLOCK)))
        for number in range(int(count)):
            self.send(BLOCK)
            notes["blocks"] = b"%d" % (number + 1)

    def do_echo(self):
        self.send(CHUNKED)
        for piece in self.pieces():
            self.send(b"%x\r\n%s\r\n" % (len(piece), piece))
        self.send(b"0\r\n\r\n")

    def do_say(self, ending, name=""):
        """Sends the body, or else the header X-Say, as it is."""
        said = self.headers.get("x-say")
        self.send(bytes.fromhex(said) if said else b"".join(self.pieces()))
        if ending == "reset":
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        elif ending == "hold":
            try:
                notes[name] = self.input.read() or b"closed"
            except ConnectionResetError:
                notes[name] = b"reset"

    def do_socket(self):
        """Speaks first, with the request's head, and then echoes."""
        digest = hashlib.sha1(self.headers["sec-websocket-key"].encode() + WEBSOCKET_GUID).digest()
        lines = [b"HTTP/1.1 101 OK", b"Upgrade: websocket", b"Connection: Upgrade"]
        lines.append(b"Sec-WebSocket-Accept: " + binascii.b2a_base64(digest, newline=False))
        if protocol := self.headers.get("sec-websocket-protocol"):
            lines.append(b"Sec-WebSocket-Protocol: " + protocol.encode())
        greeting = struct.pack(">BBH", 0x81, 126, len(self.head)) + self.head
        self.send(b"\r\n".join(lines) + b"\r\n\r\n" + greeting)
        while start := self.input.read(2):
            size = start[1] & 0x7F
            long_size = self.input.read({126: 2, 127: 8}.get(size, 0))
            size = int.from_bytes(long_size, "big") or size
            mask = int.from_bytes((self.input.read(4) * (size // 4 + 1))[:size], "big")
            data = (int.from_bytes(self.input.read(size), "big") ^ mask).to_bytes(size, "big")
            self.send(bytes([start[0], start[1] & 0x7F]) + long_size + data)
            if start[0] == 0x88:
                return

    def serve(self):
        with self.input:
            if action := getattr(self, f"do_{self.segments[0]}", None):
                action(*self.segments[1:])
            else:
                self.answer(self.head)


def serve(connection, context):
    with context.wrap_socket(connection, server_side=True) if context else connection as stream:
        Exchange(stream).serve()


def accept(listener, context):
    while True:
        _thread.start_new_thread(serve, (listener.accept()[0], context))


def listen(argument):
    context = None
    if argument.endswith(":tls"):
        import ssl

        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain("/tmp/tls.pem")
    host, port = argument.removesuffix(":tls").rsplit(":", 1)
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    return socket.create_server((host.encode(), int(port)), family=family, backlog=1024), context


def main():
    # Hundreds of threads that ask for the GIL every 5 ms would leave an emulated CPU no time.
    sys.setswitchinterval(1)
    first, *others = [listen(argument) for argument in sys.argv[1:]]
    if os.fork():
        os._exit(0)
    for other in others:
        _thread.start_new_thread(accept, other)
    accept(*first)


if __name__ == "__main__":
    main()
