"""Another kernel or stock template for a test's servers, by way of a copy of the host's cache."""

import contextlib
import os
import shutil
import tempfile
from pathlib import Path


def link_or_copy(source, target):
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)


@contextlib.contextmanager
def other_cache(monkeypatch):
    """A copy of the host's cache for later servers. Its files are shared: replace, never edit."""
    with tempfile.TemporaryDirectory(prefix="airlock-test-", dir="/var/tmp") as folder:
        cache = Path(folder) / "cache"
        original = os.environ.get("AIRLOCK_CACHE") or "/var/cache/airlock"
        skipped = shutil.ignore_patterns("lock", "lib")
        shutil.copytree(original, cache, copy_function=link_or_copy, ignore=skipped)
        monkeypatch.setenv("AIRLOCK_CACHE", str(cache))
        yield cache


def newest(cache, part):
    return max(cache.glob(f"{part}-*[0-9]"))


def replace(path, contents):
    path.unlink()
    path.write_bytes(contents)
    path.chmod(0o444)
