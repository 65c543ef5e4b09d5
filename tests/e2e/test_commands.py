"""Commands under everyday stress."""

import hashlib
import time

import pytest

from support import output_of, wait_until


def is_running(sandbox, command_line):
    return sandbox.exec("pgrep", "--full", "--exact", command_line).exit_code == 0


def agent_memory_kib(sandbox):
    return int(sandbox.sh("awk '/^RssAnon/ { print $2 }' /proc/1/status", user="root"))


def test_characters_survive_chunk_boundaries(api, sandbox):
    argv = ["sh", "-c", "yes € | head -n 100000 | tr -d '\\n'"]
    assert output_of(sandbox.command(*argv).attach().rest()).decode() == "€" * 100_000
    as_text = api.post(f"{sandbox.path}/exec", {"command": argv}).expect(200)
    assert as_text["stdout"] == "€" * 100_000


@pytest.mark.core
def test_every_byte_value_is_carried(sandbox):
    escapes = "".join(f"\\{value:03o}" for value in range(256))
    events = sandbox.command("sh", "-c", 'printf "$0"; printf "$0" >&2', escapes).attach().rest()
    assert output_of(events) == output_of(events, "stderr") == bytes(range(256))


@pytest.mark.parametrize("runs", [10, pytest.param(200, marks=pytest.mark.slow)])
def test_the_exit_follows_the_last_byte(sandbox, runs):
    wanted = hashlib.sha256(b"".join(b"%d\n" % n for n in range(1, 100_001))).digest()
    for _ in range(runs):
        *before, exited, closed = sandbox.command("seq", "100000").attach().rest()
        assert hashlib.sha256(output_of(before)).digest() == wanted
        assert (exited["type"], exited["exit_code"]) == ("process_exited", 0)
        assert not exited["output_truncated"]
        assert closed["type"] == "closed"


def test_a_flood_with_no_reader_costs_the_agent_nothing(new_sandbox):
    sandbox = new_sandbox()
    idle = agent_memory_kib(sandbox)
    flood = sandbox.command("yes")
    with flood.attach() as stream:
        stream.until("stdout")
    time.sleep(3)
    early = agent_memory_kib(sandbox)
    time.sleep(7)
    assert sandbox.sh("echo other") == "other"
    assert agent_memory_kib(sandbox) <= early + 1024
    assert early <= idle + 16 * 1024
    assert "state" not in flood.process()


def test_a_background_child_neither_delays_the_exit_nor_dies(sandbox):
    events = sandbox.command("sh", "-c", "sleep 300 & echo hi").attach().rest()
    assert (output_of(events), events[-2]["exit_code"]) == (b"hi\n", 0)
    assert is_running(sandbox, "sleep 300")
    sandbox.sh("kill $(pgrep --full --exact 'sleep 300')")


def test_a_background_child_may_write_after_the_exit(sandbox):
    sandbox.sh("(sleep 1; seq 100000 && touch /tmp/survived) &")
    wait_until(lambda: sandbox.exec("rm", "/tmp/survived").exit_code == 0, "the child to finish")


def test_stdin_is_at_its_end_unless_input_is_sent(sandbox):
    for fields in ({}, {"stdin": True}):
        events = sandbox.command("cat", **fields).attach().rest()
        assert (output_of(events), events[-2]["exit_code"]) == (b"", 0)
    assert sandbox.exec("cat").exit_code == 0
    counted = sandbox.exec("wc", "-c", input="abc")
    assert (counted.stdout, counted.exit_code) == (b"3\n", 0)


@pytest.mark.core
def test_a_kill_takes_the_children_and_nothing_else(sandbox):
    bystander = sandbox.command("sleep", "403")
    bystander.attach().close()
    shell = sandbox.command("sh", "-c", "sleep 401 & setsid sleep 402 & wait")
    with shell.attach() as stream:
        wait_until(lambda: is_running(sandbox, "sleep 401"), "the first child")
        wait_until(lambda: is_running(sandbox, "sleep 402"), "the second child")
        shell.kill()
        assert stream.rest()[-2]["exit_code"] == 137
    wait_until(lambda: not is_running(sandbox, "sleep 40[12]"), "the children to end", 10)
    assert is_running(sandbox, "sleep 403")
    bystander.kill()


@pytest.mark.core
def test_a_timeout_ends_the_command_and_its_children(sandbox):
    started = time.monotonic()
    command = sandbox.command("sh", "-c", "trap '' TERM; sleep 30; echo late", timeout="2s")
    events = command.attach().rest()
    assert time.monotonic() - started >= 2
    assert (events[-2]["status"], events[-2]["exit_code"]) == ("timed_out", 124)
    assert output_of(events) == b""
    assert command.process()["exit_status"] == "timed_out"
    wait_until(lambda: not is_running(sandbox, "sleep 30"), "the child to end", 10)
    result = sandbox.exec("sleep", "30", timeout="0.2s")
    assert (result.status, result.exit_code) == ("timed_out", 124)


def test_a_stalled_reader_does_not_hold_up_another(sandbox):
    # Far more than all the buffers between the process and the stalled reader can hold.
    count = 40_000
    counter = sandbox.command("seq", "--format", "%0999.0f", str(count))
    with counter.attach() as stalled:
        lines = output_of(counter.attach().rest()).split()
        assert int(lines[-1]) == count
        events = stalled.rest()
    assert events[-2]["output_truncated"] is True
    assert "resync_required" in [event["type"] for event in events]
    assert output_of(events).endswith(b"0%d\n" % count)


def test_a_slow_reader_loses_nothing(sandbox):
    size = 24 * 1024 * 1024
    with sandbox.command("head", "-c", str(size), "/dev/zero").attach() as stream:
        time.sleep(3)
        events = stream.rest()
    assert len(output_of(events)) == size
    assert events[-2]["output_truncated"] is False


@pytest.mark.core
def test_an_open_stream_carries_on_after_a_pause(new_sandbox):
    sandbox = new_sandbox()
    script = "until [ -e stop ]; do echo tick; sleep 0.1; done; echo last"
    with sandbox.command("sh", "-c", script).attach() as stream:
        stream.until("stdout")
        sandbox.pause()
        sandbox.wake()
        sandbox.sh("touch stop")
        events = stream.rest()
    assert output_of(events).endswith(b"last\n")
    assert events[-2]["exit_code"] == 0


def test_a_command_starts_with_a_clean_slate(sandbox):
    assert sandbox.exec("ls", "/proc/self/fd").stdout.split() == [b"0", b"1", b"2", b"3"]
    masks = sandbox.exec("grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status").stdout.split()
    assert [int(mask, 16) for mask in masks[1::2]] == [0, 0]
