"""The CLI against real servers, as a person or a script would use it."""

import contextlib
import json
import os
import pty
import random
import shlex
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from support import AIRLOCK, Server, guard, new_key, wait_until

ENV_NAMES = {
    "AIRLOCK_URL",
    "AIRLOCK_TOKEN",
    "SPACE_API_URL",
    "SPACE_DATA_PLANE_URL",
    "SPACE_API_TOKEN",
    "E2B_API_URL",
    "E2B_SANDBOX_URL",
    "E2B_VOLUME_API_URL",
    "E2B_API_KEY",
    "E2B_MAX_CONNECTIONS",
    "E2B_ENVD_RPC_CONNECTIONS",
}
READY_THEN_SLEEP = ("sh", "-c", "echo ready; exec sleep 600")


class Cli:
    def __init__(self, state):
        inherited = {name: value for name, value in os.environ.items() if name not in ENV_NAMES}
        self.env = inherited | {"AIRLOCK_STATE": str(state)}
        self.prefix = []  # a program to run it through

    @contextlib.contextmanager
    def start(self, *arguments, env=None, **streams):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        command = [*self.prefix, AIRLOCK, *arguments]
        with subprocess.Popen(command, env=self.env | (env or {}), **pipes | streams) as process:
            try:
                yield process
            finally:
                process.kill()

    def run(self, *arguments, status=0, data=b"", **options):
        """Returns (stdout, stderr) as bytes."""
        with self.start(*arguments, **options) as process:
            return finish(process, status, data)

    def text(self, *arguments, **options):
        """The output of a call that succeeds without a word on stderr."""
        out, err = self.run(*arguments, **options)
        assert err == b""
        return out.decode()

    def complaint(self, *arguments, status, **options):
        out, err = self.run(*arguments, status=status, **options)
        assert out == b""
        return err.decode()


def finish(process, status, data=None):
    out, err = process.communicate(data, timeout=guard(120))
    assert b"Sanitizer" not in err, err.decode()
    assert process.returncode == status, err
    return out, err


def named(api, name):
    return [item for item in api.sandboxes() if item["name"] == name]


def runs(sandbox, word):
    return any(word in item["command"] for item in sandbox.processes())


@pytest.fixture
def cli(server):
    return Cli(server.state)


@pytest.fixture
def offline(tmp_path):
    return Cli(tmp_path / "no-server")


def test_every_listed_command_has_help_that_fits_a_terminal(offline):
    overview = offline.text("--help")
    listed = overview.split("Commands:\n")[1].split("\n\n")[0]
    commands = [line.split()[0] for line in listed.splitlines()]
    assert {"run", "exec", "serve", "doctor"} < set(commands)
    for command in set(commands) - {"help"}:
        text = offline.text(command, "--help")
        assert text.startswith(f"Usage: airlock {command} ")
        assert text == offline.text("help", command)
        assert max(map(len, text.splitlines())) <= 100
    assert offline.text("--version") == offline.text("version")


@pytest.mark.parametrize(
    ("arguments", "status", "advice"),
    [
        ("", 2, "Usage:"),
        ("supsend x", 2, "Did you mean 'suspend'?"),
        ("create --memroy 1g", 2, "Did you mean '--memory'?"),
        ("create --memory lots", 2, "such as 512m or 2g"),
        ("create --cpus 1.5", 2, "whole number"),
        ("create --name", 2, "needs a value"),
        ("rm", 2, "needs SANDBOX"),
        ("run", 125, "COMMAND"),
        ("run -template x true", 125, "Did you mean '--template'?"),
        ("run -it bash", 125, "no terminal"),
        ("run --timeout soon true", 125, "such as 30s"),
        ("run --env-file /no/such/file true", 125, "/no/such/file"),
        ("exec box", 125, "COMMAND"),
        ("exec box true", 125, "no server is running"),
        ("ls", 1, "no server is running"),
    ],
)
def test_mistakes_are_named(offline, arguments, status, advice):
    assert advice in offline.complaint(*arguments.split(), status=status)


@pytest.mark.smoke
def test_run_passes_everything_through_and_cleans_up(cli, api):
    name = new_key()
    script = "cat; echo $A >&2; exit 7"
    arguments = ("run", "--name", name, "-e", "A=b c", "--", "sh", "-c", script)
    assert cli.run(*arguments, data=bytes(range(256)), status=7) == (bytes(range(256)), b"b c\n")
    assert not named(api, name)


@pytest.mark.slow
def test_two_first_runs_start_one_server():
    # Such a server takes the usual ports, so it gets a network of its own.
    script = 'ip link set lo up; "$0" run echo one & "$0" run echo two; wait; "$0" ls -q'
    with contextlib.closing(Server()) as private:
        try:
            done = subprocess.run(
                ["unshare", "--net", "sh", "-ec", script, AIRLOCK],
                env=Cli(private.state).env,
                input=b"",
                capture_output=True,
                timeout=guard(180),
                check=False,
            )
        finally:
            stopped = private.run("serve", "--stop")
        assert sorted(done.stdout.split()) == [b"one", b"two"], done.stderr
        assert b"starting a server" in done.stderr
        assert (done.returncode, stopped.returncode) == (0, 0)


@pytest.mark.one_machine
def test_a_second_detach_says_that_its_flags_change_nothing(server):
    done = server.run("serve", "--detach", "--build-egress", "none")
    assert (done.returncode, "keeps its flags" in done.stderr) == (0, True)


def test_run_cleans_up_after_a_failure(cli, api):
    name = new_key()
    assert "nope" in cli.complaint("run", "--name", name, "nope", status=127)
    assert "absent" in cli.complaint("run", "--name", name, "-t", "absent", "true", status=125)
    assert "memory" in cli.complaint("run", "--name", name, "-m", "1", "true", status=125)
    assert not named(api, name)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_run_cleans_up_when_it_is_ended(cli, api, number):
    name = new_key()
    with cli.start("run", "--name", name, *READY_THEN_SLEEP) as process:
        assert process.stdout.readline() == b"ready\n"
        process.send_signal(number)
        assert finish(process, 130 if number == signal.SIGINT else -number) == (b"", b"")
    wait_until(lambda: not named(api, name), "the sandbox to go")


@pytest.mark.parametrize("arguments", [("run", "true"), ("create",)])
def test_an_interrupted_create_leaves_nothing(cli, api, arguments):
    name = new_key()
    # A shape that no other test uses has to boot first, which gives us time.
    with cli.start(arguments[0], "--name", name, "-m", "523m", *arguments[1:]) as process:
        assert wait_until(lambda: named(api, name), "the create")[0]["state"] == "creating"
        process.send_signal(signal.SIGINT)
        assert finish(process, 130) == (b"", b"")
    assert not named(api, name)


def test_exec_carries_bulk_data_both_ways(cli, sandbox):
    data = random.Random(1).randbytes(5 << 20)
    assert cli.run("exec", sandbox.id, "cat", data=data) == (data, b"")


def test_input_that_is_never_read_or_never_ends_is_no_obstacle(cli, sandbox):
    with Path("/dev/zero").open("rb") as endless:
        script = "head -c 3 | wc -c; exec <&-; sleep 0.3; echo done"
        out = cli.text("exec", sandbox.id, "sh", "-c", script, stdin=endless, data=None)
        assert out == "3\ndone\n"
    with cli.start("exec", sandbox.id, "true") as process:
        assert process.wait(guard()) == 0


def test_a_terminal_is_read_only_when_asked(cli, sandbox):
    keyboard, terminal = pty.openpty()
    try:
        os.write(keyboard, b"typed\n\x04")
        assert cli.text("exec", sandbox.id, "cat", stdin=terminal, data=None) == ""
        assert cli.text("exec", "-i", sandbox.id, "cat", stdin=terminal, data=None) == "typed\n"
    finally:
        os.close(keyboard)
        os.close(terminal)


def test_options_shape_the_command(cli, sandbox, tmp_path):
    variables = tmp_path / "variables"
    variables.write_bytes("\ufeff# note\r\nA=é 1\r\n\r\nB=file\r\n".encode())
    options = ("-u", "root", "-w", "/etc", "-e", "B=flag", "-e", "C", "--env-file", variables)
    script = 'echo "$(id -un) $PWD $A,$B,$C,$1"'
    command = ("sh", "-c", script, "sh", "--help")
    out = cli.text("exec", *options, sandbox.id, *command, env={"C": "ours"})
    assert out == "root /etc é 1,flag,ours,--help\n"


def test_exec_prints_json(cli, sandbox):
    script = r"printf 'a\377'; echo b >&2; exit 3"
    result = json.loads(cli.text("exec", "--json", sandbox.id, "sh", "-c", script, status=3))
    assert (result["stdout"], result["stderr"], result["exit_code"]) == ("a\ufffd", "b\n", 3)


def test_a_command_that_cannot_start_has_its_own_status(cli, sandbox):
    assert "nope" in cli.complaint("exec", sandbox.id, "nope", status=127)
    assert "/etc/passwd" in cli.complaint("exec", sandbox.id, "/etc/passwd", status=126)
    assert "ghost" in cli.complaint("exec", "-u", "ghost", sandbox.id, "true", status=125)
    assert "no such sandbox" in cli.complaint("exec", "absent", "true", status=125)


@pytest.mark.slow
def test_a_killed_command_is_explained(cli, sandbox):
    slow = ("--timeout", "300ms", sandbox.id, "sleep", "600")
    assert "timeout of 300ms" in cli.complaint("exec", *slow, status=124)
    assert cli.complaint("exec", "-q", *slow, status=124) == ""
    greedy = ("dd", "if=/dev/zero", "of=/dev/null", "bs=400M", "count=1")
    assert "out of memory" in cli.complaint("run", "-m", "256M", *greedy, status=137)


@pytest.mark.parametrize("name", ["INT", "TERM", "HUP"])
def test_signals_pass_input_that_is_stuck(cli, sandbox, name):
    script = f"trap 'echo caught; exit 9' {name}; echo ready; while :; do sleep 0.1; done 2>&-"
    with (
        Path("/dev/zero").open("rb") as endless,
        cli.start("exec", sandbox.id, "sh", "-c", script, stdin=endless) as process,
    ):
        assert process.stdout.readline() == b"ready\n"
        process.send_signal(signal.Signals[f"SIG{name}"])
        assert finish(process, 9)[0] == b"caught\n"


def test_the_third_signal_kills(cli, sandbox):
    script = "trap 'echo no' INT; echo no; while :; do sleep 0.1; done"
    with cli.start("exec", sandbox.id, "sh", "-c", script) as process:
        for _ in range(3):
            assert process.stdout.readline() == b"no\n"
            process.send_signal(signal.SIGINT)
        finish(process, 130)
    wait_until(lambda: not runs(sandbox, script), "the command to end")


def test_a_signal_works_while_nobody_reads_the_output(cli, sandbox):
    word = new_key()
    with cli.start("exec", sandbox.id, "yes", word) as process:
        process.stdout.readline()
        process.terminate()
        assert process.wait(guard()) == 143
    wait_until(lambda: not runs(sandbox, word), "the command to end")


@pytest.mark.parametrize("script", ["yes", "trap '' PIPE; yes; sleep 600"])
def test_a_closed_pipe_ends_the_command_quietly(cli, sandbox, script):
    with cli.start("exec", sandbox.id, "sh", "-c", script) as process:
        assert process.stdout.readline() == b"y\n"
        process.stdout.close()
        assert process.wait(guard()) == 141
        assert process.stderr.read() == b""
    wait_until(lambda: not runs(sandbox, script), "the command to end")


def test_a_sandbox_from_create_to_rm(cli):
    name = f"dev 箱 {new_key()}"
    options = ("--name", name, "-l", "job=a=1", "-e", "A=1", "--cpus", "1", "--disk", "1.5GiB")
    sandbox_id = cli.text("create", *options).strip()

    def inspect():
        (found,) = json.loads(cli.text("inspect", name))
        return found

    assert inspect()["id"] == sandbox_id
    assert inspect()["resources"] == {"vcpu": 1, "memory_mib": None, "disk_mib": 1536}
    assert cli.text("ls", "-q", "--label", "job=a=1") == f"{sandbox_id}\n"
    assert json.loads(cli.text("ls", "--json", "--label", "job")) == [inspect()]

    assert cli.text("pause", sandbox_id[-12:-4]) == f"{sandbox_id[-12:-4]}\n"
    assert "airlock wake" in cli.complaint("exec", name, "true", status=125)
    assert json.loads(cli.text("suspend", "--json", sandbox_id[:-3]))[0]["state"] == "succeeded"
    assert inspect()["state"] == "suspended"
    assert cli.text("wake", "-q", name) == ""

    with cli.start("exec", name, "sh", "-c", "echo $A; exec sleep 600") as process:
        assert process.stdout.readline() == b"1\n"
        out, err = cli.run("rm", "absent", name, status=1)
        assert (out.decode(), err) == (f"{name}\n", b"airlock: no such sandbox: absent\n")
        assert b"was deleted" in finish(process, 125)[1]
    assert cli.text("rm", "-f", sandbox_id) == ""


def test_an_unclear_name_is_refused_and_a_hostile_one_is_harmless(cli, new_sandbox):
    name = "twin\x1b[2J\n\u009b"
    twins = [new_sandbox(name=name) for _ in range(2)]
    complaint = cli.complaint("rm", name, status=1)
    table = cli.text("ls")
    for twin in twins:
        assert twin.id[-12:] in complaint
        assert f"\n{twin.id[-12:]}   twin" in table
    assert all(line.isprintable() for line in (complaint + table).split("\n"))
    assert "empty" in cli.complaint("rm", "", status=1)
    assert cli.text("rm", "-q", *(twin.id for twin in twins)) == ""


def test_env_points_a_shell_at_the_server(cli, offline, server, sandbox):
    words = shlex.split(cli.text("env"))
    variables = dict(word.split("=", 1) for word in words if word != "export")
    assert set(variables) == ENV_NAMES
    assert variables == json.loads(cli.text("env", "--json"))
    assert offline.text("exec", sandbox.id, "echo", "hi", env=variables) == "hi\n"

    stale = variables | {"AIRLOCK_TOKEN": "e2b_" + "0" * 40}
    assert "airlock env" in offline.complaint("ls", env=stale, status=1)
    assert sandbox.id in offline.text("ls", "-q", "--state", server.state, env=stale)


def test_a_url_and_token_are_enough_and_no_proxy_sees_them(offline, api, sandbox):
    with socket.create_server(("127.0.0.1", 0)) as bystander:
        bystander.setblocking(False)
        elsewhere = f"http://127.0.0.1:{bystander.getsockname()[1]}"
        variables = {
            "AIRLOCK_URL": api.url.removeprefix("http://") + "/v1/",
            "AIRLOCK_TOKEN": api.token + "\r",
            "SPACE_API_URL": elsewhere,
            "SPACE_DATA_PLANE_URL": elsewhere,
            "http_proxy": elsewhere,
            "all_proxy": elsewhere,
            "no_proxy": "",
            "NO_PROXY": "",
        }
        assert offline.text("exec", sandbox.id, "echo", "hi", env=variables) == "hi\n"
        with pytest.raises(BlockingIOError):
            bystander.accept()


def test_a_single_machine_is_one_node_that_cannot_be_drained(server, sandbox):
    (node,) = json.loads(server.run("node", "ls", "--json").stdout)
    assert (node["state"], node["runtime"]) == ("ready", server.api.info()["runtime"])
    assert node["sandboxes"] >= 1
    assert "node_id" not in sandbox.get()
    refused = server.run("node", "drain", node["id"])
    assert (refused.returncode, "single machine" in refused.stderr) == (1, True)
