"""
Every route, aimed at a victim's real resources by all who have no right to them. A new route
fails here until the tables below say what it needs.
"""

import contextlib
import json
import re

import pytest

from support import Sandbox, new_key, wait_until
from support.envd import STREAM_TYPE, Envd, envelope
from support.policies import SECRETS, secret_body, sending
from support.ports import Site, change_port
from support.routes import Route, envd_routes, management_routes, session_routes
from support.teams import PASSWORD, log_in, organisations, unique

pytestmark = pytest.mark.core

ROLES = ["read_only", "member", "administrator", "operator"]
BLOBS = "/admin/api/v1/blobs"
PORT = 8000
UPLOAD_BY_TICKET = Route("e2b", "PUT", "/templates/{name}/files/{hash}")
UNSUPPORTED = Route("e2b", "GET", "/sandboxes/metrics")
PUBLIC = r"GET /(healthz|readyz|openapi(-m1)?\.json|llms\.txt)|POST /auth/v1/sessions"
MANAGEMENT = [
    route
    for route in management_routes("native") + management_routes("e2b")
    if route != UPLOAD_BY_TICKET and not re.fullmatch(PUBLIC, str(route))
]
DATA_PLANE = [
    route
    for route in session_routes() + envd_routes()
    if route.path not in ("/healthz", "/readyz", "/health")
]

# In a stream's last envelope; for a token of another form; for an attach that is no WebSocket.
OTHER_REFUSALS = r'"unauthenticated"|attach token .* and no other|WebSocket'

# The first that fits, of each table. Other routes are read-only if GET, and else for members.
LEAST_ROLE = {
    r".* /admin/api/v1/(nodes.*|local-tokens)|PUT /v1/pools|GET /metrics": "operator",
    r"(POST|PATCH|DELETE) /admin/api/v1/orgs(/{org})?|PUT .*/{org}/limits": "operator",
    r"PATCH .*/users/{user}|.* /auth/v1/.*|(GET|DELETE) .*/api-keys.*": "read_only",
    r".*/{org}/(users.*|audit)|POST /v1/templates:prune": "administrator",
    r"GET .*/(processes|files).*": "member",
}
BODIES = {
    r"POST .*:(set_timeout)": {"timeout": "1s"},
    r"POST .*:rollback": {"snapshot_name": "kept"},
    r"POST .*:enable_snapshots": {"interval": "1h"},
    r"POST .*:signal": {"signal": 9},
    r"POST .*/(commands|exec|process-sessions)": {"command": ["touch", "/tmp/intruded"]},
    r"POST .*/port-sessions": {"port": PORT, "protocol": "http"},
    r"POST .*/protocol-sessions": {"port": PORT, "protocol": "cdp"},
    r"POST .*/files:write": {"path": "/tmp/intruded", "data_base64": ""},
    r"POST .*/files:write_batch": {"entries": [{"path": "/tmp/intruded", "data_base64": ""}]},
    r"POST .*/files:rename": {"old_path": "/tmp/kept", "new_path": "/tmp/intruded"},
    r"POST .*/files:read": {"path": "/tmp/kept", "length": 99},
    r"POST .*/(files:(stat|list|mkdir|remove)|file-watch-sessions)": {"path": "/tmp/kept"},
    r"PATCH /v1/sandboxes/.*": {"network_policy": {"mode": "inherit_template_default"}},
    r"(PUT|POST) /(v1/credential-references|secrets)/.*": {"value": "intruded"},
    r"POST /sandboxes/.*/timeout": {"timeout": 1},
    r"PUT .*/paused-retention": {"pausedRetentionSeconds": 3600},
    r"PATCH .*/users/{user}": {"role": "read_only"},
    r"POST .*/api-keys": {"name": "intruded"},
    r"POST .*/users": {"email": "intruded@example.test", "password": PASSWORD},
    r"PUT .*/tags/{tag}": {"target": "{template}"},
    r"POST .*/templates/{template}/builds": {
        "recipe": {"metadata": {}, "origin": {"from_template": {"base": "{template}"}}, "steps": []}
    },
    r"POST /v2/templates/.*": {"fromTemplate": "{template}"},
    r"POST /v1/sandboxes|PUT /v1/pools": {"template": "{template}", "size": 1},
    r"POST (/v2)?/sandboxes": {"templateID": "{template}"},
    r"POST /templates/tags": {"target": "{template}:latest", "tags": ["intruded"]},
    r"DELETE /templates/tags": {"name": "{template}", "tags": ["latest"]},
    r"POST /v3/templates": {"name": "{template}"},
    r"POST /secrets": {"name": "intruded", "value": "intruded"},
    r"POST /v1/credential-references": {"provider": "local", "request_id": "x", "value": "x"},
}
QUERIES = {
    r".*/files/content": "?path=/tmp/kept",
    r".*/files/archive": "?path=/tmp",
    r"DELETE /v1/sandboxes": "?label=mark={mark}",
}
# These act within the caller's own organisation, whatever they name.
OWN_AFFAIRS = (
    r"GET [^{]*|GET .*/{(template|name)}/(builds|files/{hash})|POST .*/{template}/builds"
    r"|(POST|PUT) /admin/api/v1/blobs.*|(POST|DELETE) /v1/sandboxes|POST /v1/templates:prune"
    r"|POST /(v3/templates|secrets|v1/credential-references)|DELETE /auth/v1/session"
    r"|POST /auth/v1/login-links"
)


def look_up(table, route, otherwise=None):
    fitting = (value for pattern, value in table.items() if re.fullmatch(pattern, str(route)))
    return next(fitting, otherwise)


def least_role(route):
    return look_up(LEAST_ROLE, route, "read_only" if route.method == "GET" else "member")


def send(api, method, path, body=None, **options):
    """The status and the text of the answer, of which an event stream has none."""
    connection, response = api._send(method, path, body, **options)
    with contextlib.closing(connection), response:
        endless = response.headers.get_content_type() == "text/event-stream"
        return response.status, "" if endless else response.read().decode(errors="replace")


class Victim:
    """An organisation with one of everything. Its second sandbox sleeps, and wakes on access."""

    def __init__(self, org):
        self.org, self.api, self.mark = org, org.admin, unique("mark")
        self.header_value = unique("header")
        network = {
            "allowPublicTraffic": False,
            "allowOut": ["a.test"],
            "denyOut": ["0.0.0.0/0"],
            "rules": {"a.test": [{"transform": {"headers": {"X-Key": self.header_value}}}]},
        }
        fields = {"templateID": "base", "timeout": 3600, "metadata": {"mark": self.mark}}
        fields |= {"network": network, "autoPause": True, "autoResume": {"enabled": True}}
        self.tokens, self.sibling_tokens = {}, {}
        self.envd, self.command = self._start(fields, self.tokens)
        self.sibling, _ = self._start(fields, self.sibling_tokens)
        self.sibling.sandbox.suspend()
        self.sandbox = self.envd.sandbox
        self.sandbox.sh(f"echo {self.mark} >/tmp/kept")
        with self.command.attach() as stream:
            stream.until("stdout")
        self.names = self._furnish()

    def _start(self, fields, tokens):
        made = self.api.post("/v2/sandboxes", fields).expect(201)
        envd = Envd(self.api, made)
        command = envd.sandbox.command("sh", "-c", f"echo {self.mark}; exec sleep 9999")
        change_port(envd.sandbox, "open", PORT)
        tokens.update(attach=command.token, envd=envd.token, traffic=made["trafficAccessToken"])
        return envd, command

    def _furnish(self):
        """What goes in place of each placeholder."""
        api, org, template = self.api, self.org, unique("template")
        checkpoint = self.sandbox.act("checkpoint", name="kept")
        secret = api.post(SECRETS, secret_body(name=unique("secret"))).expect(201)
        builds = f"/admin/api/v1/templates/{template}/builds"
        steps = [{"env": {"vars": {"MARK": self.mark}}}]
        recipe = {"metadata": {}, "origin": {"from_template": {"base": "seed"}}, "steps": steps}
        job = api.post(builds, {"recipe": recipe}).expect(202)["job_id"]
        digest = wait_until(lambda: api.get(f"{builds}/{job}").json.get("content_hash"), "a build")
        groups = {
            "sandbox_id": self.sandbox.id,
            "sandbox": self.envd.id,
            "operation_id": checkpoint["id"],
            "snapshot snapshot_id": checkpoint["result"]["snapshot_id"],
            "process_id session_id id": self.command.id,
            "reference secret": secret["credential_reference_id"],
            "template template_reference name": template,
            "digest": digest,
            "job_id build": job,
            "sha256 hash": api.post(BLOBS, self.mark.encode()).expect(201)["sha256"],
            "org": org.id,
            "user": org.user("member")["id"],
            "key_id": org.key("member")["id"],
            "node": org.operator.items("/admin/api/v1/nodes")[0]["id"],
            "mark": self.mark,
        }
        self.markers = {*groups.values(), org.name, secret["name"], self.sibling.id}
        self.markers.remove(groups["node"])
        groups |= {"port": str(PORT), "tag": "latest", "team": "airlock"}
        return {name: value for names, value in groups.items() for name in names.split()}

    def aim(self, route, **changes):
        """The path and the body."""
        body = look_up(BODIES, route, None if route.method in ("GET", "DELETE") else {})
        names = self.names | changes

        def fill(text):
            return re.sub(r"\{(\w+)\}", lambda found: names[found[1]], text)

        path = fill(route.path + look_up(QUERIES, route, ""))
        if route.method == "PUT" and route.path.startswith(BLOBS):
            return path, self.mark[::-1].encode()
        return path, body if body is None else json.loads(fill(json.dumps(body)))

    def call(self, route, token, **changes):
        """The status and the text of the answer, and the markers in it that were not sent."""
        path, body = self.aim(route, **changes)
        as_key = {"token": None, "headers": {"X-API-Key": token} if token else {}}
        options = as_key if route.api == "e2b" else {"token": token, "key": True}
        status, text = send(self.api, route.method, path, body, **options)
        sent = f"{path} {body}".replace("-", "")
        unsent = [mark for mark in self.markers if mark.replace("-", "")[-12:] not in sent]
        return status, text, [mark for mark in unsent if mark in text]

    def state(self):
        def lasting(items):
            passing = ("last_used_at", "updated_at", "last_accessed_at", "variants")
            return [{key: item[key] for key in item.keys() - passing} for item in items]

        box, org = self.sandbox.path, self.org.path
        lists = ["/v1/sandboxes", "/v1/snapshots", SECRETS, "/v1/templates", "/v1/pools"]
        lists += [f"{box}/sessions", f"{box}/processes", f"{org}/users", f"{org}/api-keys"]
        lists += [f"/admin/api/v1/templates/{self.names['template']}/builds"]
        single = [f"{box}/ports", f"{box}/network-policy", org, f"{BLOBS}/{self.names['sha256']}"]
        single += [f"/v1/templates/{self.names['template']}/release"]
        return (
            {path: lasting(self.api.items(path)) for path in lists}
            | {path: self.api.get(path).expect(200) for path in single}
            | {path: self.envd.read(path).body for path in ("/tmp/kept", "/tmp/intruded")}
        )


@pytest.fixture(scope="module")
def new_org(api):
    with organisations(api) as make:
        yield make


@pytest.fixture(scope="module")
def shared_victim(new_org):
    victim = Victim(new_org())
    victim.keys = {role: victim.org.key(role)["token"] for role in ROLES}
    victim.ended = ended_tokens(victim.org)
    return victim


@pytest.fixture
def victim(shared_victim):
    before = shared_victim.state()
    assert shared_victim.mark.encode() in before["/tmp/kept"]
    yield shared_victim
    assert shared_victim.state() == before
    assert shared_victim.sibling.sandbox.state == "suspended"


def ended_tokens(org):
    expired, revoked = org.key("administrator", expires_in="0.5s"), org.key("administrator")
    logged_out = log_in(org.admin, org.user("administrator")["email"])
    assert org.admin.delete(f"{org.path}/api-keys/{revoked['id']}").status == 204
    assert logged_out.delete("/auth/v1/session").status == 204
    path = f"{org.path}/api-keys/{expired['id']}"
    wait_until(lambda: org.admin.get(path).json["state"] == "expired", "the key to expire")
    return {"expired": expired["token"], "revoked": revoked["token"], "out": logged_out.token}


def test_the_walk_has_every_route_of_the_published_document(api):
    def shape(method, path):
        return method.upper(), re.sub(r"\{\w+\}", "{}", path)

    known = management_routes("native") + session_routes()
    paths = api.get("/openapi.json").expect(200)["paths"]
    methods = {"get", "post", "put", "patch", "delete"}
    published = {shape(method, path) for path in paths for method in paths[path].keys() & methods}
    assert published <= {shape(route.method, route.path) for route in known}


def test_no_management_route_takes_a_wrong_kind_of_token(victim):
    wrong = {"none": None, "garbage": "e2b_" + "0" * 40} | victim.tokens | victim.ended
    for route in MANAGEMENT:
        for kind, token in wrong.items():
            status, _, leaked = victim.call(route, token)
            assert (status, leaked) == (401, []), f"{route} with {kind}"
    for token in (None, victim.keys["operator"]):
        assert victim.call(UPLOAD_BY_TICKET, token)[0] == 403


def test_another_organisations_administrator_gets_nothing(victim, new_org):
    org, faults = new_org(), []
    # Reads come first: later ones would show the names that its own requests have sent.
    for route in sorted(MANAGEMENT, key=lambda route: route.method != "GET"):
        token = org.client("administrator").token if "/auth/" in route.path else org.admin.token
        status, text, leaked = victim.call(route, token)
        if least_role(route) == "operator":
            refused = status == 403
        elif route == UNSUPPORTED:
            refused = status == 501
        elif route.method == "PUT" and route.path.startswith(BLOBS):
            refused = status == 400
        else:
            refused = status == 404 or (re.fullmatch(OWN_AFFAIRS, str(route)) and status < 300)
        if leaked or not refused:
            faults.append(f"{route}: {status} {text[:200]}")
    assert not faults, "\n".join(faults)
    assert not victim.org.audit(f"actor={org.admin.get('/auth/v1/me').json['key']['id']}")


def test_another_organisations_names_and_digests_mean_nothing_in_a_body(victim, new_org):
    api, names = new_org().admin, victim.names
    for path in ("/v1/sandboxes", "/v1/snapshots", SECRETS, "/v1/pools"):
        assert api.items(path) == []
    for template in (names["template"], f"seed@{names['digest']}", names["snapshot_id"]):
        made = api.post("/v1/sandboxes", {"template": template}, key=True)
        assert made.status == 404 or api.finish(made.expect(202))["state"] == "failed", template
        api.post("/v2/sandboxes", {"templateID": template}).expect(404)
    tag = api.request(
        "PUT", "/v1/templates/mine/tags/latest", {"target": f"seed@{names['digest']}"}
    )
    tag.expect(404)
    policy = sending(names["secret"], "a.test")
    made = api.post("/v1/sandboxes", {"template": "seed", "network_policy": policy}, key=True)
    assert names["secret"] in made.json["message"]
    sealed = victim.api.get(f"{victim.sandbox.path}/network-policy").expect(200)
    sealed = sealed.get("policy", sealed)
    made = api.post("/v1/sandboxes", {"template": "seed", "network_policy": sealed}, key=True)
    assert "does not open" in made.json["message"]

    builds = "/admin/api/v1/templates/mine/builds"
    copy = {"copy": {"dest": "/taken", "blob_sha256": names["sha256"]}}
    for origin, steps in [
        ({"from_template": {"base": "seed"}}, [copy]),
        ({"from_archive": {"blob_sha256": names["sha256"]}}, []),
    ]:
        made = api.post(builds, {"recipe": {"metadata": {}, "origin": origin, "steps": steps}})
        if made.status == 202:
            path = f"{builds}/{made.json['job_id']}"
            made = wait_until(lambda p=path: api.get(p).json.get("error"), "the build to fail")
        assert "upload" in (made if isinstance(made, str) else made.json["message"])


def test_each_route_needs_its_role(victim):
    for route in MANAGEMENT:
        needed = least_role(route)
        for role in ROLES[: ROLES.index(needed)]:
            status, text, leaked = victim.call(route, victim.keys[role])
            assert (status, leaked) == (403, []), f"{route} as {role}"
            assert f"needs the role {needed}" in text, f"{route} as {role}"


def test_the_owner_can_read_it_all(victim):
    """The control: these same requests do find the victim's things."""
    seen, faults = set(), []
    for route in (route for route in MANAGEMENT if route.method == "GET" and route != UNSUPPORTED):
        # Below an administrator, only one's own keys are found.
        role = "administrator" if "api-keys" in route.path else least_role(route)
        status, text, found = victim.call(route, victim.keys[role])
        seen |= set(found)
        if status // 100 != 2:
            faults.append(f"{route}: {status} {text[:200]}")
    assert not faults, "\n".join(faults)
    # No list has these two, so they show only where they were asked for.
    assert seen >= victim.markers - {victim.names["sha256"], victim.names["operation_id"]}
    shown = victim.api.get(f"/sandboxes/{victim.envd.id}").body.decode()
    shown += victim.api.get(f"{victim.sandbox.path}/ports").body.decode()
    assert all(text in shown for text in (victim.envd.token, victim.header_value))
    assert victim.tokens["traffic"] in shown


def test_a_read_only_caller_gets_no_way_into_a_guest_and_wakes_none(victim):
    asleep = {"sandbox_id": victim.sibling.sandbox.id, "sandbox": victim.sibling.id}
    keys = [*victim.tokens.values(), *victim.sibling_tokens.values(), victim.header_value]
    for route in MANAGEMENT:
        # Any role may log out, and make a login link, which has the rights of its maker.
        if route.path in ("/auth/v1/session", "/auth/v1/login-links"):
            continue
        for changes in ({}, asleep):
            status, text, _ = victim.call(route, victim.keys["read_only"], **changes)
            assert route.method == "GET" or status in (403, 404), route
            assert not [key for key in (*keys, "ticket=", "signature=") if key in text], route


def on_data_plane(victim, route, token, sandbox):
    """The status and text, with the token in every place where one is looked for."""
    headers = dict.fromkeys(["X-Access-Token", "X-API-Key"], token) if token else {}
    path, body = route.path.replace("{id}", victim.command.id), None
    if route.api != "data":
        headers |= {"E2b-Sandbox-Id": sandbox.id, "E2b-Sandbox-Port": "49983"}
        message = {"path": "/tmp/kept", "process": {"cmd": "touch", "args": ["/tmp/intruded"]}}
        path += "?path=/tmp/kept" if path == "/files" else ""
        body = message if route.method == "POST" else None
    if route.api == "envd-stream":
        headers["Content-Type"], body = STREAM_TYPE, envelope(message)
    options = {"origin": victim.api.data_url, "token": token, "headers": headers}
    return send(victim.api, route.method, path, body, **options)


def test_the_data_plane_takes_only_the_one_token_that_is_for_it(victim, new_org):
    strangers = {"none": None, "garbage": new_key(), "other": new_org().admin.token}
    strangers |= victim.keys | victim.ended
    pairs = [
        (victim.envd, victim.tokens, victim.sibling_tokens),
        (victim.sibling, victim.sibling_tokens, victim.tokens),
    ]
    for sandbox, own, siblings in pairs:
        tokens = strangers | own | {f"sibling's {kind}": siblings[kind] for kind in siblings}
        for kind, token in tokens.items():
            for route in DATA_PLANE:
                right = victim.command.token if route.api == "data" else sandbox.token
                if token != right:
                    status, text = on_data_plane(victim, route, token, sandbox)
                    refused = status in (401, 403) or re.search(OTHER_REFUSALS, text)
                    assert refused, f"{route} with {kind}: {status} {text}"
                    assert victim.mark not in text
            if kind != "traffic":
                names = ["Airlock-Traffic-Token", "E2b-Traffic-Access-Token", "X-Access-Token"]
                headers = dict.fromkeys(names, token) if token else {}
                answer = Site(Sandbox(victim.api, sandbox.sandbox.id), PORT).get("/", headers)
                assert answer.status in (401, 403), f"a port with {kind}"

    read = Route("envd", "GET", "/files")
    assert victim.mark in on_data_plane(victim, read, victim.envd.token, victim.envd)[1]
    for signer, status in [(victim.sibling, 401), (victim.envd, 200)]:
        signed = signer.signed("/tmp/kept", "read")
        assert victim.envd.request("GET", signed, None, {"X-Access-Token": None}).status == status
    right = {"Airlock-Traffic-Token": victim.tokens["traffic"]}
    assert Site(victim.sandbox, PORT).get("/", right).status == 502, "nothing listens there"
