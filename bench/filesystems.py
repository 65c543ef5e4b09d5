"""Folders for a server's state, on filesystems with and without reflinks."""

import contextlib
import fcntl
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

FICLONE = 0x40049409
SCRATCH = Path("/var/tmp")
WITH_REFLINKS = [["mkfs.xfs", "-q", "-m", "reflink=1"], ["mkfs.btrfs", "-q"]]
WITHOUT_REFLINKS = [["mkfs.ext4", "-q", "-E", "lazy_itable_init=0"]]


class UnavailableError(Exception):
    pass


def has_reflinks(folder: Path) -> bool:
    with tempfile.TemporaryFile(dir=folder) as source, tempfile.TemporaryFile(dir=folder) as copy:
        source.write(bytes(4096))
        source.flush()
        try:
            fcntl.ioctl(copy, FICLONE, source.fileno())
        except OSError:
            return False
    return True


def type_of(folder: Path) -> str:
    command = ["findmnt", "--noheadings", "--output", "FSTYPE,SOURCE", "--target", str(folder)]
    kind, source = subprocess.check_output(command, text=True).splitlines()[-1].split(maxsplit=1)
    return f"{kind} on a loop device" if source.startswith("/dev/loop") else kind


@contextlib.contextmanager
def scratch_folder(parent: Path = SCRATCH) -> Iterator[Path]:
    """One that the server's unprivileged user can enter."""
    with tempfile.TemporaryDirectory(prefix="airlock-bench-", dir=parent) as name:
        folder = Path(name).resolve()
        folder.chmod(0o755)
        yield folder


def mount_first(makers: list[list[str]], image: Path, size: int, target: Path) -> None:
    refusals = []
    for maker in makers:
        with image.open("wb") as file:
            file.truncate(size)
        try:
            subprocess.run([*maker, image], capture_output=True, text=True, check=True)
            mount = ["mount", "-o", "loop", str(image), str(target)]
            subprocess.run(mount, capture_output=True, text=True, check=True)
            return
        except FileNotFoundError:
            refusals.append(f"{maker[0]} is not installed")
        except subprocess.CalledProcessError as error:
            refusals.append(f"{maker[0]}: {' '.join(error.stderr.split())}")
    raise UnavailableError("; ".join(refusals))


@contextlib.contextmanager
def folder_on_filesystem(reflinks: bool, parent: Path | None = None) -> Iterator[Path]:
    """In `parent` if its filesystem fits, else on a new one. May raise UnavailableError."""
    with scratch_folder(parent or SCRATCH) as folder:
        if has_reflinks(folder) == reflinks:
            yield folder
            return
        target = folder / "mounted"
        target.mkdir()
        makers = WITH_REFLINKS if reflinks else WITHOUT_REFLINKS
        mount_first(makers, folder / "image", shutil.disk_usage(folder).free & -(1 << 20), target)
        try:
            yield target
        finally:
            subprocess.run(["umount", "--lazy", target], check=True)
