"""
Spares a new server the stock template's boot, which takes seconds under emulation: it begins with
an earlier server's root certificate, and so can use that one's bases.
"""

import atexit
import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

AUTHORITY = "authority.json"
USUAL_SHAPES = {(1, 512, 10240), (1, 256, 10240)}


def _share(base, bases):
    """Nothing writes to a base's memory, so that is a link."""
    files = [path for path in base.iterdir() if path.name != "memory"]
    copy = _make_folder_like(base, bases / base.name)
    subprocess.run(["cp", "--archive", *files, copy], check=True)
    os.link(base / "memory", copy / "memory")


def _make_folder_like(model, folder):
    status = model.stat()
    folder.mkdir(status.st_mode & 0o777)
    os.chown(folder, status.st_uid, status.st_gid)
    return folder


def _begin_like(model, data):
    _make_folder_like(model, data)
    _make_folder_like(model / "bases", data / "bases")
    subprocess.run(["cp", "--archive", model / AUTHORITY, data], check=True)


def _is_usual(base, data):
    try:
        manifest = json.loads((base / "manifest.json").read_text())
        owner = (data / "blobs" / manifest["rootfs"]).stat().st_uid
    except FileNotFoundError:  # a running server has just removed it
        return False
    is_stock = owner == 0 and "startup" not in manifest
    shape = manifest["vcpus"], manifest["memory_mib"], manifest["disk_mib"]
    return is_stock and shape in USUAL_SHAPES


class Shelf:
    def __init__(self):
        self._data = None
        self._lenders = set()

    def furnish(self, state):
        """Makes a new state folder, if there is anything to put in it."""
        for lender in self._lenders:
            self._take_from(lender / "data")
        self._lenders.add(state)
        if self._data:
            state.mkdir(0o755)
            (state / "jails").mkdir(0o700)
            _begin_like(self._data, state / "data")
            for base in (self._data / "bases").iterdir():
                _share(base, state / "data" / "bases")

    def retire(self, state):
        if state in self._lenders:
            self._lenders.remove(state)
            self._take_from(state / "data")

    def _take_from(self, data):
        if not ((data / AUTHORITY).exists() and (data / "bases").exists()):
            return
        if not self._data:
            folder = tempfile.mkdtemp(prefix="airlock-test-", dir="/var/tmp")
            atexit.register(shutil.rmtree, folder)
            self._data = Path(folder) / "data"
            _begin_like(data, self._data)
        if (data / AUTHORITY).read_bytes() == (self._data / AUTHORITY).read_bytes():
            for base in (data / "bases").iterdir():
                if not (self._data / "bases" / base.name).exists() and _is_usual(base, data):
                    _share(base, self._data / "bases")


SHELF = Shelf()
