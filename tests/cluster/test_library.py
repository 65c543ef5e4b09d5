"""A template's blobs, on their way through a real cluster."""

import pytest

from support import wait_until
from support.images import busybox_archive, release_of, start_import
from support.plans import PlanBuild, on, run

SHAPE = {"memory_mib": 256}


def set_pool(api, size):
    api.request("PUT", "/v1/pools", {"template": "app", "size": size, "resources": SHAPE}).expect(
        200
    )


@pytest.mark.slow
def test_a_template_reaches_every_worker_and_leaves_them(cluster, tmp_path):
    api, (first, second) = cluster.api, cluster.workers

    def holders(digest):
        return [m for m in cluster.members if (m.state / "data" / "blobs" / digest).exists()]

    def objects_of(digest):
        query = f"SELECT name FROM objects WHERE subject = '{digest}'"
        return {row[0] for row in cluster.postgres.sql(query, cluster.database)}

    with cluster.only(first):
        start_import(cluster, "tiny", busybox_archive(tmp_path)).succeed()
    with cluster.only(second):
        PlanBuild(cluster, "app", on("tiny"), run("echo built >/built")).succeed()
    release = release_of(cluster, "app")
    digest = release["rootfs"]
    assert holders(digest) == [second]
    assert release["size"] == (second.state / "data" / "blobs" / digest).stat().st_size
    (name,) = objects_of(digest)
    assert name in cluster.s3.objects(cluster.bucket)

    set_pool(api, 1)
    wait_until(lambda: cluster.node(first)["pool_ready"] == 1, "the pool to fill", 120)
    set_pool(api, 0)
    with cluster.only(first):
        sandbox = api.create(template="app", resources=SHAPE)
        assert sandbox.sh("cat /built").strip() == "built"
        api.delete_sandboxes([sandbox.id])

    for template in ("app", "tiny"):
        assert api.delete(f"/v1/templates/{template}").status == 204
    api.post("/v1/templates:prune", {"cache": True}).expect(200)
    wait_until(lambda: not objects_of(digest) and not holders(digest), "the sweepers", 180)
    assert name not in cluster.s3.objects(cluster.bucket)
