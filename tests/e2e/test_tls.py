"""Both listeners over TLS, and the names that a server goes by."""

import contextlib
import hashlib
import json
import os
import random
import socket
import ssl
import subprocess
from urllib.parse import urlsplit

import pytest
import trustme
from cryptography.hazmat.primitives import serialization

from support import AIRLOCK, Api, guard, output_of, wait_until
from support.envd import Envd
from support.ports import PORT, start_server
from support.tls import TlsServer, connect

BOM = b"\xef\xbb\xbf"
ANY_PORTS = ("--listen", "127.0.0.1:0", "--data-listen", "127.0.0.1:0")
DOMAIN = "box.localhost"  # libcurl takes such names to loopback by itself
EXACT_NAME = f"exact.{DOMAIN}"


@pytest.fixture(scope="module")
def secure():
    """No certificate is for loopback, and their files are as an editor on Windows leaves them."""
    hosts = ("other.test", f"*.{DOMAIN}", EXACT_NAME)
    flags = ("--pool", 0, "--domain", f"*.{DOMAIN.upper()}.", "--e2b-egress", "None")
    with contextlib.closing(TlsServer(*flags, hosts=hosts)) as server:
        for path in server.folder.glob(f"*.{DOMAIN}.*"):
            text = path.read_bytes().replace(b"\n", b"\r\n")
            path.write_bytes(text.replace(b"-----BEGIN", BOM + b"-----BEGIN"))
        server.start()
        yield server


@pytest.fixture(scope="module")
def box(secure):
    return secure.api.create()


def port_of(url):
    return urlsplit(url).port


def digest(data):
    return hashlib.sha256(data).hexdigest()


def cli(*arguments, data=b"", **variables):
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("AIRLOCK_", "SSL_CERT_"))}
    return subprocess.run(
        [AIRLOCK, *map(str, arguments)],
        input=data,
        env=kept
        | {"no_proxy": "*", "AIRLOCK_CONFIG": "none"}
        | {name: str(value) for name, value in variables.items()},
        capture_output=True,
        timeout=guard(60),
        check=False,
    )


def test_reported_urls_name_hosts_that_a_certificate_covers(secure):
    api = secure.api
    assert api.url == secure.env["E2B_API_URL"] == f"https://api.{DOMAIN}:{port_of(api.url)}"
    assert api.data_url == f"https://sandbox.{DOMAIN}:{secure.data_port}"
    assert api.info()["data_plane_url"] == secure.env["E2B_SANDBOX_URL"] == api.data_url


@pytest.mark.parametrize(
    ("asked", "served"),
    [
        (f"3000-abc.{DOMAIN}", f"*.{DOMAIN}"),
        (f"API.{DOMAIN}.", f"*.{DOMAIN}"),
        (EXACT_NAME, EXACT_NAME),
        (f"too.deep.{DOMAIN}", "other.test"),
        (None, "other.test"),
    ],
)
def test_the_name_chooses_the_certificate(secure, asked, served):
    context = ssl.create_default_context(cafile=secure.ca_file)
    context.check_hostname = False
    context.set_alpn_protocols(["h2", "http/1.1"])
    for url, version in ((secure.api.url, "TLSv1.3"), (secure.api.data_url, "TLSv1.2")):
        context.maximum_version = ssl.TLSVersion[version.replace(".", "_")]
        bare = socket.create_connection(("127.0.0.1", port_of(url)), guard())
        with context.wrap_socket(bare, server_hostname=asked) as peer:
            assert peer.getpeercert()["subjectAltName"] == (("DNS", served),)
            assert (peer.version(), peer.selected_alpn_protocol()) == (version, "http/1.1")


def test_plain_http_is_told_to_use_tls(secure):
    plain = Api(f"http://127.0.0.1:{port_of(secure.api.url)}", None, secure.api.token)
    error = plain.get("/v1/sandboxes").expect_error(400, "invalid_request")
    assert "https://" in error["message"]
    refusal = plain.get("/healthz", origin=f"http://127.0.0.1:{secure.data_port}")
    assert "https://" in refusal.expect_data_error(400, "invalid_request")["message"]


def test_unfinished_handshakes_hold_nobody_up(secure):
    with contextlib.ExitStack() as cleanup:
        for start in (b"", b"\x16", b"\x16\x03\x01\x02\x00\x01", b"\x16" + bytes(50)):
            address = ("127.0.0.1", port_of(secure.api.url))
            cleanup.enter_context(socket.create_connection(address)).sendall(start)
        assert secure.api.get("/readyz").status == 200


@pytest.mark.slow
def test_an_unfinished_handshake_is_dropped(secure):
    with socket.create_connection(("127.0.0.1", secure.data_port), guard(30)) as peer:
        peer.sendall(b"\x16\x03\x01")
        assert peer.recv(1) == b""


def test_pipelined_requests_are_answered_and_the_end_is_announced(secure):
    request = b"GET /healthz HTTP/1.1\r\nHost: a\r\nX-Filler: %s\r\n" % (b"x" * 978)
    assert len(request + b"\r\n") == 1024, "so that requests end where the server's reads do"
    with connect(secure.api.context, urlsplit(secure.api.url).netloc, 30) as peer:
        peer.suppress_ragged_eofs = False
        peer.sendall((request + b"\r\n") * 63 + request + b"Connection: close\r\n\r\n")
        answers = b"".join(iter(lambda: peer.recv(65536), b""))
    assert answers.count(b"HTTP/1.1 200") == 64


def test_events_stream_and_a_client_that_leaves_is_noticed(box):
    command = box.command("sh", "-c", "echo early; exec sleep 600")
    with command.attach() as events:
        events.until_output(b"early")

    def attach_again():
        with contextlib.suppress(AssertionError):
            return command.attach()

    with wait_until(attach_again, "the first attachment to end") as events:
        command.kill()
        assert output_of(events.until("process_exited")) == b"early\n"


def test_the_local_cli_needs_no_set_up_and_carries_much_data(secure, box):
    data = random.Random(1).randbytes(3 << 20)
    done = cli("exec", "--state", secure.state, box.id, "cat", data=data)
    assert done.returncode == 0, done.stderr
    assert digest(done.stdout) == digest(data)
    after_env = cli("exec", box.id, "echo", "hi", AIRLOCK_STATE=secure.state, **secure.env)
    assert (after_env.returncode, after_env.stdout) == (0, b"hi\n"), after_env.stderr


def test_a_remote_cli_trusts_the_authority_that_it_is_given(secure, box, tmp_path):
    api = secure.api
    remote = {"AIRLOCK_URL": api.url, "AIRLOCK_TOKEN": api.token, "AIRLOCK_STATE": tmp_path}
    refused = cli("ls", **remote)
    assert refused.returncode == 1
    assert b"AIRLOCK_CA_FILE" in refused.stderr
    for variable in ("AIRLOCK_CA_FILE", "SSL_CERT_FILE"):
        done = cli("exec", box.id, "cat", data=b"hi", **remote, **{variable: secure.ca_file})
        assert (done.returncode, done.stdout) == (0, b"hi"), done.stderr


def test_one_wildcard_serves_e2bs_api_its_files_and_a_guests_port(secure):
    def origin(label):
        return f"https://{label}.{DOMAIN}:{secure.data_port}"

    api, data = secure.api, random.Random(2).randbytes(16 << 20)
    key = {"token": None, "headers": {"X-API-Key": api.token}}
    made = api.post("/v2/sandboxes", {"templateID": "base"}, origin=origin("api"), **key)
    assert made.expect(201)["domain"] == DOMAIN
    envd = Envd(api, made.json)
    policy = api.get(f"{envd.sandbox.path}/network-policy")
    assert policy.status == 404 or policy.json["egress"]["default_action"] == "deny"

    headers = {"X-Access-Token": envd.token, "Content-Type": "application/octet-stream"}
    files = {"origin": origin(f"49983-{envd.id}"), "token": None, "headers": headers}
    api.post("/files?path=large", data, **files).expect(200)
    assert digest(api.get("/files?path=large", **files).body) == digest(data)

    start_server(envd.sandbox)
    seen = api.get("/", origin=origin(f"{PORT}-{envd.id}"), token=None)
    assert b"x-forwarded-proto: https" in seen.body.lower()


def test_a_wildcard_certificate_gives_the_domain():
    with contextlib.closing(TlsServer("--pool", 0, hosts=["api.a.test", "*.a.test"])) as server:
        server.start()
        assert server.api.data_url == f"https://sandbox.a.test:{server.data_port}"
        key = {"token": None, "headers": {"X-API-Key": server.api.token}}
        origin = f"https://api.a.test:{server.data_port}"
        assert server.api.get("/v2/sandboxes", origin=origin, **key).expect(200) == []


def test_given_urls_are_reported_and_the_local_cli_passes_them_by():
    urls = ("--url", "HTTPS://Front.Test.:443/", "--data-url", "https://[::1]:8443")
    with contextlib.closing(TlsServer("--pool", 0, *urls)) as server:
        started = server.run("serve", "--detach", *map(str, server.flags), *ANY_PORTS)
        try:
            assert started.returncode == 0, started.stderr
            printed = json.loads(server.run("env", "--json").stdout)
            assert printed["AIRLOCK_URL"] == "https://front.test"
            assert printed["SPACE_DATA_PLANE_URL"] == "https://[::1]:8443"
            assert server.run("ls").returncode == 0
        finally:
            server.run("serve", "--stop")


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pem")
    authority = trustme.CA()
    good, other = authority.issue_cert("a.test"), authority.issue_cert("b.test")
    chain, key = good.cert_chain_pems[0].bytes(), good.private_key_pem.bytes()
    locked = serialization.load_pem_private_key(key, None).private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.PKCS8,
        serialization.BestAvailableEncryption(b"password"),
    )
    files = {
        "chain": chain,
        "key": key,
        "other": other.private_key_pem.bytes(),
        "locked": locked,
        "cut": chain + chain[:200],
        "api": authority.issue_cert("api.a.test").private_key_and_cert_chain_pem.bytes(),
    }
    for name, text in files.items():
        (folder / name).write_bytes(text)
    return folder


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        ("--tls-cert chain --tls-key other", "does not belong"),
        ("--tls-cert chain --tls-key locked", "encrypted"),
        ("--tls-cert key --tls-key chain", "no PEM certificate"),
        ("--tls-cert cut --tls-key key", "certificate 2 of the chain is damaged"),
        ("--tls-cert chain", "without --tls-key: there is no PEM private key"),
        ("--tls-cert absent --tls-key key", "No such file"),
        ("--tls-key key", "one --tls-key for each"),
        ("--tls-cert api --domain a.test", "give --data-url"),
        ("--domain https://a.test", "--domain takes"),
        ("--domain 10.0.0.1", "--domain takes"),
        ("--domain a.test:0", "--domain takes"),
        ("--url https://a.test/v1", "no path"),
        ("--data-url a.test", "--data-url takes"),
        ("--e2b-egress some", "internet or none"),
    ],
)
def test_bad_flags_are_explained(pem, monkeypatch, flags, complaint):
    monkeypatch.chdir(pem)
    done = cli("serve", "--state", pem / "state", *ANY_PORTS, *flags.split())
    assert done.returncode in (1, 2)
    assert complaint in done.stderr.decode()
