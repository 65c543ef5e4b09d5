"""The jail, seen from the host; and what a guest's root cannot reach."""

import ctypes
import hashlib
import json
import os
import socket
import stat
import struct
import subprocess
import uuid
from pathlib import Path

import pytest

from support import guard, wait_until
from support.jails import Process, dialler_of, jail_of, launcher_of

CAPABILITY_SETS = ["CapInh", "CapPrm", "CapEff", "CapBnd", "CapAmb"]
SECCOMP_FILTER = "2"
SYS_PIDFD_GETFD = 438
TCP_LISTEN = "0A"


@pytest.fixture(scope="module")
def jail(server, sandbox):
    return jail_of(server, sandbox)


def assert_unprivileged(process):
    status = process.status
    assert len(process.uids) == 1 and 0 not in process.uids
    assert "0" not in status["Gid"].split()
    assert status["Groups"] == ""
    assert [int(status[name], 16) for name in CAPABILITY_SETS] == [0] * 5
    assert status["NoNewPrivs"] == "1"


@pytest.mark.smoke
def test_only_the_launcher_is_root(server, sandbox):
    # While it serves a request, the launcher also holds that request's descriptors.
    server.api.await_full_pool()
    assert_unprivileged(Process(server.process.pid))
    launcher = launcher_of(server)
    assert launcher.uids == {0}
    assert launcher.status["Threads"] == "1"
    assert (launcher.path / "environ").read_bytes() == b""
    held = launcher.descriptors
    assert sum(target.startswith("socket:") for fd, target in held.items() if fd > 2) == 1
    assert not [target for target in held.values() if "/data" in target]


@pytest.mark.smoke
def test_every_child_of_the_launcher_is_confined(server, jail):
    for process in (jail.warden, jail.vmm, jail.gateway, dialler_of(server)):
        assert_unprivileged(process)
        assert process.status["Seccomp"] == SECCOMP_FILTER
        limits = (process.path / "limits").read_text()
        for name in ("processes", "open files", "file size", "core file size"):
            (line,) = (line for line in limits.splitlines() if line.startswith(f"Max {name}"))
            assert "unlimited" not in line
    for process in (jail.warden, jail.gateway, dialler_of(server)):
        assert process.status["NSpid"].split()[1:] == ["1"]
    assert (jail.vmm.path / "environ").read_bytes() == b""


def test_no_two_share_a_user_or_a_namespace(server, jail, new_sandbox):
    sibling = jail_of(server, new_sandbox())
    host = Process(server.process.pid)
    processes = [host, jail.warden, jail.vmm, sibling.warden, sibling.vmm]
    processes += [jail.gateway, sibling.gateway, dialler_of(server)]
    assert len({process.uids.pop() for process in processes}) == len(processes)
    for kind in ("mnt", "pid", "ipc", "net", "uts", "cgroup"):
        assert len({each.namespace(kind) for each in (host, jail.vmm, sibling.vmm)}) == 3, kind
        assert jail.warden.namespace(kind) == jail.vmm.namespace(kind)
    for kind in ("mnt", "pid", "ipc", "net", "cgroup"):
        separate = (host, jail.vmm, jail.gateway, sibling.gateway)
        assert len({each.namespace(kind) for each in separate}) == len(separate), kind


def test_the_gateway_has_no_files_and_no_network_of_its_own(jail):
    gateway = jail.gateway
    assert os.listdir(gateway.path / "root") == []
    (mount,) = (gateway.path / "mountinfo").read_text().splitlines()
    assert "ro" in mount.split()[5].split(",")
    assert (gateway.path / "net/route").read_text().splitlines()[1:] == []
    assert "egress0" not in (gateway.path / "net/dev").read_text()
    files = {target for target in gateway.descriptors.values() if target.startswith("/")}
    own = {f"{jail.folder}/{name}" for name in ("decisions", "gateway.log")}
    assert files <= own | {"/dev/null", "/memfd:roots (deleted)"}

    sockets = [line.split() for line in (jail.vmm.path / "net/tcp").read_text().splitlines()[1:]]
    listening = {f"socket:[{row[9]}]" for row in sockets if row[3] == TCP_LISTEN}
    assert len(listening) == 2 and listening <= set(gateway.descriptors.values())


def test_the_dialler_is_in_the_hosts_network_and_holds_none_of_the_state(server, jail):
    dialler = dialler_of(server)
    assert dialler.namespace("net") == Process(server.process.pid).namespace("net")
    files = {target for target in dialler.descriptors.values() if target.startswith("/")}
    assert files == {"/dev/null", f"{server.state}/data/dialler.log"}


def test_a_proxys_password_is_in_no_command_line_and_no_file(new_server):
    password = uuid.uuid4().hex
    server = new_server("--pool", 0, "--upstream-proxy", f"http://me:{password}@proxy.test:3128")
    shown = [
        (process.path / "cmdline").read_text()
        for process in (Process(server.process.pid), launcher_of(server), dialler_of(server))
    ]
    assert "@proxy.test:3128" in shown[0]
    refused = server.run("serve", "--upstream-proxy", f"ftp://me:{password}@proxy.test")
    assert refused.returncode == 2
    logs = [path.read_text() for path in server.folder.rglob("*.log")]
    assert password not in "".join([*shown, *logs, refused.stderr])


def test_the_network_namespace_has_no_uplink(jail):
    devices = (jail.vmm.path / "net/dev").read_text().splitlines()[2:]
    names = {line.split(":")[0].strip() for line in devices}
    routes = [line.split() for line in (jail.vmm.path / "net/route").read_text().splitlines()[1:]]
    # Tunnel modules add a dead device of their own to every namespace.
    assert {name for name in names if not name.startswith(("sit", "tunl", "gre", "ip6"))} == {
        "lo",
        "agent0",
        "egress0",
    }
    assert sorted(route[0] for route in routes) == ["agent0", "egress0"]
    assert {route[2] for route in routes} == {"00000000"}, "a route has a gateway"


def test_the_root_holds_only_what_the_vmm_needs(jail):
    root = jail.vmm.path / "root"
    files = {}
    for folder, folders, names in os.walk(f"{root}/"):
        folders[:] = [name for name in folders if name != "proc"]
        for name in names:
            path = Path(folder, name)
            files[f"/{path.relative_to(root)}"] = path.lstat().st_mode
    libraries = {name for name in files if ".so" in name}
    devices = {name for name, mode in files.items() if stat.S_ISCHR(mode)}
    others = {name for name in files.keys() - libraries - devices if "/firmware/" not in name}
    (program,) = (name for name in others if name.startswith("/usr/bin/"))
    disks = {"/vm/rootfs", "/vm/disk", "/vm/modules"}
    assert disks <= others
    assert others - {program} <= disks | {"/vm/memory", "/vm/changes", "/run/api"}
    assert devices <= {"/dev/null", "/dev/urandom", "/dev/kvm", "/dev/net/tun"}

    mounts = [line.split() for line in (jail.vmm.path / "mountinfo").read_text().splitlines()]
    writable = {fields[4] for fields in mounts if "rw" in fields[5].split(",")}
    assert writable <= {"/vm/disk", "/vm/changes", "/run", "/proc"}
    assert all("nosuid" in fields[5] for fields in mounts)


def test_no_descriptor_leads_out_of_the_jail(jail):
    for process in (jail.warden, jail.vmm, jail.gateway):
        for fd, target in process.descriptors.items():
            assert not (process.path / "fd" / str(fd)).is_dir(), target
            if "/state/" in target:
                assert target.startswith(f"{jail.folder}/")


def digest_of_start(path, size=8 << 20):
    with open(path, "rb") as file:
        return hashlib.sha256(file.read(size)).hexdigest()


def test_guest_root_cannot_change_its_template_or_modules(server, new_sandbox):
    vandal = new_sandbox()
    manifest = json.loads((jail_of(server, vandal).folder / "manifest.json").read_text())
    images = [server.state / "data/blobs" / manifest[name] for name in ("rootfs", "modules")]
    before = [(digest_of_start(image), image.stat().st_mtime_ns) for image in images]
    outcome = vandal.sh(
        """
        for disk in /dev/vd*; do
            [ "$(blockdev --getro $disk)" = 1 ] || continue
            blockdev --setrw $disk
            dd if=/dev/urandom of=$disk bs=4096 count=64 oflag=direct || echo refused
        done
        echo vandalised > /etc/debian_version && rm /usr/bin/git && sync
        """,
        user="root",
    )
    assert outcome.split() == ["refused"] * len(images)
    assert [(digest_of_start(image), image.stat().st_mtime_ns) for image in images] == before
    assert "vandalised" not in new_sandbox().sh("test -x /usr/bin/git && cat /etc/debian_version")


def test_guest_root_finds_no_sibling_and_no_canary(server, new_sandbox):
    sibling, searcher = new_sandbox(), new_sandbox()
    secret = uuid.uuid4().hex
    canary = server.folder / "canary"
    canary.write_text(secret)
    canary.chmod(0o644)
    sibling.sh(f"echo {secret} > /tmp/secret && echo {secret} > /dev/shm/secret && sync")

    # It reads every block that the host has stored for this disk, through the guest's own device.
    def search(sandbox):
        sandbox.sh("sync")
        ranges = []
        with open(jail_of(server, sandbox).folder / "disk", "rb") as disk:
            end = 0
            while True:
                try:
                    start = os.lseek(disk.fileno(), end, os.SEEK_DATA)
                except OSError:
                    break
                end = os.lseek(disk.fileno(), start, os.SEEK_HOLE)
                ranges.append((start, end - start))
        program = f"""if True:
            import glob, os
            disks = glob.glob("/sys/block/vd*")
            (own,) = [d for d in disks if open(d + "/ro").read().strip() == "0"]
            fd = os.open("/dev/" + os.path.basename(own), os.O_RDONLY)
            on_disk = any(b"{secret}" in os.pread(fd, size, at) for at, size in {ranges})
            paths = ["/tmp/secret", "/dev/shm/secret", "{canary}", "/proc/1/root{canary}"]
            print(len(disks), on_disk, sum(map(os.path.exists, paths)))
        """
        return sandbox.exec("python3", "-c", program, user="root").stdout.split()

    assert search(sibling) == [b"3", b"True", b"2"], "the search would not see a leak"
    assert search(searcher) == [b"3", b"False", b"0"]
    assert not Path(f"{jail_of(server, searcher).vmm.path}/root{canary}").exists()


def unread_bytes(process):
    """On all the Unix sockets of its network namespace."""
    command = ["nsenter", f"--net={process.path}/ns/net", "ss", "--unix", "--no-header"]
    return sum(int(line.split()[2]) for line in subprocess.check_output(command).splitlines())


def test_guest_root_cannot_outgrow_its_disk(server, new_sandbox):
    sandbox = new_sandbox(resources={"disk_mib": 64})
    outcome = sandbox.sh(
        """
        for disk in /sys/block/vd*; do [ "$(cat $disk/ro)" = 1 ] || name=${disk##*/}; done
        write() { dd if=/dev/zero of=/dev/$name bs=4096 count=1 oflag=direct seek=$1; }
        write $((71 * 256)) && echo inside
        for mib in 72 300 1024; do write $((mib * 256)); done; true
        """,
        user="root",
    )
    assert outcome == "inside"
    # Firecracker drops such a write without telling the guest, so only the file can show it.
    jail = jail_of(server, sandbox)
    with open(jail.folder / "disk", "rb") as disk, pytest.raises(OSError, match="No such device"):
        os.lseek(disk.fileno(), 72 << 20, os.SEEK_DATA)
    # QEMU reports each refused write, and would hoard the reports that its warden left unread.
    wait_until(lambda: unread_bytes(jail.warden) == 0, "the warden to read its VMM's events")
    assert sandbox.sh("echo alive") == "alive"


def message(kind, *fields):
    body = struct.pack(">H", kind)
    for tag, value in fields:
        raw = struct.pack(">Q", value) if isinstance(value, int) else value.encode()
        body += struct.pack(">HI", tag, len(raw)) + raw
    return struct.pack(">I", len(body)) + body


def test_the_launcher_refuses_what_a_sound_server_never_asks(new_server):
    """The test stands in for its own idle server, on that server's end of the channel."""
    launch, kill, start_gateway, start_dialler = 16, 18, 21, 24
    machine_id, vcpus, memory, disk, file = 16, 18, 19, 20, 24
    server = new_server("--pool", 0)
    process = Process(server.process.pid)
    pidfd = os.pidfd_open(process.pid)
    # The launcher's was made before the dialler's, while the server was still root.
    sockets = [
        socket.socket(fileno=ctypes.CDLL(None).syscall(SYS_PIDFD_GETFD, pidfd, fd, 0))
        for fd, target in process.descriptors.items()
        if target.startswith("socket:") and fd > 2
        if target[8:-1] in seqpacket_inodes()
    ]
    os.close(pidfd)
    channel, to_dialler = sorted(sockets, key=lambda each: os.fstat(each.fileno()).st_uid)
    to_dialler.close()
    good_id = (machine_id, f"vm_{uuid.uuid4()}")
    shape = [(vcpus, 1), (memory, 512), (disk, 1)]

    with channel:
        channel.settimeout(guard())
        for request, complaint in [
            (message(kill, (machine_id, "../lock")), b"malformed"),
            (message(kill, (machine_id, f"vm_{uuid.uuid4()}/..")), b"malformed"),
            (message(launch, good_id, (vcpus, 1000), *shape[1:]), b"vCPU count"),
            (message(launch, good_id, *shape, (file, 3)), b"do not match"),
            (message(start_gateway, good_id), b"takes 3 descriptors"),
            (message(start_dialler), b"takes 2 descriptors"),
            (message(99, good_id), b"no such request"),
        ]:
            channel.send(request)
            assert complaint in channel.recv(4096)
    assert os.listdir(server.state / "jails") == []


def seqpacket_inodes():
    rows = [line.split() for line in Path("/proc/net/unix").read_text().splitlines()[1:]]
    return {row[6] for row in rows if int(row[4], 16) == socket.SOCK_SEQPACKET}
