"""Templates built by the Python SDK, the JavaScript SDK and the CLI."""

import contextlib
import re
from urllib.parse import urlsplit

import pytest
from test_sdk_cli import Cli
from test_sdk_javascript import run_tests

from harness.node import node_environment
from harness.sdk import HOME_NETWORK, URL_VARIABLES, Sdk, client_variables
from support import new_key
from support.images import Layer, busybox_archive, busybox_layer, start_import
from support.relay import relay

TINY = "tiny"
SERVE = "sleep 1; exec httpd -f -p 8000"


@pytest.fixture(scope="module")
def tiny(server, tmp_path_factory):
    """Like the stock template, it has the user and no work folder."""
    archive = busybox_archive(tmp_path_factory.mktemp("image"), user="user")
    start_import(server, TINY, archive).succeed()
    yield TINY
    assert server.api.delete(f"/v1/templates/{TINY}").status == 204


@pytest.fixture
def name(api):
    """Of a template that is removed after the test."""
    chosen = f"t-{new_key()}"
    yield chosen
    assert api.delete(f"/v1/templates/{chosen}").status in (204, 404)


@pytest.fixture
def context(tmp_path):
    (tmp_path / "site/deep").mkdir(parents=True)
    (tmp_path / "site/index.html").write_text("page")
    (tmp_path / "site/deep/note.txt").write_text("note")
    (tmp_path / "tool.sh").write_text("#!/bin/sh\necho tool\n")
    return tmp_path


def lines_of(box, script):
    return box.commands.run(script).stdout.splitlines()


@pytest.mark.slow_repeats
def test_a_template_from_build_to_delete(sdk, api, tiny, name, context, new_box):
    template = (
        sdk.Template.raw(file_context_path=context)
        .from_template(tiny)
        .copy("site/*", "www")
        .copy("tool.sh", "/opt/bin/", user="root", mode=0o755)
        .set_envs({"PATH": "/opt/bin:$PATH", "ODD": "a\\b 'c' $(d)", "RUN": new_key()})
        .set_workdir("www")
        .run_cmd(["id -un >ran", "tool.sh | tee -a ran"])
        .run_cmd("id -un >>ran", user="root")
        .set_start_cmd(SERVE, sdk.wait_for_port(8000))
    )
    log = []
    built = sdk.Template.build(
        template, name, tags=["default", "v1"], memory_mb=512, on_build_logs=log.append
    )
    assert (built.template_id, built.tags) == (name, ["default", "v1"])
    assert "tool" in [entry.message for entry in log]
    assert sdk.Template.get_build_status(built).status == "ready"

    box = new_box(name)
    script = 'wget -qO- 127.0.0.1:8000; echo; pwd; cat ran; echo "$ODD"'
    assert lines_of(box, f"{script}; stat -c %U deep/note.txt /opt/bin/tool.sh") == [
        *("page", "/home/user/www", "user", "tool", "root", "a\\b 'c' $(d)", "user", "root")
    ]

    assigned = sdk.Template.assign_tags(f"{name}:{built.build_id}", ["v2", "v3"])
    assert (assigned.build_id, assigned.tags) == (built.build_id, ["v2", "v3"])
    sdk.Template.remove_tags(name, ["v1", "v3", "absent"])
    tags = {tag.tag: tag.build_id for tag in sdk.Template.get_tags(name)}
    assert tags == {"default": built.build_id, "v2": built.build_id}
    assert sdk.Template.exists(f"{name}:v2")
    assert not sdk.Template.alias_exists(f"{name}:v1")

    again = sdk.Template.build_in_background(template, f"{name}:again", memory_mb=512)
    path = f"/admin/api/v1/templates/{name}/builds/{again.build_id}"
    cached = api.get(path, headers={"Prefer": "wait=300"}).expect(200)
    assert (cached["state"], cached["steps_run"]) == ("succeeded", 0)
    if not sdk.is_newest:
        return
    info = sdk.Template.get_info(name)
    assert (info.build_count, info.default_build.build_id) == (2, built.build_id)
    pages = sdk.Template.list_builds(name, limit=1)
    listed = [pages.next_items()[0].build_id for _ in range(2)]
    assert (listed, pages.has_next) == ([again.build_id, built.build_id], False)
    assert built.build_id in [
        b.build_id for b in sdk.Template.list_builds(name, tags=["v2"]).next_items()
    ]
    assert (
        sdk.Template.list_builds(name, statuses=[sdk.TemplateBuildStatus.ERROR]).next_items() == []
    )
    assert name in [item.template_id for item in sdk.Template.list().next_items()]
    assert [sdk.Template.delete(name) for _ in range(2)] == [True, False]
    assert lines_of(box, "tool.sh") == ["tool"]


@pytest.mark.slow
@pytest.mark.newest  # the old one stops reading the log when it sees the end
def test_a_failing_step_raises_from_its_line_after_all_its_output(sdk, tiny, name):
    template = sdk.Template.raw().from_template(tiny).set_envs({"A": "b"})
    template.run_cmd("seq 250; exit 7")
    template.run_cmd("true")
    log = []
    with pytest.raises(sdk.BuildException, match="7") as raised:
        sdk.Template.build(template, name, on_build_logs=log.append)
    numbers = [entry.message for entry in log if entry.message.isdigit()]
    assert numbers == [str(number) for number in range(1, 251)]
    assert log[-2].level == "error"
    assert not sdk.Template.exists(name)
    assert "seq 250" in str(raised.traceback[-1].statement)


@pytest.mark.slow
@pytest.mark.once
def test_a_forced_step_and_those_after_it_run_again(sdk, api, tiny, name):
    def steps_run(template, **options):
        built = sdk.Template.build(template, name, **options)
        return api.get(f"/admin/api/v1/templates/{name}/builds/{built.build_id}").json["steps_run"]

    def first():
        return sdk.Template.raw().from_template(tiny).run_cmd(f"touch {name}")

    assert steps_run(first().run_cmd("touch b").run_cmd("touch c")) == 3
    assert steps_run(first().skip_cache().run_cmd("touch b").run_cmd("touch c")) == 2
    assert steps_run(first(), skip_cache=True) == 1


@pytest.fixture
def registries():
    from support.registry import Registries

    with contextlib.ExitStack() as cleanup:
        yield Registries(cleanup)


@pytest.mark.slow
@pytest.mark.once
def test_an_image_in_a_private_registry_gains_the_user(variant, registries, use_server, context):
    from support.registry import BASIC, LOGIN

    # Another account has the usual id, and the files do not end their last lines.
    accounts = Layer().file("etc/passwd", "root:x:0:0::/root:/bin/sh\nnode:x:1000:1000::/:/bin/sh")
    accounts.file("etc/group", "root:x:0:\nnode:x:1000:").file("home/.wh.user")
    image = registries.layout.image(
        "app", busybox_layer(), accounts, env=["A=b"], workingdir="/etc"
    )
    with registries.network.entered(), contextlib.ExitStack() as cleanup:
        registries.push(image, "app:1")
        env = registries.server.env

        def relayed(key):
            port = cleanup.enter_context(
                relay(HOME_NETWORK, registries.network.fd, lambda: env[key])
            )
            return urlsplit(env[key])._replace(netloc=f"127.0.0.1:{port}").geturl()

        use_server(registries.server, **{key: relayed(key) for key in URL_VARIABLES})
        sdk = Sdk(variant)
        with pytest.raises(sdk.BuildException):
            sdk.Template.build(sdk.Template.raw().from_image(f"{BASIC}/app:1"), "app")
        template = sdk.Template.raw(file_context_path=context).from_image(f"{BASIC}/app:1", **LOGIN)
        sdk.Template.build(template.copy("tool.sh", "./").run_cmd("touch made"), "app")
        box = sdk.Sandbox.create("app")
        assert lines_of(box, "id -u; pwd; echo $A; id -u node; stat -c %U:%G . made tool.sh") == [
            *("1001", "/home/user", "b", "1000", "user:user", "user:user", "user:user")
        ]


DOCKERFILE = """\
FROM e2bdev/base
ARG PLACE=/srv
ENV GREETING=hello:$PLACE
WORKDIR $PLACE/app
COPY site .
RUN [[ -f deep/note.txt ]] && id -un >ran
"""


def check_dockerfile_template(box):
    script = "echo $GREETING; pwd; cat ran; id -un; sudo id -un"
    assert lines_of(box, script) == ["hello:/srv", "/srv/app", "root", "user", "root"]


@pytest.mark.slow
@pytest.mark.once
def test_a_dockerfile_on_the_default_image_by_the_sdk_and_the_cli(
    sdk, server, name, context, new_box
):
    template = sdk.Template.raw(file_context_path=context).from_dockerfile(DOCKERFILE)
    sdk.Template.build(template, f"{name}:sdk")
    check_dockerfile_template(new_box(f"{name}:sdk"))

    cli = Cli(node_environment(client_variables(server), context))
    (context / "Dockerfile").write_text(DOCKERFILE)
    serve = ("--cmd", "python3 -m http.server", "--ready-cmd", "curl -fs localhost:8000")
    size = ("--cpu-count", "1", "--memory-mb", "640")
    cli.run("template", "create", "--path", context, *serve, *size, name)
    assert re.search(rf"{name} .* 640 ", cli.run("template", "list").stdout)
    box = new_box(name)
    check_dockerfile_template(box)
    assert (lines_of(box, "curl -s localhost:8000"), box.get_info().memory_mb) == (["page"], 640)
    cli.run("template", "delete", "--yes", name)
    assert not sdk.Template.exists(name)


@pytest.mark.slow
@pytest.mark.usefixtures("sweep")
def test_javascript(server, tiny, name, context):
    run_tests(server, context, "templates.js", ORIGIN=tiny, NAME=name, CONTEXT=context)
