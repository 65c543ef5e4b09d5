"""The conformance suite: forks, checkpoints, and booting from a sandbox's own disk."""

import re

import pytest

from support.jails import jail_of
from support.marks import assert_marks, assert_only_disk_marks, mark, start_marks

pytestmark = pytest.mark.usefixtures("sweep")

PAYLOAD_KIB = 16 << 10
GUEST_MEMORY_KIB = 512 << 10
FILL = f"head -c {PAYLOAD_KIB}K /dev/urandom >/dev/shm/payload"
DIGEST = "md5sum /dev/shm/payload"
IDENTITY = "head -c 16 /dev/urandom | od -An -tx1 | tr -d ' '; cat /proc/sys/kernel/hostname"
# RNDRESEEDCRNG. It puts off the kernel's own next reseed, which would hide a missing one of ours.
RESEED = """python3 -c 'import fcntl; fcntl.ioctl(open("/dev/urandom"), 0x5207)'"""
DRAWS = 2000
DRAW = f"dd if=/dev/urandom bs=16 count={DRAWS} status=none | basenc --base16 --wrap 32"
PRIVATELY_MAPPED_FILE = re.compile(r"\S+ rw-p \S+ (\S+ \d+) +/")


def kib(smaps, field):
    return sum(map(int, re.findall(rf"^{field}: +(\d+) kB", smaps, re.MULTILINE)))


def private_guest_kib(server, sandbox):
    """The guest's memory that no other process maps."""
    smaps = (jail_of(server, sandbox).vmm.path / "smaps").read_text()
    mappings = re.split(r"^(?=[0-9a-f]+-[0-9a-f]+ )", smaps, flags=re.MULTILINE)[1:]
    files = [match and match[1] for match in map(PRIVATELY_MAPPED_FILE.match, mappings)]
    sizes = [
        kib(mapping, "Size") if file else 0 for file, mapping in zip(files, mappings, strict=True)
    ]
    # Firecracker maps anonymous memory over what the guest frees, which cuts the file in pieces.
    largest = files[sizes.index(max(sizes))]
    pieces = [index for index, file in enumerate(files) if file == largest]
    memory = "".join(mappings[pieces[0] : pieces[-1] + 1])
    assert GUEST_MEMORY_KIB // 2 < kib(memory, "Size") <= GUEST_MEMORY_KIB
    return kib(memory, "Private_Clean") + kib(memory, "Private_Dirty")


@pytest.mark.smoke
def test_children_share_a_running_parent_s_pages_and_go_their_own_ways(server, api):
    parent = api.create()
    start_marks(parent, "parent")
    digest = parent.sh(f"{FILL}; {DIGEST}")
    children = parent.fork(2)
    family = [parent, *children]
    assert len({word for member in family for word in member.sh(IDENTITY).split()}) == 6

    assert [child.sh(DIGEST) for child in children] == [digest] * 2
    for child in children:
        assert private_guest_kib(server, child) < PAYLOAD_KIB

    children[0].sh("dd if=/dev/zero of=/dev/shm/payload bs=1M count=1 conv=notrunc")
    for member in family:
        mark(member, member.id)
    for member in family:
        assert_marks(member, "parent", member.id)
    assert [member.sh(DIGEST) == digest for member in family] == [True, False, True]


def test_children_do_not_draw_from_the_same_random_sequence(api):
    parent = api.create()
    parent.sh(RESEED, user="root")
    values = [value for child in parent.fork(2) for value in child.sh(DRAW).split()]
    assert len(set(values)) == 2 * DRAWS


def test_what_a_child_inherited_outlasts_its_sources_and_its_own_captures(api):
    parent = api.create()
    start_marks(parent, "parent")
    digest = parent.sh(f"{FILL}; {DIGEST}")
    parent.suspend()
    (child,) = parent.fork()
    assert parent.state == "suspended"
    parent.wake()
    assert_marks(parent, "parent")
    parent.delete()

    # Nothing touches the payload until the end, so each capture must carry it along unread.
    mark(child, "child")
    child.suspend()
    child.wake()
    (grandchild,) = child.fork()
    child.delete()
    mark(grandchild, "grandchild")
    checkpoint = grandchild.checkpoint()
    grandchild.delete()

    heir = api.create(template=checkpoint)
    api.delete_snapshot(checkpoint)
    heir.suspend()
    heir.wake()
    assert_marks(heir, "parent", "child", "grandchild")
    assert heir.sh(DIGEST) == digest


@pytest.mark.smoke
def test_rollbacks_go_back_and_forth_between_checkpoints(api):
    sandbox = api.create()
    start_marks(sandbox, "one")
    first = sandbox.checkpoint()
    mark(sandbox, "two")
    second = sandbox.checkpoint()
    mark(sandbox, "lost")
    assert_marks(sandbox, "one", "two", "lost")

    sandbox.rollback(first)
    assert_marks(sandbox, "one")
    mark(sandbox, "branch")
    third = sandbox.checkpoint()
    sandbox.rollback(second)
    assert_marks(sandbox, "one", "two")
    sandbox.rollback(first)
    assert_marks(sandbox, "one")

    sandbox.suspend()
    sandbox.rollback(third, auto_restart=True)
    assert_marks(sandbox, "one", "branch")


def test_a_stopped_sandbox_boots_from_its_disk_and_then_suspends_like_any_other(server, api):
    sandbox = api.create()
    start_marks(sandbox, "unsynced")
    vmm = jail_of(server, sandbox).vmm
    sandbox.act("stop")
    assert not vmm.alive
    sandbox.act("start")
    assert_only_disk_marks(sandbox, "unsynced")

    sandbox.sh("rm marks")
    start_marks(sandbox, "booted")
    for _ in range(2):
        sandbox.suspend()
        sandbox.wake()
    (child,) = sandbox.fork()
    for member in (sandbox, child):
        assert_marks(member, "booted")
