"""E2B's build routes on the wire: what its SDKs do not send, or do not show."""

import uuid

import pytest
from test_e2b_api import message

from support import ROOT, new_key


@pytest.fixture(scope="module")
def waiting(api):
    """The path of a build that has not been started."""
    made = api.post("/v3/templates", {"name": "team/waiting:a", "tags": ["default", "a"]})
    assert made.expect(202)["tags"] == ["a", "default"]
    path = f"/templates/waiting/builds/{made.json['buildID']}"
    yield path
    api.post(f"/admin/api/v1{path}:cancel").expect(200)


def test_an_upload_url_allows_that_upload_alone(api):
    path = f"/templates/any/files/{new_key()}"
    offer = api.get(path).expect(201)
    assert offer["present"] is False
    target = offer["url"].removeprefix(api.url)
    assert target.startswith(f"{path}?")
    for refused in (path, target[:-1], target.replace("/files/", "/files/other")):
        assert "did not issue" in message(api.request("PUT", refused, b"x", token=None), 403)
    message(api.get(target, token=None), 401)
    assert api.get(path).json["present"] is False
    api.request("PUT", target, b"x", token=None).expect(200)
    assert api.get(path).json["present"] is True
    assert "a hash has" in message(api.get("/templates/any/files/a%20b"), 400)


def test_an_upload_url_leads_back_the_way_that_the_client_came(api):
    def url(**headers):
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        return api.get("/templates/a/files/b", headers=headers)

    assert url(Host="box.test:81").json["url"].startswith("http://box.test:81/templates/a/")
    proxied = url(X_Forwarded_Host="out.test, in.test", X_Forwarded_Proto="https")
    assert proxied.json["url"].startswith("https://out.test/templates/a/")
    assert "Host" in message(url(X_Forwarded_Host="a.test/b"), 400)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"name": None}, "is named"),
        ({"name": "a b"}, "name"),
        ({"name": "tags"}, "choose another name"),
        ({"tags": ["a b"]}, "tag"),
        ({"cpuCount": 99}, "cpuCount must be from"),
        ({"memoryMB": 1}, "memoryMB must be from"),
    ],
)
def test_a_bad_build_is_refused(api, fields, cause):
    assert cause in message(api.post("/v3/templates", {"name": "refused"} | fields), 400)


def step(kind, *args, **fields):
    return {"steps": [{"type": "USER", "args": ["root"]}, {"type": kind, "args": args} | fields]}


AWS = {"fromTemplate": None, "fromImage": "a.test/b", "fromImageRegistry": {"type": "aws"}}


@pytest.mark.parametrize(
    ("fields", "status", "cause"),
    [
        ({"fromTemplate": None}, 400, "either fromImage or fromTemplate"),
        ({"fromTemplate": "no-such"}, 404, "fromTemplate"),
        ({"fromTemplate": None, "fromImage": "A B"}, 400, "fromImage"),
        (AWS, 501, "get-login-password"),
        (step("ADD", "a"), 400, "step 2: type must be one of"),
        (step("RUN"), 400, "step 2: RUN has too few args"),
        (step("RUN", "a\0b"), 400, "NUL"),
        (step("ENV", "A", "b", "C"), 400, "each name needs a value"),
        (step("COPY", "a", "b"), 400, "filesHash"),
        (step("COPY", "a", "b", filesHash="absent"), 400, "no files were uploaded"),
        (step("COPY", "a", "b", "", "rwx", filesHash="absent"), 400, "octal"),
    ],
)
def test_bad_steps_are_refused_and_the_build_still_waits(api, waiting, fields, status, cause):
    assert cause in message(api.post(f"/v2{waiting}", {"fromTemplate": "base"} | fields), status)
    assert api.get(f"{waiting}/status").expect(200)["status"] == "waiting"


def test_what_is_not_there_is_not_found(api, waiting):
    for path in (
        waiting.replace("waiting", "other") + "/status",
        f"/templates/waiting/builds/{uuid.uuid4()}/status",
        "/templates/waiting/builds/7/status",
        "/templates/no-such/builds",
        "/templates/no-such/tags",
        "/v2/templates/no-such",
        "/templates/aliases/waiting",
    ):
        message(api.get(path), 404)
    assert [build["status"] for build in api.get("/templates/waiting/builds").json] == ["waiting"]


def test_a_template_cannot_be_published(api):
    for path in ("/templates/base", "/v2/templates/base"):
        assert api.request("PATCH", path, {"public": False}).expect(200) == {"names": ["base"]}
        assert "publishing" in message(api.request("PATCH", path, {"public": True}), 501)


@pytest.mark.usefixtures("sweep")
def test_a_template_and_a_snapshot_never_share_a_name(api):
    hashed = uuid.uuid4().hex
    api.request("PUT", f"/v1/templates/{hashed}/tags/latest", {"target": "seed"}).expect(200)
    try:
        made = api.post("/v2/sandboxes", {"templateID": hashed}).expect(201)
    finally:
        assert api.delete(f"/templates/{hashed}").status == 204
    assert made["templateID"] == hashed
    api.post(f"/sandboxes/{made['sandboxID']}/snapshots", {"name": "taken:a"}).expect(201)
    assert "taken is a snapshot" in message(api.post("/v3/templates", {"name": "taken"}), 409)
    tagging = api.request("PUT", "/v1/templates/taken/tags/b", {"target": "seed"})
    tagging.expect_error(409, "conflict")
    tagging = api.post("/templates/tags", {"target": "taken:a", "tags": ["b"]})
    assert "a snapshot" in message(tagging, 501)


@pytest.mark.slow
def test_the_added_user_is_one_that_debian_accepts(new_sandbox):
    script = (ROOT / "src/api/e2b/add-user.sh").read_text()
    sandbox = new_sandbox()
    forget = "userdel -r user 2>/dev/null; rm /etc/sudoers.d/user"
    use = "pwck -qr && grpck -r && su - user -c 'id; pwd; sudo -n id -un'"
    twice = 'sh -c "$1" && sh -c "$1"'
    result = sandbox.exec("sh", "-c", f"{forget}; {twice} && {use}", "sh", script, user="root")
    assert (result.stdout.decode().splitlines(), result.stderr) == (
        ["uid=1000(user) gid=1000(user) groups=1000(user)", "/home/user", "root"],
        b"",
    )
