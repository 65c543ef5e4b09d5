"""A full host refuses, a burst waits, and churn leaves nothing behind."""

import contextlib
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import AIRLOCK, Sandbox, guard, wait_until
from support.jails import Process, all_processes, dialler_of, jail_of, launcher_of


def test_a_full_host_refuses_and_recovers(new_server):
    api = new_server("--pool", 1, "--max-memory", 2000).api
    api.await_full_pool()
    accepted = [api.begin_create() for _ in range(6)]
    operations = [api.finish(each) for each in accepted]
    made = [Sandbox(api, each["target_id"]) for each in operations if each["state"] == "succeeded"]
    refused = [each["terminal_error_code"] for each in operations if each["state"] == "failed"]
    assert len(made) in (2, 3), "the pool must give way, and no more than fits may start"
    assert refused == ["capacity_unavailable"] * (6 - len(made))
    memory = api.info()["memory"]
    assert memory["reserved_mib"] <= memory["capacity_mib"] == 2000

    # A suspended sandbox holds no memory, and needs it back to wake.
    made[0].suspend()
    newcomer = api.create()
    assert api.finish(made[0].begin("wake"))["terminal_error_code"] == "capacity_unavailable"
    assert made[0].state == "suspended"
    newcomer.delete()
    made[0].wake()
    assert [sandbox.sh("echo fine") for sandbox in made] == ["fine"] * len(made)


@pytest.mark.slow
def test_runs_that_queue_all_get_their_turn(new_server):
    server = new_server("--pool", 0, "--max-memory", 1300)
    holder = server.api.create()

    def run(*flags):
        command = [AIRLOCK, "run", "--state", server.state, *flags, "--", "echo", "ran"]
        return subprocess.run(
            command, capture_output=True, text=True, timeout=guard(120), check=False
        )

    for flags in ([], ["--queue", "1s"]):
        refused = run(*flags)
        assert refused.returncode == 125 and "the host is full" in refused.stderr
    with ThreadPoolExecutor() as threads:
        runs = [threads.submit(run, "--queue", "2m") for _ in range(3)]
        wait_until(lambda: len(server.api.sandboxes()) > 1, "an attempt")
        holder.delete()
    assert [each.result().stdout for each in runs] == ["ran\n"] * 3
    assert server.api.sandboxes() == []


def footprint(server):
    """All that a sandbox could leave behind, bar the database's rows."""
    process, launcher = Process(server.process.pid), launcher_of(server)
    dialler = dialler_of(server)
    files = {
        os.path.join(folder, name)
        for folder, folders, names in os.walk(server.state)
        for name in folders + names
    }
    return {
        "jails": launcher.children,
        "server's descriptors": sorted(
            target.partition(":")[0] for target in process.descriptors.values()
        ),
        "dialler's descriptors": len(dialler.descriptors),
        "dialler's threads": dialler.status["Threads"],
        "launcher's descriptors": launcher.descriptors,
        "server's mounts": (process.path / "mountinfo").read_text().count(str(server.state)),
        "files": files,
    }


def namespaces_in_use():
    found = set()
    for process in all_processes():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError, PermissionError):
            found |= {(process.namespace(kind), process.uids.pop()) for kind in ("net", "mnt")}
    return found


def churn(server, count):
    api = server.api
    api.create().delete()

    def settled():
        first = footprint(server)
        idle = first["server's descriptors"].count("socket") <= 6
        return first if idle and first["dialler's threads"] == "1" else None

    before = wait_until(settled, "connections to close")
    reserved = api.info()["memory"]["reserved_mib"]
    seen = set()

    def one_life(number):
        sandbox = api.create()
        jail = jail_of(server, sandbox)
        for process in (jail.warden, jail.gateway):
            seen.update((process.namespace(kind), process.uids.pop()) for kind in ("net", "mnt"))
        with sandbox.command("sleep", "600").attach() as stream:
            stream.until("process_started")
            if number % 5 == 0:
                sandbox.suspend()
            sandbox.delete()

    with ThreadPoolExecutor(3) as threads:
        list(threads.map(one_life, range(count)))

    with contextlib.suppress(AssertionError):
        wait_until(lambda: footprint(server) == before, "everything to be released", 10)
    assert footprint(server) == before
    assert api.info()["memory"]["reserved_mib"] == reserved
    assert len(seen) == 4 * count and not seen & namespaces_in_use()
    assert api.sandboxes() == []


def test_churn_leaves_nothing_behind(new_server):
    churn(new_server("--pool", 0), 10)


@pytest.mark.slow
def test_a_hundred_creates_and_deletes_leave_nothing_behind(new_server):
    churn(new_server("--pool", 0), 100)


@pytest.mark.slow
def test_a_burst_waits_its_turn(new_server):
    api = new_server("--pool", 2, "--overcommit", 4).api
    with ThreadPoolExecutor(25) as threads:
        names = list(threads.map(lambda _: api.create().sh("hostname"), range(25)))
    assert len(set(names)) == 25


@pytest.mark.slow
def test_three_hundred_commands_all_start_before_any_ends(new_sandbox):
    sandbox = new_sandbox()
    with contextlib.ExitStack() as streams, ThreadPoolExecutor(30) as threads:

        def start(_):
            stream = streams.enter_context(sandbox.command("sleep", "3600").attach())
            return stream.until("process_started")[-1]["pid"]

        pids = set(threads.map(start, range(300)))
        assert len(pids) == 300
        assert {process["pid"] for process in sandbox.processes()} == pids
