"""Runs each file of js/ with Node.js's own test runner."""

import json
import subprocess

import pytest

from harness.coverage import JAVASCRIPT, note_call
from harness.node import NODE, TESTS, node_environment
from harness.sdk import client_variables
from support import guard


def run_node(server, tmp_path, *arguments, **variables):
    result = subprocess.run(
        [NODE, *arguments],
        env=node_environment(client_variables(server) | variables, tmp_path),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=guard(300),
        check=False,
    )
    print(result.stdout)
    return result


def run_tests(server, tmp_path, name, **variables):
    calls = tmp_path / "calls.json"
    variables |= {"CALLS_FILE": calls, "GUARD_SECONDS": str(guard())}
    result = run_node(server, tmp_path, "--test-reporter=spec", TESTS / name, **variables)
    for call in json.loads(calls.read_text()):
        note_call(JAVASCRIPT, *call.split("."))
    assert result.returncode == 0, "see the captured output"


@pytest.mark.usefixtures("sweep")
@pytest.mark.parametrize("name", sorted(path.name for path in TESTS.glob("*.test.js")))
def test_javascript(server, tmp_path, name):
    run_tests(server, tmp_path, name)


@pytest.mark.slow
@pytest.mark.usefixtures("sweep")
def test_300_commands_all_start_before_any_ends(server, tmp_path):
    result = run_node(server, tmp_path, TESTS / "crowd.js", GUARD_SECONDS=str(guard(300)))
    assert (result.returncode, result.stdout) == (0, "300\n")
