"""Checkpoints: taking, finding, rolling back to, creating from and removing them."""

import os
import shutil
import time

import pytest

from support import Sandbox, new_key, wait_until
from support.jails import Process, jail_of
from support.marks import assert_marks, assert_only_disk_marks, mark, start_marks
from support.policies import allowing, set_policy
from support.shapes import UNUSED_UUID, brief, is_id, seconds

pytestmark = pytest.mark.usefixtures("sweep")

NO_SNAPSHOT = f"snap_{UNUSED_UUID}"


def ids(snapshots):
    return [snapshot["id"] for snapshot in snapshots]


def error_code(api, answer):
    """Of a request that is refused either at once or in its operation."""
    return (
        api.finish(answer.json)["terminal_error_code"]
        if answer.status == 202
        else answer.json["code"]
    )


@pytest.mark.core
def test_a_checkpoint_from_taking_to_deleting(api, sandbox):
    own = api.create(env={"SECRET": "hunter2"})
    name = f"v1.0_{new_key()}".ljust(128, "-")
    accepted = own.begin("checkpoint", name=name)
    operation = api.succeed(accepted)
    first = accepted["snapshot_id"]
    assert is_id(first, "snap_")
    assert (operation["kind"], operation["result"]["snapshot_id"]) == ("checkpoint_sandbox", first)
    assert operation["result"]["state"] == own.state == "running"

    shown, source = api.get(f"/v1/snapshots/{first}").expect(200), own.get()
    assert shown["size_bytes"] > 0
    assert seconds(source["created_at"]) < seconds(shown["created_at"]) <= time.time()
    assert shown == {
        "id": first,
        "sandbox_id": own.id,
        "snapshot_type": "full",
        "state": "ready",
        "label": name,
        "retention_tier": "manual",
        "failure_reason": None,
        "resources": source["allocated"],
        **{field: source[field] for field in ("template", "template_digest")},
        **{field: shown[field] for field in ("size_bytes", "created_at")},
    }
    for reference in (first, name):
        assert api.get(f"{own.path}/snapshots/{reference}").expect(200) == shown
        for method in ("GET", "DELETE"):
            elsewhere = api.request(method, f"{sandbox.path}/snapshots/{reference}")
            elsewhere.expect_error(404, "not_found")
    api.post(f"{own.path}:checkpoint", {"name": name}, key=True).expect_error(409, "conflict")

    second, third = own.checkpoint(memory=False), own.checkpoint()
    namesake = sandbox.checkpoint(name=name)
    listed = api.items(f"{own.path}/snapshots", limit=2)
    assert ids(listed) == [third, second, first]
    assert (listed[1]["snapshot_type"], listed[1]["label"]) == ("disk", None)
    assert ids(api.items("/v1/snapshots", limit=3))[:4] == [namesake, third, second, first]
    assert ids(api.items(f"/v1/snapshots?name={name}")) == [namesake, first]
    assert ids(api.items(f"/v1/snapshots?name={name}&sandbox_id={own.id}")) == [first]

    assert api.delete(f"{own.path}/snapshots/{name}").status == 204
    for method in ("GET", "DELETE"):
        api.request(method, f"/v1/snapshots/{first}").expect_error(404, "not_found")
    again = own.checkpoint(name=name)
    own.delete()
    assert ids(api.items(f"/v1/snapshots?sandbox_id={own.id}")) == [again, third, second]


def test_a_checkpoint_leaves_each_state_as_it_was_and_a_rollback_picks_the_next(api):
    sandbox = api.create()
    start_marks(sandbox)
    for verb, state in [("pause", "paused"), ("suspend", "suspended"), ("stop", "stopped")]:
        sandbox.wake()
        mark(sandbox, verb)
        sandbox.act(verb)
        sandbox.checkpoint(name=state)
        assert sandbox.state == state
    assert [each["snapshot_type"] for each in sandbox.snapshots()] == ["disk", "full", "full"]

    def state_after(name, **fields):
        operation = sandbox.rollback(name, **fields)
        assert operation["kind"] == "rollback_sandbox"
        assert operation["result"]["state"] == sandbox.state
        return sandbox.state

    assert state_after("paused") == "suspended"
    sandbox.wake()
    assert_marks(sandbox, "pause")
    sandbox.pause()
    assert state_after("suspended") == "suspended"
    assert state_after("paused", memory=False) == "stopped"
    assert state_after("suspended", auto_restart=True) == "running"
    assert_marks(sandbox, "pause", "suspend")
    assert state_after("stopped") == "stopped"


def test_a_rollback_keeps_the_record_the_policy_and_the_log(api):
    sandbox = api.create(metadata={"at": "first"}, network_policy=allowing("old.test"))
    checkpoint = sandbox.checkpoint()
    later = sandbox.command("sleep", "999")
    sandbox.update(metadata={"at": "second"})
    set_policy(sandbox, allowing())
    assert sandbox.sh("curl -so /dev/null -w %{http_code} http://one.test/") == "403"
    log = api.items(f"{sandbox.path}/network-log")

    with later.attach() as stream:
        stream.until("process_started")
        sandbox.rollback(checkpoint)
        assert stream.rest()[-1].name in {"closed", "error"}
    assert sandbox.processes() == []
    shown = sandbox.get()
    assert (shown["metadata"], shown["network_policy"]) == ({"at": "second"}, allowing())
    assert sandbox.sh("uname -n") == sandbox.id[-12:]
    assert sandbox.sh("curl -so /dev/null -w %{http_code} http://two.test/") == "403"
    longer = api.items(f"{sandbox.path}/network-log")
    assert (longer[: len(log)], longer[-1]["host"]) == (log, "two.test")
    assert ids(sandbox.snapshots()) == [checkpoint]

    def first_randomness():
        sandbox.rollback(checkpoint)
        return sandbox.sh("od -An -tx1 -N16 /dev/urandom")

    assert first_randomness() != first_randomness()


def test_a_rollback_to_what_is_not_the_sandbox_s_own_changes_nothing(api, sandbox):
    own = api.create()
    start_marks(own, "kept")
    foreign = sandbox.checkpoint(name="foreign")
    for name in ("absent", "foreign", foreign, NO_SNAPSHOT):
        answer = api.post(f"{own.path}:rollback", {"snapshot_name": name}, key=True)
        assert error_code(api, answer) == "not_found"
    assert_marks(own, "kept")


@pytest.mark.core
def test_a_sandbox_made_from_a_checkpoint_takes_its_guest_and_not_its_policies(api):
    source = api.create(
        env={"KEPT": "source", "CHANGED": "source"},
        metadata={"of": "source"},
        resources={"disk_mib": 12000},
        network_policy=allowing("a.test"),
        idle_timeout="2h",
        max_lifetime="1d",
    )
    start_marks(source, "source")
    checkpoint, before = source.checkpoint(), source.get()
    source.delete()

    heir = api.create(template=checkpoint, env={"CHANGED": "heir"})
    shown = heir.get()
    for field in ("template", "template_digest", "allocated"):
        assert shown[field] == before[field], field
    assert (shown["snapshot_id"], shown["parent_id"], shown["metadata"]) == (checkpoint, None, {})
    assert (shown["idle_timeout"], shown["max_lifetime"]) == ("21600s", None)
    assert shown["network_policy_inherited"]
    assert heir.sh("echo $KEPT $CHANGED; uname -n").split() == ["source", "heir", heir.id[-12:]]
    assert_marks(heir, "source")

    for resources in ({"vcpu": 2}, {"memory_mib": 1024}, {"disk_mib": 1000}):
        answer = api.post(
            "/v1/sandboxes", {"template": checkpoint, "resources": resources}, key=True
        )
        assert error_code(api, answer) == "invalid_request", resources
    answer = api.post("/v1/sandboxes", {"template": NO_SNAPSHOT}, key=True)
    assert error_code(api, answer) == "not_found"


@pytest.mark.slow
def test_a_disk_checkpoint_boots_with_what_was_not_yet_synced(api):
    sandbox = api.create()
    start_marks(sandbox, "unsynced")
    checkpoint = sandbox.checkpoint(memory=False)
    mark(sandbox, "later")
    sandbox.rollback(checkpoint, auto_restart=True)
    assert_only_disk_marks(sandbox, "unsynced")


@pytest.mark.slow
def test_a_create_without_the_memory_may_take_another_shape(api):
    source = api.create()
    start_marks(source, "source")
    resources = {"vcpu": 2, "memory_mib": 640}
    heir = api.create(template=source.checkpoint(), restore_memory=False, resources=resources)
    assert_only_disk_marks(heir, "source")
    assert heir.get()["allocated"] == resources | {"disk_mib": 10240}
    assert heir.sh("nproc") == "2"


def test_deleting_a_checkpoint_spares_the_operations_accepted_before(api):
    sandbox = api.create()
    start_marks(sandbox, "saved")
    checkpoint = sandbox.checkpoint()
    mark(sandbox, "lost")
    accepted = [sandbox.begin("suspend"), sandbox.begin("wake")]
    accepted.append(sandbox.begin("rollback", snapshot_name=checkpoint))
    at_once = {"key": True, "headers": {"Prefer": "wait=0"}}
    accepted.append(api.post("/v1/sandboxes", {"template": checkpoint}, **at_once).expect(202))
    api.delete_snapshot(checkpoint)
    for each in accepted:
        api.succeed(each)
    assert_marks(sandbox, "saved")
    assert_marks(Sandbox(api, accepted[-1]["sandbox_id"]), "saved")


@pytest.mark.core
def test_repeated_checkpoints_and_rollbacks_happen_once(api):
    sandbox, key = api.create(), new_key()
    start_marks(sandbox, "saved")

    def send(action, **fields):
        return api.post(f"{sandbox.path}:{action}", fields, key=key)

    taken = send("checkpoint", name="once").expect(202)
    api.succeed(taken)
    repeated = send("checkpoint", name="once", memory=True).expect(202)
    assert (repeated["operation_id"], repeated["snapshot_id"]) == (
        taken["operation_id"],
        taken["snapshot_id"],
    )
    send("checkpoint", name="other").expect_error(409, "idempotency_conflict")
    send("checkpoint", name="once", memory=False).expect_error(409, "idempotency_conflict")
    assert ids(sandbox.snapshots()) == [taken["snapshot_id"]]

    rolled = api.succeed(send("rollback", snapshot_name="once").expect(202))
    mark(sandbox, "later")
    api.delete_snapshot(taken["snapshot_id"])
    assert api.succeed(send("rollback", snapshot_name="once").expect(202)) == rolled
    send("rollback", snapshot_name="once", memory=False).expect_error(409, "idempotency_conflict")
    assert_marks(sandbox, "saved", "later")


def test_periodic_checkpoints_keep_the_newest_and_go_with_their_sandbox(api):
    sandbox = api.create()
    assert sandbox.get()["periodic_snapshots"] is None
    manual = sandbox.checkpoint()
    assert sandbox.act("enable_snapshots")["kind"] == "enable_sandbox_snapshots"
    assert sandbox.get()["periodic_snapshots"] == {"interval": "300s", "keep": 3}
    enabled = time.time()
    sandbox.act("enable_snapshots", interval="1s", keep=2)

    def periodic():
        return [each for each in sandbox.snapshots() if each["retention_tier"] == "periodic"]

    seen = {}

    def three_taken():
        seen.update((each["id"], each) for each in periodic() if each["state"] == "ready")
        return len(seen) >= 3

    wait_until(three_taken, "three periodic checkpoints")
    for number, taken in enumerate(sorted(seconds(each["created_at"]) for each in seen.values())):
        assert taken >= enabled + number + 1

    sandbox.pause()
    wait_until(lambda: [each["state"] for each in periodic()] == ["ready"] * 2, "two to be kept")
    kept = periodic()
    assert min(seen) not in ids(kept)
    time.sleep(1.5)
    assert sandbox.act("disable_snapshots")["kind"] == "disable_sandbox_snapshots"
    assert sandbox.get()["periodic_snapshots"] is None
    sandbox.rollback(kept[0]["id"], auto_restart=True)
    time.sleep(1.5)
    assert periodic() == kept
    sandbox.delete()
    assert ids(api.items(f"/v1/snapshots?sandbox_id={sandbox.id}")) == [manual]


@pytest.mark.parametrize(
    ("action", "body", "status"),
    [
        *(("checkpoint", {"name": bad}, 400) for bad in ("", "n" * 129, "a/b", "é", "snap_a")),
        ("checkpoint", {"name": 7}, 422),
        ("checkpoint", {"memory": "no"}, 422),
        ("rollback", {}, 422),
        ("rollback", {"snapshot_name": 7}, 422),
        ("rollback", {"snapshot_name": "a", "auto_restart": 1}, 422),
        *(("enable_snapshots", {"interval": bad}, 422) for bad in (60, "0s", "soon")),
        ("enable_snapshots", {"interval": "1.5s"}, 400),
        *(("enable_snapshots", {"keep": bad}, 400) for bad in (0, 101)),
        ("enable_snapshots", {"keep": "3"}, 422),
    ],
    ids=brief,
)
def test_a_wrong_request_takes_nothing(api, sandbox, action, body, status):
    api.post(f"{sandbox.path}:{action}", body, key=True).expect_error(status, "invalid_request")
    assert (sandbox.snapshots(), sandbox.get()["periodic_snapshots"]) == ([], None)


def test_unknown_and_malformed_snapshot_ids(api):
    for method in ("GET", "DELETE"):
        api.request(method, f"/v1/snapshots/{NO_SNAPSHOT}").expect_error(404, "not_found")
        for bad in ("snap_1", "name", f"sbx_{UNUSED_UUID}"):
            api.request(method, f"/v1/snapshots/{bad}").expect_error(400, "invalid_request")
    for query in ("sandbox_id=sbx_1", "limit=ten", "cursor=x"):
        api.get(f"/v1/snapshots?{query}").expect_error(400, "invalid_request")


@pytest.mark.slow
def test_storage_lasts_as_long_as_its_last_user_and_no_longer(new_server):
    server = new_server("--pool", 0)
    api = server.api
    source = api.create()
    start_marks(source, "source")
    checkpoint = source.checkpoint()
    child, sibling = source.fork(2)
    for each in (source, child):
        each.suspend()

    server.stop()
    shutil.rmtree(server.state / "data" / "bases")
    server.start()

    source.delete()
    heir = api.create(template=checkpoint)
    api.delete_snapshot(checkpoint)
    child.wake()
    for each in (heir, child):
        assert_marks(each, "source")
    heir.rollback(heir.checkpoint(name="last"))
    api.delete_sandboxes([heir.id, child.id, sibling.id])
    machines = server.state / "data" / "machines"
    assert os.listdir(machines)
    (last,) = api.items("/v1/snapshots")
    api.delete_snapshot(last["id"])
    wait_until(lambda: not os.listdir(machines), "all storage to be reclaimed")
    # The template's memory stays loaded for the next create.
    held = Process(server.process.pid).descriptors.values()
    assert sum("guest-memory" in target or str(machines) + "/" in target for target in held) <= 1


@pytest.mark.slow
def test_a_checkpoint_keeps_the_memory_of_a_base_that_the_cache_dropped(new_server):
    server = new_server("--pool", 0, shares_boots=False)
    api = server.api
    source = api.create()
    start_marks(source, "source")
    checkpoint = source.checkpoint()
    source.delete()
    (base,) = (server.state / "data" / "bases").iterdir()
    # The cache has 64. Two boot at a time.
    for memory_mib in range(520, 520 + 64 * 4, 8):
        pair = [api.begin_create(resources={"memory_mib": memory_mib + more}) for more in (0, 4)]
        api.delete_sandboxes([api.succeed(accepted)["target_id"] for accepted in pair])
    assert not base.exists()
    assert_marks(api.create(template=checkpoint), "source")


@pytest.mark.one_machine
def test_a_crashed_sandbox_rolls_back(server, api):
    sandbox = api.create()
    start_marks(sandbox, "saved")
    checkpoint = sandbox.checkpoint()
    os.kill(jail_of(server, sandbox).vmm.pid, 9)
    wait_until(lambda: sandbox.state == "failed", "the crash to be seen")
    sandbox.rollback(checkpoint, auto_restart=True)
    shown = sandbox.get()
    assert (shown["state"], shown["failure_code"]) == ("running", None)
    assert_marks(sandbox, "saved")
