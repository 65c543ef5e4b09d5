"""Sandboxes that change workers, and the choice of a worker."""

import uuid
from collections import Counter

import pytest

from support import Sandbox, output_of, wait_until
from support.cluster import NODES
from support.contents import read_marks, write_marks

# Room for the default shape's shared memory and one VM, emulated or not, and never for two.
ROOM_FOR_ONE = ("--max-memory", 1400)


def test_a_sandbox_wakes_on_another_worker_with_its_process_and_its_unsynced_file(cluster, watch):
    first, second = cluster.workers
    (sandbox,) = watch(first)
    before = cluster.s3.objects(cluster.bucket)
    sandbox.suspend()
    assert cluster.s3.objects(cluster.bucket).keys() - before.keys()
    with cluster.only(second):
        sandbox.wake()
    sandbox.assert_alive_on(second)
    cluster.await_vms(0, 1)

    # Whatever the first worker still has of it is out of date.
    sandbox.mark()
    sandbox.suspend()
    with cluster.only(first):
        sandbox.wake()
    sandbox.assert_alive_on(first)
    cluster.await_vms(1, 0)
    sandbox.pulse.assert_ran_on(first, second, first)


@pytest.mark.slow
def test_a_checkpoint_is_used_on_another_worker(cluster, watch):
    first, second = cluster.workers
    (sandbox,) = watch(first)
    kept, snapshot = sandbox.marks, sandbox.checkpoint()
    sandbox.mark()
    with cluster.only(second):
        sandbox.rollback(snapshot)
        sandbox.assert_alive_on(second, kept)
        sandbox.delete()
        copy = cluster.api.create(template=snapshot)
    assert (cluster.worker_of(copy), read_marks(copy)) == (second, kept)


@pytest.mark.slow
def test_a_stopped_sandbox_and_a_checkpoint_of_its_disk_boot_on_another_worker(cluster, watch):
    first, second = cluster.workers
    (sandbox,) = watch(first)
    sandbox.act("stop")
    snapshot = sandbox.checkpoint()
    with cluster.only(second):
        first.stop()
        sandbox.act("start")
        copy = cluster.api.create(template=snapshot)
    for each in (sandbox, copy):
        assert (cluster.worker_of(each), read_marks(each)) == (second, sandbox.marks.on_disk)


def test_a_drain_moves_sandboxes_in_every_state_and_their_streams_go_on(cluster, watch):
    first, second = cluster.workers
    api = cluster.api
    running, paused, suspended, stopped = watch(first, 4)
    for accepted in (paused.begin("pause"), suspended.begin("suspend"), stopped.begin("stop")):
        api.succeed(accepted)
    script = "mkfifo gate; echo before; read word <gate; echo $word"
    with running.command("sh", "-c", script).attach() as stream:
        stream.until_output(b"before\n")
        cluster.drain(first)
        assert cluster.node(first)["draining"]
        assert (first.vmms, paused.state) == ([], "paused")
        assert (suspended.state, stopped.state) == ("suspended", "stopped")

        first.stop()
        running.sh("echo after >gate")
        events = stream.rest()
    assert output_of(events) == b"after\n"
    assert [event["exit_code"] for event in events if event.name == "process_exited"] == [0]

    booting = stopped.begin("start")
    paused.wake()
    suspended.wake()
    for sandbox in (running, paused, suspended):
        sandbox.assert_alive_on(second)
        sandbox.pulse.assert_ran_on(first, second)
    api.succeed(booting)
    assert read_marks(stopped) == stopped.marks.on_disk
    cluster.await_vms(0, 4)


def test_a_drain_keeps_an_e2b_timeout_and_takes_no_sandbox_until_it_is_undone(cluster):
    first, second = cluster.workers
    api = cluster.api
    with cluster.only(first):
        made = api.post("/v2/sandboxes", {"templateID": "base", "timeout": 3000}).expect(201)
    sandbox = Sandbox(api, f"sbx_{uuid.UUID(made['sandboxID'])}")
    deadline = sandbox.get()["deadline"]
    assert deadline["at"]

    cluster.drain(first)
    assert (sandbox.state, cluster.worker_of(sandbox)) == ("running", second)
    assert sandbox.get()["deadline"] == deadline
    assert cluster.worker_of(api.create()) is second
    cluster.undrain(first)
    assert not cluster.node(first)["draining"]
    assert cluster.worker_of(api.create()) is first


@pytest.mark.slow
def test_a_worker_that_drains_as_it_stops_takes_sandboxes_again_once_it_is_back(cluster, watch):
    first, second = cluster.workers
    first.restart(*first.flags, "--drain-on-stop")
    (sandbox,) = watch(first)
    first.stop()
    assert first.vmms == []
    sandbox.await_state("running")
    sandbox.assert_alive_on(second)
    sandbox.pulse.assert_ran_on(first, second)

    first.start()
    assert not cluster.await_state(first, "ready")["draining"]
    assert cluster.worker_of(cluster.api.create()) is first


@pytest.mark.slow
def test_a_worker_is_removed_only_once_it_is_drained_and_stopped(cluster, watch):
    first, second = cluster.workers
    (sandbox,) = watch(first)
    cluster.api.delete(f"{NODES}/{first.name}").expect_error(409, "conflict")
    drained = cluster.run("node", "drain", first.name)
    assert drained.returncode == 0, drained.stderr
    first.stop()
    removed = cluster.run("node", "rm", first.name)
    assert removed.returncode == 0, removed.stderr
    assert list(cluster.nodes()) == [second.name]
    assert first.name not in cluster.run("node", "ls").stdout
    sandbox.await_state("running")
    sandbox.assert_alive_on(second)
    sandbox.pulse.assert_ran_on(first, second)


@pytest.mark.slow
def test_a_warm_pool_is_preferred_to_an_emptier_worker(cluster):
    _, second = cluster.workers
    second.restart(*second.flags, "--pool", 1)
    for count in (1, 2, 3):
        wait_until(lambda: cluster.node(second)["pool_ready"] == 1, "the pool to fill", 120)
        cluster.await_vms(0, count)
        waiting = set(second.vmms)
        assert cluster.worker_of(cluster.api.create()) is second
        assert waiting <= set(second.vmms)
        cluster.await_vms(0, count + 1)


@pytest.mark.slow
def test_a_full_worker_is_passed_over_even_for_a_sandbox_whose_files_it_has(cluster, watch):
    first, second = cluster.workers
    first.restart(*first.flags, *ROOM_FOR_ONE)
    (sandbox,) = watch(first)
    sandbox.suspend()
    with cluster.only(first):
        cluster.api.create()
        cluster.api.fail(cluster.api.begin_create(), "capacity_unavailable")
    sandbox.wake()
    sandbox.assert_alive_on(second)
    assert [cluster.worker_of(cluster.api.create()) for _ in range(2)] == [second, second]
    cluster.await_vms(1, 3)


@pytest.mark.slow
@pytest.mark.parametrize(("count", "workers"), [(4, 1), (6, 2)])
def test_only_a_large_fork_spreads(cluster, count, workers):
    parent = cluster.api.create()
    marks = write_marks(parent)
    children = parent.fork(count)
    places = Counter(map(cluster.worker_of, [parent, *children]))
    assert len(places) == workers
    cluster.await_vms(*(places[worker] for worker in cluster.workers))
    assert [read_marks(child) for child in children] == [marks] * count
