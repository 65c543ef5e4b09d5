"""Pools per template and shape, and what a new kernel, agent or stock template does to them."""

import hashlib
import json

import pytest

from support import wait_until
from support.cache import newest, other_cache, replace

USUAL = {"vcpu": 1, "memory_mib": 512, "disk_mib": 10240}
# A spec of its own that needs no boot of its own.
ROOMY = USUAL | {"disk_mib": 11264}


def put(api, template="seed", **fields):
    return api.request("PUT", "/v1/pools", {"template": template, **fields})


def pools(api):
    return [pool for page in api.pages("/v1/pools", limit=1) for pool in page]


def summary(api):
    return [(pool["template"], pool["source"], pool["size"], pool["ready"]) for pool in pools(api)]


def test_a_pool_serves_its_shape_and_goes_when_set_to_zero(api, new_sandbox):
    try:
        made = put(api, size=1, resources={"disk_mib": ROOMY["disk_mib"]}).expect(200)
        assert (made["template"], made["resources"]) == ("seed:latest", ROOMY)
        assert (made["size"], made["source"]) == (1, "api")
        before = api.await_full_pool()
        assert before["target"] == 2
        assert summary(api) == [("seed:latest", "flag", 1, 1), ("seed:latest", "api", 1, 1)]

        sandbox = new_sandbox(template="base", resources=ROOMY)
        after = api.await_full_pool()
        assert (after["hits"], after["misses"]) == (before["hits"] + 1, before["misses"])
        assert sandbox.get()["template_digest"] == made["template_digest"]
        assert int(sandbox.sh("df -m --output=size / | tail -1")) > USUAL["disk_mib"]
    finally:
        removed = put(api, "seed:latest", size=0, resources=ROOMY).expect(200)
    assert (removed["size"], removed["ready"]) == (0, 0)
    assert api.await_full_pool()["target"] == 1
    assert summary(api) == [("seed:latest", "flag", 1, 1)]


@pytest.mark.parametrize(
    ("fields", "status", "cause"),
    [
        ({}, 422, "size"),
        ({"size": "2"}, 422, "size"),
        ({"size": -1}, 400, "size must be from 0 to 1024"),
        ({"size": 1025}, 400, "size must be from 0 to 1024"),
        ({"size": 2**32 + 1}, 400, "size must be from 0 to 1024"),
        ({"size": 1, "resources": {"vcpu": 0}}, 400, "resources.vcpu"),
        ({"size": 1, "resources": {"memory_mib": 128}}, 400, "resources.memory_mib"),
        ({"size": 1, "template": "no such"}, 422, "a template's name"),
        ({"size": 1, "template": "absent"}, 404, "no template named absent"),
        ({"size": 1, "template": "seed:old"}, 412, "has no tag old"),
        ({"size": 1024, "resources": {"memory_mib": 8192}}, 412, "MiB of memory"),
    ],
)
def test_a_bad_pool_is_refused_with_its_cause(api, fields, status, cause):
    refused = put(api, **fields)
    assert cause in json.dumps(refused.expect(status))
    assert [(pool["source"], pool["size"]) for pool in pools(api)] == [("flag", 1)]


def boot_files(server, folder):
    """The kernel and initramfs of each base, or of each machine."""
    paths = (server.state / "data" / folder).glob("*/manifest.json")
    manifests = [json.loads(path.read_text()) for path in paths]
    return [(manifest["kernel"], manifest["initramfs"]) for manifest in manifests]


@pytest.mark.slow
def test_a_new_kernel_and_agent_refresh_stored_pools_and_old_snapshots_wake(
    new_server, monkeypatch
):
    server = new_server("--pool", 0, shares_boots=False)
    api = server.api
    sleeper = api.create()
    sleeper.sh("echo kept > /dev/shm/note")
    sleeper.suspend()
    put(api, "base", size=1).expect(200)
    api.await_full_pool()
    [old] = boot_files(server, "bases")

    with other_cache(monkeypatch) as cache:
        part = newest(cache, "kernel")
        kernel = (part / "vmlinux").read_bytes() + b"\0"
        replace(part / "vmlinux", kernel)
        replace(part / "sha256", hashlib.sha256(kernel).hexdigest().encode())
        # The agent and the modules make up the initramfs, so either changes its digest.
        last = max((part / "boot-modules").iterdir())
        last.rename(last.with_name(f"99{last.name[2:]}"))
        server.restart("--pool", 1)

    api.await_full_pool()
    assert summary(api) == [("base:latest", "api", 1, 1), ("seed:latest", "flag", 1, 1)]
    [new] = boot_files(server, "bases")
    assert new[0] != old[0] and new[1] != old[1]
    assert sorted(boot_files(server, "machines")) == sorted([old, new, new])
    sleeper.wake()
    assert sleeper.sh("cat /dev/shm/note") == "kept"


@pytest.mark.slow
def test_pools_follow_a_new_stock_template(new_server, monkeypatch):
    server = new_server("--pool", 1)
    api = server.api
    old = put(api, size=1, resources=ROOMY).expect(200)["template_digest"]
    put(api, f"seed@{old[:19]}", size=1).expect(200)
    with other_cache(monkeypatch) as cache:
        replace(newest(cache, "root") / "sha256", b"0" * 64)
        server.restart()

    assert api.await_full_pool()["ready"] == 3
    new = api.create(resources=ROOMY).get()["template_digest"]
    assert [pool["template_digest"] for pool in pools(api)] == [new, new, old] and new != old
    assert api.info()["pool"]["hits"] == 1
    variants = api.get("/v1/templates/seed").expect(200)["variants"]
    assert [each["reference"] for each in variants] == ["seed:latest", f"seed@{old}"]


@pytest.mark.slow
def test_pools_fit_together_and_give_way_to_sandboxes(new_server):
    api = new_server("--pool", 1, "--max-memory", 2100).api
    put(api, size=1, resources=ROOMY).expect(200)
    refused = put(api, "base", size=3)
    refused.expect_error(412, "failed_precondition")
    assert refused.details["reason"] == "pool_too_large"
    api.await_full_pool()

    sandboxes = [api.create(resources={"disk_mib": 12288}) for _ in range(2)]
    assert sum(pool["ready"] for pool in pools(api)) < 2
    api.delete_sandboxes([sandbox.id for sandbox in sandboxes])
    wait_until(lambda: [pool["ready"] for pool in pools(api)] == [1, 1], "both pools to refill")
