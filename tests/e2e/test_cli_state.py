"""The CLI's forks, checkpoints, lifetimes and pools, and its commands through a server's crash."""

import json
import re
import signal
from pathlib import Path

import pytest
from test_cli import Cli, finish, named

from support import Sandbox, new_key, wait_until


@pytest.fixture
def cli(server):
    return Cli(server.state)


def inspect(cli, ref):
    return json.loads(cli.text("inspect", ref))[0]


def table(text):
    headings, *rows = (re.split(r" {3,}", line) for line in text.splitlines())
    return [dict(zip(headings, row, strict=True)) for row in rows]


@pytest.mark.parametrize(
    ("arguments", "status", "advice"),
    [
        ("fork", 2, "needs SANDBOX"),
        ("fork dev 3", 2, "'3' is one too many"),
        ("fork dev -n 101", 2, "from 1 to 100"),
        ("checkpoint dev", 2, "such as 'create'"),
        ("checkpoint every 5m dev", 2, "followed by a time"),
        ("rollback dev", 2, "SANDBOX CHECKPOINT"),
        ("pool set 4 seed", 2, "followed by a size"),
        ("rm dev --label a=b", 2, "not both"),
        ("stop --label a=b", 2, "unknown option"),
        ("ls --state=", 2, "empty"),
        ("create --max-lifetime long", 2, "such as 30s"),
        ("create --idle-action delete", 1, "needs an --idle-timeout"),
        ("run --idle-timeout 1m --idle-action nap true", 125, "suspend or delete"),
        ("create --disk-only", 1, "--from"),
        ("create --from ready -t seed", 1, "--from or --template"),
    ],
)
def test_mistakes_are_named(tmp_path, arguments, status, advice):
    assert advice in Cli(tmp_path).complaint(*arguments.split(), status=status)


def test_subcommands_have_help_that_fits_a_terminal(tmp_path):
    offline = Cli(tmp_path)
    for group in ("checkpoint", "pool"):
        listed = offline.text(group, "--help").split("Commands:\n")[1].split("\n\n")[0]
        for line in listed.splitlines():
            text = offline.text(group, line.split()[0], "--help")
            assert text.startswith(f"Usage: airlock {group} {line.split()[0]} ")
            assert max(map(len, text.splitlines())) <= 100


def test_fork_then_list_and_delete_by_label(cli, api, server, new_sandbox, sweep):
    source = new_sandbox(metadata={"team": "a"})
    source.sh("echo inherited > /dev/shm/note")
    label = f"try={new_key()} &=é"
    children = cli.text("fork", source.id[-12:], "-n", "2", "--label", label).split()
    assert [Sandbox(api, child).sh("cat /dev/shm/note") for child in children] == ["inherited"] * 2
    (third,) = json.loads(cli.text("fork", "--json", source.id))
    assert (third["parent_id"], third["metadata"]) == (source.id, {"team": "a"})

    cli.text("pause", children[0])
    assert cli.text("ls", "-q", "-l", label, "--state", "Paused").split() == children[:1]
    both = ("--state", "paused, running", "--state", server.state)
    assert set(cli.text("ls", "-q", "-l", label, *both).split()) == set(children)
    assert "not a state, as running" in cli.complaint("ls", "--state", "runing", status=1)

    assert cli.text("rm", "--label", label, "--label", "team=b") == ""
    assert set(cli.text("rm", "--label", label, "--label", "team=a").split()) == set(children)
    left = {item["id"] for item in api.sandboxes()}
    assert left & {source.id, third["id"], *children} == {source.id, third["id"]}


def test_an_interrupted_fork_leaves_nothing(cli, api, new_sandbox, sweep):
    source = new_sandbox()

    def children():
        return api.get(f"/v1/sandboxes?parent_id={source.id}").expect(200)["data"]

    # The child of a stopped sandbox has to boot, which gives us time.
    source.act("kill")
    with cli.start("fork", source.id) as process:
        wait_until(children, "the fork")
        process.send_signal(signal.SIGINT)
        assert finish(process, 130) == (b"", b"")
    assert (children(), source.state) == ([], "stopped")


def test_a_checkpoint_from_create_to_rm(cli, new_sandbox):
    dev, name = new_sandbox(), new_key()
    dev.sh("echo before > /dev/shm/note")
    snapshot_id = cli.text("checkpoint", "create", dev.id, name).strip()
    assert name in cli.complaint("checkpoint", "create", dev.id, name, status=1)
    disk = json.loads(cli.text("checkpoint", "create", "--disk-only", "--json", dev.id))
    assert cli.text("checkpoint", "ls", "-q", dev.id).split() == [disk["id"], snapshot_id]
    rows = table(cli.text("checkpoint", "ls", dev.id))
    assert [(row["NAME"], row["TYPE"]) for row in rows] == [("-", "disk"), (name, "full")]

    dev.sh("echo after > /dev/shm/note")
    assert "no such checkpoint" in cli.complaint("rollback", dev.id, "absent", status=1)
    assert cli.text("rollback", dev.id, name) == f"{dev.id}\n"
    assert dev.sh("cat /dev/shm/note") == "before"
    assert b"is now stopped: 'airlock start'" in cli.run("rollback", dev.id, rows[0]["ID"])[1]
    assert cli.text("rollback", "-q", "--start", dev.id, snapshot_id) == ""
    assert dev.state == "running"

    dev.delete()
    for origin in (("--from", name), ("-t", rows[1]["ID"])):
        assert cli.text("run", *origin, "cat", "/dev/shm/note") == "before\n"
    for empty in ("", "snap_"):
        assert "empty" in cli.complaint("checkpoint", "rm", empty, status=1)
    assert cli.text("checkpoint", "rm", name, disk["id"]).split() == [name, disk["id"]]
    assert cli.text("checkpoint", "rm", "-f", name, snapshot_id) == ""
    assert "no such" in cli.complaint("create", "-t", snapshot_id, status=1)


def test_periodic_checkpoints_go_on_and_off(cli, new_sandbox):
    dev = new_sandbox()
    cli.text("checkpoint", "every", dev.id, "1h30m", "--keep", "7")
    assert dev.get()["periodic_snapshots"] == {"interval": "5400s", "keep": 7}
    cli.text("checkpoint", "off", dev.id)
    assert dev.get()["periodic_snapshots"] is None
    cli.text("checkpoint", "every", dev.id, "1h")
    cli.text("checkpoint", "every", dev.id, "OFF")
    assert dev.get()["periodic_snapshots"] is None


def test_stop_start_and_kill(cli, new_sandbox):
    dev = new_sandbox()
    dev.sh("echo kept > note")
    with cli.start("exec", dev.id, "sh", "-c", "echo ready; exec sleep 600") as process:
        assert process.stdout.readline() == b"ready\n"
        assert cli.text("stop", dev.id) == f"{dev.id}\n"
        assert b"its state is stop" in finish(process, 125)[1]
    assert "airlock start" in cli.complaint("exec", dev.id, "true", status=125)
    for command in ("wake", "pause", "stats"):
        assert "airlock start" in cli.complaint(command, dev.id, status=1)
    assert cli.text("start", "-q", dev.id) == ""
    assert cli.text("exec", dev.id, "cat", "note") == "kept\n"
    assert json.loads(cli.text("kill", "--json", dev.id))[0]["kind"] == "kill_sandbox"
    assert dev.state == "stopped"


def test_idle_policy_and_lifetime(cli, api, sweep):
    def create(*options):
        return json.loads(cli.text("create", "--json", *options))

    doomed = new_key()
    made = create("--name", doomed, "--idle-timeout", "1.5", "--idle-action", "Delete")
    assert (made["idle_timeout"], made["idle_action"]) == ("2s", "delete")
    made = create("--idle-timeout", "0", "--max-lifetime", "2 hours")
    assert (made["idle_timeout"], made["max_lifetime"]) == (None, "7200s")
    napper = create("--idle-timeout", "1s")["id"]
    wait_until(lambda: inspect(cli, napper)["state"] == "suspended", "the idle timeout")
    assert cli.text("exec", napper, "echo", "awake") == "awake\n"
    wait_until(lambda: not named(api, doomed), "the idle delete")


def test_stats(cli, sandbox):
    (figures,) = json.loads(cli.text("stats", "--json", sandbox.id))
    assert 0 < figures["memory_current"] < figures["memory_max"]
    (row,) = [row for row in table(cli.text("stats")) if row["NAME"] == "shared"]
    assert row["ID"] == sandbox.id[-12:]
    assert row["MEMORY"].endswith(f" / {figures['memory_max'] / 2**20:.0f}MiB")
    assert "no such sandbox" in cli.complaint("stats", "absent", status=1)


def test_a_pool_from_set_to_rm(cli):
    # The disk is no part of a base, so this shape needs no boot.
    pool = ("seed", "--disk", "11g")

    def ours():
        return [row for row in table(cli.text("pool", "ls")) if row["DISK"] == "11264MiB"]

    try:
        assert json.loads(cli.text("pool", "set", "--json", *pool, "1"))["size"] == 1
        wait_until(lambda: ours()[0]["READY"] == "1", "the pool to fill")
    finally:
        assert cli.text("pool", "rm", *pool) == "seed\n"
    assert ours() == []
    assert "airlock pool ls" in cli.complaint("pool", "rm", *pool, status=1)
    assert cli.text("pool", "rm", "-f", *pool) == ""
    assert "absent" in cli.complaint("pool", "set", "absent", "1", status=1)


def test_a_command_streams_through_a_checkpoint_and_a_fork(cli, new_sandbox, sweep):
    dev = new_sandbox()
    with cli.start("exec", dev.id, "cat") as process:
        for step in (("checkpoint", "create"), ("fork",), ("checkpoint", "ls")):
            process.stdin.write(b"line\n")
            process.stdin.flush()
            assert process.stdout.readline() == b"line\n"
            cli.text(*step, dev.id)
        assert finish(process, 0, b"last\n") == (b"last\n", b"")
    cli.text("checkpoint", "rm", *cli.text("checkpoint", "ls", "-q", dev.id).split())


@pytest.mark.slow
def test_commands_carry_on_through_restarts_of_the_server(new_server):
    server = new_server("--pool", 0)
    cli, dev = Cli(server.state), server.api.create()
    # More than the guest keeps, so that a new connection cannot start at the first byte.
    numbers = "".join(f"{n}\n" for n in range(1, 300001)).encode()
    script = 'seq 300000; read -r line; echo "got $line"; cat; exit 7'
    deaf = "echo ready; exec sleep 600"
    with (
        Path("/dev/zero").open("rb") as endless,
        cli.start("run", "--name", "brief", "sh", "-c", script) as run,
        cli.start("run", "--name", "brief", "sh", "-c", deaf) as impatient,
        cli.start("exec", dev.id, "sh", "-c", f"head -c1 >/dev/null; {deaf}", stdin=endless) as fed,
    ):
        assert run.stdout.read(len(numbers)) == numbers
        assert impatient.stdout.readline() == fed.stdout.readline() == b"ready\n"
        server.kill()
        assert b"input on its way" in finish(fed, 125)[1]
        assert b"lost the server; waiting" in impatient.stderr.readline()
        impatient.send_signal(signal.SIGINT)
        assert b"could not delete" in finish(impatient, 130)[1]

        server.start()
        run.stdin.write(b"this\n")
        run.stdin.flush()
        assert run.stdout.readline() == b"got this\n"
        server.restart()
        out, err = finish(run, 7, b"and this\n")
    assert (out, err.count(b"lost the server")) == (b"and this\n", 2)
    wait_until(lambda: not named(server.api, "brief"), "both runs to clean up")
