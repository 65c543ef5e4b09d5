"""What a sandbox keeps through a reboot, a crash, a full disk, damage and an upgrade."""

import contextlib
import json
import os
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

from support import AIRLOCK, Sandbox, Server, guard, output_of, wait_until
from support.audit import audit, checkpoints_of, empty_and_audit, kill_jails, processes_of
from support.contents import (
    SMALL,
    SMALL_SERVER,
    assert_holds,
    create_marked,
    read_marks,
    write_marks,
)
from support.jails import Process, folder_of_checkpoint, jail_of, kill_and_wait
from support.releases import serving_release

# Each release, and whether it could make checkpoints.
RELEASES = {"ee6e0bc": False, "66ba631": True, "076934a": True}
SMALL_DISK_SIZE = 3 << 30
COUNTER = 'i=0; until [ -e enough ]; do echo $((i += 1)); sleep 0.05; done; echo "$i in all"'


def run(*command, seconds=60, **options):
    done = subprocess.run(
        command, capture_output=True, timeout=guard(seconds), check=False, **options
    )
    assert done.returncode == 0, (command, done.stdout[-2000:], done.stderr[-2000:])
    return done.stdout


@contextlib.contextmanager
def small_filesystem():
    with tempfile.TemporaryDirectory(prefix="airlock-test-", dir="/var/tmp") as name:
        image, mounted = Path(name, "image"), Path(name, "mounted")
        os.chmod(name, 0o755)
        mounted.mkdir()
        with image.open("wb") as file:
            file.truncate(SMALL_DISK_SIZE)
        run("/usr/sbin/mkfs.ext4", "-q", "-m", "0", image)
        run("mount", "-o", "loop,noinit_itable", image, mounted)
        try:
            yield mounted
        finally:
            # Lazily, as the last dialler takes a moment to end.
            run("umount", "--lazy", mounted)


@pytest.fixture(scope="module")
def private():
    with small_filesystem() as mounted, contextlib.closing(Server(*SMALL_SERVER)) as server:
        server.state = mounted / "state"
        server.start()
        yield server


@pytest.fixture
def server(private):
    yield private
    empty_and_audit(private)


def failure_of(api, accepted, code):
    """The message of an operation that must fail with this code."""
    operation = api.finish(accepted)
    assert operation["terminal_error_code"] == code, str(operation["terminal_error"])
    return operation["terminal_error"]["message"]


class Counting:
    """A command that counts, and all that its readers have seen."""

    def __init__(self, sandbox):
        self.sandbox = sandbox
        self.command = sandbox.command("sh", "-c", COUNTER)
        self.events = []

    def attach(self):
        ids = [event.id for event in self.events if event.id is not None]
        stream = self.command.attach(ids[-1] if ids else None)
        self.events += stream.until("stdout")
        return stream

    def assert_ends_with_each_line_once(self):
        with self.attach() as stream:
            self.sandbox.sh("touch enough")
            self.events += stream.rest()
        *numbers, total = output_of(self.events).decode().splitlines()
        assert numbers == [str(number + 1) for number in range(len(numbers))]
        assert total == f"{len(numbers)} in all"
        assert self.events[-2]["exit_code"] == 0


def test_five_sandboxes_and_their_streams_carry_on_after_kill_9(server):
    made = [create_marked(server.api) for _ in range(5)]
    counters = [Counting(sandbox) for sandbox, _ in made]
    with contextlib.ExitStack() as streams:
        for counter in counters:
            streams.enter_context(counter.attach())
        server.kill()
    server.start()
    assert [item["state"] for item in server.api.sandboxes()] == ["running"] * 5
    audit(server)
    for counter, (sandbox, marks) in zip(counters, made, strict=True):
        counter.assert_ends_with_each_line_once()
        assert read_marks(sandbox) == marks


def test_a_reboot_keeps_suspended_sandboxes_checkpoints_and_what_was_synced(server):
    running, saved = create_marked(server.api)
    snapshot = running.checkpoint()
    latest = write_marks(running)
    paused, _ = create_marked(server.api, "paused")
    suspended, kept = create_marked(server.api, "suspended")
    note = jail_of(server, paused).folder / "exit"
    server.kill()
    kill_jails(server)
    # An orderly shutdown can end a VMM first, and its warden then notes that.
    note.write_text("the VMM was killed by signal 15")
    os.utime(note, (0, 0))
    server.start()
    assert [each.state for each in (running, paused)] == ["stopped", "stopped"]
    audit(server)
    failure_of(server.api, paused.begin("wake"), "conflict")
    assert_holds(suspended, "suspended", kept)
    assert_holds(running, "stopped", latest.synced_only)
    assert_holds(server.api.create(template=snapshot), "running", saved)


def crash(server, sandbox):
    kill_and_wait(jail_of(server, sandbox).vmm)
    wait_until(lambda: sandbox.state == "failed", "the sandbox to fail")
    assert "killed by signal 9" in sandbox.get()["failure_message"]
    audit(server)


def test_after_its_vmm_crashed_a_sandbox_rolls_back_or_starts(server):
    sandbox, saved = create_marked(server.api)
    snapshot = sandbox.checkpoint()
    write_marks(sandbox)
    crash(server, sandbox)
    sandbox.rollback(snapshot)
    assert_holds(sandbox, "suspended", saved)
    assert not sandbox.get().get("failure_message")

    latest = write_marks(sandbox)
    crash(server, sandbox)
    assert_holds(sandbox, "failed", latest.synced_only)
    assert not sandbox.get().get("failure_message")


@contextlib.contextmanager
def disk_filled(server, spare):
    """Leaves at most `spare` bytes free."""
    path = server.state.parent / "filler"
    try:
        with path.open("wb") as filler:
            os.sync()
            # This takes all that there is before it fails.
            with pytest.raises(OSError, match="No space left"):
                os.posix_fallocate(filler.fileno(), 0, SMALL_DISK_SIZE)
            filler.truncate(os.fstat(filler.fileno()).st_size - spare)
            os.fsync(filler.fileno())
        yield
    finally:
        path.unlink()
        os.sync()


# With some room the save begins, and runs out halfway.
@pytest.mark.parametrize("spare", [36 << 20, 0], ids=["nearly", "wholly"])
def test_a_full_host_disk_fails_the_operation_and_the_sandbox_runs_on(server, spare):
    api = server.api
    sandbox, marks = create_marked(api)
    sandbox.sh("head -c 8M /dev/urandom > /dev/shm/ballast")
    with disk_filled(server, spare):
        for action in ("suspend", "checkpoint", "fork"):
            failure_of(api, sandbox.begin(action), "capacity_unavailable")
            assert sandbox.state == "running"
            assert sandbox.sh("echo fine") == "fine"
        audit(server)
        assert len(api.sandboxes()) == 1 and checkpoints_of(api) == []

    assert read_marks(sandbox) == marks
    marks = write_marks(sandbox)
    sandbox.checkpoint()
    assert_holds(*sandbox.fork(), "running", marks)
    sandbox.suspend()
    assert_holds(sandbox, "suspended", marks)


def test_a_guest_that_writes_to_a_full_host_disk_waits_for_room(server):
    sandbox = server.api.create(resources=SMALL)
    script = "head -c 8M /dev/urandom | tee /dev/shm/same | dd of=file bs=1M conv=fsync"
    if server.api.info()["runtime"] == "firecracker":
        pytest.skip("Firecracker gives its guest an I/O error instead")
    writer = sandbox.command("sh", "-c", f"until [ -e /dev/shm/go ]; do sleep 0.1; done; {script}")
    with writer.attach() as stream:
        with disk_filled(server, 0):
            sandbox.sh("(sleep 0.5; touch /dev/shm/go) >/dev/null 2>&1 &")
            # Nothing outside tells of the wait. Too short a time would only weaken the test.
            time.sleep(3)
            failure_of(server.api, sandbox.begin("suspend"), "capacity_unavailable")
        assert stream.rest()[-2]["exit_code"] == 0
    sandbox.sh("dd if=file iflag=direct bs=1M | cmp - /dev/shm/same")
    assert write_marks(sandbox) == read_marks(sandbox)


def flipped(whole):
    middle = len(whole) // 2
    return whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :]


def of_another_cpu(manifest):
    return json.dumps(json.loads(manifest) | {"cpu": "Other family 1"}).encode()


# A file, and what becomes of its contents; None takes it away.
DAMAGE = {
    "flipped byte": ("snapshot", flipped),
    "cut short": ("snapshot", lambda whole: whole[: len(whole) // 2]),
    "no disk": ("disk", None),
    "no memory": ("memory", None),
    "half a manifest": ("manifest.json", lambda whole: whole[: len(whole) // 2]),
    "another CPU": ("manifest.json", of_another_cpu),
}


@contextlib.contextmanager
def damaged(server, folder, damage):
    """Replaces the file, since other machines may hold links to it."""
    name, spoil = DAMAGE[damage]
    path, aside = folder / name, server.state.parent / "aside"
    path.rename(aside)
    if spoil:
        path.write_bytes(spoil(aside.read_bytes()))
        os.chown(path, aside.stat().st_uid, aside.stat().st_gid)
    try:
        yield
    finally:
        aside.rename(path)


def slow_but(quick, cases):
    return [each if each in quick else pytest.param(each, marks=pytest.mark.slow) for each in cases]


@pytest.mark.parametrize("damage", slow_but(["flipped byte", "no memory"], DAMAGE))
def test_a_damaged_snapshot_is_refused_by_name_and_nothing_changes(server, damage):
    api = server.api
    sandbox, saved = create_marked(api)
    snapshot = sandbox.checkpoint()
    latest = write_marks(sandbox)

    def assert_refused(accepted, name, state):
        assert name in failure_of(api, accepted, "failed_precondition")
        assert sandbox.state == state
        assert {item["state"] for item in api.sandboxes() if item["id"] != sandbox.id} <= {"failed"}

    with damaged(server, folder_of_checkpoint(server, snapshot), damage):
        assert_refused(api.begin_create(template=snapshot), snapshot, "running")
        assert_refused(sandbox.begin("rollback", snapshot_name=snapshot), snapshot, "running")
        assert read_marks(sandbox) == latest
        sandbox.suspend()
        assert_refused(sandbox.begin("rollback", snapshot_name=snapshot), snapshot, "suspended")
    with damaged(server, jail_of(server, sandbox).folder, damage):
        assert_refused(sandbox.begin("wake"), sandbox.id, "suspended")
        assert_refused(sandbox.begin("fork", count=2), sandbox.id, "suspended")
    audit(server)
    assert_holds(sandbox, "suspended", latest)
    sandbox.rollback(snapshot)
    assert_holds(sandbox, "running", saved)


def test_a_sandbox_whose_snapshot_is_gone_is_left_with_its_disk(server):
    sandbox, _ = create_marked(server.api, "suspended")
    (jail_of(server, sandbox).folder / "snapshot").unlink()
    assert sandbox.id in failure_of(server.api, sandbox.begin("wake"), "failed_precondition")
    assert sandbox.state == "stopped"


@pytest.mark.slow
@pytest.mark.parametrize("damage", ["flipped byte", "no memory", "another CPU"])
def test_a_snapshot_that_cannot_be_loaded_starts_from_its_disk(server, damage):
    sandbox, marks = create_marked(server.api, "suspended")
    name, spoil = DAMAGE[damage]
    path = jail_of(server, sandbox).folder / name
    if spoil:
        path.write_bytes(spoil(path.read_bytes()))
    else:
        path.unlink()
    sandbox.act("start")
    assert_holds(sandbox, "running", marks.on_disk)
    marks = write_marks(sandbox)
    sandbox.suspend()
    assert_holds(sandbox, "suspended", marks)


def booting_vmm(server):
    """The VMM of the server's only machine, as soon as it has one."""

    def find():
        return [vmm for _, warden in processes_of(server, "warden") for vmm in warden.children]

    return wait_until(find, "a VMM to start")[0]


def begin_boot(server, way):
    """The Accepted of an operation that has to boot."""
    if way == "create":
        # No other test has this shape.
        return server.api.begin_create(resources={"memory_mib": 264})
    sandbox = server.api.create(resources=SMALL)
    sandbox.act("kill")
    return sandbox.begin("start")


@pytest.mark.parametrize("way", ["create", "start"])
def test_a_delete_does_not_wait_for_a_boot_that_never_ends(server, way):
    accepted = begin_boot(server, way)
    os.kill(booting_vmm(server).pid, signal.SIGSTOP)
    Sandbox(server.api, accepted["sandbox_id"]).delete()
    assert server.api.finish(accepted)["state"] == "canceled"
    assert server.api.sandboxes() == []
    audit(server)


@pytest.mark.slow
def test_a_start_is_run_again_though_its_first_vm_is_slow_to_end(server):
    accepted = begin_boot(server, "start")
    warden = Process(int(booting_vmm(server).status["PPid"]))
    # As on a busy host: the warden has not seen its server die by the time the next one looks.
    os.kill(warden.pid, signal.SIGSTOP)
    server.kill()
    server.start()
    with contextlib.suppress(ProcessLookupError):
        os.kill(warden.pid, signal.SIGCONT)
    server.api.succeed(accepted)
    audit(server)


@pytest.mark.slow
def test_a_failed_boot_names_its_cause_and_holds_nothing(server):
    api = server.api
    sandbox = api.create(resources=SMALL)
    sandbox.act("kill")
    with open(jail_of(server, sandbox).folder / "disk", "r+b") as disk:
        disk.write(bytes(4096))
    assert "mount the writable disk" in failure_of(api, sandbox.begin("start"), "operation_failed")
    assert sandbox.state in ("stopped", "failed")
    audit(server)

    accepted = begin_boot(server, "create")
    kill_and_wait(booting_vmm(server))
    assert "boot the template" in failure_of(api, accepted, "operation_failed")
    audit(server)


@pytest.fixture
def released_server(release):
    with serving_release(release) as server:
        yield server


@pytest.mark.slow
@pytest.mark.parametrize("release", RELEASES)
def test_sandboxes_of_a_released_build_live_on_after_an_upgrade(released_server, release):
    server = released_server
    made = {state: create_marked(server.api, state) for state in ("running", "paused", "suspended")}
    checkpoints = [(each.checkpoint(), marks) for each, marks in made.values() if RELEASES[release]]
    counter = Counting(made["running"][0])
    with counter.attach():
        server.stop()
    server.program = AIRLOCK
    server.start()
    audit(server)
    counter.assert_ends_with_each_line_once()

    for snapshot, marks in checkpoints:
        restored = server.api.create(template=snapshot)
        assert_holds(restored, "running", marks)
        restored.delete()

    for state, (sandbox, marks) in made.items():
        # First as it was left, under the old warden or in the old snapshot.
        (child,) = sandbox.fork()
        snapshot = sandbox.checkpoint()
        assert_holds(child, "running", marks)
        assert child.sh("hostname") == child.id[-12:]
        assert_holds(sandbox, state, marks)
        latest = write_marks(sandbox)
        sandbox.suspend()
        assert_holds(sandbox, "suspended", latest)
        sandbox.rollback(snapshot)
        assert_holds(sandbox, "running", marks)
        latest = write_marks(sandbox)
        sandbox.act("stop")
        assert_holds(sandbox, "stopped", latest.on_disk)
        # The boot has given it the disk of modules.
        assert "fuse" in sandbox.sh("exec </dev/fuse; cat /proc/filesystems")
        audit(server)
    empty_and_audit(server)
