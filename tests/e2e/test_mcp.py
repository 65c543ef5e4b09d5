"""`airlock mcp` with real sandboxes, driven by the protocol's official client or line by line."""

import base64
import contextlib
import random
import signal

import pytest
from test_cli import Cli
from test_mcp_protocol import cancellation, request, tool_call, wired

from support import AIRLOCK, Sandbox, Server, guard, new_key, wait_until
from support.meddler import Meddler

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="  # noqa: E501
CURL = "curl -sS --fail --cacert /etc/airlock/root.crt --capath /nonexistent"


class Agent:
    """The official client, in blocking form. It checks each outcome against the tool's schema."""

    def __init__(self, portal, client):
        self.portal, self.client = portal, client
        self.called = set()

    def result(self, tool, /, progress=None, **arguments):
        self.called.add(tool)
        return self.portal.call(self.client.call_tool, tool, arguments, guard(180), progress)

    def __call__(self, tool, /, **arguments):
        result = self.result(tool, **arguments)
        assert not result.is_error, result.content
        return result.structured_content

    def complaint(self, tool, /, **arguments):
        result = self.result(tool, **arguments)
        assert result.is_error, result
        return result.content[0].text

    def sh(self, command, **arguments):
        outcome = self("run_command", command=command, **arguments)
        assert outcome["exit_code"] == 0, outcome
        return outcome["stdout"].strip()


@pytest.fixture
def connect(tmp_path):
    # Imported late, as that takes a second.
    from anyio.from_thread import start_blocking_portal
    from mcp import Client, StdioServerParameters, stdio_client

    @contextlib.contextmanager
    def connected(server, *flags, mode="auto"):
        env = {name: server.env[name] for name in ("AIRLOCK_URL", "AIRLOCK_TOKEN")}
        program = StdioServerParameters(command=str(AIRLOCK), args=["mcp", *flags], env=env)
        with (tmp_path / "stderr").open("w+") as log, start_blocking_portal() as portal:
            client = Client(stdio_client(program, log), mode=mode)
            # The client would wrap a failed assertion in groups of exceptions.
            stack = contextlib.ExitStack()
            try:
                yield Agent(portal, stack.enter_context(portal.wrap_async_context_manager(client)))
            finally:
                stack.close()
            said = (tmp_path / "stderr").read_text()
            assert "Sanitizer" not in said and "runtime error" not in said, said
            assert env["AIRLOCK_TOKEN"] not in said

    return connected


@pytest.fixture
def cli(server):
    cli = Cli("/nonexistent")
    cli.env |= {name: server.env[name] for name in ("AIRLOCK_URL", "AIRLOCK_TOKEN")}
    return cli


def holdings(api):
    return {item["id"] for path in ("sandboxes", "snapshots") for item in api.items(f"/v1/{path}")}


def made_by_mcp(api):
    """Oldest first."""
    return [Sandbox(api, item["id"]) for item in api.sandboxes()[::-1] if "mcp" in item["metadata"]]


def is_running(sandbox, pattern):
    return sandbox.exec("pgrep", "-f", pattern).exit_code == 0


@pytest.mark.parametrize("mode", ["auto", pytest.param("legacy", marks=pytest.mark.slow)])
def test_the_official_client_drives_every_tool(connect, server, api, sweep, mode):
    before = holdings(api)
    with connect(server, "-e", "GIVEN=by the person", mode=mode) as agent:
        assert agent.client.protocol_version == ("2026-07-28" if mode == "auto" else "2025-11-25")
        listed = agent.portal.call(agent.client.list_tools).tools
        assert holdings(api) == before

        path = "work/a b?&#%2e.txt"
        written = agent("write_file", path=path, content="grüß\r\n")
        assert (written["path"], written["bytes_written"]) == (f"/home/user/{path}", 8)
        script = r'cat - a*; echo "$GIVEN, $MORE"; printf "\377!" >&2; [[ $PWD ]] && exit 3'
        ran = agent("run_command", command=script, cwd="work", env={"MORE": "x"}, stdin="in\0")
        assert (ran["stdout"], ran["stderr"]) == ("in\0grüß\r\nby the person, x\n", "\ufffd!")
        assert (ran["status"], ran["exit_code"]) == ("exited", 3)
        agent("write_file", path="work/dot.png", content=PIXEL, encoding="base64")
        image = agent.result("read_file", path="work/dot.png").content[1]
        assert (image.type, image.mime_type, image.data) == ("image", "image/png", PIXEL)
        assert agent("list_folder", path="work")["entries"] == [
            {"name": "a b?&#%2e.txt", "type": "file", "size": 8},
            {"name": "dot.png", "type": "file", "size": 70},
        ]

        waiter = "mkfifo pipe; echo ready; while :; do cat pipe; done"
        started = agent("run_command", command=waiter, background=True)
        process, heard = started["process"], [started["stdout"]]

        def has_said(text):
            heard.append(agent("read_output", process=process)["stdout"])
            return "".join(heard) == text

        wait_until(lambda: has_said("ready\n"), "its first line")
        agent.sh("echo hello >pipe")
        wait_until(lambda: has_said("ready\nhello\n"), "its second line")

        assert agent("checkpoint", name="clean") == {"checkpoint": "clean", "sandbox": "main"}
        agent("write_file", path=path, content="later", append=True)
        fork = agent("fork")["sandbox"]
        agent("rollback", checkpoint="clean")
        assert agent("read_file", path=path)["content"] == "grüß\r\n"
        assert agent("read_file", path=path, sandbox=fork)["content"] == "grüß\r\nlater"
        assert agent("stop_process", process=process, sandbox=fork)["exit_code"] == 137
        assert agent("read_output", process=process)["status"] == "running"

        state = agent("list_sandboxes")
        assert state["sandboxes"] == [
            {"name": "main", "state": "running"},
            {"name": fork, "state": "running", "forked_from": "main"},
        ]
        assert state["checkpoints"] == [{"name": "clean", "sandbox": "main"}]
        assert state["processes"] == [{"name": process, "sandbox": "main", "command": waiter}]
        assert len(holdings(api) - before) == 3
        agent("delete_checkpoint", checkpoint="clean")
        agent("delete_fork", sandbox=fork)
        assert len(holdings(api) - before) == 1
        assert agent.called == {tool.name for tool in listed}
    wait_until(lambda: holdings(api) == before, "the first sandbox to go")


def test_commands_and_files_at_their_limits(connect, server, new_sandbox):
    with connect(server, "--sandbox", new_sandbox().id, "--workdir", "/var/tmp") as agent:
        text = "x" + "€" * 100_000 + "end"
        long = agent("run_command", command="cat; pwd >&2", stdin=text)
        head, gap, tail = long["stdout"].split("\n")
        assert text.startswith(head) and text.endswith(tail) and long["stderr"] == "/var/tmp\n"
        assert long["omitted_bytes"] == len(text.encode()) - len((head + tail).encode())
        assert gap == f"[... {long['omitted_bytes']} bytes left out ...]"
        assert 24_000 < len((head + tail).encode()) <= 24 << 10
        assert agent.sh("echo unread", stdin=text) == "unread"
        late = agent("run_command", command="sleep 600", timeout_seconds=1)
        assert (late["status"], late["exit_code"]) == ("timed_out", 124)
        assert "timeout_seconds" in late["note"]
        assert "Make the folder" in agent.complaint("run_command", command=":", cwd="/nope")

        assert agent("write_file", path="text", content=text)["path"] == "/var/tmp/text"
        parts = [{"next_offset": 0, "content": ""}]
        while "next_offset" in parts[-1]:
            offset = parts[-1]["next_offset"]
            parts.append(agent("read_file", path="text", offset=offset, length=110_000))
        assert "".join(part["content"] for part in parts) == text
        inside = agent("read_file", path="text", offset=2, length=6)
        assert (inside["offset"], inside["content"], inside["size"]) == (4, "€", 300_004)
        data = random.Random(1).randbytes(200)
        lines = base64.encodebytes(data).decode().rstrip("=\n")
        agent("write_file", path="data", content=lines, encoding="base64")
        assert base64.b64decode(agent("read_file", path="data")["content"]) == data
        assert "\ufffd" in agent("read_file", path="data", encoding="text")["content"]
        assert "base64" in agent.complaint("write_file", path="a", content="*", encoding="base64")
        assert "list_folder" in agent.complaint("read_file", path=str(AIRLOCK))
        assert "list_folder" in agent.complaint("read_file", path="/etc")
        assert "sudo" in agent.complaint("write_file", path="/etc/new", content="")
        many = agent("list_folder", path="/usr/include", depth=2)
        assert len(many["entries"]) == 500 and many["omitted_entries"] > 0


def test_the_model_can_name_only_its_own(connect, server, api, sandbox, new_sandbox, sweep):
    mine = new_sandbox(name=new_key())
    persons = mine.checkpoint(name="persons")
    before = holdings(api)
    flags = ("--sandbox", mine.get()["name"], "--max-sandboxes", "2", "--max-checkpoints", "1")
    with connect(server, *flags) as agent:
        for other in (sandbox.id, sandbox.id[:12], "shared", mine.id, "", f"../{sandbox.id}"):
            for tool in ("list_folder", "fork", "delete_fork"):
                assert "no sandbox named" in agent.complaint(tool, sandbox=other)
        for other in (persons, "persons", "main"):
            for tool in ("rollback", "delete_checkpoint"):
                assert "no checkpoint named" in agent.complaint(tool, checkpoint=other)
        assert "no background command" in agent.complaint("stop_process", process="../..")
        assert "cannot be deleted" in agent.complaint("delete_fork", sandbox="MAIN")
        assert "only letters" in agent.complaint("fork", name="a/b")
        assert "already" in agent.complaint("fork", name="Main")

        agent("fork", name="copy")
        assert "--max-sandboxes" in agent.complaint("fork")
        saved = agent("checkpoint", sandbox="copy")["checkpoint"]
        assert "--max-checkpoints" in agent.complaint("checkpoint")
        assert 'pass sandbox "copy"' in agent.complaint("rollback", checkpoint=saved)
        (copy,) = made_by_mcp(api)
        assert copy.get()["auto_lifecycle"]["stages"][-1]["action"] == "delete"

        copy.pause()
        assert "Only the person" in agent.complaint("delete_fork", sandbox="copy")
        assert "Only the person" in agent.complaint("delete_checkpoint", checkpoint=saved)
        assert (copy.state, len(copy.snapshots())) == ("paused", 1)
        mine.pause()
        assert "Only the person" in agent.complaint("list_folder")
    wait_until(lambda: holdings(api) == before, "the fork and its checkpoint to go")
    assert mine.state == "paused"


def test_the_policy_is_the_persons_alone(connect, lab, world, tmp_path):
    secret = lab.secret()
    flags = ("--allow", "cdn.test", "--secret", f"{secret.name}@api.test")
    with connect(lab.server, *flags) as agent:

        def refused(host, **arguments):
            outcome = agent("run_command", command=f"{CURL} https://{host}/", **arguments)
            assert bool(outcome["exit_code"]) == ("Only the person" in outcome.get("note", ""))
            assert outcome.get("refused_hosts") == (
                [f"{host}:443"] if outcome["exit_code"] else None
            )
            return bool(outcome["exit_code"])

        assert f"{secret.name} for api.test" in agent.client.instructions
        assert agent.sh(f"{CURL} -o page https://api.test/; echo ${secret.name}") == (
            "airlock-placeholder"
        )
        assert world.requests_to("api.test")[0].header("authorization") == f"Bearer {secret.value}"
        assert refused("git.test")

        agent("checkpoint", name="wide")
        agent("fork", name="early")
        first, early = made_by_mcp(lab.api)
        assert not refused("cdn.test", sandbox="early")
        lab.cli("net", "deny", first.id, "cdn.test")
        agent("rollback", checkpoint="wide")
        assert early.get()["network_policy"] == first.get()["network_policy"]
        agent("fork", name="late", sandbox="early")
        assert [refused("cdn.test", sandbox=name) for name in ("main", "late")] == [True, True]
        assert "denied: cdn.test" in agent("list_sandboxes")["network"]
        assert (len(world.requests_to("cdn.test")), world.connections_to("git.test")) == (1, [])

        # Following the first sandbox would undo what the person has denied to this fork alone.
        lab.cli("net", "deny", early.id, "api.test")
        narrowed = early.get()["network_policy"]
        lab.cli("net", "allow", first.id, "pip.test")
        assert "cannot be used" in agent.complaint("fork", sandbox="early")
        assert (early.get()["network_policy"], early.state) == (narrowed, "paused")
        assert (tmp_path / "stderr").read_text().count(f"{early.id} lacks the network policy") == 1

        first.delete()
        assert "restart" in agent.complaint("run_command", command=":", sandbox="late")
    wait_until(lambda: not made_by_mcp(lab.api), "the forks to go")


def test_a_cancellation_kills_the_command_and_so_does_the_end(cli, sandbox):
    with wired(cli, "--sandbox", sandbox.id) as wire:
        for number, script in ((1, "setsid sleep 6001 & sleep 6001"), (2, "sleep 6002")):
            wire.send(tool_call(number, "run_command", command=script, timeout_seconds=6000))
        wait_until(lambda: all(is_running(sandbox, f"^sleep 600{n}") for n in "12"), "both")
        wire.send(cancellation("2"))
        wire.send(cancellation(1))
        wait_until(lambda: not is_running(sandbox, "sleep 6001"), "the first to be killed")
        assert is_running(sandbox, "sleep 6002")

        wire.shake_hands("2025-03-26")
        echo = request(3, "tools/call", name="run_command", arguments={"command": "echo hi"})
        ping, echoed = wire.ask([echo, request(4, "ping")])
        text = {"type": "text", "text": "hi\n[exit code 0]"}
        assert (ping["id"], echoed["result"]) == (4, {"content": [text], "isError": False})
        wire.assert_silent()
    wait_until(lambda: not is_running(sandbox, "sleep 6002"), "the second to be killed")


@pytest.mark.parametrize(
    "number", [signal.SIGKILL, pytest.param(signal.SIGTERM, marks=pytest.mark.slow)]
)
def test_a_signal_leaves_nothing_even_in_the_middle_of_a_fork(cli, api, sweep, number):
    before = holdings(api)
    with wired(cli, status=-number if number == signal.SIGKILL else 128 + number) as wire:
        wire.use("checkpoint")
        wire.send(tool_call(1, "fork"))
        wait_until(lambda: len(made_by_mcp(api)) == 2, "the fork to begin")
        wire.process.send_signal(number)
        wire.process.wait(guard())
    assert number == signal.SIGKILL or holdings(api) == before
    wait_until(lambda: holdings(api) == before, "the janitor")


@pytest.mark.slow
def test_keep_and_a_start_from_what_was_kept(cli, api, sweep):
    with wired(cli, "--keep") as wire:
        wire.use("write_file", path="mark", content="kept")
        wire.use("checkpoint", name="saved")
    (kept,) = made_by_mcp(api)
    (saved,) = kept.snapshots()
    assert f"kept {saved['id']}, which the model called saved" in wire.said
    assert [stage["action"] for stage in kept.get()["auto_lifecycle"]["stages"]] == ["suspend"]
    with wired(cli, "--from", saved["id"], "--user", "root") as wire:
        assert wire.use("run_command", command="id -u; cat ~user/mark")["stdout"] == "0\nkept"
    assert ([item.id for item in made_by_mcp(api)], kept.snapshots()) == ([kept.id], [saved])


@pytest.mark.slow
def test_a_sandbox_comes_back_from_idleness_and_from_a_stop(connect, server, api, sweep):
    with connect(server, "--idle-timeout", "5") as agent:
        agent.sh("echo kept >mark; sudo rm /bin/bash")
        (first,) = made_by_mcp(api)
        wait_until(lambda: first.state == "suspended", "it to idle")
        assert agent.sh("cat mark; echo $0") == "kept\n/bin/sh"
        first.act("stop")
        again = agent("read_file", path="mark")
        assert again["content"] == "kept\n" and "booted again" in again["note"]


@pytest.mark.slow
@pytest.mark.parametrize("flags", [(), ("--idle-timeout", "1h")])
def test_a_call_under_way_does_not_undo_a_pause(cli, api, sweep, flags):
    with wired(cli, *flags) as wire:
        process = wire.use("run_command", command="sleep 6000", background=True)["process"]
        (first,) = made_by_mcp(api)
        call = tool_call(1, "read_output", process=process, wait_seconds=600)
        call["params"]["_meta"] = call["params"]["_meta"] | {"progressToken": 1}
        wire.send(call)
        while wire.receive()["params"]["message"] != "waiting for the command":
            continue
        first.pause()
        while "id" not in (answer := wire.receive()):
            assert first.state == "paused"
        assert answer["result"]["isError"] and first.state == "paused"


@pytest.mark.slow
def test_what_was_made_is_found_again_after_a_proxy_lost_the_answer(cli, api, new_sandbox, sweep):
    mine, losing = new_sandbox(), set()

    def lose(asked, answer):
        for action in [action for action in losing if action in asked]:
            losing.remove(action)
            return b"HTTP/1.1 504 Gateway Timeout\r\nContent-Length: 0\r\n\r\n", True
        return answer, False

    with (
        Meddler(api.url, lose) as proxy,
        wired(cli, "--sandbox", mine.id, env={"AIRLOCK_URL": proxy.url}) as wire,
    ):
        for tool in ("checkpoint", "fork"):
            losing.add(f":{tool} ".encode())
            failed = wire.ask(tool_call(1, tool, name="lost"))["result"]
            assert "may or may not" in failed["content"][0]["text"]
        wait_until(lambda: [item.state for item in made_by_mcp(api)] == ["running"], "the fork")
        cli.run("net", "deny", mine.id, "cdn.test")
        listed = wire.use("list_sandboxes")
        assert [item["name"] for item in listed["sandboxes"]] == ["main", "lost"]
        assert listed["checkpoints"] == [{"name": "lost", "sandbox": "main"}]
        assert "fork lost" in listed["note"]
        (fork,) = made_by_mcp(api)
        assert fork.get()["network_policy"] == mine.get()["network_policy"]
        assert fork.get()["auto_lifecycle"]["stages"][-1]["action"] == "delete"
    assert (made_by_mcp(api), mine.snapshots()) == ([], [])


def test_a_background_command_outlasts_its_connection(cli, api, sandbox):
    cli.env["SPACE_API_URL"] = api.url
    with (
        Meddler(api.data_url, lambda _, answer: (answer, b"process_started" in answer)) as proxy,
        wired(cli, "--sandbox", sandbox.id, env={"SPACE_DATA_PLANE_URL": proxy.url}) as wire,
    ):
        process = wire.use("run_command", command="sleep 6004", background=True)["process"]
        assert proxy.cuts == 1
        assert wire.use("read_output", process=process)["status"] == "running"
        assert wire.use("stop_process", process=process)["exit_code"] == 137


@pytest.mark.slow
def test_long_and_loud_commands(connect, server, api, sweep):
    reports = []

    async def note(progress, _total, message):
        reports.append((progress, message))

    with connect(server) as agent:
        agent.result("run_command", command="sleep 3", progress=note)
        seconds = [progress for progress, _ in reports]
        assert seconds == sorted(set(seconds)) and reports[-1][1] == "running the command"
        assert agent("run_command", command="yes", timeout_seconds=2)["status"] == "timed_out"

        loud = "until [ -e go ]; do sleep 0.2; done; seq 400000; touch done"
        process = agent("run_command", command=loud, background=True)["process"]
        agent.sh("touch go; until [ -e done ]; do sleep 0.2; done")
        rest = agent("read_output", process=process, wait_seconds=600)
        assert rest["stdout"].endswith("\n400000\n") and rest["exit_code"] == 0
        assert "was lost" in rest["note"]

        agent("checkpoint", name="calm")
        process = agent("run_command", command="sleep 600", background=True)["process"]
        waiting = agent.portal.start_task_soon(
            agent.client.call_tool, "run_command", {"command": "sleep 6003"}
        )
        wait_until(lambda: is_running(made_by_mcp(api)[0], "^sleep 6003"), "its start")
        agent("rollback", checkpoint="calm")
        assert "rollback" in waiting.result(guard()).content[0].text
        assert "rollback" in agent.complaint("read_output", process=process)

        big = base64.b64decode(PIXEL).ljust(3 << 20, b"\0")
        agent("write_file", path="big", content=base64.b64encode(big).decode(), encoding="base64")
        assert base64.b64decode(agent.result("read_file", path="big").content[1].data) == big
        agent("write_file", path="big", content="x", append=True)
        assert "smaller copy" in agent.complaint("read_file", path="big")


@pytest.mark.slow
def test_a_failed_create_leaves_nothing_and_is_tried_again(cli, api, sweep):
    name, before = f"late-{new_key()[:8]}", holdings(api)
    with wired(cli, "-t", name) as wire:
        assert name in wire.ask(tool_call(1, "list_folder"))["result"]["content"][0]["text"]
        assert holdings(api) == before
        cli.run("template", "tag", "seed", name)
        try:
            assert wire.use("list_folder")["path"] == "/home/user"
        finally:
            cli.run("template", "rm", name)


@pytest.mark.slow
def test_a_command_outlasts_a_restart_of_the_server(new_server):
    private = new_server("--pool", 0)
    with wired(Cli(private.state)) as wire:
        wire.use("list_folder")
        (first,) = made_by_mcp(private.api)
        script = "echo one; touch began; until [ -e go ]; do sleep 0.25; done; echo two"
        wire.send(tool_call(1, "run_command", command=script, timeout_seconds=3600))
        wait_until(lambda: first.exec("test", "-e", "began").exit_code == 0, "its start")
        private.restart()
        first.sh("touch go")
        assert wire.receive()["result"]["structuredContent"]["stdout"] == "one\ntwo\n"
        assert wire.use("read_file", path="go")["content"] == ""
    assert private.api.sandboxes() == []


@pytest.mark.slow
def test_the_first_call_starts_a_server():
    with contextlib.closing(Server()) as private:
        cli = Cli(private.state)
        # Such a server takes the usual ports, so it gets a network of its own.
        cli.prefix = ["unshare", "--net", "sh", "-ec", 'ip link set lo up; exec "$0" "$@"']
        try:
            with wired(cli) as wire:
                assert wire.use("run_command", command="uname")["stdout"] == "Linux\n"
        finally:
            stopped = private.run("serve", "--stop")
        assert "starting a server" in wire.said and stopped.returncode == 0
