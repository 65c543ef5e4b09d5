"""Port sessions as raw TCP over a WebSocket, and `airlock port-forward` on top of them."""

import base64
import contextlib
import json
import random
import select
import signal
import socket
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from test_cli import Cli, finish
from test_websocket import close_code, open_socket, send, until

from support import guard, wait_until

TCP_SERVER = (Path(__file__).parent / "guest" / "tcp_server.py").read_text()
CLOSED_PORT = 9
MIB = 1 << 20


def start_tcp_server(sandbox):
    command = sandbox.command("python3", "-c", TCP_SERVER)
    with command.attach() as stream:
        return command, int(base64.b64decode(stream.until("stdout")[-1]["data_base64"]))


@pytest.fixture(scope="module")
def port(sandbox):
    command, number = start_tcp_server(sandbox)
    yield number
    command.kill()


@contextlib.contextmanager
def dial(session, **options):
    with open_socket(session, **options) as connection:
        assert json.loads(connection.recv(guard()))["type"] == "attached"
        yield connection


def read_until(connection, kind):
    """The bytes that come ahead of the next event of this type, and that event."""
    data = bytearray()
    while True:
        message = connection.recv(guard())
        if isinstance(message, bytes):
            data += message
        elif (event := json.loads(message))["type"] == kind:
            return data, event


def counted(sandbox):
    # It is empty for a moment after it is made.
    script = "[ -s /tmp/port-count ] && cat /tmp/port-count && rm /tmp/port-count; true"
    return int(wait_until(lambda: sandbox.sh(script), "the guest to count its input"))


@pytest.mark.core
def test_each_socket_of_a_tcp_session_is_a_connection(sandbox, port):
    session = sandbox.session("port", port=port, protocol="tcp")
    assert session.json["attach"]["url"] == f"/v1/sessions/{session.id}/proxy"
    assert "first_frame" not in session.json["attach"]["token_transport"]
    with dial(session) as first, dial(session) as second:
        first.send(b"e" + bytes(range(256)))
        second.send(b"eother")
        send(first, "signal", seq=1, signal=9)
        assert read_until(first, "error")[1]["code"] == "input_not_supported"
        send(second, "close_stdin", seq=2)
        data, closed = read_until(second, "closed")
        assert (data, closed["reason"]) == (b"other<end>", "backend_closed")
        assert close_code(second) == 1000
    assert session.get()["state"] == "open"


def test_input_can_outlast_the_output_and_precede_a_close(sandbox, port):
    session = sandbox.session("port", port=port, protocol="tcp")
    with dial(session, query="?half_close=true", close_timeout=guard()) as connection:
        connection.send(b"c")
        assert read_until(connection, "output_closed")[0] == b"hello"
        for _ in range(4):
            connection.send(bytes(MIB))
    assert counted(sandbox) == 4 * MIB


def test_input_is_delivered_if_the_client_hangs_up_right_behind_its_close(sandbox, port):
    session = sandbox.session("port", port=port, protocol="tcp")
    with dial(session, query="?half_close=true") as connection:
        connection.send(b"c")
        read_until(connection, "output_closed")
        piece, close = b"\x82\xe4" + bytes(4 + 100), b"\x88\x80" + bytes(4)
        connection.socket.sendall(piece * 5000 + close)
        connection.socket.shutdown(socket.SHUT_WR)
        assert counted(sandbox) == 100 * 5000


def test_a_reset_during_an_upload_does_not_pass_for_an_end(sandbox, port):
    with dial(sandbox.session("port", port=port, protocol="tcp")) as connection:
        connection.send(b"r")
        # Until the way to the port is full, so that it is a write that learns of the reset.
        for seq in range(64):
            connection.send(bytes(MIB // 4))
            send(connection, "heartbeat", seq=seq)
            try:
                connection.recv(1)
            except TimeoutError:
                break
        sandbox.sh("touch /tmp/port-reset")
        assert read_until(connection, "closed")[1]["reason"] == "error"


@pytest.mark.parametrize("value", ["False", "0", ""])
def test_half_close_is_true_or_false(api, sandbox, port, value):
    session = sandbox.session("port", port=port, protocol="tcp")
    path = f"/v1/sessions/{session.id}/attach?half_close={value}"
    answer = api.get(path, origin=api.data_url, token=session.token)
    answer.expect_data_error(400, "invalid_request")
    assert b"half_close must be" in answer.body


def test_a_server_may_speak_first(sandbox, port):
    session = sandbox.session("port", port=port, protocol="tcp")
    with dial(session) as connection:
        connection.send(b"g")
        read_until(connection, "closed")
    with dial(session) as connection:
        assert read_until(connection, "closed")[0] == b"220 ready"


def test_a_port_that_cannot_be_attached_to_says_why(sandbox, port):
    with open_socket(sandbox.session("port", port=CLOSED_PORT, protocol="tcp")) as connection:
        error = until(connection, "error")[-1]
    assert {"key": "reason", "value": "port_not_open"} in error["details"]
    for session in (
        sandbox.session("port", port=port, protocol="http"),
        sandbox.session("protocol", port=port, protocol="cdp"),
    ):
        with open_socket(session) as connection:
            assert until(connection, "error")[-1]["code"] == "unsupported_session_kind"
        session.try_attach().expect_data_error(400, "invalid_request")


def dial_silently(api, session):
    """A client that never answers a close frame."""
    lines = [
        f"GET /v1/sessions/{session.id}/attach HTTP/1.1",
        "Host: a.test",
        f"Authorization: Bearer {session.token}",
        "Connection: Upgrade",
        "Upgrade: websocket",
        "Sec-WebSocket-Version: 13",
        f"Sec-WebSocket-Key: {base64.b64encode(bytes(16)).decode()}",
    ]
    address = urlsplit(api.data_url)
    silent = socket.create_connection((address.hostname, address.port), guard())
    silent.sendall("\r\n".join([*lines, "", ""]).encode())
    return silent


def test_a_refused_socket_is_closed_without_the_clients_answer(api, sandbox):
    with dial_silently(api, sandbox.session("port", port=CLOSED_PORT, protocol="tcp")) as silent:
        assert b"port_not_open" in read_all(silent)


def test_a_revoked_socket_is_closed_without_the_clients_answer(api, sandbox, port):
    session = sandbox.session("port", port=port, protocol="tcp")
    with dial_silently(api, session) as silent:
        wait_until(lambda: b"attached" in silent.recv(4096, socket.MSG_PEEK), "the attach")
        session.revoke()
        assert b"revoked" in read_all(silent)


def test_a_revocation_ends_a_flood(sandbox, port):
    session = sandbox.session("port", port=port, protocol="tcp")
    with dial(session) as connection:
        connection.send(b"f")
        assert isinstance(connection.recv(guard()), bytes)
        session.revoke()
        assert read_until(connection, "closed")[1]["reason"] == "revoked"


@pytest.mark.core
def test_the_proxy_needs_the_token_and_ends_with_it(api, sandbox, port):
    session = sandbox.session("protocol", port=port, protocol="cdp")
    url = session.json["attach"]["url"]

    def request(path, token=session.token, method="GET"):
        return api.request(method, url + path, origin=api.data_url, token=token)

    answer = request("/a/b?token=its-own", method="PUT")
    assert answer.body.startswith(b"UT /a/b?token=its-own HTTP/1.1")
    assert session.token.encode() not in answer.body
    request("/", token=None).expect_data_error(401, "unauthorized")
    request(f"/?token={session.token}").expect_data_error(400, "invalid_request")
    command = sandbox.command("true")
    refused = api.get(f"/v1/sessions/{command.id}/proxy", origin=api.data_url, token=command.token)
    refused.expect_data_error(400, "invalid_request")

    address = urlsplit(api.data_url)
    with socket.create_connection((address.hostname, address.port), guard()) as held:
        head = f"GET {url}/hold HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {session.token}"
        held.sendall(f"{head}\r\n\r\n".encode())
        assert held.recv(12) == b"HTTP/1.1 200"
        session.revoke()
        assert not read_all(held).endswith(b"\r\n0\r\n\r\n")
    request("/").expect_data_error(401, "unauthorized")


def read_all(connection):
    return b"".join(iter(lambda: connection.recv(MIB), b""))


@contextlib.contextmanager
def forwarding(server, sandbox, *mappings):
    """The process, and the address of each mapping."""
    with Cli(server.state).start("port-forward", sandbox.id, *mappings) as process:
        lines = [process.stdout.readline().decode() for _ in mappings]
        assert all(lines), process.stderr.read()
        places = [line.split()[0].rpartition(":") for line in lines]
        yield process, [(host, int(number)) for host, _, number in places]


def expect_refused(address):
    with pytest.raises(ConnectionResetError), socket.create_connection(address, guard()) as refused:
        refused.recv(1)


def echo(address, data):
    with socket.create_connection(address, guard()) as connection, ThreadPoolExecutor() as pool:
        answer = pool.submit(read_all, connection)
        connection.sendall(b"e" + data)
        connection.shutdown(socket.SHUT_WR)
        return answer.result()


def test_port_forward_carries_many_connections_and_half_closes(server, sandbox, port):
    with forwarding(server, sandbox, f"0:{port}", f":{CLOSED_PORT}") as (process, addresses):
        address, nowhere = addresses
        assert address[0] == "127.0.0.1"
        bodies = [random.randbytes(size) for size in (0, 1, 6 * MIB, *[5000] * 13)]
        with ThreadPoolExecutor(len(bodies)) as pool:
            answers = pool.map(lambda body: echo(address, body), bodies)
            assert list(answers) == [body + b"<end>" for body in bodies]

        with socket.create_connection(address, guard()) as connection:
            connection.sendall(b"c")
            assert read_all(connection) == b"hello"
            connection.sendall(bytes(MIB))
        assert counted(sandbox) == MIB

        expect_refused(nowhere)
        with socket.create_connection(address, guard()) as connection:
            connection.sendall(b"f")
            connection.recv(1)
            process.send_signal(signal.SIGINT)
            err = finish(process, 128 + signal.SIGINT)[1].decode()
    assert err.startswith(f"airlock: port {CLOSED_PORT}: ")
    assert err.count("\n") == 1


@pytest.mark.one_machine
def test_port_forward_outlives_its_token_but_not_its_sandbox(server, new_sandbox):
    sandbox = new_sandbox()
    _, port = start_tcp_server(sandbox)
    with forwarding(server, sandbox, f"0:{port}") as (process, (address,)):
        (database,) = server.state.rglob("airlock.db")
        with contextlib.closing(sqlite3.connect(database, timeout=guard())) as records, records:
            expire = "UPDATE sessions SET token_expires_at = 1 WHERE sandbox_id = ? AND kind = ?"
            assert records.execute(expire, (sandbox.id, "port")).rowcount == 1
        assert echo(address, b"still") == b"still<end>"

        with socket.create_connection(address, guard()) as connection:
            connection.sendall(b"ex")
            assert connection.recv(1) == b"x"
            sandbox.delete()
            with pytest.raises(ConnectionResetError):
                connection.recv(1)
        expect_refused(address)
        assert b"airlock: the sandbox was deleted\n" in finish(process, 1)[1]


def test_a_client_that_does_not_read_cannot_keep_port_forward_running(server, new_sandbox):
    sandbox = new_sandbox()
    _, port = start_tcp_server(sandbox)
    with (
        forwarding(server, sandbox, f"0:{port}") as (process, (address,)),
        socket.create_connection(address, guard()) as stalled,
    ):
        stalled.sendall(b"e")
        while select.select([], [stalled], [], 1)[1]:
            stalled.send(bytes(MIB))
        sandbox.delete()
        expect_refused(address)
        assert b"airlock: the sandbox was deleted\n" in finish(process, 1)[1]


@pytest.mark.slow
def test_port_forward_refuses_connections_beyond_its_limit(server, sandbox, port):
    with (
        forwarding(server, sandbox, f"0:{port}") as (process, (address,)),
        contextlib.ExitStack() as stack,
    ):
        for _ in range(128):
            connection = stack.enter_context(socket.create_connection(address, guard()))
            connection.sendall(b"ex")
            assert connection.recv(1) == b"x"
        expect_refused(address)
        assert b"128 are open" in process.stderr.readline()
        connection.shutdown(socket.SHUT_WR)
        assert read_all(connection) == b"<end>"
        assert echo(address, b"") == b"<end>"


@pytest.mark.slow
def test_a_client_that_does_not_read_is_held_back_and_loses_nothing(server, sandbox, port):
    with (
        forwarding(server, sandbox, f"0:{port}") as (_, (address,)),
        socket.create_connection(address, guard()) as connection,
    ):
        connection.sendall(b"e")
        sent = 0
        while select.select([], [connection], [], 1)[1]:
            sent += connection.send(bytes(MIB))
            assert sent < 128 * MIB, "that is more than all the socket buffers on the way"
        connection.shutdown(socket.SHUT_WR)
        assert read_all(connection) == bytes(sent) + b"<end>"


def test_port_forward_explains_what_it_cannot_listen_on(server, sandbox):
    cli = Cli(server.state)
    for mapping in ("0", "http", "80:", "70000:80", "::1:80:80"):
        assert f"'{mapping}' is not" in cli.complaint("port-forward", "x", mapping, status=2)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        mapping = f"127.0.0.1:{taken.getsockname()[1]}"
        assert mapping in cli.complaint("port-forward", sandbox.id, mapping, status=1)
