"""The guest's kernel agrees with e2fsck about the rarer parts of a template's ext4."""

import contextlib
import hashlib
import struct

import pytest

from support import Server
from support.images import Layer, Layout, busybox_layer, start_import

pytestmark = pytest.mark.slow

# Enough blocks of names for an index with two levels. Bytes above 127 hash by their sign.
NAMES = [f"é{number:0240}" for number in range(9000)]
# Enough parts for a map with two levels.
PARTS = b"".join(b"%4096d" % number + bytes(4096) for number in range(1500))
NO_ID = 0xFFFFFFFF
# The owner, user 1000, the group, the mask and others.
ACL_ENTRIES = [(1, 6, NO_ID), (2, 4, 1000), (4, 0, NO_ID), (16, 4, NO_ID), (32, 0, NO_ID)]
ACL = struct.pack("<I", 2) + b"".join(struct.pack("<HHI", *entry) for entry in ACL_ENTRIES)


@pytest.fixture(scope="module")
def box(tmp_path_factory):
    layer = Layer().file("parts", PARTS).symlink("long", "./" * 2000 + "shared")
    layer.file("private", "no", mode=0o640)
    # The long attribute pushes the ACL out of the inode.
    xattrs = {"system.posix_acl_access": ACL, "security.long": b"x" * 60, "user.long": b"y" * 999}
    layer.file("shared", "yes", mode=0o640, xattrs=xattrs)
    for name in NAMES:
        layer.file(f"many/{name}")
    layout = Layout(tmp_path_factory.mktemp("images"))
    archive = layout.image("rare", busybox_layer(), layer, user="user").archive()
    with contextlib.closing(Server("--pool", 0)) as server:
        server.start()
        start_import(server, "rare", archive).succeed()
        yield server.api.create(template="rare")


def test_every_name_of_a_big_folder_is_found(box):
    assert int(box.sh("find /many -type f -size 0 | wc -l")) == len(NAMES)
    assert "EXT4-fs" not in box.sh("dmesg | grep -i 'error\\|warning' || true", user="root")


def test_a_file_with_many_holes_has_its_contents(box):
    assert box.sh("sha256sum </parts").split()[0] == hashlib.sha256(PARTS).hexdigest()


def test_an_acl_grants_access_through_a_long_link(box):
    assert box.sh("cat /long; ! cat /private 2>/dev/null") == "yes"
