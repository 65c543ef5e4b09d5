"""The routes of network policies. Guests only try hosts that are refused, so nothing is dialled."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import Sandbox, new_key
from support.policies import allowing, patch_policy, secret_body, sending, set_policy

FOLLOW = {"Accept": "text/event-stream"}


def test_without_a_policy_a_sandbox_shows_the_one_that_denies_all(api, sandbox):
    shown = sandbox.get()
    assert (shown["network_policy"], shown["network_policy_inherited"]) == (allowing(), True)
    assert api.get(f"{sandbox.path}/network-policy").expect(200) == allowing()


def test_a_policy_is_kept_in_normal_form_and_counts_in_a_retry(api, sweep):
    def create(domain, key):
        policy = {"egress": {"default_action": "deny", "allow": [{"domain": domain}]}}
        return api.post("/v1/sandboxes", {"template": "absent", "network_policy": policy}, key=key)

    key = new_key()
    sandbox = Sandbox(api, create("API.Test.", key).expect(202)["sandbox_id"])
    assert sandbox.get()["network_policy"] == allowing("api.test")
    assert create("api.test", key).expect(202)["sandbox_id"] == sandbox.id
    create("other.test", key).expect_error(409, "idempotency_conflict")

    refused = api.finish(patch_policy(sandbox, allowing("b.test")).expect(202))
    assert refused["terminal_error"]["state"] == "failed"
    assert sandbox.get()["network_policy"] == allowing("api.test")


@pytest.mark.parametrize(
    ("fields", "status", "field"),
    [
        ({"network_policy": allowing("https://a.test")}, 400, "egress.allow[0].domain"),
        ({"network_policy": allowing(tls_intercept="on")}, 422, "tls_intercept"),
        ({"network_policy": {}}, 422, "egress"),
        ({"network_policy": sending("absent", "a.test")}, 400, "network_credential_rules"),
        ({"egress_profiles": ["absent"]}, 400, "egress_profiles"),
        ({"egress_profiles": "absent"}, 422, "egress_profiles"),
    ],
)
def test_a_wrong_policy_makes_no_sandbox(api, sandbox, fields, status, field):
    before = len(api.sandboxes())
    answer = api.post("/v1/sandboxes", {"template": "seed"} | fields, key=True)
    answer.expect_error(status, "invalid_request")
    assert answer.details["field"].removeprefix("network_policy.") == field
    assert len(api.sandboxes()) == before


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ({"networkPolicy": {"mode": "inherit_template_default"}}, 422),
        ({"network_policy": allowing("a.test")}, 422),
        ({"network_policy": {"mode": "set"}}, 422),
        ({"network_policy": {"mode": "inherit_template_default", "policy": allowing()}}, 422),
        ({"metadata": {"a": "x" * 2000}}, 400),
        ({"metadata": {}, "resources": {"disk_mib": 20000}}, 400),
        ({"metadata": {}, "resources": {"vcpu": 33}}, 400),
        ({"metadata": {}, "resources": {"memory_mib": "512"}}, 422),
    ],
)
def test_a_wrong_update_changes_nothing(api, sandbox, body, status):
    before = sandbox.get()
    api.request("PATCH", sandbox.path, body, key=True).expect_error(status, "invalid_request")
    assert sandbox.get() == before


def test_an_update_keeps_the_state_and_what_it_does_not_name(api, new_sandbox):
    sandbox = new_sandbox(metadata={"a": 1})
    for state, enter in {"paused": sandbox.pause, "suspended": sandbox.suspend}.items():
        enter()
        operation = set_policy(sandbox, allowing(f"{state}.test"))
        assert (operation["kind"], operation["result"]["action"]) == ("update_sandbox", None)
        assert sandbox.state == state
    assert sandbox.get()["metadata"] == {"a": 1}
    sandbox.wake()
    api.succeed(api.request("PATCH", sandbox.path, {"metadata": {"b": 2}}, key=True).expect(202))
    shown = sandbox.get()
    assert (shown["metadata"], shown["network_policy"]) == ({"b": 2}, allowing("suspended.test"))
    set_policy(sandbox, None)
    assert sandbox.get()["network_policy_inherited"]


def test_of_updates_from_one_reading_only_one_wins(api, new_sandbox):
    sandbox = new_sandbox()
    headers = {"If-Match": api.get(f"{sandbox.path}/network-policy").headers["ETag"]}

    def attempt(key):
        return patch_policy(sandbox, allowing(f"{key}.test"), key=key, headers=headers)

    keys = [f"k{new_key()}" for _ in range(6)]
    with ThreadPoolExecutor(len(keys)) as pool:
        answers = dict(zip(keys, pool.map(attempt, keys), strict=True))
    assert sorted(answer.status for answer in answers.values()) == [202] + [412] * 5
    winner = next(key for key, answer in answers.items() if answer.status == 202)
    assert sandbox.get()["network_policy"] == allowing(f"{winner}.test")
    assert attempt(winner).expect(202) == answers[winner].json


def test_the_log_is_paged_followed_and_summed_up(api, new_sandbox):
    sandbox = new_sandbox()
    path = f"{sandbox.path}/network-log"
    with api.stream("GET", path, headers=FOLLOW) as stream:
        sandbox.sh("curl -s 'http://one.test/a?token=x' http://one.test/b http://two.test:81/")
        sandbox.suspend()
        entries = [entry for page in api.pages(path, limit=2) for entry in page]
        requests = [(entry["host"], entry["path"]) for entry in entries if "path" in entry]
        assert requests == [("one.test", "/a"), ("one.test", "/b"), ("two.test", "/")]
        assert {entry["verdict"] for entry in entries} == {"deny"}
        assert api.get(f"{path}?after={entries[1]['seq']}").expect(200)["data"] == entries[2:]
        api.get(f"{path}?after=-1").expect_error(400, "invalid_request")

        suggestion = api.get(f"{sandbox.path}/network-policy/suggestion").expect(200)
        tried = [{"domain": "one.test", "ports": [80]}, {"domain": "two.test", "ports": [81]}]
        assert suggestion["policy"] == allowing()
        assert [report["destination"] for report in suggestion["refused"]] == tried
        wider = api.get(f"{sandbox.path}/network-policy/suggestion?include_refused=true").json
        assert (wider["policy"]["egress"]["allow"], wider["refused"]) == (tried, [])

        resume = FOLLOW | {"Last-Event-ID": str(entries[-2]["seq"])}
        with api.stream("GET", path, headers=resume) as resumed:
            assert resumed.until("decision") == [entries[-1] | {"type": "decision"}]
        sandbox.delete()
        *decisions, closed = stream.rest()
    assert decisions == [entry | {"type": "decision"} for entry in entries]
    assert closed == {"type": "closed", "reason": "sandbox_deleted"}
    api.get(path).expect_error(404, "not_found")


@pytest.mark.slow
def test_profiles_are_copied_in_at_create_and_all_outlives_a_restart(new_server, tmp_path):
    profile = tmp_path / "profile.json"
    profile.write_text(json.dumps({"egress": {"allow": [{"domain": "Mirror.test"}]}}))
    server = new_server("--pool", 0, "--egress-profile", f"mirror={profile}")
    api = server.api
    listed = api.get("/v1/egress-profiles").expect(200)["data"]
    assert listed == [{"name": "mirror", "policy": allowing("mirror.test")}]
    api.post("/v1/credential-references", secret_body(name="KEY")).expect(201)
    policy = sending("KEY", "a.test")
    policy["egress"]["deny"] = [{"domain": "denied.test"}]
    sandbox = api.create(network_policy=policy, egress_profiles=["mirror", "mirror"])
    policy["egress"]["allow"] = [{"domain": "mirror.test"}]
    assert sandbox.get()["network_policy"] == policy

    sandbox.suspend()
    server.restart("--pool", 0)
    sandbox.wake()
    assert sandbox.get()["network_policy"] == policy
    assert "deny domain denied.test" in sandbox.sh("curl -s https://denied.test")
