"""Mounts a FUSE filesystem on argv[1], with one file, `greeting`, and serves it from a child."""

import ctypes
import errno
import os
import stat
import struct
import sys

CONTENTS = b"served by FUSE\n"
ROOT, FILE = 1, 2
LOOKUP, FORGET, GETATTR, OPEN, READ, INIT, BATCH_FORGET = 1, 2, 3, 14, 15, 26, 42
REQUEST_HEAD = struct.Struct("<IIQQ16x")
DIRECT_IO = 1


def attributes(node):
    mode, size = (
        (stat.S_IFDIR | 0o755, 0) if node == ROOT else (stat.S_IFREG | 0o444, len(CONTENTS))
    )
    return struct.pack("<QQ44xII20x", node, size, mode, 1)


def answer(opcode, node, body):
    """The bytes of the reply, or an errno."""
    if opcode == INIT:
        return struct.pack("<II12xI40x", 7, 31, 4096)
    if opcode == LOOKUP:
        found = body == b"greeting\0"
        return struct.pack("<Q32x", FILE) + attributes(FILE) if found else errno.ENOENT
    if opcode == GETATTR:
        return bytes(16) + attributes(node)
    if opcode == OPEN:
        return struct.pack("<8xI4x", DIRECT_IO)
    if opcode == READ:
        offset, size = struct.unpack_from("<8xQI", body)
        return CONTENTS[offset : offset + size]
    return errno.ENOSYS


def serve(device):
    while True:
        request = os.read(device, 1 << 17)
        _, opcode, unique, node = REQUEST_HEAD.unpack_from(request)
        if opcode not in (FORGET, BATCH_FORGET):
            reply = answer(opcode, node, request[REQUEST_HEAD.size :])
            error, body = (-reply, b"") if isinstance(reply, int) else (0, reply)
            os.write(device, struct.pack("<IiQ", 16 + len(body), error, unique) + body)


device = os.open("/dev/fuse", os.O_RDWR)
options = f"fd={device},rootmode=40000,user_id=0,group_id=0".encode()
if ctypes.CDLL(None, use_errno=True).mount(b"test", sys.argv[1].encode(), b"fuse", 0, options):
    sys.exit(f"mount: {os.strerror(ctypes.get_errno())}")
if os.fork() == 0:
    serve(device)
