"""Clean-up that spares what is in use, and builds that outlast their server."""

import contextlib
import shutil

import pytest

from support import Sandbox, Server, wait_until
from support.faults import BUILD_POINTS, NO_ANSWER, Faults
from support.images import busybox_archive, read_in, release_of, rootfs_of, start_import, tool
from support.plans import PlanBuild, on, run, start

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    return busybox_archive(tmp_path_factory.mktemp("image"))


@pytest.fixture
def faults():
    with contextlib.closing(Server("--pool", 0, "--build-egress", "none")) as server:
        faults = Faults(server)
        server.start()
        yield faults


def stored(server):
    data = server.state / "data"
    return {
        f"{folder}/{path.name}"
        for folder in ("blobs", "bases", "machines")
        for path in (data / folder).iterdir()
    }


def remove(api, reference):
    assert api.delete(f"/v1/templates/{reference}").status == 204


def prune(api):
    return api.post("/v1/templates:prune", {"cache": True}).expect(200)


def test_clean_up_spares_what_a_sandbox_or_a_snapshot_needs(faults, archive):
    server, api = faults.server, faults.server.api
    at_first = stored(server)
    start_import(server, "tiny", archive).succeed()
    steps = [on("tiny"), run("echo built >/built"), start("echo run >>/runs; sleep 9999", "true")]
    rootfs = PlanBuild(server, "app", *steps).succeed()
    sandbox = api.create(template="app")
    snapshot = sandbox.checkpoint()
    sandbox.suspend()

    for name in ("app", "tiny"):
        remove(api, name)
    assert prune(api)["freed_bytes"] > 0
    assert [template["name"] for template in api.items("/v1/templates")] == ["base", "seed"]
    api.fail(api.begin_create(template="app"), "not_found")
    server.restart()
    sandbox.wake()
    sandbox.act("stop")
    sandbox.act("start")
    assert sandbox.sh("cat /built /runs") == "built\nrun\nrun"

    sandbox.delete()
    prune(api)
    copy = api.create(template=snapshot, restore_memory=False)
    assert copy.sh("cat /built") == "built"
    api.delete_snapshot(snapshot)
    prune(api)
    assert rootfs.exists()

    Sandbox(api, copy.id).delete()
    prune(api)
    wait_until(lambda: stored(server) == at_first, "all of its files to go")


def test_prune_takes_only_releases_without_a_tag_and_spares_a_running_build(faults, archive):
    server, api = faults.server, faults.server.api
    start_import(server, "tiny", archive).succeed()
    old = PlanBuild(server, "app", on("tiny"), run("echo 1 >/version")).succeed()
    old_digest = release_of(server, "app")["digest"]
    new = PlanBuild(server, "app", on("tiny"), run("echo 2 >/version")).succeed()
    assert rootfs_of(server, f"app@{old_digest}") == old
    assert api.post("/v1/templates:prune", {}).expect(200)["releases"] == 1
    assert (old.exists(), new.exists()) == (False, True)

    steps = [on("app"), run("echo a >/a"), run("echo now; sleep 5; echo b >/b")]
    build = PlanBuild(server, "child", *steps)
    build.await_output("now")
    remove(api, "app")
    prune(api)
    rootfs = build.succeed()
    assert [read_in(rootfs, path) for path in ("/version", "/a", "/b")] == ["2\n", "a\n", "b\n"]

    for reference in ("seed", "base:latest", f"base@{release_of(server, 'base')['digest']}"):
        api.delete(f"/v1/templates/{reference}").expect_error(409, "conflict")


def test_a_build_goes_on_after_a_restart(faults, archive):
    server = faults.server
    start_import(server, "tiny", archive).succeed()
    build = PlanBuild(server, "app", on("tiny"), run("echo 1 >/a"), run("echo now; sleep 4"))
    build.await_output("now")
    server.restart()
    assert build.counts() == (1, 1)
    assert "the server was restarted" in build.log
    assert not any((server.state / "data/machines").iterdir())


def test_a_death_at_any_point_loses_no_build_and_leaves_no_file(faults, archive):
    server, api = faults.server, faults.server.api
    at_first = stored(server)
    start_import(server, "tiny", archive).succeed()

    def cycle(word):
        with contextlib.suppress(*NO_ANSWER):
            PlanBuild(server, "app", on("tiny"), run(f"echo {word} >/word")).finish()
            remove(api, "app")

    def newest_succeeded():
        """The server may have died before it could tell the build's id."""
        newest = api.items("/admin/api/v1/templates/app/builds")[0]
        assert newest["state"] != "failed", newest
        return newest["state"] == "succeeded"

    faults.clear()
    cycle("dry")
    passed = [point for point in faults.passed if point in BUILD_POINTS]
    assert set(passed) == BUILD_POINTS
    for index, point in enumerate(passed):
        faults.clear()
        faults.arm(point, passed[: index + 1].count(point))
        cycle(index)
        faults.await_death()
        server.start()
        if point == "blob.removed":
            assert api.get("/v1/templates/app").status == 404
        else:
            wait_until(newest_succeeded, "the build to end")
            assert read_in(rootfs_of(server, "app"), "/word") == f"{index}\n"
            remove(api, "app")

    remove(api, "tiny")
    prune(api)
    assert stored(server) == at_first


def test_an_upload_of_the_kernels_own_bytes_does_not_get_it_removed(faults):
    server, raw = faults.server, {"Content-Type": "application/octet-stream"}
    at_first = stored(server)
    smallest = min((server.state / "data/blobs").iterdir(), key=lambda path: path.stat().st_size)
    for data in (smallest.read_bytes(), b"other"):
        server.api.post("/admin/api/v1/blobs", data, headers=raw).expect(201)
    assert prune(server.api)["freed_bytes"] == len(b"other")
    assert stored(server) == at_first


def test_the_cache_gives_way_on_a_disk_that_is_nearly_full(archive):
    with contextlib.ExitStack() as cleanup:
        server = Server("--pool", 0)
        server.state.mkdir()
        tool("mount", "-t", "tmpfs", "-o", "size=1500m,mode=755", "small", server.state)
        cleanup.callback(shutil.rmtree, server.folder, ignore_errors=True)
        cleanup.callback(tool, "umount", server.state)
        cleanup.callback(server.run, "serve", "--stop", "--purge")
        server.start()
        cleanup.callback(server.stop)
        first = start_import(server, "one", archive)
        rootfs = first.succeed()
        second = start_import(server, "two", archive)
        assert second.succeed() == rootfs
        assert "cached" not in second.log
