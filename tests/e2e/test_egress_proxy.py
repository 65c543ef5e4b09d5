"""Ordinary clients and protocols, through the gateway."""

import contextlib
import hashlib
import random
import ssl
import subprocess
import time
from pathlib import Path

import pytest

from support import output_of, wait_until
from support.lab_guest import CURL_TIMED_OUT, CURL_UNTRUSTED, GATEWAY, ORIGIN, exit_code_of
from support.lab_http import Reply
from support.lab_policy import policy
from support.lab_sites import GREETING
from support.lab_world import ADDRESSES

# Each of the gateway's ways to carry HTTP: whether it intercepts, and curl's arguments.
WAYS = {
    "plain": (False, ["http://api.test/data"]),
    "passed": (False, ["https://api.test/data"]),
    "http1": (True, ["--http1.1", "https://api.test/data"]),
    "http2": (True, ["--http2", "https://api.test/data"]),
}


@pytest.fixture(params=WAYS)
def way(request, guest):
    intercept, arguments = WAYS[request.param]
    guest.set_policy(policy("api.test", intercept=intercept))
    return arguments


@pytest.mark.smoke
def test_curl_and_python_trust_an_intercepted_host(guest):
    guest.set_policy(policy("api.test", intercept=True))
    assert guest.curl("https://api.test/", trust=None).text == "api.test /"
    assert guest.sh("sudo curl -sS https://api.test/root") == "api.test /root"
    script = """
import json, ssl, urllib.request
strict = ssl.create_default_context()
strict.verify_flags |= ssl.VERIFY_X509_STRICT | ssl.VERIFY_X509_PARTIAL_CHAIN  # as in Python 3.13
print(json.dumps(urllib.request.urlopen("https://api.test/", context=strict).read().decode()))
"""
    assert guest.python(script) == "api.test /"


@pytest.mark.slow
def test_npm_installs_from_an_intercepted_registry(guest, world):
    guest.set_policy(policy("npm.test", intercept=True))
    script = """
cd $(mktemp -d) && npm install --registry https://npm.test @lab/greeter >&2 &&
cat node_modules/@lab/greeter/index.js
"""
    assert GREETING in guest.sh(script)
    assert "/@lab%2fgreeter" in [request.target for request in world.requests]


def test_a_host_that_is_not_intercepted_is_judged_by_the_image_s_roots(guest):
    guest.set_policy(policy("api.test"))
    assert guest.curl("https://api.test/", trust=None).exit_code == CURL_UNTRUSTED
    assert guest.curl("https://api.test/", trust=ORIGIN).text == "api.test /"

    def certificates(files):
        return set(guest.sh(f"cat {files}").replace("\n", "").split("-----")[2::4])

    stock = certificates("/usr/share/ca-certificates/mozilla/*")
    assert len(stock) > 100
    for bundle in ("/etc/ssl/certs/ca-certificates.crt", "$SSL_CERT_FILE", "$REQUESTS_CA_BUNDLE"):
        assert certificates(bundle) == stock | certificates(GATEWAY)


@pytest.mark.slow
def test_a_root_that_the_user_adds_is_trusted_beside_the_gateway_s(lab):
    guest = lab.create(
        network_policy=policy("api.test", "cdn.test", intercept=True, exempt=["cdn.test"])
    )
    guest.sh(f"cp {ORIGIN} /usr/local/share/ca-certificates && update-ca-certificates", user="root")
    script = """
import json, sys, urllib.request
print(json.dumps([urllib.request.urlopen(url).status for url in sys.argv[1:]]))
"""
    assert guest.python(script, "https://api.test/", "https://cdn.test/") == [200, 200]
    assert guest.curl("https://api.test/", trust=None).status == 200
    assert guest.curl("https://cdn.test/", trust=None).status == 200


@pytest.mark.parametrize("host", ["api.test", ADDRESSES["api.test"]])
def test_the_chain_passes_strict_x509_rules(guest, tmp_path, host):
    guest.set_policy(policy(host, intercept=True))
    shown = guest.curl("--write-out", "%{certs}", f"https://{host}/", trust=GATEWAY).text
    leaf, *issuers = (ssl.PEM_HEADER + rest for rest in shown.split(ssl.PEM_HEADER)[1:])
    files = {"leaf": leaf, "issuers": "".join(issuers), "root": guest.sh(f"cat {GATEWAY}")}
    for name, text in files.items():
        Path(tmp_path, name).write_text(text)
    command = ["openssl", "verify", "-x509_strict", "-purpose", "sslserver", "-auth_level", "2"]
    command += ["-verify_ip" if host[0].isdigit() else "-verify_hostname", host]
    command += ["-trusted", "root", "-untrusted", "issuers", "leaf"]
    subprocess.run(command, cwd=tmp_path, check=True)


def test_interception_keeps_the_protocol_that_both_ends_would_choose(guest, world):
    guest.set_policy(policy("api.test", "http1.test", "http2.test", intercept=True))
    cases = [
        ("--http2", "api.test", "2"),
        ("--http1.1", "api.test", "1.1"),
        ("--no-alpn", "api.test", "1.1"),
        ("--http2", "http1.test", "1.1"),
        ("--http2", "http2.test", "2"),
    ]
    for option, host, version in cases:
        fetched = guest.curl(option, f"https://{host}/", trust=GATEWAY)
        assert (fetched.text, fetched.version) == (f"{host} /", version)
        assert world.requests[-1].protocol == version


def test_large_bodies_pass_both_ways(guest, world, way):
    download = random.Random(4).randbytes(3 << 20)
    world.routes["/data"] = Reply(download)
    guest.sh("head -c 3M /dev/urandom >/tmp/upload")
    options = ("--upload-file", "/tmp/upload", "--output", "/tmp/download", "--no-include")
    assert guest.curl(*options, *way).exit_code == 0
    (request,) = world.requests
    sums = guest.sh("md5sum /tmp/upload /tmp/download").split()[::2]
    assert sums == [hashlib.md5(data).hexdigest() for data in (request.body, download)]


def test_a_message_arrives_as_it_was_sent(guest, world, way):
    world.routes["/data"] = Reply([b"one ", b"two"], 418, {"x-kind": "tea"}, {"x-sum": "3"})
    headers = ("-H", "X-Twice: a", "-H", "X-Twice: b", "-H", "Cookie: c=1; d=2")
    options = ("-X", "PATCH", "--upload-file", "-", "--request-target", "/data?q=a%20b%2F&r")
    fetched = guest.curl(*headers, *options, *way, data=bytes(range(256)))
    assert (fetched.exit_code, fetched.status) == (0, 418)
    assert "x-kind: tea" in fetched.head
    assert fetched.body.startswith(b"one twox-sum: 3")
    (request,) = world.requests
    assert (request.method, request.target) == ("PATCH", "/data?q=a%20b%2F&r")
    assert (request.header("x-twice"), request.header("cookie")) == ("a, b", "c=1; d=2")
    assert request.body == bytes(range(256))


def test_replies_without_a_body_keep_the_connection_usable(guest, world, way):
    world.routes["/data"] = Reply(b"12345")
    fetched = guest.curl("--head", *way, way[-1])
    assert (fetched.exit_code, fetched.output.lower().count(b"content-length: 5")) == (0, 2)
    for status in (204, 304):
        world.routes["/data"] = Reply([], status)
        fetched = guest.curl("--write-out", "%{num_connects}", *way, way[-1])
        assert (fetched.exit_code, fetched.status, fetched.output[-1:]) == (0, status, b"0")


def test_each_event_of_a_stream_arrives_when_it_is_sent(guest, world, way):
    feed = world.feed()
    world.routes["/data"] = Reply(feed, headers={"content-type": "text/event-stream"})
    with guest.download(*way) as events:
        for event in (b"data: one\n\n", b"data: two\n\n"):
            feed.send(event)
            assert events.until_output(event) == event
        feed.end()
        assert exit_code_of(events.rest()) == 0


@pytest.mark.slow
def test_a_stream_may_be_quiet_for_130_seconds(guest, world):
    guest.set_policy(policy("api.test", "cdn.test", intercept=True, exempt=["cdn.test"]))
    ways = [WAYS["plain"][1], WAYS["http1"][1], WAYS["http2"][1], ["https://cdn.test/data"]]
    with contextlib.ExitStack() as cleanup:
        streams = []
        for arguments in ways:
            feed = world.feed()
            world.routes["/data"] = Reply(feed, headers={"content-type": "text/event-stream"})
            events = cleanup.enter_context(guest.download(*arguments, seconds=300))
            feed.send(b"data: one\n\n")
            events.until_output(b"data: one\n\n")
            streams.append((feed, events))
        time.sleep(130)
        for feed, events in streams:
            feed.send(b"data: two\n\n")
            events.until_output(b"data: two\n\n")
            feed.end()
            assert exit_code_of(events.rest()) == 0


def break_off(guest, world, arguments, reset, **reply):
    feed = world.feed()
    world.routes["/data"] = Reply(feed, **reply)
    with guest.download(*arguments) as events:
        feed.send(b"first half\n")
        events.until_output(b"first half\n")
        feed.crash(reset)
        rest = events.rest()
    assert output_of(rest) == b""
    assert exit_code_of(rest) not in (0, CURL_TIMED_OUT)


@pytest.mark.parametrize("headers", [{}, {"content-length": "100"}], ids=["chunked", "sized"])
def test_an_origin_that_dies_halfway_is_an_error(guest, world, way, headers):
    break_off(guest, world, way, reset=False, headers=headers)


@pytest.mark.parametrize("way", ["plain", "http1"], indirect=True)
def test_a_body_that_ends_with_its_connection_tells_a_reset_from_an_end(guest, world, way):
    world.routes["/data"] = Reply(b"all of it", until_close=True)
    assert guest.curl(*way).text == "all of it"
    break_off(guest, world, way, reset=True, until_close=True)


def test_a_client_that_leaves_frees_its_origin(guest, world, way):
    world.routes["/data"] = Reply(iter(lambda: bytes(1 << 16), None))
    script = f'curl -s --cacert {ORIGIN if way == WAYS["passed"][1] else GATEWAY} "$@" | head -c 9'
    assert guest.exec("sh", "-c", script, "leave", *way).stdout == bytes(9)
    wait_until(lambda: world.connections[0].closed, "the origin's connection to end")


@pytest.mark.parametrize("host", ["expired.test", "misnamed.test", "unsigned.test"])
def test_an_origin_with_a_bad_certificate_gets_no_request(guest, world, host):
    guest.set_policy(policy(host, intercept=True))
    fetched = guest.curl(f"https://{host}/", trust=GATEWAY)
    assert fetched.status == 502
    assert b"certificate" in fetched.body
    assert world.connections_to(host)
    assert world.bytes_to(host) == b""
