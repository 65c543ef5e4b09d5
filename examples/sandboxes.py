"""What the examples share: a small client, on top of the requests of first_sandbox.py."""

import contextlib
import signal
import sys
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from first_sandbox import call, request, wait_for


@dataclass
class Result:
    passed: bool
    output: str  # stdout, then stderr


class Sandbox:
    def __init__(self, sandbox_id: str) -> None:
        self.path = f"/v1/sandboxes/{sandbox_id}"

    def act(self, action: str, **fields: object) -> Any:
        """Such as fork, checkpoint or rollback. Returns the operation's result."""
        return wait_for(call("POST", f"{self.path}:{action}", fields))

    def run(self, *command: str, cwd: str = "~", stdin: str = "", timeout: str = "10m") -> Result:
        body = {"command": command, "cwd": cwd, "input": stdin, "timeout": timeout}
        ended = call("POST", f"{self.path}/exec", body)
        note = "" if ended["status"] == "exited" else f"\n({ended['status']})"
        return Result(ended["exit_code"] == 0, ended["stdout"] + ended["stderr"] + note)

    def check(self, *command: str, **options: str) -> str:
        """The output of a command that must succeed."""
        result = self.run(*command, **options)
        if not result.passed:
            sys.exit(result.output.strip() or f"{command[0]} failed")
        return result.output

    def write(self, path: str, data: bytes) -> None:
        request("PUT", f"{self.path}/files/content?path={quote(path)}", data)

    def read(self, path: str) -> bytes:
        return request("GET", f"{self.path}/files/content?path={quote(path)}")


def exit_on_signals() -> None:
    """So that Ctrl-C and `kill` run the clean-up, and print no traceback."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _: sys.exit(128 + received))


@contextlib.contextmanager
def new_sandbox(**fields: object) -> Iterator[Sandbox]:
    """A running sandbox, which is deleted afterwards with all its forks."""
    exit_on_signals()
    # Forks inherit the label and the lifetime, so all go even if this program is killed outright.
    run_id = str(uuid.uuid4())
    defaults = {"template": "seed", "metadata": {"run": run_id}, "max_lifetime": "1h"}
    try:
        accepted = call("POST", "/v1/sandboxes", defaults | fields)
        wait_for(accepted)
        yield Sandbox(accepted["sandbox_id"])
    finally:
        for deletion in call("DELETE", f"/v1/sandboxes?label=run={run_id}")["data"]:
            wait_for(deletion)
