"""`airlock cluster import`, by the commands of docs/backup.md."""

import contextlib
import signal
import sqlite3

import pytest

from support import AIRLOCK, Sandbox
from support.cluster_annex import commands_under, run_on_machine
from support.contents import SMALL_SERVER, assert_holds, create_marked, read_marks
from support.images import busybox_archive, start_import
from support.policies import SECRETS, secret_body, sending
from support.releases import serving_release

GUEST_ROOT = "cat /etc/airlock/root.crt"
LOGIN = {"email": "ada@example.com", "password": "correct horse battery"}


def stamp(path):
    """
    Any change to a file moves its change time. So does each link that another server makes to the
    kernel or the stock template, which are root's and shared by the host.
    """
    status = path.lstat()
    is_shared = status.st_uid == 0 and path.parent.name == "blobs"
    time = status.st_mtime_ns if is_shared else status.st_ctime_ns
    return time, status.st_size, status.st_mode


def survey(folder):
    return {path: stamp(path) for path in folder.rglob("*")}


def importing(machine):
    return AIRLOCK, "cluster", "import", "--state", machine.state


def releases_of(api):
    variants = [each for template in api.items("/v1/templates") for each in template["variants"]]
    return {each["reference"]: each["content_hash"] for each in variants}


def rows_of(machine):
    """How many each table has."""
    address = f"file:{machine.state}/data/airlock.db?immutable=1"
    with contextlib.closing(sqlite3.connect(address, uri=True)) as records:
        tables = records.execute("SELECT name FROM sqlite_schema WHERE type = 'table'").fetchall()
        return {
            name: records.execute(f"SELECT count(*) FROM {name}").fetchone()[0]
            for (name,) in tables
        }


@pytest.mark.slow
def test_all_that_a_machine_held_works_in_the_cluster(annex, new_server, tmp_path):
    (tmp_path / "password").write_text(LOGIN["password"])
    user = ("--admin-email", LOGIN["email"], "--admin-password-file", tmp_path / "password")
    machine = new_server(*SMALL_SERVER, *user)
    api, label = machine.api, {"note": 'it\'s "ünïcode" \\ $1 \U0001f600'}
    secret = api.post(SECRETS, secret_body(name="KEY")).expect(201)
    policy = sending(secret["credential_reference_id"], "api.test")
    running, marks = create_marked(api, name="runner", metadata=label, network_policy=policy)
    snapshot, root = running.checkpoint(), running.sh(GUEST_ROOT)
    stopped, disk_marks = create_marked(api, "stopped")
    start_import(machine, "tiny", busybox_archive(tmp_path)).succeed()
    token, templates = api.token, releases_of(api)

    assert "another server is using it" in annex.run(*importing(machine)).stderr
    machine.stop()
    refused = annex.run(*importing(machine))
    assert refused.returncode == 1
    assert f"sandbox {running.id} (runner) is running" in refused.stderr
    assert "`airlock suspend`" in refused.stderr
    assert stopped.id not in refused.stderr
    machine.start()

    *preparation, last = commands_under("Import a machine")
    run_on_machine(preparation, machine, tmp_path)
    machine.stop()
    before = survey(machine.state)
    done = annex.shell(last, tmp_path, AIRLOCK_STATE=str(machine.state))
    assert "2 sandboxes and 1 checkpoints" in done.stdout
    assert survey(machine.state) == before
    for table, count in rows_of(machine).items():
        assert int(annex.sql(f"SELECT count(*) FROM {table}")[0][0]) >= count, table

    annex.variables["AIRLOCK_JOIN_TOKEN"] = (tmp_path / "join-token").read_text()
    replica, worker = annex.replica(), annex.worker()
    replica.start()
    api = replica.api
    api.token = token
    assert releases_of(api) == templates
    assert api.get(f"{SECRETS}/KEY").expect(200) == secret
    assert api.post("/auth/v1/sessions", LOGIN, token=None).status == 200
    worker.start()
    # Whatever the import has not tied to a record would go now.
    api.post("/v1/templates:prune").expect(200)
    running, stopped = Sandbox(api, running.id), Sandbox(api, stopped.id)
    assert (running.get()["metadata"], running.get()["node_id"]) == (label, None)
    # A wake opens the secret for its gateway.
    assert_holds(running, "suspended", marks)
    assert_holds(stopped, "stopped", disk_marks)
    assert read_marks(api.create(template=snapshot)) == marks
    assert api.create(resources={"memory_mib": 256}).sh(GUEST_ROOT) == root
    assert api.create(template="tiny", resources={"memory_mib": 256}).sh("echo hi") == "hi"
    api.delete_sandboxes([each["id"] for each in api.sandboxes()])


@pytest.mark.slow
def test_members_wait_for_an_import_that_was_interrupted(new_annex, new_server):
    annex, used = new_annex(), new_annex()
    machine = new_server(*SMALL_SERVER)
    names = [f"KEY_{number}" for number in range(3)]
    for name in names:
        machine.api.post(SECRETS, secret_body(name=name)).expect(201)
    # What it acknowledged is then only in the database's log.
    machine.kill()

    used.replica().start()
    refused = used.run(*importing(machine))
    assert (refused.returncode, "has a cluster's records" in refused.stderr) == (1, True)
    assert used.sql("SELECT * FROM imports") == []

    with annex.popen(*importing(machine)) as process:
        assert "blob 1 of" in process.stderr.readline()
        process.send_signal(signal.SIGINT)
    assert process.returncode == 128 + signal.SIGINT
    replica = annex.replica()
    replica.launch()
    replica.await_unready("the end of `airlock cluster import`")
    assert annex.sql("SELECT * FROM secrets") == []

    assert annex.run(*importing(machine)).returncode == 0
    replica.await_ready()
    assert sorted(each["name"] for each in replica.api.items(SECRETS)) == names
    assert "already been imported" in annex.run(*importing(machine)).stderr


@pytest.fixture
def released():
    with serving_release("66ba631") as machine:
        yield machine


@pytest.mark.slow
def test_a_machine_of_a_released_build_is_imported_and_stays_as_it_was(annex, released):
    machine = released
    sandbox, marks = create_marked(machine.api, "suspended")
    machine.stop()
    before = survey(machine.state)
    done = annex.run(*importing(machine))
    assert done.returncode == 0, done.stderr
    assert survey(machine.state) == before
    member = annex.both()
    member.start()
    member.api.token = machine.api.token
    assert_holds(Sandbox(member.api, sandbox.id), "suspended", marks)
