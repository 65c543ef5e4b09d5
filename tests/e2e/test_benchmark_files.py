"""The benchmark of file transfers still runs."""

import json
import subprocess
import sys

import pytest

from support import ROOT, guard


@pytest.mark.slow
def test_it_measures_both_directions_and_memory():
    small = ["--rounds=1", "--file-mib=4", "--largest-mib=16"]
    argv = [sys.executable, ROOT / "bench/run", "files", "--json", *small]
    report = json.loads(subprocess.check_output(argv, timeout=guard(300)))
    for case in ("upload", "download", "uncached"):
        assert min(report["speeds"][case]["ratios"].values()) > 0
    assert [row["mib"] for row in report["memory"] if row["agent_kib"]] == [1, 4, 16]
