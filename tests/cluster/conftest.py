"""One cluster for all the tests that break it. It is mended after each."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.beats import POLICY, Recorder, Watched
from support.cluster import SHORT_LEASE, Cluster
from support.cluster_annex import Annex


@pytest.fixture(scope="session")
def shared_cluster():
    made = Cluster("--pool", 0, "--min-memory", 256, worker_flags=("--lease", f"{SHORT_LEASE}s"))
    with contextlib.closing(made):
        made.start()
        yield made


def _mend(cluster, flags):
    for engine in (cluster.postgres, cluster.s3):
        if not engine.process:
            engine.start()
    for member in cluster.members:
        cluster.heal(member)
        if member.process and member.flags != flags[member]:
            member.flags = flags[member]
            member.stop()
        if not member.process:
            member.launch(*flags[member])
    for member in cluster.members:
        member.await_ready()
    cluster.await_workers()
    for worker in cluster.workers:
        cluster.undrain(worker)


@pytest.fixture
def cluster(shared_cluster):
    """Whole, with no sandbox and no pool. Stop, cut, drain or restart with other flags at will."""
    flags = {member: member.flags for member in shared_cluster.members}
    with shared_cluster.api.sweeping():
        yield shared_cluster
        _mend(shared_cluster, flags)
    shared_cluster.await_vms(0, 0)


@pytest.fixture(scope="session")
def shared_recorder(shared_cluster):
    with contextlib.closing(Recorder(shared_cluster)) as recorder:
        yield recorder


@pytest.fixture
def watch(cluster, shared_recorder):
    """Makes Watched sandboxes on a worker. Any that the other worker has would be moved."""

    def create_one(worker):
        sandbox = Watched(shared_recorder, cluster.api.create(network_policy=POLICY))
        sandbox.pulse.await_on(worker, 1)
        return sandbox

    def create(worker, count=1):
        with cluster.only(worker), ThreadPoolExecutor() as threads:
            return list(threads.map(create_one, [worker] * count))

    return create


@pytest.fixture(scope="session")
def annex_grounds(shared_cluster):
    return shared_cluster.switch.add_host(), shared_cluster.s3.new_bucket()


@pytest.fixture
def new_annex(shared_cluster, annex_grounds):
    """Makes empty clusters beside the shared one, and removes their members after."""
    with contextlib.ExitStack() as cleanup:

        def make():
            make.annexes.append(Annex(shared_cluster, *annex_grounds))
            return cleanup.enter_context(contextlib.closing(make.annexes[-1]))

        make.annexes = []
        yield make


@pytest.fixture
def annex(new_annex):
    return new_annex()
