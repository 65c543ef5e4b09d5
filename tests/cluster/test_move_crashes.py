"""A worker's server dies at each step of a move, and is started again within its lease."""

import contextlib

import pytest

from support import wait_until
from support.beats import POLICY, Recorder, Watched
from support.cluster import Cluster
from support.faults import MOVE_POINTS, Faults

pytestmark = pytest.mark.slow

LEAVING = ["snapshot.published", "object.noted", "object.put", "archive.shipped", "operation.acted"]
ARRIVING = ["receive.filled", "archive.loaded", "wake.spent", "vm.resumed", "operation.acted"]


def test_a_move_goes_on_from_every_step():
    assert set(LEAVING + ARRIVING) >= MOVE_POINTS
    with contextlib.ExitStack() as cleanup:
        made = Cluster("--pool", 0, worker_flags=("--lease", "10m"))
        cluster = cleanup.enter_context(contextlib.closing(made))
        cluster.start()
        faults = {worker: Faults(worker) for worker in cluster.workers}
        for worker in cluster.workers:
            worker.restart()
        cluster.await_workers()
        recorder = cleanup.enter_context(contextlib.closing(Recorder(cluster)))
        source, target = cluster.workers
        with cluster.only(source):
            sandbox = Watched(recorder, cluster.api.create(network_policy=POLICY))
        sandbox.pulse.await_on(source, 1)
        route = [source]

        for points in zip(LEAVING, ARRIVING, strict=True):
            sandbox.mark()
            for worker, point in zip((source, target), points, strict=True):
                faults[worker].clear()
                faults[worker].arm(point, 1)
            cluster.begin_drain(source)
            for worker in (source, target):
                faults[worker].await_death()
                worker.start()
            wait_until(lambda: sandbox.state == "running", f"the move past {points}")
            sandbox.assert_alive_on(target)
            sandbox.pulse.await_on(target, 1)
            cluster.await_vms(*(int(worker is target) for worker in cluster.workers))
            assert list((source.state / "data/machines").iterdir()) == []
            assert len(list((target.state / "data/machines").iterdir())) == 1
            cluster.undrain(source)
            route.append(target)
            source, target = target, source
        sandbox.pulse.assert_ran_on(*route)
