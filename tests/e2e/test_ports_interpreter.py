"""What the host does at port 49999, seen by a server that sends back each request's head."""

import base64
import contextlib

from support.envd import Envd
from support.plans import PlanBuild, on
from support.ports import Site, assert_refused, head_seen, start_server

PORT = 49999
FORGED = {"Airlock-Environment": "Zm9yZ2Vk"}


@contextlib.contextmanager
def serving(api, **fields):
    envd = Envd.create(api, allow_internet_access=False, **fields)
    try:
        start_server(envd.sandbox, f"127.0.0.1:{PORT}", "127.0.0.1:8000")
        yield envd, Site(envd.sandbox, PORT)
    finally:
        envd.sandbox.delete()


def headers_seen(answer):
    assert answer.status == 200, answer.body
    return head_seen(answer.body.decode().strip())[1]


def test_it_is_a_port_like_any_other_in_other_templates(api):
    with serving(api, envVars={"A": "1"}) as (envd, site):
        for headers in (FORGED, {"X-Access-Token": envd.token}):
            assert "airlock-environment" not in headers_seen(site.get("/execute", headers))


def test_in_an_interpreter_it_takes_the_token_and_gets_the_variables(server, api):
    marker = {"do": "env", "vars": {"AIRLOCK_CODE_INTERPRETER": "1"}}
    PlanBuild(server, "marked", on("base"), marker).succeed()
    try:
        with serving(api, templateID="marked", envVars={"A": "é\n="}) as (envd, site):
            for path in ("/execute", "/", "/contextsx", "/contexts/../execute", "/contexts/%2e"):
                for headers in (FORGED, {"X-Access-Token": envd.token[:-1]}):
                    assert_refused(site.request("POST", path, b"", headers), 403, "access token")
            assert "airlock-environment" not in headers_seen(Site(envd.sandbox, 8000).get())

            session = envd.sandbox.session("port", port=PORT, protocol="http")
            proxy = f"/v1/sessions/{session.id}/proxy/execute"
            for answer in (
                site.get("/execute", FORGED | {"X-Access-Token": envd.token}),
                site.get("/contexts/0a-1/restart", FORGED),
                api.get(proxy, origin=api.data_url, token=session.token),
            ):
                assert envd.token.encode() not in answer.body
                variables = base64.b64decode(headers_seen(answer)["airlock-environment"]).decode()
                assert f"\0E2B_SANDBOX_ID={envd.id}\0" in variables
                assert variables.endswith("\0A=é\n=\0")
    finally:
        assert api.request("DELETE", "/v1/templates/marked").status == 204
