"""Metrics, the JSON log and traces, of one server in a network namespace of its own."""

import contextlib
import re
import secrets

import pytest

from support import Sandbox, Server, wait_until
from support.lab_network import Namespace
from support.telemetry import Collector, Metrics, attributes_of, log_records

MIB = 1 << 20
PARENT = "00f067aa0ba902b7"
PHASES = ["queue and plan", "start the VM", "record", "flush"]


@pytest.fixture(scope="module")
def observed():
    with contextlib.ExitStack() as cleanup:
        cleanup.enter_context(cleanup.enter_context(contextlib.closing(Namespace())).entered())
        collector = cleanup.enter_context(contextlib.closing(Collector()))
        server = cleanup.enter_context(contextlib.closing(Server()))
        flags = ["--log-format", "JSON", "--otlp-endpoint", f"{collector.url}/"]
        server.start("--pool", 1, "--metrics-listen", "127.0.0.1:0", *flags)
        server.collector = collector
        server.api.await_full_pool()
        yield server


def create_traced(api, flags="01", **fields):
    trace_id, request_id = secrets.token_hex(16), f"mine-{secrets.token_hex(4)}"
    headers = {"traceparent": f"00-{trace_id}-{PARENT}-{flags}", "X-Request-Id": request_id}
    body = {"template": "seed"} | fields
    return api.post("/v1/sandboxes", body, key=True, headers=headers).expect(202), trace_id


def test_the_metrics_move_with_what_they_count(observed):
    api = observed.api
    api.await_full_pool()
    before = Metrics(api.get("/metrics"))
    assert before("pool_ready") == before("pool_target") == 1
    assert before("memory_capacity_bytes") == api.info()["memory"]["capacity_mib"] * MIB
    assert before("workers", state="ready") == before("database_up") == 1

    hit, miss = api.create(), api.create(resources={"disk_mib": 20480})
    api.fail(api.begin_create(template="none"), "not_found")
    api.get("/v1/sandboxes/wrong").expect(400)
    hit.sh("getent ahostsv4 a.test.; getent ahostsv4 b.test.; true")
    during = Metrics(api.get("/metrics"))

    def growth(name, **labels):
        return during(name, **labels) - before(name, **labels)

    created = {"kind": "create", "state": "succeeded"}
    assert (growth("pool_hits_total"), growth("pool_misses_total")) == (1, 1)
    assert growth("operation_duration_seconds_count", **created) == 2
    assert growth("operation_duration_seconds_bucket", le="+Inf", **created) == 2
    assert growth("operation_duration_seconds_sum", **created) > 0
    assert growth("operation_duration_seconds_count", kind="create", state="failed") == 1
    assert growth("request_duration_seconds_count", status="4xx") == 1
    assert growth("memory_reserved_bytes") >= 512 * MIB
    assert growth("org_sandboxes", org="default") == growth("org_vcpus", org="default") == 2
    assert growth("org_memory_bytes", org="default") == 2 * 512 * MIB
    assert growth("org_storage_bytes", org="default") == (10240 + 20480) * MIB
    assert growth("egress_denials_total") == len(api.items(f"{hit.path}/network-log")) >= 2

    # What a gateway refused after the last scrape still counts once it has gone.
    hit.sh("getent ahostsv4 c.test.; true")
    refused = len(api.items(f"{hit.path}/network-log"))
    api.delete_sandboxes([hit.id, miss.id])
    during = Metrics(api.get("/metrics"))
    assert growth("egress_denials_total") == refused >= 3
    assert growth("org_active_sandboxes") == during("operations_unfinished") == 0


def test_only_the_listener_for_metrics_serves_them_without_a_token(observed):
    api = observed.api
    origin = "http://" + re.search(r"serving metrics on ([\d.:]+)", observed.log)[1]
    api.get("/metrics", token=None).expect_error(401, "unauthorized")
    assert Metrics(api.get("/metrics", token=None, origin=origin))("pool_target") == 1
    assert api.get("/v1/sandboxes", origin=origin).status == 404


def test_a_create_s_phases_are_spans_of_the_client_s_trace(observed):
    api = observed.api
    accepted, trace_id = create_traced(api, resources={"disk_mib": 20480})
    api.succeed(accepted)
    spans = observed.collector.trace(trace_id, "POST /v1/sandboxes", "create")
    request, create, start = spans["POST /v1/sandboxes"], spans["create"], spans["start the VM"]

    def children_of(parent):
        below = [span for span in spans.values() if span.parent_span_id == parent.span_id]
        for span in below:
            assert parent.start_time_unix_nano <= span.start_time_unix_nano
            assert span.start_time_unix_nano < span.end_time_unix_nano <= parent.end_time_unix_nano
        return [span.name for span in sorted(below, key=lambda span: span.start_time_unix_nano)]

    assert (request.parent_span_id.hex(), create.parent_span_id) == (PARENT, request.span_id)
    assert attributes_of(request)["http.response.status_code"] == 202
    assert attributes_of(create)["airlock.operation_id"] == accepted["operation_id"]
    assert attributes_of(start)["airlock.pool"] == "miss"
    assert children_of(create) == PHASES
    assert children_of(start) == [
        "await the template's boot",
        "restore",
        "apply the network policy",
        "resume the guest",
    ]
    Sandbox(api, accepted["sandbox_id"]).delete()


def test_a_failure_is_marked_and_a_trace_that_is_not_sampled_has_no_spans(observed):
    api = observed.api
    unsampled, quiet_id = create_traced(api, "00", template="none")
    api.fail(unsampled, "not_found")
    accepted, trace_id = create_traced(api, template="none")
    create = observed.collector.trace(trace_id, "create")["create"]
    assert create.status.code == create.status.STATUS_CODE_ERROR
    assert attributes_of(create)["error.message"] == api.fail(accepted, "not_found")["message"]
    assert observed.collector.trace(quiet_id) == {}


def test_a_request_and_its_operation_are_logged_under_one_id(observed):
    api = observed.api
    accepted, trace_id = create_traced(api, template="none")
    api.finish(accepted)
    odd_id = api.get("/v1/sandboxes/%22%0A%1B%FF?signature=hidden").expect(400)["request_id"]

    def logged():
        found = {r["message"]: r for r in log_records(observed) if r.get("trace_id") == trace_id}
        return len(found) == 2 and found

    records = wait_until(logged, "the request and its operation to be logged")
    request, operation = records["request"], records["operation"]
    assert request["request_id"] == operation["request_id"]
    assert request["request_id"].startswith("mine-")
    assert (request["route"], request["status"]) == ("POST /v1/sandboxes", 202)
    assert (operation["operation_id"], operation["state"]) == (accepted["operation_id"], "failed")
    wait_until(
        lambda: any(r.get("request_id") == odd_id for r in log_records(observed)), "its line"
    )
    assert "hidden" not in observed.log
    assert api.token not in observed.log


def test_a_collector_that_refuses_loses_spans_and_nothing_else(observed):
    observed.collector.status = 503
    try:
        wait_until(lambda: Metrics(observed.api.get("/metrics"))("spans_dropped_total"), "a loss")
    finally:
        observed.collector.status = 200
    assert observed.log.count("traces are lost") == 1


@pytest.mark.parametrize(
    "flag", [("--log-format", "xml"), ("--otlp-endpoint", "collector.test:4317")]
)
def test_a_wrong_setting_is_named(observed, flag):
    done = observed.run("serve", *flag)
    assert done.returncode == 2
    assert f"{flag[0]} takes" in done.stderr
