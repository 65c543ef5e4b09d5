"""Builds that a replica accepts and a worker runs."""

import pytest

from support import wait_until
from support.images import busybox_archive, start_import
from support.plans import PlanBuild, on, run


def succeed(build):
    """Build.succeed looks at the image's file, which no replica has."""
    record = build.finish()
    assert record["state"] == "succeeded", record


@pytest.fixture(scope="module")
def tiny(shared_cluster, tmp_path_factory):
    succeed(start_import(shared_cluster, "tiny", busybox_archive(tmp_path_factory.mktemp("image"))))
    return on("tiny")


def begin_endless_build(cluster, tiny, worker):
    with cluster.only(worker):
        build = PlanBuild(cluster, "endless", tiny, run("echo waiting; sleep 600"))
        build.await_output("waiting")
    return build


@pytest.mark.slow
def test_a_build_waits_for_a_worker_and_its_cache_serves_the_other(cluster, tiny):
    first, second = cluster.workers
    steps = [tiny, run("head -c 8 /dev/urandom >/a")]
    for worker in cluster.workers:
        cluster.drain(worker)
    build = PlanBuild(cluster, "shared", *steps)
    assert cluster.postgres.sql(
        "SELECT state, node_id FROM builds WHERE name = 'shared'", cluster.database
    ) == [("pending", "")]
    cluster.undrain(first)
    succeed(build)

    cluster.drain(first)
    cluster.undrain(second)
    again = PlanBuild(cluster, "longer", *steps, run("test $(wc -c </a) = 8"))
    succeed(again)
    assert cluster.postgres.sql(
        "SELECT node_id, steps_run, steps_cached FROM builds WHERE name IN ('shared', 'longer')"
        " ORDER BY id",
        cluster.database,
    ) == [(cluster.node(first)["id"], "1", "0"), (cluster.node(second)["id"], "1", "1")]


def test_a_cancel_reaches_the_worker(cluster, tiny):
    build = begin_endless_build(cluster, tiny, cluster.workers[0])
    cluster.await_vms(1, 0)
    cluster.replicas[1].api.post(f"{build.path}:cancel").expect(200)
    assert build.fail() == "the build was canceled"
    cluster.await_vms(0, 0)


@pytest.mark.slow
def test_a_lost_workers_build_goes_on_elsewhere(cluster, tiny):
    doomed = cluster.workers[0]
    build = begin_endless_build(cluster, tiny, doomed)
    doomed.power_off()
    wait_until(lambda: build.log.count("\nwaiting") == 2, "the step to run again", 120)
    assert "the build was interrupted" in build.log
    cluster.await_vms(0, 1)
    cluster.api.post(f"{build.path}:cancel").expect(200)
