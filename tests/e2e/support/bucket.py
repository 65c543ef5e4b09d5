"""Members of a cluster that have files and no VMs, and a bad road between them and the bucket."""

import contextlib
import dataclasses
import hashlib
import http.client
import http.server
import json
import os
import signal
import ssl
import subprocess
import threading
import uuid

from .relay import dial_loopback
from .server import AIRLOCK
from .waiting import guard

DRIVER = AIRLOCK.parent / "tests" / "bucket_driver"
# As in src/base/error.h.
NOT_FOUND, NO_SPACE, PRECONDITION, CANCELED, UNUSABLE, UNAVAILABLE = 2, 7, 8, 10, 15, 16
MIB = 1 << 20


def new_machine_id():
    return f"vm_{uuid.uuid4()}"


def contents(path):
    """A file's size and its pages that are not zeros, whatever its holes."""
    pages, end = {}, 0
    with path.open("rb", buffering=0) as file, contextlib.suppress(OSError):
        while True:
            start = file.seek(end, os.SEEK_DATA)
            end = file.seek(start, os.SEEK_HOLE)
            for at in range(start, end, 4096):
                if (page := os.pread(file.fileno(), 4096, at)).strip(b"\0"):
                    pages[at] = hashlib.sha256(page).digest()
    return path.stat().st_size, pages


def write_sparse(path, size, runs):
    with path.open("wb") as file:
        for offset, data in runs.items():
            file.seek(offset)
            file.write(data)
        file.truncate(size)
    return path


class Driver:
    """Runs tests/cluster/bucket_driver.c in a data folder. Keywords are further variables."""

    def __init__(self, network, folder, variables):
        self.network, self.folder, self.variables = network, folder, variables
        for name in ("blobs", "machines"):
            (folder / name).mkdir(parents=True)

    @contextlib.contextmanager
    def started(self, *words, **variables):
        with self.network.entered():
            process = subprocess.Popen(
                [DRIVER, *map(str, words)],
                cwd=self.folder,
                env=os.environ | self.variables | variables,
                stdout=subprocess.PIPE,
                text=True,
            )
        with process:
            try:
                yield process
            finally:
                process.kill()

    def _finish(self, status, *words, **variables):
        with self.started(*words, **variables) as process:
            printed = process.communicate(timeout=guard(60))[0].strip()
        assert process.returncode == status, printed
        return printed

    def __call__(self, *words, **variables):
        return self._finish(0, *words, **variables)

    def fails(self, kind, *words, **variables):
        number, _, text = self._finish(2, *words, **variables).partition(" ")
        assert int(number) == kind, text
        return text

    def dies_at(self, point, *words):
        (faults := self.folder / "faults").mkdir(exist_ok=True)
        (faults / "passed").unlink(missing_ok=True)
        (faults / "armed").write_text(f"{point} 1")
        self._finish(-signal.SIGKILL, *words, AIRLOCK_FAULTS=str(faults))

    def names_in(self, folder):
        return {path.name for path in (self.folder / folder).iterdir()}

    def add_blob(self, data):
        digest = hashlib.sha256(data).hexdigest()
        (self.folder / "blobs" / digest).write_bytes(data)
        return digest

    def add_machine(self, base_id=None, **blobs):
        """A suspended one if it has a base, whose memory follows from its id."""
        folder = self.folder / "machines" / new_machine_id()
        folder.mkdir()
        write_sparse(folder / "disk", 128 << 30, {0: os.urandom(9000), 5 << 30: b"far"})
        (folder / "decisions").write_bytes(os.urandom(100))
        texts = ["kernel", "initramfs", "runtime", "vmm_version", "snapshot_format", "cpu"]
        manifest = {name: f"its {name}" for name in [*texts, "cpu_features", "host_kernel"]}
        manifest |= {"format": 1, "vcpus": 1, "memory_mib": 256, "disk_mib": 1, **blobs}
        if blobs:
            (folder / "manifest.json").write_text(json.dumps(manifest | {"base_id": base_id or ""}))
        if base_id:
            write_sparse(folder / "memory", 256 * MIB, {MIB: base_id.encode()})
            (folder / "snapshot").write_bytes(os.urandom(5000))
            (folder / "unflushed").touch()
        return folder.name

    def files_of(self, machine):
        return {
            path.name: contents(path) for path in (self.folder / "machines" / machine).iterdir()
        }


@dataclasses.dataclass
class Message:
    """A request, with `status` 0, or its answer. `cut_at` ends an answer's connection early."""

    method: str
    path: str
    headers: dict
    body: bytes
    status: int = 0
    cut_at: int | None = None


def refusal(status, code):
    return Message("", "", {}, f"<Error><Code>{code}</Code></Error>".encode(), status)


class _Carrier(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def carry(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Message(self.command, self.path, headers, body)
        self.server.seen.append(request)
        answer = self.server.meddle(request)
        self.close_connection = answer is None or answer.cut_at is not None
        if answer:
            self.send_response_only(answer.status)
            for name, value in ({"content-length": len(answer.body)} | answer.headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(answer.body[: answer.cut_at])

    do_GET = do_PUT = do_POST = do_HEAD = do_DELETE = carry


class Road(http.server.ThreadingHTTPServer):
    """Leads to an S3 server. Replace `meddle`, which gives the answer, or None to hang up."""

    def __init__(self, s3, certificate=None):
        with s3.network.entered():
            super().__init__(("127.0.0.1", 0), _Carrier)
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            certificate.configure_cert(context)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        self.s3, self.seen, self.meddle = s3, [], self.forward
        self.endpoint = f"{'https' if certificate else 'http'}://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def forward(self, request):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1")) as connection:
            connection.sock = dial_loopback(self.s3.network.fd, self.s3.port)
            connection.request(request.method, request.path, request.body, request.headers)
            answer = connection.getresponse()
            kept = {name: answer.headers[name] for name in ("etag", "content-range")}
            kept = {name: value for name, value in kept.items() if value}
            return Message(request.method, request.path, kept, answer.read(), answer.status)

    def count(self, method, part=""):
        return sum(seen.method == method and part in seen.path for seen in self.seen)

    def close(self):
        self.shutdown()
        self.server_close()
