"""Command sessions: their fields, their tokens and their event streams."""

import contextlib
import hashlib
import os
import re

import pytest

from support import Command, new_key, output_of, wait_until
from support.shapes import UNUSED_UUID, is_id, seconds, sized_map

SSE = {"Accept": "text/event-stream"}
# Each line is written on its own, so that it becomes a chunk of its own.
THREE_CHUNKS = "echo one; sleep 0.3; echo two >&2; sleep 0.3; echo three; exit 3"


def brief(value):
    return repr(value)[:60]


def types(events):
    return [event["type"] for event in events]


def chunks(events):
    return [(event.id, event) for event in events if event["type"] in {"stdout", "stderr"}]


def written_blocks(folder):
    """Each file's data in overlapping blocks, skipping holes and the shared, read-only blobs."""
    block_size, overlap = 1 << 20, 128
    for path in folder.rglob("*"):
        # A VM of the pool may come or go meanwhile, and seeking past the last data is an error.
        with contextlib.suppress(OSError):
            if not path.is_file() or path.stat().st_nlink > 1:
                continue
            with path.open("rb", buffering=0) as file:
                offset = 0
                while True:
                    offset = file.seek(offset, os.SEEK_DATA) + block_size
                    yield path, file.read(block_size + overlap)


@pytest.fixture(scope="module")
def finished(sandbox):
    """A command that has ended, and all of its events."""
    command = sandbox.command("sh", "-c", THREE_CHUNKS)
    return command, command.attach().rest()


def test_a_new_session(sandbox):
    created = sandbox.command("true").json
    session_id = created["session_id"]
    assert is_id(session_id, "proc_")
    assert (created["process_id"], created["sandbox_id"]) == (session_id, sandbox.id)
    assert created["state"] == "pending"
    born = seconds(created["created_at"])
    assert seconds(created["updated_at"]) >= born
    assert seconds(created["expires_at"]) - born == pytest.approx(24 * 3600, abs=1)
    attach = created["attach"]
    assert seconds(attach.pop("expires_at")) - born == pytest.approx(300, abs=1)
    assert re.fullmatch(r"dpt_[0-9a-f]{64}", attach.pop("token"))
    assert attach == {
        "url": f"/v1/sessions/{session_id}/attach",
        "events_url": f"/v1/sessions/{session_id}/events",
        "token_transport": ["first_frame", "sec_websocket_protocol", "authorization_header"],
    }


@pytest.mark.core
def test_the_first_attach_starts_the_process_once(api, sandbox):
    marker = f"/tmp/{new_key()}"
    command = sandbox.command("sh", "-c", f"echo ran >>{marker}")
    assert sandbox.exec("test", "-e", marker).exit_code == 1
    api.get(command.process_path).expect_error(404, "not_found")
    for stream in [command.attach() for _ in range(3)]:
        assert "process_exited" in types(stream.rest())
    assert sandbox.sh(f"cat {marker}") == "ran"


@pytest.mark.smoke
def test_the_events_of_a_command(finished):
    command, events = finished
    attached, started, *output, exited, closed = events
    assert (attached["type"], attached["session_id"]) == ("attached", command.id)
    assert isinstance(attached["route_generation"], int)
    assert attached["current_node_id"]
    pid = command.process()["pid"]
    assert started == {"type": "process_started", "process_id": command.id, "pid": pid}
    assert (output_of(output), output_of(output, "stderr")) == (b"one\nthree\n", b"two\n")
    assert [event["seq"] for event in output] == [1, 2, 3]
    assert 0 <= output[0].id < output[1].id < output[2].id < 2**53
    assert exited == {
        "type": "process_exited",
        "process_id": command.id,
        "exit_code": 3,
        "status": "exited",
        "output_truncated": False,
    }
    assert closed == {"type": "closed", "reason": "backend_closed"}
    assert attached.id is started.id is exited.id is closed.id is None
    with command.attach() as stream:
        assert (stream.status, stream.headers["Cache-Control"]) == (200, "no-cache")


@pytest.mark.core
def test_a_late_reader_gets_everything(finished):
    command, events = finished
    for absent in (None, ""):
        again = command.attach(absent).rest()
        assert again == events
        assert chunks(again) == chunks(events)


@pytest.mark.core
def test_resuming_continues_just_after_the_id(finished):
    command, events = finished
    output = chunks(events)
    for position, (event_id, _) in enumerate(output, 1):
        resumed = command.attach(event_id).rest()
        assert chunks(resumed) == output[position:]
        assert resumed[:2] == events[:2]
        assert resumed[-2:] == events[-2:]
        assert "resync_required" not in types(resumed)


def test_an_id_beyond_the_end_replays_from_the_start(finished):
    command, events = finished
    for beyond in (chunks(events)[-1][0] * 1000, 2**63 - 1):
        resumed = command.attach(beyond).rest()
        assert types(resumed)[2] == "resync_required"
        assert resumed[2]["reason"] == "cursor_out_of_window"
        assert resumed[2].id is not None
        assert output_of(resumed) == output_of(events)


def test_an_id_that_was_never_sent_replays_from_the_start(finished):
    command, events = finished
    resumed = command.attach(1).rest()
    assert resumed[2] == {"type": "resync_required", "reason": "cursor_replay_unavailable"}
    assert chunks(resumed) == chunks(events)


@pytest.mark.parametrize("bad", ["-1", "1.5", "abc", str(2**63)])
def test_a_bad_last_event_id(finished, bad):
    finished[0].try_attach(bad).expect_data_error(400, "invalid_request")


def test_evicted_output_is_reported(sandbox):
    size = 24 * 1024 * 1024
    command = sandbox.command("sh", "-c", f"head -c {size} /dev/zero; echo end")
    assert len(output_of(command.attach().rest())) == size + 4
    late = command.attach().rest()
    assert (late[2]["type"], late[2]["reason"]) == ("resync_required", "cursor_out_of_window")
    assert late[2].id < late[3].id
    assert late[3]["seq"] > 1
    assert output_of(late).endswith(b"\0end\n")
    assert late[-2]["output_truncated"] is True


def test_a_process_outlives_its_reader(sandbox):
    gate = f"/tmp/{new_key()}"
    command = sandbox.command("sh", "-c", f"echo a; until [ -e {gate} ]; do sleep .1; done; echo b")
    with command.attach() as stream:
        seen = stream.until("stdout")[-1]
    sandbox.sh(f"touch {gate}")
    assert command.wait_for_exit()["exit_code"] == 0
    assert output_of(command.attach(seen.id).rest()) == b"b\n"


@pytest.mark.core
def test_create_and_attach_in_one_request(api, sandbox):
    path = f"{sandbox.path}/commands"
    body = {"command": ["echo", "hi"]}
    stream = api.stream("POST", path, body, key=True, headers=SSE)
    first, *events = stream.rest()
    assert (stream.status, first["type"], first.id) == (201, "command", None)
    assert types(events) == ["attached", "process_started", "stdout", "process_exited", "closed"]
    assert Command(sandbox, first["command"]).attach().rest() == events

    declined = {"Accept": "application/json, text/event-stream;q=0"}
    assert api.post(path, body, key=True, headers=declined).expect(201)["state"] == "pending"


def test_an_event_stream_cannot_start_a_terminal(api, sandbox):
    body = {"command": ["sh"], "pty": {"cols": 65535, "rows": 1}}
    path = f"{sandbox.path}/commands"
    refused = api.post(path, body, key=True, headers=SSE)
    refused.expect_error(400, "invalid_request")
    assert refused.details["field"] == "pty"
    command = Command(sandbox, api.post(path, body, key=True).expect(201))
    command.try_attach().expect_data_error(400, "invalid_request")


@pytest.mark.parametrize(
    ("program", "fields", "status", "code", "named"),
    [
        ("no-such-program", {}, 404, "not_found", "no-such-program"),
        ("true", {"cwd": "/no/such/folder"}, 404, "not_found", "/no/such/folder"),
        ("/etc/passwd", {}, 403, "forbidden", "/etc/passwd"),
        ("true", {"user": "no-such-user"}, 400, "invalid_request", "no-such-user"),
    ],
)
def test_a_command_that_cannot_start_names_the_cause(
    api, sandbox, program, fields, status, code, named
):
    refused = sandbox.command(program, **fields).try_attach()
    assert named in refused.expect_data_error(status, code)["message"]
    refused = api.post(f"{sandbox.path}/exec", {"command": [program]} | fields)
    assert named in refused.expect_error(status, code)["message"]


@pytest.mark.core
def test_a_token_opens_its_own_session_only(api, sandbox):
    command, other = sandbox.command("true"), sandbox.command("true")
    command.try_attach(token=None).expect_data_error(401, "unauthorized")
    command.try_attach(token="dpt_" + "0" * 64).expect_data_error(401, "unauthorized")
    command.try_attach(token=other.token).expect_data_error(403, "forbidden")
    command.try_attach(token=api.token).expect_data_error(400, "invalid_request")
    data_plane = {"origin": api.data_url, "token": command.token}
    for name in ("token", "access_token", "data_plane_token"):
        in_query = api.get(f"{command.events_path}?{name}={command.token}", **data_plane)
        in_query.expect_data_error(400, "invalid_request")
    api.get("/v1/sessions/proc_1/events", **data_plane).expect_data_error(400, "invalid_request")
    unknown = api.get(f"/v1/sessions/proc_{UNUSED_UUID}/events", **data_plane)
    unknown.expect_data_error(404, "not_found")
    api.get("/v1/sandboxes", origin=api.data_url).expect_data_error(404, "not_found")
    api.get(command.process_path).expect_error(404, "not_found")

    protocols = {"Sec-WebSocket-Protocol": f"chat, {command.token}"}
    assert "process_exited" in types(command.attach(token=None, headers=protocols).rest())


@pytest.mark.one_machine
def test_only_hashes_of_tokens_are_stored(api, server, sandbox):
    command = sandbox.command("true")
    command.attach().rest()
    secrets = [token.split("_")[-1] for token in (api.token, command.token)]
    forms = [form for secret in secrets for form in (secret.encode(), bytes.fromhex(secret))]
    stored_hash = hashlib.sha256(command.token.encode()).hexdigest().encode()
    hash_seen = False
    for name, data in written_blocks(server.folder):
        assert not any(form in data for form in forms), f"{name} holds a token"
        hash_seen |= stored_hash in data
    assert hash_seen, "the search missed the database"


@pytest.mark.slow
def test_a_token_expires_but_its_open_stream_does_not(api, sandbox):
    command = sandbox.command("sh", "-c", "sleep 305; echo done")
    stream = command.attach()
    stream.patience += 305
    assert output_of(stream.rest()) == b"done\n"
    command.try_attach().expect_data_error(401, "unauthorized")


@pytest.mark.parametrize(
    "fields",
    [
        {"command": ["true"] + [""] * 4095},
        {"command": ["true", *["x" * 65535] * 3, "x" * 65530]},
        {"env": {f"_k{i}": "" for i in range(256)}},
        {"env": {"K" * 128: "v" * 8192}},
        {"env": sized_map(65536, 8192)},
        {"cwd": None, "env": None, "user": None, "timeout": None, "pty": None},
        *({"timeout": good} for good in ("1.5m", "2h", "1d", "999999999s", "59.000000001s")),
    ],
    ids=brief,
)
def test_command_fields_at_their_limits(api, sandbox, fields):
    created = api.post(f"{sandbox.path}/commands", {"command": ["true"]} | fields, key=True)
    assert Command(sandbox, created.expect(201)).attach().rest()[-2]["exit_code"] == 0


@pytest.mark.parametrize(
    ("fields", "status"),
    [
        ({"command": []}, 400),
        ({"command": ["true"] + [""] * 4096}, 400),
        ({"command": ["true", *["x" * 65535] * 4]}, 400),
        ({"command": ["a\0b"]}, 400),
        ({"command": [1]}, 422),
        *(({"cwd": bad}, 400) for bad in ("", "/" + "a" * 4096, "a\nb", "C:/a", "//a", "\\\\a")),
        *(({"env": {bad: ""}}, 422) for bad in ("", "1A", "A-B", "A=B", "K" * 129)),
        ({"env": {"K": "v" * 8193}}, 422),
        ({"env": {f"K{i}": "" for i in range(257)}}, 422),
        ({"env": sized_map(65537, 8192)}, 422),
        *(({"timeout": bad}, 422) for bad in ("0s", "0.0s", "500ms", "1h30m", "5", 5, "-1s", "s")),
        *(({"timeout": bad}, 422) for bad in ("1234567890s", "1.0000000001s", f"1.{'0' * 22}s")),
        ({"stdin": "yes"}, 422),
        ({"pty": {"cols": 80}}, 422),
        ({"pty": {"cols": 0, "rows": 24}}, 400),
    ],
    ids=brief,
)
def test_bad_command_fields(api, sandbox, fields, status):
    response = api.post(f"{sandbox.path}/commands", {"command": ["true"]} | fields, key=True)
    response.expect_error(status, "invalid_request")


@pytest.mark.slow
def test_streams_are_limited_per_sandbox(new_sandbox):
    command = new_sandbox().command("sleep", "999")
    with contextlib.ExitStack() as streams:
        opened = [streams.enter_context(command.attach()) for _ in range(512)]
        command.try_attach().expect_data_error(429, "rate_limited")
        command.kill()
        assert all(stream.rest()[-2]["exit_code"] == 137 for stream in opened)
    wait_until(lambda: command.try_attach().status == 200, "the streams' places to come free")
