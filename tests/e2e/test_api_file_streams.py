"""Files and archives of any size, and transfers that are cut short."""

import contextlib
import hashlib
import http.client
import io
import random
import re
import tarfile
import time
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from support import wait_until
from support.envd import Envd
from support.files import MIB, Files, archive, assert_invalid
from support.shapes import assert_not_running

WORKERS = "/sys/fs/cgroup/files/cgroup.procs"


@pytest.fixture
def files(sandbox):
    return Files(sandbox)


@pytest.fixture
def folder(files):
    yield from files.scratch_folder()


@pytest.mark.core
def test_a_file_goes_up_and_comes_down(files, folder):
    for size in (0, 1, 64 << 10, MIB, 5 * MIB + 17):
        data = random.randbytes(size)
        answer = files.put(f"{folder}/d/f", data, parents="True", mode="750").expect(200)
        assert answer["bytes_written"] == answer["entry"]["size_bytes"] == size
        assert answer["entry"]["mode"] == 0o750
        got = files.get(f"{folder}/d/f")
        assert (got.status, got.headers["Content-Length"], got.body) == (200, str(size), data)
    assert files.sandbox.sh(f"md5sum <{folder}/d/f").startswith(hashlib.md5(data).hexdigest())
    assert got.headers["Content-Type"] == "application/octet-stream"
    assert got.headers["Content-Disposition"] == "attachment; filename*=UTF-8''f"
    head = files.get(f"{folder}/d/f", method="HEAD")
    assert (head.status, head.headers["Content-Length"], head.body) == (200, str(size), b"")
    files.put(f"{folder}/Cache-Control", b"").expect(200)
    headers = files.get(f"{folder}/Cache-Control").headers
    assert (headers["Cache-Control"], headers["X-Content-Type-Options"]) == ("no-store", "nosniff")


@pytest.mark.parametrize("size", [100, 100_000, 3 * MIB + 5])
def test_ranges(files, folder, size):
    """The sizes are sent from memory, from the page cache, and around it."""
    data = random.randbytes(size)
    files.write(f"{folder}/f", data)

    def get(wanted, **more):
        answer = files.get(f"{folder}/f", headers={"Range": wanted} | more)
        return answer.status, answer.headers["Content-Range"], answer.body

    last = size - 1
    assert get("bytes=0-0") == (206, f"bytes 0-0/{size}", data[:1])
    assert get("Bytes=7-") == get(f"bytes=7-{10**30}") == (206, f"bytes 7-{last}/{size}", data[7:])
    assert get("bytes=-1") == (206, f"bytes {last}-{last}/{size}", data[-1:])
    assert get(f"bytes=-{10**30}") == (206, f"bytes 0-{last}/{size}", data)
    assert get(f"bytes={size}-") == get("bytes=-0") == (416, f"bytes */{size}", b"")
    assert get("bytes=0-1,5-6") == get("bytes=0-1", **{"If-Range": '"x"'}) == (200, None, data)


def test_bad_transfers(files, folder):
    path = f"{folder}/f"
    assert files.get(path).details == files.get(path, "archive").details == {"resource": "path"}
    assert_invalid(files.get(""), "must have", "path")
    assert_invalid(files.get(folder), "is a directory")
    assert_invalid(files.put(path, b"", mode="4755"), "octal", "mode")
    assert_invalid(files.put(path, b"", parents="maybe"), "true or false", "parents")
    assert_invalid(files.put(path, b"x", headers={"Content-Range": "bytes 1-1/2"}), "whole file")
    files.put(path, b"x", headers={"Content-Encoding": "gzip"}).expect_error(415, "invalid_request")
    assert_invalid(files.put(path, b"no tar" * 200, "archive"), "cannot read the tar archive")
    assert files.names(folder) == []


@pytest.mark.core
def test_a_folder_travels_as_tar(files, folder):
    long_name = "d/" + "😀か" * 30
    sent = archive(
        ("d", {"type": tarfile.DIRTYPE, "mode": 0o550, "mtime": 1000}),
        (long_name, {"data": b"long", "mode": 0o4755, "mtime": 2000, "uid": 7}),
        ("/implied/big", bytes(MIB + 1)),
        ("hard", {"type": tarfile.LNKTYPE, "linkname": long_name}),
        ("link", {"type": tarfile.SYMTYPE, "linkname": "/etc/passwd"}),
        ("null", {"type": tarfile.CHRTYPE, "devmajor": 1, "devminor": 3}),
        mode="w:gz",
    )
    assert files.put(f"{folder}/new", sent, "archive").expect(200)["bytes_written"] == len(sent)
    got = files.get(f"{folder}/new/", "archive")
    assert got.headers["Content-Disposition"].endswith("''new.tar")
    assert got.headers["Content-Type"] == "application/x-tar"
    with tarfile.open(fileobj=io.BytesIO(got.body)) as tar:
        found = {member.name.removeprefix("./"): member for member in tar}
        assert list(found) == [".", "d", long_name, "hard", "implied", "implied/big", "link"]
        assert (found["d"].mode, found["d"].mtime) == (0o550, 1000)
        assert (found[long_name].mode, found[long_name].mtime) == (0o755, 2000)
        assert {member.uid for member in found.values()} == {1000}
        assert found["hard"].islnk() and tar.extractfile(found["hard"]).read() == b"long"
        assert tar.extractfile(found["implied/big"]).read() == bytes(MIB + 1)
        assert found["link"].linkname == "/etc/passwd"
    with tarfile.open(fileobj=io.BytesIO(files.get(f"{folder}/new/hard", "archive").body)) as tar:
        assert tar.getnames() == ["hard"]


def test_an_archive_that_fails_never_looks_complete(files, folder):
    files.sandbox.sh("echo a >a; echo b >b; chmod 0 b", cwd=folder)
    with pytest.raises(http.client.IncompleteRead):
        files.get(folder, "archive")
    cut = archive(("a", bytes(5000)))[:3000]
    assert_invalid(files.put(folder, cut, "archive"), "Truncated")
    assert (files.names(folder), files.read(f"{folder}/a")) == (["a", "b"], b"a\n")


@pytest.mark.parametrize("kind", ["content", "archive"])
def test_an_upload_that_is_dropped_leaves_the_old_file(files, folder, kind):
    files.write(f"{folder}/f", b"old")
    with files.uploading(folder if kind == "archive" else f"{folder}/f", kind) as upload:
        upload.send(archive(("f", bytes(3 * MIB)))[: 2 * MIB])
        files.await_draft(folder)
        assert files.read(f"{folder}/f") == b"old"
    files.await_only(folder, "f")
    assert files.read(f"{folder}/f") == b"old"


def test_an_archive_that_is_cut_short_and_sent_again_gives_folders_their_modes(files, folder):
    sent = archive(("d", {"type": tarfile.DIRTYPE, "mode": 0o751}), ("d/f", bytes(3 * MIB)))
    with files.uploading(folder, "archive") as upload:
        upload.send(sent[: 2 * MIB])
        wait_until(lambda: files.names(folder) == ["d"], "the folder")
        files.sandbox.sh("echo 1 >/sys/fs/cgroup/files/cgroup.kill", user="root")
    files.put(folder, sent, "archive").expect(200)
    assert files.stat(f"{folder}/d")["mode"] == 0o751


def test_a_worker_that_is_killed_leaves_nothing(files, folder):
    with files.uploading(f"{folder}/f") as upload:
        upload.send(bytes(2 * MIB))
        files.await_draft(folder)
        assert files.sandbox.exec("sh", "-c", f"kill -9 $(cat {WORKERS})").exit_code != 0
        files.sandbox.sh("echo 1 >/sys/fs/cgroup/files/cgroup.kill", user="root")
        upload.finish().expect_error(503, "service_unavailable")
    files.await_only(folder)


def test_a_download_that_is_dropped_or_shrinks_ends(files, folder):
    files.sandbox.sh(f"truncate -s 100G {folder}/f")
    with files.downloading(f"{folder}/f") as response:
        assert response.read(MIB) == bytes(MIB)
    wait_until(lambda: not files.sandbox.sh(f"cat {WORKERS}"), "the worker to end")
    with files.downloading(f"{folder}/f") as response:
        files.sandbox.sh(f": >{folder}/f")
        while response.read(MIB):
            pass
        assert response.length > 0


@pytest.mark.parametrize(
    ("leave", "state", "back"),
    [
        ("suspend", "suspended", "wake"),
        pytest.param("stop", "stopped", "start", marks=pytest.mark.slow),
    ],
)
def test_leaving_in_mid_upload_keeps_the_old_file(new_sandbox, leave, state, back):
    sandbox = new_sandbox()
    files = Files(sandbox)
    files.write("d/f", b"old", parents=True)
    with files.uploading("d/f") as upload:
        upload.send(bytes(2 * MIB))
        files.await_draft("d")
        sandbox.act(leave)
        assert_not_running(upload.finish(), sandbox, state, back)
    sandbox.act(back)
    files.await_only("d", "f")
    assert files.read("d/f") == b"old"


def test_an_upload_outlives_a_pause_and_a_fork(sweep, new_sandbox):
    sandbox = new_sandbox()
    files, data = Files(sandbox), random.randbytes(3 * MIB)
    with files.uploading("d/f", parents=1) as upload:
        upload.send(data[:-MIB])
        wait_until(lambda: files.call("stat", path="d").status == 200, "the folder")
        files.await_draft("d")
        sandbox.pause()
        sandbox.wake()
        [child] = sandbox.fork()
        upload.send(data[-MIB:])
        upload.finish().expect(200)
    assert files.read("d/f") == data
    Files(child).await_only("d")


def test_a_download_outlives_a_pause_and_a_fork(sweep, new_sandbox):
    sandbox = new_sandbox()
    sandbox.sh("truncate -s 48M f; printf end >>f")
    with Files(sandbox).downloading("f") as response:
        start = response.read(MIB)
        sandbox.pause()
        sandbox.wake()
        sandbox.fork()
        assert sandbox.sh(f"cat {WORKERS}"), "it must still be under way"
        assert start + response.read() == bytes(48 * MIB) + b"end"


def private_kib(status):
    return int(re.search(r"RssAnon:\s+(\d+)", status)[1])


@pytest.mark.slow
def test_a_gibibyte_passes_a_small_guest_in_flat_memory(new_server, monkeypatch):
    # The sanitizer's quarantine of freed memory would pass for growth.
    monkeypatch.setenv("ASAN_OPTIONS", "quarantine_size_mb=1")
    server = new_server("--pool", 0, "--min-memory", 256)
    sandbox = server.api.create(resources={"memory_mib": 256})
    files, block = Files(sandbox), random.randbytes(MIB)
    samples = []

    def sample(mib):
        if mib in (64, 960):
            script = f"for p in 1 $(cat {WORKERS}); do grep RssAnon /proc/$p/status; done"
            agent = [private_kib(line) for line in sandbox.sh(script).splitlines()]
            host = private_kib(Path(f"/proc/{server.process.pid}/status").read_text())
            assert len(agent) == 2
            samples.append((host, sum(agent)))

    sent, received = hashlib.sha256(), hashlib.sha256()
    with files.uploading("big") as upload:
        for mib in range(1024):
            piece = mib.to_bytes(4) + block[4:]
            sent.update(piece)
            upload.send(piece)
            sample(mib)
        assert upload.finish().expect(200)["bytes_written"] == 1024 * MIB
    with files.downloading("big") as response:
        for mib in range(1024):
            received.update(response.read(MIB))
            sample(mib)
    assert received.digest() == sent.digest()
    for early, late in (samples[:2], samples[2:]):
        assert late[0] - early[0] < 8192 and late[1] - early[1] < 1024, samples


@pytest.mark.slow
def test_no_deadline_ends_an_archive_that_is_being_unpacked(new_sandbox):
    """All of it has arrived at once. The worker then runs in short turns, for over a minute."""
    sandbox = new_sandbox()
    files = Files(sandbox)
    sent = archive(*((f"d/{number % 10}", b"") for number in range(10_000)), mode="w:gz")
    throttle = f"""
        read worker <{WORKERS}; kill -STOP $worker; echo ready
        for turn in $(seq 14); do sleep 5; kill -CONT $worker; sleep 0.01; kill -STOP $worker; done
        kill -CONT $worker"""
    with files.uploading("out", "archive") as upload:
        wait_until(lambda: sandbox.sh("find . -name out"), "the upload to begin")
        with sandbox.command("sh", "-c", throttle, user="root").attach() as stream:
            stream.until_output(b"ready")
        upload.send(sent)
        upload.connection.sock.settimeout(600)
        upload.finish().expect(200)
    assert len(files.names("out/d")) == 10


@pytest.mark.slow
def test_no_deadline_ends_an_upload_that_moves(files, folder):
    with files.uploading(f"{folder}/f") as upload:
        for _ in range(92):
            upload.send(b"x" * 1000)
            time.sleep(1)
        upload.finish().expect(200)
    assert files.read(f"{folder}/f") == b"x" * 92000


@pytest.mark.slow
def test_no_deadline_ends_an_upload_to_envd_that_moves(api, sweep):
    def pieces():
        for _ in range(92):
            yield b"x" * 10_000
            time.sleep(1)

    envd = Envd.create(api)
    with contextlib.closing(api.connect(urlsplit(api.data_url).netloc)) as connection:
        connection.request("POST", "/files?path=f", pieces(), envd.headers({}))
        assert connection.getresponse().status == 200
    assert envd.read("f").body == b"x" * 920_000
