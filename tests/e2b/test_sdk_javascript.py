"""Runs each file of js/ with Node.js's own test runner."""

import json
import subprocess

import pytest

from harness.coverage import JAVASCRIPT, note_call
from harness.node import NODE, TESTS, node_environment
from harness.sdk import client_variables
from support import guard


@pytest.mark.usefixtures("sweep")
@pytest.mark.parametrize("name", sorted(path.name for path in TESTS.glob("*.test.js")))
def test_javascript(server, tmp_path, name):
    calls = tmp_path / "calls.json"
    variables = client_variables(server) | {"CALLS_FILE": calls, "GUARD_SECONDS": str(guard())}
    result = subprocess.run(
        [NODE, "--test-reporter=spec", TESTS / name],
        env=node_environment(variables, tmp_path),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=guard(300),
        check=False,
    )
    print(result.stdout)
    for call in json.loads(calls.read_text()):
        note_call(JAVASCRIPT, *call.split("."))
    assert result.returncode == 0, "see the captured output"
