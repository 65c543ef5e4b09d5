"""Organisations, users, keys, rate limits and the audit log. None of it needs a VM."""

import json
import re
from datetime import datetime, timedelta

import pytest

from support import new_key, wait_until
from support.teams import (
    ORGS,
    PASSWORD,
    acting_as,
    log_in,
    organisations,
    try_log_in,
    unique,
)

pytestmark = pytest.mark.core

ME = "/auth/v1/me"
SECRETS = "/v1/credential-references"


@pytest.fixture
def new_org(api):
    with organisations(api) as make:
        yield make


@pytest.fixture
def org(new_org):
    return new_org()


def patch(client, path, **fields):
    return client.request("PATCH", path, fields)


def new_secret(client, value="value", **options):
    body = {"provider": "local", "request_id": new_key(), "value": value}
    return client.post(SECRETS, body, **options)


def assert_needs(role, answer):
    assert f"needs the role {role}" in answer.expect_error(403, "forbidden")["message"]


def test_the_owners_token_is_an_operator_of_the_default_organisation(api):
    me = api.get(ME).expect(200)
    assert (me["role"], me["org"]["name"], me["user"]) == ("operator", "default", None)
    api.delete(f"{ORGS}/default").expect_error(409, "conflict")


@pytest.mark.one_machine
def test_an_operator_ends_the_tokens_of_earlier_servers(new_server):
    server = new_server("--pool", 0)
    earlier = server.api.token
    server.restart()
    server.api.get(ME, token=earlier).expect(200)
    assert server.api.delete("/admin/api/v1/local-tokens").status == 204
    server.api.get(ME, token=earlier).expect_error(401, "unauthorized")
    server.api.get(ME).expect(200)


def test_an_organisation_has_the_stock_template_and_sees_only_itself(api, new_org):
    org, other = new_org(), new_org()

    def stock(client):
        return [
            client.get(f"/v1/templates/{name}/release").expect(200) for name in ("seed", "base")
        ]

    assert stock(org.admin) == stock(api)
    assert {org.id, other.id} < {item["id"] for item in api.items(ORGS, limit=1)}
    assert [item["id"] for item in org.admin.items(ORGS)] == [org.id]
    assert org.admin.get(f"{ORGS}/{org.name.upper()}").expect(200)["id"] == org.id
    absent, hidden = (org.admin.get(f"{ORGS}/{name}") for name in ("absent", other.name))
    assert hidden.expect_error(404, "not_found")["message"] == absent.json["message"]
    api.post(ORGS, {"name": f" {org.name.upper()}\r\n"}).expect_error(409, "conflict")
    assert_needs("operator", org.admin.post(ORGS, {"name": "mine"}))
    assert {"memory", "pool"} == api.info().keys() - org.admin.info().keys()


@pytest.mark.parametrize("name", ["", "-a", "a b", "org_1", "a/b", "x" * 64, "é", "a'--"])
def test_bad_names_of_organisations(api, name):
    answer = api.post(ORGS, {"name": name})
    assert (answer.status, answer.details["field"]) == (400, "name")


def test_only_an_empty_organisation_is_deleted_and_its_keys_end(api, org):
    secret = new_secret(org.admin).expect(201)["credential_reference_id"]
    assert "secrets" in api.delete(org.path).expect_error(412, "failed_precondition")["message"]
    assert org.admin.delete(f"{SECRETS}/{secret}").status == 204
    assert api.delete(org.path).status == 204
    org.admin.get(ME).expect_error(401, "unauthorized")
    (entry,) = api.items(f"{ORGS}/default/audit?action=DELETE&target={org.id}")
    assert entry["detail"] == org.name


def test_logging_in_and_out(api, org):
    user = org.user("member")
    answer = try_log_in(api, f" {user['email'].upper()} ").expect(200)
    assert (answer["user"], answer["org"]["id"]) == (user, org.id)
    began = org.audit("action=/auth/v1/sessions")[0]["time"]
    lasts = datetime.fromisoformat(answer["expires_at"]) - datetime.fromisoformat(began)
    assert round(lasts / timedelta(days=1)) == 7
    client = acting_as(api, answer["token"])
    me = client.get(ME).expect(200)
    assert (me["user"], me["org"], me["role"]) == (user, answer["org"], "member")

    wrong, unknown = try_log_in(api, user["email"], "wrong"), try_log_in(api, "no@example.test")
    assert wrong.expect(401)["error"] == unknown.expect(401)["error"]
    assert client.delete("/auth/v1/session").status == 204
    client.get(ME).expect_error(401, "unauthorized")
    logins = org.audit(f"actor={user['email']}")
    assert [(entry["action"], entry["outcome"]) for entry in logins] == [
        ("DELETE /auth/v1/session", "succeeded"),
        ("POST /auth/v1/sessions", "denied"),
        ("POST /auth/v1/sessions", "succeeded"),
    ]
    assert not api.items(f"{ORGS}/default/audit?actor=no@example.test")


@pytest.mark.parametrize(
    ("fields", "status"),
    [
        ({"email": "ada"}, 400),
        ({"email": "a\x1b[2J@example.test"}, 400),
        ({"password": "short"}, 400),
        ({"password": "x" * 1025}, 400),
        ({"password": None}, 422),
        ({"role": "root"}, 422),
        ({"rolle": "read_only"}, 422),
        ({"role": "operator"}, 403),
    ],
)
def test_bad_users(org, fields, status):
    body = {"email": "ada@example.test", "password": PASSWORD} | fields
    assert org.admin.post(f"{org.path}/users", body).status == status
    assert not org.admin.items(f"{org.path}/users")


def test_a_broken_body_is_not_quoted(api):
    answer = api.post("/auth/v1/sessions", b'{"password": hunter2hunter2}', token=None)
    assert answer.status == 400
    assert b"hunter" not in answer.body


@pytest.mark.slow
def test_a_new_password_ends_logins_and_your_own_needs_the_current_one(api, org):
    user = org.user("read_only")
    path = f"{org.path}/users/{user['email']}"
    client = log_in(api, user["email"])
    patch(client, path, password="new password").expect_error(400, "invalid_request")
    patch(client, path, password="new password", current_password="no").expect(403)
    assert_needs("administrator", patch(client, path, role="member"))
    patch(client, path, password="new pässword", current_password=PASSWORD).expect(200)
    client.get(ME).expect(401)
    try_log_in(api, user["email"]).expect(401)
    client = log_in(api, user["email"], "new pässword")
    patch(org.admin, path, password="from the administrator").expect(200)
    client.get(ME).expect(401)
    assert "pässword" not in json.dumps(org.audit(), ensure_ascii=False)
    again = {"email": user["email"].upper(), "password": PASSWORD}
    org.admin.post(f"{org.path}/users", again).expect_error(409, "conflict")


@pytest.mark.slow
def test_guessing_is_slowed_whether_or_not_the_user_exists(new_server):
    api = new_server("--pool", 0).api
    with organisations(api) as new_org:
        org = new_org()
        known, other = org.user("member")["email"], org.user("member")["email"]
        for email in (known, "unknown@example.test"):
            answers = []
            while not answers or answers[-1].status == 401:
                assert len(answers) < 100
                answers.append(try_log_in(api, email, "a guess"))
            assert len(answers) > 10
            answers[-1].expect_error(429, "rate_limited")
            assert answers[-1].headers["Retry-After"] == "6"
        log_in(api, other)


def test_nobody_reaches_above_their_own_role(org):
    operator, key = org.user("operator"), org.key("operator")
    path = f"{org.path}/users/{operator['id']}"
    keys = f"{org.path}/api-keys"
    assert_needs("operator", patch(org.admin, path, role="member"))
    assert_needs("operator", patch(org.admin, path, password="taken over"))
    assert_needs("operator", org.admin.delete(path))
    assert_needs("operator", org.admin.delete(f"{keys}/{key['id']}"))
    assert_needs("operator", org.admin.post(keys, {"name": "k", "role": "operator"}))
    assert_needs("operator", org.admin.post(keys, {"name": "k", "trusted": True}))
    assert_needs("administrator", org.client("member").post(keys, {"name": "k"}))


def test_a_members_key_shrinks_and_ends_with_the_member(api, org):
    user = org.user("member")
    path, keys = f"{org.path}/users/{user['id']}", f"{org.path}/api-keys"
    member = log_in(api, user["email"])
    assert_needs("administrator", member.post(keys, {"name": "k", "role": "administrator"}))
    key, others = org.key("member", by=member), org.key("member")
    client = acting_as(api, key["token"])
    assert [item["id"] for item in member.items(keys)] == [key["id"]]
    member.delete(f"{keys}/{others['id']}").expect_error(404, "not_found")

    for role, effective in [("administrator", "member"), ("read_only", "read_only")]:
        patch(org.admin, path, role=role).expect(200)
        assert member.get(ME).json["role"] == role
        assert client.get(ME).json["role"] == effective
    assert_needs("member", new_secret(client))
    assert org.admin.delete(path).status == 204
    client.get(ME).expect(401)
    member.get(ME).expect(401)


def test_a_key_is_shown_once_works_on_both_apis_and_ends(api, org):
    key = org.key("member", by=org.admin, expires_in="30d")
    token, path = key.pop("token"), f"{org.path}/api-keys/{key['id']}"
    assert re.fullmatch("e2b_[0-9a-f]{40}", token)
    assert org.admin.get(path).expect(200) == key
    assert (key["state"], key["last_used_at"]) == ("active", None)
    e2b = {"token": None, "headers": {"X-API-Key": token}}
    assert api.get("/v2/sandboxes", **e2b).expect(200) == []
    assert org.admin.get(path).json["last_used_at"]

    assert [org.admin.delete(path).status for _ in range(2)] == [204, 204]
    assert org.admin.get(path).json["state"] == "revoked"
    assert "revoked" in api.get(ME, token=token).expect(401)["message"]
    assert api.get("/v2/sandboxes", **e2b).expect(401)["code"] == 401
    assert token not in json.dumps(org.audit())

    brief = org.client("member", expires_in="0.2s")
    wait_until(lambda: brief.get(ME).status == 401, "the key to expire")
    for bad in ({"expires_at": "2001-01-01T00:00:00Z"}, {"expires_at": "soon"}, {"name": "a\nb"}):
        org.admin.post(f"{org.path}/api-keys", {"name": "k"} | bad).expect(400)


def test_a_trusted_key_acts_for_a_user(api, new_org):
    org, other = new_org(), new_org()
    user = org.user("administrator")
    headers = {"x-space-federated-org-id": org.id, "x-space-federated-user-id": user["id"]}
    made = api.post(f"{ORGS}/default/api-keys", {"name": unique("front"), "trusted": True})
    key = made.expect(201)
    front = acting_as(api, key["token"])

    me = front.get(ME, headers=headers).expect(200)
    assert (me["user"], me["org"]["id"], me["role"]) == (user, org.id, "member")
    secret = new_secret(front, headers=headers).expect(201)["credential_reference_id"]
    org.admin.get(f"{SECRETS}/{secret}").expect(200)
    actor = {"kind": "user", "id": user["id"], "name": user["email"], "token_id": key["id"]}
    assert org.audit(f"target={secret}")[0]["actor"] == actor

    org.client("member", trusted=True).get(ME, headers=headers).expect(200)
    for untrusted in (api, log_in(api, user["email"]), other.client("member", trusted=True)):
        untrusted.get(ME, headers=headers).expect_error(403, "forbidden")
        untrusted.get("/v2/sandboxes", headers=headers).expect(403)
    front.get(ME, headers=headers | {"x-space-federated-org-id": other.id}).expect(403)
    front.get(ME, headers={"x-space-federated-org-id": org.id}).expect(400)
    front.delete("/auth/v1/session", headers=headers).expect(400)
    assert front.delete("/auth/v1/session").status == 204


def first_refusal(client, path):
    answers = (client.get(path) for _ in range(2000))
    return next(answer for answer in answers if answer.status != 200)


def test_an_organisations_rate_limit_holds_on_both_apis_and_spares_others(api, new_org):
    org, other = new_org(), new_org()
    member = org.client("member")
    assert_needs("operator", patch(org.admin, org.path, rate_limit=1000))
    patch(api, org.path, rate_limit=0).expect(400)
    assert patch(api, org.path, rate_limit=1).expect(200)["rate_limit"] == 1

    native = first_refusal(member, "/v1/sandboxes")
    assert native.expect_error(429, "rate_limited")["retryable"]
    e2b = first_refusal(org.admin, "/v2/sandboxes")
    assert e2b.expect(429)["code"] == 429
    assert min(int(answer.headers["Retry-After"]) for answer in (native, e2b)) >= 1
    assert all(other.admin.get("/v1/sandboxes").status == 200 for _ in range(20))
    # So that the key which floods can be found, and revoked.
    org.admin.get(f"{org.path}/api-keys").expect(200)
    assert patch(api, org.path, rate_limit=None).expect(200)["rate_limit"] is None
    assert all(member.get("/v1/sandboxes").status == 200 for _ in range(20))


def test_the_audit_log_has_changes_and_refusals_and_no_secret(api, org):
    key = org.key("member")
    member, reader = acting_as(api, key["token"]), org.client("read_only")
    made = new_secret(member, "hush-hush", headers={"X-Request-Id": "mine-1"})
    secret = made.expect(201)["credential_reference_id"]
    member.post("/secrets", {"name": "e2b", "value": "hush-hush"}).expect(201)
    member.delete(f"{SECRETS}/absent").expect(404)
    member.get(f"{SECRETS}/{secret}").expect(200)
    reader.delete(f"{SECRETS}/{secret}").expect(403)
    member.get(f"{org.path}/audit").expect(403)
    api.delete(f"{SECRETS}/{secret}", token="e2b_unknown").expect(401)

    # Another replica writes its entries a moment later.
    wait_until(lambda: len(org.audit()) >= 8, "the audit log")
    entries = org.audit()
    assert [(entry["action"], entry["outcome"], entry["status"]) for entry in entries] == [
        (f"GET {ORGS}/{{org}}/audit", "denied", 403),
        (f"DELETE {SECRETS}/{{reference}}", "denied", 403),
        (f"DELETE {SECRETS}/{{reference}}", "failed", 404),
        ("POST /secrets", "succeeded", 201),
        (f"POST {SECRETS}", "succeeded", 201),
        *[(f"POST {ORGS}/{{org}}/api-keys", "succeeded", 201)] * 3,
    ]
    assert "hush" not in json.dumps(entries)
    assert org.audit("request_id=mine-1") == [entries[4]]
    assert (entries[4]["target"], entries[4]["actor"]["name"]) == (secret, key["name"])
    assert re.fullmatch(r"[0-9.]+", entries[4]["client_address"])
    assert org.admin.items(f"{org.path}/audit", limit=3) == entries
    assert org.audit(f"actor={key['id']}&outcome=denied") == entries[:1]
    time = entries[3]["time"]
    assert org.audit(f"since={time}") == [entry for entry in entries if entry["time"] >= time]
    assert org.audit(f"until={time}") == [entry for entry in entries if entry["time"] < time]
    org.admin.get(f"{org.path}/audit?since=yesterday").expect(400)


@pytest.mark.slow
def test_a_first_operator_a_servers_rate_limit_and_what_outlasts_a_restart(new_server, tmp_path):
    password_file = tmp_path / "password"
    password_file.write_bytes(f"\ufeff{PASSWORD}\r\n\r\n".encode())
    first = ["--pool", 0, "--admin-password-file", password_file, "--admin-email"]
    server = new_server(*first, "Root@Example.test")
    api = server.api
    session = try_log_in(api, "root@example.test").expect(200)
    assert (session["user"]["role"], session["org"]["name"]) == ("operator", "default")
    ended = api.token
    assert api.delete("/auth/v1/session").status == 204
    assert ended not in server.run("env").stdout
    new_secret(acting_as(api, session["token"])).expect(201)

    server.restart(*first, "second@example.test", "--rate-limit", 1)
    operator = acting_as(api, session["token"])
    assert len(operator.items(f"{ORGS}/default/users")) == 1
    assert len(operator.items(f"{ORGS}/default/audit?action={SECRETS}")) == 1
    api.get(ME, token=ended).expect(401)
    first_refusal(operator, "/v1/sandboxes").expect_error(429, "rate_limited")
    assert server.run("ls").returncode == 0
    patch(operator, f"{ORGS}/default", rate_limit=1000).expect(200)
    stored = b"".join(path.read_bytes() for path in server.state.glob("data/*.db*"))
    assert session["user"]["id"].encode() in stored
    assert session["token"].encode() not in stored
    assert PASSWORD.encode() not in stored
