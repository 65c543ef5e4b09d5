"""
The floor: QEMU restores the same guest and runs a command, with no server, records or jail.

Its options and files are copied from a VM that Airlock runs, so the two cannot drift apart.
"""

import contextlib
import fcntl
import json
import os
import re
import shutil
import socket
import struct
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import agent
from server import Airlock

TUNSETIFF = 0x400454CA
TAP_WITH_VNET_HEADER = 0x2 | 0x1000 | 0x4000
READ_ONLY_DISKS = ("rootfs", "modules")
BLOB_MAGIC = {"kernel": b"\x7fELF", "initramfs": b"070701"}
# What Airlock runs in a template before it saves it: see agent_warm_up.
WARM_UP = ["sh", "-c", "basename /warm; echo up >&2; bash -c :; python3 -B -c pass"]
# src/wire/machine.h
AGENT_LINK_SETUP = """
link set agent0 address 06:00:0a:0c:00:01 up
address add 10.12.0.1/30 dev agent0
neighbour add 10.12.0.2 lladdr 06:00:0a:0c:00:02 dev agent0 nud permanent
"""


class Monitor:
    def __init__(self, link: socket.socket) -> None:
        self._link = link
        self._lines = link.makefile("rb")
        self._events: list[Any] = []

    def call(self, command: str, fds: list[int] | None = None, **arguments: object) -> None:
        message = json.dumps({"execute": command, "arguments": arguments}).encode()
        socket.send_fds(self._link, [message], fds or [])
        while "return" not in (reply := json.loads(self._lines.readline())):
            if "error" in reply:
                raise RuntimeError(f"{command}: {reply['error']}")
            self._events.append(reply)

    def load(self, state: Path) -> None:
        with state.open("rb") as file:
            self.call("getfd", [file.fileno()], fdname="state")
        self.call(
            "migrate-set-capabilities", capabilities=[{"capability": "events", "state": True}]
        )
        self.call("migrate-incoming", uri="fd:state")
        while {"status": "completed"} not in [event.get("data") for event in self._events]:
            self._events.append(json.loads(self._lines.readline()))


def copy_sparse(source: Path, target: Path) -> None:
    subprocess.run(["cp", "--sparse=always", source, target], check=True)


@contextlib.contextmanager
def tap(name: str) -> Iterator[int]:
    with open("/dev/net/tun", "r+b", buffering=0) as device:
        fcntl.ioctl(device, TUNSETIFF, struct.pack("16sH22x", name.encode(), TAP_WITH_VNET_HEADER))
        yield device.fileno()


class BareVmm:
    """Use it only inside a network namespace of its own."""

    def __init__(self, airlock: Airlock, folder: Path) -> None:
        self._folder = folder
        folder.mkdir()
        with airlock.sandbox() as sandbox_id:
            ((process, self._options),) = airlock.vmms().items()
            _, kernel_options = airlock.first_output(sandbox_id, ["cat", "/proc/cmdline"])
            airlock.first_output(sandbox_id, ["sh", "-c", "sync; echo"])
            copy_sparse(process / "root/vm/disk", folder / "disk")
            disks = [process / "root/vm" / name for name in READ_ONLY_DISKS]
            self._link_blobs(airlock.state, {disk.name: disk.stat() for disk in disks})
        self._save_template(kernel_options.decode().strip())

    def _link_blobs(self, state: Path, disks: dict[str, os.stat_result]) -> None:
        for blob in state.rglob("[0-9a-f]" * 64):
            if blob.is_file():
                with blob.open("rb") as file:
                    start = file.read(8)
                names = [name for name in disks if os.path.samestat(blob.stat(), disks[name])]
                names += [name for name, magic in BLOB_MAGIC.items() if start.startswith(magic)]
                for name in names:
                    (self._folder / name).symlink_to(blob)

    @contextlib.contextmanager
    def _qemu(self, options: list[str], memory: str) -> Iterator[tuple[float, Monitor]]:
        """Yields when QEMU was started, and its monitor. Making the links is not timed."""
        ours, theirs = socket.socketpair()
        with ours, theirs, tap("agent0") as agent_tap, tap("egress0") as egress_tap:
            subprocess.run(["ip", "-batch", "-"], input=AGENT_LINK_SETUP.encode(), check=True)
            fds = {"control": theirs.fileno(), "agent": agent_tap, "egress": egress_tap}
            line = "\0".join(options).replace("file=/vm/", "file=")
            line = line.replace("\0/firmware\0", "\0/usr/share/qemu\0")
            line = re.sub(r"id=(\w+),fd=\d+", lambda m: f"id={m[1]},fd={fds[m[1]]}", line)
            line = re.sub(r"mem-path=[^,]+,share=off", f"mem-path={memory}", line)
            started = time.perf_counter()
            qemu = subprocess.Popen(
                ["qemu-system-x86_64", *line.split("\0")],
                cwd=self._folder,
                pass_fds=list(fds.values()),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
            )
            try:
                theirs.close()
                ours.settimeout(agent.PATIENCE_S)
                monitor = Monitor(ours)
                monitor.call("qmp_capabilities")
                yield started, monitor
            finally:
                qemu.kill()
                qemu.wait()

    def _save_template(self, kernel_options: str) -> None:
        at = self._options.index("-incoming")
        options = self._options[:at] + self._options[at + 2 :]
        options += ["-kernel", "kernel", "-initrd", "initramfs", "-append", kernel_options]
        with self._qemu(options, "memory,share=on") as (_, monitor):
            monitor.call("cont")
            agent.activate_after_boot()
            agent.first_output(WARM_UP)
            # Lets the last connection close, so that no clone retransmits for it.
            time.sleep(1)
            monitor.call("stop")
            monitor.call("xen-save-devices-state", filename="state", live=False)
        (self._folder / "disk").rename(self._folder / "template-disk")
        # As in Airlock, clones map a copy that is in memory.
        self._memory = os.memfd_create("memory")
        with (
            (self._folder / "memory").open("rb") as saved,
            open(self._memory, "wb", closefd=False) as copy,
        ):
            shutil.copyfileobj(saved, copy)

    @contextlib.contextmanager
    def restored(self) -> Iterator[float]:
        """A running clone. Yields when QEMU was started."""
        copy_sparse(self._folder / "template-disk", self._folder / "disk")
        memory = f"/proc/{os.getpid()}/fd/{self._memory},share=off"
        with self._qemu(self._options, memory) as (started, monitor):
            monitor.load(self._folder / "state")
            monitor.call("cont")
            yield started

    def restore_to_first_output(self, command: list[str]) -> tuple[float, bytes]:
        """The seconds from starting QEMU to the command's first output, and that output."""
        with self.restored() as started:
            arrived, output = agent.first_output(command)
        return arrived - started, output
