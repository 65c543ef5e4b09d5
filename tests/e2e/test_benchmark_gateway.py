"""The benchmark of the gateway still runs. It checks by itself that each proxy does its job."""

import json
import subprocess
import sys

import pytest

from support import ROOT, guard

PROXIES = {"airlock", "haproxy", "nginx"}


@pytest.mark.slow
def test_it_measures_three_proxies_on_both_jobs():
    argv = [sys.executable, ROOT / "bench/run", "gateway", "--json", "--rounds=1", "--seconds=1"]
    cases = json.loads(subprocess.check_output(argv, timeout=guard(300)))["cases"]
    for job in ("passed", "intercepted"):
        download, connections = cases[f"{job}_download"], cases[f"{job}_connections"]
        assert set(download["cpu_s_per_gib"]) == set(connections["cpu_us_each"]) == PROXIES
        assert all(0 < each["p50_ms"] <= each["p99_ms"] for each in connections["times"].values())
    for case in cases.values():
        assert set(case["ratios"]) == PROXIES - {"airlock"}
        assert min(case["per_s"][proxy] for proxy in PROXIES) > 0
