"""Servers as they were released, built from the repository's history."""

import contextlib
import subprocess

from .contents import SMALL_SERVER
from .server import ROOT, Server
from .waiting import guard


def _run(*command, **options):
    done = subprocess.run(command, capture_output=True, timeout=guard(900), check=False, **options)
    assert done.returncode == 0, (command, done.stdout[-2000:], done.stderr[-2000:])
    return done.stdout


def _build(commit, folder):
    git = ("git", "-c", f"safe.directory={ROOT}", "-C", ROOT)
    known = subprocess.run([*git, "cat-file", "-e", f"{commit}^{{commit}}"], check=False)
    assert known.returncode == 0, f"the history lacks {commit}: git fetch --unshallow"
    folder.mkdir()
    _run("tar", "-x", "-C", folder, input=_run(*git, "archive", commit))
    build = folder / "build"
    _run("cmake", "-S", folder, "-B", build, "-G", "Ninja", f"-DLLHTTP_ROOT={ROOT}/build/llhttp")
    _run("ninja", "-C", build, "airlock")
    return build / "airlock"


@contextlib.contextmanager
def serving_release(commit):
    with contextlib.closing(Server(*SMALL_SERVER)) as server:
        server.program = _build(commit, server.folder / "release")
        server.start()
        yield server
