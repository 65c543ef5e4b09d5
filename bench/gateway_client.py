"""The clients of the gateway's benchmark: wrk for load, and one that checks and times answers."""

import contextlib
import http.client
import json
import socket
import ssl
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from gateway_origin import REFUSED, SMALL_BODY
from gateway_tools import run

PATIENCE_S = 60
ONCE = "/once"
CIPHER = ("TLS_AES_256_GCM_SHA384", "TLSv1.3", 256)
# No resolver is asked for the name, and the totals are printed as JSON.
WRK_SCRIPT = """
wrk.resolve = function(host, port) wrk.addrs = wrk.lookup(os.getenv("ADDRESS"), port) end
function done(all)
    local errors = all.errors
    print(string.format('{"seconds": %f, "answers": %d, "size": %d, "failures": %d}',
        all.duration / 1e6, all.requests, all.bytes,
        errors.connect + errors.read + errors.write + errors.status + errors.timeout))
end"""


def connections_opened() -> int:
    """By all in the calling thread's network."""
    lines = Path("/proc/thread-self/net/snmp").read_text().splitlines()
    names, counts = (line.split() for line in lines if line.startswith("Tcp:"))
    return int(counts[names.index("ActiveOpens")])


@dataclass
class Load:
    seconds: float
    answers: int
    size: int
    failures: int


@dataclass
class Client:
    """Use it from the network that `address` is in."""

    address: str
    host: str
    trust: ssl.SSLContext
    folder: Path

    def load(self, path: str, connections: int, threads: int, seconds: int) -> Load:
        script = self.folder / "wrk.lua"
        script.write_text(WRK_SCRIPT)
        options = f"-c {connections} -t {min(threads, connections)} -d {seconds} -T {PATIENCE_S}"
        command = ["env", f"ADDRESS={self.address}", "wrk", *options.split(), "-s", str(script)]
        command += [f"https://{self.host}:443{path}", "-H", f"Host: {self.host}"]
        # HAProxy and nginx would keep the client's connection after the origin has closed.
        if path == ONCE:
            command += ["-H", "Connection: close"]
        before = connections_opened()
        printed = run(*command)
        load = Load(**json.loads(printed.splitlines()[-1]))
        if load.failures or not load.size:
            raise RuntimeError(f"the load on {self.address} failed:\n{printed}")
        if path == ONCE and connections_opened() - before < load.answers:
            raise RuntimeError(f"{self.address} gave several answers on one connection")
        return load

    @contextlib.contextmanager
    def connected(self, host: str) -> Iterator[http.client.HTTPConnection]:
        with socket.create_connection((self.address, 443), PATIENCE_S) as bare:
            bare.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            with self.trust.wrap_socket(bare, server_hostname=host) as secured:
                if secured.cipher() != CIPHER:
                    raise RuntimeError(f"{self.address} chose {secured.cipher()}")
                connection = http.client.HTTPConnection(host)
                connection.sock = secured
                yield connection

    def get(self, connection: http.client.HTTPConnection, path: str) -> bytes:
        connection.request("GET", path)
        with connection.getresponse() as response:
            if response.status != 200:
                raise PermissionError(f"{self.address} answered {path} with {response.status}")
            return response.read()

    def check(self, large: bytes) -> None:
        """That the proxy does its job. The origin answers only with the right credential."""
        with self.connected(self.host) as connection:
            bodies = [self.get(connection, path) for path in ("/small", "/large")]
        if bodies != [SMALL_BODY, large]:
            raise RuntimeError(f"{self.address} changed a body")
        try:
            with self.connected(REFUSED) as connection:
                self.get(connection, "/small")
        except (PermissionError, ConnectionError, ssl.SSLError):
            return
        raise RuntimeError(f"{self.address} let {REFUSED} pass")

    def time_connections(self, count: int) -> list[float]:
        """From before each connection to the end of its one answer."""
        times = []
        for _ in range(count):
            started = time.perf_counter()
            with self.connected(self.host) as connection:
                self.get(connection, ONCE)
                times.append(time.perf_counter() - started)
        return times

    def time_requests(self, count: int) -> list[float]:
        """On a connection that is open, and has had an answer."""
        times = []
        with self.connected(self.host) as connection:
            for _ in range(count + 1):
                started = time.perf_counter()
                self.get(connection, "/small")
                times.append(time.perf_counter() - started)
        return times[1:]
