"""The wardens keep a worker's lease by themselves. The host's processes are the evidence."""

import contextlib
import os
import signal
import socket
import struct
import time

import pytest

from support import wait_until
from support.audit import processes_of
from support.jails import Jail

pytestmark = pytest.mark.slow

# Far less than the guest stands still, and more than a command takes.
CLOCK_TOLERANCE = 2


def lease_end(worker):
    (until_ms,) = struct.unpack_from("q", (worker.state / "data/lease").read_bytes())
    return until_ms / 1000


def await_lease_end(worker):
    wait_until(lambda: time.clock_gettime(time.CLOCK_BOOTTIME) > lease_end(worker), "the lease")


def is_stopped(vmm):
    return all(thread.status["State"].startswith("T") for thread in vmm.threads)


def jail_on(worker):
    ((machine, _),) = processes_of(worker, "warden")
    return Jail(worker.state, machine)


@contextlib.contextmanager
def calling(jail):
    """A connection to its warden, as the server makes one for each request."""
    folder = os.open(jail.folder, os.O_PATH)
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as connection:
        connection.connect(f"/proc/self/fd/{folder}/warden.sock")
        os.close(folder)
        yield connection


def resume(jail):
    warden_resume, wire_ok = 20, 1
    with calling(jail) as connection:
        connection.send(struct.pack(">IH", 2, warden_resume))
        assert struct.unpack_from(">IH", connection.recv(4096))[1] == wire_ok


@contextlib.contextmanager
def hanging(server):
    os.kill(server.process.pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(server.process.pid, signal.SIGCONT)


def test_a_guest_stands_still_under_a_hung_server_and_goes_on_with_the_right_time(cluster, watch):
    worker = cluster.workers[0]
    (sandbox,) = watch(worker)
    jail = jail_on(worker)
    with hanging(worker):
        # Requests that never come keep the warden from its main loop.
        with contextlib.ExitStack() as silent:
            for _ in range(4):
                silent.enter_context(calling(jail))
            await_lease_end(worker)
            wait_until(lambda: is_stopped(jail.vmm), "the VM to stand still", 5)
        heard = len(sandbox.pulse.beats)
        resume(jail)
        cluster.await_state(worker, "lost")
        time.sleep(2 * CLOCK_TOLERANCE)
        assert is_stopped(jail.vmm)
        assert len(sandbox.pulse.beats) <= heard + 1

    cluster.await_state(worker, "ready")
    sandbox.await_state("running")
    sandbox.assert_alive_on(worker)
    before, guest, after = time.time(), float(sandbox.sh("date +%s.%N")), time.time()
    assert before - CLOCK_TOLERANCE < guest < after + CLOCK_TOLERANCE
    sandbox.pulse.assert_ran_on(worker)


def test_an_adopted_warden_obeys_and_a_paused_guest_stays_paused(cluster, watch):
    worker = cluster.workers[0]
    running, paused = watch(worker, 2)
    paused.pause()
    worker.restart()
    running.assert_alive_on(worker)
    heard = len(paused.pulse.beats)

    worker.kill()
    await_lease_end(worker)
    wait_until(lambda: sum(map(is_stopped, worker.vmms)) == 1, "the VM to stand still", 5)
    worker.start()
    running.await_state("running")
    running.assert_alive_on(worker)
    assert (paused.state, len(paused.pulse.beats)) == ("paused", heard)
    paused.wake()
    paused.assert_alive_on(worker)
