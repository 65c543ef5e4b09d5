"""E2B's management API on the wire: what its SDKs do not send, or do not show."""

import json
import os
import signal
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import Sandbox, new_key, wait_until
from support.jails import jail_of, kill_and_wait


def compact(sandbox):
    return uuid.UUID(sandbox.id.removeprefix("sbx_")).hex


def native(api, made):
    return Sandbox(api, f"sbx_{uuid.UUID(made['sandboxID'])}")


def message(response, status):
    error = response.expect(status)
    assert error["code"] == status
    return error["message"]


def create(api, **fields):
    return api.post("/v2/sandboxes", {"templateID": "base"} | fields).expect(201)


def test_keys_health_and_cors(api):
    assert api.get("/health", token=None).status == 204
    assert "X-API-Key" in message(api.get("/v2/sandboxes", token=None), 401)
    assert "does not know" in message(api.get("/v2/sandboxes", token="e2b_00"), 401)
    answer = api.get("/v2/sandboxes/", token=None, headers={"x-api-key": api.token})
    assert (answer.status, answer.headers["Access-Control-Allow-Origin"]) == (200, "*")
    asked = {
        "Access-Control-Request-Method": "DELETE",
        "Access-Control-Request-Headers": "x-api-key",
    }
    answer = api.request("OPTIONS", "/sandboxes/any", token=None, headers=asked)
    assert (answer.status, answer.headers["Access-Control-Allow-Headers"]) == (204, "x-api-key")


@pytest.mark.parametrize(
    ("method", "path"),
    [
        ("POST", "/volumes"),
        ("GET", "/volumecontent/v/file"),
        ("GET", "/templates/base/tags/groups"),
        ("GET", "/teams"),
        ("GET", "/sandboxes/metrics"),
        ("GET", "/sandboxes/any/unheard-of"),
    ],
)
def test_what_is_not_supported_says_so(api, method, path):
    assert "is not supported by Airlock" in message(api.request(method, path), 501)


@pytest.mark.parametrize(
    ("fields", "status", "cause"),
    [
        ({"templateID": None}, 400, "templateID is required"),
        ({"templateID": "a b"}, 400, "a template's name"),
        ({"templateID": "0" * 32}, 404, "not found"),
        ({"timeout": 0}, 400, "at least 1"),
        ({"timeout": 1.5}, 400, "whole seconds"),
        ({"timeout": "60"}, 400, "whole seconds"),
        ({"metadata": {"a": 1}}, 400, "metadata must be an object of strings"),
        ({"envVars": {"A": "\0"}}, 400, "envVars.A holds a NUL"),
        ({"memoryMB": 1}, 400, "memoryMB must be from"),
        ({"autoResume": {"enabled": True}}, 400, "needs autoPause"),
        ({"network": {"maskRequestHost": "a\r\nb: c"}}, 400, "maskRequestHost"),
        ({"network": {"httpsPorts": [49983]}}, 400, "httpsPorts"),
        ({"network": {"exposeLocalhostPorts": False}}, 501, "exposeLocalhostPorts"),
        ({"iam": {"tokens": {"a": {}}}}, 501, "workload identity"),
    ],
)
def test_a_wrong_create(api, fields, status, cause):
    assert cause in message(api.post("/v2/sandboxes", {"templateID": "base"} | fields), status)


def test_wrong_requests(api, sandbox):
    path = f"/sandboxes/{compact(sandbox)}"
    assert "hunter2" not in message(api.post("/sandboxes", b'{"a": hunter2}'), 400)
    assert "object" in message(api.post("/sandboxes", []), 400)
    assert "timeout is required" in message(api.post(f"{path}/timeout"), 400)
    assert "from 1 to 20" in message(api.post(f"{path}/fork", {"count": 21}), 400)
    assert "already running" in message(api.post(f"{path}/resume"), 409)
    assert api.request("PUT", path).headers["Allow"] == "GET, DELETE"
    for query in ["state=lost", "order=up", "startedAfter=today", "limit=-1", "metadata=%25zz"]:
        assert query.split("=")[0] in message(api.get(f"/v2/sandboxes?{query}"), 400)


def test_a_failed_create_leaves_no_record(api, sweep):
    before = {item["id"] for item in api.sandboxes()}
    message(api.post("/sandboxes", {"templateID": "no-such"}), 404)
    wait_until(lambda: {item["id"] for item in api.sandboxes()} <= before, "the record to go")


@pytest.mark.core
def test_a_replay_is_the_first_answer_even_after_the_kill(api, sweep):
    key, body = new_key(), {"templateID": "base", "secure": True, "unknown": 1}
    made = api.post("/sandboxes", body, key=key).expect(201)
    assert api.delete(f"/sandboxes/{made['sandboxID']}").status == 204
    assert api.post("/sandboxes", body, key=key).expect(201) == made
    reused = api.post("/sandboxes", body | {"timeout": 9}, key=key).expect(409)
    assert reused["error_code"] == "idempotency_request_mismatch"


def test_a_native_sandbox_is_usable_and_gains_no_deadline(api, new_sandbox):
    sandbox = new_sandbox(metadata={"run": 42, "fast": True})
    path = f"/sandboxes/{compact(sandbox)}"
    detail = api.get(path).expect(200)
    assert api.get(f"/sandboxes/{sandbox.id}").json == detail
    assert detail["metadata"] == {"run": "42", "fast": "true"}
    assert detail["endAt"] == sandbox.get()["expires_at"]
    (listed,) = api.get("/sandboxes?metadata=run%3D42%26fast%3Dtrue").expect(200)
    assert listed["sandboxID"] == compact(sandbox)

    api.post(f"{path}/connect", {"timeout": 1}).expect(200)
    sandbox.pause()
    assert api.get(path).json["state"] == "paused"
    assert api.get("/sandboxes?metadata=run%3D42%26fast%3Dtrue").json == []
    api.post(f"/v2{path}/connect").expect(201)
    assert (sandbox.state, sandbox.get()["deadline"]) == ("running", None)


@pytest.mark.core
def test_the_native_api_shows_the_deadline_and_the_log_its_end(api, sweep):
    inbound = {"allowPublicTraffic": False, "maskRequestHost": "a:${PORT}", "httpsPorts": [8443]}
    made = create(api, timeout=600, autoPause=True, network=inbound)
    sandbox, path = native(api, made), f"/sandboxes/{made['sandboxID']}"
    detail = api.get(path).json
    assert made["trafficAccessToken"] not in ("", made["envdAccessToken"])
    assert inbound.items() <= detail["network"].items()
    assert sandbox.get()["deadline"] == {"at": detail["endAt"], "action": "suspend"}
    assert sandbox.get()["expires_at"] is None

    sandbox.sh("true")
    assert api.post(f"{path}/refreshes", {"duration": 5}).status == 204
    assert api.get(path).json["endAt"] == detail["endAt"]
    assert api.post(f"{path}/refreshes", {"duration": 900}).status == 204
    assert api.get(path).json["endAt"] > detail["endAt"]

    (sample,) = api.get(f"{path}/metrics").expect(200)
    assert api.post(f"{path}/timeout", {"timeout": 0}).status == 204
    wait_until(lambda: sandbox.state == "suspended", "the deadline")
    assert (api.get(path).json["pauseMode"], sandbox.get()["deadline"]) == ("full", None)
    assert api.get(f"{path}/metrics").json == [sample]
    api.post(f"{path}/resume", {"timeout": 600}).expect(201)
    assert api.delete(path).status == 204

    logs = api.get(f"{path}/logs").expect(200)["logs"]
    deeds = ["create", "pause on timeout", "resume", "kill"]
    assert [json.loads(item["line"]) for item in logs] == [
        {"level": "info", "logger": "lifecycle", "message": f"{deed} succeeded"} for deed in deeds
    ]

    def messages(query):
        return [item["message"] for item in api.get(f"/v2{path}/logs?{query}").json["logs"]]

    assert messages("direction=backward&limit=1") == ["kill succeeded"]
    assert messages("search=timeout") == ["pause on timeout succeeded"]
    assert messages("level=warn") == messages("cursor=9999999999999") == []
    message(api.get(f"/sandboxes/{'0' * 32}/logs"), 404)


def test_the_log_names_what_the_policy_refused(lab):
    sandbox = lab.server.api.create()
    sandbox.exec("getent", "hosts", "unlisted.test")

    def entries():
        return lab.server.api.get(f"/v2/sandboxes/{compact(sandbox)}/logs?level=warn").json["logs"]

    entry = wait_until(entries, "the refusal")[0]
    assert entry["message"].startswith("refused dns for unlisted.test")
    assert entry["fields"] == {"logger": "network"}


@pytest.mark.slow
def test_a_deadline_outlasts_a_crash_and_a_quota_is_not_retried(new_server):
    server = new_server("--max-sandboxes", 1, "--pool", 0)
    made = create(server.api, timeout=600)
    path = f"/sandboxes/{made['sandboxID']}"
    refused = server.api.post("/v2/sandboxes", {"templateID": "base"})
    assert "delete a sandbox first" in message(refused, 429)
    assert refused.headers["Should-Retry"] == "false"
    assert server.api.post(f"{path}/timeout", {"timeout": 2}).status == 204
    server.kill()
    server.start()
    wait_until(lambda: server.api.sandboxes() == [], "the deadline")


@pytest.mark.slow
def test_a_silent_guest_refuses_a_strict_pause_and_a_crashed_one_boots_again(server, api, sweep):
    made = create(api)
    sandbox, path = native(api, made), f"/sandboxes/{made['sandboxID']}"
    sandbox.sh("echo kept > ~/note; sync")
    vmm = jail_of(server, sandbox).vmm
    os.kill(vmm.pid, signal.SIGSTOP)
    try:
        refused = api.post(f"{path}/pause", {"requireHealthyGuest": True})
        assert "does not answer" in message(refused, 503)
        assert api.get(path).json["state"] == "running"
    finally:
        kill_and_wait(vmm)
    wait_until(lambda: api.get(path).json["state"] == "paused", "the crash to be seen")
    assert sandbox.get()["deadline"]["action"] == "delete"
    api.post(f"{path}/connect").expect(201)
    assert sandbox.sh("cat ~/note") == "kept"


@pytest.mark.slow
def test_memory_that_cannot_be_restored_is_given_up_only_when_asked(server, api, sweep):
    made = create(api)
    sandbox, path = native(api, made), f"/sandboxes/{made['sandboxID']}"
    sandbox.sh("echo kept > ~/note; sync; touch /dev/shm/mark")
    assert api.post(f"{path}/pause").status == 204
    snapshot = jail_of(server, sandbox).folder / "snapshot"
    with snapshot.open("r+b") as file:
        file.truncate(snapshot.stat().st_size - 1)

    # Side by side, so that some find another's restore under way.
    with ThreadPoolExecutor(4) as pool:
        for refused in pool.map(lambda _: api.post(f"{path}/connect"), range(12)):
            assert "connect with memory: false" in message(refused, 409)
            assert made["sandboxID"] in message(refused, 409)
    assert api.get(path).json["pauseMode"] == "full"
    api.post(f"{path}/connect", {"memory": False}).expect(201)
    assert sandbox.sh("cat ~/note; ls /dev/shm") == "kept"


@pytest.mark.slow
def test_a_size_that_the_host_refuses_does_not_stay(new_server):
    api = new_server("--pool", 0, "--max-memory", 2000).api
    made = create(api)
    path = f"/sandboxes/{made['sandboxID']}"
    usual = api.get(path).json["memoryMB"]
    assert api.post(f"{path}/pause", {"memory": False}).status == 204
    assert "is full" in message(api.post(f"{path}/connect", {"memoryMB": 4096}), 503)
    api.post(f"{path}/connect").expect(201)
    assert api.get(path).json["memoryMB"] == usual


@pytest.mark.slow
def test_racing_pauses_connects_and_timeouts_leave_a_running_sandbox(api, sweep):
    made = create(api, autoPause=True)
    path = f"/sandboxes/{made['sandboxID']}"
    allowed = {"pause": {204, 409}, "timeout": {204, 404}, "connect": {200, 201}}

    def ask(action):
        answer = api.post(f"{path}/{action}", {"timeout": 600 if action == "connect" else 0})
        assert answer.status in allowed[action], (action, answer.body)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(ask, ["pause", "connect", "timeout", "connect"] * 8))
    ask("connect")
    assert native(api, made).sh("echo alive") == "alive"
    assert api.get(path).json["state"] == "running"
