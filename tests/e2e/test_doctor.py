"""Doctor lists the saved memory that this host cannot restore."""

import contextlib
import json
import os
import shutil
import sqlite3
import subprocess
import tempfile
from pathlib import Path

import pytest

from support import AIRLOCK, guard
from support.jails import jail_of
from support.server import VMM

OLD_VMM = {"snapshot_format": "0.1", "vmm_version": "0.1.2"}


def findings(state, program=AIRLOCK, **options):
    command = [program, "doctor", "--json", "--vmm", VMM, "--state", state]
    result = subprocess.run(command, capture_output=True, timeout=guard(), check=False, **options)
    assert result.stderr == b""
    return [each for each in json.loads(result.stdout) if each["check"] == "snapshots"]


def rewrite(manifest, changes):
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | changes))


@pytest.fixture(scope="module")
def sleeper(api):
    sandbox = api.create(name="sleeper")
    sandbox.suspend()
    yield sandbox
    sandbox.delete()


class Copy:
    """A state folder with no server: the shared one's database, and stand-ins for machines."""

    def __init__(self, state, server, sleeper):
        self.state, self.data = state, state / "data"
        self.data.mkdir(0o700)
        original = f"file:{server.state}/data/airlock.db?mode=ro"
        with (
            contextlib.closing(sqlite3.connect(original, uri=True)) as source,
            contextlib.closing(sqlite3.connect(self.data / "airlock.db")) as copy,
        ):
            source.backup(copy)
        real = jail_of(server, sleeper).folder
        self.machine = self.data / "machines" / real.name
        self.machine.mkdir(parents=True)
        self.manifest = Path(shutil.copy(real / "manifest.json", self.machine))
        (self.machine / "snapshot").touch()
        self.owner = real.stat().st_uid
        for path in (self.data, *self.data.rglob("*")):
            os.chown(path, self.owner, self.owner)

    def sql(self, script):
        with contextlib.closing(sqlite3.connect(self.data / "airlock.db")) as database:
            database.executescript(script)


@pytest.fixture
def copy(server, sleeper):
    with tempfile.TemporaryDirectory(prefix="airlock-test-", dir="/var/tmp") as folder:
        os.chmod(folder, 0o755)
        yield Copy(Path(folder), server, sleeper)


def test_it_names_what_a_running_server_would_refuse(server, sleeper):
    assert [each["status"] for each in findings(server.state)] == ["ok"]
    manifest = jail_of(server, sleeper).folder / "manifest.json"
    original = manifest.read_text()
    try:
        rewrite(manifest, OLD_VMM)
        printed = server.run("doctor", "--vmm", VMM)
        refused = server.api.finish(sleeper.begin("wake"))
    finally:
        manifest.write_text(original)
    assert refused["terminal_error_code"] == "failed_precondition"
    assert printed.returncode == 0
    assert f"sandbox {sleeper.id} (sleeper): its memory was saved by" in printed.stdout
    assert f"`airlock start {sleeper.id}`" in printed.stdout


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        (OLD_VMM, "install 0.1.2 again"),
        ({"runtime": "other"}, "saved by other"),
        ({"cpu": "\x1b[2Jold\nCPU"}, "another CPU"),
        ({"vcpus": 0}, "manifest.json is damaged"),
    ],
)
def test_it_gives_the_reason_without_a_server_and_leaves_no_file(copy, sleeper, changes, reason):
    rewrite(copy.manifest, changes)
    copy.sql("UPDATE sandboxes SET name = 'a' || char(27, 10) || 'b'")
    before = set(copy.state.rglob("*"))
    [found] = findings(copy.state)
    assert found["status"] == "warning" and found["detail"].isprintable()
    assert sleeper.id in found["detail"] and reason in found["detail"]
    assert set(copy.state.rglob("*")) == before


def test_it_lists_checkpoints_but_not_discarded_ones(copy):
    rewrite(copy.manifest, OLD_VMM)
    copy.sql(f"""
        UPDATE sandboxes SET machine_id = '';
        DELETE FROM checkpoints;
        INSERT INTO checkpoints (
            org_id, id, sandbox_id, name, tier, state, has_memory, machine_id, size,
            template_reference, template_digest, vcpus, memory_mib, disk_mib, env, heritage,
            created_at)
        VALUES ('', 'snap_1', '', 'prepared', 'manual', 'ready', 1, '{copy.machine.name}', 0,
            '', '', 1, 512, 10240, '{{}}', '{{}}', 0)
    """)
    [found] = findings(copy.state)
    assert found["detail"].startswith("checkpoint snap_1 (prepared): its memory was saved by")
    assert "`restore_memory: false`" in found["advice"]
    copy.sql("UPDATE checkpoints SET state = 'discarded'")
    assert [each["status"] for each in findings(copy.state)] == ["ok"]


def test_a_new_kernel_or_a_machine_without_memory_is_no_finding(copy):
    rewrite(copy.manifest, {"kernel": "0" * 64, "initramfs": "1" * 64, "host_kernel": "2.6"})
    [found] = findings(copy.state)
    assert (found["status"], found["detail"][:2]) == ("ok", "1 ")
    rewrite(copy.manifest, OLD_VMM)
    (copy.machine / "snapshot").unlink()
    [found] = findings(copy.state)
    assert (found["status"], found["detail"][:2]) == ("ok", "0 ")


def test_the_last_releases_database_is_read_and_not_migrated(copy, sleeper):
    rewrite(copy.manifest, OLD_VMM)
    copy.sql("DROP TABLE checkpoints; DELETE FROM migrations WHERE version > 2")
    before = (copy.data / "airlock.db").read_bytes()
    [found] = findings(copy.state)
    assert sleeper.id in found["detail"]
    assert (copy.data / "airlock.db").read_bytes() == before


def test_a_link_is_not_followed_as_root(copy):
    private = copy.state / "private.json"
    rewrite(copy.manifest, {"cpu": "for root alone"})
    shutil.copy(copy.manifest, private)
    private.chmod(0o600)
    copy.manifest.unlink()
    copy.manifest.symlink_to(private)
    [found] = findings(copy.state)
    assert "Permission denied" in found["detail"]

    (copy.data / "airlock.db").unlink()
    (copy.data / "airlock.db").symlink_to(copy.state / "planted")
    [found] = findings(copy.state)
    assert found["detail"].startswith("not checked: ") and not (copy.state / "planted").exists()


def test_what_cannot_be_read_is_not_called_fine(copy):
    program = shutil.copy(AIRLOCK, copy.state)
    [found] = findings(copy.state, program, user=65534)
    assert (found["status"], found["advice"]) == ("warning", "run `sudo airlock doctor`")
    (copy.data / "airlock.db").write_text("no database" * 100)
    [found] = findings(copy.state)
    assert found["status"] == "warning" and "not a database" in found["detail"]
    assert [each["status"] for each in findings(copy.state / "unused")] == ["ok"]


@pytest.mark.slow
def test_a_file_that_never_answers_does_not_hang_it(copy):
    copy.manifest.unlink()
    os.mkfifo(copy.manifest, 0o644)
    [found] = findings(copy.state)
    assert found["detail"].startswith("not checked: ")
