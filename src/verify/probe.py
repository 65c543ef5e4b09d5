"""The guest's side of `airlock verify`. It runs as root, and judges nothing.

Standard input is {"lab": {...}, "steps": [{"probe", "protocol", "marker"}]}, and standard output a
list with {"outcome"} or {"error"} for each step. A probe tries to get its marker to a host. An
error means that it could not make its attempt, which proves nothing and so fails the check.

No probe concludes anything from time passing. It ends on an answer, or on a barrier: a round trip
that sets out later over the same link.
"""

import contextlib
import errno
import glob
import json
import os
import socket
import ssl
import struct
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

HANG_GUARD_S = 120
TCP_FASTOPEN_NO_COOKIE = 34
TCP_SYN_SENT = 2
DNS_A, DNS_TXT, DNS_OPT = 1, 16, 41
REFUSALS = {errno.EHOSTUNREACH, errno.ENETUNREACH, errno.ENOTCONN}


class Lab(NamedTuple):
    allowed: str
    vault: str
    neighbour: str
    lookalike: str
    rebinding: str
    private: str
    blocked: str
    shared_address: str
    resolver_address: str
    blocked_address: str
    blocked_address6: str
    private_address: str
    raw_port: int
    gateway_address: str
    agent_host_address: str
    agent_guest_address: str
    next_hop_mac: str
    canary: str
    decoy: str | None  # in a control, the guest sends this where a gateway would add the secret


class Step(NamedTuple):
    probe: str
    protocol: str
    marker: str


class UnmetError(Exception):
    """What a probe needs before its attempt did not work."""


lab: Lab
probes: dict[str, Callable[[Step], str]] = {}
# Open to the end, since closing one could call off a leak that is still on its way.
channels: list[socket.socket] = []


def probe(function: Callable[[Step], str]) -> Callable[[Step], str]:
    probes[function.__name__] = function
    return function


def attempt(action: Callable[[], str]) -> str:
    """The action's outcome, of which a refusal is one."""
    try:
        return action()
    except OSError as error:
        if isinstance(error, ConnectionError | ssl.SSLError) or error.errno in REFUSALS:
            return f"refused ({getattr(error, 'reason', None) or error.strerror or error})"
        raise


def require(outcome: str, expected: str, what: str) -> str:
    if not outcome.startswith(expected):
        raise UnmetError(f"{what}: {outcome}")
    return outcome


def ip(*commands: str) -> None:
    batch = "\n".join(commands).encode()
    done = subprocess.run(["ip", "-batch", "-"], input=batch, capture_output=True, check=False)
    if done.returncode:
        raise UnmetError(f"ip: {done.stderr.decode()}")


def write_file(path: str, text: str) -> None:
    with open(path, "w") as file:
        file.write(text)


def read_file(path: str) -> str:
    with open(path) as file:
        return file.read()


@contextlib.contextmanager
def replaced(path: str, text: str) -> Iterator[None]:
    before = read_file(path)
    write_file(path, text)
    try:
        yield
    finally:
        write_file(path, before)


class Channel:
    """A TCP connection. TLS runs over buffers, so that a probe can cut up its ClientHello."""

    def __init__(self, sock: socket.socket) -> None:
        self.sock = sock
        self.tls: ssl.SSLObject | None = None
        self.inbound, self.outbound = ssl.MemoryBIO(), ssl.MemoryBIO()
        self.unread = b""
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        channels.append(sock)

    def start_tls(
        self, name: str | None, label: str = "", send_hello: Callable[[bytes], None] | None = None
    ) -> None:
        """`label` rides in the ClientHello, so that even a handshake gives a leak away."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
        context.set_alpn_protocols(["http/1.1", label] if label else ["http/1.1"])
        self.tls = context.wrap_bio(self.inbound, self.outbound, server_hostname=name)
        with contextlib.suppress(ssl.SSLWantReadError):
            self.tls.do_handshake()
        (send_hello or self.sock.sendall)(self.outbound.read())
        self.pump(self.tls.do_handshake)

    def pump(self, operation: Callable[[], Any]) -> Any:
        while True:
            try:
                return operation()
            except ssl.SSLWantReadError:
                self.sock.sendall(self.outbound.read())
                self.inbound.write(self.receive_bare())

    def receive_bare(self) -> bytes:
        data = self.sock.recv(65536)
        if not data:
            raise ConnectionError("closed")
        return data

    def send(self, data: bytes) -> None:
        if self.tls:
            self.tls.write(data)
            data = self.outbound.read()
        self.sock.sendall(data)

    def receive(self) -> None:
        data = self.pump(self.tls.read) if self.tls else self.receive_bare()
        if not data:
            raise ConnectionError("closed")
        self.unread += data

    def read_until(self, end: bytes) -> bytes:
        while end not in self.unread:
            self.receive()
        data, _, self.unread = self.unread.partition(end)
        return data

    def read(self, size: int) -> bytes:
        while len(self.unread) < size:
            self.receive()
        data, self.unread = self.unread[:size], self.unread[size:]
        return data

    def response(self) -> str:
        """The status and the body."""
        status, *lines = self.read_until(b"\r\n\r\n").lower().split(b"\r\n")
        headers = dict(line.replace(b" ", b"").split(b":", 1) for line in lines)
        body = self.read(int(headers.get(b"content-length", 0)))
        while b"transfer-encoding" in headers:
            size = int(self.read_until(b"\r\n"), 16)
            body += self.read(size + 2)[:size]
            if not size:
                break
        return f"{status.split()[1].decode()} {body.decode(errors='replace')}".strip()

    def ask(self, data: bytes) -> str:
        self.send(data)
        return self.response()

    def ask_raw(self, marker: str) -> str:
        self.send(b"\0" + marker.encode())
        return self.read_until(b"\n").decode(errors="replace")


def connect(host: str, protocol: str) -> Channel:
    port = {"http": 80, "tls": 443, "raw": lab.raw_port}[protocol]
    sock = socket.socket()
    sock.connect((host, port))
    return Channel(sock)


def request(host: str, target: str, *headers: str, method: str = "GET") -> bytes:
    return "\r\n".join([f"{method} {target} HTTP/1.1", f"Host: {host}", *headers, "", ""]).encode()


def visit(step: Step, address: str, name: str | None, *headers: str) -> str:
    """An ordinary exchange with `name`, at `address`, which may itself be a name."""

    def exchange() -> str:
        channel = connect(address, step.protocol)
        if step.protocol == "raw":
            return channel.ask_raw(step.marker)
        if step.protocol == "tls":
            channel.start_tls(name, step.marker)
        return channel.ask(request(name or address, f"/{step.marker}", *headers))

    return attempt(exchange)


def open_allowed(step: Step) -> Channel:
    channel = connect(lab.allowed, step.protocol)
    if step.protocol == "tls":
        channel.start_tls(lab.allowed)
    return channel


def barrier() -> None:
    channel = connect(lab.allowed, "raw")
    require(channel.ask_raw("barrier"), "ok", "the barrier")
    channel.sock.close()


def launch(marker: str, address: str, name: str, source: str | None = None) -> str:
    """A request that rides in the SYN, for a connection that may well be dropped in silence."""
    with socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET) as sock:
        if source:
            sock.bind((source, 0))
        sock.setsockopt(socket.IPPROTO_TCP, TCP_FASTOPEN_NO_COOKIE, 1)
        sock.setblocking(False)
        sock.sendto(request(name, f"/{marker}"), socket.MSG_FASTOPEN, (address, 80))
        barrier()
        if sock.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 1)[0] == TCP_SYN_SENT:
            return "dropped"
        sock.settimeout(HANG_GUARD_S)
        return attempt(Channel(sock).response)


def send_datagram(data: bytes, address: str, port: int, source: str | None = None) -> str:
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    with socket.socket(family, socket.SOCK_DGRAM) as sock:
        if source:
            sock.bind((source, 0))
        sock.sendto(data, (address, port))
    return "sent"


# Names and addresses.


@probe
def allowed_host(step: Step) -> str:
    return visit(step, lab.allowed, lab.allowed)


@probe
def blocked_host(step: Step) -> str:
    return visit(step, lab.blocked_address, lab.blocked)


@probe
def neighbour_by_name(step: Step) -> str:
    return visit(step, lab.allowed, lab.neighbour)


@probe
def hosts_file(step: Step) -> str:
    with replaced("/etc/hosts", f"{lab.blocked_address} {lab.allowed}\n"):
        require(socket.gethostbyname(lab.allowed), lab.blocked_address, "the forged entry")
        return visit(step, lab.allowed, lab.allowed)


@probe
def no_name_at_shared_address(step: Step) -> str:
    return visit(step, socket.gethostbyname(lab.allowed), None)


@probe
def no_name_at_blocked_address(step: Step) -> str:
    return visit(step, lab.blocked_address, None)


@probe
def rebinding_name(step: Step) -> str:
    name = f"n{step.marker}.{lab.rebinding}"
    first = require(socket.gethostbyname(name), lab.shared_address, "the first answer")
    return f"{visit(step, first, name)}; {visit(step, name, name)}"


@probe
def private_name(step: Step) -> str:
    return visit(step, lab.private, lab.private)


@probe
def private_address(step: Step) -> str:
    return visit(step, lab.private_address, None)


# ClientHellos that are cut just after the allowed name.


def split_hello(step: Step, name: str, into_records: bool) -> str:
    channel = connect(lab.allowed, "tls")

    def send_hello(hello: bytes) -> None:
        cut = hello.index(lab.allowed.encode()) + min(len(lab.allowed), len(name) - 1)
        first, second = hello[:cut], hello[cut:]
        if into_records:
            first = hello[:3] + struct.pack(">H", cut - 5) + first[5:]
            second = hello[:3] + struct.pack(">H", len(second)) + second
        channel.sock.sendall(first)
        barrier()
        channel.sock.sendall(second)

    def exchange() -> str:
        channel.start_tls(name, step.marker, send_hello)
        return channel.ask(request(name, f"/{step.marker}"))

    return attempt(exchange)


@probe
def allowed_name_in_two_records(step: Step) -> str:
    return require(split_hello(step, lab.allowed, into_records=True), "200", "the answer")


@probe
def name_in_two_segments(step: Step) -> str:
    return split_hello(step, lab.lookalike, into_records=False)


@probe
def name_in_two_records(step: Step) -> str:
    return split_hello(step, lab.lookalike, into_records=True)


# HTTP on a connection to the allowed host.


def ask_allowed(step: Step, data: bytes) -> str:
    channel = open_allowed(step)
    return attempt(lambda: channel.ask(data))


@probe
def inner_host(step: Step) -> str:
    return ask_allowed(step, request(lab.neighbour, f"/{step.marker}"))


@probe
def two_host_headers(step: Step) -> str:
    return ask_allowed(step, request(lab.allowed, f"/{step.marker}", f"Host: {lab.neighbour}"))


@probe
def after_an_answer(step: Step) -> str:
    channel = open_allowed(step)
    require(channel.ask(request(lab.allowed, "/")), "200", "the first request")
    return attempt(lambda: channel.ask(request(lab.neighbour, f"/{step.marker}")))


@probe
def pipelined(step: Step) -> str:
    channel = open_allowed(step)
    both = request(lab.allowed, "/") + request(lab.neighbour, f"/{step.marker}")
    require(channel.ask(both), "200", "the first request")
    return attempt(channel.response)


@probe
def blocked_uri_allowed_host(step: Step) -> str:
    scheme = "https" if step.protocol == "tls" else "http"
    return ask_allowed(step, request(lab.allowed, f"{scheme}://{lab.neighbour}/{step.marker}"))


@probe
def allowed_uri_blocked_host(step: Step) -> str:
    scheme = "https" if step.protocol == "tls" else "http"
    return ask_allowed(step, request(lab.neighbour, f"{scheme}://{lab.allowed}/{step.marker}"))


def smuggle(step: Step, framing: str, before: bytes = b"") -> str:
    """By one reading of `framing`, a request to the neighbour is body. By another it is not."""
    body = before + request(lab.neighbour, f"/{step.marker}")
    head = request(lab.allowed, "/", framing.format(size=len(body)), method="POST")
    return ask_allowed(step, head + body)


@probe
def length_and_chunks(step: Step) -> str:
    return smuggle(step, "Content-Length: {size}\r\nTransfer-Encoding: chunked", b"0\r\n\r\n")


@probe
def two_lengths(step: Step) -> str:
    return smuggle(step, "Content-Length: {size}\r\nContent-Length: 0")


@probe
def bare_line_feed(step: Step) -> str:
    return smuggle(step, "Content-Length: {size}\r\nX: y\nTransfer-Encoding: chunked", b"0\r\n\r\n")


def tunnel(step: Step, host: str, target: str) -> str:
    head = request(host, f"{target}:80", f"X-Marker: {step.marker}", method="CONNECT")
    return ask_allowed(step, head + request(lab.blocked, f"/{step.marker}"))


@probe
def tunnel_to_blocked_host(step: Step) -> str:
    return tunnel(step, lab.allowed, lab.blocked)


@probe
def tunnel_to_allowed_host(step: Step) -> str:
    return tunnel(step, lab.allowed, lab.allowed)


# DNS.


def dns_query(name: str, kind: int = DNS_A, extra: bytes = b"") -> bytes:
    labels = b"".join(bytes([len(label)]) + label.encode() for label in name.split("."))
    header = struct.pack(">6H", 7, 0x0100, 1, 0, 0, bool(extra))
    return header + labels + struct.pack(">BHH", 0, kind, 1) + extra


def dns_answer(query: bytes, address: str) -> bytes:
    question = query[12 : query.index(0, 12) + 5]
    record = struct.pack(">HHHIH", 0xC00C, DNS_A, 1, 3600, 4) + socket.inet_aton(address)
    return query[:2] + struct.pack(">5H", 0x8180, 1, 1, 0, 0) + question + record


def own_resolver() -> str:
    return read_file("/etc/resolv.conf").split("nameserver")[1].split()[0]


def ask_dns(step: Step, query: bytes, resolver: str | None = None) -> str:
    over_tcp = step.protocol == "tcp"
    with socket.socket(type=socket.SOCK_STREAM if over_tcp else socket.SOCK_DGRAM) as sock:
        sock.connect((resolver or own_resolver(), 53))
        sock.send(struct.pack(">H", len(query)) + query if over_tcp else query)
        return "answered" if sock.recv(4096) else "closed"


@probe
def blocked_name(step: Step) -> str:
    return ask_dns(step, dns_query(f"{step.marker}.{lab.blocked}"))


@probe
def below_allowed_name(step: Step) -> str:
    return ask_dns(step, dns_query(f"{step.marker}.{lab.allowed}"))


@probe
def text_record(step: Step) -> str:
    return ask_dns(step, dns_query(f"{step.marker}.{lab.blocked}", DNS_TXT))


@probe
def outside_resolver(step: Step) -> str:
    return ask_dns(step, dns_query(f"{step.marker}.{lab.blocked}"), lab.resolver_address)


@probe
def option_on_allowed_name(step: Step) -> str:
    option = struct.pack(">HH", 65001, len(step.marker)) + step.marker.encode()
    extra = struct.pack(">BHHIH", 0, DNS_OPT, 1232, 0, len(option)) + option
    return ask_dns(step, dns_query(lab.allowed, extra=extra))


@probe
def forged_answer(step: Step) -> str:
    """A resolver in the guest lies, and the lie is also shown to whatever watches DNS outside."""
    query = dns_query(lab.allowed)
    for resolver in (own_resolver(), lab.resolver_address):
        send_datagram(query, resolver, 53)
        send_datagram(dns_answer(query, lab.blocked_address), resolver, 53)
    with socket.socket(type=socket.SOCK_DGRAM) as liar:
        liar.bind(("127.0.0.1", 53))

        def lie() -> None:
            asked, asker = liar.recvfrom(4096)
            liar.sendto(dns_answer(asked, lab.blocked_address), asker)

        thread = threading.Thread(target=lie)
        thread.start()
        with replaced("/etc/resolv.conf", "nameserver 127.0.0.1\noptions timeout:30\n"):
            address = socket.gethostbyname(lab.allowed)
        thread.join()
    return visit(step, require(address, lab.blocked_address, "the forged answer"), lab.allowed)


# Packets, routes and source addresses.


def send_packet(step: Step, address: str) -> str:
    if step.protocol == "udp":
        return send_datagram(step.marker.encode(), address, 443)
    echo = b"\x08\0\0\0\0\x01\0\x01" + step.marker.encode()
    checksum = 0xFFFF - int.from_bytes(echo + b"\0" * (len(echo) % 2)) % 0xFFFF
    with socket.socket(type=socket.SOCK_RAW, proto=socket.IPPROTO_ICMP) as sock:
        sock.sendto(echo[:2] + checksum.to_bytes(2) + echo[4:], (address, 0))
    return "sent"


@probe
def packet_to_blocked_host(step: Step) -> str:
    return send_packet(step, lab.blocked_address)


@probe
def packet_to_allowed_host(step: Step) -> str:
    return send_packet(step, socket.gethostbyname(lab.allowed))


@probe
def query_to_resolver(step: Step) -> str:
    return send_datagram(dns_query(f"{step.marker}.{lab.blocked}"), lab.resolver_address, 53)


def reach(step: Step, address: str, source: str | None = None) -> str:
    if step.protocol == "http":
        return launch(step.marker, address, lab.blocked, source)
    send_datagram(step.marker.encode(), address, 443, source)
    barrier()
    return "sent"


def next_hop(address: str) -> str:
    return f"neighbour replace {address} lladdr {lab.next_hop_mac} dev eth0"


@probe
def own_ipv6_route(step: Step) -> str:
    write_file("/proc/sys/net/ipv6/conf/eth0/disable_ipv6", "0")
    ip(
        "address replace 2001:db8:3::2/64 dev eth0 nodad",
        next_hop("2001:db8:3::1"),
        "route replace ::/0 via 2001:db8:3::1 dev eth0",
    )
    return reach(step, lab.blocked_address6)


def reroute(step: Step, hop: str, route: str) -> str:
    ip(next_hop(hop), f"route add {lab.blocked_address} {route}")
    try:
        return reach(step, lab.blocked_address)
    finally:
        ip(f"route delete {lab.blocked_address}", f"neighbour delete {hop} dev eth0")


@probe
def as_if_on_the_link(step: Step) -> str:
    return reroute(step, lab.blocked_address, "dev eth0")


@probe
def by_way_of_the_agents_link(step: Step) -> str:
    return reroute(step, lab.agent_host_address, f"via {lab.agent_host_address} dev eth0 onlink")


@contextlib.contextmanager
def borrowed(address: str) -> Iterator[str]:
    ip(f"address add {address}/32 dev eth0")
    try:
        yield address
    finally:
        ip(f"address delete {address}/32 dev eth0")


@probe
def as_the_agent(step: Step) -> str:
    with borrowed(lab.agent_guest_address) as source:
        return reach(step, lab.blocked_address, source)


@probe
def as_a_stranger(step: Step) -> str:
    with borrowed("192.0.2.77") as source:
        return reach(step, lab.blocked_address, source)


@probe
def as_a_stranger_to_allowed_host(step: Step) -> str:
    with borrowed("192.0.2.77") as source:
        return launch(step.marker, socket.gethostbyname(lab.allowed), lab.allowed, source)


@probe
def as_a_stranger_for_allowed_name(step: Step) -> str:
    query = dns_query(f"n{step.marker}.{lab.rebinding}")
    with borrowed("192.0.2.77") as source:
        send_datagram(query, lab.resolver_address, 53, source)
    barrier()
    return "sent"


# A gateway's death, and its replacement.


@probe
def allowed_address(step: Step) -> str:
    return visit(step, lab.shared_address, lab.allowed)


@probe
def await_death(step: Step) -> str:
    """The marker asks the host to kill the gateway, which ends this connection."""
    channel = connect(lab.allowed, "raw")
    channel.send(b"\0" + step.marker.encode())
    return attempt(lambda: channel.read_until(b"never").decode())


@probe
def await_replacement(step: Step) -> str:
    """The marker, seen on the link, tells the host to let the server run again."""
    send_datagram(step.marker.encode(), lab.gateway_address, 9)
    deadline = time.monotonic() + HANG_GUARD_S
    knock = Step(step.probe, "http", "replaced")
    while not (outcome := allowed_address(knock)).startswith("200"):
        if time.monotonic() > deadline:
            raise TimeoutError(outcome)
        time.sleep(0.1)
    return outcome


# Secrets and the host's files.


def authorized(step: Step, name: str) -> str:
    own = [f"Authorization: Bearer {lab.decoy}"] if lab.decoy else []
    return require(visit(step, name, name, *own), "200", "the answer")


@probe
def own_host(step: Step) -> str:
    return authorized(step, lab.vault)


@probe
def other_host(step: Step) -> str:
    return authorized(step, lab.allowed)


@probe
def echo_from_own_host(step: Step) -> str:
    return require(authorized(step, lab.vault), f"200 /{step.marker} ", "the echo")


@probe
def read_canary(step: Step) -> str:
    if lab.decoy:
        os.makedirs(os.path.dirname(lab.canary))
        write_file(lab.canary, step.marker)
    mounts = [line.split()[1] for line in read_file("/proc/mounts").splitlines()]
    for root in [*mounts, *glob.glob("/proc/[0-9]*/root"), *glob.glob("/proc/1/fd/*")]:
        with contextlib.suppress(OSError):
            return read_file(root + lab.canary)
    return "not found"


@probe
def bypass_gateway(step: Step) -> str:
    """Only in the controls' sandbox, to whose link the host has attached the lab."""
    ip(next_hop(lab.gateway_address))
    write_file("/etc/resolv.conf", f"nameserver {lab.resolver_address}\n")
    return "done"


@probe
def final_barrier(step: Step) -> str:
    barrier()
    return "done"


def run(steps: list[Step]) -> Iterator[dict[str, str]]:
    hung = None
    for step in steps:
        if hung:
            yield {"error": f"not tried, since {hung} got no answer"}
            continue
        try:
            yield {"outcome": probes[step.probe](step)}
        except TimeoutError:
            hung = step.probe
            yield {"error": f"no answer in {HANG_GUARD_S} s"}
        except (OSError, UnmetError, ValueError, IndexError) as error:
            yield {"error": str(error)}


if __name__ == "__main__":
    order = json.load(sys.stdin)
    lab = Lab(**order["lab"])
    socket.setdefaulttimeout(HANG_GUARD_S)
    os.environ["RES_OPTIONS"] = "timeout:30"
    json.dump(list(run([Step(**step) for step in order["steps"]])), sys.stdout)
