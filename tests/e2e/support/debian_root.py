"""A throwaway Debian system: a root folder, and mount, PID and network namespaces for it."""

import contextlib
import os
import platform
import shutil
import subprocess
import tempfile
from pathlib import Path

from .cache import link_or_copy
from .waiting import guard

# Its last command stays as the first process, and reaps the orphans while it waits.
BOOT = """
ip link set lo up
mount --bind "$0" "$0"
cd "$0"
mount -t proc proc proc
mount -t tmpfs -o mode=755 run run
mount --rbind /dev dev
mount --rbind /sys sys
pivot_root . mnt
exec bash -c 'umount --lazy /mnt && echo ready && while sleep 1h; do :; done'
"""


def run(*command, seconds=300, status=0, **options):
    """Returns both streams as one text."""
    done = subprocess.run(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=guard(seconds),
        check=False,
        **options,
    )
    assert done.returncode == status, f"{command}:\n{done.stdout[-4000:]}"
    return done.stdout


class DebianRoot:
    def __init__(self, path, keeper):
        self.path = path
        self.init = Path(f"/proc/{keeper}/task/{keeper}/children").read_text().strip()

    def sh(self, script, user="root", status=0):
        enter = ("nsenter", "--target", self.init, "--mount", "--pid", "--net")
        env = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}
        return run(*enter, "su", "--login", user, "-c", f"set -e; {script}", env=env, status=status)

    def borrow_cache(self):
        """It has no network with which to make a kernel and a template."""
        cache = os.environ.get("AIRLOCK_CACHE") or "/var/cache/airlock"
        target = self.path / "var/cache/airlock"
        if not target.exists():
            skipped = shutil.ignore_patterns("lock", "lib")
            shutil.copytree(cache, target, copy_function=link_or_copy, ignore=skipped)


@contextlib.contextmanager
def debian_root(packages):
    """The host's release, with these packages. After their installation it has only a loopback."""
    with tempfile.TemporaryDirectory(prefix="airlock-test-", dir="/var/tmp") as folder:
        path = Path(folder) / "root"
        Path(folder).chmod(0o755)
        enclosed = ("unshare", "--mount", "--pid", "--fork", "--kill-child")
        release = platform.freedesktop_os_release()["VERSION_CODENAME"]
        options = ("--variant=apt", "--dpkgopt=force-unsafe-io", f"--include={','.join(packages)}")
        run(*enclosed, "--mount-proc", "mmdebstrap", *options, release, path, seconds=1200)
        (path / "etc/hosts").write_text(f"127.0.0.1 localhost {platform.node()}\n")
        command = (*enclosed, "--net", "bash", "-euc", BOOT, path)
        with subprocess.Popen(command, stdout=subprocess.PIPE) as keeper:
            try:
                assert keeper.stdout.readline() == b"ready\n"
                yield DebianRoot(path, keeper.pid)
            finally:
                # The end of the first process is that of all, and of the mounts.
                keeper.kill()
                keeper.stdout.read()
