"""A guest whose agent talks nonsense, goes silent or dies harms only itself."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from guest import impostor
from support import output_of, wait_until

SILENCES = ["say-nothing", "trickle"]
GARBAGE = [name for name in impostor.ANSWERS if name not in SILENCES]


def take_over(sandbox, default_answer):
    source = Path(impostor.__file__).read_text()
    with sandbox.command("python3", "-c", source, default_answer, user="root").attach() as stream:
        for event in stream:
            assert event["type"] in {"attached", "process_started", "stdout"}, output_of(
                [event, *stream], "stderr"
            )
            if output_of([event]) == b"taken over":
                return


def assert_reported(response):
    """A short, printable error that puts the fault behind the server."""
    assert response.status in {500, 502, 503}, response.body
    message = response.json.get("error", response.json)["message"]
    assert 0 < len(message) < 1000
    assert message.isprintable(), message


def assert_stream_fails(response):
    if response.status != 200:
        assert_reported(response)
        return
    lines = response.body.decode().splitlines()
    events = [json.loads(line[5:]) for line in lines if line.startswith("data:")]
    assert "backend_stream_error" in [event.get("code") for event in events]
    assert not {"stdout", "process_exited"} & {event["type"] for event in events}


def probes(api, sandbox, answer):
    """Each way in which the host reads from an agent, set to draw this answer."""
    process = f"{sandbox.path}/processes/{answer}"
    return [
        lambda: assert_reported(api.get(process)),
        lambda: assert_reported(api.post(f"{sandbox.path}/exec", {"command": [answer]})),
        lambda: assert_stream_fails(sandbox.command(answer).try_attach()),
    ]


def test_garbage_gives_errors(api, server, sandbox, new_sandbox):
    hostile = new_sandbox()
    take_over(hostile, "endless-list")
    for answer in GARBAGE:
        for probe in probes(api, hostile, answer):
            probe()
    assert_reported(api.get(f"{hostile.path}/processes?limit=1000"))
    assert_reported(api.post(f"{hostile.path}/processes/noise:kill"))
    assert "\x1b" not in server.log
    assert "\nforged" not in server.log

    # These may succeed or fail, as long as they end.
    for verb in ("pause", "wake", "suspend", "wake"):
        api.finish(hostile.begin(verb))
    assert sandbox.sh("echo sibling") == "sibling"
    hostile.delete()
    api.get(hostile.path).expect_error(404, "not_found")


@pytest.mark.slow
def test_silence_gives_errors_and_holds_nothing_else_up(api, sandbox, new_sandbox):
    waited_out, deleted = new_sandbox(), new_sandbox()
    for hostile in (waited_out, deleted):
        take_over(hostile, "say-nothing")
    calls = [probe for answer in SILENCES for probe in probes(api, waited_out, answer)]
    calls.append(lambda: assert_reported(api.get(f"{waited_out.path}/processes")))

    with ThreadPoolExecutor(len(calls) + 1) as pool:
        waiting = [pool.submit(call) for call in calls]
        cut_short = pool.submit(api.post, f"{deleted.path}/exec", {"command": ["true"]})
        assert sandbox.sh("echo sibling") == "sibling"
        assert waited_out.state == "running"
        suspending = deleted.begin("suspend")
        deleted.delete()
        api.finish(suspending)
        assert cut_short.result().status >= 400
        for call in waiting:
            call.result()
    waited_out.delete()


def test_a_guest_that_crashes_its_kernel_fails_alone(api, sandbox, new_sandbox):
    hostile = new_sandbox()
    crash = {"command": ["sh", "-c", "echo c >/proc/sysrq-trigger"], "user": "root"}
    assert api.post(f"{hostile.path}/exec", crash).status >= 400
    wait_until(lambda: hostile.state == "failed", "the crash to be noticed")
    shown = hostile.get()
    assert shown["failure_code"] == "runtime_failure"
    assert shown["failure_message"]

    refused = api.post(f"{hostile.path}/commands", {"command": ["true"]}, key=True)
    refused.expect_error(409, "conflict")
    assert refused.details == {"reason": "sandbox_not_running", "state": "failed"}
    assert api.finish(hostile.begin("pause"))["terminal_error_code"] == "conflict"
    assert sandbox.sh("echo sibling") == "sibling"
    hostile.delete()
