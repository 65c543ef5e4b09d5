"""The file routes of one sandbox."""

import base64
import contextlib
import http.client
import io
import tarfile
from urllib.parse import urlencode, urlsplit

from .client import Response, new_key
from .waiting import wait_until

MIB = 1 << 20
DRAFT_PREFIX = ".airlock-upload-"
KEYED = {"write", "write_batch", "mkdir", "remove", "rename"}


def encoded(data):
    return base64.b64encode(data).decode()


def assert_invalid(answer, words, field=None):
    assert words in answer.expect_error(400, "invalid_request")["message"]
    assert answer.details.get("field") == field


def archive(*members, mode="w"):
    """A tar of (name, contents) or (name, {TarInfo attributes})."""
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode=mode) as tar:
        for name, what in members:
            info = tarfile.TarInfo(name)
            attributes = {"data": what} if isinstance(what, bytes) else dict(what)
            data = attributes.pop("data", b"")
            info.size = len(data)
            for key, value in attributes.items():
                setattr(info, key, value)
            tar.addfile(info, io.BytesIO(data))
    return out.getvalue()


class Upload:
    """A chunked PUT that the test feeds."""

    def __init__(self, connection):
        self.connection = connection

    def send(self, data):
        self.connection.send(b"%x\r\n%b\r\n" % (len(data), data))

    def finish(self):
        """The Response, even if the server has given it early."""
        with contextlib.suppress(ConnectionError):
            self.send(b"")
        answer = self.connection.getresponse()
        return Response(answer.status, answer.headers, answer.read())


class Files:
    def __init__(self, sandbox):
        self.sandbox = sandbox
        self.api = sandbox.api

    def call(self, verb, key=True, **fields):
        """The Response of files:VERB."""
        path = f"{self.sandbox.path}/files:{verb}"
        return self.api.post(path, fields, key=key if verb in KEYED else None)

    def try_write(self, path, data, **fields):
        return self.call("write", path=path, data_base64=encoded(data), **fields)

    def write(self, path, data, **fields):
        assert self.try_write(path, data, **fields).expect(200) == {"bytes_written": len(data)}

    def read(self, path, length=1 << 24, **fields):
        answer = self.call("read", path=path, length=length, **fields)
        assert answer.status == 200, answer.body
        return answer.body

    def stat(self, path, **fields):
        return self.call("stat", path=path, **fields).expect(200)["entry"]

    def entries(self, path, **fields):
        return self.call("list", path=path, **fields).expect(200)["entries"]

    def names(self, path, **fields):
        return [entry["name"] for entry in self.entries(path, **fields)]

    def route(self, path, kind="content", **query):
        return f"{self.sandbox.path}/files/{kind}?{urlencode({'path': path} | query)}"

    def get(self, path, kind="content", method="GET", headers=None, **query):
        return self.api.request(method, self.route(path, kind, **query), headers=headers)

    def put(self, path, data, kind="content", headers=None, **query):
        return self.api.request("PUT", self.route(path, kind, **query), data, headers=headers)

    @contextlib.contextmanager
    def _connection(self, method, route, headers):
        with contextlib.closing(self.api.connect(urlsplit(self.api.url).netloc)) as connection:
            connection.putrequest(method, route)
            for name, value in (headers | {"Authorization": f"Bearer {self.api.token}"}).items():
                connection.putheader(name, value)
            connection.endheaders()
            yield connection

    @contextlib.contextmanager
    def uploading(self, path, kind="content", **query):
        """Leaving it without a finish drops the connection."""
        route = self.route(path, kind, **query)
        with self._connection("PUT", route, {"Transfer-Encoding": "chunked"}) as connection:
            yield Upload(connection)

    @contextlib.contextmanager
    def downloading(self, path, kind="content"):
        with (
            self._connection("GET", self.route(path, kind), {}) as connection,
            connection.getresponse() as response,
        ):
            assert response.status == http.client.OK, response.read()
            yield response

    def await_draft(self, folder):
        """Until an upload has written something there."""

        def begun(entry):
            return entry["name"].startswith(DRAFT_PREFIX) and entry["size_bytes"]

        wait_until(lambda: any(map(begun, self.entries(folder))), "the upload to begin")

    def await_only(self, folder, *names):
        wait_until(lambda: self.names(folder) == list(names), f"{folder} to hold only {names}")

    def scratch_folder(self):
        """For a fixture to yield from."""
        path = f"/tmp/files-{new_key()}"
        self.call("mkdir", path=path).expect(200)
        yield path
        self.call("remove", path=path, recursive=True, user="root").expect(200)
