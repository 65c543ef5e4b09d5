"""The records of sessions, terminals, watches and revocation."""

import base64

import pytest
from test_websocket import close_code, open_socket, output, send, send_input, until

from support import Command, new_key

KINDS = {
    "process": ("proc_", {"command": ["true"]}),
    "terminal": ("term_", {}),
    "file-watch": ("watch_", {"path": "/tmp"}),
    "port": ("port_", {"port": 80, "protocol": "http"}),
    "protocol": ("proto_", {"port": 9222, "protocol": "cdp"}),
}


def test_sessions_of_every_kind_are_listed_newest_first(api, sandbox, new_sandbox):
    own = new_sandbox()
    made = [own.session(kind, **fields) for kind, (_, fields) in KINDS.items()]
    for session, (name, (prefix, fields)) in zip(made, KINDS.items(), strict=True):
        kind, shown = name.replace("-", "_"), session.json
        assert session.id.startswith(prefix)
        assert (shown["kind"], shown["scopes"]) == (kind, [f"{kind}:connect"])
        assert (shown["state"], shown["reconnect_count"]) == ("pending", 0)
        for field in ("port", "protocol", "path"):
            assert shown[f"target_{field}"] == fields.get(field)
        assert bool(shown["attach"]["events_url"]) == (kind in ("process", "file_watch"))
        assert session.get() == shown | {"attach": None}
        assert api.items(f"{own.path}/sessions?kind={kind}") == [session.get()]
    assert api.items(f"{own.path}/sessions", limit=2) == [each.get() for each in reversed(made)]

    api.get(f"{own.path}/sessions?kind=shell").expect_error(400, "invalid_request")
    api.get(f"{own.path}/sessions/{own.id}").expect_error(400, "invalid_request")
    api.delete(f"{sandbox.path}/sessions/{made[0].id}").expect_error(404, "not_found")
    own.delete()
    api.get(f"{own.path}/sessions").expect_error(404, "not_found")


@pytest.mark.parametrize(
    ("kind", "body", "status"),
    [
        ("process", {}, 422),
        ("terminal", {"size": {"cols": 0, "rows": 24}}, 400),
        ("terminal", {"size": {"cols": 80}}, 422),
        ("file-watch", {}, 422),
        ("file-watch", {"path": "C:/x"}, 400),
        ("port", {"port": 65536, "protocol": "tcp"}, 400),
        ("port", {"port": 80, "protocol": "cdp"}, 422),
        ("protocol", {"port": 80}, 422),
    ],
)
def test_a_bad_request_makes_no_session(api, sandbox, kind, body, status):
    answer = api.post(f"{sandbox.path}/{kind}-sessions", body, key=True)
    answer.expect_error(status, "invalid_request")


def type_until(socket, keys, wanted):
    send_input(socket, 0, keys)
    seen = b""
    while wanted not in seen:
        seen += output(until(socket, "stdout"))


@pytest.mark.core
def test_a_terminal_is_a_shell_that_outlasts_its_socket(sandbox):
    terminal = sandbox.session("terminal", size={"cols": 100, "rows": 30}, env={"WORD": "kept"})
    terminal.try_attach().expect_data_error(400, "invalid_request")
    with open_socket(terminal) as socket:
        type_until(socket, b"stty size; copy=$WORD\n", b"30 100")
        send(socket, "close")
        until(socket, "closed")
    with open_socket(terminal) as socket:
        send(socket, "resize", cols=50, rows=20)
        type_until(socket, b"echo $copy $(stty size)\n", b"kept 20 50")
        send_input(socket, 1, b"exit 7\n")
        assert until(socket, "process_exited")[-1]["exit_code"] == 7
        until(socket, "closed")
    shown = terminal.get()
    assert (shown["state"], shown["reconnect_count"]) == ("closed", 1)
    assert shown["last_reconnect_reason"] == "client_reconnected"


@pytest.mark.core
def test_a_revocation_ends_the_streams_and_the_token_but_not_the_process(api, sandbox):
    key, body = new_key(), {"command": ["sh", "-c", "while :; do echo busy; sleep 0.1; done"]}
    path = f"{sandbox.path}/process-sessions"
    session = api.post(path, body, key=key).expect(201)
    command, bystander = Command(sandbox, session), sandbox.command("cat", stdin=True)
    with (
        open_socket(command) as socket,
        command.attach() as stream,
        open_socket(bystander) as other,
    ):
        stream.until("stdout")
        assert command.revoke()["state"] == "revoked"
        assert stream.until("closed")[-1]["reason"] == "revoked"
        assert until(socket, "closed")[-1]["reason"] == "revoked"
        assert close_code(socket) == 1000
        send(other, "close_stdin")
        assert until(other, "closed")[-1]["reason"] == "backend_closed"
    assert command.revoke() == command.get()
    command.try_attach().expect_data_error(401, "unauthorized")
    assert api.post(path, body, key=key).details["reason"] == "session_ended"
    assert "exit_code" not in command.process()
    command.kill()


def file_events_until(events, path, kind):
    seen = []
    for event in events:
        seen.append(event)
        if (event.get("path"), event.get("kind")) == (path, kind):
            return seen
    raise AssertionError(seen)


@pytest.mark.core
def test_a_watch_numbers_its_events_and_never_replays(sandbox):
    folder = sandbox.sh("cd $(mktemp -d); mkdir sub; pwd")
    watch = sandbox.session("file-watch", path=folder, recursive=True)
    with watch.attach() as stream:
        assert next(stream).id is None
        sandbox.sh("echo x > 'sub/é 1'; chmod 600 sub/é*; mv sub/é* b; rm b", cwd=folder)
        events = file_events_until(stream, f"{folder}/b", "removed")
    assert [event.id for event in events] == list(range(1, len(events) + 1))
    assert all(event["seq"] == event.id for event in events)
    kinds = {event["kind"] for event in events if event["path"] == f"{folder}/sub/é 1"}
    assert kinds == {"created", "modified", "chmod", "renamed"}

    with watch.attach(last_event_id=41) as stream:
        resync = stream.until("resync_required")[-1]
        assert (resync.id, resync["reason"]) == (42, "cursor_replay_unavailable")
        watch.revoke()
        assert [(event.id, event["reason"]) for event in stream] == [(43, "revoked")]
    missing = sandbox.session("file-watch", path=f"{folder}/none")
    assert "none" in missing.try_attach().expect_data_error(404, "not_found")["message"]


def test_a_watch_on_a_websocket_starts_again_after_a_rollback(new_sandbox, sweep):
    sandbox = new_sandbox()
    snapshot = sandbox.checkpoint()
    watch = sandbox.session("file-watch", path="~")
    with open_socket(watch) as socket:
        until(socket, "attached")
        with open_socket(watch) as second:
            assert until(second, "error")[-1]["code"] == "session_already_attached"
        send_input(socket, 1, b"x")
        assert until(socket, "error")[-1]["code"] == "input_not_supported"
        sandbox.rollback(snapshot)
        *_, reconnected, resync = until(socket, "resync_required")
        assert reconnected["type"] == "backend_reconnected"
        assert resync["reason"] == "file_watch_restarted"
        sandbox.sh("mkdir new")
        assert until(socket, "file_event")[-1]["path"] == "/home/user/new"
        sandbox.delete()
        assert until(socket, "closed")[-1]["reason"] == "revoked"


def test_kept_output_is_read_in_batches_without_a_session(api, sandbox):
    ran = sandbox.exec("sh", "-c", "head -c 600000 /dev/zero; echo done >&2; exit 3")
    path, after, batches = f"{sandbox.path}/processes/{ran.json['process_id']}/output", 0, []
    while not batches or after < batches[-1]["last_seq"]:
        batches.append(api.get(f"{path}?after={after}").expect(200))
        after = batches[-1]["next_after"]
    assert len(batches) == 3
    assert not any(batch["dropped"] for batch in batches)
    assert batches[0]["process"]["exit_code"] == 3
    kept = {"stdout": b"", "stderr": b""}
    for chunk in (chunk for batch in batches for chunk in batch["chunks"]):
        kept[chunk["stream"]] += base64.b64decode(chunk["data_base64"])
    assert kept == {"stdout": bytes(600000), "stderr": b"done\n"}
    assert api.get(f"{path}?after={after + 1}").expect(200) == batches[0]
    api.get(f"{path}?after=-1").expect_error(400, "invalid_request")
    api.get(f"{sandbox.path}/processes/none/output").expect_error(404, "not_found")
