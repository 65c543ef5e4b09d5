"""What Airlock is compared with."""

import shutil
import subprocess
import time
from pathlib import Path

from bare_firecracker import BareFirecracker
from bare_qemu import BareQemu
from bare_vmm import BareVmm
from server import Airlock


def bare_vmm_like(airlock: Airlock, folder: Path) -> BareVmm:
    """The VMM that this server uses. It must have no VM yet."""
    kind = BareFirecracker if airlock.runtime == "firecracker" else BareQemu
    return kind(airlock, folder)


def has_gvisor() -> bool:
    return bool(shutil.which("runsc"))


def gvisor_first_output(command: list[str], folder: Path) -> tuple[float, bytes]:
    """Seconds and output. It has no network or cgroup to set up, which is in its favour."""
    runsc = ["runsc", f"--root={folder}", "--network=none", "--ignore-cgroups", "do", *command]
    started = time.perf_counter()
    with subprocess.Popen(runsc, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as process:
        output = process.stdout.readline() if process.stdout else b""
        return time.perf_counter() - started, output
