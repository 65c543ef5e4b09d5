"""A command's WebSocket, through an independent client."""

import base64
import json

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from support import guard

OTHER_TOKEN = "dpt_" + "0" * 64


def open_socket(command, token=True, query="", **options):
    token = command.token if token is True else token
    return connect(
        command.api.data_url.replace("http", "ws", 1) + f"/v1/sessions/{command.id}/attach{query}",
        additional_headers={"Authorization": f"Bearer {token}"} if token else {},
        proxy=None,
        open_timeout=guard(),
        **options,
    )


def send(socket, kind, **fields):
    socket.send(json.dumps({"type": kind} | fields))


def send_input(socket, seq, data):
    send(socket, "input", seq=seq, data_base64=base64.b64encode(data).decode())


def until(socket, kind):
    """The frames up to and with the next one of this type."""
    frames = []
    while not frames or frames[-1]["type"] != kind:
        frames.append(json.loads(socket.recv(guard())))
    return frames


def output(frames):
    chunks = (frame["data_base64"] for frame in frames if frame["type"] == "stdout")
    return b"".join(map(base64.b64decode, chunks))


def only(frames, kind, field):
    return [frame[field] for frame in frames if frame["type"] == kind]


def close_code(socket):
    with pytest.raises(ConnectionClosed) as closed:
        socket.recv(guard())
    return closed.value.rcvd.code


@pytest.mark.parametrize("transport", ["header", "protocol", "first frame"])
@pytest.mark.core
def test_input_reaches_the_command(sandbox, transport):
    command = sandbox.command("wc", "-c", stdin=True)
    protocols = ["other", command.token] if transport == "protocol" else None
    with open_socket(command, transport == "header", subprotocols=protocols) as socket:
        if transport == "first frame":
            send(socket, "attach", token=command.token)
        send_input(socket, 5, b"a\0\xff")
        send(socket, "close_stdin", seq=6)
        frames = until(socket, "closed")
        assert close_code(socket) == 1000
    assert [frame["type"] for frame in frames[:2]] == ["attached", "process_started"]
    assert only(frames, "input_accepted", "seq") == [5]
    assert only(frames, "control_accepted", "seq") == [6]
    assert output(frames) == b"3\n"
    assert only(frames, "process_exited", "exit_code") == [0]
    assert frames[-1]["reason"] == "backend_closed"


def test_input_may_run_ahead_of_its_answers(sandbox):
    sizes = [0, 1, 1 << 20, 65537, 1 << 20, 1 << 20]
    command = sandbox.command("sh", "-c", "sleep 0.5; wc -c", stdin=True)
    with open_socket(command) as socket:
        for seq, size in enumerate(sizes):
            send_input(socket, seq, bytes(size))
        send(socket, "close_stdin", seq=99)
        frames = until(socket, "closed")
    assert only(frames, "input_accepted", "seq") == list(range(len(sizes)))
    assert int(output(frames)) == sum(sizes)


def test_a_signal_passes_input_that_is_not_read(sandbox):
    with open_socket(sandbox.command("sleep", "600", stdin=True)) as socket:
        send_input(socket, 1, bytes(300_000))
        send(socket, "heartbeat", seq=2)
        send(socket, "signal", seq=3, signal=15)
        frames = until(socket, "closed")
    assert only(frames, "input_accepted", "seq") == []
    assert only(frames, "control_accepted", "seq") == [2, 3]
    assert only(frames, "process_exited", "exit_code") == [143]


@pytest.mark.core
def test_a_terminal_can_be_resized(sandbox):
    command = sandbox.command("sh", "-c", "read go; stty size", pty={"cols": 80, "rows": 24})
    with open_socket(command) as socket:
        send(socket, "resize", cols=100, rows=30)
        send_input(socket, 1, b"\n")
        assert output(until(socket, "closed")).split() == [b"30", b"100"]


def test_a_bad_frame_is_answered_and_does_no_harm(sandbox):
    mistakes = {
        b"binary": "binary_client_frames_not_supported",
        "{": "invalid_request",
        '{"type":"dance"}': "invalid_request",
        '{"type":"signal","seq":1,"signal":65}': "invalid_request",
        '{"type":"input","seq":1,"data_base64":"?"}': "invalid_request",
        '{"type":"input","seq":1,"data_base64":"YQ=="}': "input_not_supported",
        '{"type":"resize","cols":0,"rows":1}': "invalid_resize",
        '{"type":"resize","cols":1,"rows":1}': "resize_not_supported",
        '{"type":"attach","token":""}': "already_attached",
    }
    with open_socket(sandbox.command("sleep", "600")) as socket:
        for frame, code in mistakes.items():
            socket.send(frame)
            assert until(socket, "error")[-1]["code"] == code
        send(socket, "signal", seq=1, signal=9)
        assert until(socket, "process_exited")[-1]["exit_code"] == 137


@pytest.mark.core
def test_a_session_has_one_socket_at_a_time(sandbox):
    command = sandbox.command("cat", stdin=True)
    with open_socket(command) as first:
        send_input(first, 1, b"one ")
        until(first, "stdout")
        with open_socket(command) as second:
            refusal = until(second, "closed")[0]
            assert (refusal["code"], refusal["retryable"]) == ("session_already_attached", True)
        send(first, "close")
        assert until(first, "closed")[-1]["reason"] == "client_closed"
    with open_socket(command) as third:
        send_input(third, 1, b"two")
        send(third, "close_stdin", seq=2)
        assert output(until(third, "closed")) == b"one two"


@pytest.mark.parametrize(
    ("frame", "code"),
    [
        (None, "attach_deadline_exceeded"),
        ({"type": "heartbeat", "seq": 1}, "attach_required"),
        ({"type": "attach"}, "attach_frame_invalid"),
        ({"type": "attach", "token": "word"}, "invalid_token"),
        ({"type": "attach", "token": OTHER_TOKEN}, "unauthenticated"),
    ],
)
def test_nothing_starts_without_the_token(sandbox, frame, code):
    command = sandbox.command("true")
    with open_socket(command, None) as socket:
        if frame:
            socket.send(json.dumps(frame))
        assert only(until(socket, "closed"), "error", "code") == [code]
        assert close_code(socket) == 1008
    assert sandbox.api.get(command.process_path).status == 404


def test_a_wrong_token_in_a_header_is_refused_before_the_upgrade(sandbox, api):
    command, other = sandbox.command("true"), sandbox.command("true")
    for token, status in {OTHER_TOKEN: 401, other.token: 403, api.token: 400}.items():
        with pytest.raises(InvalidStatus) as refused, open_socket(command, token):
            pass
        assert refused.value.response.status_code == status
    plain = api.get(command.json["attach"]["url"], origin=api.data_url, token=command.token)
    plain.expect_data_error(400, "invalid_request")


@pytest.mark.core
def test_a_socket_follows_its_sandbox(new_sandbox):
    sandbox = new_sandbox()
    command = sandbox.command("cat", stdin=True)
    with open_socket(command) as socket:
        until(socket, "process_started")
        sandbox.pause()
        send_input(socket, 1, b"paused")
        sandbox.wake()
        assert output(until(socket, "stdout")) == b"paused"
        sandbox.suspend()
        error, closed = until(socket, "closed")[-2:]
        assert {"key": "reason", "value": "sandbox_not_running"} in error["details"]
        assert closed["reason"] == "error"
    sandbox.wake()
    with open_socket(command) as socket:
        assert output(until(socket, "stdout")) == b"paused"
        send_input(socket, 1, b"woken")
        assert output(until(socket, "stdout")) == b"woken"
        sandbox.delete()
        assert until(socket, "closed")[-1]["reason"] == "revoked"


def test_a_crash_ends_the_socket_with_its_cause(new_sandbox):
    script = "read go; echo c > /proc/sysrq-trigger"
    with open_socket(new_sandbox().command("sh", "-c", script, user="root", stdin=True)) as socket:
        send_input(socket, 1, b"\n")
        error, closed = until(socket, "closed")[-2:]
    assert {"key": "state", "value": "failed"} in error["details"]
    assert closed["reason"] == "error"


def test_a_restart_is_announced_and_the_command_goes_on(new_server):
    server = new_server("--pool", 0)
    command = server.api.create().command("cat", stdin=True)
    with open_socket(command) as socket:
        send_input(socket, 1, b"before ")
        until(socket, "stdout")
        server.restart()
        notice, closed = until(socket, "closed")[-2:]
        assert (notice["reason"], closed["reason"]) == (
            "data_plane_restart",
            "backend_reconnecting",
        )
        assert close_code(socket) == 1012
    with open_socket(command) as socket:
        send_input(socket, 1, b"after")
        send(socket, "close_stdin", seq=2)
        assert output(until(socket, "closed")) == b"before after"
