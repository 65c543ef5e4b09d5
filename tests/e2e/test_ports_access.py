"""Who reaches a guest's port: exposures, the ingress of an E2B sandbox, and a sandbox's state."""

import http.client
import uuid

import pytest
import trustme

from support import Sandbox, new_key, wait_until
from support.ports import (
    PORT,
    Site,
    assert_refused,
    change_port,
    head_seen,
    label_of,
    start_server,
)

NOT_OPEN = "port is not open"
NOT_FOUND = "was not found"


@pytest.fixture(scope="module")
def served(api):
    """Its server is running. Open or close the port as you need it."""
    sandbox = api.create()
    try:
        start_server(sandbox)
        yield sandbox
    finally:
        sandbox.delete()


def exposures_of(sandbox):
    return sandbox.api.get(f"{sandbox.path}/ports").expect(200)["exposures"]


def with_token(token):
    return {"Airlock-Traffic-Token": token}


def assert_cut(response):
    with pytest.raises(http.client.IncompleteRead):
        response.read()


def create_through_e2b(api, template="base", **network):
    fields = {"templateID": template, "timeout": 3600, "allow_internet_access": False}
    fields["network"] = network
    answer = api.post("/sandboxes", fields, token=None, headers={"X-API-Key": api.token})
    created = answer.expect(201)
    return Sandbox(api, f"sbx_{uuid.UUID(created['sandboxID'])}"), created


@pytest.mark.core
def test_a_port_is_shown_from_its_opening_to_its_closing(new_sandbox):
    sandbox = new_sandbox()
    site = Site(sandbox)
    assert exposures_of(sandbox) == []
    assert_refused(site.get(), 502, "does not expose")

    opened = change_port(sandbox, "open", protocol="tcp", visibility="public")
    assert opened == {
        "port": PORT,
        "protocol": "tcp",
        "visibility": "public",
        "desired_state": "open",
        "apply_state": "applied",
        "last_error": None,
        "last_bridge_status": None,
        "last_applied_bridge_generation": None,
        "last_observed_at": opened["created_at"],
        "created_at": opened["created_at"],
        "updated_at": opened["created_at"],
        "url": f"http://{site.host}",
        "token": None,
    }
    assert_refused(site.get(), 502, f"{NOT_OPEN}: nothing in the sandbox accepts")
    assert_refused(Site(sandbox, PORT + 1).get(), 502, "does not expose")

    other, closed = change_port(sandbox, "open", 80), change_port(sandbox, "close")
    assert (closed["desired_state"], closed["visibility"]) == ("closed", "public")
    assert (closed["created_at"], closed["url"]) == (opened["created_at"], None)
    assert exposures_of(sandbox) == [other, closed]
    assert_refused(site.get(), 502, "does not expose")


@pytest.mark.core
def test_a_private_port_takes_its_own_sandboxs_token_alone(served, api):
    exposure = change_port(served, "open")
    site, token = Site(served), exposure["token"]
    assert exposure["visibility"] == "private"
    for name in ("Airlock-Traffic-Token", "e2b-traffic-access-token"):
        answer = site.get(headers={name: token})
        assert answer.status == 200
        assert token.encode() not in answer.body
        assert answer.headers["Vary"].lower() == name.lower()
    for headers in ({}, with_token(""), with_token(token[:-1]), with_token(api.token)):
        assert_refused(site.get(headers=headers), 403, "traffic access token")


@pytest.mark.usefixtures("sweep")
def test_a_fork_has_no_exposure_no_tunnel_and_another_token(served):
    token = change_port(served, "open")["token"]
    with Site(served).hold("forked", with_token(token)):
        (child,) = served.fork()
        assert Site(served).get("/note/forked", with_token(token)).body == b""
    site = Site(child)
    assert exposures_of(child) == []
    assert_refused(site.get(headers=with_token(token)), 502, NOT_OPEN)
    own = with_token(change_port(child, "open")["token"])
    assert_refused(site.get(headers=with_token(token)), 403, "private")
    wait_until(lambda: site.get("/note/forked", own).body == b"reset", "the tunnel's reset")


@pytest.mark.core
def test_a_change_cuts_the_relays_that_it_no_longer_allows(served):
    site, token = Site(served), with_token(change_port(served, "open")["token"])
    change_port(served, "open", visibility="public")
    with site.hold() as stranger, site.hold("trusted", token) as trusted:
        change_port(served, "open", visibility="private")
        assert_cut(stranger)
        assert site.get("/note/trusted", token).body == b""
        change_port(served, "close")
        assert_cut(trusted)


def test_a_repeated_request_changes_nothing(served, api):
    path, key = f"{served.path}/ports/81/open", new_key()
    api.post(path, key=key).expect(200)
    closed = change_port(served, "close", 81)
    assert api.post(path, {"visibility": "private"}, key=key).expect(200) == {"exposure": closed}
    api.post(path, {"visibility": "public"}, key=key).expect_error(409, "idempotency_conflict")
    api.post(f"{served.path}/ports/82/open", key=key).expect_error(409, "idempotency_conflict")


@pytest.mark.parametrize(
    ("path", "body", "status"),
    [
        ("0/open", None, 400),
        ("65536/close", None, 400),
        ("http/open", None, 400),
        ("49983/open", None, 400),
        ("83/open", {"visibility": "none"}, 422),
        ("83/close", {"protocol": "udp"}, 422),
        ("83/open", [], 422),
    ],
)
def test_a_wrong_request_is_refused(served, api, path, body, status):
    before = exposures_of(served)
    api.post(f"{served.path}/ports/{path}", body, key=True).expect(status)
    assert exposures_of(served) == before


def test_exposures_are_bounded_and_closed_ones_make_way(new_sandbox, api):
    sandbox = new_sandbox()
    for port in range(1, 257):
        change_port(sandbox, "open", port)
    refused = api.post(f"{sandbox.path}/ports/300/open", key=True).expect(412)
    assert "256 exposures" in refused["message"]
    change_port(sandbox, "close", 1)
    change_port(sandbox, "open", 300)
    assert [item["port"] for item in exposures_of(sandbox)] == [*range(2, 257), 300]


def test_a_request_that_names_nothing_real_is_told_so(served, api):
    unknown = Sandbox(api, f"sbx_{uuid.uuid4()}")
    api.get(f"{unknown.path}/ports").expect_error(404, "not_found")
    api.post(f"{unknown.path}/ports/80/open", key=True).expect_error(404, "not_found")
    answer = Site(unknown).get()
    assert_refused(answer, 502, NOT_FOUND)
    assert answer.json["sandboxId"] == label_of(unknown)
    assert_refused(Site(Sandbox(api, "nonsense")).get(), 502, NOT_FOUND)
    assert_refused(Site(served, 65536).get(), 400, "name a port")


def test_the_management_listener_never_relays(served, api):
    change_port(served, "open", visibility="public")
    fields = {"port": PORT, "protocol": "http"}
    session = api.post(f"{served.path}/port-sessions", fields, key=True).expect(201)
    for path, headers in [
        ("/page", {"Host": Site(served).host}),
        ("/page", {"E2b-Sandbox-Id": label_of(served), "E2b-Sandbox-Port": str(PORT)}),
        (
            f"/v1/sessions/{session['id']}/proxy/page",
            {"Authorization": f"Bearer {session['attach']['token']}"},
        ),
    ]:
        relayed = api.get(path, headers=headers, token=None, origin=api.data_url)
        assert relayed.body.startswith(b"GET /page ")
        assert api.get(path, headers=headers, token=None).status in (401, 404)


@pytest.mark.core
def test_traffic_wakes_a_sandbox_if_its_policy_says_so_and_it_may_enter(new_sandbox):
    sandbox = new_sandbox(auto_lifecycle={})
    start_server(sandbox)
    site, token = Site(sandbox), with_token(change_port(sandbox, "open")["token"])
    with site.hold("kept", token) as response:
        sandbox.pause()
        sandbox.wake()
        assert site.get("/note/kept", token).body == b""
        sandbox.suspend()
        assert_cut(response)
    assert_refused(site.get(headers=token), 502, f"{NOT_FOUND} running: it is suspended")

    sandbox.update(auto_lifecycle={"mode": "set", "policy": {"wake": {"on": ["access"]}}})
    assert_refused(site.get(), 403, "private")
    assert_refused(Site(sandbox, PORT + 1).get(headers=token), 502, NOT_OPEN)
    assert sandbox.state == "suspended"
    assert site.get(headers=token).status == 200
    assert sandbox.state == "running"

    with site.hold(headers=token) as response:
        sandbox.delete()
        assert_cut(response)
    assert_refused(site.get(headers=token), 502, NOT_FOUND)


@pytest.mark.usefixtures("sweep")
def test_an_e2b_sandbox_shows_every_port_but_those_with_their_own_exposure(api):
    sandbox, _ = create_through_e2b(api)
    start_server(sandbox)
    site = Site(sandbox)
    assert head_seen(site.get().body.decode())[1]["host"] == site.host
    change_port(sandbox, "open", visibility="private")
    assert_refused(site.get(), 403, "private")
    change_port(sandbox, "close")
    assert_refused(site.get(), 502, "does not expose")


@pytest.mark.usefixtures("sweep")
def test_a_copy_shows_no_port_that_its_source_withheld(api):
    closed, private, public, unnamed = ports = range(PORT, PORT + 4)
    source, _ = create_through_e2b(api)
    start_server(source, *(f"127.0.0.1:{port}" for port in ports))
    change_port(source, "close", closed)
    change_port(source, "open", public, visibility="public")
    sources_token = with_token(change_port(source, "open", private)["token"])
    snapshot = source.checkpoint()
    (child,) = source.fork()
    source.delete()

    def assert_withheld(copy):
        shut, guarded = exposures_of(copy)
        assert (shut["port"], guarded["port"]) == (closed, private)
        own_token = with_token(guarded["token"])
        assert_refused(Site(copy, closed).get(headers=own_token), 502, "does not expose")
        assert_refused(Site(copy, private).get(headers=sources_token), 403, "private")
        assert Site(copy, private).get(headers=own_token).status == 200

    assert_withheld(child)
    assert [Site(child, port).get().status for port in (public, unnamed)] == [200, 200]
    child.delete()

    restored, _ = create_through_e2b(api, snapshot.removeprefix("snap_").replace("-", ""))
    assert_withheld(restored)
    restored.delete()

    native = api.create(template=snapshot)
    assert exposures_of(native) == []
    assert_refused(Site(native, public).get(), 502, "does not expose")
    assert api.delete(f"/v1/snapshots/{snapshot}").status == 204


@pytest.mark.usefixtures("sweep")
def test_an_ingress_can_be_private_mask_the_host_and_speak_tls(api):
    sandbox, created = create_through_e2b(
        api, allowPublicTraffic=False, maskRequestHost="app.test:${PORT}", httpsPorts=[8443, 8444]
    )
    identity = trustme.CA().issue_cert("other.test").private_key_and_cert_chain_pem.bytes()
    sandbox.sh('echo "$IDENTITY" >/tmp/tls.pem', env={"IDENTITY": identity.decode()})
    start_server(sandbox, f"127.0.0.1:{PORT}", "127.0.0.1:8443:tls", "127.0.0.1:8444")
    token = {"E2B-Traffic-Access-Token": created["trafficAccessToken"]}
    assert_refused(Site(sandbox).get(), 403, "private")
    assert_refused(
        Site(sandbox).get(headers=with_token(created["envdAccessToken"])), 403, "private"
    )

    for port in (PORT, 8443):
        site = Site(sandbox, port)
        answer = site.get(headers=token | {"X-Access-Token": created["envdAccessToken"]})
        headers = head_seen(answer.body.decode())[1]
        assert (headers["host"], headers["x-forwarded-host"]) == (f"app.test:{port}", site.host)
        assert "x-access-token" not in headers
        # Python closes without TLS's own goodbye, as many servers do.
        said = b"HTTP/1.0 200 OK\r\n\r\n" + bytes(300000)
        assert site.request("POST", "/say/close", said, token).body == bytes(300000)
    assert_refused(Site(sandbox, 8444).get(headers=token), 502, "speaking HTTPS")

    change_port(sandbox, "open", visibility="public")
    assert Site(sandbox).get().status == 200
