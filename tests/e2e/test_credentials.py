"""Which requests get a secret, as the origins see it."""

import base64
import json

import pytest

from support.lab_guest import exit_code_of
from support.lab_http import Reply
from support.lab_policy import credential, policy
from support.lab_sites import REPOSITORY

both_versions = pytest.mark.parametrize("version", ["--http1.1", "--http2"])


def authorizations(world):
    return [request.header("authorization") for request in world.requests]


@pytest.fixture
def secret(lab, guest):
    """A bearer token for api.test. cdn.test is allowed too."""
    stored = lab.secret()
    guest.set_policy(policy("api.test", "cdn.test", credentials=[credential(stored, "api.test")]))
    return stored


@pytest.mark.smoke
def test_every_spelling_of_the_host_gets_the_secret(guest, world, secret):
    urls = [f"https://{host}/" for host in ("api.test", "API.test", "api.test.", "cdn.test")]
    assert guest.reaches(*urls, "https://xapi.test/") == urls
    assert authorizations(world) == [f"Bearer {secret.value}"] * 3 + [None]
    used = [entry.get("credential_rule") for entry in guest.decisions() if "method" in entry]
    assert used[-5:] == ["api.test-authorization"] * 3 + [None, None]


@both_versions
def test_each_scheme_replaces_what_the_guest_sent(lab, guest, world, version):
    secret = lab.secret()
    rules = [
        credential(secret, "api.test", scheme="basic", username="robot"),
        credential(secret, "api.test", header="X-Raw", scheme="raw"),
        credential(secret, "api.test", header="X-Bearer", scheme="bearer"),
        credential(secret, "api.test", header="X-Own", scheme="template", template="k={secret};"),
    ]
    guest.set_policy(policy("api.test", credentials=rules))
    own = ("-H", "authorization: mine", "-H", "X-RAW: one", "-H", "x-raw: two", "-H", "X-Other: 1")
    assert guest.curl(version, *own, "https://api.test/").status == 200
    (request,) = world.requests
    login = base64.b64encode(f"robot:{secret.value}".encode()).decode()
    assert request.header("authorization") == f"Basic {login}"
    assert request.header("x-raw") == secret.value
    assert request.header("x-bearer") == f"Bearer {secret.value}"
    assert request.header("x-own") == f"k={secret.value};"
    assert request.header("x-other") == "1"


@both_versions
def test_every_method_but_trace_gets_the_secret(guest, world, secret, version):
    for method in ("PUT", "DELETE", "PROPFIND", "TRACE"):
        guest.curl(version, "-X", method, "https://api.test/")
    given = [request.method for request in world.requests if request.header("authorization")]
    assert given == ["PUT", "DELETE", "PROPFIND"]


@pytest.mark.parametrize("host", ["api.test", "http1.test"])
def test_a_rule_keeps_to_its_port_path_and_methods(lab, guest, world, host):
    where = {"port": 8443, "path_prefix": "/v1/chat"}
    rule = credential(lab.secret(), host, where=where, methods=["GET"])
    guest.set_policy(policy({"domain": host, "ports": [443, 8443]}, credentials=[rule]))
    inside = ["/v1/chat", "/v1/chat/", "/v1/chat/a?b", "/v1/chat?c"]
    outside = ["/v1/chatter", "/v1", "/other?/v1/chat", "/V1/chat"]
    urls = [f"https://{host}:8443{path}" for path in inside + outside]
    urls.append(f"https://{host}/v1/chat")
    assert guest.reaches(*urls) == urls
    assert guest.curl("-d", "x", urls[0]).status == 200
    assert [bool(value) for value in authorizations(world)] == [True] * 4 + [False] * 6


def test_the_first_matching_rule_wins(lab, guest, world):
    narrow, wide = lab.secret(), lab.secret()
    first = credential(narrow, "api.test", where={"path_prefix": "/a"}) | {"rule_id": "first"}
    guest.set_policy(policy("api.test", credentials=[first, credential(wide, "api.test")]))
    guest.reaches("https://api.test/a", "https://api.test/b")
    assert authorizations(world) == [f"Bearer {narrow.value}", f"Bearer {wide.value}"]


def test_a_credential_rule_does_not_allow_its_host(lab, guest, world):
    guest.set_policy(policy(credentials=[credential(lab.secret(), "api.test")]))
    assert guest.curl("https://api.test/").status == 403
    assert world.connections == []


def test_no_secret_travels_without_verified_tls(lab, guest, world):
    secret = lab.secret()
    rules = [credential(secret, host) for host in ("api.test", "misnamed.test", "unsigned.test")]
    rules.append(credential(secret, "api.test", where={"port": 8443}) | {"rule_id": "other-port"})
    rules.append(credential(secret, "api.test", where={"port": 8080}) | {"rule_id": "plain-port"})
    guest.set_policy(policy(default="allow", credentials=rules))
    plain = ["http://api.test/", "http://api.test:8080/"]
    assert guest.reaches(*plain) == plain
    assert guest.curl("--insecure", "https://misnamed.test/").status == 502
    assert guest.curl("--insecure", "https://unsigned.test/").status == 502
    assert authorizations(world) == [None, None]


@both_versions
def test_a_secret_does_not_follow_a_redirect(guest, world, secret, version):
    world.routes["/download"] = Reply(status=302, headers={"location": "https://cdn.test/file"})
    fetched = guest.curl(version, "--location-trusted", "https://api.test/download")
    assert fetched.text == "cdn.test /file"
    assert authorizations(world) == [f"Bearer {secret.value}", None]
    assert secret.value.encode() not in world.bytes_to("cdn.test")


def test_a_bound_secret_goes_only_to_its_hosts(lab, guest, world):
    secret = lab.secret(hosts=["*.api.test"])
    hosts = ("a.api.test", "cdn.test")
    guest.set_policy(policy(*hosts, credentials=[credential(secret, "a.api.test")]))
    refusal = guest.try_policy(policy(*hosts, credentials=[credential(secret, "cdn.test")]))
    assert refusal.status in (400, 422)
    assert "cdn.test" in refusal.json["message"]
    guest.reaches("https://a.api.test/", "https://cdn.test/")
    assert authorizations(world) == [f"Bearer {secret.value}", None]


def test_rotation_reaches_a_connection_that_is_open(lab, guest, world, secret):
    for version in ("--http1.1", "--http2"):
        world.reset()
        old, feed = secret.value, world.feed()
        world.routes["/slow"] = Reply(feed)
        with guest.download(version, "https://api.test/slow", "https://api.test/next") as events:
            feed.send(b"started\n")
            events.until_output(b"started\n")
            lab.rotate(secret)
            feed.end()
            assert exit_code_of(events.rest()) == 0
        assert authorizations(world) == [f"Bearer {old}", f"Bearer {secret.value}"]


def test_git_clones_with_basic_authentication(lab, guest, world):
    secret = lab.secret()
    world.git.token = secret.value
    clone = f"cd $(mktemp -d) && git clone -q https://git.test/{REPOSITORY}.git . && cat README"
    guest.set_policy(policy("git.test", intercept=True))
    assert b"could not read Username" in guest.exec("sh", "-c", clone).stderr
    guest.set_policy(
        policy("git.test", credentials=[credential(secret, "git.test", scheme="auto")])
    )
    assert guest.sh(clone) == REPOSITORY


def test_an_http2_only_client_gets_the_secret_and_keeps_trailers(lab, guest, world):
    secret = lab.secret()
    guest.set_policy(policy("http2.test", credentials=[credential(secret, "http2.test")]))
    feed = world.feed()
    world.routes["/held"] = Reply(feed)
    world.routes["/call"] = lambda request: Reply(
        bytes(request.body), trailers={"grpc-status": "5"}
    )
    script = """
const session = require("http2").connect("https://http2.test");
session.request({":path": "/held"}).on("error", () => {}).on("response", () => {
    const head = {":method": "POST", ":path": "/call", te: "trailers"};
    const call = session.request(head, {waitForTrailers: true});
    const seen = {body: ""};
    call.on("wantTrailers", () => call.sendTrailers({"x-sum": "7"}));
    call.on("trailers", trailers => seen.status = trailers["grpc-status"]);
    call.on("data", data => seen.body += data);
    call.on("end", () => { console.log(JSON.stringify(seen)); session.destroy(); });
    call.end("ping");
});
"""
    assert guest.node(script) == {"body": "ping", "status": "5"}
    assert authorizations(world) == [f"Bearer {secret.value}"] * 2
    assert world.requests[1].trailers == [("x-sum", "7")]
    assert world.requests[1].header("te") == "trailers"


WEBSOCKET_CLIENT = """
import json, os, ssl, sys
from websockets.sync.client import connect
tls = ssl.create_default_context(cafile="/var/tmp/either.crt")
answers = []
for url in sys.argv[1:]:
    with connect(url, ssl=tls if url.startswith("wss") else None, open_timeout=None) as link:
        for message in ("grüß", b"", os.urandom(200_000)):
            link.send(message)
            assert link.recv() == message
        link.send(["in ", "pieces"])
        assert link.recv() == "in pieces"
        link.ping().wait()
        if url.endswith("whoami"):
            link.send("whoami")
            answers.append(link.recv())
    assert link.close_code == 1000
print(json.dumps(answers))
"""


def test_a_websocket_s_handshake_has_the_secret_and_its_frames_do_not(guest, world, secret):
    guest.install_websockets()
    urls = ("wss://api.test/whoami", "wss://cdn.test/", "ws://api.test/")
    (echoed,) = guest.python(WEBSOCKET_CLIENT, *urls)
    assert authorizations(world) == [f"Bearer {secret.value}", None, None]
    assert echoed == "Bearer " + "*" * len(secret.value)


def test_run_with_a_secret_sets_a_placeholder_and_leaves_bodies_alone(lab, world):
    secret = lab.secret()
    script = f"""
printf '{{"quoted": "%s"}}' "${secret.name}" | tee /tmp/body
curl -sSf -o /dev/null -H "Authorization: Bearer ${secret.name}" --json @/tmp/body https://api.test/
"""
    sent = lab.cli("run", "--secret", f"{secret.name}@api.test", "--", "sh", "-c", script)
    assert json.loads(sent)["quoted"] not in ("", secret.value)
    (request,) = world.requests
    assert request.body.decode() == sent
    assert request.header("authorization") == f"Bearer {secret.value}"
