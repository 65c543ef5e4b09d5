"""The floor under QEMU."""

import contextlib
import fcntl
import json
import os
import re
import shutil
import socket
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import agent
from bare_vmm import AGENT_LINK_SETUP, BareVmm, Clone, Gate, configure_links, running, warm_up

TUNSETIFF = 0x400454CA
TAP_WITH_VNET_HEADER = 0x2 | 0x1000 | 0x4000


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


@contextlib.contextmanager
def tap(name: str) -> Iterator[int]:
    with open("/dev/net/tun", "r+b", buffering=0) as device:
        fcntl.ioctl(device, TUNSETIFF, struct.pack("16sH22x", name.encode(), TAP_WITH_VNET_HEADER))
        yield device.fileno()


@contextlib.contextmanager
def qemu(
    options: list[str], memory: str, folder: Path, gate: Gate
) -> Iterator[tuple[Clone, Monitor]]:
    ours, theirs = socket.socketpair()
    with ours, theirs, tap("agent0") as agent_tap, tap("egress0") as egress_tap:
        configure_links(AGENT_LINK_SETUP)
        fds = {"control": theirs.fileno(), "agent": agent_tap, "egress": egress_tap}
        line = "\0".join(options).replace("file=/vm/", "file=")
        line = line.replace("\0/firmware\0", "\0/usr/share/qemu\0")
        line = re.sub(r"id=(\w+),fd=\d+", lambda m: f"id={m[1]},fd={fds[m[1]]}", line)
        line = re.sub(r"mem-path=[^,]+,share=off", f"mem-path={memory}", line)
        gate()
        command = ["qemu-system-x86_64", *line.split("\0")]
        with running(command, folder, list(fds.values())) as clone:
            theirs.close()
            ours.settimeout(agent.PATIENCE_S)
            monitor = Monitor(ours)
            monitor.call("qmp_capabilities")
            yield clone, monitor


class BareQemu(BareVmm):
    def save_template(self, kernel_options: str) -> None:
        at = self.options.index("-incoming")
        options = self.options[:at] + self.options[at + 2 :]
        options += ["-kernel", "kernel", "-initrd", "initramfs", "-append", kernel_options]
        with qemu(options, "memory,share=on", self.folder, lambda: None) as (_, monitor):
            monitor.call("cont")
            warm_up()
            monitor.call("stop")
            monitor.call("xen-save-devices-state", filename="state", live=False)
        # As in Airlock, clones map a copy that is in memory.
        self._memory = os.memfd_create("memory")
        with (
            (self.folder / "memory").open("rb") as saved,
            open(self._memory, "wb", closefd=False) as copy,
        ):
            shutil.copyfileobj(saved, copy)

    @contextlib.contextmanager
    def restore(self, folder: Path, gate: Gate) -> Iterator[Clone]:
        memory = f"/proc/{os.getpid()}/fd/{self._memory},share=off"
        with qemu(self.options, memory, folder, gate) as (clone, monitor):
            monitor.load(self.folder / "state")
            monitor.call("cont")
            yield clone
