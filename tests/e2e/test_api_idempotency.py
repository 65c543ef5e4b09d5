"""A request that is repeated with its Idempotency-Key takes effect once."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from support import Command, Sandbox, new_key, output_of

pytestmark = pytest.mark.usefixtures("sweep")


def ids(response):
    accepted = response.expect(202)
    return accepted["operation_id"], accepted["sandbox_id"]


@pytest.mark.parametrize("key", [None, "", "k" * 1025, "é"], ids=lambda key: repr(key)[:10])
def test_a_missing_or_invalid_key_is_refused(api, sandbox, key):
    for method, path, body in [
        ("POST", "/v1/sandboxes", {"template": "seed"}),
        ("DELETE", sandbox.path, None),
        ("POST", f"{sandbox.path}:pause", None),
        ("POST", f"{sandbox.path}:suspend", None),
        ("POST", f"{sandbox.path}:wake", None),
        ("POST", f"{sandbox.path}:stop", None),
        ("POST", f"{sandbox.path}:fork", None),
        ("POST", f"{sandbox.path}:checkpoint", None),
        ("POST", f"{sandbox.path}:rollback", {"snapshot_name": "a"}),
        ("POST", f"{sandbox.path}:enable_snapshots", None),
        ("POST", f"{sandbox.path}:set_timeout", {"timeout": "1h"}),
        ("POST", f"{sandbox.path}/commands", {"command": ["true"]}),
    ]:
        error = api.request(method, path, body, key=key).expect_error(400, "invalid_request")
        assert "idempotency-key" in error["message"].lower()


@pytest.mark.core
def test_a_create_is_compared_as_parsed(api):
    key = f"{new_key()} \t~".ljust(1024, "k")
    body = {"template": "seed", "name": "once", "metadata": {"a": 1, "b": "2"}}
    first = ids(api.post("/v1/sandboxes", body, key=key))
    respelt = b'{ "metadata": {"b":"\\u0032", "a":1},\n"name":"once", "template":"seed", "x":1 }'
    assert ids(api.post("/v1/sandboxes", respelt, key=key)) == first
    assert ids(api.post("/api/v1/sandboxes", body, key=key)) == first
    for change in ({"name": "twice"}, {"metadata": {"a": "1", "b": "2"}}, {"env": {"A": "b"}}):
        response = api.post("/v1/sandboxes", body | change, key=key)
        assert not response.expect_error(409, "idempotency_conflict")["retryable"]
    assert [item["name"] for item in api.sandboxes()].count("once") == 1


@pytest.mark.core
def test_concurrent_duplicates_share_one_result(api):
    key = new_key()
    body = {"template": "seed", "name": key}
    with ThreadPoolExecutor(8) as pool:
        results = set(pool.map(lambda _: ids(api.post("/v1/sandboxes", body, key=key)), range(8)))
    assert len(results) == 1
    assert [item["name"] for item in api.sandboxes()].count(key) == 1


@pytest.mark.core
def test_a_key_belongs_to_one_route_and_one_sandbox(api, sandbox):
    key = new_key()
    created = api.post("/v1/sandboxes", {"template": "seed"}, key=key).expect(202)
    own = Sandbox(api, created["sandbox_id"])
    paused = api.post(f"{own.path}:pause", key=key)
    api.succeed(paused.expect(202))
    api.post(f"{sandbox.path}:pause", key=key).expect_error(409, "idempotency_conflict")
    assert sandbox.state == "running"

    own.wake()
    assert ids(api.post(f"{own.path}:pause", key=key)) == ids(paused)
    assert own.state == "running"

    deleted = api.delete(own.path, key=key)
    api.succeed(deleted.expect(202))
    assert ids(api.delete(own.path, key=key)) == ids(deleted)
    assert ids(api.post("/v1/sandboxes", {"template": "seed"}, key=key))[1] == own.id
    api.get(own.path).expect_error(404, "not_found")


@pytest.mark.core
def test_repeating_a_command_replaces_its_token(api, sandbox):
    key = new_key()
    path = f"{sandbox.path}/commands"
    first, second = (
        Command(sandbox, api.post(path, {"command": ["echo", "hi"]}, key=key).expect(201))
        for _ in range(2)
    )
    assert first.id == second.id
    assert first.token != second.token
    first.try_attach().expect_data_error(401, "unauthorized")
    assert output_of(second.attach().rest()) == b"hi\n"
    api.post(path, {"command": ["echo", "ho"]}, key=key).expect_error(409, "idempotency_conflict")


def test_repeating_a_command_skips_state_checks_until_its_session_ends(api, new_sandbox):
    own = new_sandbox()
    key = new_key()

    def create():
        return api.post(f"{own.path}/commands", {"command": ["true"]}, key=key)

    session_id = create().expect(201)["session_id"]
    own.pause()
    assert create().expect(201)["session_id"] == session_id
    own.delete()
    ended = create()
    ended.expect_error(409, "conflict")
    assert ended.details["reason"] == "session_ended"
