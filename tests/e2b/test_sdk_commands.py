"""Commands and terminals, through E2B's Python SDK."""

import os
import subprocess
import sys

import pytest

from harness.releases import OLD_FOLDER
from support import guard, wait_until

NO_SUCH_PID = 4_000_000


def run(box, script, **options):
    return box.commands.run(script, timeout=guard(), **options)


def begin(box, script, **options):
    return box.commands.run(script, background=True, timeout=0, **options)


def pids(box):
    return [process.pid for process in box.commands.list()]


def failure(sdk, call, *arguments, **options):
    with pytest.raises(sdk.CommandExitException) as caught:
        call(*arguments, **options)
    return caught.value


@pytest.mark.core
def test_a_command_gives_its_outputs_and_its_exit_code(sdk, box):
    heard, complained = [], []
    result = run(box, "echo out; echo err >&2", on_stdout=heard.append, on_stderr=complained.append)
    assert (result.exit_code, result.stdout, result.stderr) == (0, "out\n", "err\n")
    assert not result.error
    assert (heard, complained) == (["out\n"], ["err\n"])

    failed = failure(sdk, run, box, "cat; echo so far; exit 3")
    assert (failed.exit_code, failed.stdout, failed.error) == (3, "so far\n", "exit status 3")


@pytest.mark.slow_repeats
def test_a_command_has_its_user_folder_and_variables(sdk, box):
    script = 'echo "$(id -un) $PWD $HOME $A"'
    assert run(box, script).stdout == "user /home/user /home/user \n"
    chosen = run(box, script, user="root", cwd="/etc", envs={"A": "b c=d", "not.a-name": "x"})
    assert chosen.stdout == "root /etc /root b c=d\n"

    with pytest.raises(sdk.InvalidArgumentException, match="/nowhere"):
        run(box, "true", cwd="/nowhere")
    with pytest.raises(sdk.AuthenticationException, match='no user "nobody-here"'):
        run(box, "true", user="nobody-here")
    with pytest.raises(sdk.InvalidArgumentException, match="envs"):
        run(box, "true", envs={"A=B": "c"})


@pytest.mark.once
def test_each_sandbox_and_fork_knows_its_own_id(new_box, sweep):
    script = "echo $E2B_SANDBOX $E2B_SANDBOX_ID $E2B_TEMPLATE_ID $A $B"
    source = new_box(envs={"A": "create", "B": "create"})
    said = run(source, script, envs={"B": "call"}).stdout.split()
    assert said == ["true", source.sandbox_id, source.get_info().template_id, "create", "call"]

    waiting = begin(source, "read line; echo got $line", stdin=True)
    [fork] = source.fork()
    assert run(fork, "echo $E2B_SANDBOX_ID").stdout.split() == [fork.sandbox_id]
    waiting.send_stdin("through the fork\n")
    assert waiting.wait().stdout == "got through the fork\n"


@pytest.mark.variants("old-sync", "old-async", "newest-sync", "newest-async")
@pytest.mark.slow_repeats
def test_no_character_is_split(box):
    assert run(box, "yes € | head -n 100000 | tr -d '\\n'").stdout == "€" * 100_000
    assert run(box, r"printf 'a\xe2\x82'; sleep 0.4; printf '\xac\xe2'").stdout == "a€\ufffd"


def test_a_background_command_is_listed_and_killed(sdk, box):
    handle = begin(box, "sleep 600", envs={"A": "b"}, cwd="/tmp")
    [listed] = [process for process in box.commands.list() if process.pid == handle.pid]
    assert (listed.cmd, listed.args) == ("/bin/bash", ["-l", "-c", "sleep 600"])
    assert (listed.envs, listed.cwd) == ({"A": "b"}, "/tmp")

    assert handle.kill() is True
    assert handle.pid not in pids(box)
    assert box.commands.kill(handle.pid) is False
    killed = failure(sdk, handle.wait)
    assert (killed.exit_code, killed.error) == (-1, "signal: killed")


@pytest.mark.once
def test_a_kill_takes_the_children_and_nothing_else(box):
    other = begin(box, "sleep 600")
    handle = begin(box, "sleep 601 & sleep 601 & echo ready; wait")
    assert next(iter(handle))[0] == "ready\n"
    assert box.commands.kill(handle.pid)
    wait_until(lambda: run(box, "pgrep -xf 'sleep 601'; true").stdout == "", "the children to end")
    assert other.kill()


@pytest.mark.once
def test_a_child_in_the_background_outlives_its_command(box):
    assert run(box, "sleep 602 & echo hi").stdout == "hi\n"
    run(box, "until pkill -xf 'sleep 602'; do :; done")


def test_a_command_goes_on_without_its_client_and_takes_input(sdk, box):
    first = begin(box, "read line; echo got $line", stdin=True)
    first.disconnect()
    second = box.commands.connect(first.pid, timeout=guard())
    box.commands.send_stdin(first.pid, "héllo\n")
    assert second.wait().stdout == "got héllo\n"

    with pytest.raises(sdk.NotFoundException):
        box.commands.connect(first.pid)
    with pytest.raises(sdk.NotFoundException):
        box.commands.send_stdin(NO_SUCH_PID, "x")


@pytest.mark.once
def test_connecting_replays_nothing(box):
    first = begin(box, "echo early; read line; echo late", stdin=True)
    assert next(iter(first))[0] == "early\n"
    second = box.commands.connect(first.pid, timeout=guard())
    second.send_stdin("\n")
    assert second.wait().stdout == "late\n"
    assert first.wait().stdout == "early\nlate\n"


@pytest.mark.slow_repeats
def test_input_needs_an_open_stdin(sdk, box):
    handle = begin(box, "sleep 600")
    with pytest.raises(sdk.SandboxException, match="stdin is not open"):
        box.commands.send_stdin(handle.pid, "x")
    assert handle.kill()


def stream_input(sdk, service, pid, *chunks):
    if not sdk.is_async:
        service.stream_input(pid, iter(chunks))
        return
    handle = service.stream_input(pid)
    for chunk in chunks:
        handle.send(chunk)
    handle.close()


@pytest.mark.newest
def test_stdin_is_sent_streamed_and_closed(sdk, box):
    counter = begin(box, "wc -c", stdin=True)
    counter.send_stdin(b"abc")
    counter.close_stdin()
    assert counter.wait().stdout == "3\n"

    counter = begin(box, "wc -c", stdin=True)
    box.commands.send_stdin(counter.pid, bytes(2_000_000))
    stream_input(sdk, box.commands, counter.pid, "€", b"", bytes(300_000))
    box.commands.close_stdin(counter.pid)
    assert counter.wait().stdout == "2300003\n"

    with pytest.raises(sdk.NotFoundException):
        box.commands.close_stdin(counter.pid)
    with pytest.raises(sdk.NotFoundException):
        stream_input(sdk, box.commands, counter.pid, "x")


@pytest.mark.slow_repeats
def test_a_command_is_killed_at_its_timeout(sdk, box):
    with pytest.raises(sdk.TimeoutException):
        box.commands.run("sleep 603; echo late", timeout=1)
    wait_until(lambda: run(box, "pgrep -xf 'sleep 603'; true").stdout == "", "the sleep to end")


@pytest.mark.slow
@pytest.mark.once
def test_a_result_names_the_lack_of_memory(sdk, box):
    starved = failure(sdk, box.commands.run, "tail /dev/zero", timeout=guard(120))
    assert starved.exit_code == -1
    assert "out of memory" in starved.error
    assert run(box, "echo next").stdout == "next\n"


class Terminal:
    """Gathers a terminal's output, which the two APIs hand out in different ways."""

    def __init__(self, sdk, open_it, *arguments, **options):
        self.output = bytearray()
        if sdk.is_async:
            options["on_data"] = self.output.extend
        self.handle = open_it(*arguments, timeout=guard(), **options)
        self.waiting = {} if sdk.is_async else {"on_pty": self.output.extend}

    def wait(self):
        return self.handle.wait(**self.waiting)


@pytest.mark.slow_repeats
def test_a_terminal_is_typed_on_resized_and_joined(sdk, box):
    first = Terminal(
        sdk, box.pty.create, sdk.PtySize(rows=24, cols=80), cwd="/tmp", envs={"A": "b"}
    )
    pid = first.handle.pid
    second = Terminal(sdk, box.pty.connect, pid)
    box.pty.resize(pid, sdk.PtySize(rows=50, cols=132))
    box.pty.send_stdin(pid, b'echo "<$(stty size) $TERM $PWD $A>"; exit 7\n')
    for terminal in (first, second):
        assert failure(sdk, terminal.wait).exit_code == 7
        assert b"<50 132 xterm-256color /tmp b>\r\n" in terminal.output

    with pytest.raises(sdk.NotFoundException if sdk.is_newest else Exception, match="no running"):
        box.pty.resize(pid, sdk.PtySize(rows=1, cols=1))
    with pytest.raises(sdk.NotFoundException):
        box.pty.send_stdin(pid, b"x")
    with pytest.raises(sdk.NotFoundException):
        Terminal(sdk, box.pty.connect, pid)


def test_a_terminal_is_killed(sdk, box):
    size = sdk.PtySize(rows=24, cols=80)
    terminal = Terminal(sdk, box.pty.create, size, user="root")
    # The old release passes on its RPC library's exception.
    with pytest.raises(sdk.InvalidArgumentException if sdk.is_newest else Exception, match="rows"):
        box.pty.resize(terminal.handle.pid, sdk.PtySize(rows=0, cols=0))
    assert box.pty.kill(terminal.handle.pid) is True
    assert failure(sdk, terminal.wait).exit_code == -1
    assert box.pty.kill(terminal.handle.pid) is False
    with pytest.raises(sdk.InvalidArgumentException):
        Terminal(sdk, box.pty.create, size, cwd="/nowhere")


@pytest.mark.newest
@pytest.mark.slow_repeats
def test_a_terminal_takes_a_stream(sdk, box):
    terminal = Terminal(sdk, box.pty.create, sdk.PtySize(rows=24, cols=80))
    stream_input(sdk, box.pty, terminal.handle.pid, "echo $((6 ", b"* 7)); exit\n")
    assert terminal.wait().exit_code == 0
    assert b"42\r\n" in terminal.output
    with pytest.raises(sdk.NotFoundException):
        stream_input(sdk, box.pty, terminal.handle.pid, "x")


@pytest.mark.slow_repeats
def test_a_killed_sandbox_cuts_its_streams(sdk, new_box):
    doomed = new_box()
    assert doomed.get_host(8000).startswith(f"8000-{doomed.sandbox_id}.")
    assert doomed.is_running() is True
    handle = begin(doomed, "sleep 600")
    doomed.kill()
    # The old release passes on its HTTP library's exception.
    with pytest.raises(Exception, match="was killed" if sdk.is_newest else "incomplete chunked"):
        handle.wait()
    assert doomed.is_running() is False
    with pytest.raises(sdk.TimeoutException, match="was not found"):
        run(doomed, "true")
    with pytest.raises(sdk.TimeoutException, match="was not found"):
        doomed.commands.list()


@pytest.mark.once
@pytest.mark.core
def test_a_counter_is_joined_again_after_a_pause(sdk, new_box):
    box = new_box()
    counter = begin(box, "for ((i = 0; ; i++)); do echo $i; sleep 0.1; done")
    assert next(iter(counter))[0].startswith("0\n")
    box.pause()
    with pytest.raises(sdk.SandboxNotRunningException):
        counter.wait()
    assert box.is_running() is False

    box.connect()
    again = iter(box.commands.connect(counter.pid, timeout=guard()))
    numbers = [int(word) for _ in range(3) for word in next(again)[0].split()]
    assert numbers == list(range(numbers[0], numbers[0] + len(numbers)))
    assert numbers[0] > 0


# Each command ends only when it is killed, so no speed is needed to see them side by side.
CROWD = """
import asyncio, sys
from e2b import AsyncSandbox

async def main():
    commands = (await AsyncSandbox.connect(sys.argv[1], request_timeout=3600)).commands
    starts = [commands.run("exec sleep 3600", background=True, timeout=0) for _ in range(300)]
    handles = await asyncio.gather(*starts)
    assert {each.pid for each in await commands.list()} == {each.pid for each in handles}
    assert all(await asyncio.gather(*(each.kill() for each in handles)))
    ends = await asyncio.gather(*(each.wait() for each in handles), return_exceptions=True)
    print([end.exit_code for end in ends].count(-1))

asyncio.run(main())
"""


@pytest.mark.slow
@pytest.mark.variants("newest-async", "old-async")
def test_300_commands_all_start_before_any_ends(sdk, new_box):
    """In a process of its own, as the SDK reads its limit on connections when it is imported."""
    crowd = subprocess.run(
        [sys.executable, "-c", CROWD, new_box(timeout=3600).sandbox_id],
        env=os.environ | ({} if sdk.is_newest else {"PYTHONPATH": str(OLD_FOLDER)}),
        capture_output=True,
        text=True,
        timeout=guard(300),
        check=False,
    )
    assert crowd.stdout == "300\n", crowd.stderr
