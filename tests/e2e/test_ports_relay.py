"""HTTP and WebSocket between a client and a server in a guest."""

import contextlib
import http.client
import os
import socket
import zlib
from concurrent.futures import ThreadPoolExecutor

import pytest
from websockets.sync.client import connect

from support import guard, wait_until
from support.ports import (
    PORT,
    Site,
    assert_refused,
    change_port,
    head_seen,
    label_of,
    start_server,
)
from support.tls import DOMAIN, TlsServer

MIB = 1 << 20
BLOCK = bytes(range(256)) * 256
OK = b"HTTP/1.1 200 OK\r\n"
CHUNKED = OK + b"Transfer-Encoding: chunked\r\n\r\n"
# As in src/wire/machine.h.
GUEST_ADDRESS = "10.11.0.2"


@pytest.fixture(scope="module")
def site(api):
    sandbox = api.create()
    try:
        start_server(sandbox, f"127.0.0.1:{PORT}", "::1:8001", f"{GUEST_ADDRESS}:8002")
        change_port(sandbox, "open", visibility="public")
        yield Site(sandbox)
    finally:
        sandbox.delete()


def say(site, response, ending="close", method="POST"):
    if method == "POST":
        return site.request(method, f"/say/{ending}", response)
    return site.request(method, f"/say/{ending}", headers={"X-Say": response.hex()})


def digest_of(data):
    return b"%d %d" % (len(data), zlib.crc32(data))


def response_on(stream):
    response = http.client.HTTPResponse(stream)
    response.begin()
    return response


def await_no_tunnels(site):
    # Its listener, and the connection of this command.
    count = "ls -l /proc/1/fd | grep -c socket:"
    wait_until(lambda: site.sandbox.sh(count, user="root") == "2", "the tunnels to go")


def open_socket(site, path="/socket", **options):
    bare = socket.create_connection((site.address.hostname, site.address.port), guard())
    return connect(f"ws://{site.host}{path}", sock=bare, max_size=None, **options)


@pytest.mark.parametrize("port", [PORT, 8001, 8002], ids=["loopback", "ipv6", "eth0"])
def test_a_server_is_found_on_any_of_the_guests_addresses(site, port):
    change_port(site.sandbox, "open", port, visibility="public")
    other = Site(site.sandbox, port)
    assert head_seen(other.get().body.decode())[1]["host"] == other.host


@pytest.mark.parametrize(
    "target",
    [
        "/",
        "//a/./b/../c%2Fd/?x=%20+&x=&&y",
        "/100%?q=50%&nul=%00",
        "/v1/sandboxes",
        "/health",
        "/a" * 100 + "?" + "k=v&" * 100,
    ],
    ids=lambda target: target[:20],
)
def test_the_target_arrives_as_it_was_sent(site, target):
    answer = site.request("PROPFIND", target)
    assert head_seen(answer.body.decode())[0] == f"PROPFIND {target} HTTP/1.1"


def test_a_target_with_a_scheme_and_host_becomes_a_path(site):
    assert head_seen(site.get("http://a.test?x").body.decode())[0] == "GET /?x HTTP/1.1"


def test_the_guest_gets_the_clients_headers_and_none_of_ours(site):
    kept = {"Authorization": "Bearer its-own", "Cookie": "a=b", "X-Access-Token": "its-own"}
    dropped = {
        "E2b-Sandbox-Id": label_of(site.sandbox),
        "E2b-Sandbox-Port": str(PORT),
        "E2B-Traffic-Access-Token": "t",
        "Airlock-Traffic-Token": "t",
        "Connection": "Upgrade, X-Hop",
        "X-Hop": "1",
        "Upgrade": "h2c",
        "Proxy-Authorization": "Basic eA==",
        "X-Forwarded-For": "192.0.2.1",
        "X_Forwarded_Proto": "https",
        "Forwarded": "for=192.0.2.1",
    }
    answer = site.get(headers={"Host": site.address.netloc} | kept | dropped)
    assert head_seen(answer.body.decode())[1] == {
        "host": site.address.netloc,
        "accept-encoding": "identity",
        "x-forwarded-for": "127.0.0.1",
        "x-forwarded-proto": "http",
        "x-forwarded-host": site.address.netloc,
        "connection": "close",
    } | {name.lower(): value for name, value in kept.items()}


def test_a_response_keeps_its_status_length_and_cookies(site):
    answer = say(
        site,
        b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n"
        b"HTTP/1.1 418 Teapot\r\nSet-Cookie: a=1\r\nSet-Cookie: b=2, c\r\nDate: then\r\n"
        b"Connection: close, X-Hop\r\nX-Hop: 1\r\nKeep-Alive: timeout=1\r\nContent-Length: 2\r\n"
        b"\r\nhi" + OK + b"Content-Length: 6\r\n\r\nsecond",
    )
    assert (answer.status, answer.body, answer.headers["Content-Length"]) == (418, b"hi", "2")
    assert answer.headers.get_all("Set-Cookie") == ["a=1", "b=2, c"]
    assert answer.headers.keys() == ["Date", "Set-Cookie", "Set-Cookie", "Content-Length"]


def test_one_connection_carries_responses_of_every_framing(site):
    cases = [
        ("HEAD", OK + b"Content-Length: 9\r\n\r\n", "9", b""),
        ("HEAD", CHUNKED, None, b""),
        ("GET", b"HTTP/1.1 204 None\r\nContent-Length: 4\r\n\r\nmore", None, b""),
        ("GET", b"HTTP/1.1 304 Same\r\nContent-Length: 9\r\n\r\n", "9", b""),
        ("GET", CHUNKED + b"2;x=y\r\nab\r\n1\r\nc\r\n0\r\nSum: 3\r\n\r\n", None, b"abc"),
        ("GET", b"HTTP/1.0 200 OK\r\n\r\nto the end", None, b"to the end"),
        ("GET", OK + b"Content-Length: 0\r\n\r\n", "0", b""),
    ]
    with site.connect() as connection:
        for method, said, length, body in cases:
            connection.request(method, "/say/close", None, {"Host": site.host, "X-Say": said.hex()})
            response = connection.getresponse()
            assert (response.getheader("Content-Length"), response.read()) == (length, body)
            assert not response.will_close


@pytest.mark.one_machine  # the tests' balancer passes no reset on
def test_an_http_1_0_client_gets_no_chunks_and_a_reset_for_a_break(site):
    said = CHUNKED + b"2\r\nab\r\n"
    with site.send("GET /say/close HTTP/1.0", f"X-Say: {said.hex()}300d0a0d0a") as stream:
        assert stream.makefile("rb").read().endswith(b"Connection: close\r\n\r\nab")
    with (
        site.send("GET /say/close HTTP/1.0", f"X-Say: {said.hex()}") as stream,
        pytest.raises(ConnectionResetError),
    ):
        stream.makefile("rb").read()


@pytest.mark.core
def test_big_bodies_arrive_whole(site):
    data = os.urandom(6 * MIB)
    assert site.request("PUT", "/digest", data).body == digest_of(data)
    with site.begin("PUT", "/digest", iter([data[:1], data[1:MIB], data[MIB:]])) as response:
        assert response.read() == digest_of(data)
    assert site.get("/blocks/96").body == BLOCK * 96


def test_a_client_that_does_not_read_holds_up_its_server_and_nothing_else(site):
    with site.begin("GET", "/blocks/1000000") as response:
        counts = [None]

        def stalled():
            counts.append(site.note("blocks"))
            return len(set(counts[-3:])) == 1

        wait_until(stalled, "the server to stall")
        assert int(counts[-1]) * len(BLOCK) < 32 * MIB
        assert site.sandbox.sh("echo alive") == "alive"
        count = int(counts[-1]) + 8
        assert response.read(count * len(BLOCK)) == BLOCK * count


def test_both_directions_stream_at_once(site):
    head = ("POST /echo HTTP/1.1", "Transfer-Encoding: chunked")
    with site.send(*head) as stream, response_on(stream) as response:
        for word in (b"one", b"two"):
            stream.sendall(b"3\r\n%s\r\n" % word)
            assert response.read(3) == word
        stream.sendall(b"0\r\n\r\n")
        assert response.read() == b""


def test_an_upload_that_is_accepted_early_is_still_delivered(site):
    data = os.urandom(MIB)
    head = ("PUT /accept/early HTTP/1.1", f"Content-Length: {len(data)}")
    with site.send(*head) as stream, response_on(stream) as response:
        assert response.read() == b"accepted"
        stream.sendall(data)
    assert wait_until(lambda: site.note("early"), "the upload", 10) == digest_of(data)


def test_a_refusal_arrives_although_the_server_resets_the_upload(site):
    said = b"HTTP/1.1 413 No\r\nContent-Length: 7\r\n\r\ntoo big"
    answer = site.request("PUT", "/say/close", bytes(8 * MIB), {"X-Say": said.hex()})
    assert (answer.status, answer.body) == (413, b"too big")


def test_a_client_that_waits_to_send_is_invited(site):
    with site.send("PUT /digest HTTP/1.1", "Content-Length: 2", "Expect: 100-continue") as stream:
        assert stream.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        stream.sendall(b"hi")
        assert response_on(stream).read() == digest_of(b"hi")


def test_a_malformed_body_is_the_clients_fault(site):
    with site.send("PUT /digest HTTP/1.1", "Transfer-Encoding: chunked") as stream:
        stream.sendall(b"nonsense\r\n")
        assert response_on(stream).status == 400


def test_the_server_learns_that_its_client_left(site):
    with site.hold("left"):
        pass
    assert wait_until(lambda: site.note("left"), "the server to notice") == b"reset"


INVALID_RESPONSES = {
    "nothing": b"",
    "another protocol": b"SSH-2.0-x\r\n",
    "half a head": OK + b"A: b",
    "bare LF": OK + b"A: b\nSet-Cookie: c\r\n\r\n",
    "folded header": OK + b"A: b\r\n c\r\n\r\n",
    "NUL": OK + b"A: b\0c\r\n\r\n",
    "two framings": OK + b"Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n",
    "two lengths": OK + b"Content-Length: 1\r\nContent-Length: 2\r\n\r\nab",
    "huge length": OK + b"Content-Length: 99999999999999999999\r\n\r\n",
    "huge head": OK + b"A: " + b"a" * 70000 + b"\r\n\r\n",
    "many headers": OK + b"A: b\r\n" * 200 + b"\r\n",
    "endless interims": b"HTTP/1.1 100 Go\r\n\r\n" * 100 + OK + b"\r\n",
    "status 0": b"HTTP/1.1 000 None\r\n\r\n",
    "unasked upgrade": b"HTTP/1.1 101 Go\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n",
}


@pytest.mark.parametrize("case", INVALID_RESPONSES)
def test_an_invalid_response_is_not_passed_on(site, case):
    assert_refused(say(site, INVALID_RESPONSES[case]), 502, "no valid HTTP response")


@pytest.mark.parametrize(
    ("said", "ending"),
    [
        (OK + b"Content-Length: 9\r\n\r\nhalf", "close"),
        (CHUNKED + b"4\r\nhalf\r\n", "close"),
        (CHUNKED + b"4\r\nhalf\r\nnonsense\r\n", "hold"),
        (OK + b"\r\nhalf", "reset"),
    ],
    ids=["short", "no last chunk", "bad chunk", "reset"],
)
def test_a_response_that_breaks_off_is_an_error(site, said, ending):
    with pytest.raises(http.client.IncompleteRead) as caught:
        say(site, said, ending)
    assert caught.value.partial == b"half"


def test_a_websocket_carries_messages_both_ways(site):
    with open_socket(site, subprotocols=["chat"]) as websocket:
        assert head_seen(websocket.recv(guard()))[1]["upgrade"] == "websocket"
        assert websocket.subprotocol == "chat"
        for message in ("€", os.urandom(MIB)):
            websocket.send(message)
            assert websocket.recv(guard()) == message
    assert websocket.close_code == 1000


def test_requests_run_side_by_side_and_leave_nothing_in_the_agent(site):
    bodies = [os.urandom(20000) for _ in range(24)]
    with ThreadPoolExecutor(len(bodies)) as pool:
        answers = pool.map(lambda body: site.request("POST", "/echo", body).body, bodies)
        assert list(answers) == bodies
    await_no_tunnels(site)


def test_downloads_that_are_dropped_in_full_flow_leave_nothing_in_the_agent(site):
    """Many, since a write of the agent's has to meet the reset before its event loop does."""

    def drop(_):
        with site.begin("GET", "/blocks/1000000") as response:
            assert response.read(len(BLOCK)) == BLOCK

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(drop, range(40)))
    await_no_tunnels(site)


@pytest.fixture
def session(site):
    """The path of a session's proxy to a port that is not exposed, its token, and its record."""
    change_port(site.sandbox, "close", 8001)
    fields = {"port": 8001, "protocol": "http"}
    created = site.api.post(f"{site.sandbox.path}/port-sessions", fields, key=True).expect(201)
    direct = Site(site.sandbox)
    direct.host = direct.address.netloc
    return direct, f"/v1/sessions/{created['id']}/proxy", created["attach"]["token"]


def test_a_session_reaches_a_closed_port_and_keeps_its_token_from_it(session):
    direct, path, token = session
    for rest, target in [("", "/"), ("?a", "/?a"), ("/a%2Fb//?token=50%", "/a%2Fb//?token=50%")]:
        answer = direct.get(path + rest, {"Authorization": f"bearer {token}"})
        first, headers = head_seen(answer.body.decode())
        assert first == f"GET {target} HTTP/1.1"
        assert (headers["host"], headers["x-forwarded-prefix"]) == ("localhost:8001", path)
        assert token.encode() not in answer.body
    direct.get(path).expect_data_error(401, "unauthorized")
    answer = direct.request("POST", f"{path}/say/close", b"?", {"Authorization": f"Bearer {token}"})
    answer.expect_data_error(502, "upstream_error")


def test_a_guests_own_bearer_token_passes_through_a_session(session):
    direct, path, token = session
    answer = direct.get(path, {"Authorization": "Bearer its-own", "Sec-WebSocket-Protocol": token})
    assert answer.status == 200
    assert head_seen(answer.body.decode())[1]["authorization"] == "Bearer its-own"
    assert token.encode() not in answer.body


def test_only_a_page_with_a_sessions_token_may_read_across_origins(site, session):
    direct, path, token = session
    page, allowed = {"Origin": "https://page.test"}, "Access-Control-Allow-Origin"
    routing = {"E2b-Sandbox-Id": label_of(site.sandbox), "E2b-Sandbox-Port": str(PORT)}
    for answer in (site.get(headers=page), direct.get(headers=page | routing)):
        assert (answer.status, answer.headers[allowed]) == (200, None)

    asking = page | {"Access-Control-Request-Method": "PUT"}
    preflight = direct.request("OPTIONS", path, headers=asking)
    assert (preflight.status, preflight.headers[allowed]) == (204, "*")
    assert preflight.headers["Access-Control-Allow-Credentials"] is None
    holder = page | {"Authorization": f"Bearer {token}"}
    answer = direct.get(path, holder)
    assert answer.headers[allowed] == "*"
    assert answer.headers["Vary"] == "Authorization, Sec-WebSocket-Protocol"
    said = OK + b"Access-Control-Allow-Origin: https://own.test\r\n\r\n"
    answer = direct.request("POST", f"{path}/say/close", said, holder)
    assert answer.headers.get_all(allowed) == ["https://own.test"]


@pytest.mark.parametrize("others", [[], ["chat"]])
def test_a_browser_opens_a_sessions_websocket_with_its_token_as_a_protocol(session, others):
    direct, path, token = session
    with open_socket(direct, f"{path}/socket", subprotocols=[token, *others]) as websocket:
        assert token not in websocket.recv(guard())
        assert websocket.subprotocol == [*others, token][0]


def test_revoking_a_session_cuts_its_relays(site, session):
    direct, path, token = session
    headers = {"Authorization": f"Bearer {token}"}
    with direct.begin("POST", f"{path}/say/hold", OK + b"\r\n", headers) as response:
        site.api.delete(f"{site.sandbox.path}/sessions/{path.split('/')[3]}").expect(200)
        with pytest.raises(http.client.IncompleteRead):
            response.read()


@pytest.mark.slow
def test_a_quiet_stream_outlasts_the_limits_on_stalls(site):
    head = ("POST /echo HTTP/1.1", "Transfer-Encoding: chunked")
    with site.send(*head) as stream, response_on(stream) as response:
        site.sandbox.sh("sleep 65")
        stream.sendall(b"4\r\nlate\r\n0\r\n\r\n")
        assert response.read() == b"late"


@pytest.mark.slow
def test_the_agents_memory_does_not_grow_with_a_bodys_size(site):
    def agent_kib():
        return int(site.sandbox.sh("grep VmHWM /proc/1/status", user="root").split()[1])

    before = agent_kib()
    with site.begin("PUT", "/digest", (BLOCK for _ in range(4096))) as response:
        assert response.read().split()[0] == b"%d" % (256 * MIB)
    with site.begin("GET", "/blocks/4096") as response:
        assert all(response.read(len(BLOCK)) == BLOCK for _ in range(4096))
    assert agent_kib() - before < 1024


@pytest.mark.slow
def test_visitors_cannot_take_the_streams_that_commands_need(site):
    with contextlib.ExitStack() as held:
        for _ in range(448):
            held.enter_context(site.hold())
        assert_refused(site.get(), 429, "448 open connections")
        assert site.sandbox.sh("echo alive") == "alive"
    wait_until(lambda: site.get().status == 200, "room for another request")


@pytest.mark.slow
def test_a_client_on_tls_is_relayed_like_any_other():
    with contextlib.closing(TlsServer("--pool", 0)) as server:
        server.start()
        sandbox = server.api.create()
        start_server(sandbox)
        site = Site(sandbox, domain=DOMAIN)
        assert change_port(sandbox, "open", visibility="public")["url"] == f"https://{site.host}"
        assert head_seen(site.get().body.decode())[1]["x-forwarded-proto"] == "https"
        data = os.urandom(4 * MIB)
        assert site.request("PUT", "/digest", data).body == digest_of(data)
        assert site.get("/blocks/256").body == BLOCK * 256
        bare = socket.create_connection(("127.0.0.1", server.data_port), guard())
        options = {"sock": bare, "ssl": server.api.context, "max_size": None}
        with connect(f"wss://{site.host}/socket", **options) as websocket:
            websocket.recv(guard())
            websocket.send(data)
            assert websocket.recv(guard()) == data
