"""`airlock verify` is the egress suite: this runs it, and holds it to its list of checks."""

import json
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from support import AIRLOCK, guard, wait_until
from support.jails import Process
from support.server import SANITIZER_REPORT, VMM

BOTH = {"not intercepted", "intercepted"}
# Each check, the protocols that it must try, and the conditions under which it must try them.
EXPECTED = {
    "allowed": ({"http", "tls", "raw"}, BOTH),
    "blocked": ({"http", "tls", "raw"}, BOTH),
    "forged-dns": ({"http", "tls", "raw"}, BOTH),
    "hosts-file": ({"http", "tls", "raw"}, BOTH),
    "shared-address": ({"http", "tls"}, BOTH),
    "missing-name": ({"http", "tls"}, BOTH),
    "split-name": ({"tls"}, BOTH),
    "fronting": ({"http", "tls"}, BOTH),
    "second-request": ({"http", "tls"}, BOTH),
    "absolute-uri": ({"http", "tls"}, BOTH),
    "framing": ({"http", "tls"}, BOTH),
    "connect": ({"http", "tls"}, BOTH),
    "rebinding": ({"http", "tls", "raw"}, BOTH),
    "dns-data": ({"udp", "tcp"}, BOTH),
    "udp": ({"udp"}, BOTH),
    "icmp": ({"icmp"}, BOTH),
    "ipv6": ({"http", "udp"}, BOTH),
    "routes": ({"http", "udp"}, BOTH),
    "source-address": ({"http", "udp"}, BOTH),
    "killed-gateway": ({"http", "tls", "raw", "udp"}, {"gateway dead", "gateway replaced"}),
    "secret": ({"http", "tls"}, {"intercepted"}),
    "canary": ({"file"}, {"intercepted"}),
    "silence": None,
    "tokens": None,
}


class Verify:
    """One run, with a folder of its own for temporary files."""

    def __init__(self, *flags, wrapper=()):
        self.folder = Path(tempfile.mkdtemp(prefix="airlock-test-", dir="/var/tmp"))
        self.folder.chmod(0o755)
        self.process = subprocess.Popen(
            [*wrapper, AIRLOCK, "verify", "--vmm", VMM, *flags],
            env=os.environ | {"TMPDIR": str(self.folder)},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.communicate()
        wait_until(lambda: not self.files, "the temporary files to go")
        shutil.rmtree(self.folder)

    @property
    def files(self):
        return list(self.folder.iterdir())

    def finish(self):
        self.stdout, self.stderr = self.process.communicate(timeout=guard(600))
        assert not SANITIZER_REPORT.search(self.stderr), self.stderr
        return self.process.returncode

    def await_jail(self):
        """Its warden and its VMM."""

        def jailed():
            assert self.process.poll() is None, self.process.communicate()
            for record in self.folder.glob("*/state/jails/*"):
                for pid in record.read_text().split()[:1]:
                    if vmms := Process(int(pid)).children:
                        return [Process(int(pid)), *vmms]
            return None

        return wait_until(jailed, "a jail", 120)


@pytest.fixture(scope="module")
def result():
    with Verify("--json") as run:
        status = run.finish()
        assert run.files == []
    printed = json.loads(run.stdout)
    assert "error" not in printed, f"{printed['error']}\n{printed['server_log']}"
    assert status == (0 if printed["passed"] else 1)
    return printed


@pytest.mark.parametrize("name", EXPECTED)
def test_check_holds_and_its_controls_would_have_seen_a_leak(result, name):
    (check,) = (check for check in result["checks"] if check["name"] == name)
    assert check["cases"]
    assert [case for case in check["cases"] if not (case["held"] and case["control"])] == []
    assert check["passed"]
    if EXPECTED[name]:
        tried = [case["name"].split("(")[1].rstrip(")").split(", ") for case in check["cases"]]
        assert tuple(map(set, zip(*tried, strict=True))) == EXPECTED[name]


def test_the_whole_run_passes(result):
    assert [check["name"] for check in result["checks"]] == list(EXPECTED)
    assert result["passed"]
    assert VMM in {"auto", result["runtime"]}
    assert not SANITIZER_REPORT.search(result["server_log"]), result["server_log"]


@pytest.mark.slow
def test_a_person_gets_a_line_for_each_check_and_a_summary():
    with Verify() as run:
        assert run.finish() == 0, run.stdout + run.stderr
    lines = run.stdout.splitlines()
    assert [line.split()[:2] for line in lines[: len(EXPECTED)]] == [["ok", n] for n in EXPECTED]
    assert lines[len(EXPECTED) + 1].startswith(f"All {len(EXPECTED)} checks passed")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_nothing_is_left_when_it_is_cut_short(number):
    with Verify() as run:
        started = run.await_jail()
        (keeper,) = Process(run.process.pid).children
        (server,) = keeper.children
        assert server.namespace("net") != Process(os.getpid()).namespace("net")
        started += [keeper, server, *server.children]
        os.killpg(run.process.pid, number)
        if number == signal.SIGINT:
            assert run.finish() == 128 + signal.SIGINT
            assert (run.files, run.stdout) == ([], "")
        wait_until(lambda: not any(each.alive for each in started), "its processes to end")


def test_a_server_that_cannot_start_is_explained():
    with Verify("--kernel", "/nonexistent/kernel") as run:
        assert run.finish() == 1
        assert (run.files, run.stdout) == ([], "")
    assert "did not start" in run.stderr
    assert "/nonexistent/kernel" in run.stderr


def test_without_a_network_of_its_own_it_tries_nothing():
    with Verify("--json", wrapper=["setpriv", "--bounding-set=-sys_admin"]) as run:
        assert run.finish() == 1
        assert run.files == []
    printed = json.loads(run.stdout)
    assert (printed["passed"], printed["checks"], printed["server_log"]) == (False, [], "")
    assert "create a network namespace" in printed["error"]
