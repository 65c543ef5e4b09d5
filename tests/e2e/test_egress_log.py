"""Refusals, the decision log, and the policy that is suggested from it."""

import datetime
import json
import threading

import pytest

from support import guard
from support.lab_guest import GATEWAY
from support.lab_http import Reply
from support.lab_policy import destination, policy
from support.lab_world import ADDRESSES, ECHO_PORT


def last_seq(guest):
    return max((entry["seq"] for entry in guest.decisions()), default=0)


def only(entries, **fields):
    found = [entry for entry in entries if fields.items() <= entry.items()]
    assert len(found) == 1, (fields, entries)
    return found[0]


@pytest.mark.parametrize(
    "arguments", [["http://{}"], ["--http1.1", "https://{}"], ["--http2", "https://{}"]], ids=str
)
def test_a_403_names_the_rule_and_the_remedy(guest, world, arguments):
    reading = destination("api.test", methods=["GET"])
    guest.set_policy(policy(reading, "*.api.test", deny=["*.a.api.test"], intercept=True))

    def refusal(host, *options):
        fetched = guest.curl(*options, *(word.format(host) for word in arguments), trust=GATEWAY)
        assert (fetched.exit_code, fetched.status) == (0, 403)
        return fetched.body.decode()

    unlisted = refusal("cdn.test")
    assert "default deny" in unlisted
    assert "airlock net allow" in unlisted
    assert "cdn.test" in unlisted
    assert "*.a.api.test" in refusal("b.a.api.test")
    assert world.connections == world.queries == []
    assert "DELETE" in refusal("api.test", "-X", "DELETE")
    assert world.requests == []


def test_each_decision_is_logged(guest):
    guest.set_policy(
        policy(
            "api.test",
            "cdn.test",
            destination("db.test", ports=[ECHO_PORT]),
            deny=["xapi.test"],
            intercept=True,
            exempt=["cdn.test"],
        )
    )
    start = last_seq(guest)
    allowed = ["http://api.test/plain", "https://api.test/inner?key=private", "https://cdn.test/x"]
    assert guest.reaches(*allowed, "https://xapi.test/no") == allowed
    assert guest.talk("db.test", ECHO_PORT) == ["hello"]
    assert guest.talk("git.test", ECHO_PORT) == []

    log = guest.decisions(start)
    inner = only(log, protocol="https", host="api.test", verdict="allow")
    assert (inner["method"], inner["path"], inner["port"]) == ("GET", "/inner", 443)
    assert (inner["address"], inner["reason"]) == (ADDRESSES["api.test"], "allow domain api.test")
    age = datetime.datetime.now(datetime.UTC) - datetime.datetime.fromisoformat(inner["time"])
    assert abs(age) < datetime.timedelta(minutes=30)
    only(log, protocol="http", host="api.test", verdict="allow", path="/plain", port=80)
    assert "path" not in only(log, protocol="tls", host="cdn.test", verdict="allow")
    only(log, protocol="https", host="xapi.test", verdict="deny", reason="deny domain xapi.test")
    only(log, protocol="tcp", host="db.test", verdict="allow", port=ECHO_PORT)
    only(log, protocol="tcp", host="git.test", verdict="deny", port=ECHO_PORT)
    lookups = {(entry["host"], entry["verdict"]) for entry in log if entry["protocol"] == "dns"}
    assert {("db.test", "allow"), ("git.test", "deny")} <= lookups
    assert "private" not in json.dumps(log)
    numbers = [entry["seq"] for entry in log]
    assert numbers == sorted(set(numbers))


@pytest.mark.parametrize("intercept", [False, True], ids=["passed", "intercepted"])
def test_a_redirect_to_an_unlisted_host_is_refused_and_logged(guest, world, intercept):
    guest.set_policy(policy("api.test", intercept=intercept))
    start = last_seq(guest)
    world.routes["/download"] = Reply(status=302, headers={"location": "https://cdn.test/file"})
    assert guest.curl("--location", "https://api.test/download").refused
    assert len(world.requests_to("api.test")) == 1
    assert world.connections_to("cdn.test") == []
    only(guest.decisions(start), host="cdn.test", port=443, verdict="deny", reason="default deny")


def test_following_the_log(lab, guest):
    guest.set_policy(policy("api.test"))
    with lab.start_cli("net", "log", "-f", guest.id) as follower:
        watchdog = threading.Timer(guard(), follower.kill)
        watchdog.start()
        try:
            for host, verdict in [("api.test", "allow"), ("cdn.test", "deny")]:
                path = f"/followed-{verdict}"
                guest.curl(f"http://{host}{path}")
                line = next(line for line in follower.stdout if path in line)
                assert host in line
                assert verdict in line.replace(path, "")
        finally:
            watchdog.cancel()
            follower.kill()
    assert "/followed-deny" in lab.cli("net", "log", guest.id)


def test_the_suggested_policy_allows_what_was_used_and_no_more(lab, world):
    guest = lab.create(network_policy=policy(deny=["xapi.test"], default="allow", intercept=True))
    used = ["https://api.test/", "http://cdn.test:8080/"]
    assert guest.reaches(*used, "https://xapi.test/") == used
    assert guest.talk("db.test", ECHO_PORT) == ["hello"]

    suggestion = lab.api.get(f"{guest.path}/network-policy/suggestion").expect(200)
    assert "xapi.test" in json.dumps(suggestion["refused"])
    assert json.loads(lab.cli("net", "suggest", guest.id)) == suggestion["policy"]
    guest.set_policy(suggestion["policy"])
    unused = ["https://xapi.test/", "https://git.test/", "https://cdn.test/", "http://api.test/"]
    assert guest.reaches(*used, *unused) == used
    assert guest.talk("db.test", ECHO_PORT) == ["hello"]
    assert guest.talk("api.test", ECHO_PORT) == []
