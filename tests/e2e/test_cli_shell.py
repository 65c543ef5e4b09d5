"""`airlock shell` on a real pseudo-terminal, and `airlock logs`."""

import contextlib
import fcntl
import json
import os
import pty
import select
import signal
import struct
import termios

import pytest
from test_cli import Cli, finish, named
from test_port_sessions import echo, forwarding, start_tcp_server

from support import Sandbox, guard, new_key, wait_until

PLAIN_SHELL = ("-e", "PS1=ready> ", "--", "sh")


@pytest.fixture
def cli(server):
    return Cli(server.state)


class Terminal:
    """The person's end of the terminal that a command runs on."""

    def __init__(self, master, slave):
        self.master, self.slave = master, slave
        self.original = self.settings()
        self.process = None
        self.unread = b""

    def settings(self):
        return termios.tcgetattr(self.slave)

    def is_raw(self):
        return not self.settings()[3] & (termios.ICANON | termios.ECHO | termios.ISIG)

    def resize(self, rows, cols):
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", rows, cols, 0, 0))

    def type(self, keys, then=None):
        os.write(self.master, keys.encode())
        if then:
            self.expect(then)

    def expect(self, text):
        while text.encode() not in self.unread:
            assert select.select([self.master], [], [], guard())[0], (text, self.unread)
            self.unread += os.read(self.master, 65536)
        self.unread = self.unread.partition(text.encode())[2]

    def expect_exit(self, status):
        assert self.process.wait(guard()) == status, self.unread
        assert self.settings() == self.original


@contextlib.contextmanager
def shell(cli, *arguments, term="xterm"):
    master, slave = pty.openpty()
    terminal = Terminal(master, slave)
    terminal.resize(30, 100)
    try:
        with cli.start(
            "shell",
            *arguments,
            env={"TERM": term},
            stdin=slave,
            stdout=slave,
            stderr=slave,
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        ) as terminal.process:
            yield terminal
    finally:
        os.close(master)
        os.close(slave)


def test_a_shell_has_the_size_the_keys_and_the_exit_status(cli, sandbox):
    with shell(cli, sandbox.id, term="xterm-unheard-of") as terminal:
        terminal.expect("$ ")
        assert terminal.is_raw()
        terminal.type("shopt -q login_shell && echo $TERM $(stty size)\r", "xterm-256color 30 100")
        terminal.resize(20, 60)
        terminal.type("until [ \"$(stty size)\" = '20 60' ]; do :; done; echo $((6*7))x\r", "42x")
        terminal.type("sh -c 'echo $((6*8))x; exec sleep 600'\r", "48x")
        terminal.type("\x03", "^C")
        terminal.expect("$ ")
        terminal.type("echo status $?\r", "status 130")
        terminal.type("~~/none\r", "/home/user/none")
        terminal.type("exit 7\r")
        terminal.expect_exit(7)


@pytest.mark.parametrize(
    ("number", "status"),
    [
        (signal.SIGTERM, 128 + signal.SIGTERM),
        *((fatal, -fatal) for fatal in (signal.SIGUSR1, signal.SIGPWR, signal.SIGRTMAX)),
    ],
)
def test_a_signal_leaves_the_terminal_as_it_was(api, cli, sandbox, number, status):
    with shell(cli, sandbox.id, *PLAIN_SHELL) as terminal:
        terminal.expect("ready> ")
        (session,) = next(api.pages(f"{sandbox.path}/sessions", limit=1))
        process = f"{sandbox.path}/processes/{session['id']}"
        terminal.process.send_signal(number)
        terminal.expect_exit(status)
    if number == signal.SIGTERM:
        assert api.get(process).expect(200)["signal"] == signal.SIGHUP
    api.post(f"{process}:kill").expect(200)


def test_a_failure_leaves_the_terminal_as_it_was(cli, sandbox):
    with shell(cli, sandbox.id, "--", "no-such-program") as terminal:
        terminal.expect("no-such-program")
        terminal.expect_exit(127)
    assert "new sandbox" in cli.complaint("shell", "--memory", "1g", sandbox.id, status=125)


def test_the_escape_leaves_a_guest_that_hangs_and_its_sandbox_goes(api, cli, sweep):
    name = new_key()
    with shell(cli, "--name", name, *PLAIN_SHELL) as terminal:
        terminal.expect("ready> ")
        (made,) = named(api, name)
        Sandbox(api, made["id"]).pause()
        for key in "more keys than may be on their way\r~.":
            terminal.type(key)
            wait_until(lambda: not unread_size(terminal.slave), "the key to be read")
        terminal.expect_exit(128 + signal.SIGHUP)
    assert not named(api, name)


def unread_size(fd):
    return struct.unpack("i", fcntl.ioctl(fd, termios.FIONREAD, bytes(4)))[0]


def test_without_a_terminal_the_shell_reads_a_script(cli, sandbox):
    script = b"test -t 0 || echo plain; exit 3\n"
    assert cli.run("shell", sandbox.id, data=script, status=3) == (b"plain\n", b"")


@pytest.mark.slow
def test_a_shell_logs_and_a_forward_carry_on_through_a_restart(new_server):
    server = new_server("--pool", 0)
    cli, sandbox = Cli(server.state), server.api.create()
    _, port = start_tcp_server(sandbox)
    with (
        shell(cli, sandbox.id, *PLAIN_SHELL) as terminal,
        forwarding(server, sandbox, f"0:{port}") as (_, (address,)),
        cli.start("logs", "-f", sandbox.id) as logs,
    ):
        terminal.type("word=kept; echo $word$word\r", "keptkept")
        assert int(logs.stdout.readline()) == port
        server.stop()
        terminal.expect("lost the server")
        assert terminal.settings() == terminal.original
        terminal.resize(21, 61)
        server.start()
        wait_until(terminal.is_raw, "the shell to be back")
        terminal.type("echo $word $(stty size)\r", "kept 21 61")
        assert echo(address, b"") == b"<end>"
        sandbox.sh("echo later")
        assert logs.stdout.readline() == b"later\n"
        terminal.type("exit\r")
        terminal.expect_exit(0)


def test_logs_follow_a_detached_command_to_its_end(cli, new_sandbox):
    sandbox = new_sandbox()
    sandbox.sh("mkfifo go; echo first")
    script = "echo out; echo err >&2; cat; cat go"
    process = cli.text("exec", "--detach", sandbox.id, "sh", "-c", script).strip()
    with cli.start("logs", "-f", sandbox.id, process) as following:
        assert (following.stdout.readline(), following.stderr.readline()) == (b"out\n", b"err\n")
        ended, running = json.loads(cli.text("logs", "--list", "--json", sandbox.id))
        assert (ended["exit_code"], running["process_id"]) == (0, process)
        row = cli.text("logs", "--list", sandbox.id).splitlines()[2].split()
        assert row[:4] == [process[-12:], str(running["pid"]), "running", "sh"]
        for ref in row[:2]:
            assert cli.run("logs", sandbox.id, ref) == (b"out\n", b"err\n")

        out, err = cli.run("logs", sandbox.id)
        assert out == b"first\nout\n"
        assert f"==> {row[0]}: sh -c {script} <==\nerr\n" in err.decode()
        sandbox.sh("printf last > go")
        assert finish(following, 0) == (b"last", b"")
    assert "no such process" in cli.complaint("logs", sandbox.id, "proc_x", status=1)
    assert "none" in cli.complaint("exec", "-d", sandbox.id, "none", status=127)


def test_logs_say_when_output_was_dropped(cli, sandbox):
    ran = sandbox.exec("seq", "300000")
    out, err = cli.run("logs", sandbox.id, ran.json["process_id"])
    assert b"earlier output was dropped" in err
    assert 0 < len(out) < len(ran.stdout)
    assert ran.stdout.endswith(out)
