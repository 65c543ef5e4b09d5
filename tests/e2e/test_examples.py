"""The examples and the benchmark run as their instructions say."""

import json
import re
import subprocess
import sys

import pytest

from support import ROOT, guard


def run_example(name, env, *arguments):
    # -S leaves out every installed package.
    argv = [sys.executable, "-BS", ROOT / "examples" / name, *arguments]
    return subprocess.run(
        argv, env=env, capture_output=True, text=True, timeout=guard(120), check=False
    )


def first_sandbox(env, *command):
    return run_example("first_sandbox.py", env, *command)


def assert_deleted(api, result):
    sandbox_id = re.search(r"^deleted (sbx_\S+)$", result.stderr, re.MULTILINE)[1]
    api.get(f"/v1/sandboxes/{sandbox_id}").expect_error(404, "not_found")


@pytest.mark.smoke
def test_first_sandbox_greets_from_a_guest(server, sandbox):
    result = first_sandbox(server.env)
    assert result.returncode == 0, result.stderr
    assert re.fullmatch(r"Hello from \S+, on Linux (\S+)\n", result.stdout)[1] == sandbox.sh(
        "uname -r"
    )
    assert_deleted(server.api, result)


def test_first_sandbox_passes_the_exit_code_on(server):
    result = first_sandbox(server.env, "sh", "-c", "echo out; echo err >&2; exit 5")
    assert (result.returncode, result.stdout) == (5, "out\n")
    assert "\nerr\n" in result.stderr
    assert_deleted(server.api, result)


def test_first_sandbox_explains_failures_and_cleans_up(server):
    result = first_sandbox(server.env, "no-such-program")
    assert result.returncode == 1
    assert "no-such-program" in result.stderr
    assert_deleted(server.api, result)
    assert "airlock env" in first_sandbox({}).stderr


def test_rollout_fanout_keeps_only_the_best_patch(server, api, new_sandbox):
    before = {item["id"] for item in api.sandboxes()}
    result = run_example("rollout_fanout.py", server.env)
    assert result.returncode == 0, result.stderr
    assert result.stderr.splitlines() == [
        "passed 1: no patch",
        "passed 2: sort",
        "passed 4: sort, average",
        "passed 1: take the first",
    ]
    assert {item["id"] for item in api.sandboxes()} <= before
    snapshot_id = result.stdout.strip()
    assert new_sandbox(template=snapshot_id).sh("python3 test_median.py").count("pass") == 4
    assert api.delete(f"/v1/snapshots/{snapshot_id}").status == 204


@pytest.mark.slow
def test_the_benchmark_takes_every_measure():
    argv = [sys.executable, ROOT / "bench/run", "--json", "--rounds", "1"]
    report = json.loads(subprocess.check_output(argv, timeout=guard(600)))
    assert list(report["times"]) == ["running", "pool_hit", "bare_vmm", "pool_miss"]
    assert all(times["p50_ms"] > 0 for times in report["times"].values())
    assert [ratio["target"] for ratio in report["ratios"]] == [1.5, 1.3]
