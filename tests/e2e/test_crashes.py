"""
The server is killed at every step of every lifecycle operation. A scenario runs once undisturbed,
to learn which fault points it passes, and then once for each of them.
"""

import contextlib
import functools
from collections import Counter

import pytest

from support import Sandbox, Server, new_key, wait_until
from support.audit import audit, checkpoints_of, empty_and_audit, kill_jails
from support.contents import (
    SMALL,
    SMALL_SERVER,
    assert_holds,
    create_marked,
    read_marks,
    write_marks,
)
from support.faults import (
    BUCKET_POINTS,
    BUILD_POINTS,
    MOVE_POINTS,
    NO_ANSWER,
    Faults,
    points_in_source,
)
from support.jails import jail_of

# Room for a sandbox and two children. TOO_MANY would fit alone, so some start before one fails.
MAX_MEMORY_MIB = 2600
TOO_MANY = 4
SCENARIOS = {}


class Trial:
    """One run of a scenario, in which the server dies at `step`: a point's name and its pass."""

    def __init__(self, faults, step=None):
        self.faults = faults
        self.server = faults.server
        self.api = self.server.api
        self.step = step
        self.reboots = False  # the jails die with the server
        self.varies = False  # it passes some points in one run and not in the next
        self.passed = None

    def arm(self):
        audit(self.server)
        self.faults.clear()
        if self.step:
            self.faults.arm(*self.step)

    def recover(self):
        if not self.step:
            return
        if self.varies:
            with contextlib.suppress(*NO_ANSWER):
                audit(self.server)
            if self.faults.disarm():
                return
        self.faults.await_death()
        if self.reboots:
            kill_jails(self.server)
        self.server.start()

    def settle(self):
        audit(self.server)
        self.passed = self.faults.passed

    def send(self, method, path, body=None):
        """The answer from before the crash, if one came, and that to the same request after it."""
        first, key = None, new_key()
        self.arm()
        with contextlib.suppress(*NO_ANSWER):
            first = self.api.request(method, path, body, key=key)
        self.recover()
        return first, self.api.request(method, path, body, key=key)

    def operate(self, method, path, body=None, error=None):
        """The operation, which must succeed unless the code of an `error` is given."""
        first, again = self.send(method, path, body)
        accepted = again.expect(202)
        if first:
            assert first.expect(202)["operation_id"] == accepted["operation_id"]
        operation = self.api.finish(accepted)
        assert operation["terminal_error_code"] == error, operation["terminal_error"]
        self.settle()
        return operation

    def act(self, sandbox, action, **fields):
        return self.operate("POST", f"{sandbox.path}:{action}", fields or None)

    def create(self, **fields):
        return Sandbox(self.api, self.operate("POST", "/v1/sandboxes", fields)["target_id"])

    def assert_only(self, *sandboxes):
        listed = [item["id"] for item in self.api.sandboxes()]
        assert sorted(listed) == sorted(sandbox.id for sandbox in sandboxes)


def scenario(*variants):
    """Registers a function of a Trial, once for each variant, whose words it is also given."""

    def register(function):
        for variant in variants or [""]:
            name = "-".join([function.__name__, *variant.split()])
            SCENARIOS[name] = lambda trial, words=variant: function(trial, *words.split())
        return function

    return register


def assert_usable(sandbox):
    assert sandbox.state == "running"
    assert sandbox.sh("hostname") == sandbox.id[-12:]
    assert write_marks(sandbox) == read_marks(sandbox)


@scenario()
def create(trial):
    sandbox = trial.create(template="seed", resources=SMALL)
    trial.assert_only(sandbox)
    assert_usable(sandbox)


@scenario("memory", "disk")
def create_from_checkpoint(trial, kept):
    source, marks = create_marked(trial.api)
    snapshot = source.checkpoint()
    source.delete()
    sandbox = trial.create(template=snapshot, restore_memory=kept == "memory")
    trial.assert_only(sandbox)
    assert_holds(sandbox, "running", marks if kept == "memory" else marks.on_disk)
    assert_usable(sandbox)


@scenario(
    "pause running paused",
    "suspend running suspended",
    "suspend paused suspended",
    "wake paused running",
    "wake suspended running",
    "stop running stopped",
    "stop suspended stopped",
    "kill running stopped",
    "start stopped running",
)
def change(trial, action, before, after):
    sandbox, marks = create_marked(trial.api, before)
    assert trial.act(sandbox, action)["result"]["state"] == after
    kept = {"stop": marks.on_disk, "kill": marks.synced_only}.get(action, marks)
    assert_holds(sandbox, after, kept)


@scenario()
def suspend_that_fails(trial):
    sandbox, marks = create_marked(trial.api)
    (jail_of(trial.server, sandbox).folder / "snapshot.new").mkdir()
    trial.operate("POST", f"{sandbox.path}:suspend", error="operation_failed")
    assert_holds(sandbox, "running", marks)


@scenario()
def update(trial):
    sandbox, marks = create_marked(trial.api)
    policy = {"egress": {"default_action": "deny", "deny": [{"domain": "denied.test"}]}}
    changes = {"metadata": {"run": 7}, "network_policy": {"mode": "set", "policy": policy}}
    trial.operate("PATCH", sandbox.path, changes)
    assert sandbox.get()["metadata"] == {"run": 7}
    # The gateway refuses this itself, and dials nothing.
    assert "deny domain" in sandbox.sh("curl -s -H 'Host: denied.test' http://192.0.2.1/")
    assert_holds(sandbox, "running", marks)


@scenario("running", "suspended")
def delete(trial, state):
    sandbox, marks = create_marked(trial.api)
    snapshot = sandbox.checkpoint()
    if state == "suspended":
        sandbox.suspend()
    trial.operate("DELETE", sandbox.path)
    trial.assert_only()
    assert_holds(trial.api.create(template=snapshot), "running", marks)


@scenario("running", "paused", "suspended")
def checkpoint(trial, state):
    sandbox, marks = create_marked(trial.api, state)
    snapshot = trial.act(sandbox, "checkpoint", name="one")["result"]["snapshot_id"]
    assert [(item["id"], item["state"]) for item in sandbox.snapshots()] == [(snapshot, "ready")]
    assert_holds(sandbox, state, marks)
    write_marks(sandbox)
    assert_holds(trial.api.create(template=snapshot), "running", marks)


@scenario()
def delete_checkpoint(trial):
    source, marks = create_marked(trial.api)
    snapshot = source.checkpoint()
    heir = trial.api.create(template=snapshot)
    heir.suspend()
    first, again = trial.send("DELETE", f"/v1/snapshots/{snapshot}")
    assert (first and first.status, again.status) in [(204, 404), (None, 404), (None, 204)]
    trial.settle()
    assert checkpoints_of(trial.api) == []
    assert_holds(heir, "suspended", marks)


@scenario("running", "suspended")
def rollback(trial, state):
    sandbox, marks = create_marked(trial.api)
    snapshot = sandbox.checkpoint()
    write_marks(sandbox)
    if state == "suspended":
        sandbox.suspend()
    trial.act(sandbox, "rollback", snapshot_name=snapshot)
    assert_holds(sandbox, state, marks)
    write_marks(sandbox)
    assert_holds(trial.api.create(template=snapshot), "running", marks)


@scenario()
def rollback_without_room(trial):
    api = trial.api
    sandbox, marks = create_marked(api)
    snapshot = sandbox.checkpoint()
    write_marks(sandbox)
    while api.finish(api.begin_create(resources=SMALL))["state"] == "succeeded":
        pass
    trial.act(sandbox, "rollback", snapshot_name=snapshot)
    assert_holds(sandbox, "running", marks)


@scenario("running", "paused", "suspended")
def fork(trial, state):
    source, marks = create_marked(trial.api, state)
    results = trial.act(source, "fork", count=2)["result"]["results"]
    children = [Sandbox(trial.api, result["sandbox_id"]) for result in results]
    assert len(children) == 2
    trial.assert_only(source, *children)
    for child in children:
        assert_holds(child, "running", marks)
        assert_usable(child)
    assert_holds(source, state, marks)
    assert checkpoints_of(trial.api) == []


@scenario()
def fork_without_room(trial):
    trial.varies = True  # how far the other children get before one has failed
    source, marks = create_marked(trial.api)
    trial.operate("POST", f"{source.path}:fork", {"count": TOO_MANY}, error="capacity_unavailable")
    trial.assert_only(source)
    assert_holds(source, "running", marks)


@scenario()
def idle_suspend(trial):
    sandbox, marks = create_marked(trial.api)
    policy = {
        "condition_sets": {"access_idle": {"kind": "inactivity", "activity_source": "access"}},
        "stages": [{"condition_set": "access_idle", "at": "1s", "action": "suspend"}],
    }

    def set_policy(policy):
        body = {"auto_lifecycle": {"mode": "set", "policy": policy}}
        trial.api.succeed(trial.api.request("PATCH", sandbox.path, body, key=True).expect(202))

    # The open stream holds the policy off until the point is armed.
    command = sandbox.command("sleep", "600")
    with command.attach() as stream:
        stream.until("process_started")
        set_policy(policy)
        trial.arm()
        command.kill()
    trial.recover()
    wait_until(lambda: sandbox.state == "suspended", "the idle policy to act")
    trial.settle()
    set_policy({})
    assert_holds(sandbox, "suspended", marks)


class Bench:
    def __init__(self, server):
        self.faults = Faults(server)
        self.server = server
        self.steps_of = functools.cache(self._rehearse)

    @contextlib.contextmanager
    def trial(self, step):
        try:
            yield Trial(self.faults, step)
        finally:
            self.faults.clear()
            if not self.server.process or self.server.process.poll() is not None:
                self.server.process = None
                self.server.start()
            empty_and_audit(self.server)

    def run(self, name, step=None):
        with self.trial(step) as trial:
            SCENARIOS[name](trial)
        return trial

    def _rehearse(self, name):
        """Each point's first pass, and where it recurs (in a fork's children), its last one."""
        passes = Counter(self.run(name).passed)
        assert passes, f"{name} passed no fault point: is this a test build?"
        return [(point, count) for point in passes for count in sorted({1, passes[point]})]


@pytest.fixture(scope="module")
def server():
    with contextlib.closing(Server(*SMALL_SERVER, "--max-memory", MAX_MEMORY_MIB)) as private:
        yield private


@pytest.fixture(scope="module")
def bench(server):
    bench = Bench(server)
    server.start()
    server.api.create(resources=SMALL).delete()
    return bench


@pytest.mark.parametrize(
    ("name", "point"),
    [
        ("change-suspend-running-suspended", "snapshot.published"),
        ("fork-running", "capture.copied"),
        ("fork-running", "fork.recorded"),
        ("rollback-running", "operation.acted"),
        ("rollback-running", "operation.recorded"),
    ],
)
def test_a_crash_at_the_hardest_steps_loses_nothing(bench, name, point):
    bench.run(name, (point, 1))


@pytest.mark.slow
@pytest.mark.parametrize("name", SCENARIOS)
def test_a_crash_at_each_step_loses_nothing(bench, subtests, name):
    for step in bench.steps_of(name):
        with subtests.test(step=step):
            bench.run(name, step)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "state", "action"),
    [
        ("change-suspend-running-suspended", "running", "suspend"),
        ("change-wake-suspended-running", "suspended", "wake"),
        ("checkpoint-running", "running", "checkpoint"),
        ("fork-running", "running", "fork"),
    ],
)
def test_a_reboot_at_each_step_ends_the_operation(bench, subtests, name, state, action):
    """The operation may fail, as its VM is gone. The sandbox and its disk must stay."""
    server, api = bench.server, bench.server.api
    for step in bench.steps_of(name):
        with subtests.test(step=step), bench.trial(step) as trial:
            sandbox, marks = create_marked(api, state)
            request = (
                "POST",
                f"{sandbox.path}:{action}",
                {"count": 2} if action == "fork" else None,
            )
            trial.reboots = True
            operation = api.finish(trial.send(*request)[1].expect(202))
            audit(server)
            succeeded = operation["state"] == "succeeded"
            assert len(api.sandboxes()) == (3 if succeeded and action == "fork" else 1)
            assert len(checkpoints_of(api)) == (succeeded and action == "checkpoint")
            assert {item["state"] for item in api.sandboxes()} <= {
                "running",
                "suspended",
                "stopped",
            }
            if sandbox.state != "stopped":
                assert_holds(sandbox, sandbox.state, marks)


@pytest.mark.slow
def test_the_scenarios_reach_every_fault_point(bench):
    reached = {point for name in SCENARIOS for point, _ in bench.steps_of(name)}
    # test_template_upkeep.py and tests/cluster have the others.
    assert reached == points_in_source() - BUILD_POINTS - MOVE_POINTS - BUCKET_POINTS
