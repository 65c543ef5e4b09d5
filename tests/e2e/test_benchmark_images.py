"""The benchmark of imports and builds still runs."""

import json
import subprocess
import sys

import pytest

from support import ROOT, guard


@pytest.mark.slow
def test_it_measures_an_import_and_a_rebuild_that_runs_no_step(tmp_path):
    (tmp_path / "usr/lib").mkdir(parents=True)
    (tmp_path / "usr/lib/file").write_text("contents")
    argv = [sys.executable, ROOT / "bench/run", "images", "--json", "--rounds=1"]
    report = json.loads(subprocess.check_output([*argv, "--root", tmp_path], timeout=guard(300)))
    assert (report["image"]["layers"], report["image"]["entries"]) == (2, 3)
    assert report["ratios"][0]["p50"] > 0
    assert report["rebuild_ratio"] > 0
    assert report["steps_run"]["first_build"] >= 4
    assert report["steps_run"]["rebuild"] == 0
