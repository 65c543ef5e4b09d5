"""A raw client for a sandbox's envd: Connect calls in JSON, and plain requests."""

import base64
import hashlib
import json
import struct
import time
import uuid
from urllib.parse import urlencode

from .client import Sandbox

STREAM_TYPE = "application/connect+json"
KEEPALIVES = ({"keepalive": {}}, {"event": {"keepalive": {}}})


def envelope(message, flags=0):
    text = json.dumps(message).encode()
    return struct.pack(">BI", flags, len(text)) + text


def encoded(data):
    return base64.b64encode(data).decode()


class Stream:
    """Yields the messages of a reply. After the last, `end` is what the closing envelope held."""

    def __init__(self, connection, response):
        self.connection, self.response, self.end = connection, response, None
        self._idle = 0
        assert (response.status, response.headers["Content-Type"]) == (200, STREAM_TYPE)

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        self.response.close()
        self.connection.close()

    def __iter__(self):
        return self

    def __next__(self):
        start = time.monotonic()
        flags, size = struct.unpack(">BI", self.response.read(5))
        message = json.loads(self.response.read(size))
        # Keep-alives would stop the socket's own timeout from ever coming.
        self._idle = self._idle + time.monotonic() - start if message in KEEPALIVES else 0
        assert self._idle < self.connection.timeout, "gave up waiting for a message"
        if not flags:
            return message
        self.end = message
        assert (flags, self.response.read()) == (2, b"")
        raise StopIteration

    def pid(self):
        return next(self)["event"]["start"]["pid"]

    def output(self):
        """The next piece of stdout."""
        return base64.b64decode(next(self)["event"]["data"]["stdout"])

    def finish(self):
        """The rest of stdout, and the end event."""
        with self:
            *events, last = [message["event"] for message in self]
        assert self.end == {}
        pieces = [event["data"].get("stdout", "") for event in events if "data" in event]
        return b"".join(map(base64.b64decode, pieces)), last["end"]

    def error(self):
        with self:
            list(self)
        return self.end["error"]


class Envd:
    """Of a sandbox that E2B's API described, as in the answer to a create."""

    def __init__(self, api, described):
        self.api, self.id, self.token = api, described["sandboxID"], described["envdAccessToken"]
        self.sandbox = Sandbox(api, f"sbx_{uuid.UUID(self.id)}")

    @classmethod
    def create(cls, api, **fields):
        body = {"templateID": "base", "timeout": 3600} | fields
        made = api.post("/v2/sandboxes", body, token=None, headers={"X-API-Key": api.token})
        return cls(api, made.expect(201))

    def headers(self, changes):
        """A header that is None is left out."""
        usual = {
            "E2b-Sandbox-Id": self.id,
            "E2b-Sandbox-Port": "49983",
            "X-Access-Token": self.token,
        }
        return {name: value for name, value in (usual | (changes or {})).items() if value}

    def _options(self, headers):
        return {"origin": self.api.data_url, "token": None, "headers": self.headers(headers)}

    def request(self, method, path, body=None, headers=None):
        return self.api.request(method, path, body, **self._options(headers))

    def call(self, method, message, headers=None):
        return self.request("POST", f"/{method}", message, headers)

    def stream(self, method, *messages, headers=None):
        """A message may be bytes, to send as they are."""
        body = b"".join(each if isinstance(each, bytes) else envelope(each) for each in messages)
        options = self._options({"Content-Type": STREAM_TYPE} | (headers or {}))
        return Stream(*self.api._send("POST", f"/{method}", body, **options))

    def start(self, script, headers=None, **fields):
        process = {"cmd": "/bin/sh", "args": ["-c", script]}
        return self.stream("process.Process/Start", {"process": process} | fields, headers=headers)

    def read(self, path, headers=None):
        return self.request("GET", f"/files?{urlencode({'path': path})}", None, headers)

    def write(self, path, body, headers=None):
        """`path` may be None."""
        query = f"?{urlencode({'path': path})}" if path else ""
        headers = {"Content-Type": "application/octet-stream"} | (headers or {})
        return self.request("POST", f"/files{query}", body, headers)

    def signed(self, path, operation):
        """The path and query of a signed URL."""
        digest = hashlib.sha256(f"{path}:{operation}::{self.token}".encode()).digest()
        return "/files?" + urlencode({"path": path, "signature": f"v1_{encoded(digest)[:-1]}"})
