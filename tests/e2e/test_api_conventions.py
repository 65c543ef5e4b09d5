"""What every route of the management API has in common."""

import re

import pytest

from support import wait_until
from support.shapes import UNUSED_UUID
from support.teams import organisations

MIB = 1024 * 1024
NO_SANDBOX = f"/v1/sandboxes/sbx_{UNUSED_UUID}"
ROUTES_OF_A_SANDBOX = [
    ("GET", "", None),
    ("DELETE", "", None),
    ("POST", ":pause", None),
    ("POST", ":suspend", None),
    *(("POST", f":{verb}", None) for verb in ("wake", "resume", "restore", "start", "stop")),
    *(("POST", f":{verb}", None) for verb in ("kill", "fork", "checkpoint")),
    ("POST", ":rollback", {"snapshot_name": "a"}),
    ("POST", ":enable_snapshots", None),
    ("POST", ":disable_snapshots", None),
    ("POST", ":set_timeout", {"timeout": "1h"}),
    ("PATCH", "", {"metadata": {}}),
    ("GET", "/snapshots", None),
    ("GET", "/snapshots/a", None),
    ("DELETE", "/snapshots/a", None),
    ("GET", "/lifecycle-events", None),
    ("POST", "/commands", {"command": ["true"]}),
    ("POST", "/exec", {"command": ["true"]}),
    ("GET", "/processes", None),
    ("GET", "/processes/p", None),
    ("POST", "/processes/p:signal", {"signal": 15}),
    ("POST", "/processes/p:kill", None),
]


@pytest.mark.parametrize("path", ["/healthz", "/readyz"])
def test_probes_need_no_token(api, path):
    response = api.get(path, token=None)
    assert (response.status, response.body.strip()) == (200, b"ok")


@pytest.mark.parametrize("root", ["", "/api"])
def test_documents_need_no_token(api, root):
    for name in ("openapi.json", "openapi-m1.json"):
        assert api.get(f"{root}/{name}", token=None).expect(200)["openapi"].startswith("3.")
    guide = api.get(f"{root}/llms.txt", token=None)
    assert guide.status == 200
    assert b"/v1/sandboxes" in guide.body


def test_the_full_document_needs_a_token(api):
    api.get("/openapi-full.json", token=None).expect_error(401, "unauthorized")
    assert "/v1/sandboxes" in api.get("/openapi-full.json").expect(200)["paths"]


def test_both_roots_serve_the_same(api, sandbox):
    assert api.get(f"/api{sandbox.path}").expect(200) == sandbox.get()


def test_every_route_refuses_a_missing_or_wrong_token(api, sandbox):
    routes = [(method, sandbox.path + tail, body) for method, tail, body in ROUTES_OF_A_SANDBOX]
    routes += [
        ("POST", "/v1/sandboxes", {"template": "seed"}),
        ("GET", "/v1/sandboxes", None),
        ("GET", f"/v1/operations/op_{UNUSED_UUID}", None),
        ("GET", f"/v1/operations/op_{UNUSED_UUID}/events", None),
        ("DELETE", "/v1/sandboxes?label=a=b", None),
        ("GET", "/v1/snapshots", None),
        ("DELETE", f"/v1/snapshots/snap_{UNUSED_UUID}", None),
        ("GET", "/v1/info", None),
        ("GET", "/v1/no-such-route", None),
    ]
    near_miss = api.token[:-1] + ("0" if api.token[-1] != "0" else "1")
    for token in (None, near_miss, api.token[:-1], sandbox.command("true").token):
        for method, path, body in routes:
            response = api.request(method, path, body, key=True, token=token)
            assert not response.expect_error(401, "unauthorized")["retryable"]
    assert sandbox.state == "running"


def test_the_bearer_scheme_has_no_letter_case(api):
    api.get("/v1/sandboxes", headers={"Authorization": f"bearer {api.token}"}).expect(200)


@pytest.mark.parametrize(("method", "tail", "body"), ROUTES_OF_A_SANDBOX)
def test_unknown_and_malformed_sandbox_ids(api, method, tail, body):
    api.request(method, NO_SANDBOX + tail, body, key=True).expect_error(404, "not_found")
    for bad in ("sbx_1", UNUSED_UUID, f"op_{UNUSED_UUID}"):
        response = api.request(method, f"/v1/sandboxes/{bad}{tail}", body, key=True)
        response.expect_error(400, "invalid_request")


def test_unknown_and_malformed_operation_ids(api):
    api.get(f"/v1/operations/op_{UNUSED_UUID}").expect_error(404, "not_found")
    api.get(f"/v1/operations/sbx_{UNUSED_UUID}").expect_error(400, "invalid_request")


def test_unknown_routes_methods_and_actions(api, sandbox):
    assert api.get("/v1/no-such-route").expect_error(404, "not_found")["details"] == []
    api.post(f"{sandbox.path}/files:no_such_verb", {}).expect_error(400, "invalid_request")
    api.request("PUT", "/v1/sandboxes", {}).expect_error(405, "invalid_request")
    for action in ("", ":delete", ":explode"):
        api.post(sandbox.path + action, key=True).expect_error(400, "invalid_request")
    assert not 300 <= api.get("/v1/sandboxes/").status < 400


@pytest.mark.parametrize(
    ("headers", "echoed"),
    [
        ({"x-request-id": "a.B_c:d-1"}, "a.B_c:d-1"),
        ({"x-request-id": "r" * 128}, "r" * 128),
        ({"x-correlation-id": "second"}, "second"),
        ({"x-request-id": "first", "x-correlation-id": "second"}, "first"),
        ({"x-request-id": "r" * 129}, None),
        ({"x-request-id": "two words"}, None),
        ({}, None),
    ],
)
def test_request_ids(api, headers, echoed):
    for path in ("/v1/sandboxes", NO_SANDBOX):
        found = api.get(path, headers=headers).headers["x-request-id"]
        assert found == echoed if echoed else re.fullmatch(r"req_[0-9a-f-]{36}", found)


def test_browsers_may_call_from_any_origin(api, sandbox):
    origin = {"Origin": "https://app.example.com"}
    asking = origin | {
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "authorization,idempotency-key",
    }
    events = sandbox.command("true").events_path
    for url, path in ((api.url, "/v1/sandboxes"), (api.data_url, events)):
        preflight = api.request("OPTIONS", path, token=None, headers=asking, origin=url)
        assert preflight.status in {200, 204}
        # Browsers do not let "*" stand for this header.
        assert "authorization" in preflight.headers["Access-Control-Allow-Headers"].lower()
        refusal = api.get(path, token=None, headers=origin, origin=url)
        for response in (preflight, refusal):
            assert response.headers["Access-Control-Allow-Origin"] in {"*", origin["Origin"]}


@pytest.mark.parametrize(
    ("body", "status"),
    [
        (b"", 400),
        (b"{", 400),
        (b'{"command": ["true"]} x', 400),
        (b'{"command": ["\xff"]}', 400),
        (b'{"command": ["a"], "command": ["b"]}', 400),
        (b"[" * 100_000, 400),
        (b"[]", 422),
        (b"{}", 422),
        (b'{"command": "true"}', 422),
    ],
    ids=lambda value: repr(value)[:40],
)
def test_bad_bodies(api, sandbox, body, status):
    api.post(f"{sandbox.path}/commands", body, key=True).expect_error(status, "invalid_request")


def test_bodies_as_people_write_them(api, sandbox):
    body = b'\xef\xbb\xbf{\r\n  "command": ["true"],\r\n  "unknown": {"a": 1}\r\n}\r\n'
    headers = {"Content-Type": "Application/JSON; charset=utf-8"}
    api.post(f"{sandbox.path}/commands", body, key=True, headers=headers).expect(201)


def test_a_body_must_be_json_of_at_most_2_mib(api, sandbox):
    path = f"{sandbox.path}/commands"
    body = b'{"command": ["true"]}'
    plain = {"Content-Type": "text/plain"}
    api.post(path, body, key=True, headers=plain).expect_error(415, "invalid_request")
    api.post(path, body.ljust(2 * MIB), key=True).expect(201)
    api.post(path, body.ljust(2 * MIB + 1), key=True).expect_error(413, "invalid_request")


@pytest.mark.one_machine
def test_info_describes_the_server(api, sandbox):
    info = api.info()
    assert re.fullmatch(r"\d+\.\d+\.\d+", info["version"])
    assert info["runtime"] == sandbox.get()["runtime"]
    assert info["emulated"] is (info["runtime"] == "qemu-tcg")
    assert api.data_url.endswith(f":{info['data_plane_port']}")
    assert 512 <= info["memory"]["reserved_mib"] <= info["memory"]["capacity_mib"]
    assert info["pool"]["target"] == 1
    assert info["pool"]["hits"] + info["pool"]["misses"] >= 1


@pytest.mark.core
def test_no_part_of_a_path_keeps_another_out_of_the_audit_log(api):
    pad = "0" * 300
    cases = [
        ("PUT", "/v1/templates/app-v1/tags/v1", "app-v1 v1"),
        ("POST", f"{NO_SANDBOX}/processes/b:kill", f"sbx_{UNUSED_UUID} b"),
        ("POST", f"{NO_SANDBOX}/ports/{pad}8080/open", rf"sbx_{UNUSED_UUID} \.\.\.0+8080"),
        ("DELETE", f"/templates/{pad}/absent", r"\.\.\.0+ absent"),
        ("DELETE", f"/templates/{pad}%2Fabsent", r"\.\.\.0+/absent"),
    ]
    with organisations(api) as new_org:
        org = new_org()
        member = org.client("member")
        for number, (method, path, _) in enumerate(cases):
            member.request(method, path, headers={"X-Request-Id": f"case-{number}"})
        wait_until(lambda: len(org.audit("request_id=case-4")), "the audit log")
        for number, (_, _, target) in enumerate(cases):
            (entry,) = org.audit(f"request_id=case-{number}")
            assert re.fullmatch(target, entry["target"])
