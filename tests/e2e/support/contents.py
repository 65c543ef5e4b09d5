"""Marks that tell what a guest has kept: in a process, a synced file and an unsynced one."""

import uuid
from typing import NamedTuple

SMALL = {"memory_mib": 256}
SMALL_SERVER = ("--pool", 0, "--min-memory", 256)

# The keeper holds the last word that it was told, and answers "?" with it.
WRITE = """
set -e
if [ ! -p /dev/shm/ask ]; then
    mkfifo /dev/shm/ask /dev/shm/answer
    (while read -r word; do [ "$word" = "?" ] || kept=$word; echo "$kept"; done) \\
        <>/dev/shm/ask 1<>/dev/shm/answer 2>/dev/null &
fi
echo "$MARK" >/dev/shm/ask
read -r _ </dev/shm/answer
echo "$MARK" >>synced
sync synced .
echo "$MARK" >>unsynced
"""

# Direct reads, since a guest's page cache would hide a disk that does not go with its memory.
READ = """
if [ -p /dev/shm/ask ]; then echo "?" >/dev/shm/ask; read -r kept </dev/shm/answer; fi
echo "$kept"
for file in synced unsynced; do
    echo /
    dd if=$file iflag=direct bs=64k status=none || :
done
"""


class Anything:
    def __eq__(self, _):
        return True

    __hash__ = None

    def __repr__(self):
        return "anything"


class Marks(NamedTuple):
    """The last mark in each place, or None."""

    memory: object
    synced: object
    unsynced: object

    @property
    def on_disk(self):
        """What a boot finds after a stop."""
        return self._replace(memory=None)

    @property
    def synced_only(self):
        """What a boot finds after a kill or a crash."""
        return Marks(None, self.synced, Anything())


def write_marks(sandbox):
    mark = uuid.uuid4().hex[:12]
    sandbox.sh(WRITE, env={"MARK": mark}, timeout="60s")
    return Marks(mark, mark, mark)


def read_marks(sandbox):
    places = sandbox.sh(READ, timeout="60s").split("/")
    return Marks(*((place.split() or [None])[-1] for place in places))


def create_marked(api, state="running", **fields):
    """A small sandbox in this state, and the Marks that it has once it runs."""
    sandbox = api.create(resources=SMALL, **fields)
    marks = write_marks(sandbox)
    if state != "running":
        sandbox.act({"paused": "pause", "suspended": "suspend", "stopped": "stop"}[state])
    return sandbox, marks.on_disk if state == "stopped" else marks


def assert_holds(sandbox, state, marks):
    """Leaves the sandbox running."""
    assert sandbox.state == state
    if state != "running":
        sandbox.act("start" if state in ("stopped", "failed") else "wake")
    assert read_marks(sandbox) == marks
