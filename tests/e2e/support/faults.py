"""Having a test build's server die at a named step: see src/base/fault.h."""

import contextlib
import http.client
import re
import signal

from .server import ROOT
from .waiting import wait_until

# What a request to a dying server can raise.
NO_ANSWER = (ConnectionError, http.client.HTTPException)
BUILD_POINTS = {"blob.published", "blob.removed", "build.stepped", "build.done"}
# Only a cluster has these.
MOVE_POINTS = {"object.noted", "object.put", "archive.shipped", "receive.filled", "archive.loaded"}
BUCKET_POINTS = {"object.doomed"}


def points_in_source():
    sources = (path.read_text() for path in (ROOT / "src").rglob("*.c"))
    return {name for text in sources for name in re.findall(r'fault_point\("([^"]+)"\)', text)}


class Faults:
    """Make it before the server starts."""

    def __init__(self, server):
        self.server = server
        self.folder = server.folder / "faults"
        self.folder.mkdir()
        self.folder.chmod(0o777)
        server.variables["AIRLOCK_FAULTS"] = str(self.folder)

    def clear(self):
        for name in ("armed", "passed"):
            (self.folder / name).unlink(missing_ok=True)

    @property
    def passed(self):
        """The names of the points that were passed since `clear`, in order."""
        path = self.folder / "passed"
        return path.read_text().split() if path.exists() else []

    def arm(self, name, count):
        """The server is to die when it has passed this point `count` times since `clear`."""
        draft = self.folder / "draft"
        draft.write_text(f"{name} {count}")
        draft.chmod(0o644)
        draft.rename(self.folder / "armed")

    def disarm(self):
        """False if that comes too late."""
        try:
            (self.folder / "armed").unlink()
        except FileNotFoundError:
            return False
        return True

    def await_death(self):
        process = self.server.process
        with contextlib.suppress(AssertionError):
            wait_until(lambda: process.poll() is not None, "the server to die")
        assert process.returncode, f"the armed point was not reached; it passed {self.passed}"
        assert process.returncode == -signal.SIGKILL
        assert not (self.folder / "armed").exists(), "something else killed the server"
        self.server.kill()
