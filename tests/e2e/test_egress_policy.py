"""What a network policy lets through, seen from a guest and from the hosts that it calls."""

import pytest

from support.lab_guest import GATEWAY, ORIGIN
from support.lab_http import Reply
from support.lab_policy import destination, policy
from support.lab_world import ADDRESSES, BANNER_PORT, DNS_TYPE_A, ECHO_PORT

both_ways = pytest.mark.parametrize("intercept", [False, True], ids=["passed", "intercepted"])


def urls(*hosts):
    return [f"{scheme}://{host}/" for host in hosts for scheme in ("http", "https")]


def hosts_reached(world):
    return {connection.host for connection in world.connections}


@pytest.mark.smoke
@both_ways
def test_a_domain_covers_its_spellings_and_nothing_else(guest, world, intercept):
    guest.set_policy(policy("api.test", intercept=intercept))
    allowed = urls("api.test", "API.test", "api.test.")
    assert guest.reaches(*allowed, *urls("xapi.test", "a.api.test")) == allowed
    assert hosts_reached(world) == world.names_asked == {"api.test"}


def test_a_policy_may_spell_a_domain_in_any_way(guest):
    guest.set_policy(policy("API.Test.", "*.Other.TEST."))
    allowed = urls("api.test", "x.other.test")
    assert guest.reaches(*allowed) == allowed


@both_ways
def test_a_wildcard_covers_every_depth_below_its_domain(guest, world, intercept):
    guest.set_policy(policy("*.api.test", intercept=intercept))
    allowed = urls("a.api.test", "b.a.api.test")
    others = urls("api.test", "xapi.test", "a.api.test.other.test")
    assert guest.reaches(*allowed, *others) == allowed
    assert hosts_reached(world) == world.names_asked == {"a.api.test", "b.a.api.test"}


@both_ways
@pytest.mark.parametrize(
    ("fields", "ports"),
    [({}, [80, 443]), ({"ports": [443]}, [443]), ({"ports": [8080, 8443]}, [8080, 8443])],
    ids=["default", "443", "others"],
)
def test_only_a_rule_s_ports_are_open(guest, world, intercept, fields, ports):
    guest.set_policy(policy(destination("api.test", **fields), intercept=intercept))
    schemes = {80: "http", 443: "https", 8080: "http", 8443: "https", 9999: "https"}
    url = {port: f"{scheme}://api.test:{port}/" for port, scheme in schemes.items()}
    assert guest.reaches(*url.values()) == [url[port] for port in ports]
    assert {connection.port for connection in world.connections} == set(ports)


@pytest.mark.parametrize("fields", [{}, {"network_policy": policy()}], ids=["none", "empty"])
def test_a_new_sandbox_reaches_nothing(lab, world, fields):
    guest = lab.create(**fields)
    egress = guest.get()["network_policy"]["egress"]
    assert (egress["default_action"], egress.get("allow", [])) == ("deny", [])
    assert guest.reaches(*urls("api.test", "git.test", ADDRESSES["api.test"])) == []
    assert guest.talk(ADDRESSES["db.test"], BANNER_PORT, listen_first=True) == []
    assert world.connections == world.queries == []


@pytest.mark.parametrize("options", ["", "use-vc"], ids=["udp", "tcp"])
def test_only_allowed_names_reach_the_resolver(guest, world, options):
    name = "a.api.test" if options else "b.a.api.test"  # one that the other case left in no cache
    guest.set_policy(policy(name))
    assert guest.resolve(name, options) == {ADDRESSES[name]}
    assert ADDRESSES["x.other.test"] not in guest.resolve("x.other.test", options)
    assert set(world.queries) == {(name, DNS_TYPE_A)}


def test_an_allowed_name_that_does_not_exist_is_not_found(guest):
    guest.set_policy(policy("*.api.test"))
    assert "Could not resolve host" in guest.curl("https://missing.api.test/").error


@both_ways
def test_a_domain_deny_holds_under_default_allow(guest, world, intercept):
    guest.set_policy(policy(deny=["cdn.test", "*.api.test"], default="allow", intercept=intercept))
    allowed = [*urls("api.test"), "https://xapi.test:8443/"]
    denied = [*urls("cdn.test", "a.api.test"), "https://cdn.test:8443/"]
    assert guest.reaches(*allowed, *denied) == allowed
    assert guest.talk("db.test", ECHO_PORT) == ["hello"]
    assert guest.talk("cdn.test", ECHO_PORT) == []
    assert hosts_reached(world) == world.names_asked == {"api.test", "xapi.test", "db.test"}


def test_a_deny_beats_an_allow(guest, world):
    denied = ["a.api.test", ADDRESSES["cdn.test"], destination("xapi.test", ports=[80])]
    guest.set_policy(policy("*.api.test", "cdn.test", "xapi.test", deny=denied))
    reached = guest.reaches(*urls("a.api.test", "b.a.api.test", "cdn.test", "xapi.test"))
    assert reached == [*urls("b.a.api.test"), "https://xapi.test/"]
    assert hosts_reached(world) == {"b.a.api.test", "xapi.test"}


@both_ways
def test_addresses_and_ranges(guest, world, intercept):
    api, inside, denied, outside = (
        ADDRESSES[name] for name in ("api.test", "git.test", "pip.test", "cdn.test")
    )
    database = destination("192.0.2.0/24", ports=[ECHO_PORT])
    guest.set_policy(policy(api, f"{inside}/31", database, deny=[denied], intercept=intercept))
    world.routes["/"] = Reply()
    allowed = [*urls(api, inside), f"https://{api}:8443/"]
    assert guest.reaches(*allowed, *urls(denied, outside, ADDRESSES["db.test"])) == allowed
    assert guest.talk(ADDRESSES["db.test"], ECHO_PORT) == ["hello"]
    assert hosts_reached(world) == {"api.test", "git.test", "db.test"}


@both_ways
def test_protocols_without_a_name_pass_by_domain_and_port(guest, world, intercept):
    rule = destination("db.test", ports=[ECHO_PORT, BANNER_PORT])
    guest.set_policy(policy(rule, "api.test", intercept=intercept))
    assert guest.talk("db.test", ECHO_PORT) == ["hello"]
    assert guest.talk("db.test", BANNER_PORT, listen_first=True) == ["SSH-2.0-lab", "hello"]
    assert guest.talk("api.test", ECHO_PORT) == []
    assert guest.talk("api.test", BANNER_PORT, listen_first=True) == []
    assert hosts_reached(world) == {"db.test"}


def test_a_raw_stream_passes_whole_and_may_be_half_closed(guest):
    guest.set_policy(policy(destination("db.test", ports=[ECHO_PORT])))
    script = f"""
import os, socket, threading
sent = bytes(range(256)) + os.urandom(3 << 20)
link = socket.create_connection(("db.test", {ECHO_PORT}))
threading.Thread(target=lambda: (link.sendall(sent), link.shutdown(socket.SHUT_WR))).start()
print(int(link.makefile("rb").read() == sent))
"""
    assert guest.python(script) == 1


@pytest.mark.parametrize("origin", ["http://api.test", "https://api.test", "https://http1.test"])
def test_methods_and_path_prefixes(guest, world, origin):
    host = origin.partition("//")[2]
    reading = destination(host, methods=["GET"], path_prefixes=["/v1/models"])
    writing = destination(host, methods=["POST"], path_prefixes=["/v1/chat/"])
    closed = destination(host, path_prefixes=["/v1/models/private"])
    guest.set_policy(policy(reading, writing, deny=[closed], intercept=True))
    allowed = ["/v1/models", "/v1/models/a", "/v1/models?page=2", "/v1/models/private-ish"]
    others = ["/", "/v1/models2", "/v1/chat/new", "/v1/models/private/a", "/?/v1/models"]
    reached = guest.reaches(*(origin + path for path in allowed + others))
    assert reached == [origin + path for path in allowed]
    assert guest.curl("-d", "x", f"{origin}/v1/chat/new").status == 200
    assert guest.curl("-d", "x", f"{origin}/v1/models").status == 403
    seen = [(request.method, request.target) for request in world.requests]
    assert seen == [*(("GET", path) for path in allowed), ("POST", "/v1/chat/new")]


def test_an_exempt_host_shows_its_own_certificate(guest):
    exempt = ["cdn.test", "*.a.api.test", "xapi.test"]
    guest.set_policy(policy("cdn.test", "*.api.test", intercept=True, exempt=exempt))
    assert guest.curl("https://cdn.test/", trust=ORIGIN).text == "cdn.test /"
    assert guest.curl("https://b.a.api.test/", trust=ORIGIN).text == "b.a.api.test /"
    assert guest.curl("https://a.api.test/", trust=GATEWAY).text == "a.api.test /"
    assert guest.curl("https://xapi.test/").refused, "an exemption allows nothing"


def test_a_profile_adds_to_the_policy(lab, world):
    guest = lab.create(egress_profiles=["mirror"], network_policy=policy("api.test"))
    allowed = guest.get()["network_policy"]["egress"]["allow"]
    assert {rule["domain"] for rule in allowed} == {"api.test", "pip.test"}
    world.routes["/"] = Reply()
    wanted = urls("api.test", "pip.test")
    assert guest.reaches(*wanted, *urls("npm.test")) == wanted

    lab.shared.set_policy(policy())
    assert lab.shared.reaches(*wanted) == [], "one sandbox's policy is not another's"
