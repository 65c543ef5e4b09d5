"""
Idle policy and lifetimes. Cases that wait for a clock run side by side, and check that nothing
happens early or out of order; a busy host may make anything late.
"""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import Sandbox, new_key, output_of, wait_until
from support.marks import assert_marks, mark, start_marks
from support.shapes import assert_not_running, brief, seconds

SETS = {
    "access_idle": {"kind": "inactivity", "activity_source": "access"},
    "command_idle": {"kind": "inactivity", "activity_source": "command"},
    "guest_activity": {"kind": "guest_activity"},
}
BUSY = "while :; do :; done >&- 2>&- & echo $!"
# The API's times are cut to whole milliseconds.
ROUNDING = 0.002

TIMED_CASES = []


def timed(case):
    TIMED_CASES.append(case)
    return case


def lifecycle(*stages, counting="access_idle", wake=(), **condition):
    """A stage is (at, action)."""
    return {
        "wake": {"on": list(wake)},
        "condition_sets": {counting: SETS[counting] | condition},
        "stages": [{"condition_set": counting, "at": at, "action": act} for at, act in stages],
    }


def set_lifecycle(sandbox, *stages, **options):
    """Returns a time from before its clocks started."""
    before = time.time()
    sandbox.update(auto_lifecycle={"mode": "set", "policy": lifecycle(*stages, **options)})
    return before


def automatic(api, stream):
    """Yields each operation that no request asked for, once it has succeeded."""
    for event in stream:
        if "state" in event["event"]:
            operation = api.finish(event)
            if operation["trigger"] != "request":
                assert operation["state"] == "succeeded", operation
                yield operation


def assert_began(operation, verb, trigger, not_before):
    assert (operation["kind"], operation["trigger"]) == (f"{verb}_sandbox", trigger)
    assert seconds(operation["created_at"]) >= not_before - ROUNDING


def await_state(sandbox, state):
    wait_until(lambda: sandbox.state == state, f"{sandbox.id} to be {state}")


def await_deletion(sandbox):
    wait_until(lambda: sandbox.api.get(sandbox.path).status == 404, f"{sandbox.id} to go")


@timed
def stages_come_in_order_however_often_the_sandbox_is_read(api):
    sandbox = api.create()
    due = {"none": 1, "pause": 2, "suspend": 3, "stop": 5, "delete": 7}

    def gone():
        for tail in ("/stats", "/network-log", "/snapshots"):
            api.get(sandbox.path + tail)
        return api.get(sandbox.path).status == 404

    with sandbox.lifecycle_events() as stream:
        start = set_lifecycle(sandbox, *((f"{at}s", action) for action, at in due.items()))
        wait_until(gone, "the last stage")
        operations = list(automatic(api, stream))
    verbs = [operation["kind"].removesuffix("_sandbox") for operation in operations]
    # A stage may be passed over when a later one is already due.
    assert verbs == [verb for verb in due if verb in verbs]
    assert len(verbs) > 1 and verbs[-1] == "delete"
    for verb, operation in zip(verbs, operations, strict=True):
        assert_began(operation, verb, "idle_policy", start + due[verb])


@timed
def what_was_written_just_before_a_timeout_is_there_when_access_wakes_it(api):
    sandbox = api.create(idle_timeout="1h")
    start_marks(sandbox)
    with sandbox.lifecycle_events() as stream:
        operations = automatic(api, stream)
        mark(sandbox, "last")
        start = time.time()
        api.post(f"{sandbox.path}:set_timeout", {"timeout": "2s"}, key=True).expect(200)
        assert_began(next(operations), "suspend", "idle_policy", start + 2)
        assert sandbox.state == "suspended"

        start = time.time()
        with ThreadPoolExecutor(3) as pool:
            held = [pool.submit(sandbox.processes) for _ in range(3)]
            assert [len(each.result()) for each in held] == [1] * 3
        assert_began(next(operations), "wake", "access", start)
        assert_began(next(operations), "suspend", "idle_policy", start + 2)
    assert_marks(sandbox, "last")


@timed
def an_open_stream_counts_for_as_long_as_it_lasts(api):
    sandbox = api.create()
    with sandbox.lifecycle_events() as stream:
        with sandbox.command("sleep", "999").attach() as output:
            output.until("process_started")
            set_lifecycle(sandbox, ("1s", "pause"))
            time.sleep(3)
            end = time.time()
        assert_began(next(automatic(api, stream)), "pause", "idle_policy", end + 1)
    assert_not_running(api.get(f"{sandbox.path}/processes"), sandbox, "paused")


@timed
def a_running_exec_counts_as_a_command_and_calls_on_processes_do_not(api):
    sandbox = api.create()
    with sandbox.lifecycle_events() as stream, ThreadPoolExecutor(1) as pool:
        running = pool.submit(sandbox.exec, "sleep", "999", timeout="2m")
        (process,) = wait_until(sandbox.processes, "the command to start")
        set_lifecycle(sandbox, ("2s", "pause"), counting="command_idle")
        time.sleep(3)
        end = time.time()
        api.post(f"{sandbox.path}/processes/{process['process_id']}:kill").expect(200)
        assert running.result().exit_code == 137
        wait_until(lambda: api.get(f"{sandbox.path}/processes").status == 409, "the pause")
        assert_began(next(automatic(api, stream)), "pause", "idle_policy", end + 2)


@timed
def each_access_starts_the_clock_again(api):
    sandbox = api.create()
    with sandbox.lifecycle_events() as stream:
        last = set_lifecycle(sandbox, ("2s", "pause"))
        for _ in range(8):
            time.sleep(0.4)
            before = time.time()
            if api.get(f"{sandbox.path}/processes").status == 200:
                last = before
        assert_began(next(automatic(api, stream)), "pause", "idle_policy", last + 2)


@timed
def a_busy_guest_is_left_alone_until_it_rests_or_its_extension_ends(api):
    sandbox = api.create()
    pid = sandbox.sh(BUSY)
    with sandbox.lifecycle_events() as stream:
        operations = automatic(api, stream)
        options = {"counting": "guest_activity"}
        start = set_lifecycle(sandbox, ("2s", "pause"), max_guest_idle_extension="2s", **options)
        assert_began(next(operations), "pause", "idle_policy", start + 3)

        set_lifecycle(sandbox, ("2s", "pause"), **options)
        sandbox.wake()
        time.sleep(4)
        end = time.time()
        sandbox.sh(f"kill {pid}")
        assert_began(next(operations), "pause", "idle_policy", end + 2)


@timed
def an_idle_action_can_delete(api):
    start = time.time()
    await_deletion(api.create(idle_timeout="2s", idle_action="delete"))
    assert time.time() >= start + 2


@timed
def a_lifetime_ends_a_sandbox_that_is_in_use(api):
    sandbox = api.create()
    with sandbox.lifecycle_events() as stream, sandbox.command("sleep", "999").attach() as output:
        output.until("process_started")
        created = seconds(sandbox.get()["created_at"])
        lifetime = int(time.time() - created) + 3
        sandbox.update(max_lifetime=f"{lifetime}s")
        (operation,) = automatic(api, stream)
        assert_began(operation, "delete", "max_lifetime", created + lifetime)
        assert output.rest()[-1] == {"type": "closed", "reason": "revoked"}


@pytest.fixture(scope="module")
def outcomes(api, sandbox, request):
    chosen = [item for item in request.session.items if item.originalname == "test_in_time"]
    cases = [item.callspec.params["case"] for item in chosen]
    with api.sweeping(), ThreadPoolExecutor(len(cases)) as pool:
        return {case: pool.submit(case, api) for case in cases}


@pytest.mark.parametrize("case", TIMED_CASES)
@pytest.mark.core
def test_in_time(server, outcomes, case):
    outcomes[case].result()


@pytest.mark.parametrize(("verb", "state"), [("pause", "paused"), ("suspend", "suspended")])
@pytest.mark.core
def test_waking_on_a_command_is_not_waking_on_any_access(api, new_sandbox, verb, state):
    sandbox = new_sandbox(auto_lifecycle={"wake": {"on": ["command"]}})
    earlier = sandbox.command("echo", "attached")
    sandbox.act(verb)
    assert_not_running(api.get(f"{sandbox.path}/processes"), sandbox, state)
    api.get(f"{sandbox.path}/stats").expect_error(409, "conflict")
    assert sandbox.state == state
    assert sandbox.sh("echo executed") == "executed"
    sandbox.act(verb)
    assert output_of(earlier.attach().rest()) == b"attached\n"

    # A command that comes while the sandbox is on its way down brings it up again.
    going = sandbox.begin(verb)
    assert output_of(sandbox.command("echo", "made").attach().rest()) == b"made\n"
    api.succeed(going)

    sandbox.act("stop")
    refused = api.post(f"{sandbox.path}/exec", {"command": ["true"]})
    assert_not_running(refused, sandbox, "stopped", "start")


def test_a_sandbox_shows_its_policy_and_an_update_replaces_it(new_sandbox):
    def summary():
        shown = sandbox.get()
        return shown["idle_timeout"], shown["idle_action"], shown["expires_at"] is not None

    start = time.time()
    sandbox = new_sandbox(idle_timeout="1.5h", max_lifetime="2d")
    shown = sandbox.get()
    assert summary() == ("5400s", "suspend", True)
    assert shown["auto_lifecycle"] == lifecycle(("5400s", "suspend"), wake=["access"])
    assert start - ROUNDING <= seconds(shown["expires_at"]) - 5400 <= time.time()
    assert shown["max_lifetime"] == "172800s"
    assert seconds(shown["delete_at"]) == pytest.approx(
        seconds(shown["created_at"]) + 172800, abs=0.01
    )

    for stages in ([("60s", "pause"), ("600s", "delete")], []):
        set_lifecycle(sandbox, *stages)
        assert sandbox.get()["auto_lifecycle"]["stages"] == lifecycle(*stages)["stages"]
        assert summary() == (None, None, False)
    sandbox.update(auto_lifecycle={"mode": "inherit_template_default"})
    assert summary() == ("21600s", "suspend", True)
    assert sandbox.get()["auto_lifecycle"]["wake"] == {"on": []}

    assert sandbox.get()["delete_at"] == shown["delete_at"]
    sandbox.update(max_lifetime=None)
    assert (sandbox.get()["max_lifetime"], sandbox.get()["delete_at"]) == (None, None)


@pytest.mark.core
def test_set_timeout_changes_the_one_stage_and_wakes_nothing(api, new_sandbox):
    sandbox, key = new_sandbox(idle_timeout="1h", idle_action="delete"), new_key()

    def set_timeout(timeout, key=True):
        return api.post(f"{sandbox.path}:set_timeout", {"timeout": timeout}, key=key)

    start = time.time()
    answer = set_timeout("10m", key).expect(200)
    assert start - ROUNDING <= seconds(answer["expires_at"]) - 600 <= time.time()
    shown = sandbox.get()
    assert answer == {
        "sandbox_id": sandbox.id,
        "idle_timeout": "600s",
        "expires_at": shown["expires_at"],
    }
    assert (shown["idle_timeout"], shown["idle_action"]) == ("600s", "delete")

    sandbox.pause()
    assert set_timeout("20m").expect(200)["idle_timeout"] == "1200s"
    assert set_timeout("10m", key).expect(200)["sandbox_id"] == sandbox.id
    set_timeout("11m", key).expect_error(409, "idempotency_conflict")
    for bad, status in [(None, 422), (600, 422), ("0s", 422), ("1.5s", 400), ("49711d", 400)]:
        set_timeout(bad).expect_error(status, "invalid_request")
    assert (sandbox.state, sandbox.get()["idle_timeout"]) == ("paused", "1200s")

    set_lifecycle(sandbox, ("1h", "pause"), counting="command_idle")
    set_timeout("10m").expect_error(412, "failed_precondition")


@pytest.mark.slow
def test_deadlines_that_passed_while_the_server_was_down_are_met(new_server):
    server = new_server("--pool", 0)
    api = server.api
    idle, mortal = api.create(), api.create()
    mortal.suspend()
    age = int(time.time() - seconds(mortal.get()["created_at"]))
    mortal.update(max_lifetime=f"{age + 2}s")
    set_lifecycle(idle, ("1s", "suspend"), wake=["access"])
    server.kill()
    time.sleep(2)
    server.start()
    await_deletion(mortal)
    await_state(idle, "suspended")
    assert idle.sh("echo awake") == "awake"


WRONG_POLICIES = [
    (lifecycle(("2m", "pause"), ("1m", "suspend")), 400),
    (lifecycle(("60s", "pause"), ("1m", "suspend")), 400),
    (lifecycle(("1m", "suspend"), ("2m", "pause")), 400),
    (lifecycle(*((f"{at}m", "none") for at in range(1, 102))), 400),
    (lifecycle(("1m", "pause")) | {"condition_sets": {}}, 400),
    (lifecycle(("1m", "explode")), 422),
    (lifecycle((60, "pause")), 422),
    (lifecycle(("0s", "pause")), 422),
    (lifecycle(wake=["noise"]), 422),
    (lifecycle(counting="guest_activity", max_guest_idle_extension="long"), 422),
    ({"stages": {}}, 422),
    ([], 422),
]


@pytest.mark.parametrize(
    ("fields", "status"),
    [
        *(({"auto_lifecycle": policy}, status) for policy, status in WRONG_POLICIES),
        ({"idle_action": "delete"}, 400),
        ({"idle_timeout": "1m", "auto_lifecycle": {}}, 400),
        ({"idle_timeout": "1.5s"}, 400),
        ({"idle_timeout": 60}, 422),
        ({"idle_timeout": "1m", "idle_action": "explode"}, 422),
        *(({"max_lifetime": bad}, 422) for bad in (60, "0s", "1h30m")),
    ],
    ids=brief,
)
def test_a_wrong_policy_makes_no_sandbox_and_changes_none(api, sandbox, fields, status):
    before = api.sandboxes()
    answer = api.post("/v1/sandboxes", {"template": "seed"} | fields, key=True)
    message = answer.expect_error(status, "invalid_request")["message"]
    assert any(field in message + answer.details.get("field", "") for field in fields)
    if list(fields) == ["auto_lifecycle"]:
        change = {"mode": "set", "policy": fields["auto_lifecycle"]}
        sandbox.try_update(auto_lifecycle=change).expect_error(status, "invalid_request")
    assert api.sandboxes() == before


@pytest.mark.usefixtures("sweep")
def test_a_policy_at_its_limits_is_kept_and_counts_in_a_retry(api):
    policy, key = lifecycle(*((f"{at}s", "none") for at in range(1, 101))), new_key()
    body = {"template": "absent", "auto_lifecycle": policy}
    made = api.post("/v1/sandboxes", body, key=key).expect(202)["sandbox_id"]
    assert Sandbox(api, made).get()["auto_lifecycle"] == policy
    assert api.post("/v1/sandboxes", body, key=key).expect(202)["sandbox_id"] == made
    for change in ({"auto_lifecycle": {}}, {"max_lifetime": "1h"}):
        api.post("/v1/sandboxes", body | change, key=key).expect_error(409, "idempotency_conflict")
