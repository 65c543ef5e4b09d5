"""A private Airlock server, and the few API calls that the benchmark makes."""

import base64
import contextlib
import http.client
import json
import os
import shlex
import subprocess
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from figures import COMMAND, expect_output

PATIENCE_S = 300
ORGS = "/admin/api/v1/orgs"


def command_line_of(pid: int) -> list[str]:
    return Path(f"/proc/{pid}/cmdline").read_text(errors="replace").split("\0")[:-1]


class Airlock:
    def __init__(self, state: Path, env: dict[str, str], pid: int) -> None:
        self.pid = pid
        self.state = state
        self.env = env
        self._address = env["AIRLOCK_URL"].removeprefix("http://")
        self._token = env["AIRLOCK_TOKEN"]

    @contextlib.contextmanager
    def _send(
        self, method: str, path: str, body: object, accept: str
    ) -> Iterator[http.client.HTTPResponse]:
        headers = {
            "Accept": accept,
            "Authorization": f"Bearer {self._token}",
            "Content-Type": "application/json",
            "Idempotency-Key": str(uuid.uuid4()),
            "Prefer": "wait=60",
        }
        connection = http.client.HTTPConnection(self._address, timeout=PATIENCE_S)
        with contextlib.closing(connection):
            data = None if body is None else json.dumps(body).encode()
            connection.request(method, path, data, headers)
            with connection.getresponse() as response:
                if response.status >= 300:
                    raise RuntimeError(f"{method} {path}: {response.read().decode()}")
                yield response

    @contextlib.contextmanager
    def begin(
        self, method: str, path: str, size: int | None
    ) -> Iterator[http.client.HTTPConnection]:
        """Sends a request's head, and leaves its body of `size` bytes to the caller."""
        connection = http.client.HTTPConnection(self._address, timeout=PATIENCE_S)
        with contextlib.closing(connection):
            connection.putrequest(method, path)
            connection.putheader("Authorization", f"Bearer {self._token}")
            if size is not None:
                connection.putheader("Content-Length", str(size))
            connection.endheaders()
            yield connection

    def call(self, method: str, path: str, body: object = None) -> Any:
        with self._send(method, path, body, "application/json") as response:
            return json.load(response)

    def _operate(self, method: str, path: str, body: object = None) -> Any:
        accepted = self.call(method, path, body)
        # Only one that has ended within the wait comes with the answer.
        operation = accepted.get("operation") or {"id": accepted["operation_id"], "state": "queued"}
        while operation["state"] in {"queued", "running"}:
            operation = self.call("GET", f"/v1/operations/{operation['id']}")
        if operation["state"] != "succeeded":
            raise RuntimeError(f"{method} {path}: {operation['terminal_error']}")
        return operation["result"]

    def create(self, **fields: object) -> str:
        result = self._operate("POST", "/v1/sandboxes", {"template": "seed"} | fields)
        return str(result["sandbox_id"])

    def act(self, sandbox_id: str, action: str, body: object = None) -> Any:
        """The result of an action such as "suspend"."""
        return self._operate("POST", f"/v1/sandboxes/{sandbox_id}:{action}", body)

    def delete(self, sandbox_id: str) -> None:
        self._operate("DELETE", f"/v1/sandboxes/{sandbox_id}")

    @contextlib.contextmanager
    def sandbox(self, **fields: object) -> Iterator[str]:
        sandbox_id = self.create(**fields)
        try:
            yield sandbox_id
        finally:
            self.delete(sandbox_id)

    def sh(self, sandbox_id: str, script: str) -> str:
        body = {"command": ["sh", "-ec", script], "timeout": f"{PATIENCE_S}s"}
        result = self.call("POST", f"/v1/sandboxes/{sandbox_id}/exec", body)
        if result["exit_code"] != 0:
            raise RuntimeError(f"{script}: {result}")
        return str(result["stdout"])

    def processes(self) -> dict[str, list[int]]:
        """The server and all that it has started, by role."""
        roles: dict[str, list[int]] = {"server": [self.pid]}
        parents = [self.pid]
        while parents:
            for children in Path(f"/proc/{parents.pop()}/task").glob("*/children"):
                with contextlib.suppress(OSError, IndexError):
                    for pid in map(int, children.read_text().split()):
                        words = " ".join(command_line_of(pid)).split()
                        role = words[1] if words[0] == "airlock" else "VMM"
                        roles.setdefault(role, []).append(pid)
                        parents.append(pid)
        return roles

    def vmms(self) -> dict[Path, list[str]]:
        """The /proc folder and the options of each VM that this server has."""
        pids = self.processes().get("VMM", [])
        return {Path(f"/proc/{pid}"): command_line_of(pid)[1:] for pid in pids}

    @property
    def runtime(self) -> str:
        return str(self.call("GET", "/v1/info")["runtime"])

    def in_new_organisation(self) -> "Airlock":
        """A client of the same server."""
        org = self.call("POST", ORGS, {"name": f"bench-{uuid.uuid4().hex}"})
        self.call("PATCH", f"{ORGS}/{org['id']}", {"rate_limit": 10**6})
        key = self.call("POST", f"{ORGS}/{org['id']}/api-keys", {"name": "bench", "role": "member"})
        return Airlock(self.state, self.env | {"AIRLOCK_TOKEN": key["token"]}, self.pid)

    def time_command(self, sandbox_id: str) -> float:
        """Seconds to the first output of the benchmarks' command."""
        started = time.perf_counter()
        return expect_output(self.first_output(sandbox_id, COMMAND)) - started

    def first_output(self, sandbox_id: str, command: list[str]) -> tuple[float, bytes]:
        """Runs the command to its end. Returns when its first output came, and that output."""
        path = f"/v1/sandboxes/{sandbox_id}/commands"
        with self._send("POST", path, {"command": command}, "text/event-stream") as stream:
            for line in stream:
                if (
                    line.startswith(b"data:")
                    and (event := json.loads(line[5:]))["type"] == "stdout"
                ):
                    arrived = time.perf_counter()
                    stream.read()
                    return arrived, base64.b64decode(event["data_base64"])
        raise RuntimeError(f"{command} printed nothing")

    def pool(self) -> dict[str, int]:
        return dict(self.call("GET", "/v1/info")["pool"])

    def wait_for_full_pool(self) -> None:
        deadline = time.monotonic() + PATIENCE_S
        while (pool := self.pool())["ready"] < pool["target"]:
            if time.monotonic() > deadline:
                raise TimeoutError("the pool did not fill")
            time.sleep(0.1)


def read_env(program: Path, state: Path, server: "subprocess.Popen[bytes]") -> dict[str, str]:
    deadline = time.monotonic() + PATIENCE_S
    while server.poll() is None and time.monotonic() < deadline:
        printed = subprocess.run(
            [program, "env", "--state", state], capture_output=True, text=True, check=False
        )
        if printed.returncode == 0:
            return dict(word.split("=", 1) for word in shlex.split(printed.stdout) if "=" in word)
        time.sleep(0.1)
    raise RuntimeError(f"the server did not start:\n{state.with_suffix('.log').read_text()}")


@contextlib.contextmanager
def serve(program: Path, state: Path, pool: int, *flags: str) -> Iterator[Airlock]:
    command = [str(program), "serve", "--state", str(state)]
    options = f"--pool {pool} --listen 127.0.0.1:0 --data-listen 127.0.0.1:0".split()
    options += flags
    env = os.environ | {"AIRLOCK_CONFIG": "none"}
    with state.with_suffix(".log").open("wb") as log:
        server = subprocess.Popen(
            command + options, env=env, stdout=log, stderr=log, start_new_session=True
        )
        try:
            yield Airlock(state, read_env(program, state, server), server.pid)
        finally:
            server.terminate()
            server.wait()
            subprocess.run([*command, "--purge"], env=env, stdout=log, stderr=log, check=True)
