"""A small client for the native API. Each request has a connection of its own."""

import base64
import contextlib
import http.client
import json
import uuid
from dataclasses import dataclass
from urllib.parse import quote, urlsplit

from .events import EventStream
from .waiting import guard, wait_until

FINISHED_STATES = {"succeeded", "failed", "canceled", "expired"}
REQUEST_GUARD = 120


def new_key():
    return str(uuid.uuid4())


@dataclass
class Response:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def details(self):
        """A management error's details, as a dict."""
        return {item["key"]: item["value"] for item in self.json["details"]}

    def expect(self, status):
        """The JSON body, if the status is this one."""
        assert self.status == status, f"wanted {status}, got {self.status}: {self.body[:500]}"
        return self.json

    def expect_error(self, status, code):
        """Checks a flat management error, and returns it."""
        error = self.expect(status)
        assert error["code"] == code, error
        assert error["message"]
        assert isinstance(error["retryable"], bool)
        assert error["request_id"] == self.headers["x-request-id"]
        assert all(isinstance(value, str) for value in self.details.values())
        return error

    def expect_data_error(self, status, code):
        """Checks a nested data-plane error, and returns it."""
        error = self.expect(status)["error"]
        assert error["code"] == code, error
        assert error["message"]
        assert isinstance(error["retryable"], bool)
        return error


@dataclass
class Result:
    """What exec gave: `stdout` and `stderr` as bytes, and the whole answer as `json`."""

    exit_code: int
    status: str
    stdout: bytes
    stderr: bytes
    json: dict


class Api:
    def __init__(self, url, data_url, token):
        self.url = url
        self.data_url = data_url
        self.token = token

    def connect(self, address):
        return http.client.HTTPConnection(address, timeout=guard(REQUEST_GUARD))

    def _send(self, method, path, body=None, *, key=None, token=True, headers=None, origin=None):
        sent = {}
        if token:
            sent["Authorization"] = f"Bearer {self.token if token is True else token}"
        if key is not None:
            sent["Idempotency-Key"] = new_key() if key is True else key
        if body is not None:
            sent["Content-Type"] = "application/json"
            if not isinstance(body, bytes):
                body = json.dumps(body, ensure_ascii=False).encode()
        connection = self.connect(urlsplit(origin or self.url).netloc)
        try:
            connection.request(method, path, body, sent | (headers or {}))
            return connection, connection.getresponse()
        except BaseException:
            connection.close()
            raise

    def request(self, method, path, body=None, **options):
        """
        `body` is JSON, or bytes to send as they are. Options: `key` (an Idempotency-Key, or True
        for a new one), `token` (another bearer, or None), `headers`, `origin` (such as data_url).
        """
        connection, response = self._send(method, path, body, **options)
        try:
            return Response(response.status, response.headers, response.read())
        finally:
            connection.close()

    def stream(self, method, path, body=None, **options):
        """Like request, for an answer that must be an event stream."""
        connection, response = self._send(method, path, body, **options)
        stream = EventStream(connection, response)
        if response.headers.get_content_type() != "text/event-stream":
            with stream:
                raise AssertionError(f"no event stream: {response.status} {response.read()}")
        return stream

    def get(self, path, **options):
        return self.request("GET", path, **options)

    def post(self, path, body=None, **options):
        return self.request("POST", path, body, **options)

    def delete(self, path, **options):
        return self.request("DELETE", path, **options)

    def pages(self, path, limit=0):
        """Each page's items, following the cursors."""
        cursor, joint = "", "&" if "?" in path else "?"
        while cursor is not None:
            page = self.get(f"{path}{joint}limit={limit}{cursor}").expect(200)
            yield page["data"]
            cursor = page["next_cursor"] and f"&cursor={quote(page['next_cursor'])}"

    def items(self, path, limit=0):
        return [item for page in self.pages(path, limit) for item in page]

    def sandboxes(self):
        return self.items("/v1/sandboxes")

    def info(self):
        return self.get("/v1/info").expect(200)

    def await_full_pool(self):
        """The pool's counts, once it is full."""

        def full():
            pool = self.info()["pool"]
            return pool if pool["ready"] == pool["target"] else None

        return wait_until(full, "the pool to fill", REQUEST_GUARD)

    def finish(self, accepted):
        """Waits for the operation that an Accepted names, and returns it however it ended."""

        def finished():
            path = f"/v1/operations/{accepted['operation_id']}"
            operation = self.get(path, headers={"Prefer": "wait=10"}).expect(200)
            return operation if operation["state"] in FINISHED_STATES else None

        return wait_until(finished, f"operation {accepted['operation_id']}", REQUEST_GUARD)

    def succeed(self, accepted):
        operation = self.finish(accepted)
        assert operation["state"] == "succeeded", str(operation["terminal_error"])
        return operation

    def fail(self, accepted, code):
        """The `terminal_error` of an operation that must fail with this code."""
        operation = self.finish(accepted)
        assert (operation["state"], operation["terminal_error_code"]) == ("failed", code), operation
        return operation["terminal_error"]

    def begin_create(self, **fields):
        """Returns the Accepted."""
        return self.post("/v1/sandboxes", {"template": "seed"} | fields, key=True).expect(202)

    def create(self, **fields):
        """A running sandbox."""
        accepted = self.begin_create(**fields)
        self.succeed(accepted)
        return Sandbox(self, accepted["sandbox_id"])

    def delete_sandboxes(self, ids):
        """Deletes side by side. One that is already gone is no error."""
        answers = [self.delete(f"/v1/sandboxes/{sandbox_id}", key=True) for sandbox_id in ids]
        for answer in answers:
            if answer.status != 404:
                self.succeed(answer.expect(202))

    @contextlib.contextmanager
    def sweeping(self):
        """Deletes the sandboxes and checkpoints that are added meanwhile."""

        def ids(path):
            return {item["id"] for item in self.items(path)}

        sandboxes, snapshots = ids("/v1/sandboxes"), ids("/v1/snapshots")
        try:
            yield
        finally:
            self.delete_sandboxes(ids("/v1/sandboxes") - sandboxes)
            for snapshot_id in ids("/v1/snapshots") - snapshots:
                self.delete_snapshot(snapshot_id)

    def delete_snapshot(self, snapshot_id):
        answer = self.delete(f"/v1/snapshots/{snapshot_id}")
        assert (answer.status, answer.body) == (204, b"")


class Sandbox:
    def __init__(self, api, sandbox_id):
        self.api = api
        self.id = sandbox_id
        self.path = f"/v1/sandboxes/{sandbox_id}"

    def get(self):
        return self.api.get(self.path).expect(200)

    @property
    def state(self):
        return self.get()["state"]

    def begin(self, action, **fields):
        """Returns the Accepted of an action such as "pause"."""
        return self.api.post(f"{self.path}:{action}", fields or None, key=True).expect(202)

    def act(self, action, **fields):
        """The operation of an action that must succeed."""
        return self.api.succeed(self.begin(action, **fields))

    def fork(self, count=1, **fields):
        """The children."""
        results = self.act("fork", count=count, **fields)["result"]["results"]
        return [Sandbox(self.api, result["sandbox_id"]) for result in results]

    def checkpoint(self, **fields):
        """The snapshot's id."""
        return self.act("checkpoint", **fields)["result"]["snapshot_id"]

    def rollback(self, snapshot, **fields):
        return self.act("rollback", snapshot_name=snapshot, **fields)

    def snapshots(self):
        return self.api.items(f"{self.path}/snapshots")

    def try_update(self, **fields):
        """The Response to a PATCH."""
        return self.api.request("PATCH", self.path, fields, key=True)

    def update(self, **fields):
        return self.api.succeed(self.try_update(**fields).expect(202))

    def lifecycle_events(self):
        return self.api.stream("GET", f"{self.path}/lifecycle-events")

    def pause(self):
        return self.api.succeed(self.begin("pause"))

    def suspend(self):
        return self.api.succeed(self.begin("suspend"))

    def wake(self):
        return self.api.succeed(self.begin("wake"))

    def delete(self):
        return self.api.succeed(self.api.delete(self.path, key=True).expect(202))

    def exec(self, *argv, **fields):
        """Runs a command to its end, whatever its exit code."""
        body = {"command": argv, "encoding": "base64"} | fields
        answer = self.api.post(f"{self.path}/exec", body).expect(200)
        stdout, stderr = (base64.b64decode(answer[name]) for name in ("stdout", "stderr"))
        return Result(answer["exit_code"], answer["status"], stdout, stderr, answer)

    def sh(self, script, **fields):
        """Runs a script that must succeed, and returns its output as stripped text."""
        result = self.exec("/bin/sh", "-c", script, **fields)
        assert result.exit_code == 0, result
        return result.stdout.decode().strip()

    def command(self, *argv, **fields):
        """A command session. Nothing runs until it is attached."""
        answer = self.api.post(f"{self.path}/commands", {"command": argv} | fields, key=True)
        return Command(self, answer.expect(201))

    def session(self, kind, **fields):
        """A session of a kind such as "terminal" or "file-watch"."""
        answer = self.api.post(f"{self.path}/{kind}-sessions", fields, key=True)
        return Session(self, answer.expect(201))

    def processes(self):
        return self.api.items(f"{self.path}/processes")


class Session:
    def __init__(self, sandbox, created):
        self.api = sandbox.api
        self.json = created
        self.id = created.get("id") or created["session_id"]
        self.token = created["attach"]["token"]
        self.path = f"{sandbox.path}/sessions/{self.id}"
        self.events_path = f"/v1/sessions/{self.id}/events"
        self.process_path = f"{sandbox.path}/processes/{self.id}"

    def get(self):
        return self.api.get(self.path).expect(200)

    def revoke(self):
        return self.api.delete(self.path).expect(200)

    def _options(self, last_event_id, options):
        headers = {} if last_event_id is None else {"Last-Event-ID": str(last_event_id)}
        return {"origin": self.api.data_url, "token": self.token, "headers": headers} | options

    def attach(self, last_event_id=None, **options):
        return self.api.stream("GET", self.events_path, **self._options(last_event_id, options))

    def try_attach(self, last_event_id=None, **options):
        """The whole Response of an attach that is expected to be refused."""
        return self.api.get(self.events_path, **self._options(last_event_id, options))


class Command(Session):
    def process(self):
        return self.api.get(self.process_path).expect(200)

    def wait_for_exit(self):
        """The Process, once it has exited."""
        wait_until(lambda: self.process().get("state") == "exited", f"{self.id} to exit")
        return self.process()

    def signal(self, number):
        answer = self.api.post(f"{self.process_path}:signal", {"signal": number})
        assert answer.expect(200) == {"ok": True}

    def kill(self):
        assert self.api.post(f"{self.process_path}:kill").expect(200) == {"ok": True}
