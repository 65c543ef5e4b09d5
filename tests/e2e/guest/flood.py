"""Floods the gateway from a guest, and prints the tally as JSON: `KIND COUNT ARGUMENT...`."""

import collections
import json
import signal
import socket
import sys

GATEWAY = "10.11.0.1"
RESPONSE_CODES = {0: "answered", 2: "failed", 3: "unknown"}


def report(outcomes):
    print(json.dumps(collections.Counter(outcomes)), flush=True)


def connections(count, host, port):
    """Keeps them all open until it is killed."""
    address, held = (socket.gethostbyname(host), int(port)), []

    def echo():
        try:
            held.append(socket.create_connection(address))
            held[-1].sendall(b"hello\n")
            return "echoed" if held[-1].recv(1) else "closed"
        except ConnectionError:
            return "reset"

    report(echo() for _ in range(count))
    signal.pause()


def lookups(count, domain, at_once):
    """Of names that all differ."""
    resolver = socket.socket(type=socket.SOCK_DGRAM)
    resolver.connect((GATEWAY, 53))
    outcomes = []
    while len(outcomes) < count:
        numbers = range(len(outcomes), len(outcomes) + int(at_once))
        for number in numbers:
            labels = f"n{number}.{domain}.".encode().split(b".")
            name = b"".join(bytes([len(label)]) + label for label in labels)
            resolver.send(b"\0\1\1\0\0\1" + bytes(6) + name + b"\0\1\0\1")
        outcomes += [RESPONSE_CODES[resolver.recv(512)[3] & 15] for _ in numbers]
    report(outcomes)


if __name__ == "__main__":
    kind, count, *arguments = sys.argv[1:]
    {"connections": connections, "lookups": lookups}[kind](int(count), *arguments)
