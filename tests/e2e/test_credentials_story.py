"""A coding task from start to end with the CLI alone, and a search for what it left behind."""

import base64
import errno
import os
from urllib.parse import quote

import pytest
import zstandard

from support import Sandbox
from support.jails import jail_of
from support.lab import new_secret_value
from support.lab_http import Reply
from support.lab_sites import GREETING, REPOSITORY, SIBLING

BLOCK_SIZE = 8 << 20
OVERLAP = 256


def forms(value):
    """A value's random start, which no escaping changes; and its base64, at each offset."""
    start = value.partition("/")[0].encode()
    return [start, *(base64.b64encode(b"x" * shift + start)[4:-4] for shift in range(3))]


def blocks_of(path):
    """A file's contents, less its holes. A snapshot is decompressed."""
    with path.open("rb", buffering=0) as file:
        if file.read(4) == zstandard.FRAME_HEADER:
            file.seek(0)
            yield from zstandard.ZstdDecompressor().read_to_iter(file, write_size=BLOCK_SIZE)
            return
        at = 0
        while True:
            try:
                file.seek(at, os.SEEK_DATA)
            except OSError as error:
                if error.errno == errno.ENXIO:
                    return
                raise
            yield file.read(BLOCK_SIZE)
            at = file.tell()


def search(paths, values):
    """For each value, the files that hold it in any form."""
    found = {value: set() for value in values}
    for path in paths:
        window = b""
        for block in blocks_of(path):
            window = window[-OVERLAP:] + block
            for value in values:
                if any(form in window for form in forms(value)):
                    found[value].add(path)
    return found


@pytest.mark.parametrize("mib", [2, pytest.param(50, marks=pytest.mark.slow)])
def test_clone_install_and_push_with_a_token_for_one_repository(lab, world, mib):
    token = world.git.token = new_secret_value()
    name = f"GIT_TOKEN_{mib}"
    lab.cli("secret", "set", name, "--host", "git.test", data=f"{token}\n")
    box = lab.cli("create", "--secret", f"{name}@git.test/{REPOSITORY}").strip()

    def sh(script, status=0):
        return lab.cli("exec", box, "sh", "-ec", f"exec 2>&1; {script}", status=status, seconds=600)

    assert sh(f"git clone -q https://git.test/{REPOSITORY}.git; cat app/README") == REPOSITORY

    assert "airlock net allow" in sh("curl -sS https://pip.test/simple/")
    lab.cli("net", "allow", box, "pip.test")
    sh("pip install -q --index-url https://pip.test/simple greeter")
    assert sh("python3 -c 'import greeter; print(greeter.GREETING)'").strip() == GREETING

    commit = sh(f"""
cd app; git config core.compression 0; head -c {mib}M /dev/urandom >weights; git add weights
git -c user.name=Agent -c user.email=agent@example.com commit -qm 'Add weights'
git push -q; git rev-parse HEAD
""")
    assert world.git.git(REPOSITORY, "rev-parse", "main") == commit.strip()
    assert max(len(request.body) for request in world.requests) > mib << 20
    world.git.git(REPOSITORY, "update-ref", "refs/heads/main", "main~")

    sh(f"git clone https://git.test/{SIBLING}.git", status=128)
    sh(f"git -C app push https://git.test/{SIBLING}.git main", status=128)
    given = {request.path for request in world.requests if request.header("authorization")}
    assert {path.partition(".git/")[0] for path in given} == {f"/{REPOSITORY}"}

    lab.cli("rm", box)
    assert name in lab.cli("secret", "ls")
    lab.cli("secret", "rm", name)


def test_no_secret_is_in_a_suspended_guest_the_database_or_the_logs(lab, world):
    old, new, in_memory, on_disk, in_record, in_log = (new_secret_value() for _ in range(6))
    lab.cli("secret", "set", "SEARCHED", data=old)
    options = ("--secret", "SEARCHED@git.test", "--secret", "SEARCHED@api.test")
    box = Sandbox(lab.api, lab.cli("create", *options, "--label", f"note={in_record}").strip())

    def echo(request):
        seen = request.header("authorization")
        return Reply(f"{seen} {old} {world.git.token}".encode(), headers={"x-seen": seen})

    world.routes["/echo"] = echo
    for token in (old, new):
        world.git.token = token
        lab.cli("secret", "set", "SEARCHED", data=token)
        box.sh(f"""
cd $(mktemp -d -p ~) && git clone -q https://git.test/{REPOSITORY}.git && env >variables &&
curl -sSfi https://api.test/echo https://git.test/echo | tee echoed >/dev/shm/echoed
""")
        assert f"Bearer {token}" in [request.header("authorization") for request in world.requests]

    # The controls: each place is given a value that the search must find there.
    world.routes["/memory"] = Reply(in_memory.encode())
    world.routes["/disk"] = Reply(base64.b64encode(f"user:{on_disk}".encode()))
    box.sh(f"""
curl -sSf http://api.test/memory -o /dev/shm/planted http://api.test/disk -o ~/planted \
    http://api.test/{quote(in_log, safe="")}
""")
    box.suspend()

    machine = jail_of(lab.server, box).folder
    files = {path for path in lab.server.folder.rglob("*") if path.is_file()}
    # Not the images, which are older than the secret, nor the other sandboxes' files.
    files = {path for path in files if "blobs" not in path.parts and "bases" not in path.parts}
    files = {path for path in files if "machines" not in path.parts or machine in path.parents}
    assert {lab.server.log_path, machine / "memory"} <= files
    found = search(files, [old, new, in_memory, on_disk, in_record, in_log])
    assert found[old] == found[new] == set()
    assert machine / "snapshot" in found[in_memory]
    assert machine / "disk" in found[on_disk]
    assert machine / "decisions" in found[in_log]
    assert any(path.name.startswith("airlock.db") for path in found[in_record])
