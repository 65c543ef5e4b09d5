"""The SDK on a root like Alpine's: musl and BusyBox, with no bash and no package manager."""

import hashlib
import shutil
import subprocess

import pytest

from harness.sdk import Sdk
from support import ROOT
from support.cache import newest, other_cache, replace

pytestmark = pytest.mark.once

LOADER = "lib/ld-musl-x86_64.so.1"


def make_image(folder):
    root, image = folder / "root", folder / "root.ext4"
    shutil.copytree(ROOT / "build/musl-root", root, symlinks=True)
    # Debian 13 has these below /usr alone.
    for name in ("bin", "lib"):
        if not (root / name).exists():
            (root / name).symlink_to(f"usr/{name}")
    for applet in subprocess.check_output([root / "bin/busybox", "--list"], text=True).split():
        if applet != "busybox":
            (root / "bin" / applet).symlink_to("busybox")
    (root / "home/user").mkdir(parents=True)
    shutil.chown(root / "home/user", 1000, 1000)
    (root / "etc/passwd").write_text(
        "root:x:0:0::/:/bin/sh\nuser:x:1000:1000::/home/user:/bin/sh\n"
    )
    (root / "etc/group").write_text("root:x:0:\nuser:x:1000:\n")
    subprocess.run(["mke2fs", "-q", "-t", "ext4", "-d", root, image, "16M"], check=True)
    return image.read_bytes()


@pytest.fixture
def sdk(variant, new_server, use_server, monkeypatch, tmp_path):
    image = make_image(tmp_path)
    with other_cache(monkeypatch) as cache:
        part = newest(cache, "root")
        replace(part / "root.ext4", image)
        replace(part / "sha256", hashlib.sha256(image).hexdigest().encode())
        use_server(new_server("--pool", 0))
    return Sdk(variant)


def test_commands_terminals_and_files_need_no_bash(sdk, new_box):
    box = new_box()
    assert not box.files.exists("/bin/bash")
    assert "musl libc" in box.commands.run(f"/{LOADER} --list; true").stderr

    box.files.write("a/note", "from outside")
    result = box.commands.run("cat a/note; echo $USER $WORD > a/reply", envs={"WORD": "inside"})
    assert (result.stdout, result.stderr) == ("from outside", "")
    assert box.files.read("a/reply") == "user inside\n"
    assert [entry.name for entry in box.files.list("a")] == ["note", "reply"]

    terminal = box.pty.create(sdk.PtySize(rows=24, cols=80))
    box.pty.send_stdin(terminal.pid, b"stty size > size; exit\n")
    assert terminal.wait().exit_code == 0
    assert box.files.read("size") == "24 80\n"

    with pytest.raises(sdk.InvalidArgumentException, match="cannot enter the folder /absent"):
        box.commands.run("true", cwd="/absent")
    box.files.remove("/bin/sh", user="root")
    with pytest.raises(
        sdk.InvalidArgumentException, match="cannot run /bin/sh: the image has no shell"
    ):
        box.commands.run("true")
