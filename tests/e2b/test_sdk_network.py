"""E2B's allowOut, denyOut and rules, as the lab's hosts see them."""

import json

import pytest

from harness.outbound import ALL_TRAFFIC, guest_of, start, transform
from support.lab_guest import GATEWAY, ORIGIN, exit_code_of
from support.lab_http import Reply
from support.lab_world import ADDRESSES, ECHO_PORT

API, BELOW, CDN = "https://api.test/", "https://a.api.test/", "https://cdn.test/"
PRIVATE = "https://intranet.test/"
CDN_ADDRESS = f"https://{ADDRESSES['cdn.test']}/"
TOKEN = "Bearer literal-0123456789"


@pytest.mark.slow_repeats
def test_a_sandbox_has_the_internet_unless_it_declines(lab_sdk, lab):
    _, guest = start(lab_sdk, lab)
    assert guest.reaches(API, "http://cdn.test:8080/", PRIVATE) == [API, "http://cdn.test:8080/"]
    assert guest.talk("db.test", ECHO_PORT) == ["hello"]

    _, guest = start(lab_sdk, lab, allow_internet_access=False)
    assert guest.reaches(API, CDN_ADDRESS) == []


@pytest.mark.slow_repeats
def test_an_allow_list_beats_denying_everything(lab_sdk, lab, world):
    allowed = ["*.API.test.", ADDRESSES["cdn.test"], "2001:db8::/32", "intranet.test", "10.0.0.0/8"]
    _, guest = start(lab_sdk, lab, network={"allow_out": allowed, "deny_out": [ALL_TRAFFIC]})
    private_address = f"https://{ADDRESSES['intranet.test']}/"
    assert guest.reaches(BELOW, CDN_ADDRESS, API, PRIVATE, private_address) == [BELOW, CDN_ADDRESS]
    assert {connection.host for connection in world.connections} == {"a.api.test", "cdn.test"}


@pytest.mark.newest
@pytest.mark.slow_repeats
def test_an_update_replaces_everything(lab_sdk, lab):
    network = {"allow_out": ["api.test"], "deny_out": ["203.0.113.0/28"]}
    box, guest = start(lab_sdk, lab, network=network)
    assert guest.reaches(API, BELOW, CDN) == [API, CDN]
    assert network.items() <= box.get_info().network.items()

    box.update_network({"deny_out": lambda ctx: [ctx.all_traffic], "allow_out": ["a.api.test"]})
    assert guest.reaches(API, BELOW, CDN) == [BELOW]
    lab_sdk.Sandbox.update_network(box.sandbox_id, {"allow_internet_access": False})
    assert guest.reaches(BELOW) == []
    assert box.get_info().allow_internet_access is False
    box.update_network({})
    assert guest.reaches(API, BELOW) == [API, BELOW]
    assert not (box.get_info().network or {}).get("deny_out")


@pytest.mark.once
def test_an_update_cuts_only_what_it_forbids(lab_sdk, lab, world):
    rules = {"api.test": transform({"Authorization": TOKEN})}
    box, guest = start(lab_sdk, lab, network={"rules": rules})
    feed = world.feed()
    world.routes["/feed"] = Reply(feed)
    with guest.download(f"{API}feed") as events:
        feed.send(b"first\n")
        next(event for event in events if event["type"] == "stdout")
        box.update_network({"rules": rules, "allow_out": ["api.test"], "deny_out": [ALL_TRAFFIC]})
        feed.send(b"second\n")
        next(event for event in events if event["type"] == "stdout")
        box.update_network({"rules": rules, "deny_out": [ALL_TRAFFIC]})
        assert exit_code_of(events) != 0


@pytest.mark.newest
@pytest.mark.slow_repeats
def test_rules_set_headers_on_https_to_their_hosts_alone(lab_sdk, lab, world):
    rules = {
        "api.test": transform({"Authorization": TOKEN, "X-Kind": "application/json"}),
        "*.api.test": transform({"X-Kind": "wild"}),
        "b.a.api.test": transform({"X-Other": "exact"}),
        "xapi.test": transform({"Authorization": TOKEN}),
    }
    network = {"rules": rules, "deny_out": [ADDRESSES["xapi.test"]]}
    box, guest = start(lab_sdk, lab, network=network)
    assert box.get_info().network["rules"] == rules

    own = ("-H", "authorization: mine")
    for version, method in (("--http1.1", "DELETE"), ("--http2", "PATCH"), ("--http1.1", "TRACE")):
        assert guest.curl(version, "-X", method, *own, API, trust=GATEWAY).status == 200
    others = [BELOW, "https://b.a.api.test/", "http://api.test/", "https://api.test:8443/"]
    assert guest.reaches(*others, "https://xapi.test/") == others
    assert guest.curl(CDN, trust=ORIGIN).status == 200
    seen = [tuple(map(r.header, ("authorization", "x-kind", "x-other"))) for r in world.requests]
    assert seen == [
        *[(TOKEN, "application/json", None)] * 2,
        ("mine", None, None),
        (None, "wild", None),
        (None, None, "exact"),
        *[(None, None, None)] * 3,
    ]

    world.routes["/echo"] = Reply(f"{TOKEN} application/json".encode())
    assert guest.curl(f"{API}echo").text == f"{'*' * len(TOKEN)} application/json"


@pytest.mark.once
def test_an_origin_that_is_not_verified_gets_nothing(lab_sdk, lab, world):
    _, guest = start(lab_sdk, lab, network={"rules": {"*.test": transform({"X-Key": TOKEN})}})
    assert guest.curl("https://unsigned.test/").status == 502
    elsewhere = ("--connect-to", f"api.test:443:{ADDRESSES['cdn.test']}:443")
    assert guest.curl(*elsewhere, API).text == "api.test /"
    assert [request.host for request in world.requests] == ["api.test"]


@pytest.mark.once
def test_the_native_api_keeps_a_literal_but_cannot_show_or_move_it(lab_sdk, lab, world):
    rules = {"api.test": transform({"Authorization": TOKEN})}
    network = {"rules": rules, "allow_out": ["api.test"], "deny_out": [ALL_TRAFFIC]}
    box, guest = start(lab_sdk, lab, network=network)
    policy = lab.api.get(f"{guest.path}/network-policy").expect(200)
    assert "literal" not in json.dumps([policy, guest.get()])
    assert "api.test gets Authorization" in lab.cli("net", "show", guest.id)

    policy["header_rules"][0]["host"] = "cdn.test"
    assert "does not open" in guest.try_policy(policy).expect(400)["message"]
    lab.cli("net", "allow", guest.id, "cdn.test")
    assert guest.reaches(API, CDN) == [API, CDN]
    assert [request.header("authorization") for request in world.requests] == [TOKEN, None]
    assert box.get_info().network["allow_out"] == ["api.test", "cdn.test"]
    with lab.start_cli("net", "deny", guest.id, ADDRESSES["cdn.test"]) as deny:
        assert "allow rules come first" in deny.communicate()[1]


@pytest.mark.newest
@pytest.mark.slow_repeats
def test_what_is_refused_says_why_and_changes_nothing(lab_sdk, lab):
    def header(value, name="X-Key"):
        return {"rules": {"api.test": transform({name: value})}}

    proxy = {"address": "proxy.test:1080", "username": "me", "password": "hunter2"}
    box = lab_sdk.Sandbox.create(network={"deny_out": [ALL_TRAFFIC]})
    before = guest_of(lab, box).get()["network_policy"]
    for network, words in (
        ({"deny_out": ["api.test"]}, "400.*a domain can only be allowed"),
        ({"allow_out": ["https://api.test/"]}, "400.*without a scheme"),
        (header("hunter2", "Host"), "400.*Host cannot be set"),
        (header("hunter2 ${e2b.secrets.absent}"), "400.*no secret named absent"),
        (header("${e2b.identity.tokens.aws}"), "501.*identity token is not supported"),
        ({"egress_proxy": proxy}, "501.*egressProxy.*not supported"),
        ({"dns_servers": ["192.0.2.53"]}, "501.*dnsServers.*not supported"),
    ):
        with pytest.raises(lab_sdk.SandboxException, match=words) as created:
            lab_sdk.Sandbox.create(network=network)
        with pytest.raises(lab_sdk.SandboxException, match=words) as updated:
            box.update_network(network)
        assert "hunter2" not in f"{created.value} {updated.value}"
    assert guest_of(lab, box).get()["network_policy"] == before
    assert len(lab.api.sandboxes()) == 2  # with the lab's own

    box.kill()
    with pytest.raises(lab_sdk.NotFoundException):
        box.update_network({})


@pytest.mark.variants("old-sync", "newest-sync")
@pytest.mark.slow_repeats
def test_the_operator_can_withhold_the_internet(lab_sdk, lab):
    with lab.restarted("--e2b-egress", "none"):
        _, guest = start(lab_sdk, lab, allow_internet_access=True)
        assert guest.reaches(API, CDN_ADDRESS) == []
        _, guest = start(lab_sdk, lab, network={"allow_out": ["api.test"]})
        assert guest.reaches(API, CDN) == [API]
        _, guest = start(lab_sdk, lab, network={"allow_out": [ALL_TRAFFIC]})
        assert guest.reaches(CDN, PRIVATE) == [CDN]
