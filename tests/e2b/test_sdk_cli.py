"""`@e2b/cli`, as installed from npm."""

import contextlib
import fcntl
import json
import os
import pty
import re
import select
import signal
import struct
import subprocess
import termios

import pytest

from harness.node import NODE, PACKAGES, node_environment
from harness.sdk import client_variables
from support import guard, wait_until

pytestmark = pytest.mark.once


class Terminal:
    """A command with a terminal of its own."""

    def __init__(self, command, env):
        self.fd, inner = pty.openpty()
        self.screen = b""
        self._set_size(24, 80)
        self.process = subprocess.Popen(command, env=env, stdin=inner, stdout=inner, stderr=inner)
        os.close(inner)

    def _set_size(self, rows, columns):
        fcntl.ioctl(self.fd, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def resize(self, rows, columns):
        self._set_size(rows, columns)
        self.process.send_signal(signal.SIGWINCH)

    def type(self, keys):
        os.write(self.fd, keys.encode())

    def expect(self, pattern):
        """Reads until the pattern shows, and forgets the screen up to its end."""
        while not (match := re.search(pattern.encode(), self.screen)):
            assert select.select([self.fd], [], [], guard())[0], self.screen
            try:
                self.screen += os.read(self.fd, 4096)
            except OSError:
                pytest.fail(f"it ended without printing {pattern}:\n{self.screen}")
        self.screen = self.screen[match.end() :]
        return match

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self.fd)


class Cli:
    def __init__(self, env):
        self.env = env
        self.command = [NODE, PACKAGES / ".bin/e2b"]

    def run(self, *arguments, data=None, status=0):
        stdin = {"stdin": subprocess.DEVNULL} if data is None else {"input": data}
        result = subprocess.run(
            [*self.command, *arguments],
            env=self.env,
            capture_output=True,
            text=True,
            timeout=guard(),
            check=False,
            **stdin,
        )
        assert result.returncode == status, result.stdout + result.stderr
        return result

    def sandbox(self, *arguments, **options):
        return self.run("sandbox", *arguments, **options).stdout

    def terminal(self, *arguments):
        return contextlib.closing(Terminal([*self.command, *arguments], self.env))


@pytest.fixture
def cli(server, tmp_path):
    return Cli(node_environment(client_variables(server), tmp_path))


@pytest.mark.usefixtures("sweep")
def test_a_sandbox_from_create_to_kill(sdk, cli):
    made = cli.sandbox("create", "--detach", "--timeout", "600").strip()
    assert f"Sandbox ID: {made}\n" in cli.sandbox("info", made)
    assert "has been paused" in cli.sandbox("pause", made)
    assert re.search(rf"{made} .* Paused ", cli.sandbox("list", "--state", "paused"))
    assert "has been resumed" in cli.sandbox("resume", made)
    assert sdk.Sandbox.get_info(made).state == "running"
    logs = cli.sandbox("logs", "--format", "json", made).strip().splitlines()
    assert logs
    assert all(json.loads(line)["message"] for line in logs)
    assert "has been killed" in cli.sandbox("kill", made)
    assert "wasn't found" in cli.run("sandbox", "info", made, status=1).stderr


def test_exec_passes_input_output_and_exit_code(cli, box):
    script = 'tr a-z A-Z; echo "$USER $PWD $WORD" >&2; exit 5'
    flags = ["--user", "root", "--cwd", "/tmp", "--env", "WORD=hi"]
    data = "abc\n" * 40_000
    result = cli.run("sandbox", "exec", *flags, box.sandbox_id, script, data=data, status=5)
    assert result.stdout == data.upper()
    assert result.stderr.startswith("root /tmp hi\n")


def test_metrics(cli, box):
    wait_until(box.get_metrics, "a sample")
    assert re.search(r"CPU: .* Memory: +[1-9]\d* / [1-9]", cli.sandbox("metrics", box.sandbox_id))


@pytest.mark.usefixtures("sweep")
def test_create_opens_a_terminal_and_the_sandbox_ends_with_it(sdk, cli):
    with cli.terminal("sandbox", "create") as terminal:
        made = terminal.expect(r"with sandbox ID \S*?([a-z0-9]{12,})")[1].decode()
        terminal.expect(r"\$ ")
        terminal.type("echo $((6 * 7)) $E2B_SANDBOX_ID; exit\r")
        terminal.expect(f"42 {made}")
        assert terminal.process.wait(guard()) == 0

    def listed():
        return {item.sandbox_id for item in sdk.Sandbox.list().next_items()}

    wait_until(lambda: made not in listed(), "the sandbox to end")


def test_connect_follows_the_size_and_passes_ctrl_c(cli, box):
    with cli.terminal("sandbox", "connect", box.sandbox_id) as terminal:
        terminal.expect(r"\$ ")
        terminal.type("sh -c 'while :; do stty size; sleep 0.2; done'\r")
        terminal.expect("24 80")
        terminal.resize(40, 120)
        terminal.expect("40 120")
        terminal.type("\x03")
        terminal.expect(r"\$ ")
        terminal.type("exit 0\r")
        assert terminal.process.wait(guard()) == 0
    assert box.is_running()


def test_templates_are_listed(cli):
    assert re.search(r"\bbase\b", cli.run("template", "list").stdout)


@pytest.mark.slow
@pytest.mark.usefixtures("sweep")
def test_snapshots(cli, box):
    printed = cli.sandbox("snapshot", "create", "--name", "from-cli", box.sandbox_id)
    (snapshot,) = json.loads(cli.sandbox("snapshot", "list", "--format", "json", box.sandbox_id))
    assert snapshot["snapshotId"] in printed
    assert "has been deleted" in cli.sandbox("snapshot", "delete", snapshot["snapshotId"])
