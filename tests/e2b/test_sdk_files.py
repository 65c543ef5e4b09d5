"""Files, watches and signed URLs, through E2B's Python SDK."""

import datetime
import io
import os
import urllib.error
import urllib.request
import uuid

import pytest

from support import guard, wait_until

ALL_BYTES = bytes(range(256))
ODD_NAMES = ["😀.txt", "かな", "a b", "a%20b", "a+b", 'say "hi"', "it's", "back\\slash", "a;b=c"]


@pytest.fixture
def folder():
    """A path that does not exist yet."""
    return f"/home/user/{uuid.uuid4().hex}"


def sh(box, script):
    return box.commands.run(script, timeout=guard()).stdout


@pytest.mark.core
def test_a_file_is_written_and_read_in_every_form(sdk, box, folder):
    written = box.files.write(f"{folder}/a.txt", "héllo")
    assert (written.name, written.path) == ("a.txt", f"{folder}/a.txt")
    assert written.type in ("file", sdk.FileType.FILE)
    assert box.files.read(written.path) == "héllo"

    large = os.urandom(700_000)
    for data, wanted in [(b"", b""), (ALL_BYTES, ALL_BYTES), (io.BytesIO(large), large)]:
        box.files.write(written.path, data)
        assert box.files.read(written.path, format="bytes") == wanted
    assert b"".join(box.files.read(written.path, format="stream")) == large

    box.files.write(written.path, "again " * 100_000, gzip=True, use_octet_stream=True)
    assert box.files.read(written.path, gzip=True) == "again " * 100_000


def test_paths_start_at_the_users_home(box, folder):
    name = os.path.basename(folder)
    assert box.files.write(name, "relative").path == folder
    assert box.files.read(f"~/{name}") == "relative"
    assert box.files.write(name, "root's", user="root").path == f"/root/{name}"
    assert box.files.get_info(name, user="root").owner == "root"


def test_reads_and_writes_fail_with_their_cause(sdk, box, folder):
    with pytest.raises(sdk.NotFoundException, match=folder):
        box.files.read(folder)
    with pytest.raises(sdk.NotFoundException):
        list(box.files.read(folder, format="stream"))
    with pytest.raises(sdk.InvalidArgumentException):
        box.files.read("/etc")
    with pytest.raises(sdk.InvalidArgumentException):
        box.files.write("/etc", bytes(3_000_000))
    with pytest.raises(sdk.InvalidArgumentException):
        box.files.write_files([{"path": folder, "data": "x"}, {"path": f"{folder}/in", "data": ""}])
    with pytest.raises(sdk.AuthenticationException, match="nobody-here"):
        box.files.write(folder, "x", user="nobody-here")
    with pytest.raises(sdk.AuthenticationException, match="nobody-here"):
        box.files.exists(folder, user="nobody-here")


def test_odd_names_stay_as_they_are(box, folder):
    files = [{"path": f"{folder}/many/{name}", "data": name} for name in ODD_NAMES]
    assert [info.name for info in box.files.write_files(files)] == ODD_NAMES
    assert [entry.name for entry in box.files.list(f"{folder}/many")] == sorted(ODD_NAMES)
    for file in files:
        assert box.files.read(file["path"]) == file["data"]
    name = "".join(ODD_NAMES) + "%22"
    assert box.files.write(f"{folder}/{name}", "one").name == name


@pytest.mark.slow_repeats
def test_the_user_owns_what_a_write_makes(box, folder):
    box.files.write(f"{folder}/a/b/c.txt", "x")
    said = sh(box, f"cd {folder}; stat -c '%U:%G %a' a a/b a/b/c.txt; rm -r a; ls")
    assert said.splitlines() == ["user:user 755", "user:user 755", "user:user 644"]

    outside = f"/{os.path.basename(folder)}"
    box.files.write(f"{outside}/app.py", "where only root may write")
    assert box.files.get_info(outside).owner == "user"
    box.files.remove(outside)


def test_a_file_is_described(sdk, box, folder):
    path = box.files.write(f"{folder}/a.txt", "12345").path
    info = box.files.get_info(path)
    assert (info.name, info.path, info.type, info.size) == ("a.txt", path, sdk.FileType.FILE, 5)
    assert (info.mode, info.permissions) == (0o644, "-rw-r--r--")
    assert (info.owner, info.group, info.symlink_target) == ("user", "user", None)
    age = datetime.datetime.now(datetime.UTC) - info.modified_time.replace(tzinfo=datetime.UTC)
    assert abs(age) < datetime.timedelta(hours=1)
    info = box.files.get_info(folder)
    assert (info.type, info.permissions) == (sdk.FileType.DIR, "drwxr-xr-x")

    assert box.files.exists(path) is True
    assert box.files.exists(f"{path}.not") is False
    assert box.files.exists(f"{path}/below") is False
    with pytest.raises(sdk.NotFoundException):
        box.files.get_info(f"{path}.not")


@pytest.mark.slow_repeats
def test_a_link_tells_where_it_leads(sdk, box, folder):
    sh(box, f"mkdir -p {folder}/real; cd {folder}; touch real/in; ln -s real link; ln -s no lost")
    link = box.files.get_info(f"{folder}/link")
    assert link.symlink_target == f"{folder}/real"
    assert link.type == (sdk.FileType.SYMLINK if sdk.is_newest else sdk.FileType.DIR)
    assert [entry.name for entry in box.files.list(link.path)] == ["in"]
    if sdk.is_newest:
        assert link.symlink_target_type == sdk.FileType.DIR
        assert [entry.name for entry in box.files.list(folder)] == ["link", "lost", "real"]


def test_folders_are_made_listed_moved_and_removed(sdk, box, folder):
    def listed(**options):
        return [entry.path.removeprefix(folder) for entry in box.files.list(folder, **options)]

    assert box.files.make_dir(f"{folder}/b/deep") is True
    assert box.files.make_dir(f"{folder}/b/deep") is False
    box.files.write_files([{"path": f"{folder}/{name}", "data": ""} for name in ("c", "a", "b/x")])
    assert listed() == ["/a", "/b", "/c"]
    assert listed(depth=2) == ["/a", "/b", "/b/deep", "/b/x", "/c"]

    moved = box.files.rename(f"{folder}/b", f"{folder}/new/place")
    assert (moved.name, moved.type) == ("place", sdk.FileType.DIR)
    assert listed(depth=9) == ["/a", "/c", "/new", "/new/place", "/new/place/deep", "/new/place/x"]
    box.files.remove(f"{folder}/new")
    box.files.remove(f"{folder}/new")
    assert listed() == ["/a", "/c"]

    with pytest.raises(sdk.NotFoundException):
        box.files.rename(f"{folder}/b", f"{folder}/d")
    with pytest.raises(sdk.NotFoundException):
        box.files.list(f"{folder}/b")
    with pytest.raises(sdk.InvalidArgumentException):
        box.files.list(f"{folder}/a")
    with pytest.raises(sdk.InvalidArgumentException):
        box.files.make_dir(f"{folder}/a")
    with pytest.raises(sdk.InvalidArgumentException, match="path is missing"):
        box.files.remove("")


@pytest.mark.newest
def test_metadata_goes_with_a_file_until_the_next_write(box, folder):
    path = f"{folder}/a"
    wanted = {"author": "A. N. Other", "empty": ""}
    written = box.files.write(path, "x", metadata={"Author": "A. N. Other", "empty": ""})
    assert written.metadata == wanted
    assert box.files.rename(path, f"{path}.moved").metadata == wanted
    assert [entry.metadata for entry in box.files.list(folder)] == [wanted]
    assert box.files.write(f"{path}.moved", "y").metadata is None
    assert box.files.get_info(f"{path}.moved").metadata is None


@pytest.mark.slow
@pytest.mark.newest
def test_a_full_disk_is_named(sdk, new_box):
    box = new_box()
    box.files.write("kept", "earlier")
    sh(box, "sudo fallocate -l $(($(df --output=avail -B1 / | tail -1) - 4000000)) /filler")
    with pytest.raises(sdk.NotEnoughSpaceException):
        box.files.write("kept", bytes(100_000_000))
    assert box.files.read("kept") == "earlier"


class Watch:
    """Gathers a watch's events, which the two APIs hand out in different ways."""

    def __init__(self, sdk, box, path, **options):
        self.events, self.polled = [], not sdk.is_async
        if sdk.is_async:
            options |= {"on_event": self.events.append, "timeout": guard()}
        self.handle = box.files.watch_dir(path, **options)

    def wait_for(self, kind, name):
        def find():
            if self.polled:
                self.events += self.handle.get_new_events()
            return [
                event for event in self.events if (event.type.value, event.name) == (kind, name)
            ]

        return wait_until(find, f"{kind} of {name}")[0]


def test_a_folder_is_watched(sdk, box, folder):
    box.files.make_dir(f"{folder}/below")
    watch = Watch(sdk, box, folder)
    box.files.write(f"{folder}/below/unseen", "x")
    box.files.write(f"{folder}/a", "x")
    watch.wait_for("create", "a")
    watch.wait_for("write", "a")
    box.files.rename(f"{folder}/a", f"{folder}/b")
    box.files.remove(f"{folder}/b")
    for kind, name in [("rename", "a"), ("create", "b"), ("remove", "b")]:
        watch.wait_for(kind, name)
    assert {event.name for event in watch.events} == {"a", "b"}

    watch.handle.stop()
    if not sdk.is_async:
        with pytest.raises(sdk.NotFoundException):
            watch.handle.stop()
    with pytest.raises(sdk.NotFoundException):
        Watch(sdk, box, f"{folder}/a")
    with pytest.raises(sdk.InvalidArgumentException):
        Watch(sdk, box, f"{folder}/below/unseen")


@pytest.mark.slow_repeats
def test_a_recursive_watch_follows_new_folders(sdk, box, folder):
    box.files.make_dir(folder)
    options = {"include_entry": True, "allow_network_mounts": True} if sdk.is_newest else {}
    watch = Watch(sdk, box, folder, recursive=True, **options)
    box.files.make_dir(f"{folder}/new")
    watch.wait_for("create", "new")
    sh(box, f"cd {folder}/new; echo 123 > a; chmod 600 a")
    watch.wait_for("write", "new/a")
    changed = watch.wait_for("chmod", "new/a")
    if sdk.is_newest:
        assert (changed.entry.path, changed.entry.size) == (f"{folder}/new/a", 4)
    watch.handle.stop()


def fetch(url, form=None):
    """The status and body, as a browser would get them: with no header of E2B's."""
    request = urllib.request.Request(url)
    if form is not None:
        request.add_header("Content-Type", "multipart/form-data; boundary=edge")
        head = b'--edge\r\nContent-Disposition: form-data; name="file"\r\n\r\n'
        request.data = head + form + b"\r\n--edge--\r\n"
    try:
        with urllib.request.urlopen(request, timeout=guard()) as response:
            return response.status, response.read()
    except urllib.error.HTTPError as refusal:
        with refusal:
            return refusal.code, refusal.read()


def test_signed_urls_give_one_path_in_one_direction(box, folder):
    path = f"{folder}/a b+c€.bin"
    upload, download = box.upload_url(path), box.download_url(path, use_signature_expiration=3600)
    assert fetch(download)[0] == 404
    assert fetch(upload, ALL_BYTES)[0] == 200
    assert fetch(download) == (200, ALL_BYTES)
    assert fetch(box.upload_url(f"{path}.root", "root", 3600), b"")[0] == 200
    assert box.files.get_info(f"{path}.root").owner == "root"

    assert fetch(upload)[0] == fetch(download, b"")[0] == 401
    assert fetch(download.replace(".bin", ".bin.root"))[0] == 401
    assert fetch(f"{download}&username=root")[0] == 401
    assert fetch(download.replace("expiration=", "expiration=1"))[0] == 401
    late = b'{"code":401,"message":"signature is already expired"}'
    assert fetch(box.download_url(path, use_signature_expiration=-10)) == (401, late)
    assert fetch(box.upload_url(path, use_signature_expiration=-10), b"") == (401, late)
    assert box.files.read(path, format="bytes") == ALL_BYTES
