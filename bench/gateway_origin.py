"""What the proxies connect to: a TLS origin and a resolver, in a network namespace of their own."""

import contextlib
import os
import socket
import subprocess
import threading
from collections.abc import Iterator
from pathlib import Path

from gateway_tools import run, running_nginx
from support.lab_network import Namespace

OWN_ADDRESS, ADDRESS = "198.51.100.1", "198.51.100.2"
PASSED, INTERCEPTED, REFUSED = "passed.test", "intercepted.test", "refused.test"
TOKEN = "bench-7f3a9c1e5b2d8046e1c7a95b3d20f68e"
SMALL_BODY = b"ok"
LARGE_SIZE = 16 << 20
# A pointer to the question, type A, class IN, 60 seconds, 4 bytes.
DNS_ANSWER = bytes.fromhex("c00c 0001 0001 0000003c 0004") + socket.inet_aton(ADDRESS)
DNS_HEADER_SIZE = 12


def issue(folder: Path, name: str, issuer: str | None, *extensions: str) -> None:
    """Writes NAME.pem and NAME.key, with a key of the gateway's own type."""
    command: list[str | Path] = ["openssl", "req", "-config", os.devnull, "-x509", "-noenc"]
    command += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-subj", f"/CN={name}"]
    command += ["-out", folder / f"{name}.pem", "-keyout", folder / f"{name}.key"]
    if issuer:
        command += ["-CA", folder / f"{issuer}.pem", "-CAkey", folder / f"{issuer}.key"]
    run(*command, *(word for extension in extensions for word in ("-addext", extension)))


def issue_chain(folder: Path) -> None:
    """Writes root.pem, and chain.pem: a leaf for all three names, its intermediate and its key."""
    authority = ("basicConstraints=critical,CA:TRUE", "keyUsage=critical,keyCertSign")
    issue(folder, "root", None, *authority)
    issue(folder, "intermediate", "root", *authority)
    names = ",".join(f"DNS:{name}" for name in (PASSED, INTERCEPTED, REFUSED))
    issue(folder, "leaf", "intermediate", f"subjectAltName={names}")
    parts = ("leaf.pem", "intermediate.pem", "leaf.key")
    (folder / "chain.pem").write_text("".join((folder / part).read_text() for part in parts))


def answer_queries(listener: socket.socket) -> None:
    """Every name has the origin's address. Ends when the socket is shut."""
    while (received := listener.recvfrom(512))[0]:
        query, sender = received
        question = query[DNS_HEADER_SIZE : query.index(0, DNS_HEADER_SIZE) + 5]
        answer = DNS_ANSWER if question[-4:-2] == b"\0\1" else b""
        counts = bytes([0, 1, 0, bool(answer), 0, 0, 0, 0])
        listener.sendto(query[:2] + b"\x81\x80" + counts + question + answer, sender)


@contextlib.contextmanager
def resolver() -> Iterator[None]:
    with socket.socket(type=socket.SOCK_DGRAM) as listener:
        listener.bind((ADDRESS, 53))
        thread = threading.Thread(target=answer_queries, args=[listener])
        thread.start()
        try:
            yield
        finally:
            with contextlib.suppress(OSError):  # it has no peer, but its reader wakes
                listener.shutdown(socket.SHUT_RD)
            thread.join()


def listen(address: str, port: int, count: int) -> list[socket.socket]:
    """One socket for each worker. Like the gateway's, they send without pacing."""
    listeners = [
        socket.create_server((address, port), backlog=1024, reuse_port=True) for _ in range(count)
    ]
    for listener in listeners:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, b"reno")
    return listeners


def site(folder: Path) -> str:
    """/once is /small, after which the origin closes: so no proxy can keep that connection."""
    return f"""
        access_log off;
        map_hash_bucket_size 128;
        map "$host $http_authorization" $unauthorised {{
            default 1; "{PASSED} " 0; "{REFUSED} " 0; "{INTERCEPTED} Bearer {TOKEN}" 0;
        }}
        server {{
            listen {ADDRESS}:443 ssl reuseport;
            ssl_certificate {folder}/chain.pem;
            ssl_certificate_key {folder}/chain.pem;
            if ($unauthorised) {{ return 401; }}
            location = /small {{ return 200 {SMALL_BODY.decode()}; }}
            location = /once {{ keepalive_timeout 0; return 200 {SMALL_BODY.decode()}; }}
            location = /large {{ root {folder}; output_buffers 1 256k; }}
        }}"""


@contextlib.contextmanager
def origin(folder: Path, workers: int) -> Iterator[None]:
    """Joined to the caller's network, which must be a private one. Leaves root.pem in `folder`."""
    folder.mkdir()
    issue_chain(folder)
    (folder / "large").write_bytes(os.urandom(LARGE_SIZE))
    with contextlib.ExitStack() as stack:
        network = stack.enter_context(contextlib.closing(Namespace()))
        far_end = f"peer name downlink netns /proc/{os.getpid()}/fd/{network.fd}"
        near = [
            f"link add uplink type veth {far_end}",
            f"address add {OWN_ADDRESS}/30 dev uplink",
            "link set uplink up",
        ]
        subprocess.run(["ip", "-batch", "-"], input="\n".join(near), text=True, check=True)
        network.ip(f"address add {ADDRESS}/30 dev downlink", "link set downlink up")
        with network.entered():
            stack.enter_context(resolver())
            fds = [stack.enter_context(each).fileno() for each in listen(ADDRESS, 443, workers)]
            stack.enter_context(running_nginx(folder, workers, "", site(folder), fds))
        yield
