"""The conformance suite, continued: what a driver and its jail hold a guest to."""

import contextlib
import ctypes
import json
import mmap
import os
import socket
import struct
import subprocess
import sys
import time
import uuid
from pathlib import Path

import pytest

from support import RUNTIME, guard, wait_until
from support.jails import Process, all_processes, jail_of
from support.lab_network import inside

MIB = 1 << 20
IN_RIG = "AIRLOCK_RIG" in os.environ
# As in src/wire/machine.h.
HOST_ADDRESS = "10.11.0.1"

FIND_OWN_DISK = "for d in /sys/block/vd*; do [ $(cat $d/ro) = 1 ] || disk=/dev/${d##*/}; done"

# Joins the cgroup, and prints how many tasks that holds when the kernel refuses one more.
FILL_WITH_THREADS = """
import _thread, pathlib, sys, time
cgroup = pathlib.Path(sys.argv[1])
(cgroup / "cgroup.procs").write_text("0")
try:
    for _ in range(300):
        _thread.start_new_thread(time.sleep, (600,))
except RuntimeError:
    print((cgroup / "pids.current").read_text())
"""


def counter(cgroup, file, name):
    return int(dict(line.split() for line in (cgroup / file).read_text().splitlines())[name])


def assert_members(server, jail, cgroup):
    assert cgroup == Path("/sys/fs/cgroup/airlock", jail.id)
    assert Process(server.process.pid).cgroup not in (cgroup, cgroup.parent)
    for thread in jail.vmm.threads:
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            assert thread.cgroup == cgroup

    # KVM names this kernel thread after the VMM's pid in its jail. Not every VMM has one.
    timer = f"kvm-pit/{jail.vmm.status['NSpid'].split()[-1]}"
    timers = []
    for process in all_processes():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            if process.status["Name"] == timer:
                timers.append(process)
    assert timers or not (IN_RIG and RUNTIME == "firecracker")
    wait_until(lambda: all(each.cgroup == cgroup for each in timers), "the timer to be confined")


def assert_cpu_is_limited(sandbox, cgroup):
    quota = (cgroup / "cpu.max").read_text()
    assert quota.split() == ["125000", "100000"]
    # One vCPU cannot use that much, so the quota is lowered to see it bite.
    busy = sandbox.command("sh", "-c", "echo started; while :; do :; done")
    with busy.attach() as stream:
        stream.until_output(b"started")
    before = counter(cgroup, "cpu.stat", "nr_throttled")
    (cgroup / "cpu.max").write_text("5000 100000")
    wait_until(lambda: counter(cgroup, "cpu.stat", "nr_throttled") > before + 5, "throttling")
    (cgroup / "cpu.max").write_text(quota)
    busy.kill()


def assert_tasks_are_limited(sandbox, cgroup):
    sandbox.pause()
    command = [sys.executable, "-ISc", FILL_WITH_THREADS, cgroup]
    assert subprocess.check_output(command, timeout=guard()).split() == [b"256"]
    assert counter(cgroup, "pids.events", "max") > 0
    sandbox.wake()


def assert_memory_is_limited(sandbox, cgroup):
    assert 512 * MIB < int((cgroup / "memory.max").read_text()) < 1280 * MIB
    before = counter(cgroup, "memory.stat", "anon")
    sandbox.sh("dd if=/dev/zero of=/dev/shm/filler bs=1M count=24")
    assert counter(cgroup, "memory.stat", "anon") > before + 16 * MIB
    # A sound VMM never reaches its limit, so that too is lowered.
    kills = counter(cgroup.parent, "memory.events", "oom_kill")
    (cgroup / "memory.max").write_text(str(8 * MIB))
    wait_until(lambda: sandbox.state == "failed", "the VM to be killed")
    assert counter(cgroup.parent, "memory.events", "oom_kill") > kills


def test_cgroup_limits_are_in_force_or_their_lack_is_told(server, sandbox, new_sandbox):
    findings = json.loads(server.run("doctor", "--json").stdout)
    (finding,) = (each for each in findings if each["check"] == "cgroups")
    warning = "a VMM's own CPU time and memory have no limit"
    if finding["status"] != "ok":
        assert not IN_RIG, "the rig has cgroup v2"
        assert warning in finding["advice"] and warning in server.log
        return
    assert warning not in server.log

    limited = new_sandbox()
    jail = jail_of(server, limited)
    cgroup = jail.warden.cgroup
    assert_members(server, jail, cgroup)
    assert_cpu_is_limited(limited, cgroup)
    assert_tasks_are_limited(limited, cgroup)
    assert_memory_is_limited(limited, cgroup)
    assert sandbox.sh("echo unharmed") == "unharmed"
    wait_until(lambda: not cgroup.exists(), "the cgroup to be removed")


def find_in(disk, marker):
    """The offset of the block that starts with `marker`."""
    end = 0
    while True:
        start = os.lseek(disk.fileno(), end, os.SEEK_DATA)
        end = os.lseek(disk.fileno(), start, os.SEEK_HOLE)
        if (at := os.pread(disk.fileno(), end - start, start).find(marker)) >= 0:
            return start + at


def is_dirty(disk, offset):
    """Whether the host's page cache holds that block unwritten."""
    dirty, tail = 1 << 4, 1 << 16

    def entry(path, index):
        with open(path, "rb", buffering=0) as table:
            return struct.unpack("Q", os.pread(table.fileno(), 8, index * 8))[0]

    with mmap.mmap(disk.fileno(), mmap.PAGESIZE, access=mmap.ACCESS_COPY, offset=offset) as page:
        assert page[0], "reading maps the cache's own page"
        address = ctypes.addressof(ctypes.c_char.from_buffer(page))
        frame = entry("/proc/self/pagemap", address // mmap.PAGESIZE) & (1 << 55) - 1
        while (flags := entry("/proc/kpageflags", frame)) & tail:
            frame -= 1
    return bool(flags & dirty)


def test_a_guest_fsync_reaches_the_hosts_disk(server, new_sandbox):
    sandbox = new_sandbox()
    with open(jail_of(server, sandbox).folder / "disk", "rb") as disk:
        # The control. It is tried again if the guest's journal or the host flushes by chance.
        def write_without_fsync():
            marker = uuid.uuid4().hex
            sandbox.sh(f"echo {marker} | dd of=record bs=4096 conv=sync oflag=direct")
            offset = find_in(disk, marker.encode())
            return is_dirty(disk, offset) and offset

        offset = wait_until(write_without_fsync, "a write that stays in the host's cache")
        sandbox.sh("sync record")
        assert not is_dirty(disk, offset)


def listen_in(jail):
    """A port that the guest reaches past its gateway, so that only the link is measured."""
    with open(jail.warden.path / "ns/net") as namespace, inside(namespace.fileno()):
        listener = socket.create_server((HOST_ADDRESS, 0))
        rule = f"insert rule inet airlock steer tcp dport {listener.getsockname()[1]} accept"
        subprocess.run(["/usr/sbin/nft", rule], check=True, timeout=guard())
    return listener


def time_transfers(server, sandbox, size):
    """Yields the seconds that `size` bytes take from the guest to its jail and back, twice."""
    with listen_in(jail_of(server, sandbox)) as listener:
        listener.settimeout(guard())
        script = f"""exec <>/dev/tcp/{HOST_ADDRESS}/{listener.getsockname()[1]} >&0
            move() {{ dd bs=128k count={size >> 17} iflag=fullblock status=none; }}
            while read; do move </dev/zero; move >/dev/null && echo received; done"""
        with sandbox.command("bash", "-c", script).attach(), listener.accept()[0] as peer:
            peer.settimeout(guard())
            with peer.makefile("rb") as reader:
                # In the rig, the first round is slow even with no limit: it touches fresh memory.
                for _ in range(2):
                    start = time.monotonic()
                    peer.sendall(b"go\n")
                    data = reader.read(size)
                    turn = time.monotonic()
                    peer.sendall(data)
                    assert len(data) == size and reader.readline() == b"received\n"
                    yield from (turn - start, time.monotonic() - turn)


def seconds_to_read(sandbox, block, count):
    start = time.monotonic()
    script = f"timeout 90 dd if=$disk of=/dev/null iflag=direct bs={block} count={count}"
    sandbox.sh(f"{FIND_OWN_DISK}; {script}", user="root")
    return time.monotonic() - start


def test_rate_limits_hold_across_a_suspend_and_follow_the_flags(new_server):
    """A limiter may let one second's worth through at once, so each bound leaves that out."""
    server = new_server("--pool", 0, "--disk-rate", "1m", "--net-rate", "1m")
    sandbox = server.api.create()

    def wake_under(*flags):
        sandbox.suspend()
        if flags:
            server.restart(*flags)
        sandbox.wake()

    assert seconds_to_read(sandbox, "512k", 8) > 2.5
    wake_under()
    assert seconds_to_read(sandbox, "512k", 8) > 2.5
    assert min(time_transfers(server, sandbox, 3 * MIB)) > 1.7

    wake_under("--pool", 0, "--disk-iops", 5)
    assert seconds_to_read(sandbox, "4k", 20) > 2.5

    # Under the last limit, this would outlast its timeout.
    wake_under("--pool", 0)
    seconds_to_read(sandbox, "4k", 500)


@pytest.mark.slow
@pytest.mark.parametrize("rest", [None, "pause", "suspend"])
def test_a_stop_waits_for_a_flush_that_outlasts_a_freeze(new_server, rest):
    server = new_server("--pool", 0, "--disk-rate", "1m")
    sandbox = server.api.create()
    digest = sandbox.sh("head -c 25M /dev/urandom | tee unsynced | md5sum")
    if rest:
        sandbox.act(rest)
        assert "freeze the guest" in server.log
    sandbox.act("stop")
    server.restart("--pool", 0)
    sandbox.act("start")
    assert sandbox.sh("md5sum < unsynced") == digest
