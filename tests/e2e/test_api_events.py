"""The events of operations, as pages and as streams."""

import pytest

from support.shapes import UNUSED_UUID, seconds

pytestmark = pytest.mark.usefixtures("sweep")

FOLLOW = {"Accept": "text/event-stream"}
SUCCESS = ["operation.created", "operation.claimed", "operation.completed"]


def path_of(accepted):
    return f"/v1/operations/{accepted['operation_id']}/events"


@pytest.mark.core
def test_an_operation_s_events_are_the_same_followed_paged_and_resumed(api):
    sandbox = api.create()
    sandbox.begin("suspend")
    accepted = sandbox.begin("wake")
    path = path_of(accepted)
    events = api.stream("GET", path, headers=FOLLOW).rest()
    operation = api.get(path.removesuffix("/events")).expect(200)
    assert (operation["state"], operation["trigger"]) == ("succeeded", "request")

    assert [event.name for event in events] == SUCCESS
    assert [event.id for event in events] == sorted({event["sequence"] for event in events})
    assert {event["operation_id"] for event in events} == {operation["id"]}
    about = {"kind": "wake_sandbox", "sandbox_id": sandbox.id, "trigger": "request"}
    assert [event["event"] for event in events] == [about, about, about | {"state": "succeeded"}]
    times = [seconds(event["created_at"]) for event in events]
    assert times == sorted(times)

    assert list(api.pages(path, limit=2)) == [events[:2], events[2:]]
    for number, event in enumerate(events, 1):
        resume = FOLLOW | {"Last-Event-ID": str(event.id)}
        assert api.stream("GET", path, headers=resume).rest() == events[number:]
    sandbox.delete()
    assert api.items(path) == events


@pytest.mark.core
def test_the_last_event_of_a_failure_has_its_cause(api):
    accepted = api.begin_create(template="absent")
    last = api.stream("GET", path_of(accepted), headers=FOLLOW).rest()[-1]
    assert (last.name, last["event"]["state"]) == ("operation.failed", "failed")
    assert "absent" in str(last["event"]["error"])


@pytest.mark.core
def test_a_sandbox_s_stream_has_its_own_operations_from_now_until_its_delete(api, sandbox):
    own = api.create()
    own.pause()
    with own.lifecycle_events() as stream, own.lifecycle_events() as second:
        accepted = [own.begin(verb) for verb in ("wake", "checkpoint", "fork", "suspend", "pause")]
        sandbox.wake()
        accepted.append(api.delete(own.path, key=True).expect(202))
        seen = [stream.rest(), second.rest()]

    expected = {each["operation_id"]: api.items(path_of(each)) for each in accepted}
    for events in seen:
        assert len(events) == sum(len(each) for each in expected.values())
        for operation_id, wanted in expected.items():
            assert [event for event in events if event["operation_id"] == operation_id] == wanted
        times = [seconds(event["created_at"]) for event in events]
        assert times == sorted(times)
    ends = [events[-1]["event_type"] for events in expected.values()]
    assert ends[-2:] == ["operation.failed", "operation.completed"]
    api.get(f"{own.path}/lifecycle-events").expect_error(404, "not_found")


def test_wrong_requests_for_events(api, sandbox):
    for headers in ({}, FOLLOW):
        unknown = api.get(f"/v1/operations/op_{UNUSED_UUID}/events", headers=headers)
        unknown.expect_error(404, "not_found")
        api.get("/v1/operations/op_1/events", headers=headers).expect_error(400, "invalid_request")
    path = path_of(sandbox.begin("wake"))
    for bad in ("-1", "soon", str(2**63)):
        api.get(path, headers=FOLLOW | {"Last-Event-ID": bad}).expect_error(400, "invalid_request")
    for query in ("limit=ten", "cursor=x"):
        api.get(f"{path}?{query}").expect_error(400, "invalid_request")
