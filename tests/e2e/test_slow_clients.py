"""Clients that are slow, stalled, oversized or too many, on both listeners, plain and over TLS."""

import contextlib
import http.client
import itertools
import json
import resource
import select
import ssl
import struct
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest

from support import Server, guard, wait_until
from support.constants import constant
from support.envd import Envd
from support.jails import Process
from support.tls import TlsServer

pytestmark = pytest.mark.slow

MIB = 1 << 20
LISTENERS = ("management", "data")
JSON = {"Content-Type": "application/json"}
UPGRADE = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": 13,
    "Sec-WebSocket-Key": "A" * 22 + "==",
}
FINAL, CONTINUATION, TEXT, CLOSE, PING = 0x80, 0, 1, 8, 9
MESSAGE_TOO_BIG = 1009
# What a few stalled clients may cost the server, with room for a sanitizer's own needs.
SPARE_MEMORY_KIB = 48 * 1024


def head(method, path, *headers):
    lines = [f"{name}: {value}\r\n" for each in headers for name, value in each.items()]
    return f"{method} {path} HTTP/1.1\r\nHost: a\r\n{''.join(lines)}\r\n".encode()


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


PROBE = head("GET", "/healthz")
UNFINISHED_HEAD = b"GET /healthz HTTP/1.1\r\nX-Slow: "
UNFINISHED_LOGIN = head("POST", "/auth/v1/sessions", JSON, {"Content-Length": 9999})


class Host:
    """A server, a sandbox for the bad clients to use, and its neighbour."""

    def __init__(self, server):
        self.api = server.api
        self.process = Process(server.process.pid)
        self.envd = Envd.create(self.api, allow_internet_access=False)
        self.sandbox = self.envd.sandbox
        self.neighbour = self.api.create()
        self.peers = []

    def open(self, listener, start=b""):
        url = self.api.url if listener == "management" else self.api.data_url
        connection = self.api.connect(urlsplit(url).netloc)
        connection.send(start)
        self.peers.append(connection.sock)
        return connection.sock

    def open_idle(self, listener):
        peer = self.open(listener, PROBE)
        assert answer_of(peer)[0] == 200
        return peer

    def open_socket(self, command, *headers):
        return self.open(
            "data", head("GET", f"/v1/sessions/{command.id}/attach", UPGRADE, *headers)
        )

    def check_neighbour(self):
        """By way of both listeners."""
        assert self.neighbour.command("true").attach().rest()[-2]["exit_code"] == 0

    @contextlib.contextmanager
    def leaving_nothing(self):
        self.check_neighbour()
        threads, descriptors = len(self.process.threads), len(self.process.descriptors)
        try:
            yield self
        finally:
            while self.peers:
                self.peers.pop().close()
        wait_until(lambda: len(self.process.threads) <= threads, "the threads to end")
        wait_until(lambda: len(self.process.descriptors) <= descriptors, "descriptors to close")

    @contextlib.contextmanager
    def in_flat_memory(self):
        before = self.process.kib("RssAnon")
        yield
        assert self.process.kib("RssAnon") < before + SPARE_MEMORY_KIB


@pytest.fixture(scope="module")
def hosts():
    with contextlib.ExitStack() as cleanup:
        servers = {"plain": Server("--pool", 0), "tls": TlsServer("--pool", 0)}
        for server in servers.values():
            cleanup.enter_context(contextlib.closing(server))
            # Or freed memory would look like growth.
            server.variables["ASAN_OPTIONS"] = "quarantine_size_mb=4"
            server.start()
        with ThreadPoolExecutor() as pool:
            yield dict(zip(servers, pool.map(Host, servers.values()), strict=True))


@pytest.fixture(params=["plain", "tls"])
def host(hosts, request):
    with hosts[request.param].leaving_nothing() as chosen:
        yield chosen


def answer_of(peer):
    with http.client.HTTPResponse(peer) as response:
        response.begin()
        return response.status, response.read()


def is_readable(peer, seconds=0):
    poll = select.poll()
    poll.register(peer, select.POLLIN)
    return bool(poll.poll(seconds * 1000))


def frame(first_byte, payload=b"", size=None):
    """From a client, with a mask of zeros."""
    size = size or len(payload)
    length = bytes([0x80 | size]) if size < 126 else struct.pack("!BQ", 0x80 | 127, size)
    return bytes([first_byte]) + length + bytes(4) + payload


def frames_of(peer):
    """The opcode and payload of each frame that follows the handshake."""
    with peer.makefile("rb") as reader:
        assert reader.readline().split()[1] == b"101"
        http.client.parse_headers(reader)
        while start := reader.read(2):
            width = {126: 2, 127: 8}.get(start[1])
            size = int.from_bytes(reader.read(width)) if width else start[1]
            yield start[0] & ~FINAL, reader.read(size)


def first_event_of(peer):
    return json.loads(next(frames_of(peer))[1])


def dribble(peer):
    """The status that ends a request which never stalls, and never ends."""

    def answered():
        peer.sendall(b" ")
        return is_readable(peer, 0.5)

    wait_until(answered, "a dribble to be cut off", 120)
    return answer_of(peer)[0]


def ask_without_reading(peer):
    """A preflight needs no token, and its answer is as long as the client likes."""
    asking = {"Access-Control-Request-Method": "GET", "Access-Control-Request-Headers": "x" * 50000}
    with pytest.raises((ConnectionError, ssl.SSLEOFError)):
        for _ in range(2000):
            peer.sendall(head("OPTIONS", "/v1/sandboxes", asking))
    return "dropped"


def stalls_of(host):
    """For each way to keep the server waiting: what does it, and the outcome that is due."""
    sized = {"Content-Length": 9999}
    token, envd = bearer(host.api.token), host.envd.headers(None)
    create = head("POST", "/v1/sandboxes", token, {"Idempotency-Key": "slow"}, JSON, sized)
    e2b_create = head("POST", "/sandboxes", {"X-API-Key": host.api.token}, JSON, sized)
    upload = head("PUT", f"{host.sandbox.path}/files/content?path=stalled", token, sized) + b"x"
    envd_call = head("POST", "/process.Process/List", envd, JSON, sized)
    envd_upload = head("POST", "/files?path=stalled", envd, sized) + b"x"
    command = host.sandbox.command("true")

    yield "create", lambda: dribble(host.open("management", create)), 408
    yield "E2B create", lambda: dribble(host.open("management", e2b_create)), 408
    yield "login", lambda: dribble(host.open("management", UNFINISHED_LOGIN)), 408
    yield "upload", lambda: answer_of(host.open("management", upload))[0], 408
    yield "envd call", lambda: dribble(host.open("data", envd_call)), 504
    yield "envd upload", lambda: answer_of(host.open("data", envd_upload))[0], 504
    late = "attach_deadline_exceeded"
    yield "no attach frame", lambda: first_event_of(host.open_socket(command))["code"], late
    for on in LISTENERS:
        yield f"silence on {on}", lambda on=on: answer_of(host.open(on))[0], 408
        yield f"head on {on}", lambda on=on: dribble(host.open(on, UNFINISHED_HEAD)), 408
        yield f"no reading on {on}", lambda on=on: ask_without_reading(host.open(on)), "dropped"


def test_each_stall_ends_at_its_limit_and_an_idle_connection_outlasts_them(hosts):
    with contextlib.ExitStack() as cleanup:
        for host in hosts.values():
            cleanup.enter_context(host.leaving_nothing())
            cleanup.enter_context(host.in_flat_memory())
        idle = [host.open_idle(listener) for host in hosts.values() for listener in LISTENERS]
        stalls = {(kind, name): rest for kind in hosts for name, *rest in stalls_of(hosts[kind])}
        with ThreadPoolExecutor(len(stalls)) as pool:
            running = {name: pool.submit(stall) for name, (stall, _) in stalls.items()}
            for host in hosts.values():
                host.check_neighbour()
        outcomes = {name: each.result() for name, each in running.items()}
        assert outcomes == {name: due for name, (_, due) in stalls.items()}
        for peer in idle:
            peer.sendall(PROBE)
            assert answer_of(peer)[0] == 200
        for host in hosts.values():
            assert host.sandbox.sh("ls -A | grep -e stalled -e airlock-upload; true") == ""


def await_standstill(sandbox, command):
    """How much the command had written when it could write no more."""
    pid = wait_until(lambda: sandbox.api.get(command.process_path).json.get("pid"), "its start")

    def written():
        return int(sandbox.sh(f"sed -n 's/^wchar: //p' /proc/{pid}/io"))

    def still():
        before = written()
        time.sleep(2)
        return written() == before and before

    return wait_until(still, "the command to be held back")


def test_a_reader_that_never_reads_holds_back_its_own_source_alone(host):
    sandbox, token = host.sandbox, bearer(host.api.token)
    sandbox.sh("truncate -s 4G /tmp/large")
    by_events, by_socket = (sandbox.command("cat", "/dev/zero") for _ in range(2))
    download = f"{sandbox.path}/files/content?path=/tmp/large"
    with host.in_flat_memory():
        peers = [
            host.open("management", head("GET", download, token)),
            host.open("data", head("GET", "/files?path=/tmp/large", host.envd.headers(None))),
            host.open("data", head("GET", by_events.events_path, bearer(by_events.token))),
            host.open_socket(by_socket, bearer(by_socket.token)),
        ]
        for command in (by_events, by_socket):
            assert await_standstill(sandbox, command) < 32 * MIB
        host.check_neighbour()
    # More than the sockets held, so each source has gone on.
    for peer in peers:
        with peer.makefile("rb") as reader:
            assert len(reader.read(12 * MIB)) == 12 * MIB
    by_events.kill()
    by_socket.kill()


def test_pings_whose_answers_are_never_read_are_no_longer_taken(host):
    command = host.sandbox.command("sleep", "999")
    peer = host.open_socket(command, bearer(command.token))
    assert first_event_of(peer)["type"] == "attached"
    pings = frame(FINAL | PING, bytes(120)) * 8192
    peer.settimeout(guard(3))
    with host.in_flat_memory(), pytest.raises(TimeoutError):
        for _ in range(100):
            peer.sendall(pings)
    host.check_neighbour()
    command.kill()


@pytest.mark.parametrize("listener", LISTENERS)
def test_a_head_passes_up_to_each_limit(host, listener):
    def of_size(size):
        return head("GET", "/healthz", {"X": "x" * (size - len(PROBE) - len("X: \r\n"))})

    def with_target(size):
        return head("GET", "/healthz?".ljust(size, "x"))

    def with_headers(count):
        return head("GET", "/healthz", {f"X-{n}": n for n in range(count - 1)})

    def with_parameters(count):
        return head("GET", "/healthz?" + "a=1&" * count)

    for request, name, status in [
        (of_size, "HTTP_MAX_HEAD_SIZE", 431),
        (with_target, "HTTP_MAX_TARGET_SIZE", 431),
        (with_headers, "HTTP_MAX_HEADERS", 431),
        (with_parameters, "URL_MAX_PARAMETERS", 400),
    ]:
        assert answer_of(host.open(listener, request(constant(name))))[0] == 200
        assert answer_of(host.open(listener, request(constant(name) + 1)))[0] == status
    with host.in_flat_memory():
        assert answer_of(host.open(listener, b"GET /" + b"x" * 32 * MIB))[0] == 431
    host.check_neighbour()


def test_an_oversized_body_is_refused_whether_or_not_it_is_announced(host):
    token, key = bearer(host.api.token), {"X-API-Key": host.api.token}
    for listener, path, headers, name, status in [
        ("management", "/auth/v1/sessions", {}, "LOGIN_BODY_MAX_SIZE", 413),
        ("management", f"{host.sandbox.path}/exec", token, "native/call.c:BODY_MAX_SIZE", 413),
        ("management", "/v2/sandboxes", key, "e2b/call.c:BODY_MAX_SIZE", 413),
        ("data", "/process.Process/List", host.envd.headers(None), "MESSAGE_MAX_SIZE", 429),
    ]:
        size = constant(name) + 1
        announced = head("POST", path, headers, JSON, {"Content-Length": size})
        endless = head("POST", path, headers, JSON, {"Transfer-Encoding": "chunked"})
        for request in (announced, endless + b"ffffffffff\r\n" + b" " * size):
            assert answer_of(host.open(listener, request))[0] == status, path
    host.check_neighbour()


@pytest.mark.parametrize("with_token", [True, False])
def test_an_oversized_message_closes_its_socket(host, with_token):
    limit = constant("WEBSOCKET_MAX_MESSAGE_SIZE")
    for frames in [
        frame(FINAL | TEXT, b" ", size=1 << 40),
        frame(TEXT, b" " * limit) + frame(FINAL | CONTINUATION, b" "),
        frame(TEXT) + frame(CONTINUATION) * (constant("MAX_FRAGMENTS") + 1),
    ]:
        command = host.sandbox.command("sleep", "5")
        peer = host.open_socket(command, bearer(command.token) if with_token else {})
        peer.sendall(frames)
        farewell = next(payload for opcode, payload in frames_of(peer) if opcode == CLOSE)
        assert int.from_bytes(farewell[:2]) == MESSAGE_TOO_BIG
    host.check_neighbour()


def test_sockets_without_a_token_are_limited_and_leave_room_for_those_with_one(host):
    command = host.sandbox.command("true")
    limit = constant("MAX_UNAUTHENTICATED_SOCKETS")
    crowd = [host.open_idle("data") for _ in range(limit + 20)]
    for peer in crowd:
        peer.sendall(head("GET", f"/v1/sessions/{command.id}/attach", UPGRADE))
    assert first_event_of(host.open_socket(command, bearer(command.token)))["type"] == "attached"
    codes = [first_event_of(peer)["code"] for peer in crowd]
    assert codes.count("attach_deadline_exceeded") >= limit
    assert set(codes) == {"attach_deadline_exceeded", "too_many_unauthenticated_sockets"}


def was_cut_off(peer):
    """Closed with no answer, which is not how a time-out ends."""
    try:
        return is_readable(peer) and peer.recv(1) == b""
    except (ConnectionError, ssl.SSLEOFError):
        return True


@pytest.fixture
def many_descriptors():
    usual = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (usual[1], usual[1]))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, usual)


@pytest.mark.parametrize("host", ["plain"], indirect=True)
def test_a_full_listener_of_stalled_logins_makes_way_and_keeps_its_streams(many_descriptors, host):
    limit, surplus = constant("HTTP_DEFAULT_MAX_CONNECTIONS"), 200
    assert resource.getrlimit(resource.RLIMIT_NOFILE)[1] > 1.25 * limit, "raise `ulimit -Hn`"
    threads = len(host.process.threads)
    with host.neighbour.lifecycle_events() as stream:
        opened = [host.open_idle("management") for _ in range(limit + surplus)]
        assert all(map(was_cut_off, opened[:surplus]))
        crowd = list(itertools.filterfalse(was_cut_off, opened))
        assert len(crowd) == limit - 1
        wait_until(lambda: len(host.process.threads) <= threads + limit, "threads to end")

        for peer in crowd:
            peer.sendall(UNFINISHED_LOGIN)
        wait_until(lambda: host.api.get("/healthz").status == 200, "room")
        assert any(map(was_cut_off, crowd))
        pausing = host.neighbour.begin("pause")
        assert next(stream)["operation_id"] == pausing["operation_id"]
        host.neighbour.wake()


def limit_descriptors(process, count):
    """As its own user, since root in a container may lack the capability."""
    user, group = (int(process.status[name].split()[0]) for name in ("Uid", "Gid"))
    command = ["prlimit", f"--pid={process.pid}", f"--nofile={count}:"]
    subprocess.run(command, user=user, group=group, check=True, timeout=guard())


@pytest.mark.parametrize("host", ["tls"], indirect=True)
def test_unfinished_heads_cannot_take_the_last_descriptors(many_descriptors, host):
    few = 256
    limit_descriptors(host.process, few)
    try:
        crowd = []
        for listener in LISTENERS * few:
            crowd.append(host.open(listener, UNFINISHED_HEAD))
            # Each has half a second to speak, in which it makes way for nobody.
            time.sleep(0.01)
        host.check_neighbour()
        assert any(map(was_cut_off, crowd))
    finally:
        limit_descriptors(host.process, resource.getrlimit(resource.RLIMIT_NOFILE)[1])
