"""The benchmark of suspends, wakes and forks still runs."""

import json
import subprocess
import sys

import pytest

from support import ROOT, guard


@pytest.mark.slow
def test_it_takes_every_measure_on_both_filesystems():
    small = ["--rounds=1", "--written-mib=8", "--held-mib=32", "--children=2", "--suspends=2"]
    argv = [sys.executable, ROOT / "bench/run", "state", "--json", *small]
    report = json.loads(subprocess.check_output(argv, timeout=guard(900)))
    assert report["not_measured"] == []
    cases = [(case["reflinks"], case["written_mib"]) for case in report["cases"]]
    assert cases == [(False, 0), (False, 8), (True, 0), (True, 8)]
    for case in report["cases"]:
        assert all(times["p50_ms"] > 0 for times in case["times"].values())
        assert len(case["ratios"]) == 6
        shared = {name: sizes["shared_mib"] for name, sizes in case["memory"].items()}
        assert shared["fork_holding"] > shared["fork"] + 24
