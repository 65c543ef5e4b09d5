"""An organisation's quotas, and each way round them that a member's key has."""

import json
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import Sandbox, wait_until
from support.images import busybox_archive, start_import
from support.limits import limited
from support.plans import PlanBuild, on, run, start

MIB = 1 << 20
DISK_MIB = 10240
NO_QUOTAS = {"sandboxes": None, "vcpu": None, "memory_mib": None, "storage_mib": None}
UNUSED = dict.fromkeys([*NO_QUOTAS, "active_sandboxes"], 0)
WAKES = {"wake": {"on": ["command"]}}
CEILING = {"egress": {"default_action": "deny", "allow": [{"domain": "API.test."}]}}


@pytest.fixture
def org(server):
    with limited(server) as made:
        yield made


def refused(response, reason):
    error = response.expect_error(429, "quota_exceeded")
    assert (response.details["reason"], error["retryable"]) == (reason, False)
    return error["message"]


def try_create(api, **fields):
    return api.post("/v1/sandboxes", {"template": "seed"} | fields, key=True)


def try_act(sandbox, action, **fields):
    return sandbox.api.post(f"{sandbox.path}:{action}", fields or None, key=True)


def try_upload(api, data):
    headers = {"Content-Type": "application/octet-stream"}
    return api.post("/admin/api/v1/blobs", data, headers=headers)


def test_every_role_reads_the_limits_and_only_an_operator_sets_them(server, org):
    path = f"{org.path}/limits"
    assert org.client("read_only").get(path).expect(200) == {
        "org_id": org.id,
        "quotas": NO_QUOTAS,
        "default_sandboxes": None,
        "usage": UNUSED,
        "egress_ceiling": None,
        "private_ranges": [],
    }
    shown = org.limit(quotas={"vcpu": 0}, egress_ceiling=CEILING, private_ranges=["10.1.2.3/16"])
    assert shown["quotas"] == NO_QUOTAS | {"vcpu": 0}
    assert shown["egress_ceiling"]["egress"]["allow"] == [{"domain": "api.test"}]
    assert shown["private_ranges"] == ["10.1.0.0/16"]
    for client in (org.member, org.admin):
        client.request("PUT", path, {}).expect_error(403, "forbidden")
    with limited(server) as other:
        other.admin.get(path).expect_error(404, "not_found")

    for body, status, field in [
        ({"quota": {}}, 422, "quota"),
        ({"quotas": {"cpus": 1}}, 422, "no fields but sandboxes"),
        ({"quotas": {"vcpu": "1"}}, 422, "quotas.vcpu"),
        ({"quotas": {"storage_mib": -1}}, 400, "quotas.storage_mib"),
        ({"quotas": {"storage_mib": 1 << 60}}, 400, "quotas.storage_mib"),
        ({"private_ranges": ["0.0.0.0/0"]}, 400, "private_ranges[0]"),
        ({"egress_ceiling": {"egress": {"allow": 1}}}, 422, "egress_ceiling.egress"),
    ]:
        assert field in org.try_limit(**body).expect_error(status, "invalid_request")["message"]
    assert org.limit(**org.member.get(path).expect(200)) == shown


def test_a_create_is_refused_by_each_quota(org):
    for quota, limit, reason, words in [
        ("sandboxes", 0, "sandbox_limit", "sandboxes has no room for 1: 0 of 0"),
        ("vcpu", 1, "vcpu_limit", "vCPUs has no room for 2: 0 of 1"),
        ("memory_mib", 511, "memory_limit", "memory has no room for 512 MiB: 0 MiB of 511 MiB"),
        ("storage_mib", 9, "storage_limit", "storage has no room for 10240 MiB: 0 MiB of 9 MiB"),
    ]:
        org.limit(quotas={quota: limit})
        assert words in refused(try_create(org.member, resources={"vcpu": 2}), reason)
    assert (
        "quota" in org.member.post("/v2/sandboxes", {"templateID": "base"}).expect(429)["message"]
    )
    assert org.usage == UNUSED


@pytest.mark.core
def test_uploads_count_once_each_until_they_are_pruned(org):
    org.limit(quotas={"storage_mib": 3})
    data = [random.randbytes(MIB) for _ in range(6)]
    with ThreadPoolExecutor(len(data)) as pool:
        answers = list(pool.map(lambda each: try_upload(org.member, each), data))
    assert sorted(answer.status for answer in answers) == [201] * 3 + [429] * 3
    refused(max(answers, key=lambda answer: answer.status), "storage_limit")
    org.limit(quotas={"storage_mib": 4})
    kept = next(each for each, answer in zip(data, answers, strict=True) if answer.status == 201)
    try_upload(org.member, kept).expect(201)
    assert org.usage["storage_mib"] == 3
    org.admin.post("/v1/templates:prune", {"cache": True}).expect(200)
    assert org.usage == UNUSED


def test_the_command_changes_only_what_it_is_given(server, org, tmp_path):
    def command(*arguments, status=0):
        done = server.run("org", "limits", "--org", org.name, *arguments)
        assert done.returncode == status, done.stderr
        return done.stdout + done.stderr

    ceiling = tmp_path / "ceiling.json"
    ceiling.write_text("\ufeff" + json.dumps(CEILING, indent=1).replace("\n", "\r\n"))
    command("--cpus", "8", "--memory", "1.5G", "--ceiling", ceiling)
    shown = command("--memory", "NONE", "--storage", "2g", "--private", "10.1.0.0/16, fd00::/8")
    assert [line.split() for line in shown.splitlines()[:5]] == [
        ["QUOTA", "USED", "LIMIT"],
        ["sandboxes", "0", "none"],
        ["cpus", "0", "8"],
        ["memory", "0MiB", "none"],
        ["storage", "0MiB", "2048MiB"],
    ]
    assert "Private ranges: 10.1.0.0/16 fd00::/8" in shown
    assert "api.test" in shown
    assert "--cpus takes a whole number" in command("--cpus", "many", status=2)
    cleared = json.loads(command("--ceiling", "none", "--private", "none", "--json"))
    assert (cleared["egress_ceiling"], cleared["private_ranges"]) == (None, [])
    assert cleared["quotas"] == NO_QUOTAS | {"vcpu": 8, "storage_mib": 2048}


@pytest.mark.slow
def test_no_way_to_a_vm_passes_the_quota(org):
    org.limit(quotas={"vcpu": 1})
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda _: try_create(org.member, auto_lifecycle=WAKES), range(8)))
    assert sorted(answer.status for answer in answers) == [202] + [429] * 7
    accepted = min(answers, key=lambda answer: answer.status).json
    org.member.succeed(accepted)
    asleep = Sandbox(org.member, accepted["sandbox_id"])
    snapshot = asleep.checkpoint(name="saved")
    refused(try_act(asleep, "fork", count=1), "vcpu_limit")
    refused(asleep.try_update(resources={"vcpu": 2}), "vcpu_limit")
    asleep.suspend()

    holder = org.member.create()
    holder.pause()
    for action in ("wake", "restore", "start"):
        refused(try_act(asleep, action), "vcpu_limit")
    refused(try_act(asleep, "rollback", snapshot_name="saved", auto_restart=True), "vcpu_limit")
    refused(try_create(org.member, template=snapshot), "vcpu_limit")
    refused(org.member.post(f"{asleep.path}/exec", {"command": ["true"]}), "vcpu_limit")
    compact = asleep.id.removeprefix("sbx_").replace("-", "")
    org.member.post(f"/sandboxes/{compact}/connect", {"timeout": 60}).expect(429)
    assert asleep.state == "suspended"
    usage = org.usage
    assert usage.pop("storage_mib") > 2 * DISK_MIB
    assert usage == {"sandboxes": 2, "active_sandboxes": 1, "vcpu": 1, "memory_mib": 512}

    org.limit(quotas=dict.fromkeys(NO_QUOTAS, 0))
    refused(try_act(holder, "checkpoint"), "storage_limit")
    holder.suspend()
    holder.act("stop")
    holder.delete()
    org.limit(quotas={"vcpu": 1})
    assert asleep.sh("echo awake") == "awake"


@pytest.mark.slow
def test_builds_and_templates_count(org, tmp_path):
    archive = busybox_archive(tmp_path)
    org.limit(quotas={"storage_mib": archive.stat().st_size // MIB + 1})
    assert "quota of storage" in start_import(org.view, "tiny", archive).fail()
    org.limit(quotas={"vcpu": 1})
    start_import(org.view, "tiny", archive).succeed()
    wide = {"resources": {"vcpu": 2}}
    for step in (run("true"), start("sleep 600")):
        assert "quota of vCPUs" in PlanBuild(org.view, "no", on("tiny"), step, plan=wide).fail()
    PlanBuild(org.view, "wide", on("tiny"), plan=wide).succeed()
    refused(try_create(org.member, template="wide"), "vcpu_limit")

    build = PlanBuild(org.view, "slow", on("tiny"), run("echo begun; sleep 600"))
    build.await_output("begun")
    refused(try_create(org.member), "vcpu_limit")
    org.member.post(f"{build.path}:cancel").expect(200)
    assert org.usage["vcpu"] == 0

    org.admin.post("/v1/templates:prune", {"cache": True}).expect(200)
    assert org.usage["storage_mib"] > 0
    for name in ("tiny", "wide"):
        org.member.delete(f"/v1/templates/{name}")
    wait_until(lambda: org.usage == UNUSED, "the templates to be refunded")
