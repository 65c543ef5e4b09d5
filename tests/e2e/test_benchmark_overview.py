"""The benchmarks of creates, crowds and streams still run."""

import json
import subprocess
import sys

import pytest

from support import ROOT, guard

pytestmark = pytest.mark.slow


def measure(*arguments):
    argv = [sys.executable, ROOT / "bench/run", "--json", *arguments]
    report = json.loads(subprocess.check_output(argv, timeout=guard(600)))
    assert all(0 < times["p50_ms"] <= times["p99_ms"] for times in report["times"].values())
    return report, {(ratio["of"], ratio["to"]): ratio["target"] for ratio in report["ratios"]}


def test_it_measures_creates_and_commands():
    report, targets = measure("create", "--rounds=1")
    assert "not_measured" not in report
    assert targets == {
        ("pool_hit", "running"): 1.25,
        ("pool_miss", "bare_vmm"): 1.15,
        ("pool_hit", "gvisor"): 0.33,
        ("hit_ready", "bare_ready"): 0.2,
        ("api", "agent"): 1.15,
    }


def test_it_measures_a_burst_and_every_process_of_an_idle_sandbox():
    report, targets = measure("crowd", "--burst=3", "--bursts=1", "--idle=2")
    assert targets == {("burst", "bare_burst"): 1.25}
    parts = report["memory"]["parts_mib"]
    assert parts.keys() == {"server", "launcher", "dialler", "warden", "gateway", "VMM"}
    assert min(*parts.values(), report["memory"]["floor_mib"]) > 0


def test_it_measures_a_command_among_streams():
    report, targets = measure("streams", "--streams=25")
    assert (report["streams"], targets) == (25, {("among_streams", "no_streams"): 2.0})
