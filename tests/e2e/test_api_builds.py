"""The native routes of uploads, builds and tags, and recipes from end to end."""

import base64
import hashlib
import json
import os
import re
import uuid
from urllib.parse import urlsplit

import pytest
from test_openapi import check

from support import new_key, wait_until
from support.images import Layer, busybox_archive

BLOBS = "/admin/api/v1/blobs"
WAIT = {"Prefer": "wait=10"}
NO_ORIGIN = {"from_template": {"base": "no-such-template"}}
LONG_ARG = f"ARG A={'a' * 50000}\n"
LONG_NAME = f"FROM scratch AS a\nENV {'A' * 50000}=1\n"
# Stands for each package manager, and notes how it was called.
RECORDER = """#!/bin/sh
{ printf '%s %s' "$(id -u)" "${0##*/}"; printf ' <%s>' "$@"; echo; } >>/tmp/calls
"""


def builds(name):
    return f"/admin/api/v1/templates/{name}/builds"


def recipe(*steps, origin=NO_ORIGIN, **fields):
    return {"metadata": {}, "origin": origin, "steps": steps} | fields


def start(api, name, made, **fields):
    accepted = api.post(builds(name), {"recipe": made} | fields).expect(202)
    assert accepted["template_name"] == name
    return f"{builds(name)}/{accepted['job_id']}"


def follow(api, path, until=None):
    """The build and its log, once that is complete or has the line `until`."""
    lines = []

    def done():
        answer = api.get(f"{path}/logs?after={len(lines)}&limit=7", headers=WAIT).expect(200)
        check("BuildLog", answer)
        lines.extend(answer["data"])
        ended = answer["build"]["state"] in ("succeeded", "failed") and not answer["data"]
        return answer["build"] if ended or until in [line["text"] for line in lines] else None

    build = wait_until(done, path, 300)
    assert [line["seq"] for line in lines] == list(range(1, len(lines) + 1))
    return build, lines


def succeed(api, *arguments, **fields):
    build, lines = follow(api, start(api, *arguments, **fields))
    assert build["state"] == "succeeded", (build, lines)
    return build


@pytest.fixture
def name(api):
    """Of a template that is removed after the test."""
    chosen = f"t-{new_key()}"
    yield chosen
    assert api.delete(f"/v1/templates/{chosen}").status in (204, 404)


@pytest.fixture(scope="module")
def busybox(api, tmp_path_factory):
    managers = Layer()
    for program in ("apt-get", "python3", "npm", "playwright"):
        managers.file(f"bin/{program}", RECORDER, mode=0o755)
    archive = busybox_archive(tmp_path_factory.mktemp("image"), managers)
    blob = api.post(BLOBS, archive.read_bytes()).expect(201)
    return {"from_archive": {"blob_sha256": blob["sha256"]}}


def test_an_upload_is_found_by_its_digest(api):
    data = os.urandom(3 << 20)
    wanted = {"sha256": hashlib.sha256(data).hexdigest(), "size": len(data)}
    path = f"{BLOBS}/{wanted['sha256']}"
    api.request("PUT", path, data[1:]).expect_error(400, "invalid_request")
    api.request("PUT", path, data, token=None).expect_error(401, "unauthorized")
    api.get(path).expect_error(404, "not_found")
    connection = api.connect(urlsplit(api.url).netloc)
    pieces = (data[at : at + 70000] for at in range(0, len(data), 70000))
    connection.request("POST", BLOBS, pieces, {"Authorization": f"Bearer {api.token}"})
    assert json.load(connection.getresponse()) == wanted
    connection.close()
    assert api.get(path).expect(200) == api.request("PUT", path, data).expect(201) == wanted
    assert api.get(f"{BLOBS}/sha256:{wanted['sha256'].upper()}").expect(200) == wanted
    assert api.post(BLOBS, b"").expect(201)["size"] == 0
    api.get(f"{BLOBS}/abc").expect_error(400, "invalid_request")
    packed = {"Content-Encoding": "gzip"}
    api.post(BLOBS, b"x", headers=packed).expect_error(415, "invalid_request")


def with_step(*steps):
    return {"recipe": recipe(*steps)}


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        ({}, 422, "either a recipe or a plan"),
        ({"recipe": recipe(), "plan": {}}, 422, "either a recipe or a plan"),
        ({"recipe": recipe(), "dockerfile": "FROM scratch"}, 422, "either a recipe or a plan"),
        ({"dockerfile": "\ufeffFROM scratch\r\nRUNN a\r\n"}, 400, "Dockerfile:2: 'RUNN' is not"),
        ({"dockerfile": "FROM scratch\nCOPY a /"}, 400, "Dockerfile:2: a copy from a folder"),
        ({"dockerfile": "# airlock-cpus=2\nFROM scratch"}, 400, "Dockerfile:1: an airlock-"),
        ({"dockerfile": "FROM scratch" + "\n" * 2**16}, 400, "at most 65536 bytes"),
        ({"dockerfile": f"{LONG_ARG}FROM scratch\n" + "ARG A\n" * 30}, 400, "variables come to"),
        ({"dockerfile": f"{LONG_ARG}ARG" + " B=$A" * 30}, 400, "variables come to"),
        ({"dockerfile": LONG_NAME + "FROM a\n" * 30}, 400, "variables come to"),
        ({"recipe": recipe(), "tags": []}, 422, "no fields but recipe"),
        ({"recipe": recipe(), "publish_tags": ["a b"]}, 400, "tag"),
        ({"recipe": recipe(), "registry_logins": {"a.test": {"username": "u"}}}, 422, "password"),
        ({"plan": {"source": "test", "steps": [{"do": "run"}]}}, 400, "step 1"),
        ({"recipe": {"origin": NO_ORIGIN}}, 422, "recipe.metadata is required"),
        ({"recipe": recipe(origin={})}, 422, "recipe.origin: it must be"),
        ({"recipe": recipe(build_config={"memory_bytes": -1})}, 400, "memory_bytes"),
        ({"recipe": recipe(build_config={"vcpu": 99})}, 400, "vcpu"),
        (with_step({"run": {"command": "a"}, "env": {}}), 422, "steps[0]: it must be"),
        (with_step("clear_runtime", {"run": {"cmd": "a"}}), 422, "steps[1]: run must be"),
        (with_step({"run": {"command": []}}), 400, "command is empty"),
        (with_step({"env": {"vars": {"A": "\0"}}}), 400, "NUL"),
        (with_step({"copy": {"dest": "/a"}}), 422, "either inline_bytes_base64 or"),
        (with_step({"copy": {"dest": "/a/", "inline_bytes_base64": ""}}), 400, "file's name"),
        (with_step({"copy": {"dest": "a", "inline_bytes_base64": "?"}}), 400, "base64"),
        (with_step({"copy": {"dest": "a", "inline_bytes_base64": "", "mode": "9"}}), 400, "octal"),
        (with_step({"package_install": {"manager": "brew"}}), 422, "one of apt, pip"),
        (with_step({"package_install": {"manager": "apt", "packages": ["-o"]}}), 400, "an option"),
        (with_step({"set_runtime": {}}, "clear_runtime"), 400, "no step can follow"),
        (with_step({"set_runtime": {"apps": [{"command": "a"}] * 17}}), 400, "at most 16"),
        (with_step({"set_runtime": {"ready": "a", "ready_timeout": "1h"}}), 400, "at most 480s"),
        (with_step(*[{"user": {"name": "a"}}] * 512), 400, "at most 512 steps"),
    ],
)
def test_a_bad_build_is_refused_with_its_cause(api, body, status, cause):
    assert cause in api.post(builds("bad"), body).expect_error(status, "invalid_request")["message"]
    assert api.items(builds("bad")) == []


def test_builds_are_listed_and_belong_to_their_template(api, name):
    paths = [start(api, name, recipe(origin="from_scratch")) for _ in range(2)]
    for path in paths:
        assert api.post(f"{path}:cancel").expect(200) == {"ok": True}
        build, _ = follow(api, path)
        assert api.get(path, headers=WAIT).expect(200) == build
        assert api.post(f"{path}:cancel").expect(200) == {"ok": True}
    listed = api.items(builds(name), limit=1)
    assert [f"{builds(name)}/{build['job_id']}" for build in listed] == paths[::-1]
    api.get(paths[0].replace(name, "other")).expect_error(404, "not_found")
    api.get(f"{builds(name)}/{uuid.uuid4()}/logs").expect_error(404, "not_found")
    api.get(f"{builds(name)}/7").expect_error(400, "invalid_request")
    api.get(f"{paths[0]}/logs?after=-1").expect_error(400, "invalid_request")
    api.get(builds("a:b")).expect_error(400, "invalid_request")
    for bad in ("a%20b", "a:b", f"snap_{uuid.uuid4()}"):
        api.post(builds(bad), {"recipe": recipe()}).expect_error(400, "invalid_request")


def test_tags_are_added_and_removed(api, name):
    path = f"/v1/templates/{name}"
    stock = api.get("/v1/templates/seed/release").expect(200)
    check("Release", stock)
    for tag, target in (("one", "seed"), ("prune", f"{name}@{stock['digest'][:19]}")):
        tagged = api.request("PUT", f"{path}/tags/{tag}", {"target": target}).expect(200)
        assert tagged == {"reference": f"{name}:{tag}", "content_hash": stock["digest"]}
    assert sorted(api.get(f"{path}:one/release").expect(200)["tags"]) == ["one", "prune"]
    api.get(f"{path}/release").expect_error(404, "not_found")
    api.request("PUT", f"{path}/tags/x", {"target": "seed:x"}).expect_error(404, "not_found")
    api.request("PUT", f"{path}/tags/.x", {"target": "seed"}).expect_error(400, "invalid_request")
    assert api.delete(f"{path}:prune").status == 204
    api.delete(f"{path}:prune").expect_error(404, "not_found")
    assert [item["reference"] for item in api.get(path).json["variants"]] == [f"{name}:one"]
    assert api.delete(f"{path}:one").status == 204
    assert api.post("/v1/templates:prune").expect(200)["releases"] >= 1
    api.get(path).expect_error(404, "not_found")
    assert api.get("/v1/templates/seed/release").expect(200) == stock


@pytest.mark.slow
def test_a_recipe_becomes_a_template(api, busybox, name, new_sandbox):
    script = base64.b64encode(b"#!/bin/sh\necho tool\n").decode()
    blob = api.post(BLOBS, b"page").expect(201)["sha256"]
    app = {"name": "web", "command": "sleep 3; exec httpd -f -p $PORT", "env": {"PORT": "8000"}}
    made = recipe(
        {"env": {"vars": {"PRICE": "$5 \\ ${PATH}"}}},
        {"user": {"name": "user"}},
        {"workdir": {"path": "/srv/$site"}},
        {"copy": {"dest": "/bin/tool", "inline_bytes_base64": script, "mode": "750"}},
        {"copy": {"dest": "index.html", "blob_sha256": blob, "owner": "user", "mode": 0o600}},
        {"run": {"command": 'id -u >ran; tool >>ran; echo "$PRICE" >>ran'}},
        {"run": {"command": ["touch", "a; b"], "user": "user"}},
        {"set_runtime": {"apps": [app], "ready": "wget -qO- 127.0.0.1:8000"}},
        origin=busybox,
        metadata={"description": "A site"},
        build_config={"memory_bytes": (320 << 20) - 1},
    )
    build = succeed(api, name, made, publish_tags=["latest", "v1"])
    assert (build["tags"], build["steps_cached"]) == (["latest", "v1"], 0)
    template = api.get(f"/v1/templates/{name}").expect(200)
    assert template["description"] == "A site"
    assert template["variants"][0]["resources"]["memory_mib"] == 320
    release = api.get(f"/v1/templates/{name}:v1/release").expect(200)
    check("Release", release)
    assert (release["digest"], release["provenance"]["source"]) == (build["content_hash"], "recipe")

    sandbox = new_sandbox(template=f"{name}:v1")
    script = "wget -qO- 127.0.0.1:8000; echo; id -un; pwd; cat ran; stat -c '%U %a' index.html"
    assert sandbox.sh(f"{script} /bin/tool 'a; b'").splitlines() == [
        *("page", "user", "/srv/$site", "0", "tool", "$5 \\ ${PATH}"),
        *("user 600", "root 750", "user 644"),
    ]
    again = succeed(api, name, made)
    assert (again["steps_run"], again["steps_cached"]) == (0, build["steps_run"])

    succeed(api, name, recipe("clear_runtime", origin={"from_template": {"base": name}}))
    assert new_sandbox(template=name).exec("pidof", "httpd").exit_code == 1


@pytest.mark.slow
def test_packages_reach_their_managers_as_arguments(api, busybox, name):
    odd = "a>=1 $(b); 'c'"
    steps = [
        {"package_install": {"manager": manager, "packages": [odd], "extra_args": ["-x y"]}}
        for manager in ("apt", "pip", "npm", "npm_global")
    ]
    steps += [{"playwright_install": {"browsers": ["firefox"]}}]
    steps += [{"run": {"command": "cat /tmp/calls; echo $PLAYWRIGHT_BROWSERS_PATH; exit 3"}}]
    build, lines = follow(api, start(api, name, recipe(*steps, origin=busybox)))
    assert (build["state"], build["failed_step"]) == ("failed", 8)
    assert "3" in build["error"]
    output = [line["text"] for line in lines if line["kind"] == "output"]
    installs = [line.split()[:3] for line in output if line.endswith(f" <-x y> <{odd}>")]
    assert [" ".join(words) for words in installs] == [
        *("0 apt-get <install>", "0 python3 <-m>", "0 npm <install>", "0 npm <install>")
    ]
    assert "<--global>" in output[-3]
    assert output[-2:] == ["0 playwright <install> <--with-deps> <firefox>", "/opt/ms-playwright"]
    api.get(f"/v1/templates/{name}").expect_error(404, "not_found")


MAKE_PACKAGES = r"""
rm -f /etc/apt/sources.list /etc/apt/sources.list.d/*
mkdir -p deb/DEBIAN w-1.dist-info js
printf '%s: %s\n' Package d Version 1 Architecture all Maintainer m Description d >control
mv control deb/DEBIAN
dpkg-deb --build deb d.deb
printf 'Metadata-Version: 2.1\nName: w\nVersion: 1\n' >w-1.dist-info/METADATA
printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\n' >w-1.dist-info/WHEEL
touch w-1.dist-info/RECORD
python3 -m zipfile -c w-1-py3-none-any.whl w-1.dist-info
echo '{"name": "j", "version": "1.0.0"}' >js/package.json
"""


@pytest.mark.slow
def test_the_real_managers_install_packages(api, name):
    def install(manager, package, *options):
        return {
            "package_install": {"manager": manager, "packages": [package], "extra_args": options}
        }

    # The last step fails, which spares the test the making of a large image.
    show = "dpkg -s d && ls -d node_modules/j /usr/local/lib/{node_modules/j,py*/*/w-1*} && exit 3"
    made = recipe(
        {"workdir": {"path": "/work"}},
        {"run": {"command": MAKE_PACKAGES}},
        install("apt", "./d.deb"),
        install("pip", "w>=1", "--no-index", "--find-links", "."),
        install("npm", "./js", "--offline"),
        install("npm_global", "./js", "--offline"),
        {"run": {"command": show}},
        origin={"from_template": {"base": "seed"}},
    )
    closed = {"egress": {"default_action": "deny"}}
    build, lines = follow(api, start(api, name, made, network_policy=closed))
    assert build["failed_step"] == 8, lines[-10:]
    assert re.search(r"\b3\b", build["error"]), lines[-10:]


@pytest.mark.slow
def test_a_running_build_shows_its_output_and_can_be_canceled(api, busybox, name):
    path = start(api, name, recipe({"run": {"command": "echo begun; sleep 9999"}}, origin=busybox))
    assert follow(api, path, until="begun")[0]["state"] == "running"
    api.post(f"{path}:cancel").expect(200)
    build, _ = follow(api, path)
    assert build["state"] == "failed"
    assert "cancel" in build["error"]
