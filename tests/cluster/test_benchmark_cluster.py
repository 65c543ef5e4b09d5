"""The benchmark of a cluster's control plane still runs."""

import json
import subprocess
import sys

import pytest

from support import ROOT, guard


@pytest.mark.slow
def test_it_measures_both_sizes_and_no_statement_reads_every_record():
    argv = [sys.executable, ROOT / "bench/run", "cluster", "--json", "--rounds=1", "--seconds=1"]
    argv += ["--small=500", "--large=20000"]
    report = json.loads(subprocess.check_output(argv, timeout=guard(600)))
    assert report["stored"] == {"small": 500, "large": 20000}
    assert [ratio["p50"] > 0 for ratio in report["ratios"]] == [True] * 6
    assert [load["organisations"] for load in report["sustained"]] == [1, 8]
    assert all(load["operations"] > 0 for load in report["sustained"])
    assert all(size > 0 for size in report["bytes_per_sandbox"].values())
    # The acceptance and the end of a create and of a delete, at least.
    assert report["transactions"]["durable_writes"] >= 4
    # The sandboxes alone fill over 1000 pages.
    assert all(row["large"] - row["small"] < 100 for row in report["pages_per_call"])
