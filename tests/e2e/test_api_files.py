"""The file routes that speak JSON."""

import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import new_key
from support.files import MIB, Files, assert_invalid, encoded
from support.shapes import UNUSED_UUID, assert_not_running, seconds

OK = {"ok": True}


@pytest.fixture
def files(sandbox):
    return Files(sandbox)


@pytest.fixture
def folder(files):
    yield from files.scratch_folder()


@pytest.mark.core
def test_names_and_bytes_come_back_unchanged(files, folder):
    names = ["😀", "かな", "a b", "%20", "a+b", 'say "hi"', "it's", "back\\slash", "-n", "$HOME"]
    for name in names:
        files.write(f"{folder}/{name}", name.encode() + bytes(range(256)))
    assert files.names(folder) == sorted(names, key=str.encode)
    for name in names:
        assert files.read(f"{folder}/{name}") == name.encode() + bytes(range(256))
        assert files.get(f"{folder}/{name}").body == name.encode() + bytes(range(256))
    assert set(files.sandbox.sh(f"ls {folder}").splitlines()) == set(names)


def test_the_user_owns_the_folders_that_a_write_makes(files):
    missing = files.try_write("a/b/c.txt", b"x")
    missing.expect_error(404, "not_found")
    assert missing.details == {"resource": "path"}
    files.write("a/b/c.txt", b"x", parents=True)
    assert files.stat("~/a/./b/../b//c.txt")["path"] == "/home/user/a/b/c.txt"
    owners = files.sandbox.sh("stat -c '%U:%G %a' a a/b a/b/c.txt && rm -r a").splitlines()
    assert owners == ["user:user 755", "user:user 755", "user:user 644"]


def test_stat_and_list_describe_every_kind(files, folder):
    files.sandbox.sh(
        "mkdir -p d/e; printf abc >d/e/f; touch -d 2001-02-03T04:05:06.7Z d/e/f; ln d/e/f hard;"
        r"ln -s d link; ln -s nowhere dangling; mkfifo pipe; touch $(printf 'z\377')",
        cwd=folder,
    )
    assert files.stat(f"{folder}/d/e/f") == {
        "path": f"{folder}/d/e/f",
        "name": "f",
        "file_type": "file",
        "size_bytes": 3,
        "mode": 0o644,
        "owner_uid": 1000,
        "owner_gid": 1000,
        "link_count": 2,
        "modified_at": "2001-02-03T04:05:06.700Z",
        "symlink_target": None,
    }
    listed = files.entries(f"{folder}/", depth=2)
    assert [(entry["name"], entry["file_type"], entry["symlink_target"]) for entry in listed] == [
        ("d", "directory", None),
        ("e", "directory", None),
        ("dangling", "symlink", "nowhere"),
        ("hard", "file", None),
        ("link", "symlink", "d"),
        ("pipe", "other", None),
        ("z\ufffd", "file", None),
    ]
    assert abs(seconds(listed[0]["modified_at"]) - time.time()) < 3600
    assert files.stat(f"{folder}/link")["target_file_type"] == "directory"
    assert files.names(f"{folder}/link", depth=2**40) == ["e", "f"]
    assert files.stat("/")["name"] == "/"
    assert_invalid(files.call("list", path=f"{folder}/hard"), "Not a directory")
    assert files.call("stat", path=f"{folder}/hard/below").details == {"resource": "path"}


@pytest.mark.slow
def test_a_list_ends_at_ten_thousand(files, folder):
    files.sandbox.sh("seq 10000 | xargs touch", cwd=folder)
    assert len(files.entries(folder)) == 10000
    files.write(f"{folder}/more", b"")
    assert_invalid(files.call("list", path=folder), "more than 10000")


def test_read_gives_the_part_asked_for(files, folder):
    for size in (0, 10, 300_000):
        data = random.randbytes(size)
        files.write(f"{folder}/f", data)
        for offset, length in ((0, 16 * MIB), (3, 4), (max(size - 2, 0), 9), (2**62, 1)):
            assert files.read(f"{folder}/f", length, offset=offset) == data[offset:][:length]
    assert_invalid(files.call("read", path=folder, length=1), "is a directory")


def test_pseudo_files_devices_and_pipes_answer_at_once(files, folder):
    assert files.read("/proc/sys/kernel/ostype") == b"Linux\n"
    assert files.read("/sys/class/net/lo/mtu") == b"65536\n"
    assert len(files.read("/proc/kallsyms", 100_000, offset=5)) == 100_000
    assert files.read("/dev/zero", 5) == bytes(5)
    assert_invalid(files.get("/dev/zero"), "is a device")
    files.write("/dev/null", b"gone")
    assert files.stat("/dev/null")["file_type"] == "other"
    files.write("/proc/sys/kernel/domainname", b"example.test", user="root")
    assert files.read("/proc/sys/kernel/domainname") == b"example.test\n"
    files.sandbox.sh(f"mkfifo {folder}/pipe")
    assert_invalid(files.call("read", path=f"{folder}/pipe", length=1), "is a pipe")
    assert_invalid(files.try_write(f"{folder}/pipe", b"x"), "nothing reads")


def test_a_write_keeps_mode_owner_and_links(files, folder):
    files.sandbox.sh(
        "touch script shared; chown 7:8 script; chmod 751 script; chmod 666 shared;"
        "ln -s script link; ln -s later dangling; ln -s loop loop; ln script before",
        cwd=folder,
        user="root",
    )
    files.write(f"{folder}/link", b"1", user="root")
    files.write(f"{folder}/shared", b"22")
    files.write(f"{folder}/dangling", b"333")
    assert_invalid(files.try_write(f"{folder}/loop", b""), "symbolic links")
    keys = ("file_type", "size_bytes", "mode", "owner_uid", "owner_gid")
    found = {entry["name"]: tuple(entry[key] for key in keys) for entry in files.entries(folder)}
    assert found["script"] == ("file", 1, 0o751, 7, 8)
    assert found["before"] == ("file", 0, 0o751, 7, 8)
    assert found["shared"] == ("file", 2, 0o666, 0, 0)
    assert found["later"] == ("file", 3, 0o644, 1000, 1000)
    assert found["link"][0] == found["dangling"][0] == "symlink"
    assert len(found) == 7


def test_a_file_that_cannot_be_renamed_over_is_written_in_place(files, folder):
    files.sandbox.sh(
        "mkdir closed; mkdir -m 1777 sticky; for f in closed/f sticky/f source mounted; do"
        " echo something long >$f; chmod 666 $f; done; mount --bind source mounted",
        cwd=folder,
        user="root",
    )
    try:
        for name in ("closed/f", "sticky/f", "mounted"):
            files.write(f"{folder}/{name}", b"short")
            assert files.read(f"{folder}/{name}") == b"short"
    finally:
        files.sandbox.sh(f"umount {folder}/mounted", user="root")
    assert files.read(f"{folder}/source") == b"short"
    assert files.names(folder, depth=2) == ["closed", "f", "mounted", "source", "sticky", "f"]


def test_a_request_has_its_users_rights(files, folder):
    files.write(f"{folder}/roots", b"kept", user="root")
    for answer in (
        files.try_write(f"{folder}/roots", b"lost"),
        files.try_write("/etc/new", b""),
        files.call("read", path="/etc/shadow", length=1),
        files.call("list", path="/root"),
        files.call("mkdir", path="/etc/a/b"),
        files.call("remove", path="/etc/passwd"),
        files.call("rename", old_path="/etc/passwd", new_path=f"{folder}/passwd"),
    ):
        assert "Permission denied" in answer.expect_error(403, "forbidden")["message"]
    assert files.read(f"{folder}/roots") == b"kept"
    assert files.stat(".", user="root")["path"] == "/root"
    assert files.stat(".", user="")["path"] == "/home/user"
    assert_invalid(files.call("stat", path=".", user="nobody-here"), "no user", "user")


@pytest.mark.core
def test_mkdir_remove_and_rename(files, folder):
    files.call("mkdir", path=f"{folder}/a/b", parents=False).expect_error(404, "not_found")
    for _ in range(2):
        assert files.call("mkdir", path=f"{folder}/a/b/").expect(200) == OK
    files.write(f"{folder}/a/b/f", b"f")
    assert_invalid(files.call("mkdir", path=f"{folder}/a/b/f"), "not a folder")
    assert_invalid(files.try_write(f"{folder}/a", b""), "is a directory")
    assert_invalid(files.try_write(f"{folder}/new/", b""), "names a directory")

    def rename(old, new):
        return files.call("rename", old_path=f"{folder}/{old}", new_path=f"{folder}/{new}")

    assert rename("a", "c").expect(200) == OK
    assert rename("a", "d").details == rename("c", "x/y").details == {"resource": "path"}
    assert_invalid(rename("c", "../../dev/shm/c"), "different filesystems")

    files.sandbox.sh(f"ln -s c {folder}/link")
    files.call("remove", path=f"{folder}/link/", recursive=True).expect(200)
    assert files.names(folder, depth=3) == ["c", "b", "f"]
    files.call("remove", path=f"{folder}/c").expect_error(409, "conflict")
    for _ in range(2):
        assert files.call("remove", path=f"{folder}/c", recursive=True).expect(200) == OK
    assert files.names(folder) == []
    assert_invalid(files.call("remove", path="/tmp/.."), "root folder")


@pytest.mark.core
def test_a_batch_writes_in_order(files, folder):
    def batch(*entries, **fields):
        return files.call(
            "write_batch",
            entries=[
                {"path": f"{folder}/{name}", "data_base64": encoded(data), "append": append}
                for name, data, append in entries
            ],
            **fields,
        )

    made = batch(("d/a", b"1", False), ("d/b", b"", False), parents=True)
    assert made.expect(200) == {"files_written": 2}
    batch(("d/a", b"2", True), ("d/b", b"x", False), ("d/a", b"3", True)).expect(200)
    assert (files.read(f"{folder}/d/a"), files.read(f"{folder}/d/b")) == (b"123", b"x")
    broken = batch(("first", b"", False), ("missing/f", b"", False), ("third", b"", False))
    assert "missing/f" in broken.expect_error(404, "not_found")["message"]
    assert_invalid(batch(("a", b"", True), parents=True), "appends", "parents")
    assert_invalid(batch(*[("a", b"", False)] * 257), "at most 256", "entries")
    assert_invalid(batch(("a", bytes(3 * MIB), False)), "at most 3145728", "entries")
    assert files.names(folder) == ["d", "first"]


@pytest.mark.slow
def test_a_write_takes_16_mib_and_no_more(files, folder):
    data = random.randbytes(16 * MIB)
    files.write(f"{folder}/f", data)
    assert_invalid(files.try_write(f"{folder}/f", data + b"!"), "at most", "data_base64")
    assert files.read(f"{folder}/f") == data


@pytest.mark.core
def test_a_key_makes_a_request_happen_once(files, folder):
    key, log = new_key(), f"{folder}/log"
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda _: files.write(log, b"once", append=True, key=key), range(6)))
    assert files.read(log) == b"once"
    files.try_write(log, b"else", append=True, key=key).expect_error(409, "idempotency_conflict")
    for _ in range(2):
        files.call("rename", old_path=log, new_path=f"{log}.1", key=key).expect(200)
        files.call("mkdir", path=f"{folder}/d", key=key).expect(200)
        assert files.names(folder) == ["d", "log.1"]
        files.call("remove", path=f"{folder}/d", key=key).expect(200)
        assert files.names(folder) == ["log.1"]
    files.call("mkdir", path=f"{folder}/e", key=key).expect_error(409, "idempotency_conflict")
    assert_invalid(files.try_write(log, b"", key=None), "Idempotency-Key")


def test_a_failed_request_runs_again_under_its_key(files, folder):
    key = new_key()
    files.try_write(f"{folder}/d/f", b"x", key=key).expect_error(404, "not_found")
    files.call("mkdir", path=f"{folder}/d").expect(200)
    files.write(f"{folder}/d/f", b"x", key=key)
    assert files.read(f"{folder}/d/f") == b"x"


@pytest.mark.parametrize(
    ("verb", "fields", "status", "field"),
    [
        ("stat", {}, 422, "path"),
        ("stat", {"path": ""}, 400, "path"),
        ("stat", {"path": "a\nb"}, 400, "path"),
        ("stat", {"path": "a\0b"}, 400, "path"),
        ("stat", {"path": "C:/a"}, 400, "path"),
        ("stat", {"path": "a" * 4097}, 400, "path"),
        ("stat", {"path": "a" * 4096}, 400, None),
        ("list", {"path": "/", "depth": 0}, 400, "depth"),
        ("read", {"path": "a"}, 422, "length"),
        ("read", {"path": "a", "length": 0}, 400, "length"),
        ("read", {"path": "a", "length": 16 * MIB + 1}, 400, "length"),
        ("read", {"path": "a", "length": 1, "offset": -1}, 400, "offset"),
        ("write", {"path": "a", "data_base64": "YQ"}, 400, "data_base64"),
        ("write_batch", {"entries": [7]}, 422, "path"),
        ("rename", {"old_path": "a", "new_path": "//b"}, 400, "new_path"),
    ],
    ids=lambda value: repr(value)[:40],
)
def test_bad_requests(files, verb, fields, status, field):
    answer = files.call(verb, **fields)
    answer.expect_error(status, "invalid_request")
    assert answer.details.get("field") == field


def test_a_long_path_leaves_room_for_the_cause(files):
    missing = files.call("stat", path="deep/" * 400).expect_error(404, "not_found")
    assert missing["message"].endswith("No such file or directory")


@pytest.mark.core
def test_a_sandbox_that_is_missing_or_paused_says_so(api, new_sandbox):
    missing = api.post(f"/v1/sandboxes/sbx_{UNUSED_UUID}/files:stat", {"path": "/"})
    missing.expect_error(404, "not_found")
    assert missing.details == {}
    paused = new_sandbox()
    paused.pause()
    assert_not_running(Files(paused).call("stat", path="/"), paused, "paused")
    waking = new_sandbox(idle_timeout="1h")
    waking.pause()
    assert Files(waking).read("/proc/sys/kernel/ostype") == b"Linux\n"


def test_a_busy_sandbox_still_serves_files(files, folder):
    files.write(f"{folder}/f", b"here")
    loops = "for i in 1 2 3 4 5 6 7 8; do (while :; do :; done) & done; echo ready; wait"
    command = files.sandbox.command("sh", "-c", loops)
    with command.attach() as stream:
        stream.until_output(b"ready")
        try:
            assert files.read(f"{folder}/f") == b"here"
            assert files.names(folder) == ["f"]
        finally:
            command.kill()


def test_a_full_disk_refuses_a_write_and_loses_nothing(new_sandbox):
    sandbox = new_sandbox(resources={"disk_mib": 16})
    files = Files(sandbox)
    files.write("d/kept", b"old", parents=True)
    with files.uploading("d/kept") as upload:
        with pytest.raises(ConnectionError):
            while True:
                upload.send(bytes(MIB))
        assert "No space" in upload.finish().expect_error(412, "failed_precondition")["message"]
    sandbox.exec("sh", "-c", "fallocate -l 1G filler; cat /dev/zero >>filler")
    for name in ("d/kept", "d/new"):
        files.try_write(name, bytes(MIB)).expect_error(412, "failed_precondition")
    assert (files.names("d"), files.read("d/kept")) == (["kept"], b"old")
    sandbox.suspend()
    sandbox.wake()
    files.call("remove", path="filler").expect(200)
    files.write("d/new", bytes(MIB))
    assert files.read("d/kept") == b"old"
