"""What clients do in a sandbox. Each chore checks what it gets."""

import io
import json
import tarfile
import uuid
import zlib

from test_websocket import open_socket, output, send, send_input

from support import Api, new_key, output_of
from support.envd import Envd
from support.files import MIB, Files, archive
from support.lab_guest import Guest
from support.lab_http import Reply
from support.lab_policy import credential, policy
from support.lab_world import ECHO_PORT
from support.ports import PORT, Site, change_port, start_server

# So that a command whose client was cut off does not stay.
BOUNDED = {"timeout": "5m"}
CURL_TOO_LARGE = 63
# A policy allows one of these at a time.
SPARE_HOSTS = ("a.api.test", "xapi.test")
ROUTES = {
    "/large": Reply(bytes(2 * MIB)),
    "/mirror": lambda request: Reply(f"<{request.header('authorization')}>".encode()),
}


def usual_policy(secret, spare_host=SPARE_HOSTS[0]):
    """api.test is intercepted and gets the secret; cdn.test and db.test are passed through."""
    hosts = ["api.test", "cdn.test", spare_host, {"domain": "db.test", "ports": [ECHO_PORT]}]
    return policy(*hosts, exempt=["cdn.test"], credentials=[credential(secret, "api.test")])


def furnish(guest):
    start_server(guest)
    change_port(guest, "open", visibility="public")


class ImpatientApi(Api):
    """Hangs up on whatever takes long, and notes the server's own faults."""

    SECONDS = 3

    def __init__(self, api, faults):
        super().__init__(api.url, api.data_url, api.token)
        self.faults = faults

    def connect(self, address):
        connection = super().connect(address)
        connection.timeout = self.SECONDS
        return connection

    def request(self, method, path, body=None, **options):
        answer = super().request(method, path, body, **options)
        if answer.status == 500:
            self.faults.append((method, path, answer.body))
        return answer


class Chores:
    """Different chores may run side by side. Each takes a random generator of its own."""

    def __init__(self, guest, world, secret):
        self.guest, self.world, self.secret = guest, world, secret
        self.api = guest.api
        self.files = Files(guest)
        self.patience = self.api.connect("unused").timeout
        # What may be found: the last that was acknowledged, and any that was cut off since.
        self.contents = {}
        self.spare_hosts = {SPARE_HOSTS[0]}

    @property
    def local(self):
        return [
            self.run_a_command,
            self.stream_a_command,
            self.abandon_a_stream,
            self.talk_by_websocket,
            self.abandon_a_terminal,
            self.watch_a_folder,
            self.transfer_a_file,
            self.transfer_an_archive,
            self.abandon_transfers,
            self.use_a_port,
            self.tunnel_to_a_port,
            self.use_envd,
            self.look_around,
        ]

    @property
    def outbound(self):
        return [self.pass_through, self.send_a_secret, self.abandon_downloads, self.change_policy]

    def assert_nothing_lost(self):
        for path, possible in self.contents.items():
            answer = self.files.get(path)
            assert answer.status in (200, 404), answer.body
            found = zlib.crc32(answer.body) if answer.status == 200 else None
            assert found in possible, path
            self.contents[path] = {found}
        (reached,) = self.guest.reaches(*(f"http://{host}/" for host in SPARE_HOSTS))
        assert reached.split("/")[2] in self.spare_hosts

    def _store(self, path, data, write):
        self.contents.setdefault(path, {None}).add(zlib.crc32(data))
        write(path, data).expect(200)
        self.contents[path] = {zlib.crc32(data)}

    def _frames_until(self, socket, kind):
        frames = []
        while not frames or frames[-1]["type"] != kind:
            frames.append(json.loads(socket.recv(self.patience)))
        return frames

    def run_a_command(self, draw):
        text = draw.randbytes(draw.randrange(100_000)).hex()
        result = self.guest.exec("sh", "-c", "cat; echo no >&2; exit 3", input=text, **BOUNDED)
        assert (result.exit_code, result.stdout, result.stderr) == (3, text.encode(), b"no\n")
        assert self.api.post(f"{self.guest.path}/exec", {"command": ["absent"]}).status == 404

    def stream_a_command(self, draw):
        count = draw.randrange(1, 30_000)
        events = self.guest.command("seq", str(count), **BOUNDED).attach().rest()
        assert output_of(events).split() == [b"%d" % (number + 1) for number in range(count)]

    def abandon_a_stream(self, draw):
        command = self.guest.command("sh", "-c", "head -c 1M /dev/zero; sleep 300", **BOUNDED)
        with command.attach() as first, command.attach() as second:
            first.until("stdout")
            second.until("process_started")
            if draw.random() < 0.5:
                command.revoke()
        command.kill()

    def talk_by_websocket(self, draw):
        data = draw.randbytes(draw.randrange(1, 200_000))
        with open_socket(
            self.guest.command("cat", stdin=True, **BOUNDED), max_queue=None
        ) as socket:
            send_input(socket, 1, data)
            send(socket, "close_stdin", seq=2)
            assert output(self._frames_until(socket, "closed")) == data

    def abandon_a_terminal(self, _):
        terminal = self.guest.command("sh", pty={"cols": 80, "rows": 24}, **BOUNDED)
        with open_socket(terminal) as socket:
            send(socket, "resize", cols=100, rows=30)
            self._frames_until(socket, "stdout")
            socket.close_socket()
        terminal.kill()

    def watch_a_folder(self, _):
        folder = f"/dev/shm/{new_key()}"
        self.files.call("mkdir", path=folder).expect(200)
        with self.guest.session("file-watch", path=folder).attach() as events:
            events.until("attached")
            self.files.write(f"{folder}/new", b"new")
            assert events.until("file_event")[-1]["path"] == f"{folder}/new"
        self.files.call("remove", path=folder, recursive=True).expect(200)

    def transfer_a_file(self, draw):
        path, data = f"/var/tmp/file-{draw.randrange(4)}", draw.randbytes(draw.randrange(2 * MIB))
        self._store(path, data, self.files.put)
        assert self.files.get(path).body == data

    def transfer_an_archive(self, draw):
        members = {name: draw.randbytes(draw.randrange(50_000)) for name in "abc"}
        packed = archive(*members.items(), mode=draw.choice(["w", "w:gz"]))
        self.files.put("/var/tmp/tree", packed, "archive").expect(200)
        with tarfile.open(
            fileobj=io.BytesIO(self.files.get("/var/tmp/tree", "archive").body)
        ) as tar:
            assert {name: tar.extractfile(f"./{name}").read() for name in members} == members

    def abandon_transfers(self, draw):
        self._store("/var/tmp/untouched", draw.randbytes(100), self.files.put)
        with self.files.uploading("/var/tmp/untouched") as upload:
            upload.send(bytes(draw.randrange(1, MIB)))
        with self.files.downloading("/usr/bin/python3") as response:
            assert response.read(4) == b"\x7fELF"

    def use_a_port(self, draw):
        site, data = Site(self.guest), draw.randbytes(draw.randrange(300_000))
        assert site.request("POST", "/digest", data).body == b"%d %d" % (
            len(data),
            zlib.crc32(data),
        )
        with site.begin("GET", "/blocks/100") as response:
            assert response.read(3) == b"\0\1\2"
        assert Site(self.guest, PORT + 1).get().status >= 400

    def tunnel_to_a_port(self, _):
        with open_socket(self.guest.session("port", port=PORT, protocol="tcp")) as socket:
            self._frames_until(socket, "attached")
            socket.send(b"GET /note/none HTTP/1.1\r\n\r\n")
            assert socket.recv(self.patience).startswith(b"HTTP/1.1 200")

    def use_envd(self, draw):
        compact = uuid.UUID(self.guest.id.removeprefix("sbx_")).hex
        envd = Envd(self.api, self.api.get(f"/sandboxes/{compact}").expect(200))
        data = draw.randbytes(draw.randrange(100_000))
        self._store("/var/tmp/by-envd", data, envd.write)
        assert envd.start("cat /var/tmp/by-envd").finish()[0] == envd.read("/var/tmp/by-envd").body
        with envd.stream("filesystem.Filesystem/WatchDir", {"path": "/etc"}) as watch:
            assert next(watch) == {"start": {}}
        with envd.start("sleep 300") as abandoned:
            process = {"process": {"pid": abandoned.pid()}, "signal": "SIGNAL_SIGKILL"}
        envd.call("process.Process/SendSignal", process).expect(200)

    def look_around(self, _):
        for route in ("stats", "processes", "sessions", "ports", "network-log", "network-policy"):
            self.api.get(f"{self.guest.path}/{route}").expect(200)
        self.api.get("/v2/sandboxes").expect(200)
        self.api.get(self.guest.path, token="unknown").expect_error(401, "unauthorized")
        with (
            self.guest.lifecycle_events(),
            self.api.stream("GET", f"{self.guest.path}/metrics-stream") as metrics,
        ):
            assert metrics.status == 200

    def pass_through(self, _):
        urls = ["https://cdn.test/large", "http://cdn.test/"]
        assert self.guest.reaches(*urls, "https://x.other.test/") == urls
        assert self.guest.talk("db.test", ECHO_PORT) == ["hello"]

    def send_a_secret(self, _):
        for version in ("--http1.1", "--http2"):
            target = f"/mirror?{new_key()}"
            assert (
                self.secret.value not in self.guest.curl(version, f"https://api.test{target}").text
            )
            (request,) = (each for each in self.world.requests if each.target == target)
            assert request.header("authorization") == f"Bearer {self.secret.value}"

    def abandon_downloads(self, draw):
        version = draw.choice(["--http1.1", "--http2"])
        for host in ("api.test", "cdn.test"):
            fetched = self.guest.curl(version, "--max-filesize", "1000", f"https://{host}/large")
            assert fetched.exit_code == CURL_TOO_LARGE, fetched

    def allow_spare(self, host):
        self.spare_hosts.add(host)
        self.guest.set_policy(usual_policy(self.secret, host))
        self.spare_hosts = {host}

    def change_policy(self, draw):
        host = draw.choice(SPARE_HOSTS)
        self.allow_spare(host)
        urls = [f"https://{name}/" for name in SPARE_HOSTS]
        assert self.guest.reaches(*urls) == [f"https://{host}/"]


VISITOR = {"visitor": "yes"}


def visit(lab):
    """A short life through the native API, with a secret of its own that changes."""
    secret = lab.secret()
    guest = lab.create(metadata=VISITOR, network_policy=usual_policy(secret))
    lab.rotate(secret)
    Chores(guest, lab.world, secret).send_a_secret(None)
    guest.delete()
    assert lab.api.delete(f"/v1/credential-references/{secret.id}").status == 204


def visit_by_e2b(lab):
    """A short life through E2B's API, behind a gateway that intercepts nothing."""
    envd = Envd.create(
        lab.api, metadata=VISITOR, network={"allowOut": ["cdn.test"], "denyOut": ["0.0.0.0/0"]}
    )
    path, mark = f"/sandboxes/{envd.id}", new_key().encode()
    envd.write("/dev/shm/mark", mark).expect(200)
    assert lab.api.post(f"{path}/pause").status == 204
    lab.api.post(f"{path}/connect", {"timeout": 3600}).expect(201)
    assert envd.read("/dev/shm/mark").body == mark
    assert Guest(lab.api, envd.sandbox.id).curl("http://cdn.test/", trust=None).text == "cdn.test /"
    assert lab.api.delete(path).status == 204


VISITS = (visit, visit_by_e2b)
