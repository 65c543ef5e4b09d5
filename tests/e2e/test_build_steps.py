"""What a build's steps leave in a template, and images that the agent must boot as they are."""

import base64
import gzip
import random
import struct
import tarfile
import uuid

import pytest

from support import wait_until
from support.client import REQUEST_GUARD
from support.envd import Envd
from support.images import (
    Layer,
    Layout,
    busybox,
    busybox_archive,
    rootfs_of,
    start_import,
    tool,
)
from support.tree_changes import random_script

CAP_NET_RAW = 1 << 13
CAPABILITY = struct.pack("<5I", 0x02000001, CAP_NET_RAW, 0, 0, 0)
IMAGE_PATH = "/opt/tools:/bin"
LIST_TREE = """#!/bin/sh
find /t -type d -exec stat -c '%i %n %f %u:%g %Y' {} +
find /t ! -type d -exec stat -c '%i %N %f %u:%g %Y %s %t,%T' {} +
find /t -type f -size -4096k -exec md5sum {} +
"""
PROFILE = """export PATH=/usr/bin:/bin
for script in /etc/profile.d/*.sh; do [ -r "$script" ] && . "$script"; done
"""


def run(script):
    return {"do": "run", "argv": ["/bin/sh", "-ec", script], "user": "root"}


NOTE_TREE = run("list-tree >/seen")


def tree_of(listing):
    """Its lines, each inode's number replaced by the first line that has it."""
    first = {}
    pairs = sorted(line.split(b" ", 1)[::-1] for line in listing.splitlines())
    return [(rest, first.setdefault(key, rest) if len(key) < 32 else key) for rest, key in pairs]


def assert_same_tree(sandbox):
    """Returns the tree, which is the one that the build's last step saw."""
    now = tree_of(sandbox.exec("list-tree", user="root").stdout)
    assert now
    assert now == tree_of(sandbox.exec("cat", "/seen").stdout)
    return now


class Builder:
    """Makes templates and sandboxes on the shared server, and removes them."""

    def __init__(self, server, folder):
        self.server, self.api, self.folder = server, server.api, folder
        self.names, self.sandboxes = [], []

    def new_name(self):
        self.names.append(f"steps-{uuid.uuid4().hex[:8]}")
        return self.names[-1]

    def upload(self, data):
        raw = {"Content-Type": "application/octet-stream"}
        return self.api.post("/admin/api/v1/blobs", data, headers=raw).expect(201)["sha256"]

    def origin(self, layer, **config):
        folder = self.folder / uuid.uuid4().hex
        folder.mkdir()
        tools = Layer().file("bin/list-tree", LIST_TREE, mode=0o755)
        archive = busybox_archive(folder, tools, layer, **config)
        return {"do": "from", "archive": self.upload(archive.read_bytes())}

    def copy(self, layer, sources, dest, **fields):
        archive = self.upload(gzip.compress(bytes(layer), mtime=0))
        return {"do": "copy", "archive": archive, "sources": sources, "dest": dest} | fields

    def attempt(self, *steps):
        path = f"/admin/api/v1/templates/{self.new_name()}/builds"
        plan = {"source": "test", "steps": steps, "resources": {"memory_mib": 256}}
        job = self.api.post(path, {"plan": plan}).expect(202)["job_id"]

        def finished():
            build = self.api.get(f"{path}/{job}", headers={"Prefer": "wait=10"}).expect(200)
            return build if build["state"] in ("succeeded", "failed") else None

        build = wait_until(finished, "the build", REQUEST_GUARD)
        lines = self.api.get(f"{path}/{job}/logs?limit=1000").expect(200)["data"]
        return build | {"log": "\n".join(line["text"] for line in lines)}

    def build(self, *steps):
        build = self.attempt(*steps)
        assert build["state"] == "succeeded", (build["error"], build["log"])
        return build

    def boot(self, name):
        envd = Envd.create(self.api, templateID=name)
        self.sandboxes.append(envd.sandbox.id)
        return envd

    def close(self):
        self.api.delete_sandboxes(self.sandboxes)
        for name in self.names:
            assert self.api.delete(f"/v1/templates/{name}").status in (204, 404)


@pytest.fixture(scope="module")
def builder(server, tmp_path_factory):
    made = Builder(server, tmp_path_factory.mktemp("steps"))
    yield made
    made.close()


@pytest.fixture(scope="module")
def steps(builder):
    image = Layer().folder("t").folder("t/moved", 0o750, owner=7).folder("t/moved/inner")
    image.file("t/moved/inner/file", "inner").file("t/moved/linked", "linked")
    image.hardlink("t/stays-linked", "t/moved/linked").file("t/deleted").file("t/appended", "1\n")
    image.folder("t/emptied").file("t/emptied/old").folder("t/was-folder").file("t/was-folder/old")
    image.folder("usr").folder("usr/share", 0o751).symlink("share", "/usr/share")
    image.folder("run").folder("run/postgresql", 0o2775, owner=70).symlink("var/run", "/run")
    image.file("etc/profile", PROFILE).symlink("etc/resolv.conf", "../run/resolver/stub.conf")

    context = (
        Layer().file("app/tool", "tool", mode=0o4755, owner=5).hardlink("app/same", "app/tool")
    )
    context.symlink("app/link", "tool").file("app/sub/deep.py", xattrs={"user.note": b"kept"})
    context.file("one.txt", "one").file("two.txt", "two")
    programs = Layer().file(
        "cat",
        busybox(),
        mode=0o755,
        xattrs={"security.capability": CAPABILITY},
    )
    return [
        builder.origin(image, env=[f"PATH={IMAGE_PATH}"]),
        builder.copy(programs, ["cat"], "/t/capable/"),
        run("""cd /t; mv moved renamed; rm deleted; echo 2 >>appended; rm -r emptied; mkdir emptied
            rm -r was-folder; echo file >was-folder; mkdir -p made/gone links; echo a >made/a
            ln made/a links/b; mkfifo pipe; mknod null c 1 3; printf x >"$(printf 'not\\377utf8')"
            dd if=/bin/list-tree of=sparse bs=1M seek=9000; mkdir /var/run/sshd
            setsid sh -c 'echo $$ >/t/daemon; exec sleep 1000' &
            until [ -s daemon ]; do usleep 1000; done"""),
        run("""cd /t; if grep -q sleep /proc/$(cat daemon)/cmdline; then exit 1; fi
            rm daemon; rmdir made/gone
            mv made remade; mv capable still-capable; rm renamed/inner/file; touch emptied/new
            echo nameserver 192.0.2.1 >/etc/resolv.conf"""),
        builder.copy(context, ["app"], "/t/copied/new", owner="user"),
        builder.copy(context, ["*.txt"], "/share", owner="12:user", mode=0o640),
        builder.copy(context, ["app/tool"], "/t/copied/owned", keep_owners=True),
        {"do": "copy", "name": "inline", "text": "text", "dest": "/t/copied/"},
        {"do": "user", "user": "4242"},
        {"do": "workdir", "path": "/t/work/here"},
        run("grep -q 10.11.0.1 /etc/resolv.conf; list-tree >/seen"),
    ]


@pytest.fixture(scope="module")
def built(builder, steps):
    return builder.build(*steps)["template_name"]


@pytest.fixture(scope="module")
def envd(builder, built):
    return builder.boot(built)


def test_a_sandbox_has_the_tree_that_the_build_had(envd):
    assert_same_tree(envd.sandbox)
    look = envd.sandbox.sh
    assert look("cd /t; echo emptied/* renamed/*/* d*", user="root") == "emptied/new renamed/*/* d*"
    assert look("cd /t; stat -c %h stays-linked links/b", user="root").split() == ["2", "2"]
    assert look("tail -c 12 /t/sparse") == LIST_TREE[-12:].strip()


def test_capabilities_and_attributes_outlast_a_rename(server, built, envd):
    status = envd.sandbox.sh("/t/still-capable/cat /proc/self/status")
    assert f"CapEff:\t{CAP_NET_RAW:016x}" in status
    listed = tool("debugfs", "-R", "ea_list /t/copied/new/sub/deep.py", rootfs_of(server, built))
    assert b'user.note (4) = "kept"' in listed
    assert b"overlay" not in tool("debugfs", "-R", "ea_list /t/renamed", rootfs_of(server, built))


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("/t/copied", "755 1000:1000"),
        ("/t/copied/new/tool", "4755 1000:1000"),
        ("/t/copied/new/same", "4755 1000:1000"),
        ("/t/copied/new/link", "777 1000:1000"),
        ("/t/copied/owned", "4755 5:5"),
        ("/t/copied/inline", "644 0:0"),
        ("/usr/share", "751 0:0"),
        ("/usr/share/two.txt", "640 12:1000"),
        ("/t/work", "755 4242:0"),
        ("/run/postgresql", "2775 70:70"),
        ("/var/run/sshd", "755 0:0"),
    ],
)
def test_modes_and_owners(envd, path, expected):
    assert envd.sandbox.sh(f"stat -c '%a %u:%g' {path}", user="root") == expected


def test_a_bare_uid_runs_in_its_workdir(envd):
    assert envd.sandbox.sh("id -u; pwd").split() == ["4242", "/t/work/here"]


def test_a_login_shell_keeps_its_path(envd):
    script = "echo $PATH; env | grep AIRLOCK_LOGIN; true"

    def through_envd(**variables):
        process = {"cmd": "/bin/bash", "args": ["-l", "-c", script], "envs": variables}
        root = {"Authorization": f"Basic {base64.b64encode(b'root:').decode()}"}
        return envd.stream("process.Process/Start", {"process": process}, headers=root).finish()[0]

    assert through_envd().decode().strip() == IMAGE_PATH
    assert through_envd(PATH="/a b/$x:/bin") == b"/a b/$x:/bin\n"
    assert envd.sandbox.sh(script) == IMAGE_PATH
    assert envd.sandbox.sh("cat /etc/profile") == PROFILE.strip()


@pytest.mark.slow
def test_a_build_resumes_from_the_cache(builder, steps, built):
    build = builder.build(*steps[:3], steps[3] | {"force": True}, *steps[4:])
    assert build["steps_cached"] >= 2
    assert_same_tree(builder.boot(build["template_name"]).sandbox)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_random_changes(builder, seed):
    rng = random.Random(seed)
    changes = [run(f"set +e; mkdir -p /t; cd /t\n{random_script(rng, 30)}") for _ in range(14)]
    lower = builder.build(builder.origin(Layer()), *changes[:4])["template_name"]
    origin = {"do": "from", "template": lower}
    whole = builder.build(origin, *changes[4:], NOTE_TREE)
    assert_same_tree(builder.boot(whole["template_name"]).sandbox)
    resumed = builder.build(origin, *changes[4:9], *changes[:4], NOTE_TREE)
    assert resumed["steps_cached"] >= 5
    assert_same_tree(builder.boot(resumed["template_name"]).sandbox)


@pytest.mark.slow
def test_a_copy_from_another_stage_and_of_a_link_to_what_is_not_copied(builder, steps):
    context = Layer().file("left-out", "contents").hardlink("wanted/name", "left-out")
    context.add("wanted/pipe", tarfile.FIFOTYPE)
    build = builder.build(
        *steps[:3],
        steps[0],
        {"do": "copy", "stage": 0, "sources": ["/t/capable", "/t/made"], "dest": "/t/got/"},
        {"do": "copy", "stage": 0, "sources": ["/t/append*"], "dest": "/etc/hostname"},
        builder.copy(context, ["wanted"], "/t/got"),
        NOTE_TREE,
    )
    sandbox = builder.boot(build["template_name"]).sandbox
    assert_same_tree(sandbox)
    assert sandbox.sh("cd /t/got; echo * $(cat name)") == "a cat gone name pipe contents"
    assert f"{CAP_NET_RAW:016x}" in sandbox.sh("/t/got/cat /proc/self/status", user="user")


@pytest.mark.slow
def test_a_whole_stage_is_copied_into_nothing_and_then_runs(builder, steps):
    # Version 2, then the entries of the owner, of user 1000, of the group, the mask and the others.
    entries = [(1, 6, -1), (2, 4, 1000), (4, 0, -1), (16, 4, -1), (32, 0, -1)]
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    secret = Layer().file("secret", "read", mode=0o640, xattrs={"system.posix_acl_access": acl})
    build = builder.build(
        *steps[:3],
        builder.copy(secret, ["."], "/t/"),
        {"do": "from"},
        {"do": "copy", "stage": 0, "sources": ["/"], "dest": "/"},
        run("ip link add needs-a-module type dummy; list-tree >/seen"),
    )
    sandbox = builder.boot(build["template_name"]).sandbox
    assert_same_tree(sandbox)
    assert sandbox.sh("cat /t/secret", user="user") == "read"
    assert sandbox.exec("cat", "/t/secret", user="1001").exit_code


@pytest.mark.slow
def test_debian_s_own_profile_keeps_the_path(builder):
    restore = run("cp /usr/share/base-files/profile /etc/profile; grep -q PATH= /etc/profile")
    path = {"do": "env", "vars": {"PATH": "/opt/tools:/usr/bin"}}
    build = builder.build({"do": "from", "template": "seed"}, restore, path)
    sandbox = builder.boot(build["template_name"]).sandbox
    for shell in ("bash", "dash"):
        said = sandbox.exec(shell, "-l", "-c", "echo $PATH ${AIRLOCK_LOGIN_PATH-}")
        assert said.stdout == b"/opt/tools:/usr/bin\n"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("step", "cause"),
    [
        ({"sources": ["missing"]}, "no file matches the source missing"),
        ({"sources": ["small*"], "dest": "/file"}, "the destination must be a folder"),
        ({"owner": "nobody-here"}, 'no user "nobody-here"'),
        ({"owner": "user:no-group"}, 'no group "no-group"'),
        (run("touch /t/.wh.x"), "cannot hold /t/.wh.x"),
    ],
)
def test_a_failed_step_names_its_cause(builder, steps, step, cause):
    context = Layer().file("small-1").file("small-2")
    if "do" not in step:
        step = builder.copy(context, ["small-1"], "/folder/") | step
    build = builder.attempt(steps[0], step)
    assert build["state"] == "failed"
    assert cause in build["error"]


@pytest.mark.slow
def test_a_copy_to_a_full_disk_says_so(builder, steps):
    fill = run("fallocate -l $(($(stat -f -c '%a * %S' /) - 16 * 1024 * 1024)) /filler")
    large = builder.copy(Layer().file("large", bytes(48 << 20)), ["large"], "/")
    error = builder.attempt(steps[0], fill, large)["error"]
    assert "cannot write /large" in error
    assert "No space left on device" in error


@pytest.mark.slow
def test_an_image_with_one_file_and_no_shell(server, builder, tmp_path):
    image = Layout(tmp_path).image(
        "bare", Layer().file("busybox", busybox(), mode=0o755), user="65532", workingdir="/app"
    )
    name = builder.new_name()
    start_import(server, name, image.archive()).succeed()
    envd = builder.boot(name)

    def output(*argv):
        return envd.sandbox.exec("/busybox", *argv).stdout.decode().strip()

    assert (output("id", "-u"), output("pwd")) == ("65532", "/app")
    assert output("stat", "-c", "%a", "/tmp") == "1777"
    assert output("cat", "/etc/resolv.conf") == "nameserver 10.11.0.1"
    native = server.api.post(f"{envd.sandbox.path}/exec", {"command": ["/bin/sh", "-c", "true"]})
    assert b"no shell" in native.body, native.body
    process = {"cmd": "/bin/bash", "args": ["-l", "-c", "true"]}
    refusal = envd.stream("process.Process/Start", {"process": process}).error()
    assert "no shell" in refusal["message"]
