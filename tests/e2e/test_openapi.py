"""The server does what the document that it serves says."""

import contextlib
import json
import re
import tempfile

import hypothesis
import jsonschema_rs
import pytest
import schemathesis
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks

from support import ROOT, guard, new_key
from support.teams import Org

SOURCE = json.loads((ROOT / "src/api/native/openapi.json").read_text())
EXAMPLES_PER_OPERATION = [5, pytest.param(15, marks=pytest.mark.slow)]
CONFORMANCE = [
    not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_schema_conformance,
]
WELL_FORMED_ID = re.compile(
    r"(sbx|op|proc|snap|term|watch|port|proto)_[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"
)
SANDBOX = "/v1/sandboxes/{sandbox_id}"
LOG_IN = "/auth/v1/sessions"
# These streams end only with their sandbox's VM, or its record, so generated requests get neither.
LIFECYCLE_EVENTS = f"{SANDBOX}/lifecycle-events"
ENDLESS = {LIFECYCLE_EVENTS, f"{SANDBOX}/metrics-stream"}
SUPPORTED = {
    ("post", "/v1/sandboxes"),
    ("get", "/v1/sandboxes"),
    ("get", SANDBOX),
    ("delete", SANDBOX),
    *(("post", f"{SANDBOX}:{verb}") for verb in ("pause", "suspend", "wake")),
    ("get", "/v1/operations/{operation_id}"),
    ("post", f"{SANDBOX}/commands"),
    ("get", f"{SANDBOX}/processes"),
    ("get", f"{SANDBOX}/processes/{{process_id}}"),
    *(("post", f"{SANDBOX}/processes/{{process_id}}:{verb}") for verb in ("signal", "kill")),
    ("get", "/v1/sessions/{session_id}/events"),
}


def operations(document):
    paths = document["paths"].items()
    methods = {"get", "post", "put", "patch", "delete"}
    return {(method, path) for path, item in paths for method in item.keys() & methods}


def objects_in(value):
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from objects_in(item)


@pytest.fixture(scope="module", autouse=True)
def hypothesis_files_outside_the_checkout():
    with tempfile.TemporaryDirectory() as folder:
        hypothesis.configuration.set_hypothesis_home_dir(folder)
        yield


@pytest.fixture(scope="module")
def schema(api):
    document = api.get("/openapi.json").expect(200)
    # Requests must go to the test's server, never to the default address that the document names.
    for item in document["paths"].values():
        item.pop("servers", None)
    config = schemathesis.Config.from_dict(
        {
            "generation": {"with-security-parameters": False},
            "checks": {"negative_data_rejection": {"expected-statuses": ["4xx"]}},
        }
    )
    return schemathesis.openapi.from_dict(document, config=config)


def test_both_documents_are_valid_and_the_frozen_one_has_the_14_operations(api):
    whole, frozen = (api.get(path).expect(200) for path in ("/openapi.json", "/openapi-m1.json"))
    assert whole == SOURCE
    assert operations(frozen) == SUPPORTED < operations(whole)
    assert not any("x-incubating" in item for item in objects_in(frozen))
    for document in (whole, frozen):
        schemathesis.openapi.from_dict(document).validate()
        for item in objects_in(document):
            if "$ref" in item:
                *_, kind, name = item["$ref"].split("/")
                assert name in document["components"][kind]


def check(name, value):
    """`value` fits the schema, and has no field that it leaves out."""
    components = json.loads(json.dumps(SOURCE["components"]))
    for item in objects_in(components):
        if "properties" in item:
            item["additionalProperties"] = False
    wanted = {"$ref": f"#/components/schemas/{name}", "components": components}
    jsonschema_rs.validate(wanted, value, validate_formats=True)


def test_real_answers_hold_no_undocumented_field(api, new_sandbox):
    sandbox = new_sandbox(name="n", metadata={"a": 1}, resources={"vcpu": 1})
    sandbox.exec("curl", "http://refused.test/path")
    command = sandbox.command("sh", "-c", "echo out; echo err >&2; exec sleep 999")
    check("Command", command.json)
    with command.attach() as stream:
        events = stream.until("stderr")
        check("ProcessPage", api.get(f"{sandbox.path}/processes").expect(200))
        command.kill()
        for event in events + stream.rest() + command.attach(2**62).rest():
            check("Event", dict(event))
    check("Process", command.process())
    check("ExecResult", sandbox.exec("true").json)
    check("DataPlaneError", command.try_attach(token=None).json)
    for verb in ("suspend", "suspend", "pause"):
        accepted = api.post(f"{sandbox.path}:{verb}", key=True, headers={"Prefer": "wait=60"})
        check("Accepted", accepted.expect(202))
    check("Error", api.get(f"{sandbox.path}/processes").json)
    check("SandboxPage", api.get("/v1/sandboxes?limit=2").expect(200))
    check("Info", api.info())
    check("DecisionPage", api.get(f"{sandbox.path}/network-log").expect(200))
    check("PolicySuggestion", api.get(f"{sandbox.path}/network-policy/suggestion").expect(200))
    secret = {"provider": "local", "request_id": sandbox.id, "value": "documented"}
    check("Secret", api.post("/v1/credential-references", secret).expect(201))


def test_real_answers_about_state_hold_no_undocumented_field(api, new_sandbox, sweep):
    run = new_key()
    sandbox = new_sandbox(idle_timeout="1h", max_lifetime="2h", metadata={"run": run})

    def act(verb, **fields):
        wait = {"Prefer": "wait=120"}
        accepted = api.post(f"{sandbox.path}:{verb}", fields, key=True, headers=wait).expect(202)
        check("Accepted", accepted)
        api.succeed(accepted)
        events = api.get(f"/v1/operations/{accepted['operation_id']}/events").expect(200)
        check("OperationEventPage", events)
        return accepted

    check("Stats", api.get(f"{sandbox.path}/stats").expect(200))
    timeout = api.post(f"{sandbox.path}:set_timeout", {"timeout": "2h"}, key=True)
    check("Timeout", timeout.expect(200))
    act("enable_snapshots", interval="1h")
    snapshot_id = act("checkpoint", name="documented")["snapshot_id"]
    act("fork")
    act("kill")
    act("rollback", snapshot_name="documented")
    for name, path in {
        "SandboxPage": f"/v1/sandboxes?label=run={run}",
        "SnapshotPage": f"{sandbox.path}/snapshots",
        "PoolPage": "/v1/pools",
        "TemplatePage": "/v1/templates",
    }.items():
        page = api.get(path).expect(200)
        assert page["data"]
        check(name, page)
    assert api.delete(f"/v1/snapshots/{snapshot_id}").status == 204
    deletions = api.delete(f"/v1/sandboxes?label=run={run}").expect(202)
    assert len(deletions["data"]) == 2
    check("Deletions", deletions)


def keep_harmless(case):
    """No generated request may start a VM, delete another's, or run a program other than `true`."""
    if case.method == "DELETE" and case.path == "/v1/sandboxes":
        case.query = (case.query or {}) | {"template": "no-such-template"}
    if case.method != "GET" and "/templates/" in case.path:
        case.path_parameters["name"] = f"x{case.path_parameters.get('name')}"[:300]
    if case.path.endswith("/builds") and isinstance(case.body, dict):
        # Neither may name an image, which would be pulled.
        if isinstance(recipe := case.body.get("recipe"), dict) and isinstance(
            origin := recipe.get("origin"), dict
        ):
            if "from_oci" in origin:
                origin["from_oci"] = {"image": "not a reference"}
            if "from_template" in origin:
                origin["from_template"] = {"base": "no-such-template"}
        if isinstance(case.body.get("plan"), dict):
            case.body["plan"]["steps"] = []
    if "/files" in case.path:
        # This user can break nothing that later requests need.
        case.query = (case.query or {}) | {"user": "nobody"}
        if isinstance(case.body, dict) and isinstance(case.body.get("user"), str | None):
            case.body["user"] = "nobody"
    if isinstance(case.body, dict):
        if str(case.body.get("template")).startswith(("seed", "base", "snap_")):
            case.body["template"] = f"x{case.body['template']}"
        if isinstance(case.body.get("command"), list) and case.body["command"]:
            case.body["command"] = ["true", *case.body["command"]]


@pytest.fixture(scope="module")
def target(api):
    """Not the shared sandbox: generated requests change its policy, ports and watches."""
    made = api.create()
    yield made
    made.delete()


@pytest.fixture
def org(api, path):
    """For generated requests about an organisation or a token, which must spare the shared ones."""
    if not path.startswith(("/admin/api/v1/orgs/", "/auth/")):
        yield None
        return
    with contextlib.closing(Org(api)) as made:
        yield made


@pytest.fixture
def real_ids(api, target, sweep):
    """Path parameters that exist, for a path. Lifecycle routes get a sandbox that has no VM."""
    without_vm = api.begin_create(template="no-such-template")
    ended = target.command("true")
    ended.attach().rest()

    def for_path(path):
        with_vm = path.startswith(f"{SANDBOX}/") and path not in ENDLESS
        ids = {"sandbox_id": target.id} if with_vm else without_vm
        if path == LIFECYCLE_EVENTS:
            return {}
        return ids | {"process_id": ended.id, "session_id": ended.id, "token": ended.token}

    return for_path


@pytest.mark.parametrize(
    ("method", "path", "mode"),
    [
        (method, path, mode)
        for method, path in sorted(operations(SOURCE))
        for mode in GenerationMode
        # An operation that takes nothing, or only a name, cannot be called wrongly.
        if mode is GenerationMode.POSITIVE
        or ("requestBody" if "{org}" in path else "parameters") in SOURCE["paths"][path][method]
        or (method, path) == ("put", "/v1/pools")
    ],
)
@pytest.mark.parametrize("examples", EXAMPLES_PER_OPERATION)
def test_generated_requests(api, schema, real_ids, org, method, path, mode, examples):
    operation = schema[path][method]
    ids = real_ids(path)
    on_data_plane = path.startswith("/v1/sessions/")
    negative = mode is GenerationMode.NEGATIVE

    @hypothesis.seed(1)
    @hypothesis.settings(
        max_examples=examples,
        database=None,
        deadline=None,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(operation.as_strategy(generation_mode=mode))
    def run(case):
        keep_harmless(case)
        for name, value in (case.path_parameters or {}).items():
            # A negative case keeps an id that is itself the fault.
            if name in ids and (not negative or WELL_FORMED_ID.fullmatch(str(value))):
                case.path_parameters[name] = ids[name]
        if "{org}" in path:
            case.path_parameters["org"] = org.id
        token = org.key("member")["token"] if path.startswith("/auth/") else api.token
        headers = {"Authorization": f"Bearer {ids['token'] if on_data_plane else token}"}
        response = case.call(
            base_url=api.data_url if on_data_plane else api.url, headers=headers, timeout=guard()
        )
        assert response.status_code != 401 or path == LOG_IN, "the request never reached its route"
        assert negative or response.status_code != 405, "the server lacks this route"
        # The organisation that was put in may have replaced the fault.
        rejection = [checks.negative_data_rejection] if negative and "{org}" not in path else []
        case.validate_response(response, checks=CONFORMANCE + rejection)

    run()
