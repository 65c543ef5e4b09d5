"""The network across live changes, sleep and restarts, and under the server's flags."""

import pytest

from support import guard, output_of, wait_until
from support.lab_guest import CURL_RESET, CURL_TIMED_OUT, exit_code_of
from support.lab_http import Reply
from support.lab_network import SERVER_ADDRESS, SERVICE_ADDRESS
from support.lab_policy import credential, destination, policy
from support.lab_world import ADDRESSES, BANNER_PORT, ECHO_PORT, PROXY_LOGIN, PROXY_PORT


@pytest.mark.parametrize(
    ("scheme", "option", "intercept"),
    [
        ("http", "--http1.1", False),
        ("https", "--http2", False),
        ("https", "--http1.1", True),
        ("https", "--http2", True),
    ],
)
def test_removing_a_host_cuts_its_flows_and_no_others(guest, world, scheme, option, intercept):
    guest.set_policy(policy("api.test", "cdn.test", intercept=intercept))
    removed, kept = world.feed(), world.feed()
    world.routes |= {"/removed": Reply(removed), "/kept": Reply(kept)}
    with (
        guest.download(option, f"{scheme}://api.test/removed") as removed_events,
        guest.download(option, f"{scheme}://cdn.test/kept") as kept_events,
    ):
        for feed, events in [(removed, removed_events), (kept, kept_events)]:
            feed.send(b"before")
            events.until_output(b"before")
        guest.set_policy(policy("cdn.test", intercept=intercept))
        for feed in (removed, kept):
            feed.send(b"after")
            feed.end()
        cut, whole = removed_events.rest(), kept_events.rest()
    assert output_of(cut) == b""
    assert exit_code_of(cut) not in (0, CURL_TIMED_OUT)
    assert (output_of(whole), exit_code_of(whole)) == (b"after", 0)


def test_nothing_leaves_on_a_raw_flow_once_it_is_removed(guest, world):
    guest.set_policy(policy(destination("db.test", ports=[ECHO_PORT])))
    script = f"""
exec 3<>/dev/tcp/db.test/{ECHO_PORT} && echo before >&3 && head -n 1 <&3
until rm /tmp/changed 2>/dev/null; do sleep 0.1; done
echo after >&3; head -n 1 <&3
"""
    with guest.command("bash", "-c", script, timeout=f"{guard():.0f}s").attach() as events:
        events.until_output(b"before")
        guest.set_policy(policy())
        guest.sh("touch /tmp/changed")
        assert output_of(events.rest()) == b""
    (connection,) = world.connections
    wait_until(lambda: connection.closed, "the origin's connection to end")
    assert connection.received == b"before\n"


def test_a_host_works_as_soon_as_it_is_allowed(lab, guest):
    guest.set_policy(policy())
    url = "https://api.test/"
    assert guest.reaches(url) == []
    lab.cli("net", "allow", guest.id, "api.test")
    assert guest.reaches(url) == [url]
    assert "api.test" in lab.cli("net", "show", guest.id)
    lab.cli("net", "deny", guest.id, "api.test")
    assert guest.reaches(url) == []


def assert_in_force(guest, world, secret):
    assert guest.reaches("https://api.test/", "https://cdn.test/") == ["https://api.test/"]
    assert world.requests[-1].header("authorization") == f"Bearer {secret.value}"


def test_policy_secrets_and_log_survive_sleep_and_a_restart(lab, guest, world):
    secret = lab.secret()
    database = destination("db.test", ports=[ECHO_PORT])
    guest.set_policy(policy("api.test", database, credentials=[credential(secret, "api.test")]))
    assert_in_force(guest, world, secret)
    (cached_address,) = guest.resolve("db.test")
    log = guest.decisions()

    guest.pause()
    guest.wake()
    assert_in_force(guest, world, secret)
    guest.suspend()
    lab.server.restart()
    assert guest.decisions()[: len(log)] == log
    guest.wake()
    assert guest.talk(cached_address, ECHO_PORT) == ["hello"]
    assert_in_force(guest, world, secret)
    assert len(guest.decisions(log[-1]["seq"])) >= 5


@pytest.mark.parametrize("sleep", ["pause", "suspend"])
def test_changes_during_sleep_hold_from_the_wake(lab, guest, world, sleep):
    secret = lab.secret()
    guest.set_policy(policy("cdn.test"))
    feed = world.feed()
    world.routes["/open"] = Reply(feed)
    download = guest.command("curl", "-sN", "http://cdn.test/open", timeout=f"{guard(180):.0f}s")
    with download.attach() as events:
        feed.send(b"before")
        events.until_output(b"before")
    getattr(guest, sleep)()
    guest.set_policy(policy("api.test", credentials=[credential(secret, "api.test")]))
    lab.rotate(secret)
    guest.wake()
    assert_in_force(guest, world, secret)
    assert download.wait_for_exit()["exit_code"] == CURL_RESET


def test_the_network_works_while_the_server_is_down(lab, guest, world):
    secret = lab.secret()
    guest.set_policy(policy("api.test", "*.api.test", credentials=[credential(secret, "api.test")]))
    feed = world.feed()
    world.routes["/wait"] = Reply(feed)
    later = "http://cdn.test/ http://b.a.api.test/fresh-name https://api.test/secret"
    script = f"curl -sN http://api.test/wait && curl -s {later}"
    with guest.command("sh", "-c", script, timeout=f"{guard():.0f}s").attach() as events:
        feed.send(b"ready\n")
        events.until_output(b"ready\n")
    lab.server.kill()
    try:
        feed.end()
        wait_until(lambda: len(world.requests) == 3, "requests without a server")
    finally:
        lab.server.start()
    assert [request.path for request in world.requests] == ["/wait", "/fresh-name", "/secret"]
    assert world.requests[-1].header("authorization") == f"Bearer {secret.value}"
    assert "/fresh-name" in [entry.get("path") for entry in guest.decisions()]

    lab.rotate(secret)
    assert_in_force(guest, world, secret)


def test_private_ranges_need_the_operator_s_leave(lab, guest, world):
    intranet, vault = (
        [f"http://{name}/", f"https://{name}/", f"http://{ADDRESSES[name]}/"]
        for name in ("intranet.test", "vault.test")
    )
    everything = policy("intranet.test", "vault.test", "0.0.0.0/0", default="allow")
    guest.set_policy(everything)
    assert guest.reaches(*intranet, *vault) == []
    assert "--allow-private" in guest.curl(intranet[0]).body.decode()
    assert world.connections == []

    with lab.restarted("--allow-private", "10.77.0.0/24"):
        assert guest.reaches(*intranet, *vault) == intranet
        guest.set_policy(policy())
        assert guest.reaches(*intranet) == [], "the flag lifts a block, and allows nothing"
    guest.set_policy(everything)
    assert guest.reaches(*intranet) == []
    assert world.connections_to("vault.test") == []


@pytest.mark.parametrize("resolves", [False, True], ids=["by-address", "by-name"])
def test_an_upstream_proxy_carries_every_flow(lab, guest, world, resolves):
    secret = lab.secret()
    ssh = destination("db.test", ports=[BANNER_PORT])
    rules = [credential(secret, "api.test")]
    guest.set_policy(policy("api.test", "cdn.test", ssh, exempt=["cdn.test"], credentials=rules))
    flags = ["--upstream-proxy", f"http://{PROXY_LOGIN}@{SERVICE_ADDRESS}:{PROXY_PORT}"]
    flags += ["--upstream-proxy-resolves"] if resolves else []
    allowed = ["http://api.test/", "https://cdn.test/", "https://api.test/"]
    with lab.restarted(*flags):
        assert guest.reaches(*allowed, "https://xapi.test/") == allowed
        assert guest.talk("db.test", BANNER_PORT, listen_first=True) == ["SSH-2.0-lab", "hello"]

    flows = [("api.test", 80), ("cdn.test", 443), ("api.test", 443), ("db.test", BANNER_PORT)]
    assert world.tunnels == [
        f"{host if resolves else ADDRESSES[host]}:{port}" for host, port in flows
    ]
    assert {each.port for each in world.connections if each.peer == SERVER_ADDRESS} == {PROXY_PORT}
    assert world.requests[-1].header("authorization") == f"Bearer {secret.value}"
    assert not any(request.header("proxy-authorization") for request in world.requests)
    assert PROXY_LOGIN.partition(":")[2] not in lab.server.log


def test_an_upstream_proxy_s_refusal_is_explained_and_not_gone_around(lab, guest, world):
    guest.set_policy(policy("api.test"))
    with lab.restarted("--upstream-proxy", f"http://{SERVICE_ADDRESS}:{PROXY_PORT}"):
        fetched = guest.curl("http://api.test/")
    assert fetched.status == 502
    assert b"407" in fetched.body
    assert world.connections_to("api.test") == []
