"""The kernel's modules load on demand, in a template that has no modprobe."""

import shutil
from pathlib import Path

import pytest

from support.files import Files

FUSE_SERVER = (Path(__file__).parent / "guest/fuse_server.py").read_text()
GREETING = "served by FUSE"
TREE = "/lib/modules/$(uname -r)"
BRIDGED_PAIR = """
ip link add br0 up type bridge
ip link add near up master br0 type veth peer name far
ls /sys/class/net/br0/brif
"""


def loaded(sandbox):
    return set(sandbox.sh("cut -d' ' -f1 /proc/modules").split())


def assert_loads(sandbox, module, script, expected=""):
    assert module not in loaded(sandbox)
    assert sandbox.sh(f"set -e; {script}", user="root") == expected
    assert module in loaded(sandbox)


def mount_fuse(sandbox):
    sandbox.sh("cat >/tmp/fuse.py", input=FUSE_SERVER)
    assert_loads(sandbox, "fuse", "python3 /tmp/fuse.py /mnt; cat /mnt/greeting", GREETING)


def test_an_ordinary_user_mounts_fuse(new_sandbox):
    sandbox = new_sandbox()
    assert sandbox.exec("test", "-e", "/sbin/modprobe").exit_code == 1
    assert "fuse" not in loaded(sandbox)
    script = "python3 - /mnt && cat /mnt/greeting"
    assert sandbox.sh(f"unshare -Urm sh -c '{script}'", input=FUSE_SERVER) == GREETING
    # Where fusermount looks a mount up.
    sandbox.sh("cmp /etc/mtab /proc/mounts")


@pytest.mark.usefixtures("sweep")
def test_modules_work_and_load_after_a_wake_and_a_fork(new_sandbox):
    sandbox = new_sandbox()
    mount_fuse(sandbox)
    sandbox.suspend()
    sandbox.wake()
    assert_loads(sandbox, "bridge", BRIDGED_PAIR, "near")
    (child,) = sandbox.fork()
    assert child.sh("cat /mnt/greeting", user="root") == GREETING
    assert_loads(child, "tun", "ip tuntap add tap0 mode tap")
    assert "tun" not in loaded(sandbox)


@pytest.mark.slow
def test_modules_load_after_a_start_and_their_folder_keeps_what_was_added(new_sandbox):
    sandbox = new_sandbox()
    mount_fuse(sandbox)
    sandbox.sh(f"ln -s /usr/src/headers {TREE}/build", user="root")
    sandbox.act("stop")
    sandbox.act("start")
    mount_fuse(sandbox)
    assert_loads(sandbox, "veth", BRIDGED_PAIR, "near")
    assert sandbox.sh(f"readlink {TREE}/build") == "/usr/src/headers"


@pytest.mark.slow
@pytest.mark.parametrize(("change", "parent"), [("mkdir /lib", "/lib"), ("", "/run")])
def test_modules_load_where_lib_is_a_folder_or_missing(new_sandbox, change, parent):
    sandbox = new_sandbox()
    keep_loader = "ln -sfn /usr/lib/x86_64-linux-gnu/ld-linux-x86-64.so.2 /usr/lib64/"
    sandbox.sh(f"set -e; {keep_loader}; rm /lib; {change}", user="root")
    sandbox.act("stop")
    sandbox.act("start")
    sandbox.sh(f"test -f {parent}/modules/$(uname -r)/modules.dep")
    assert sandbox.exec("test", "-e", "/lib").exit_code == (parent != "/lib")
    mount_fuse(sandbox)


def test_a_container_engine_finds_shared_mounts_and_its_controllers(sandbox):
    assert sandbox.sh("findmnt --noheadings --output PROPAGATION /") == "shared"
    assert sandbox.sh("cat /sys/fs/cgroup/cgroup.controllers") == "cpuset cpu io memory pids"


def test_modules_load_by_device_by_link_type_and_by_name(new_sandbox):
    sandbox = new_sandbox()
    assert_loads(sandbox, "loop", "losetup --find", "/dev/loop0")
    assert_loads(sandbox, "dummy", "ip link add dummy0 type dummy")
    assert_loads(sandbox, "nf_nat", "/run/modprobe -va nf-nat dummy")
    missing = sandbox.exec("/run/modprobe", "no-such", user="root")
    assert missing.exit_code == 1
    assert missing.stderr == b"modprobe: no-such: no module has this name\n"


def test_the_modprobe_of_kmod_works(new_sandbox):
    sandbox = new_sandbox()
    Files(sandbox).write("/tmp/modprobe", Path(shutil.which("kmod")).read_bytes())
    assert_loads(sandbox, "veth", "chmod +x /tmp/modprobe; /tmp/modprobe veth")
