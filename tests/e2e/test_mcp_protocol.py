"""`airlock mcp` spoken to line by line, well and badly. Nothing here has a server."""

import contextlib
import json
import os
import select
import signal
import socket
import threading

import pytest
from test_cli import Cli, finish

from support import guard, wait_until

CURRENT = "2026-07-28"
WITH_HANDSHAKE = ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"]
META = "io.modelcontextprotocol/"
ENVELOPE = {f"{META}protocolVersion": CURRENT, f"{META}clientCapabilities": {}}
LINE_MAX_SIZE = 8 << 20
TOKEN = "e2b_" + "5" * 40


def request(number, method, **params):
    return {"jsonrpc": "2.0", "id": number, "method": method, "params": params}


def tool_call(number, name, /, **arguments):
    return request(number, "tools/call", name=name, arguments=arguments, _meta=ENVELOPE)


def cancellation(number):
    return {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": number}}


class Wire:
    def __init__(self, process):
        self.process = process
        self.unread = b""

    def send(self, message):
        line = message if isinstance(message, bytes) else json.dumps(message).encode()
        self.process.stdin.write(line + b"\n")
        self.process.stdin.flush()

    def receive(self):
        while b"\n" not in self.unread:
            assert select.select([self.process.stdout], [], [], guard())[0], "no answer came"
            piece = os.read(self.process.stdout.fileno(), 1 << 20)
            assert piece, self.process.stderr.read().decode()
            self.unread += piece
        line, _, self.unread = self.unread.partition(b"\n")
        return json.loads(line)

    def ask(self, message):
        self.send(message)
        return self.receive()

    def shake_hands(self, revision):
        hello = request(0, "initialize", protocolVersion=revision, capabilities={}, clientInfo={})
        result = self.ask(hello)["result"]
        self.send({"jsonrpc": "2.0", "method": "notifications/initialized"})
        return result

    def use(self, name, /, **arguments):
        """The structured content of a call that succeeds."""
        result = self.ask(tool_call("use", name, **arguments))["result"]
        assert not result["isError"], result
        return result["structuredContent"]

    def assert_silent(self):
        answer = self.ask(request("last", "ping"))
        assert (answer["id"], "result" in answer) == ("last", True)


@contextlib.contextmanager
def wired(cli, *flags, status=0, env=None):
    """Ends its input afterwards, and expects this exit status. `said` is then its stderr."""
    with cli.start("mcp", *flags, env=env) as process:
        wire = Wire(process)
        yield wire
        wire.said = finish(process, status)[1].decode()


@pytest.fixture
def mute():
    """A port that takes connections and says nothing, and a Cli that takes it for the server."""
    with socket.create_server(("127.0.0.1", 0), backlog=64) as listener:
        cli = Cli("/nonexistent")
        cli.env["AIRLOCK_URL"] = f"http://127.0.0.1:{listener.getsockname()[1]}"
        cli.env["AIRLOCK_TOKEN"] = TOKEN
        cli.listener = listener
        yield cli


@pytest.fixture
def wire(mute):
    """Fails if anything led to a request to the server."""
    with wired(mute) as connected:
        yield connected
        connected.assert_silent()
    assert not select.select([mute.listener], [], [], 0)[0]


def test_each_revision_gets_its_own_fields(wire):
    for revision in WITH_HANDSHAKE:
        hello = wire.shake_hands(revision)
        assert hello.pop("instructions")
        assert hello.pop("serverInfo")["name"] == "airlock"
        assert hello == {"protocolVersion": revision, "capabilities": {"tools": {}}}
        listed = wire.ask(request(1, "tools/list"))["result"]
        fields = {"name", "description", "inputSchema"}
        fields |= {"annotations"} if revision >= "2025-03-26" else set()
        fields |= {"title", "outputSchema"} if revision >= "2025-06-18" else set()
        assert list(listed) == ["tools"]
        assert all(set(tool) == fields for tool in listed["tools"])
    for unknown in (CURRENT, "1999-01-01"):
        assert wire.shake_hands(unknown)["protocolVersion"] == WITH_HANDSHAKE[-1]


def test_the_current_revision_needs_no_handshake(wire):
    assert "initialize first" in wire.ask(request(1, "tools/list"))["error"]["message"]
    found = wire.ask(request(1, "server/discover", _meta=ENVELOPE))["result"]
    assert found["supportedVersions"] == [CURRENT, *reversed(WITH_HANDSHAKE)]
    for result in (found, wire.ask(request(1, "tools/list", _meta=ENVELOPE))["result"]):
        assert (result["resultType"], result["cacheScope"]) == ("complete", "private")
        assert result["ttlMs"] >= 0
        assert result["_meta"][f"{META}serverInfo"]["name"] == "airlock"

    later = ENVELOPE | {f"{META}protocolVersion": "2099-01-01"}
    error = wire.ask(request(1, "tools/list", _meta=later))["error"]
    assert error["code"] == -32022
    assert error["data"] == {"supported": found["supportedVersions"], "requested": "2099-01-01"}
    partial = {f"{META}protocolVersion": CURRENT}
    assert wire.ask(request(1, "tools/list", _meta=partial))["error"]["code"] == -32602


def test_the_instructions_tell_the_policy(mute):
    def instructions(*flags):
        with wired(mute, *flags) as wire:
            return wire.shake_hands(WITH_HANDSHAKE[-1])["instructions"]

    assert "may reach no host" in instructions()
    told = instructions("--allow", "*.a.test", "--deny", "x.a.test", "--secret", "KEY@b.test")
    assert "only: *.a.test, b.test. It is denied: x.a.test. Secrets: KEY for b.test." in told
    assert "public internet" in instructions("--allow", "*")
    assert "Call list_sandboxes" in instructions("--sandbox", "dev")


def test_lines_as_they_are_really_written(wire):
    ping = json.dumps(request(1, "ping")).encode()
    assert wire.ask(b"\xef\xbb\xbf\r\n\n \t\r\n\xef\xbb\xbf " + ping + b"\r")["result"] == {}
    assert wire.ask(ping.ljust(LINE_MAX_SIZE))["result"] == {}
    assert "at most" in wire.ask(ping.ljust(LINE_MAX_SIZE + 1))["error"]["message"]


def test_a_last_line_without_its_end_is_answered(mute):
    out, _ = mute.run("mcp", data=json.dumps(request(1, "ping")).encode())
    assert json.loads(out) == {"jsonrpc": "2.0", "id": 1, "result": {}}


def test_bad_messages_are_answered_with_their_id_if_they_have_one(wire):
    start = b'{"jsonrpc":"2.0","id":7,'
    wire.shake_hands("2025-11-25")
    for message, number, code in [
        (b"{", None, -32700),
        (b"\0\xff", None, -32700),
        (b"[" * 100_000, None, -32700),
        (start + b'"method":"ping","method":"tools/list"}', 7, -32700),
        (start + b'"method":"ping","params":{"a":"\\ud83d"}}', 7, -32700),
        (start + b'"method":"ping","params":{"a":"\xff"}}', 7, -32700),
        (b"5", None, -32600),
        ([request(7, "ping")], None, -32600),
        ({"id": 7, "method": "ping"}, 7, -32600),
        (request(7, "ping\0"), 7, -32600),
        (request(7, 5), 7, -32600),
        *[(request(odd, "ping"), None, -32600) for odd in (None, 1.5, True, [], {}, "x" * 257)],
        (request(7, "ping") | {"params": [1]}, 7, -32602),
        (request(7, "initialize"), 7, -32602),
        (request(7, "resources/list"), 7, -32601),
        (request(7, "tools/list", cursor="x"), 7, -32602),
        (request(7, "tools/call"), 7, -32602),
        (request(7, "tools/call", name="allow_host"), 7, -32602),
        (request(7, "tools/call", name="fork", arguments="{}"), 7, -32602),
    ]:
        answer = wire.ask(message)
        assert (answer.get("id"), answer["error"]["code"]) == (number, code), message
    wire.shake_hands("2025-06-18")
    assert wire.ask(b"{")["id"] is None

    for odd in (0, -1, 2**63 - 1, "", "1", "\0\n\u2028😀"):
        assert wire.ask(request(odd, "ping"))["id"] == odd
    wire.send({"jsonrpc": "2.0", "method": "tools/call", "params": {"name": "fork"}})
    wire.send({"jsonrpc": "2.0", "id": 1, "error": {"code": 1, "message": "unasked"}})
    wire.send(cancellation(None))
    wire.send(cancellation(99))


def test_batches_belong_to_one_revision(wire):
    wire.shake_hands("2025-03-26")
    hello = request(3, "initialize", protocolVersion=CURRENT)
    answers = wire.ask([request(1, "ping"), cancellation(9), [], hello])
    assert [(item["id"], "result" in item) for item in answers] == [
        (1, True),
        (None, False),
        (3, False),
    ]
    for batch in ([], [request(1, "ping")] * 65):
        assert wire.ask(batch)["error"]["code"] == -32600
    wire.send([cancellation(9)])


def test_wrong_arguments_are_errors_of_the_tool(wire):
    def complaint(name, **arguments):
        result = wire.ask(tool_call(1, name, **arguments))["result"]
        assert result["isError"]
        return result["content"][0]["text"]

    for tool in wire.ask(request(1, "tools/list", _meta=ENVELOPE))["result"]["tools"]:
        assert "no argument 'network_policy'" in complaint(tool["name"], network_policy={})
    assert "needs the argument 'command'" in complaint("run_command", command=None)
    assert "must be a string" in complaint("run_command", command=["ls"])
    assert "must not be empty" in complaint("run_command", command="")
    assert "NUL" in complaint("read_file", path="/tmp/a\0b")
    assert "'env.A' must be a string" in complaint("run_command", command="ls", env={"A": 1})
    assert "true or false" in complaint("run_command", command="ls", background="yes")
    assert "at most 1048576" in complaint("run_command", command="ls", stdin="x" * (2**20 + 1))
    assert '["text","base64"]' in complaint("write_file", path="a", content="", encoding="hex")
    for length in (0, 1.5, 1e300, "5", 2**20 + 1):
        assert "integer from 1 to" in complaint("read_file", path="a", length=length)


def test_calls_under_way_are_limited_and_report_progress(mute):
    with wired(mute, "--sandbox", "dev") as wire:
        for number in range(16):
            wire.send(tool_call(number, "list_sandboxes"))
        assert "the limit" in wire.ask(tool_call(16, "fork"))["result"]["content"][0]["text"]
        assert wire.ask(tool_call(3, "fork"))["error"]["code"] == -32600
        wire.assert_silent()
    with wired(mute, "--sandbox", "dev") as wire:
        call = tool_call(1, "list_sandboxes")
        call["params"]["_meta"] = ENVELOPE | {"progressToken": "mine"}
        first = wire.ask(call)["params"]
        assert (first["progressToken"], first["message"]) == ("mine", "starting the sandbox")
        assert first["progress"] > 0


def test_without_a_server_a_call_says_so_and_shows_no_token(mute):
    def complaint(*flags):
        with wired(mute, *flags) as wire:
            result = wire.ask(tool_call(1, "list_sandboxes"))["result"]
        assert result["isError"]
        assert TOKEN not in f"{result}{wire.said}"
        return result["content"][0]["text"]

    assert "own token" in complaint("-e", f"OTHER=Bearer {TOKEN}")
    mute.listener.close()
    assert "cannot reach" in complaint("--sandbox", "dev")


def test_a_server_is_started_without_a_prompt_and_apart_from_the_streams(tmp_path):
    sudo = tmp_path / "sudo"
    sudo.write_text('#!/bin/sh\necho "sudo $1, with input [$(cat)]"; exit 1\n')
    sudo.chmod(0o755)
    cli = Cli(tmp_path / "state")
    cli.env["PATH"] = f"{tmp_path}:{cli.env['PATH']}"
    # In a user namespace with no mapping, it is not root.
    cli.prefix = ["unshare", "--user"]
    with wired(cli) as wire:
        text = wire.ask(tool_call(1, "list_sandboxes"))["result"]["content"][0]["text"]
    assert "'airlock run -- true' in a terminal" in text
    assert "sudo -n, with input []" in wire.said


@pytest.mark.parametrize(
    "end",
    [
        "reads again",
        "closes our output",
        "signals",
        pytest.param("hangs up", marks=pytest.mark.slow),
    ],
)
def test_a_client_that_stops_reading(mute, end):
    """Its requests would make 60 MB of answers. They must wait in the pipe, not in memory."""
    count = 5000
    line = json.dumps(request(1, "tools/list", _meta=ENVELOPE)).encode() + b"\n"
    with mute.start("mcp") as process:
        os.set_blocking(process.stdin.fileno(), False)
        sent = 0
        while sent < count and select.select([], [process.stdin], [], 0.3)[1]:
            sent += os.write(process.stdin.fileno(), line) == len(line)
        assert sent < count
        if end == "reads again":
            lines = []
            reader = threading.Thread(target=lambda: lines.extend(process.stdout))
            reader.start()
            process.stdin.close()
            reader.join(guard())
            assert (len(lines), len(set(lines))) == (sent, 1)
        elif end == "signals":
            process.terminate()
        else:
            (process.stdin if end == "hangs up" else process.stdout).close()
        wait_until(lambda: process.poll() is not None, "it to end")
        assert process.stderr.read() == b""
        assert process.returncode == (128 + signal.SIGTERM if end == "signals" else 0)


def test_wrong_usage(mute):
    for flags in (("--allow", "a.test"), ("--memory", "1g"), ("-t", "web"), ("--from", "old")):
        assert "as it is" in mute.complaint("mcp", "--sandbox", "dev", *flags, status=2)
    assert "carries the protocol" in mute.complaint("mcp", "--policy", "-", status=2)
    assert "--secret takes" in mute.complaint("mcp", "--secret", "KEY", status=1)
