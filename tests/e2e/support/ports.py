"""Servers in a guest, and requests to them through the data plane."""

import contextlib
from pathlib import Path
from urllib.parse import urlsplit

SERVER = (Path(__file__).parents[1] / "guest" / "port_server.py").read_text()
PORT = 8000


def start_server(sandbox, *addresses):
    """Runs guest/port_server.py, by default on the guest's loopback alone."""
    arguments = " ".join(addresses or [f"127.0.0.1:{PORT}"])
    script = f'python3 -IS -c "$SERVER" {arguments} >/tmp/server.log 2>&1 || cat /tmp/server.log'
    assert sandbox.sh(script, env={"SERVER": SERVER}) == ""


def change_port(sandbox, action, port=PORT, **fields):
    """The exposure after "open" or "close"."""
    answer = sandbox.api.post(f"{sandbox.path}/ports/{port}/{action}", fields or None, key=True)
    return answer.expect(200)["exposure"]


def label_of(sandbox):
    return sandbox.id.removeprefix("sbx_").replace("-", "")


class Site:
    """A port, named in the Host of requests that go straight to the data plane's address."""

    def __init__(self, sandbox, port=PORT, domain="localhost"):
        self.sandbox = sandbox
        self.api = sandbox.api
        self.address = urlsplit(self.api.data_url)
        self.host = f"{port}-{label_of(sandbox)}.{domain}:{self.address.port}"

    def request(self, method, path, body=None, headers=None):
        headers = {"Host": self.host} | (headers or {})
        options = {"origin": self.api.data_url, "token": None, "headers": headers}
        return self.api.request(method, path, body, **options)

    def get(self, path="/", headers=None):
        return self.request("GET", path, headers=headers)

    def note(self, name):
        return self.get(f"/note/{name}").body

    def connect(self):
        return contextlib.closing(self.api.connect(self.address.netloc))

    @contextlib.contextmanager
    def begin(self, method, path, body=None, headers=None):
        """The response, with its body unread."""
        with self.connect() as connection:
            connection.request(method, path, body, {"Host": self.host} | (headers or {}))
            with connection.getresponse() as response:
                yield response

    @contextlib.contextmanager
    def send(self, first_line, *lines):
        """The socket on which this head was sent."""
        with self.connect() as connection:
            connection.send(
                "\r\n".join([first_line, f"Host: {self.host}", *lines, "", ""]).encode()
            )
            yield connection.sock

    @contextlib.contextmanager
    def hold(self, name="", headers=None):
        """A response that has begun, and that only the end of its connection would end."""
        start = b"HTTP/1.0 200 OK\r\n\r\nfirst"
        with self.begin("POST", f"/say/hold/{name}", start, headers) as response:
            assert response.read(5) == b"first"
            yield response


def head_seen(text):
    """From the head that the server sent back: its first line, and its headers in lower case."""
    first, *lines = text.splitlines()
    headers = {name.lower(): value for name, value in (line.split(": ", 1) for line in lines)}
    assert len(headers) == len(lines), lines
    return first, headers


def assert_refused(answer, status, phrase):
    error = answer.expect(status)
    assert (sorted(error), error["code"]) == (["code", "message", "sandboxId"], status)
    assert phrase in error["message"], error
