"""The conformance suite: what every VMM driver must do. AIRLOCK_TEST_VMM chooses the driver."""

import os
import time

import pytest

from support import wait_until
from support.files import Files, archive
from support.jails import jail_of

MIB = 1 << 20

# Holds memory whose contents it checks whenever it is asked.
WITNESS = """
import hashlib, os, signal, time
data = os.urandom(16 << 20)
digest = hashlib.sha256(data).digest()
def check(*_):
    os.write(1, b"intact!" if hashlib.sha256(data).digest() == digest else b"damaged!")
signal.signal(signal.SIGUSR1, check)
print("ready", flush=True)
while True:
    time.sleep(0.2)
"""
SIGUSR1 = 10


def start_witness(sandbox):
    command = sandbox.command("python3", "-c", WITNESS)
    with command.attach() as stream:
        stream.until_output(b"ready")
    return command


def assert_intact(witness):
    witness.signal(SIGUSR1)
    with witness.attach() as stream:
        assert stream.until_output(b"!") == b"ready\nintact!"


def assert_clock_is_fresh(sandbox):
    before = time.time()
    guest = float(sandbox.sh("date +%s.%N"))
    assert before - 1 <= guest <= time.time() + 1


def cpu_ticks(process):
    fields = (process.path / "stat").read_text().rpartition(")")[2].split()
    return int(fields[11]) + int(fields[12])


@pytest.mark.smoke
def test_a_command_runs_on_a_kernel_of_its_own(api, sandbox):
    with open("/proc/sys/kernel/random/boot_id") as host:
        assert sandbox.sh("cat /proc/sys/kernel/random/boot_id") != host.read().strip()
    assert sandbox.get()["runtime"] == api.info()["runtime"]
    assert_clock_is_fresh(sandbox)


def test_a_create_takes_a_pooled_machine_and_the_pool_refills(server, api, sandbox, new_sandbox):
    before = api.await_full_pool()
    waiting = set(os.listdir(server.state / "jails"))
    created = new_sandbox()
    assert jail_of(server, created).id in waiting
    assert_clock_is_fresh(created)
    assert api.await_full_pool() == before | {"hits": before["hits"] + 1}


def test_clones_have_their_own_randomness_and_name(new_sandbox):
    script = "head -c 16 /dev/urandom | od -An -tx1 | tr -d ' '; cat /proc/sys/kernel/hostname"
    lines = [line for _ in range(4) for line in new_sandbox().sh(script).split()]
    assert len(set(lines)) == 8


def test_the_guest_has_an_entropy_device(sandbox):
    assert "virtio_rng" in sandbox.sh("cat /sys/class/misc/hw_random/rng_available")


def test_the_disk_of_modules_is_read_after_a_wake(new_sandbox):
    sandbox = new_sandbox()
    sandbox.suspend()
    sandbox.wake()
    assert "fuse" not in sandbox.sh("cat /proc/filesystems")
    assert "fuse" in sandbox.sh("exec </dev/fuse; cat /proc/filesystems")


def test_a_shape_is_what_was_asked_for(new_sandbox):
    sandbox = new_sandbox(resources={"vcpu": 2, "memory_mib": 768, "disk_mib": 20000})
    cpus, memory, disk = sandbox.sh(
        "nproc; awk '/MemTotal/ {print $2}' /proc/meminfo; df -m --output=size / | tail -1"
    ).split()
    assert int(cpus) == 2
    assert 690 < int(memory) / 1024 <= 768
    assert 19000 < int(disk) <= 20008
    sandbox.suspend()
    sandbox.wake()
    assert sandbox.sh("taskset -c 0 echo first; taskset -c 1 echo second") == "first\nsecond"


def test_pause_stops_the_vm_and_wake_goes_on(server, new_sandbox):
    sandbox = new_sandbox()
    vmm = jail_of(server, sandbox).vmm
    busy = sandbox.command("sh", "-c", "echo started; while :; do :; done")
    with busy.attach() as stream:
        stream.until_output(b"started")
        sandbox.pause()
        ticks = cpu_ticks(vmm)
        time.sleep(2)
        assert cpu_ticks(vmm) - ticks < 10
        sandbox.wake()
        assert_clock_is_fresh(sandbox)
        busy.kill()
        assert stream.until("process_exited")[-1]["exit_code"] == 137


@pytest.mark.smoke
def test_suspend_keeps_processes_memory_and_disk(server, new_sandbox):
    sandbox = new_sandbox()
    jail = jail_of(server, sandbox)
    witness = start_witness(sandbox)
    # The later rounds save pages that an earlier round restored and nothing has touched since.
    for round_number in range(1, 4):
        sandbox.sh(f"echo {round_number} >> log")
        vmm = jail.vmm
        if round_number == 2:
            sandbox.pause()
        sandbox.suspend()
        assert not vmm.alive and not jail.running
        assert 16 * MIB < (jail.folder / "snapshot").stat().st_size < 64 * MIB
        time.sleep(1.5 if round_number == 1 else 0)
        sandbox.wake()
        assert_clock_is_fresh(sandbox)
    assert_intact(witness)
    assert sandbox.sh("cat log").split() == ["1", "2", "3"]


def test_an_idle_snapshot_holds_only_what_changed(server, new_sandbox):
    sandbox = new_sandbox()
    sandbox.suspend()
    folder = jail_of(server, sandbox).folder
    assert (folder / "snapshot").stat().st_size < 8 * MIB
    assert (folder / "memory").stat().st_nlink > 1, "the template's memory is not shared"
    kept = {"decisions", "disk", "exit", "manifest.json", "memory", "snapshot"}
    assert set(os.listdir(folder)) == kept


def test_freed_memory_goes_back_to_the_host(server, new_sandbox):
    sandbox = new_sandbox()
    vmm = jail_of(server, sandbox).vmm
    sandbox.sh("dd if=/dev/zero of=/dev/shm/filler bs=1M count=64")
    full = vmm.kib("RssAnon")
    sandbox.sh("rm /dev/shm/filler")
    wait_until(lambda: vmm.kib("RssAnon") < full - 40 * 1024, "the pages to be returned")
    sandbox.suspend()
    sandbox.wake()
    assert sandbox.sh("head -c 8M /dev/zero > /dev/shm/again; wc -c < /dev/shm/again") == "8388608"


def test_files_travel_both_ways(sandbox):
    files, data = Files(sandbox), os.urandom(300_000)
    files.put("travel/f", data, parents="true").expect(200)
    files.put("travel", archive(("g", b"from tar")), "archive").expect(200)
    assert (files.get("travel/f").body, files.read("travel/g")) == (data, b"from tar")
    assert sandbox.sh("wc -c <travel/f; rm -r travel") == "300000"


def test_delete_leaves_nothing(server, new_sandbox):
    for step in ("running", "pause", "suspend"):
        sandbox = new_sandbox()
        jail = jail_of(server, sandbox)
        processes = [jail.warden, jail.vmm, jail.gateway]
        if step != "running":
            getattr(sandbox, step)()
        sandbox.delete()
        assert not any(process.alive for process in processes)
        assert not jail.folder.exists() and not jail.running
