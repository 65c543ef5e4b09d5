"""`airlock cp`, against real sandboxes, and against a server whose sandbox sends anything."""

import contextlib
import gzip
import http.server
import io
import json
import os
import pty
import random
import shutil
import signal
import tarfile
import threading

import pytest
from test_cli import Cli, finish

from support import wait_until
from support.files import MIB, Files, archive
from support.shapes import UNUSED_UUID


@pytest.fixture
def cli(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Cli(server.state)


@pytest.fixture
def folder(sandbox):
    yield from Files(sandbox).scratch_folder()


def tree(root):
    def describe(path):
        if path.is_symlink():
            return os.readlink(path)
        return path.stat().st_mode & 0o7777, path.is_file() and path.read_bytes()

    return {str(path.relative_to(root)): describe(path) for path in root.rglob("*")}


def test_a_file_goes_both_ways(cli, sandbox, folder, tmp_path):
    data, name = random.randbytes(MIB + 1), "a+b %20:😀"
    (tmp_path / name).write_bytes(data)
    (tmp_path / name).chmod(0o750)
    assert cli.text("cp", f"./{name}", f"shared:{folder}") == ""
    cli.text("cp", "-u", "root", f"./{name}", f"{sandbox.id}:{folder}/other")
    found = [(e["name"], e["mode"], e["owner_uid"]) for e in Files(sandbox).entries(folder)]
    assert found == [(name, 0o750, 1000), ("other", 0o750, 0)]

    (tmp_path / "out").mkdir()
    (tmp_path / "out/old").touch(0o600)
    (tmp_path / "link").symlink_to("out/old")
    for destination in ("out", "out/new", "link", "/dev/null"):
        cli.text("cp", f"shared:{folder}/{name}", destination)
    assert tree(tmp_path / "out") == {
        name: (0o750, data),
        "new": (0o750, data),
        "old": (0o600, data),
    }


def test_a_folder_goes_both_ways(cli, sandbox, folder, tmp_path):
    source = tmp_path / "src"
    (source / "deep/empty").mkdir(parents=True)
    (source / "deep/かな").write_bytes(random.randbytes(300_000))
    (source / os.fsdecode(b"\xff\n")).touch(0o700)
    (source / "link").symlink_to("../elsewhere")
    wanted = tree(source)
    os.mkfifo(source / "pipe")
    assert b"left out src/pipe" in cli.run("cp", "src", f"shared:{folder}")[1]
    (source / "pipe").unlink()
    cli.text("cp", "src/", f"shared:{folder}/new")
    cli.text("cp", "src/deep/.", f"shared:{folder}")
    assert Files(sandbox).names(folder) == ["empty", "new", "src", "かな"]

    cli.text("cp", f"shared:{folder}/src", "copy")
    assert tree(tmp_path / "copy") == wanted
    cli.text("cp", f"shared:{folder}/new/", "copy")
    assert tree(tmp_path / "copy/new") == wanted
    cli.text("cp", f"shared:{folder}/new/.", "copy/deep/empty")
    assert tree(tmp_path / "copy/deep/empty") == wanted


def test_standard_streams(cli, folder):
    cli.text("cp", "-", f"shared:{folder}/f", data=b"\0bytes")
    cli.text("cp", "-", f"shared:{folder}/d/", data=archive(("g", b"from tar")))
    assert cli.text("cp", f"shared:{folder}/f", "-") == "\0bytes"
    with tarfile.open(fileobj=io.BytesIO(cli.run("cp", f"shared:{folder}", "-")[0])) as tar:
        assert tar.extractfile("./d/g").read() == b"from tar"


def test_mistakes_are_named(cli, sandbox, folder, tmp_path):
    (tmp_path / "file").write_bytes(bytes(8 * MIB))
    for arguments, status, words in (
        (("a", "b"), 2, "SANDBOX:PATH"),
        (("shared:a", "shared:b"), 2, "one local path"),
        (("file", "nobody:"), 1, "no such sandbox"),
        (("missing", "shared:"), 1, "missing: No such file"),
        (("file", "shared:/etc"), 1, "/etc/file: Permission denied"),
        (("file", "shared:/dev/full"), 1, "No space left"),
        (("file", f"shared:{folder}/d/"), 1, "has no folder"),
        ((".", "shared:/etc/passwd"), 1, "Not a directory"),
        (("shared:missing", "."), 1, "/home/user/missing: No such file"),
        (("shared:/etc/passwd", "d/"), 1, "there is no folder d/"),
        ((f"shared:{folder}", "file"), 1, "cannot copy a folder onto file"),
    ):
        assert words in cli.complaint("cp", *arguments, status=status)
    assert os.listdir() == ["file"] and Files(sandbox).names(folder) == []


def test_only_a_terminal_shows_progress(cli, folder, tmp_path):
    (tmp_path / "big\x1b[2J").write_bytes(bytes(2 * MIB))

    def shown(*options):
        screen, terminal = pty.openpty()
        with open(screen, "rb", 0) as output, open(terminal, "wb", 0) as stderr:
            arguments = ("cp", *options, "big\x1b[2J", f"shared:{folder}/f")
            with cli.start(*arguments, stderr=stderr, env={"TERM": "xterm"}) as process:
                assert process.wait() == 0
            stderr.write(b"end")
            seen = b""
            while not seen.endswith(b"end"):
                seen += output.read(4096)
            return seen.removesuffix(b"end")

    last = shown().split(b"\r\x1b[K")[-1]
    assert b"###] 100%    2.0 MiB" in last and last.endswith(b"/s\r\n") and b"\x1b" not in last
    assert shown("-q") == b""


def test_an_interrupt_leaves_the_old_file(cli, sandbox, folder, tmp_path):
    sandbox.sh(f"truncate -s 1T {folder}/endless")
    (tmp_path / "endless").write_bytes(b"old")
    for source in ("endless", "."):
        with cli.start("cp", f"shared:{folder}/{source}", ".") as process:
            wait_until(lambda: len(os.listdir()) == 2, "the copy to begin")
            process.send_signal(signal.SIGINT)
            finish(process, 128 + signal.SIGINT)
        assert tree(tmp_path) == {"endless": (0o644, b"old")}


@pytest.fixture
def copy_archive(tmp_path):
    """Runs `cp box:d out` against a mock that gives these members, or `raw`, as the folder."""
    answers = {}

    class Mock(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            box = {"id": f"sbx_{UNUSED_UUID}", "name": "box"}
            facts = {"data": [box], "entry": {"file_type": "directory", "name": "../victim"}}
            self.rfile.read(int(self.headers["Content-Length"] or 0))
            body = answers["tar"] if "/archive" in self.path else json.dumps(facts).encode()
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            with contextlib.suppress(ConnectionError):
                self.wfile.write(body)

        do_POST = do_GET

    def copy(*members, status, raw=None):
        answers["tar"] = raw or archive(*members)
        env = {"AIRLOCK_URL": f"http://127.0.0.1:{mock.server_port}", "AIRLOCK_TOKEN": "unused"}
        cli = Cli(tmp_path / "no-state")
        return cli.complaint("cp", "box:d", tmp_path / "out", env=env, status=status)

    with http.server.HTTPServer(("127.0.0.1", 0), Mock) as mock:
        threading.Thread(target=mock.serve_forever, args=(0.02,)).start()
        yield copy
        mock.shutdown()


def test_a_hostile_archive_changes_nothing_outside(copy_archive, tmp_path):
    victim, out = tmp_path / "victim", tmp_path / "out"
    victim.mkdir()
    out.mkdir()
    (victim / "f").write_bytes(b"safe")
    before = (victim.stat(), tree(victim))

    def link(name, target, kind=tarfile.SYMTYPE):
        return name, {"type": kind, "linkname": str(target)}

    for members, words in (
        ([("../../victim/f\x1b[2J", b"x")], '".."'),
        ([link("up", "../../victim"), ("up/f", b"x")], "leads out"),
        ([link("abs", victim), ("abs/new/f", b"x")], "leads out"),
        ([("abs", {"type": tarfile.DIRTYPE, "mode": 0o777})], "leads out"),
        ([link("hard", "abs/f", tarfile.LNKTYPE)], "leads out"),
        ([link("hard", "../../victim/f", tarfile.LNKTYPE)], '".."'),
        ([link("hard", victim / "f", tarfile.LNKTYPE)], "No such file"),
    ):
        complaint = copy_archive(*members, status=1)
        assert words in complaint and "\x1b" not in complaint

    warning = copy_archive(
        (".", {"type": tarfile.DIRTYPE, "mode": 0o777}),
        link("f", victim / "f"),
        ("f", {"data": b"mine", "mode": 0o6777, "uid": 7}),
        (str(victim / "f"), b"inside"),
        ("disk\x1b[2J", {"type": tarfile.BLKTYPE}),
        status=0,
    )
    assert "left out ./disk" in warning and "\x1b" not in warning
    inside = tree(out / "d")
    assert inside["f"] == (0o755, b"mine") and (out / "d/f").stat().st_uid == os.getuid()
    assert inside[str(victim / "f")[1:]] == (0o644, b"inside")
    assert sorted(os.listdir(out / "d")) == sorted(["abs", "f", "up", victim.parts[1]])
    assert (out / "d").stat().st_mode & 0o777 == 0o755

    shutil.rmtree(out / "d")
    (out / "d").symlink_to(victim)
    assert "cannot copy a folder onto" in copy_archive(("f", b"x"), status=1)
    assert (victim.stat().st_ctime_ns, tree(victim)) == (before[0].st_ctime_ns, before[1])
    assert (victim / "f").stat().st_nlink == 1


def test_a_hostile_archive_cannot_outgrow_what_was_sent(copy_archive, tmp_path):
    packed = gzip.compress(gzip.compress(archive(("f", bytes(MIB)))))
    assert "cannot read the tar archive" in copy_archive(raw=packed, status=1)

    sparse = {"GNU.sparse.major": "1", "GNU.sparse.minor": "0", "GNU.sparse.realsize": "1"}
    endless_map = b"999999999\n" + (b"0" * 63 + b"\n") * (10 * MIB // 64)
    member = ("f", {"data": endless_map, "pax_headers": sparse})
    assert "header in the archive is larger" in copy_archive(member, status=1)
    assert not (tmp_path / "out").exists()
