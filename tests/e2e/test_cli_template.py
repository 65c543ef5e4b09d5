"""`airlock template`, on a BusyBox image."""

import base64
import contextlib
import io
import json
import os
import signal
import tarfile

import pytest
from test_cli import Cli

from support import Server
from support.images import Layer, Layout, busybox_archive, busybox_layer, read_in, rootfs_of
from support.registry import BASIC, BASIC_HEADER, PASSWORD, PLAIN, USERNAME, Registries

DOCKERFILE = """\
# syntax=docker/dockerfile:1
# airlock-ready=test -e /tmp/started
ARG BASE=box
FROM template:$BASE AS tools
RUN <<EOF
#!/bin/awk -f
BEGIN { print "by awk" > "/made" }
EOF

FROM example.test/never-pulled AS unused
COPY missing /

FROM template:$BASE
ARG WHO=nobody
ENV GREETING="hello, $WHO" PATH=/app/bin:$PATH
WORKDIR /app
COPY --from=tools /made .
COPY --chown=user:user src src
ADD data.tar.xz unpacked
COPY --chmod=755 <<-EOF bin/greet
\t#!/bin/sh
\techo "$WHO: \\$GREETING"
\tEOF
RUN greet >greeted && \\
    cat >notes <<'END'
$kept
END
USER user
CMD touch /tmp/started && exec sleep 1000
"""


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())
    return folder


def write_project(folder, dockerfile=DOCKERFILE):
    files = {"src/main.py": "x = 1\n", "src/a.log": "", "src/keep.log": "", "src/deep/b.log": ""}
    write(
        folder, files | {"Dockerfile": dockerfile, ".dockerignore": "**/*.log\r\n!src/keep.*\r\n"}
    )
    with tarfile.open(folder / "data.tar.xz", "w:xz") as tar:
        entry = tarfile.TarInfo("inner/file")
        entry.uid = entry.gid = 1234
        tar.addfile(entry, io.BytesIO())
    return folder


class Templates(Cli):
    def __init__(self, server):
        super().__init__(server.state)
        self.server = server
        self.env["DOCKER_CONFIG"] = str(server.folder / "no-docker")

    def template(self, *arguments, **options):
        """(stdout, stderr) of `airlock template ARGUMENTS`."""
        return tuple(part.decode() for part in self.run("template", *arguments, **options))

    def json(self, *arguments, **options):
        return json.loads(self.template(*arguments, **options)[0])

    def build(self, name, folder, *flags):
        return self.json("build", name, folder, "--json", "--build-arg", "WHO=you", *flags)

    def refusal(self, *arguments, status=1, **options):
        out, err = self.template(*arguments, status=status, **options)
        assert out == ""
        return err

    def shell(self, template, script):
        return self.run("run", "-t", template, "sh", "-ec", script)[0].decode()

    def references(self):
        return self.template("ls", "-q")[0].split()


@pytest.fixture(scope="module")
def cli():
    with contextlib.closing(Server("--pool", 0, "--build-egress", "none")) as private:
        private.start()
        yield Templates(private)


@pytest.fixture(scope="module")
def box(cli, tmp_path_factory):
    archive = busybox_archive(tmp_path_factory.mktemp("box"), env=["PATH=/bin"])
    assert cli.template("import", "box", archive)[0] == "box:latest\n"
    return archive


@pytest.fixture(scope="module")
def app(cli, box, tmp_path_factory):
    return cli.build("app", write_project(tmp_path_factory.mktemp("app")))


def test_a_dockerfile_becomes_a_template_with_its_command_running(cli, app):
    script = """id -un; pwd; cat made greeted notes; echo "$GREETING ${WHO-unset}"
        find src | sort; stat -c '%u:%g' src/main.py unpacked/inner/file
        grep -l ^sleep /proc/[0-9]*/cmdline | wc -l"""
    assert cli.shell("app", script).splitlines() == [
        *("user", "/app", "by awk", "you: hello, you", "$kept", "hello, you unset"),
        *("src", "src/deep", "src/keep.log", "src/main.py", "1000:1000", "1234:1234", "1"),
    ]


FORMS = {
    "a fresh copy": DOCKERFILE,
    "CRLF and a BOM": "\ufeff" + DOCKERFILE.replace("\n", "\r\n"),
    "lower case": DOCKERFILE.replace("FROM", "from").replace("RUN", "run").replace(" AS ", " as "),
    "comments": DOCKERFILE.replace("&& \\\n", "&& \\  \n  # why\n\n"),
}


@pytest.mark.parametrize("form", FORMS)
def test_another_form_of_the_same_dockerfile_runs_no_step(cli, app, tmp_path, form):
    write_project(tmp_path, FORMS[form])
    write(tmp_path, {"src/new.log": "ignored", "README": "not copied"})
    again = cli.build("again", tmp_path)
    assert app["steps_run"] > 0
    assert (again["content_hash"], again["steps_run"]) == (app["content_hash"], 0)


@pytest.mark.slow
def test_an_edit_runs_the_steps_from_there_on(cli, app, tmp_path):
    write(write_project(tmp_path), {"src/main.py": "x = 2\n"})
    edited = cli.build("edited", tmp_path)
    assert edited["steps_run"] == 4
    assert edited["steps_cached"] == app["steps_run"] - 4
    assert read_in(rootfs_of(cli.server, "edited"), "/app/src/main.py") == "x = 2\n"


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("FROM a\n\nHEALTHCHECK CMD true", "Dockerfile:3: HEALTHCHECK is not supported: give its"),
        ("FROM a\nRUN --mount=type=ssh true", "Dockerfile:2: RUN --mount is not supported"),
        ("FROM a\nCOPY Dockerfile gone /x/", "Dockerfile:2: gone is not in the context"),
        ("# airlock-memory=lots\nFROM a", "Dockerfile:1: airlock-memory: it takes a size"),
        ("# airlock-redy=true\nFROM a", "Dockerfile:1: airlock-redy: there is no such directive"),
    ],
)
def test_a_faulty_dockerfile_is_refused_with_its_line_before_any_server_is_asked(
    tmp_path, text, complaint
):
    write(tmp_path, {"Dockerfile": text})
    no_server = {"AIRLOCK_URL": "not a URL", "AIRLOCK_TOKEN": "none"}
    _, err = Cli(tmp_path).run("template", "build", "x", status=1, cwd=tmp_path, env=no_server)
    assert err.decode().startswith(f"airlock: {complaint}")


def test_templates_are_listed_tagged_inspected_and_removed(cli, app):
    digest = app["content_hash"]
    assert cli.template("tag", "app", "alias:v1")[0] == "alias:v1\n"
    assert cli.template("tag", f"app@{digest[:19]}", "alias")[0] == "alias:latest\n"
    assert ["alias", "v1", digest[7:19]] in [
        row.split()[:3] for row in cli.template("ls")[0].split("\n")
    ]
    (release,) = cli.json("inspect", "alias:v1")
    assert (release["digest"], release["provenance"]["source"]) == (digest, "dockerfile")
    assert "COPY --from=tools /made ." in cli.template("logs", "app")[0]
    assert app["job_id"] in cli.template("logs", "app", "--list")[0]

    assert cli.template("rm", "alias:v1")[0] == "alias:v1\n"
    assert [name for name in cli.references() if "alias" in name] == ["alias:latest"]
    out, err = cli.template("rm", "nothing", "alias", status=1)
    assert (out, "nothing" in err) == ("alias\n", True)
    assert cli.template("rm", "-f", "alias", "app:none") == ("", "")
    assert "app:latest" in cli.references()


@pytest.mark.slow
def test_a_failing_step_shows_its_line_and_output_that_cannot_steer_the_terminal(cli, box):
    text = b"FROM template:box\n\nRUN printf 'a\\033]0;title\\007b\\n'; exit 3\n"
    err = cli.refusal("build", "broken", box.parent, "-f", "-", data=text)
    assert "\x1b" not in err
    assert any(line.startswith("   | a") and line.endswith("b") for line in err.splitlines())
    assert "line 3" in err.splitlines()[-1]
    assert "broken:latest" not in cli.references()


@pytest.mark.slow
def test_options_choose_the_stage_the_shape_and_what_starts(cli, app, tmp_path):
    write_project(tmp_path, "# airlock-cpus=2\n# airlock-memory=2g\n" + DOCKERFILE)
    flags = ("--start", "touch /tmp/mine; exec sleep 99", "--ready", "test -e /tmp/mine")
    cli.build("part:v1", tmp_path, "--target", "tools", "--memory", "600m", "-t", "v2", *flags)
    resources = cli.json("inspect", "part:v2")[0]["config"]["resources"]
    assert (resources["vcpu"], resources["memory_mib"]) == (2, 600)
    assert cli.shell("part:v1", "ls /made /tmp/mine; test ! -e /app") == "/made\n/tmp/mine\n"

    write(tmp_path, {"other": "FROM template:app\nCOPY src /src", "other.dockerignore": "src/*.py"})
    cli.build("idle", tmp_path, "-f", tmp_path / "other", "--no-start")
    assert cli.shell("idle", "ls /src; test ! -e /tmp/started") == "a.log\ndeep\nkeep.log\n"


BASE_WITH_A_SHELL = """\
FROM template:box
SHELL ["/bin/env", "VIA=shell", "/bin/sh", "-c"]
ENV VERSION=20
RUN echo odd:x:1500:1600::/:/bin/sh >>/etc/passwd && touch /built
"""
CONTAINERFILE = """\
FROM template:shelled AS parent
ARG VERSION=18
FROM parent AS wanted
COPY --from=parent /none* /nothing/
COPY --from=parent /none* /built /some/
COPY --chown=odd src /named
COPY --chown=1500 src /numbered
RUN echo $VIA $VERSION >/seen
FROM wanted
VOLUME /data
"""


@pytest.mark.slow
def test_a_build_on_a_built_template_follows_dockers_rules(cli, box, tmp_path):
    cli.build("shelled", write(tmp_path / "base", {"Dockerfile": BASE_WITH_A_SHELL}))
    files = {"Containerfile": CONTAINERFILE, ".containerignore": "**/*.key"}
    folder = write(tmp_path / "child", files | {"src/fix.c": "", "src/secret.key": ""})
    cli.build("child", folder, "--target", "wanted")
    script = """cat /seen; echo $VERSION; ls /some; ls /named; test ! -e /nothing
        stat -c %u:%g /named/fix.c /numbered/fix.c
        test $(stat -c %Y /named/fix.c) -ge $(stat -c %Y /built)
        test "$(stat -c %y /some/built)" = "$(stat -c %y /built)"
    """
    seen = cli.shell("child", script).splitlines()
    for name in ("child", "shelled"):
        cli.template("rm", name)
    assert seen == ["shell 18", "20", "built", "fix.c", "1500:1600", "1500:1500"]


@pytest.mark.slow
def test_a_recipe_takes_files_from_beside_it(cli, box, tmp_path):
    recipe = {
        "metadata": {"description": "A recipe"},
        "origin": {"from_template": {"base": "box"}},
        "steps": [{"copy": {"dest": "/note", "file": "files/note"}}],
    }
    write(tmp_path, {"recipe.json": "\ufeff" + json.dumps(recipe), "files/note": "noted"})
    assert cli.template("build", "cooked", "--recipe", tmp_path / "recipe.json", "-q") == (
        "cooked:latest\n",
        "",
    )
    assert read_in(rootfs_of(cli.server, "cooked"), "/note") == "noted"


@pytest.mark.slow
def test_an_image_is_imported_from_a_folder_or_a_pipe(cli, tmp_path):
    layout = Layout(tmp_path)
    one, _ = (layout.image(tag, Layer().file("which", tag)) for tag in ("one", "two"))
    assert "two" in cli.refusal("import", "piped", layout.path)
    cli.template("import", "picked", layout.path, "--pick", "two")
    cli.template("import", "piped", "-", data=one.archive("docker-archive").read_bytes())
    found = [read_in(rootfs_of(cli.server, name), "/which") for name in ("piped", "picked")]
    assert found == ["one", "two"]
    assert "not an OCI layout" in cli.refusal("import", "x", tmp_path)


@contextlib.contextmanager
def build_in_its_step(cli, folder, name, then):
    write(folder, {"Dockerfile": f"FROM template:box\nRUN echo {name} && {then}"})
    with cli.start("template", "build", name, folder) as process:
        assert f"   | {name}\n".encode() in iter(process.stderr.readline, b"")
        yield process


@pytest.mark.slow
def test_an_interrupt_cancels_the_build(cli, box, tmp_path):
    with build_in_its_step(cli, tmp_path, "endless", "sleep 1000") as process:
        process.send_signal(signal.SIGINT)
        assert process.wait() == 128 + signal.SIGINT
    assert "cancel" in cli.template("logs", "-f", "endless")[0]


@pytest.mark.slow
def test_a_restart_of_the_server_is_waited_out(cli, box, tmp_path):
    with build_in_its_step(cli, tmp_path, "resumed", "sleep 5") as process:
        cli.server.kill()
        cli.server.start()
        out, err = process.communicate()
    assert (process.returncode, out) == (0, b"resumed:latest\n"), err
    assert b"waiting for it" in err


@pytest.mark.slow
def test_images_are_pulled_with_the_login_that_is_theirs(tmp_path):
    with contextlib.ExitStack() as cleanup:
        lab = Registries(cleanup, "--build-egress", "none")
        cleanup.enter_context(lab.network.entered())
        lab.push(lab.layout.image("app", busybox_layer(), env=["FROM=afar"]), "team/my_app:v1")
        cli, private = Templates(lab.server), f"{BASIC}/team/my_app:v1"

        command = ("run", "--image", f"{PLAIN}/team/my_app:v1", "sh", "-c", "echo $FROM")
        first, second = cli.run(*command), cli.run(*command)
        assert (first[0], b"FROM" in first[1], second) == (b"afar\n", True, (b"afar\n", b""))
        assert b"config.json" not in first[1], "to have no Docker is no cause for a warning"
        assert "api.test__5000_team_my__app:v1" in cli.references()

        def config(registry):
            auths = {registry: {"auth": BASIC_HEADER.split()[1]}}
            auths["example.test"] = {"auth": base64.b64encode(b"other:secret").decode()}
            write(tmp_path, {"config.json": json.dumps({"auths": auths})})
            return {"DOCKER_CONFIG": os.fspath(tmp_path)}

        cli.refusal("pull", private, env=config(PLAIN))
        out, _ = cli.template("pull", private, env=config(f"https://{BASIC.upper()}/v2/"))
        assert out == "api.test__5001_team_my__app:v1\n"
        login = ("pull", "mine", private, "--username", USERNAME, "--password-stdin")
        cli.refusal(*login, data=b"wrong", env=config(BASIC))
        assert cli.template(*login, data=f"{PASSWORD}\r\n".encode())[0] == "mine:latest\n"


def test_pruning_takes_releases_without_a_tag_and_then_the_cache(cli, app):
    cli.template("tag", "app", "moved")
    cli.template("tag", "box", "moved")
    assert f"moved@{app['content_hash']}" in cli.references()
    pruned = cli.json("prune", "--json")
    assert (pruned["releases"] > 0, pruned["cache_entries"]) == (True, 0)
    assert [name for name in cli.references() if "moved" in name] == ["moved:latest"]
    assert cli.json("prune", "--cache", "--json")["cache_entries"] > 0
