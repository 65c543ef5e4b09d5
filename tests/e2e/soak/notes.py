"""What wardens and gateways write to standard error, which would go with their machines."""

import collections
import contextlib
import glob
import os
import threading

from support.server import SANITIZER_REPORT

POLL_SECONDS = 0.1


class Notes:
    def __init__(self, server):
        self._folder = server.state / "data" / "machines"
        self._files = {}
        self._texts = collections.defaultdict(bytes)
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._follow)
        self._thread.start()

    def _follow(self):
        while not self._closing.wait(POLL_SECONDS):
            self._collect()
        self._collect()

    def _collect(self):
        for name in ("exit", "gateway.log"):
            for path in set(glob.glob(f"{self._folder}/*/{name}")) - set(self._files):
                with contextlib.suppress(FileNotFoundError):
                    self._files[path] = os.open(path, os.O_RDONLY)
        for path, fd in list(self._files.items()):
            status = os.fstat(fd)
            # The longest, as a gateway's successor empties the file.
            if status.st_size > len(self._texts.get(path, b"")):
                self._texts[path] = max(self._texts[path], os.pread(fd, status.st_size, 0), key=len)
            if not status.st_nlink:
                os.close(self._files.pop(path))

    def close(self):
        """Fails on a sanitizer's report."""
        self._closing.set()
        self._thread.join()
        for fd in self._files.values():
            os.close(fd)
        for path, data in self._texts.items():
            if SANITIZER_REPORT.search(text := data.decode(errors="replace")):
                raise AssertionError(f"{path}:\n{text}")
