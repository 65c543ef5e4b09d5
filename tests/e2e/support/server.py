"""A real `airlock serve`, with a state folder and ports of its own."""

import os
import re
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

from .boots import SHELF
from .client import Api
from .waiting import guard, wait_until

ROOT = Path(__file__).resolve().parents[3]
AIRLOCK = Path(os.environ.get("AIRLOCK_BUILD") or ROOT / "build").resolve() / "airlock"
VMM = os.environ.get("AIRLOCK_TEST_VMM") or "auto"
# What that choice must come to, where the caller knows.
RUNTIME = os.environ.get("AIRLOCK_TEST_RUNTIME")
# Whether the shared server is a cluster.
ON_CLUSTER = bool(os.environ.get("AIRLOCK_TEST_CLUSTER"))
CACHE = os.environ.get("AIRLOCK_CACHE")

# No server or command that we start may take settings from this host's configuration file.
os.environ["AIRLOCK_CONFIG"] = "none"

SANITIZER_REPORT = re.compile(r"(ERROR|WARNING|SUMMARY): \w+Sanitizer|: runtime error: ")
LOG_TAIL_SIZE = 6000
EXT4_MAGIC_AT, EXT4_MAGIC = 1080, b"\x53\xef"


def damage_of(blob):
    """What e2fsck has against an image that the server made; the stock ones are root's."""
    with blob.open("rb") as file:
        file.seek(EXT4_MAGIC_AT)
        if blob.stat().st_uid == 0 or file.read(len(EXT4_MAGIC)) != EXT4_MAGIC:
            return ""
    done = subprocess.run(["e2fsck", "-fn", blob], capture_output=True, text=True, check=False)
    return done.stdout + done.stderr if done.returncode else ""


class Server:
    """`api`, and the Sandbox objects made from it, stay usable across a restart."""

    name = "server"
    # Whether its first start may take over the stock template's boots from an earlier server.
    shares_boots = True

    def __init__(self, *flags):
        # Not pytest's folder, which the unprivileged server cannot enter; nor /tmp, often a tmpfs.
        self.folder = Path(tempfile.mkdtemp(prefix="airlock-test-", dir="/var/tmp"))
        self.folder.chmod(0o755)
        self.state = self.folder / "state"
        self.log_path = self.folder / "server.log"
        self.own_flags = ["--vmm", VMM, "--listen", "127.0.0.1:0", "--data-listen", "127.0.0.1:0"]
        self.flags = flags
        self.program = AIRLOCK
        self.variables = {}  # added to its environment
        self.process = None
        self.env = {}
        self.api = Api(None, None, None)

    @property
    def log(self):
        return self.log_path.read_text(errors="replace")

    def start(self, *flags):
        """Returns once the server is ready. New `flags` replace the earlier ones."""
        if self.shares_boots and self._is_ordinary(flags or self.flags) and not self.state.exists():
            SHELF.furnish(self.state)
        self.launch(*flags)
        self.await_ready()
        if RUNTIME and "--vmm" not in self.flags:
            assert self.api.info()["runtime"] == RUNTIME

    def _is_ordinary(self, flags):
        """Another program, VMM, kernel or stock template would have other bases."""
        usual = (self.program, self.state) == (AIRLOCK, self.folder / "state")
        usual &= os.environ.get("AIRLOCK_CACHE") == CACHE
        return usual and not {"--vmm", "--kernel"} & set(flags)

    def launch(self, *flags):
        assert not self.process
        self.flags = flags or self.flags
        command = [self.program, "serve", "--state", self.state, *self.own_flags, *self.flags]
        with self.log_path.open("ab") as log:
            self.process = subprocess.Popen(
                [str(word) for word in command],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=os.environ | self.variables,
                start_new_session=True,
            )

    def await_ready(self):
        wait_until(self._ready, "the server to start", 120)

    def _ready(self):
        assert self.process.poll() is None, f"the server ended:\n{self.log[-LOG_TAIL_SIZE:]}"
        try:
            return self._learn_addresses() and self.api.get("/readyz", token=None).status == 200
        except ConnectionError:
            return False

    def _learn_addresses(self):
        printed = self.run("env")
        words = shlex.split(printed.stdout, comments=True)
        self.env = dict(word.split("=", 1) for word in words if "=" in word)
        if printed.returncode or "AIRLOCK_URL" not in self.env:
            return False
        self.api.url = self.env["AIRLOCK_URL"]
        self.api.data_url = self.env["SPACE_DATA_PLANE_URL"]
        self.api.token = self.env["AIRLOCK_TOKEN"]
        return True

    def run(self, *arguments):
        """Runs `airlock ARGUMENTS --state STATE`, capturing its output as text."""
        return subprocess.run(
            [self.program, *arguments, "--state", self.state],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=guard(),
            check=False,
        )

    def stop(self):
        """A clean stop, which leaves sandboxes running."""
        self.process.terminate()
        try:
            status = self.process.wait(guard())
        finally:
            self.kill()
        assert status == 0, f"the server ended with {status}:\n{self.log[-LOG_TAIL_SIZE:]}"

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.process = None

    def restart(self, *flags):
        self.stop()
        self.start(*flags)

    def close(self):
        """Leaves nothing behind. Fails on an unclean exit, a sanitizer's report or a bad image."""
        try:
            if self.process:
                self._delete_sandboxes_and_stop()
        finally:
            paths = [*self.folder.glob("*.log"), *self.state.rglob("*.log")]
            logs = [path.read_text(errors="replace") for path in paths]
            blobs = self.state.glob("data/blobs/" + "[0-9a-f]" * 64)
            damage = "".join(map(damage_of, blobs))
            SHELF.retire(self.state)
            purged = self.run("serve", "--purge")
            shutil.rmtree(self.folder)
            for log in logs:
                if report := SANITIZER_REPORT.search(log):
                    raise AssertionError(log[max(report.start() - 200, 0) :][:LOG_TAIL_SIZE])
        assert purged.returncode == 0, purged.stderr
        assert not damage, damage

    def _delete_sandboxes_and_stop(self):
        try:
            if self.process.poll() is None:
                self.api.delete_sandboxes([item["id"] for item in self.api.sandboxes()])
        finally:
            self.stop()
