"""The secret store's routes. No policy here allows a host, so nothing is dialled."""

import base64
import hashlib
import json
import uuid

import pytest

from support import new_key
from support.policies import SECRETS, patch_policy, secret_body, sending, set_policy

VALUE = "tok_5f1c9e77d0b2"


def new_name():
    return f"KEY_{uuid.uuid4().hex}"


@pytest.mark.core
def test_a_secret_is_stored_listed_rotated_and_deleted_but_never_shown(api):
    body = secret_body(name=new_name(), hosts=["B.test.", "*.a.test", "b.test"])
    secret = api.post(SECRETS, body).expect(201)
    path = f"{SECRETS}/{uuid.UUID(secret['credential_reference_id'])}"
    assert (secret["hosts"], secret["version"]) == (["*.a.test", "b.test"], 1)
    assert body["value"] not in str(secret)
    assert api.get(path).expect(200) == api.get(f"{SECRETS}/{body['name']}").expect(200) == secret
    assert secret in [item for page in api.pages(SECRETS, limit=2) for item in page]

    rotated = api.request("PUT", path, {"value": new_key()}).expect(200)
    assert rotated == secret | {"version": 2, "updated_at": rotated["updated_at"]}
    api.request("PUT", path, {"value": "v", "hosts": []}).expect_error(409, "conflict")
    deleted = api.delete(path)
    assert (deleted.status, deleted.body) == (204, b"")
    api.delete(path).expect_error(404, "not_found")
    api.request("PUT", path, {"value": "v"}).expect_error(404, "not_found")


@pytest.mark.core
def test_a_request_id_and_a_name_each_stand_for_one_secret(api):
    body = secret_body(name=new_name())
    secret = api.post(SECRETS, body).expect(201)
    assert api.post(SECRETS, body).expect(201) == secret
    api.post(SECRETS, body | {"value": "other"}).expect_error(409, "idempotency_conflict")
    assert api.post(SECRETS, secret_body(name=body["name"])).details["reason"] == "name_taken"
    assert api.delete(f"{SECRETS}/{body['name']}").status == 204
    api.post(SECRETS, body).expect_error(409, "conflict")


@pytest.mark.parametrize(
    ("fields", "status"),
    [
        *(({"value": f"{VALUE}{end}"}, 400) for end in ("\r\nX: y", "\n", "\0", "\x7f", " ")),
        ({"value": ""}, 400),
        ({"value": VALUE * 1000}, 400),
        ({"value": [VALUE]}, 422),
        ({"provider": "aws_secrets_manager"}, 422),
        ({"host": "a.test"}, 422),
        ({VALUE: True}, 422),
        ({"hosts": ["https://a.test"]}, 400),
        ({"name": "a/b"}, 400),
        ({"name": "abcdef00-0000-7000-8000-000000000000"}, 400),
    ],
)
def test_a_refusal_does_not_quote_the_value(api, fields, status):
    answer = api.post(SECRETS, secret_body(value=VALUE) | fields)
    answer.expect_error(status, "invalid_request")
    assert VALUE.encode() not in answer.body


@pytest.mark.parametrize("text", ['{"value":"tok_5f1c\\q"}', '{"value" "tok_5f1c"}', '"tok_5f1c'])
def test_broken_json_is_not_quoted_either(api, text):
    for method, path in (("POST", SECRETS), ("PUT", f"{SECRETS}/any")):
        message = api.request(method, path, text.encode()).expect(400)["message"]
        assert "line 1, column" in message
        assert "tok" not in message


@pytest.mark.one_machine
def test_a_used_secret_keeps_to_its_hosts_and_is_in_no_file(server, api, new_sandbox):
    body = secret_body(hosts=["a.test"])
    reference = api.post(SECRETS, body).expect(201)["credential_reference_id"]
    path = f"{SECRETS}/{reference}"
    elsewhere = sending(reference, "b.test")
    refusal = api.post("/v1/sandboxes", {"template": "seed", "network_policy": elsewhere}, key=True)
    assert "bound to a.test" in refusal.expect(400)["message"]
    sandbox = new_sandbox(network_policy=sending(reference, "a.test"))
    assert "bound to a.test" in patch_policy(sandbox, elsewhere).expect(400)["message"]
    assert sandbox.id in api.delete(path).expect_error(412, "failed_precondition")["message"]

    values = [body["value"].encode(), new_key().encode()]
    api.request("PUT", path, {"value": values[1].decode()}).expect(200)
    records = [*server.state.glob("data/*.db*"), *server.state.glob("data/**/*.json")]
    assert any(file.name.endswith("-wal") for file in records)
    stored = b"".join(file.read_bytes() for file in [*records, server.log_path] if file.exists())
    stored += json.dumps(sandbox.get()).encode()
    for value in values:
        forms = [value, base64.b64encode(value), hashlib.sha256(value).hexdigest().encode()]
        assert not any(form in stored for form in forms)

    set_policy(sandbox, None)
    assert api.delete(path).status == 204
