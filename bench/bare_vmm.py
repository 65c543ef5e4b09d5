"""
The floor: the VMM restores the same guest and runs a command, with no server, records or jail.

Its files, and QEMU's options, are copied from a VM that Airlock runs, so the two stay alike.
"""

import abc
import contextlib
import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import agent
from server import Airlock

READ_ONLY_DISKS = ("rootfs", "modules")
BLOB_MAGIC = {"kernel": b"\x7fELF", "initramfs": b"070701"}
# What Airlock runs in a template before it saves it: see agent_warm_up.
WARM_UP = ["sh", "-c", "basename /warm; echo up >&2; bash -c :; python3 -B -c pass"]
# src/wire/machine.h
TAPS = {"agent0": "06:00:0a:0c:00:02", "egress0": "06:00:0a:0b:00:02"}
AGENT_LINK_SETUP = f"""
link set agent0 address 06:00:0a:0c:00:01 up
address add 10.12.0.1/30 dev agent0
neighbour add 10.12.0.2 lladdr {TAPS["agent0"]} dev agent0 nud permanent
"""

# Called between the preparations, which are not timed, and the VMM's start.
Gate = Callable[[], object]


@dataclass
class Clone:
    pid: int
    started: float


def copy_sparse(source: Path, target: Path) -> None:
    subprocess.run(["cp", "--sparse=always", source, target], check=True)


def configure_links(commands: str) -> None:
    subprocess.run(["ip", "-batch", "-"], input=commands.encode(), check=True)


@contextlib.contextmanager
def running(command: list[str], folder: Path, fds: list[int]) -> Iterator[Clone]:
    started = time.perf_counter()
    quiet = subprocess.DEVNULL
    # As in a jail: Linux may share the CPU out by session.
    vmm = subprocess.Popen(
        command, cwd=folder, pass_fds=fds, stdin=quiet, stdout=quiet, start_new_session=True
    )
    try:
        yield Clone(vmm.pid, started)
    finally:
        vmm.kill()
        vmm.wait()


def warm_up() -> None:
    agent.activate_after_boot()
    agent.first_output(WARM_UP)
    # Lets the last connection close, so that no clone retransmits for it.
    time.sleep(1)


class BareVmm(abc.ABC):
    """Each VM needs the calling thread to be in a network namespace of its own."""

    def __init__(self, airlock: Airlock, folder: Path) -> None:
        self.folder = folder
        folder.mkdir()
        with airlock.sandbox() as sandbox_id:
            ((process, self.options),) = airlock.vmms().items()
            _, kernel_options = airlock.first_output(sandbox_id, ["cat", "/proc/cmdline"])
            airlock.first_output(sandbox_id, ["sh", "-c", "sync; echo"])
            copy_sparse(process / "root/vm/disk", folder / "disk")
            disks = [process / "root/vm" / name for name in READ_ONLY_DISKS]
            self._link_blobs(airlock.state, {disk.name: disk.stat() for disk in disks})
            self.shape = airlock.call("GET", f"/v1/sandboxes/{sandbox_id}")["allocated"]
        self.save_template(kernel_options.decode().strip())

    def _link_blobs(self, state: Path, disks: dict[str, os.stat_result]) -> None:
        for blob in state.rglob("[0-9a-f]" * 64):
            if blob.is_file():
                with blob.open("rb") as file:
                    start = file.read(8)
                names = [name for name in disks if os.path.samestat(blob.stat(), disks[name])]
                names += [name for name, magic in BLOB_MAGIC.items() if start.startswith(magic)]
                for name in names:
                    (self.folder / name).symlink_to(blob)

    @abc.abstractmethod
    def save_template(self, kernel_options: str) -> None:
        """Boots the guest in `folder`, warms it up and saves it."""

    @abc.abstractmethod
    def restore(self, folder: Path, gate: Gate) -> contextlib.AbstractContextManager[Clone]:
        """Runs the saved guest on the disks in `folder`."""

    @contextlib.contextmanager
    def restored(self, gate: Gate = lambda: None) -> Iterator[Clone]:
        with tempfile.TemporaryDirectory(dir=self.folder) as name:
            folder = Path(name)
            copy_sparse(self.folder / "disk", folder / "disk")
            for disk in READ_ONLY_DISKS:
                (folder / disk).symlink_to(self.folder / disk)
            with self.restore(folder, gate) as clone:
                yield clone
