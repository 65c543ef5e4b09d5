"""Pause, suspend and wake."""

import time

import pytest

from support import Sandbox, output_of, wait_until
from support.shapes import assert_not_running

COUNTER = "i=0; until [ -e stop ]; do i=$((i + 1)); echo $i; sleep 0.1; done; echo last"
RESTING_STATE = {"pause": "paused", "suspend": "suspended"}


def already_completed(operation):
    return (operation["result"]["controller_response"] or {}).get("already_completed", False)


@pytest.mark.parametrize("verb", ["pause", pytest.param("suspend", marks=pytest.mark.smoke)])
def test_a_resting_sandbox_refuses_work_and_wakes_as_it_was(api, new_sandbox, verb):
    sandbox = new_sandbox()
    state = RESTING_STATE[verb]
    pid = sandbox.sh("echo unsynced >file; echo ram >/dev/shm/file; sleep 999 >&- 2>&- & echo $!")
    unstarted = sandbox.command("echo", "later")

    operation = api.succeed(sandbox.begin(verb))
    assert (operation["kind"], operation["result"]["action"]) == (f"{verb}_sandbox", verb)
    assert operation["result"]["state"] == state
    assert not already_completed(operation)
    assert already_completed(api.succeed(sandbox.begin(verb)))
    shown = sandbox.get()
    assert shown["state"] == shown["conditions"][0]["reason"] == state
    assert shown["conditions"][0]["status"] == "false"

    for response in (
        api.post(f"{sandbox.path}/commands", {"command": ["true"]}, key=True),
        api.post(f"{sandbox.path}/exec", {"command": ["true"]}),
        api.get(f"{sandbox.path}/processes"),
        api.get(unstarted.process_path),
        api.post(f"{unstarted.process_path}:kill"),
    ):
        assert_not_running(response, sandbox, state)
    assert not unstarted.try_attach().expect_data_error(409, "conflict")["retryable"]
    assert sandbox.state == state

    woken = sandbox.wake()
    assert (woken["kind"], woken["result"]["state"]) == ("wake_sandbox", "running")
    assert already_completed(sandbox.wake())
    assert sandbox.sh(f"cat file /dev/shm/file /proc/{pid}/comm") == "unsynced\nram\nsleep"
    assert output_of(unstarted.attach().rest()) == b"later\n"

    api.succeed(sandbox.begin(verb))
    sandbox.delete()
    api.get(sandbox.path).expect_error(404, "not_found")


def test_the_clock_is_right_after_each_rest(api, new_sandbox):
    sandbox = new_sandbox()
    for verb in (None, "pause", "suspend"):
        if verb:
            api.succeed(sandbox.begin(verb))
            time.sleep(3)
            sandbox.wake()
        before = time.time()
        guest = float(sandbox.exec("date", "+%s.%N").stdout)
        assert before - 1 <= guest <= time.time() + 1


def test_a_suspended_sandbox_cannot_pause_and_holds_no_memory(api, new_sandbox):
    def reserved():
        info = wait_until(lambda: (now := api.info())["pool"]["ready"] and now, "a full pool")
        return info["memory"]["reserved_mib"]

    sandbox = new_sandbox()
    running = reserved()
    sandbox.pause()
    assert reserved() == running
    sandbox.suspend()
    assert reserved() <= running - 512

    operation = api.finish(sandbox.begin("pause"))
    assert (operation["state"], operation["terminal_error_code"]) == ("failed", "conflict")
    error = operation["terminal_error"]
    assert (error["reason"], error["state"]) == ("sandbox_not_running", "suspended")
    assert error["wake"] == f"POST {sandbox.path}:wake"
    assert sandbox.state == "suspended"


@pytest.mark.usefixtures("sweep")
def test_operations_on_one_sandbox_run_in_order(api):
    accepted = [api.begin_create()]
    sandbox = Sandbox(api, accepted[0]["sandbox_id"])
    accepted += [sandbox.begin(verb) for verb in ("pause", "wake", "suspend", "wake", "pause")]
    operations = [api.succeed(item) for item in accepted]
    states = [operation["result"]["state"] for operation in operations]
    assert states == ["running", "paused", "running", "suspended", "running", "paused"]
    times = [operation[name] for operation in operations for name in ("started_at", "completed_at")]
    assert times == sorted(times)


def test_prefer_wait_saves_polling(api, new_sandbox):
    sandbox = new_sandbox()
    wait = {"Prefer": "respond-async, wait=60"}
    assert "operation" not in api.post(f"{sandbox.path}:wake", b"ignored", key=True).expect(202)
    accepted = api.post(f"{sandbox.path}:suspend", key=True, headers=wait).expect(202)
    assert accepted["operation"]["result"]["state"] == "suspended"

    waking = sandbox.begin("wake")["operation_id"]
    assert api.get(f"/v1/operations/{waking}", headers=wait).expect(200)["state"] == "succeeded"
    api.get(f"/v1/operations/{waking}", headers={"Prefer": "wait=soon"}).expect(200)
    deleted = api.delete(sandbox.path, key=True, headers=wait).expect(202)
    assert deleted["operation"]["state"] == "succeeded"


@pytest.mark.parametrize("verb", ["pause", "suspend"])
def test_output_resumes_after_a_rest_with_nothing_lost(api, new_sandbox, verb):
    sandbox = new_sandbox()
    counter = sandbox.command("sh", "-c", COUNTER)
    with counter.attach() as stream:
        before = stream.until("stdout")
        api.succeed(sandbox.begin(verb))
        sandbox.wake()
    with counter.attach(before[-1].id) as stream:
        sandbox.sh("sleep 0.3; touch stop")
        *numbers, last = output_of(before + stream.rest()).split()
    assert last == b"last"
    assert len(numbers) > 1
    assert [int(number) for number in numbers] == list(range(1, len(numbers) + 1))


def test_a_command_made_while_waking_waits_for_the_wake(api, new_sandbox):
    sandbox = new_sandbox()
    sandbox.suspend()
    sandbox.begin("wake")
    wait_until(lambda: sandbox.state != "suspended", "the wake to begin")
    assert output_of(sandbox.command("echo", "awake").attach().rest()) == b"awake\n"


def test_a_delete_ends_open_streams(new_sandbox):
    sandbox = new_sandbox()
    command = sandbox.command("sleep", "999")
    with command.attach() as stream:
        stream.until("process_started")
        sandbox.delete()
        assert stream.rest()[-1] == {"type": "closed", "reason": "revoked"}
    command.try_attach().expect_data_error(404, "not_found")
