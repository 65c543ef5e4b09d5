"""
Members and engines fail. No acknowledged suspend may be lost, and no sandbox may run twice: the
guests' beats and the host's processes are the evidence, not the cluster's records.
"""

import contextlib
import os
import signal
import time

import pytest

from support import Sandbox, output_of, wait_until
from support.cluster import SHORT_LEASE
from support.faults import NO_ANSWER

# Beats come five times a second, so this many of another guest's show that one stands still.
QUIET_BEATS = 5


def rest_once(sandbox):
    """Leaves it running with newer marks. Returns those that its suspend saved."""
    saved = sandbox.marks
    sandbox.suspend()
    sandbox.wake()
    sandbox.mark()
    return saved


def await_silence(sandbox):
    def silent():
        heard = len(sandbox.pulse.beats)
        time.sleep(SHORT_LEASE / 5)
        return len(sandbox.pulse.beats) == heard

    wait_until(silent, f"{sandbox.id} to stand still")


def await_records(cluster):
    def answering():
        return all(each.api.get("/v1/sandboxes").status == 200 for each in cluster.replicas)

    wait_until(answering, "the replicas to reach the database")


def assert_unavailable(answer):
    assert answer.expect(503)["retryable"]


def test_what_a_killed_replica_accepted_is_done_and_its_stream_resumes_on_another(cluster, watch):
    worker, (doomed, _) = cluster.workers[0], cluster.replicas
    talker, sleeper = watch(worker, 2)
    script = "mkfifo gate; echo before; read word <gate; echo $word"
    command = Sandbox(doomed.api, talker.id).command("sh", "-c", script)
    with command.attach() as stream:
        last = stream.until("stdout")[-1]
        assert output_of([last]) == b"before\n"
        accepted = [Sandbox(doomed.api, sleeper.id).begin("suspend"), doomed.api.begin_create()]
        doomed.kill()
        with contextlib.suppress(*NO_ANSWER):
            assert list(stream) == []

    talker.sh("echo after >gate")
    command.api = cluster.api
    assert output_of(command.attach(last.id).rest()) == b"after\n"
    for each in accepted:
        cluster.api.succeed(each)
    assert Sandbox(cluster.api, accepted[1]["sandbox_id"]).sh("echo made") == "made"
    with cluster.only(worker):
        sleeper.wake()
    for sandbox in (talker, sleeper):
        sandbox.assert_alive_on(worker)
        sandbox.pulse.assert_ran_on(worker)


@pytest.mark.slow
@pytest.mark.parametrize("end", ["kill", "stop"])
def test_sandboxes_run_on_while_their_worker_restarts_within_its_lease(cluster, watch, end):
    worker = cluster.workers[0]
    worker.restart(*worker.flags, "--lease", "10m")
    running, suspended = watch(worker, 2)
    suspended.suspend()
    vmms = worker.vmms
    getattr(worker, end)()
    running.pulse.await_on(worker)
    assert running.state == "running"

    worker.start()
    running.assert_alive_on(worker)
    assert worker.vmms == vmms
    with cluster.only(worker):
        suspended.wake()
    suspended.assert_alive_on(worker)
    for sandbox in (running, suspended):
        sandbox.pulse.assert_ran_on(worker)


def test_what_a_dead_worker_had_suspended_goes_on_elsewhere(cluster, watch):
    dead, other = cluster.workers
    suspended, running = watch(dead, 2)
    with cluster.only(dead):
        saved = rest_once(running)
    suspended.suspend()
    dead.power_off()
    cluster.await_state(dead, "lost")
    running.await_state("failed")

    suspended.wake()
    running.act("start")
    dead.start()
    cluster.await_state(dead, "ready")
    suspended.assert_alive_on(other)
    running.assert_alive_on(other, saved)
    cluster.await_vms(0, 2)
    suspended.pulse.assert_ran_on(dead, other)
    running.pulse.assert_ran_on(dead, other, rewinds=1)


@pytest.mark.parametrize("failure", ["partition", pytest.param("kill", marks=pytest.mark.slow)])
def test_a_lost_worker_s_vms_stand_still_and_only_those_left_alone_go_on(cluster, watch, failure):
    """With its server killed, the wardens alone keep the lease."""
    lost, other = cluster.workers
    left, taken = watch(lost, 2)
    with cluster.only(lost):
        saved = rest_once(taken)
    vmms, generation = set(lost.vmms), cluster.node(lost)["generation"]
    if failure == "kill":
        lost.kill()
    else:
        cluster.partition(lost)
    # The recorder still hears them, so a later silence is their own.
    for sandbox in (left, taken):
        sandbox.pulse.await_on(lost, 1)

    cluster.await_state(lost, "lost")
    heard = len(left.pulse.beats)
    for sandbox in (left, taken):
        sandbox.await_state("failed")
    taken.act("start")
    taken.assert_alive_on(other, saved)
    taken.pulse.await_on(other, QUIET_BEATS)
    assert (len(left.pulse.beats), set(lost.vmms)) == (heard, vmms)

    if failure == "kill":
        lost.start()
    else:
        cluster.heal(lost)
    assert cluster.await_state(lost, "ready")["generation"] > generation
    left.await_state("running")
    left.assert_alive_on(lost)
    cluster.await_vms(1, 1)
    assert set(lost.vmms) < vmms
    taken.assert_alive_on(other, saved)
    left.pulse.assert_ran_on(lost)
    taken.pulse.assert_ran_on(lost, other, rewinds=1)


@pytest.mark.slow
def test_only_a_start_that_knows_of_the_loss_gives_up_a_lost_worker_s_vm(cluster, watch):
    lost, _ = cluster.workers
    api = cluster.api
    (sandbox,) = watch(lost)
    with cluster.only(lost):
        rest_once(sandbox)
    lost.kill()
    early = sandbox.begin("start")
    cluster.await_state(lost, "lost")
    assert "is lost" in api.fail(early, "failed_precondition")["message"]
    connect = f"/sandboxes/{sandbox.id.removeprefix('sbx_').replace('-', '')}/connect"
    assert api.post(connect, {"timeout": 60}).status == 503

    # As in the moment between its joining and its adopting the VM.
    joining = f"UPDATE workers SET state = 'starting', lease_ms = 600000 WHERE name = '{lost.name}'"
    cluster.postgres.sql(joining, cluster.database)
    late = sandbox.begin("start")
    lost.start()
    api.succeed(late)
    sandbox.assert_alive_on(lost)
    cluster.await_vms(1, 0)
    sandbox.pulse.assert_ran_on(lost)


@pytest.mark.slow
def test_a_crash_during_an_outage_of_the_database_is_recorded_after_it(cluster, watch):
    worker = cluster.workers[0]
    (sandbox,) = watch(worker)
    cluster.postgres.crash()
    os.kill(worker.vmms[0].pid, signal.SIGKILL)
    wait_until(lambda: "which crashed" in worker.log, "the worker to notice")
    cluster.postgres.start()
    await_records(cluster)
    sandbox.await_state("failed")


def test_a_suspend_on_a_worker_that_is_cut_off_is_never_published(cluster, watch):
    lost, other = cluster.workers
    (sandbox,) = watch(lost)
    with cluster.only(lost):
        saved = rest_once(sandbox)

    # It is held at its upload, and then can reach the bucket but not the database.
    cluster.partition(lost, cluster.s3.network)
    logged, late = len(lost.log), sandbox.begin("suspend")
    wait_until(lambda: lost.is_dialling(cluster.s3), "the upload to begin")
    cluster.partition(lost, cluster.postgres.network)
    cluster.heal(lost, cluster.s3.network)
    cluster.await_state(lost, "lost")
    assert cluster.api.finish(late)["state"] == "failed"

    sandbox.act("start")
    sandbox.assert_alive_on(other, saved)
    sandbox.mark()
    sandbox.suspend()
    cluster.heal(lost)
    cluster.await_state(lost, "ready")
    assert "after a failed operation" not in lost.log[logged:]
    cluster.await_vms(0, 0)
    with cluster.only(lost):
        sandbox.wake()
    sandbox.assert_alive_on(lost)
    assert cluster.api.finish(late)["state"] == "failed"
    sandbox.pulse.assert_ran_on(lost, other, lost, rewinds=1)


@pytest.mark.parametrize("leases", [pytest.param(0, marks=pytest.mark.slow), 2])
def test_a_restart_of_postgresql_evicts_nobody_and_loses_nothing(cluster, watch, leases):
    first, second = cluster.workers
    running, suspended = watch(first, 2)
    vmms = set(first.vmms)
    suspended.suspend()
    generations = {name: node["generation"] for name, node in cluster.nodes().items()}

    cluster.postgres.crash()
    assert_unavailable(cluster.api.get(running.path))
    assert_unavailable(cluster.api.post(f"{suspended.path}:wake", key=True))
    if leases:
        # Its worker cannot tell this from a partition.
        back_at = time.monotonic() + leases * SHORT_LEASE
        await_silence(running)
        time.sleep(max(back_at - time.monotonic(), 0))
    cluster.postgres.start()
    await_records(cluster)

    running.pulse.await_on(first)
    running.assert_alive_on(first)
    assert set(first.vmms) < vmms
    with cluster.only(second):
        suspended.wake()
    for sandbox in (running, suspended):
        sandbox.assert_alive_on(second)
        sandbox.pulse.assert_ran_on(first, second)
    assert {name: node["generation"] for name, node in cluster.nodes().items()} == generations


def test_without_the_bucket_a_suspend_and_a_move_fail_and_lose_nothing(cluster, watch):
    first, second = cluster.workers
    api = cluster.api
    (suspended,) = watch(first)
    suspended.suspend()
    (running,) = watch(second)
    cluster.drain(first)

    cluster.s3.stop()
    for accepted in [running.begin("suspend"), suspended.begin("wake")]:
        assert "bucket" in api.fail(accepted, "service_unavailable")["message"]
    running.assert_alive_on(second)
    assert suspended.state == "suspended"
    cluster.await_vms(0, 1)

    cluster.s3.start()
    running.mark()
    running.suspend()
    suspended.wake()
    suspended.assert_alive_on(second)
    suspended.pulse.assert_ran_on(first, second)
    suspended.delete()
    cluster.undrain(first)
    with cluster.only(first):
        running.wake()
    running.assert_alive_on(first)
    running.pulse.assert_ran_on(second, first)
