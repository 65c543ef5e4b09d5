"""Pause, suspend and wake; stop, kill and start."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import Sandbox, output_of, wait_until
from support.marks import assert_marks, assert_only_disk_marks, mark, start_marks
from support.policies import allowing
from support.shapes import already_completed, assert_not_running

COUNTER = "i=0; until [ -e stop ]; do i=$((i + 1)); echo $i; sleep 0.1; done; echo last"
RESTING_STATE = {"pause": "paused", "suspend": "suspended"}


@pytest.mark.parametrize("verb", ["pause", pytest.param("suspend", marks=pytest.mark.smoke)])
@pytest.mark.core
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


@pytest.mark.one_machine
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
@pytest.mark.core
def test_operations_on_one_sandbox_run_in_order(api):
    accepted = [api.begin_create()]
    sandbox = Sandbox(api, accepted[0]["sandbox_id"])
    accepted += [sandbox.begin(verb) for verb in ("pause", "wake", "suspend", "wake", "pause")]
    operations = [api.succeed(item) for item in accepted]
    states = [operation["result"]["state"] for operation in operations]
    assert states == ["running", "paused", "running", "suspended", "running", "paused"]
    times = [operation[name] for operation in operations for name in ("started_at", "completed_at")]
    assert times == sorted(times)


@pytest.mark.core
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
@pytest.mark.core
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


@pytest.mark.core
def test_a_command_made_while_waking_waits_for_the_wake(api, new_sandbox):
    sandbox = new_sandbox()
    sandbox.suspend()
    sandbox.begin("wake")
    wait_until(lambda: sandbox.state != "suspended", "the wake to begin")
    assert output_of(sandbox.command("echo", "awake").attach().rest()) == b"awake\n"


@pytest.mark.core
def test_a_delete_ends_open_streams(new_sandbox):
    sandbox = new_sandbox()
    command = sandbox.command("sleep", "999")
    with command.attach() as stream:
        stream.until("process_started")
        sandbox.delete()
        assert stream.rest()[-1] == {"type": "closed", "reason": "revoked"}
    command.try_attach().expect_data_error(404, "not_found")


def test_ten_rests_keep_every_unsynced_line_and_the_same_process(new_sandbox):
    sandbox = new_sandbox()
    keeper = start_marks(sandbox)
    before = keeper.process()
    for number in range(10):
        mark(sandbox, number)
        rest, rise = [("pause", "resume"), ("suspend", "restore")][number % 2]
        sandbox.act(rest)
        assert sandbox.act(rise)["kind"] == f"{rise}_sandbox"
    assert_marks(sandbox, *"0123456789")
    assert sandbox.processes() == [before]


@pytest.mark.parametrize("verb", ["pause", pytest.param("suspend", marks=pytest.mark.slow)])
def test_the_first_command_answers_after_each_of_twenty_rests_among_others(api, new_sandbox, verb):
    sandbox = new_sandbox()
    done = threading.Event()

    def churn():
        statuses = set()
        while not done.wait(0.01):
            statuses.add(api.post(f"{sandbox.path}/exec", {"command": ["true"]}).status)
        return statuses

    with ThreadPoolExecutor(2) as pool:
        churners = [pool.submit(churn) for _ in range(2)]
        try:
            for number in range(20):
                sandbox.act(verb)
                sandbox.wake()
                assert sandbox.exec("echo", str(number)).stdout == b"%d\n" % number
        finally:
            done.set()
    statuses = set().union(*(churner.result() for churner in churners))
    assert {200} <= statuses <= {200, 409, 503}
    wait_until(lambda: not sandbox.processes(), "the commands to end")


@pytest.mark.slow
@pytest.mark.parametrize("verb", ["pause", "suspend"])
def test_after_a_long_rest_the_clock_is_right_and_a_new_certificate_verifies(lab, world, verb):
    guest = lab.create(network_policy=allowing("api.test"))
    guest.act(verb)
    time.sleep(30)
    world.renew_certificate("api.test")
    guest.wake()
    before = time.time()
    assert before - 1 <= float(guest.exec("date", "+%s.%N").stdout) <= time.time() + 1
    assert guest.curl("https://api.test/").text == "api.test /"


def test_resume_restore_and_start_each_know_their_states(api, new_sandbox):
    sandbox = new_sandbox()
    start_marks(sandbox, "kept")
    for verb in ("resume", "restore", "start"):
        assert already_completed(sandbox.act(verb))
    for rest, wrong in [("pause", "restore"), ("suspend", "resume")]:
        sandbox.act(rest)
        assert api.fail(sandbox.begin(wrong), "conflict")["state"] == RESTING_STATE[rest]
        assert sandbox.act("start")["result"]["state"] == "running"
    assert_marks(sandbox, "kept")


@pytest.mark.parametrize("verb", ["stop", "kill"])
@pytest.mark.parametrize("rest", [None, "pause", "suspend"])
def test_a_stopped_sandbox_refuses_all_but_a_start(api, new_sandbox, rest, verb):
    sandbox = new_sandbox()
    if rest:
        sandbox.act(rest)
    operation = sandbox.act(verb)
    assert (operation["kind"], operation["result"]["state"]) == (f"{verb}_sandbox", "stopped")
    assert not already_completed(operation)
    assert already_completed(sandbox.act("stop")) and already_completed(sandbox.act("kill"))
    refused = api.post(f"{sandbox.path}/exec", {"command": ["true"]})
    assert_not_running(refused, sandbox, "stopped", "start")
    for other in ("pause", "suspend", "wake", "resume", "restore"):
        assert api.fail(sandbox.begin(other), "conflict")["wake"] == f"POST {sandbox.path}:start"


def test_a_kill_keeps_what_was_synced_and_the_next_boot_has_the_new_resources(new_sandbox):
    sandbox = new_sandbox(env={"KEPT": "yes"}, resources={"disk_mib": 12000})
    keeper = start_marks(sandbox, "synced")
    look = "uname -n; echo $KEPT; df -m --output=size / | tail -1"
    before = sandbox.sh(f"sync; {look}")
    sandbox.update(resources={"vcpu": 2, "memory_mib": 640})
    sandbox.suspend()
    sandbox.wake()
    shown = sandbox.get()
    assert shown["resources"] == {"vcpu": 2, "memory_mib": 640, "disk_mib": 12000}
    assert shown["allocated"] == {"vcpu": 1, "memory_mib": 512, "disk_mib": 12000}

    with keeper.attach() as stream:
        stream.until("process_started")
        sandbox.act("kill")
        assert stream.rest()[-1].name in {"closed", "error"}
    assert sandbox.act("start")["kind"] == "start_sandbox"
    assert sandbox.get()["allocated"] == shown["resources"]
    assert_only_disk_marks(sandbox, "synced")
    assert sandbox.sh(look) == before
    cpus, memory = sandbox.sh("nproc; awk '/MemTotal/ {print $2}' /proc/meminfo").split()
    assert int(cpus) == 2
    assert 512 < int(memory) / 1024 <= 640


@pytest.mark.slow
@pytest.mark.parametrize("rest", ["pause", "suspend"])
def test_stopping_a_resting_sandbox_keeps_all_that_was_written(new_sandbox, rest):
    sandbox = new_sandbox()
    start_marks(sandbox, "unsynced")
    for verb in (rest, "stop", "start"):
        sandbox.act(verb)
    assert_only_disk_marks(sandbox, "unsynced")


@pytest.mark.usefixtures("sweep")
def test_a_sandbox_whose_create_failed_has_nothing_to_act_on(api):
    sandbox = Sandbox(api, api.begin_create(template="absent")["sandbox_id"])
    for verb in ("stop", "kill", "start", "fork", "checkpoint"):
        api.fail(sandbox.begin(verb), "conflict")
    assert (sandbox.state, sandbox.snapshots()) == ("failed", [])
    assert api.items(f"/v1/sandboxes?parent_id={sandbox.id}") == []
