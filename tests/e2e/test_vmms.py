"""Choosing a VMM: what the server, doctor and the CLI say and do about it."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from support import AIRLOCK, ROOT, guard
from support.jails import jail_of

ON_KVM = pytest.mark.runtime("firecracker", "qemu-kvm")
RELEASES = "github.com/firecracker-microvm/firecracker/releases"
NOBODY = 65534


@pytest.fixture
def folder():
    """One that every user can enter, as pytest's own is not."""
    with tempfile.TemporaryDirectory(prefix="airlock-test-", dir="/var/tmp") as path:
        os.chmod(path, 0o755)
        yield Path(path)


def write_script(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


def run(*command, env=None, **options):
    return subprocess.run(
        command,
        env=os.environ | (env or {}),
        capture_output=True,
        text=True,
        timeout=guard(),
        check=False,
        **options,
    )


def without_firecracker(*command):
    """Hides an installed one too, in a mount namespace of the command's own."""
    path = f"{os.environ['PATH']}:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin"
    hide = 'for file in $(type -aP firecracker); do mount --bind /dev/null "$file"; done; exec "$@"'
    wrapper = ["unshare", "--mount", "bash", "-c", hide, "bash"]
    return run(*wrapper, *command, env={"AIRLOCK_FIRECRACKER": "", "PATH": path})


def findings(result):
    return {finding["check"]: finding for finding in json.loads(result.stdout)}


def serve(folder):
    listeners = ["--listen", "127.0.0.1:0", "--data-listen", "127.0.0.1:0"]
    return [AIRLOCK, "serve", "--state", folder / "state", *listeners, "--vmm", "firecracker"]


@pytest.mark.parametrize("version", ["1.16.0", "1.9.9", "2.0.0"])
def test_an_unsupported_firecracker_is_refused_with_advice(folder, version):
    program = write_script(folder / "firecracker", f"echo Firecracker v{version}")
    refused = run(*serve(folder), env={"AIRLOCK_FIRECRACKER": str(program)})
    assert refused.returncode == 1
    assert f"{program} is Firecracker {version}, but Airlock needs 1.16.1 or" in refused.stderr
    assert RELEASES in refused.stderr and "--vmm qemu" in refused.stderr


def test_a_missing_firecracker_is_refused_with_advice(folder):
    absent = without_firecracker(*serve(folder))
    assert absent.returncode == 1
    assert "Firecracker is not installed" in absent.stderr and RELEASES in absent.stderr

    misnamed = run(*serve(folder), env={"AIRLOCK_FIRECRACKER": str(folder)})
    assert misnamed.returncode == 1
    assert f"AIRLOCK_FIRECRACKER is {folder}, which is not a program" in misnamed.stderr


def test_the_cli_takes_the_choice_of_firecracker_through_sudo(folder):
    airlock = shutil.copy(AIRLOCK, folder)
    write_script(folder / "sudo", 'printf "[%s]" "$@"; exit 1')

    def sudo_arguments(firecracker):
        env = {"PATH": str(folder), "AIRLOCK_FIRECRACKER": firecracker, "AIRLOCK_CACHE": ""}
        env["AIRLOCK_CONFIG"] = ""
        command = [airlock, "run", "--state", folder / "state", "true"]
        return re.findall(r"\[(.*?)\]", run(*command, env=env, user=NOBODY).stderr)

    start = [airlock, "serve", "--detach", "--on-demand", "--state", f"{folder}/state"]
    assert sudo_arguments("") == start
    assert sudo_arguments("/opt/my vmm") == ["env", "AIRLOCK_FIRECRACKER=/opt/my vmm", *start]


@ON_KVM
def test_doctor_and_quickstart_say_how_to_get_firecracker():
    result = without_firecracker(AIRLOCK, "doctor", "--json")
    found = findings(result)
    assert result.returncode == 0 and found["kvm"]["status"] == "ok"
    assert found["vmm"]["status"] == "warning" and found["vmm"]["detail"].startswith("qemu-kvm ")
    assert RELEASES in found["vmm"]["advice"]
    assert {"smt", "ksm", "swap", "ecc", "cpu", "timers", "vmm-file"} <= found.keys()
    assert all(each["advice"] for each in found.values() if each["status"] != "ok")

    hint = f'source "{ROOT}/scripts/common.sh"; suggest_firecracker "{AIRLOCK}"'
    assert RELEASES in without_firecracker("bash", "-c", hint).stderr


@pytest.mark.runtime("firecracker")
def test_doctor_prefers_firecracker_and_judges_its_file(folder):
    vmm = findings(run(AIRLOCK, "doctor", "--json"))["vmm"]
    assert vmm["status"] == "ok" and vmm["detail"].startswith("firecracker 1.")

    copy = shutil.copy(re.search(r"\((.*)\)", vmm["detail"])[1], folder)
    doctor = [AIRLOCK, "doctor", "--json"]
    os.chown(copy, NOBODY, NOBODY)
    env = {"AIRLOCK_FIRECRACKER": copy}
    assert findings(run(*doctor, env=env))["vmm-file"]["status"] == "warning"
    os.chmod(copy, 0o700)
    refused = run(*doctor, env=env)
    assert refused.returncode == 1 and "chmod a+rx" in findings(refused)["vmm"]["advice"]


@pytest.mark.runtime("firecracker")
def test_a_firecracker_that_changes_under_the_server_is_not_run(folder, monkeypatch, new_server):
    copy = shutil.copy(os.environ["AIRLOCK_FIRECRACKER"], folder)
    monkeypatch.setenv("AIRLOCK_FIRECRACKER", copy)
    api = new_server("--pool", 0).api
    os.utime(copy, (0, 0))
    refused = api.finish(api.begin_create())
    assert refused["terminal_error_code"] == "failed_precondition"
    assert "restart the server" in refused["terminal_error"]["message"]


@pytest.mark.runtime("firecracker")
def test_the_benchmark_has_a_floor_on_firecracker():
    argv = [sys.executable, ROOT / "bench/run", "create", "--json", "--rounds=1"]
    report = json.loads(subprocess.check_output(argv, timeout=guard(600)))
    assert (report["runtime"], report["space_create_ms"]) == ("firecracker", 60)
    assert report["times"]["bare_ready"]["p50_ms"] > 0


@pytest.mark.runtime("firecracker")
def test_a_suspend_that_could_fill_the_hosts_disk_is_not_begun(server, new_sandbox):
    sandbox = new_sandbox()
    folder = jail_of(server, sandbox).folder
    manifest = folder / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"memory_mib": 2**31}))
    refused = server.api.finish(sandbox.begin("suspend"))
    assert refused["terminal_error_code"] == "capacity_unavailable"
    assert "of the host's disk" in refused["terminal_error"]["message"]
    assert (folder / "changes").stat().st_blocks == 0
    assert sandbox.sh("echo fine") == "fine"


@pytest.mark.runtime("firecracker")
def test_a_snapshot_wakes_only_on_the_vmm_that_made_it(new_server):
    server = new_server("--pool", 0)
    sandboxes = {"firecracker": server.api.create()}
    # A running sandbox outlasts the change of VMM, and is saved by its own.
    server.restart("--pool", 0, "--vmm", "qemu")
    sandboxes["qemu"] = server.api.create()
    for vmm, sandbox in sandboxes.items():
        sandbox.sh(f"echo {vmm} > /dev/shm/note")
        sandbox.suspend()

    for vmm, other in [("firecracker", "qemu"), ("qemu", "firecracker")]:
        server.restart("--pool", 0, "--vmm", vmm)
        refused = server.api.finish(sandboxes[other].begin("wake"))
        assert refused["terminal_error_code"] == "failed_precondition"
        assert f"start the server with --vmm {other}" in refused["terminal_error"]["message"]
        assert sandboxes[other].state == "suspended"
        sandboxes[vmm].wake()
        assert sandboxes[vmm].sh("cat /dev/shm/note") == vmm
        sandboxes[vmm].suspend()
