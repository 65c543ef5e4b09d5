"""Templates from archives that umoci and skopeo made."""

import contextlib
import gzip
import json
import struct
import tarfile
import uuid
from pathlib import Path

import pytest
import zstandard

from support import Server
from support.images import (
    MUSL_LOADER,
    Layer,
    Layout,
    busybox,
    busybox_layer,
    digest_of,
    read_in,
    release_of,
    start_import,
)

CAP_NET_RAW = 13
NET_RAW_EFFECTIVE = struct.pack("<5I", 0x02000001, 1 << CAP_NET_RAW, 0, 0, 0)


@pytest.fixture(scope="module")
def server():
    with contextlib.closing(Server("--pool", 0)) as own:
        own.start()
        yield own


@pytest.fixture(scope="module")
def layout(tmp_path_factory):
    return Layout(tmp_path_factory.mktemp("images"))


@pytest.fixture(scope="module")
def image(layout):
    lower = busybox_layer().folder("srv").file("srv/gone", "old").file("srv/kept", "old")
    lower.folder("srv/opaque").file("srv/opaque/old").folder("srv/opaque/deep")
    upper = Layer().file("srv/.wh.gone").file("srv/opaque/new").file("srv/opaque/.wh..wh..opq")
    upper.file("opt/tools/greet", "#!/bin/sh\necho hello\n", mode=0o755)
    upper.file("opt/setuid", mode=0o4755, owner=1234)
    # BusyBox goes by the name that it is run under.
    upper.file("opt/cat", busybox(), mode=0o755, xattrs={"security.capability": NET_RAW_EFFECTIVE})
    env = ["PATH=/opt/tools:/bin", "A=image", "B=image", "C=image", "SPACED=a b=c"]
    return layout.image("app", lower, upper, env=env, user="user", workingdir="/srv", cmd=["greet"])


@pytest.fixture(scope="module")
def rootfs(server, image):
    return start_import(server, "app", image.archive()).succeed()


@pytest.fixture(scope="module")
def box(server, rootfs):
    return server.api.create(template="app", env={"A": "create", "B": "create"})


@pytest.fixture(scope="module")
def small(layout):
    return layout.image("small", Layer().file("note", "small"))


def members_of(archive):
    with tarfile.open(archive) as tar:
        return {entry.name: tar.extractfile(entry).read() for entry in tar if entry.isfile()}


def tar_of(members):
    tar = Layer()
    for name, data in members.items():
        tar.file(name, data)
    return bytes(tar)


def test_a_plain_command_sees_the_variables_the_user_and_the_folder(box):
    assert box.exec("greet").stdout == b"hello\n"
    assert box.exec("pwd").stdout == b"/srv\n"
    assert box.exec("id", "-un").stdout == b"user\n"
    assert box.sh('echo "$SPACED"') == "a b=c"


def test_a_commands_variable_wins_then_the_sandboxs_then_the_images(box):
    assert box.sh("echo $A $B $C", env={"A": "command"}) == "command create image"


def test_whiteouts_and_opaque_folders_hide_what_is_below_and_do_not_show(box):
    found = box.sh("find /srv -mindepth 1 | sort").split()
    assert found == ["/srv/kept", "/srv/opaque", "/srv/opaque/new"]


def test_a_capability_a_setuid_bit_and_an_owner_are_kept(box):
    assert box.sh("stat -c '%a %u %g' /opt/setuid") == "4755 1234 1234"
    effective = "/proc/self/status | sed -n 's/^CapEff:.//p'"
    assert int(box.sh(f"/bin/cat {effective}"), 16) == 0
    assert int(box.sh(f"/opt/cat {effective}"), 16) == 1 << CAP_NET_RAW


def test_an_image_with_musl_and_no_bash_runs_commands_and_takes_files(box):
    assert "musl libc" in box.sh(f"! test -e /bin/bash && /{MUSL_LOADER} 2>&1 | head -1")
    path = f"{box.path}/files/content?path=/tmp/note"
    box.api.request("PUT", path, b"from outside").expect(200)
    assert box.sh("cat /tmp/note") == "from outside"


@pytest.mark.slow
def test_one_static_binary_is_enough(server, layout):
    lone = layout.image("lone", Layer().file("echo", busybox(), mode=0o755))
    start_import(server, "lone", lone.archive()).succeed()
    box = server.api.create(template="lone")
    assert box.exec("/echo", "alone").stdout == b"alone\n"
    refused = box.api.post(f"{box.path}/exec", {"command": ["/bin/sh", "-c", "true"]})
    assert "the image has no shell" in refused.expect_error(404, "not_found")["message"]
    box.delete()


def saved_by_old_docker(image):
    """Its manifest.json names the links in the layers' folders."""
    members = members_of(image.archive("docker-archive"))
    (entry,) = json.loads(members["manifest.json"])
    tar = Layer()
    for number, name in enumerate(entry["Layers"]):
        entry["Layers"][number] = f"{number}/layer.tar"
        tar.symlink(f"./{number}/layer.tar", f"../{name}")
    for name, data in (members | {"manifest.json": json.dumps([entry])}).items():
        tar.file(f"./{name}", data)
    return bytes(tar)


def saved_by_new_docker(image, **replaced):
    def path(descriptor):
        return f"blobs/{descriptor['digest'].replace(':', '/')}"

    manifest = image.manifest
    entry = {"Config": path(manifest["config"]), "Layers": [*map(path, manifest["layers"])]}
    return tar_of(members_of(image.archive()) | {"manifest.json": json.dumps([entry])} | replaced)


FORMS = {
    "docker-archive": lambda image: image.archive("docker-archive"),
    "linked layers": saved_by_old_docker,
    "both indexes": saved_by_new_docker,
    "an empty index": lambda image: saved_by_new_docker(image, **{"index.json": "{}"}),
    "zstd layers": lambda image: image.with_zstd().archive(),
    "gzip around": lambda image: gzip.compress(image.archive().read_bytes(), 1),
    "zstd around": lambda image: zstandard.compress(image.archive().read_bytes()),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_an_image_gives_the_same_template(server, image, rootfs, form):
    assert start_import(server, "again", FORMS[form](image)).succeed() == rootfs
    assert release_of(server, "again")["config"] == release_of(server, "app")["config"]


def test_one_of_several_images_is_picked_and_its_platform_found(server, layout, image, rootfs):
    arm = layout.image("arm", Layer().file("note", "arm"), architecture="arm64")
    layout.multi_platform("both", {"linux/arm64": arm, "linux/amd64": image})
    layout.multi_platform("others", {"linux/arm64/v8": arm, "windows/amd64": image})
    whole = layout.archive()
    assert start_import(server, "picked", whole, pick="both").succeed() == rootfs
    for origin, words in [
        ({}, ["several images", "app, ", "both"]),
        ({"pick": "absent"}, ["no image 'absent'", "both"]),
        ({"pick": "arm"}, ["is for linux/arm64"]),
        ({"pick": "others"}, ["only for linux/arm64/v8, windows/amd64"]),
    ]:
        error = start_import(server, "refused", whole, **origin).fail()
        assert all(word in error for word in words), error


def test_what_is_no_image_is_told_so(server, small):
    for data, words in [
        (bytes(Layer().file("bin/sh")), "neither an OCI layout nor from `docker save`"),
        (b"FROM scratch\n" * 100, "not a tar archive"),
        (small.archive().read_bytes()[:1700], "cut short"),
    ]:
        assert words in start_import(server, "refused", data).fail()


@pytest.mark.parametrize("transport", ["oci-archive", "docker-archive"])
def test_a_change_to_any_blob_is_found(server, small, transport):
    members = members_of(small.archive(transport))
    blobs = [name for name, data in members.items() if digest_of(data)[7:] in name]
    assert len(blobs) >= 2
    for name in blobs:
        changed = tar_of(members | {name: members[name][:-1] + b"\x01"})
        assert "damaged" in start_import(server, "refused", changed).fail(), name


@pytest.mark.slow
def test_no_name_or_link_leads_out_of_the_image(server, layout):
    name = f"escaped-{uuid.uuid4()}"
    outside = server.folder / "outside"
    outside.write_text("the host's")
    layer = busybox_layer().symlink("up", "../../../..").symlink("host", str(server.folder))
    layer.file(f"up/tmp/{name}", "by a relative link").file("host/outside", "by an absolute link")
    rootfs = start_import(server, "links", layout.image("links", layer).archive()).succeed()
    assert read_in(rootfs, f"/tmp/{name}") == "by a relative link"
    assert read_in(rootfs, outside) == "by an absolute link"

    linked = layout.image("linked", Layer().hardlink("stolen", str(outside)))
    assert "stolen" in start_import(server, "refused", linked.archive()).fail()
    assert outside.read_text() == "the host's"
    assert not Path("/tmp", name).exists()
