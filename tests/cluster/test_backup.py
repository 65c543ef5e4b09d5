"""The commands of docs/backup.md, as they are written there."""

import contextlib

import pytest

from support import Sandbox, Server, wait_until
from support.cluster import SHORT_LEASE
from support.cluster_annex import commands_under, nodes_of, run_on_machine
from support.contents import SMALL_SERVER, assert_holds, create_marked, read_marks, write_marks
from support.policies import SECRETS, secret_body, sending

pytestmark = pytest.mark.slow


def create_with_secret(api):
    """Its gateway gets the secret at each wake, which so fails without the key to that."""
    secret = api.post(SECRETS, secret_body()).expect(201)
    return create_marked(api, network_policy=sending(secret["credential_reference_id"], "a.test"))


def test_a_machine_is_restored_with_its_processes(new_server):
    old = new_server(*SMALL_SERVER)
    sandbox, marks = create_with_secret(old.api)
    snapshot = sandbox.checkpoint()
    run_on_machine(commands_under("Back up a machine"), old, old.folder)
    old.stop()
    assert old.run("serve", "--purge").returncode == 0

    with contextlib.closing(Server(*SMALL_SERVER)) as new:
        run_on_machine(commands_under("Restore a machine"), new, old.folder)
        new.start()
        new.api.token = old.api.token
        assert_holds(Sandbox(new.api, sandbox.id), "suspended", marks)
        assert read_marks(new.api.create(template=snapshot)) == marks


def rclone_settings(annex):
    remote = {
        "TYPE": "s3",
        "PROVIDER": "Other",
        "ENDPOINT": annex.s3.endpoint,
        "ACCESS_KEY_ID": annex.s3.key_id,
        "SECRET_ACCESS_KEY": annex.s3.secret,
    }
    variables = {f"RCLONE_CONFIG_STORE_{name}": value for name, value in remote.items()}
    # Debian 12's rclone fails on any such bundle, and this endpoint is plain HTTP.
    return variables | {"BUCKET": f"store:{annex.bucket}/{annex.prefix}", "AWS_CA_BUNDLE": ""}


def clean_up(api):
    api.post("/v1/templates:prune").expect(200)


def test_a_cluster_is_restored_from_a_backup_that_was_taken_while_it_changed(new_annex):
    old, new = new_annex(), new_annex()
    member = old.both("--lease", f"{SHORT_LEASE}s", "--node-name", "old")
    member.start()
    api, folder = member.api, member.folder
    resting, marks = create_with_secret(api)
    snapshot = resting.checkpoint()
    resting.suspend()
    running, earlier_marks = create_marked(api, "suspended")
    running.wake()
    write_marks(running)

    for line in commands_under("Back up a cluster"):
        old.shell(line, folder, **rclone_settings(old))
        if line.startswith("pg_dump"):
            objects = old.objects()
            resting.delete()
            api.delete_snapshot(snapshot)
            clean_up(api)
            assert old.objects() == objects
    wait_until(lambda: clean_up(api) or len(old.objects()) < len(objects), "the garbage to go")
    running.delete()
    member.stop()

    for line in commands_under("Restore a cluster"):
        new.shell(line, folder, **rclone_settings(new))
    new.variables["AIRLOCK_JOIN_TOKEN"] = old.variables["AIRLOCK_JOIN_TOKEN"]
    replica, worker = new.replica(), new.worker("--node-name", "new")
    replica.start()
    worker.start()
    replica.api.token = api.token
    api = replica.api

    def states():
        return {node["name"]: node["state"] for node in nodes_of(replica)}

    wait_until(lambda: states() == {"old": "lost", "new": "ready"}, "the old worker to be lost")
    assert replica.run("node", "rm", "old").returncode == 0
    assert_holds(Sandbox(api, resting.id), "suspended", marks)
    assert_holds(Sandbox(api, running.id), "failed", earlier_marks)
    assert read_marks(api.create(template=snapshot)) == marks
    api.delete_sandboxes([each["id"] for each in api.sandboxes()])
