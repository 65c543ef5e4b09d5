"""The lab's hosts, resolver and upstream proxy. They record all that reaches them."""

import asyncio
import base64
import contextlib
import datetime
import queue
import socket
import ssl
import struct
import threading
from dataclasses import dataclass, field

import trustme

from .lab_http import Crash, Http2, Reply, serve_http1
from .lab_network import SERVICE_ADDRESS
from .lab_sites import GitHost, npm_registry, pip_index

# Each host has an address of its own and listens on every port below.
ADDRESSES = {
    "api.test": "203.0.113.10",
    "a.api.test": "203.0.113.11",
    "b.a.api.test": "203.0.113.12",
    "xapi.test": "203.0.113.13",
    "a.api.test.other.test": "203.0.113.14",
    "x.other.test": "203.0.113.15",
    "cdn.test": "203.0.113.16",
    "git.test": "203.0.113.20",
    "pip.test": "203.0.113.21",
    "npm.test": "203.0.113.22",
    "http1.test": "203.0.113.30",  # speaks no HTTP/2
    "http2.test": "203.0.113.31",  # speaks nothing else
    "expired.test": "203.0.113.40",
    "misnamed.test": "203.0.113.41",
    "unsigned.test": "203.0.113.42",
    "db.test": "192.0.2.10",
    "intranet.test": "10.77.0.10",
    "vault.test": "192.168.77.10",
}
NAMES = {address: name for name, address in ADDRESSES.items()}
PROTOCOLS = {"http1.test": ["http/1.1"], "http2.test": ["h2"]}

HTTP_PORTS = (80, 8080)
HTTPS_PORTS = (443, 8443, 9999)
ECHO_PORT = 5432  # the client speaks first
BANNER_PORT = 22  # the server speaks first, then echoes
BANNER = b"SSH-2.0-lab\r\n"
PROXY_PORT = 3128
PROXY_LOGIN = "operator:proxy-password"
DNS_PORT = 53
DNS_TYPE_A = 1


@dataclass
class Connection:
    host: str
    port: int
    peer: str
    received: bytearray = field(default_factory=bytearray)  # after TLS
    closed: bool = False
    reader: asyncio.StreamReader = field(default=None, repr=False)
    writer: asyncio.StreamWriter = field(default=None, repr=False)

    async def read(self):
        data = await self.reader.read(1 << 18)
        self.received += data
        return data

    async def write(self, data):
        self.writer.write(data)
        await self.writer.drain()

    def drop(self, reset=False):
        """Ends the connection with no farewell from HTTP or TLS."""
        if reset:
            linger = struct.pack("ii", 1, 0)
            self.writer.get_extra_info("socket").setsockopt(
                socket.SOL_SOCKET, socket.SO_LINGER, linger
            )
        self.writer.transport.abort()


class Feed:
    """A reply's body that the test writes while the client reads."""

    def __init__(self):
        self._pieces = queue.SimpleQueue()

    def __iter__(self):
        while (piece := self._pieces.get()) is not None:
            if isinstance(piece, Crash):
                raise piece
            yield piece

    def send(self, data):
        self._pieces.put(data)

    def end(self):
        self._pieces.put(None)

    def crash(self, reset=False):
        self._pieces.put(Crash(reset))


class Resolver(asyncio.DatagramProtocol):
    def __init__(self, world):
        self.world = world

    def connection_made(self, transport):
        self.transport = transport

    def datagram_received(self, query, peer):
        labels, at = [], 12
        while size := query[at]:
            labels.append(query[at + 1 : at + 1 + size].decode("latin-1"))
            at += 1 + size
        name, (kind,) = ".".join(labels).lower(), struct.unpack_from("!H", query, at + 1)
        self.world.queries.append((name, kind))
        record = b""
        if name in ADDRESSES and kind == DNS_TYPE_A:
            record = struct.pack("!HHHIH", 0xC00C, kind, 1, 0, 4)
            record += socket.inet_aton(ADDRESSES[name])
        flags = 0x8180 if name in ADDRESSES else 0x8183
        head = query[:2] + struct.pack("!5H", flags, 1, bool(record), 0, 0)
        self.transport.sendto(head + query[12 : at + 5] + record, peer)


class World:
    """
    A path in `routes` gets its Reply, or its function's, on every host. Otherwise the git, pip and
    npm hosts do their jobs, and the others answer "HOST PATH".
    """

    def __init__(self, folder):
        self.authority = trustme.CA(organization_name="The lab")
        self.git = GitHost(folder / "git")
        self._sites = {
            "git.test": self.git,
            "pip.test": pip_index(),
            "npm.test": npm_registry("https://npm.test"),
        }
        self._contexts = {name: self._tls_context(name) for name in ADDRESSES}
        self._feeds = []
        self._tasks = set()
        self.reset()

    def reset(self):
        for feed in self._feeds:
            feed.end()
        self._feeds = []
        self.routes = {}
        self.faults = []  # the lab's own, which could otherwise pass for a refusal
        self.queries = []  # (name, type)
        self.connections = []
        self.requests = []
        self.tunnels = []  # what the upstream proxy was asked to connect to

    def feed(self):
        self._feeds.append(Feed())
        return self._feeds[-1]

    def connections_to(self, host):
        return [connection for connection in self.connections if connection.host == host]

    def bytes_to(self, host):
        return b"".join(connection.received for connection in self.connections_to(host))

    def requests_to(self, host):
        return [request for request in self.requests if request.host == host]

    @property
    def names_asked(self):
        return {name for name, _ in self.queries}

    def renew_certificate(self, name):
        """Gives the host one that was not valid until now."""
        self._contexts[name] = self._tls_context(name, datetime.datetime.now(datetime.UTC))

    def _tls_context(self, name, not_before=None):
        if name == "expired.test":
            last_day = datetime.datetime(2020, 1, 1, tzinfo=datetime.UTC)
            certificate = self.authority.issue_cert(name, not_after=last_day)
        elif name == "misnamed.test":
            certificate = self.authority.issue_cert("someone-else.test")
        elif name == "unsigned.test":
            certificate = trustme.CA().issue_cert(name)
        else:
            certificate = self.authority.issue_cert(name, ADDRESSES[name], not_before=not_before)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        certificate.configure_cert(context)
        context.set_alpn_protocols(PROTOCOLS.get(name, ["h2", "http/1.1"]))
        return context

    @contextlib.contextmanager
    def running(self, namespace):
        ready = queue.SimpleQueue()
        thread = threading.Thread(target=lambda: asyncio.run(self._run(ready)), daemon=True)
        with namespace.entered():
            thread.start()
        loop, stop = ready.get(timeout=60)
        try:
            yield
        finally:
            self.reset()
            loop.call_soon_threadsafe(stop.set)
            thread.join()

    async def _run(self, ready):
        loop, stop = asyncio.get_running_loop(), asyncio.Event()
        loop.set_exception_handler(lambda _, fault: self.faults.append(fault))
        services = dict.fromkeys(HTTP_PORTS + HTTPS_PORTS, self._serve_web)
        services |= {ECHO_PORT: self._echo, BANNER_PORT: self._greet, PROXY_PORT: self._tunnel}
        for port, service in services.items():
            self._spawn(self._accept(socket.create_server(("", port)), service))
        resolver, _ = await loop.create_datagram_endpoint(
            lambda: Resolver(self), (SERVICE_ADDRESS, DNS_PORT)
        )
        ready.put((loop, stop))
        await stop.wait()
        resolver.close()

    def _spawn(self, coroutine):
        task = asyncio.create_task(coroutine)
        self._tasks.add(task)
        task.add_done_callback(self._reap)

    def _reap(self, task):
        self._tasks.discard(task)
        if not task.cancelled() and task.exception():
            self.faults.append(task.exception())

    async def _accept(self, listener, service):
        with listener:
            listener.setblocking(False)
            while True:
                accepted, (peer, _) = await asyncio.get_running_loop().sock_accept(listener)
                accepted.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                address, port = accepted.getsockname()
                connection = Connection(NAMES.get(address, address), port, peer)
                self.connections.append(connection)
                self._spawn(self._serve(accepted, connection, service))

    async def _serve(self, accepted, connection, service):
        loop = asyncio.get_running_loop()
        context = self._contexts[connection.host] if connection.port in HTTPS_PORTS else None
        reader = connection.reader = asyncio.StreamReader()
        try:
            transport, protocol = await loop.connect_accepted_socket(
                lambda: asyncio.StreamReaderProtocol(reader), accepted, ssl=context
            )
            connection.writer = asyncio.StreamWriter(transport, protocol, reader, loop)
            await service(connection)
        except Crash as crash:
            connection.drop(*crash.args)
        except (OSError, asyncio.IncompleteReadError):
            pass  # clients are cut off on purpose
        finally:
            connection.closed = True
            if connection.writer:
                connection.writer.close()

    async def _serve_web(self, connection):
        tls = connection.writer.get_extra_info("ssl_object")
        if tls and tls.selected_alpn_protocol() == "h2":
            await Http2(connection, self._answer).serve()
        elif connection.host != "http2.test":
            await serve_http1(connection, self._answer)

    async def _answer(self, request):
        self.requests.append(request)
        default = Reply(f"{request.host} {request.path}".encode())
        route = self.routes.get(request.path) or self._sites.get(request.host, default)
        return route if isinstance(route, Reply) else await asyncio.to_thread(route, request)

    async def _echo(self, connection):
        while data := await connection.read():
            await connection.write(data)

    async def _greet(self, connection):
        await connection.write(BANNER)
        await self._echo(connection)

    async def _tunnel(self, connection):
        first, *fields = (await connection.reader.readuntil(b"\r\n\r\n")).decode().split("\r\n")
        method, target, _ = first.split()
        self.tunnels.append(target)
        headers = {key.lower(): value for key, _, value in (f.partition(": ") for f in fields)}
        login = f"Basic {base64.b64encode(PROXY_LOGIN.encode()).decode()}"
        if method != "CONNECT" or headers.get("proxy-authorization") != login:
            await connection.write(b"HTTP/1.1 407 Who Are You\r\nContent-Length: 0\r\n\r\n")
            return
        host, _, port = target.rpartition(":")
        address = host if host in NAMES else ADDRESSES[host]
        reader, writer = await asyncio.open_connection(address, int(port))
        with contextlib.closing(writer):
            await connection.write(b"HTTP/1.1 200 Connected\r\n\r\n")
            await asyncio.gather(_copy(connection.reader, writer), _copy(reader, connection.writer))


async def _copy(reader, writer):
    while data := await reader.read(1 << 16):
        writer.write(data)
        await writer.drain()
    writer.write_eof()
