#!/usr/bin/env python3
"""
A sandbox's whole life over plain HTTP: create, wait, session, attach, exit, delete.

    eval "$(airlock env)"
    python3 examples/first_sandbox.py [COMMAND...]
"""

import base64
import http.client
import json
import os
import sys
import urllib.error
import urllib.request
import uuid
from collections.abc import Iterator
from typing import Any

DEFAULT_COMMAND = ["sh", "-c", 'echo "Hello from $(uname -n), on Linux $(uname -r)"']


def setting(name: str) -> str:
    return os.environ.get(name) or sys.exit(f'{name} is not set. Run: eval "$(airlock env)"')


def send(method: str, url: str, token: str, body: object = None) -> http.client.HTTPResponse:
    headers = {
        "Authorization": f"Bearer {token}",
        "Content-Type": "application/json",
        # To retry a request safely, send it again with the same key.
        "Idempotency-Key": str(uuid.uuid4()),
        # Holds the reply until the operation has finished, for up to 30 seconds.
        "Prefer": "wait=30",
    }
    data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
    try:
        response: http.client.HTTPResponse = urllib.request.urlopen(
            urllib.request.Request(url, data, headers, method=method)
        )
    except urllib.error.HTTPError as refusal:
        sys.exit(f"{method} {url}: {refusal.code} {refusal.read().decode()}")
    except urllib.error.URLError as failure:
        sys.exit(f"{method} {url}: {failure.reason}")
    return response


def request(method: str, path: str, body: object = None) -> bytes:
    """A request to the management API."""
    with send(method, setting("AIRLOCK_URL") + path, setting("AIRLOCK_TOKEN"), body) as response:
        return response.read()


def call(method: str, path: str, body: object = None) -> Any:
    return json.loads(request(method, path, body))


def wait_for(accepted: Any) -> Any:
    """Changes are asynchronous: each is accepted first, and then runs as an operation."""
    operation = accepted.get("operation")
    while not operation or operation["state"] in {"queued", "running"}:
        operation = call("GET", f"/v1/operations/{accepted['operation_id']}")
    if operation["state"] != "succeeded":
        sys.exit(f"{operation['kind']} {operation['state']}: {operation['terminal_error']}")
    return operation["result"]


def events(attach: Any) -> Iterator[Any]:
    """Output comes from the data plane, with a token that opens this one session."""
    url = setting("SPACE_DATA_PLANE_URL") + attach["events_url"]
    with send("GET", url, attach["token"]) as stream:
        for line in stream:
            if line.startswith(b"data:"):
                yield json.loads(line.removeprefix(b"data:"))


def run(sandbox_id: str, command: list[str]) -> int:
    """Creating the session runs nothing. The first attach starts the command."""
    session = call("POST", f"/v1/sandboxes/{sandbox_id}/commands", {"command": command})
    for event in events(session["attach"]):
        if event["type"] in {"stdout", "stderr"}:
            output = sys.stdout if event["type"] == "stdout" else sys.stderr
            output.buffer.write(base64.b64decode(event["data_base64"]))
            output.buffer.flush()
        elif event["type"] == "process_exited":
            return int(event["exit_code"])
        elif event["type"] in {"error", "resync_required"}:
            sys.exit(f"the stream broke: {event}")
    sys.exit("the stream ended before the command did")


def main() -> int:
    accepted = call("POST", "/v1/sandboxes", {"template": "seed:latest"})
    sandbox_id = accepted["sandbox_id"]
    try:
        wait_for(accepted)
        print(f"created {sandbox_id}", file=sys.stderr)
        exit_code = run(sandbox_id, sys.argv[1:] or DEFAULT_COMMAND)
        print(f"exited with {exit_code}", file=sys.stderr)
        return exit_code
    finally:
        wait_for(call("DELETE", f"/v1/sandboxes/{sandbox_id}"))
        print(f"deleted {sandbox_id}", file=sys.stderr)


if __name__ == "__main__":
    sys.exit(main())
