"""Creating, reading, listing and deleting sandboxes."""

import re
import time

import pytest

from support import Sandbox, wait_until
from support.shapes import brief, is_id, seconds, sized_map

pytestmark = pytest.mark.usefixtures("sweep")

# A create is checked before its template is looked up, so this one tests limits without a VM.
NO_TEMPLATE = "no-such-template"


@pytest.mark.smoke
@pytest.mark.core
def test_a_sandbox_from_create_to_delete(api):
    metadata = {"team": "é'\"; --", "big": 2**63 - 1, "small": -(2**63), "flag": True}
    accepted = api.begin_create(
        template="seed:latest", name="näme <b>", metadata=metadata, env={"SECRET": "hunter2"}
    )
    assert is_id(accepted["operation_id"], "op_")
    assert is_id(accepted["sandbox_id"], "sbx_")
    sandbox = Sandbox(api, accepted["sandbox_id"])

    operation = api.succeed(accepted)
    assert operation["id"] == accepted["operation_id"]
    assert operation["kind"] == "create_sandbox"
    assert (operation["target_type"], operation["target_id"]) == ("sandbox", sandbox.id)
    assert operation["terminal_error_code"] is operation["terminal_error"] is None
    assert isinstance(operation["progress_message"], str)
    assert operation["result"] == {
        "type": "sandbox",
        "sandbox_id": sandbox.id,
        "state": "running",
        "action": None,
        "controller_response": None,
    }
    times = [seconds(operation[f"{name}_at"]) for name in ("created", "started", "completed")]
    assert times == sorted(times)
    assert times[-1] <= seconds(operation["updated_at"]) <= time.time()

    shown = sandbox.get()
    assert (shown["id"], shown["name"], shown["state"]) == (sandbox.id, "näme <b>", "running")
    assert shown["template"] == "seed:latest"
    assert re.fullmatch(r"sha256:[0-9a-f]{64}", shown["template_digest"])
    assert shown["metadata"] == metadata
    assert shown["failure_code"] is None
    assert shown["resources"] == {"vcpu": None, "memory_mib": None, "disk_mib": None}
    assert shown["allocated"] == {"vcpu": 1, "memory_mib": 512, "disk_mib": 10240}
    assert shown["runtime"] in {"firecracker", "qemu-kvm", "qemu-tcg"}
    assert seconds(shown["created_at"]) <= seconds(shown["updated_at"])
    ready, network = shown["conditions"]
    assert (ready["condition_type"], ready["status"]) == ("ready", "true")
    assert ready["reason"] == "running"
    assert (network["condition_type"], network["status"]) == ("network_ready", "true")
    assert "hunter2" not in str(shown)
    assert shown in api.sandboxes()
    assert sandbox.sh("echo $SECRET") == "hunter2"

    deleted = sandbox.delete()
    assert (deleted["kind"], deleted["result"]["action"]) == ("delete_sandbox", "delete")
    api.get(sandbox.path).expect_error(404, "not_found")
    api.delete(sandbox.path, key=True).expect_error(404, "not_found")
    assert sandbox.id not in [item["id"] for item in api.sandboxes()]
    assert api.finish(accepted) == operation


@pytest.mark.one_machine  # a cluster counts by its workers' reports, which lag
def test_a_pool_hit_returns_its_finished_operation_inline(api):
    before = wait_until(lambda: (pool := api.info()["pool"])["ready"] and pool, "a full pool")
    accepted = api.begin_create()
    assert accepted["operation"]["state"] == "succeeded"
    assert accepted["operation"] == api.finish(accepted)
    assert api.info()["pool"]["hits"] == before["hits"] + 1
    path = f"/v1/sandboxes/{accepted['sandbox_id']}/processes?limit=1"
    assert api.get(path).expect(200) == {"data": [], "next_cursor": None}


def test_the_stock_template_has_several_names(api, sandbox):
    digest = sandbox.get()["template_digest"]
    for reference in ("base", f"seed@{digest[: len('sha256:') + 12]}"):
        assert api.create(template=reference, runtime="fc").get()["template_digest"] == digest


@pytest.mark.parametrize(
    ("reference", "code", "reason"),
    [
        (NO_TEMPLATE, "not_found", None),
        ("seed:no-such-tag", "failed_precondition", "template_release_not_found"),
        ("seed@sha256:" + "0" * 64, "failed_precondition", "template_release_not_found"),
    ],
)
@pytest.mark.core
def test_template_problems_surface_in_the_operation(api, reference, code, reason):
    accepted = api.begin_create(template=reference)
    operation = api.finish(accepted)
    assert (operation["state"], operation["terminal_error_code"]) == ("failed", code)
    assert operation["result"] is None
    error = operation["terminal_error"]
    assert error["operation_id"] == operation["id"]
    assert reference.split(":")[0].split("@")[0] in error["message"]
    assert not reason or error["reason"] == reason
    shown = Sandbox(api, accepted["sandbox_id"]).get()
    assert (shown["state"], shown["failure_code"]) == ("failed", "runtime_failure")
    assert shown["failure_message"]


def test_a_runtime_that_the_host_lacks_is_never_swapped_for_another(api):
    operation = api.finish(api.begin_create(runtime="gvisor"))
    assert operation["state"] == "failed"
    assert "gvisor" in operation["terminal_error"]["message"]


@pytest.mark.parametrize(
    "fields",
    [
        {"template": "n" * 255 + ":" + "t" * 128},
        {"template": "A_b.c-9@sha256:" + "a" * 12},
        {"name": "é" * 128},
        {"name": None, "env": None, "metadata": None, "resources": None, "unknown": 1},
        {"env": {f"K{i}": "" for i in range(256)}},
        {"env": {"K" * 128: "v" * 8192}},
        {"env": sized_map(65536, 8192)},
        {"metadata": {f"k{i}": i for i in range(64)}},
        {"metadata": {"k" * 128: "v" * 1024}},
        {"metadata": sized_map(16384, 1024)},
        {"resources": {"vcpu": 32, "memory_mib": 8192, "disk_mib": 131072}},
        {"resources": {"vcpu": 1, "memory_mib": 512, "disk_mib": 1}},
    ],
    ids=brief,
)
def test_create_fields_at_their_limits(api, fields):
    accepted = api.begin_create(**{"template": NO_TEMPLATE} | fields)
    assert api.finish(accepted)["terminal_error_code"] == "not_found"


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("name", "é" * 128 + "x"),
        ("name", "a\0b"),
        ("env", {f"K{i}": "" for i in range(257)}),
        ("env", {"K" * 129: ""}),
        ("env", {"K": "v" * 8193}),
        ("env", {"K": "a\0b"}),
        ("env", sized_map(65537, 8192)),
        ("metadata", {f"k{i}": i for i in range(65)}),
        ("metadata", {"k" * 129: ""}),
        ("metadata", {"k": "v" * 1025}),
        ("metadata", {"k": "a\0b"}),
        ("metadata", sized_map(16385, 1024)),
        ("resources.vcpu", 0),
        ("resources.vcpu", 33),
        ("resources.memory_mib", 255),
        ("resources.memory_mib", 8193),
        ("resources.disk_mib", 0),
        ("resources.disk_mib", 131073),
    ],
    ids=brief,
)
def test_create_fields_past_their_limits(api, field, value):
    outer, _, inner = field.partition(".")
    body = {"template": NO_TEMPLATE, outer: {inner: value} if inner else value}
    before = api.sandboxes()
    response = api.post("/v1/sandboxes", body, key=True)
    assert not response.expect_error(400, "invalid_request")["retryable"]
    assert response.details["field"] == field
    assert api.sandboxes() == before


@pytest.mark.parametrize(
    "fields",
    [
        *({"template": bad} for bad in (None, 7, "", ".", "..", "a/b", "a b", "n" * 256)),
        *({"template": f"seed:{tag}"} for tag in ("", ".a", "-a", "a:b", "t" * 129, "a\0")),
        *({"template": f"seed@sha256:{hex_}"} for hex_ in ("a" * 11, "a" * 65, "A" * 12)),
        {"runtime": "docker"},
        {"name": 7},
        {"env": {"K": 7}},
        {"env": ["K=v"]},
        {"metadata": {"k": 1.5}},
        {"metadata": {"k": {}}},
        {"resources": {"vcpu": "1"}},
        {"resources": {"vcpu": 1.5}},
    ],
    ids=brief,
)
def test_create_fields_of_the_wrong_shape(api, fields):
    response = api.post("/v1/sandboxes", {"template": NO_TEMPLATE} | fields, key=True)
    response.expect_error(422, "invalid_request")


@pytest.mark.core
def test_a_pending_create_can_be_deleted(api):
    # No test uses this shape, so its template has to boot first.
    accepted = api.begin_create(resources={"memory_mib": 520})
    sandbox = Sandbox(api, accepted["sandbox_id"])
    sandbox.delete()
    assert api.finish(accepted)["completed_at"]
    api.get(sandbox.path).expect_error(404, "not_found")


@pytest.mark.core
def test_pages_run_from_newest_to_oldest_while_the_list_changes(api):
    made = [api.begin_create(template=NO_TEMPLATE)["sandbox_id"] for _ in range(5)]
    everything = [item["id"] for item in api.sandboxes()]
    assert everything[:5] == made[::-1]

    pages = api.pages("/v1/sandboxes", limit=2)
    first = [item["id"] for item in next(pages)]
    assert first == everything[:2]
    api.delete_sandboxes([first[-1]])
    api.begin_create(template=NO_TEMPLATE)
    assert [item["id"] for page in pages for item in page] == everything[2:]


def test_a_page_holds_100_unless_asked(api):
    for _ in range(101):
        api.begin_create(template=NO_TEMPLATE)
    for query in ("", "?limit=0"):
        page = api.get(f"/v1/sandboxes{query}").expect(200)
        assert len(page["data"]) == 100
        assert re.fullmatch(r"pc1_[\w-]+\.[\w-]+", page["next_cursor"], re.ASCII)
    page = api.get("/v1/sandboxes?limit=65535").expect(200)
    assert len(page["data"]) > 101
    assert page["next_cursor"] is None
    assert api.get(f"/v1/sandboxes?limit={len(page['data'])}").expect(200)["next_cursor"] is None


@pytest.mark.parametrize(
    "query",
    [
        *(f"limit={bad}" for bad in ("65536", "-1", "1.5", "ten")),
        *(f"cursor={bad}" for bad in ("x", "pc1_", "pc1_YQ.YQ", "pc1_" + "a" * 4096 + ".a")),
    ],
    ids=brief,
)
def test_bad_paging(api, sandbox, query):
    for path in ("/v1/sandboxes", f"{sandbox.path}/processes"):
        api.get(f"{path}?{query}").expect_error(400, "invalid_request")


@pytest.mark.core
def test_ref_finds_by_name_or_id(api):
    def find(ref):
        return [item["id"] for item in api.get(f"/v1/sandboxes?ref={ref}").expect(200)["data"]]

    wanted = api.begin_create(template=NO_TEMPLATE, name="my job")["sandbox_id"]
    api.begin_create(template=NO_TEMPLATE, name="my job 2")
    assert find("my%20job") == find(wanted) == find(wanted[:-3]) == [wanted]
    assert find("my") == find("%25") == find("%27") == []


def test_the_sandbox_quota_and_the_default_memory_floor(new_server):
    api = new_server("--pool", 0, "--max-sandboxes", 1).api
    small = {"template": "seed", "resources": {"memory_mib": 511}}
    assert api.post("/v1/sandboxes", small, key=True).details == {"field": "resources.memory_mib"}

    body = {"template": "seed"}
    first = api.post("/v1/sandboxes", body, key="first").expect(202)["sandbox_id"]
    refused = api.post("/v1/sandboxes", body, key="second")
    assert not refused.expect_error(429, "quota_exceeded")["retryable"]
    assert "Retry-After" not in refused.headers
    assert api.post("/v1/sandboxes", body, key="first").expect(202)["sandbox_id"] == first
    api.delete_sandboxes([first])
    api.post("/v1/sandboxes", body, key="second").expect(202)
