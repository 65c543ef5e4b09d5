"""Objects, archives and blobs, on a real S3 server and a real PostgreSQL, with no VM."""

import contextlib
import hashlib
import hmac
import itertools
import json
import os
import signal
import struct
import subprocess
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
import trustme
import zstandard
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from support import guard, wait_until
from support.bucket import (
    CANCELED,
    MIB,
    NO_SPACE,
    NOT_FOUND,
    PRECONDITION,
    UNAVAILABLE,
    UNUSABLE,
    Driver,
    Road,
    contents,
    new_machine_id,
    refusal,
    write_sparse,
)
from support.engines import Postgres, Seaweed, running

PREFIX = "a b/é+/"
DAY = 24 * 60  # the driver's sweeps take minutes


@pytest.fixture(scope="module")
def s3():
    with running(Seaweed()) as engine:
        engine.bucket = engine.new_bucket()
        # Waits until the storage takes writes. A small object would not get as far as that.
        engine.write(engine.bucket, "first", os.urandom(MIB))
        yield engine


@pytest.fixture(scope="module")
def postgres(s3):
    with running(Postgres(s3.network)) as engine:
        engine.database = engine.new_database()
        yield engine


class Site:
    """A prefix of one test's own, and an empty database."""

    def __init__(self, s3, postgres, road, folder):
        self.s3, self.postgres, self.road, self.folder = s3, postgres, road, folder
        self.prefix = f"{uuid.uuid4().hex}/{PREFIX}"
        self.database = postgres.database
        self.sql(f"DROP OWNED BY {postgres.login}")
        self.numbers = itertools.count()

    def url(self, endpoint):
        return f"s3://{self.s3.bucket}/{self.prefix}?endpoint={endpoint}"

    def member(self, folder=None):
        variables = self.s3.variables | {
            "AIRLOCK_BLOBS": self.url(self.road.endpoint),
            "AIRLOCK_DATABASE": self.postgres.url(self.database),
            "BUCKET_KEY": "the key",
            "no_proxy": "*",
        }
        return Driver(self.s3.network, folder or self.folder / str(next(self.numbers)), variables)

    def objects(self, folder=""):
        keys = self.s3.objects(self.s3.bucket, self.prefix + folder)
        return sorted(key.removeprefix(self.prefix) for key in keys)

    def kinds(self):
        return [name.partition("/")[0] for name in self.objects()]

    def read(self, name):
        return self.s3.read(self.s3.bucket, self.prefix + name)

    def write(self, name, data):
        self.s3.write(self.s3.bucket, self.prefix + name, data)

    def open_uploads(self):
        status, body = self.s3.request("GET", f"/{self.s3.bucket}", prefix=self.prefix, uploads="")
        assert status == 200
        return body.count(b"<UploadId>")

    def sql(self, statements):
        return self.postgres.sql(statements, self.database)

    def assert_empty(self):
        assert self.objects() == []
        for table in ("objects", "holds", "archives", "blobs"):
            assert self.sql(f"SELECT * FROM {table}") == []


@pytest.fixture
def road(s3):
    with contextlib.closing(Road(s3)) as made:
        yield made


@pytest.fixture
def site(s3, postgres, road, tmp_path):
    return Site(s3, postgres, road, tmp_path)


@pytest.fixture
def member(site):
    return site.member()


@pytest.fixture
def small(tmp_path):
    return write_sparse(tmp_path / "small", 10, {0: b"a secret"})


@pytest.fixture
def large(tmp_path):
    """Of three parts."""
    return write_sparse(tmp_path / "large", 17 * MIB, {0: os.urandom(17 * MIB)})


@pytest.fixture
def small_disk(tmp_path):
    def mount(size_mib):
        (folder := tmp_path / "disk").mkdir()
        subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={size_mib}m", "t", folder], check=True)
        cleanup.callback(subprocess.run, ["umount", folder], check=True)
        return folder

    with contextlib.ExitStack() as cleanup:
        yield mount


def assert_holds(member, name, path):
    member("get", name, "copy")
    assert contents(member.folder / "copy") == contents(path)


def test_a_large_file_goes_in_parts(site, road, member, large):
    size = int(member("put", "x", large))
    parts = {seen.path: len(seen.body) for seen in road.seen if seen.method == "PUT"}
    assert list(parts.values()) == [8 * MIB, 8 * MIB, size - 16 * MIB]
    assert site.open_uploads() == 0
    assert len(site.read("x")) == size
    assert_holds(member, "x", large)


def test_a_sparse_file_stays_sparse(site, road, member, tmp_path):
    runs = {0: b"compresses " * 300_000, 70 << 30: os.urandom(5000), 99 << 30: bytes(4 * MIB)}
    disk = write_sparse(tmp_path / "disk", 128 << 30, runs)
    assert int(member("put", "x", disk)) < 20_000
    assert len(road.seen) == 1
    assert_holds(member, "x", disk)
    assert (member.folder / "copy").stat().st_blocks * 512 < 4 * MIB


def test_the_format_is_as_documented(site, member, small):
    member("put", "x", small)
    stored, chunks = site.read("x"), []
    assert stored.startswith(b"airlock\0\1")
    assert b"secret" not in stored
    cluster_key, salted, rest = b"the key".ljust(32, b"\0"), stored[:41], stored[49:]
    assert stored[41:49] == hmac.digest(cluster_key, b"check" + salted, "sha256")[:8]
    cipher = AESGCM(hmac.digest(cluster_key, b"key" + salted + b"x", "sha256"))
    while rest:
        end = 4 + int.from_bytes(rest[:3]) + 16
        chunks.append((rest[3], cipher.decrypt(len(chunks).to_bytes(12), rest[4:end], rest[:4])))
        rest = rest[end:]
    (is_last, frame), last = chunks
    run = struct.pack(">BQI", 0, 0, 10) + b"a secret\0\0"
    assert (is_last, zstandard.decompress(frame)) == (0, run)
    assert last == (1, struct.pack(">BQ", 0, 10))


def test_damage_names_the_object(site, member, small):
    member("put", "good", small)
    good = site.read("good")
    assert "another cluster's key" in member.fails(PRECONDITION, "get", "good", "f", BUCKET_KEY="?")
    assert "object other is missing" in member.fails(PRECONDITION, "get", "other", "f")
    site.write("other", good)
    assert "object other: it is damaged" in member.fails(PRECONDITION, "get", "other", "f")
    for damaged in (good[:60] + bytes([good[60] ^ 1]) + good[61:], good[:-29], good + b"x", b""):
        site.write("good", damaged)
        assert "object good: it is damaged" in member.fails(PRECONDITION, "get", "good", "f")


def test_a_wrong_login_or_bucket_is_named_and_not_retried(s3, road, member, small):
    member("check")
    refused = member.fails(PRECONDITION, "check", AWS_SECRET_ACCESS_KEY="wrong")
    assert "SignatureDoesNotMatch" in refused
    assert "403" in member.fails(PRECONDITION, "put", "x", small, AWS_ACCESS_KEY_ID="other")
    url = f"s3://no-such?endpoint={road.endpoint}"
    assert "s3://no-such: it answered 404" in member.fails(PRECONDITION, "check", AIRLOCK_BLOBS=url)
    assert len(road.seen) == 4


def test_a_session_token_is_signed(road, member):
    road.meddle = lambda _: refusal(400, "ExpiredToken")
    assert "ExpiredToken" in member.fails(PRECONDITION, "check", AWS_SESSION_TOKEN="a/b=\n")
    assert road.seen[0].headers["x-amz-security-token"] == "a/b="
    assert ";x-amz-security-token," in road.seen[0].headers["authorization"]


def test_tls_needs_the_authority(s3, site, member, small, tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with contextlib.closing(Road(s3, authority.issue_cert("127.0.0.1"))) as road:
        member.variables["AIRLOCK_BLOBS"] = site.url(road.endpoint)
        assert "AWS_CA_BUNDLE" in member.fails(PRECONDITION, "check")
        assert not road.seen
        member.variables["AWS_CA_BUNDLE"] = str(tmp_path / "ca.pem")
        member("put", "x", small)
        assert_holds(member, "x", small)


def test_an_outage_is_unavailable(s3, site, member, small):
    member.variables["AIRLOCK_BLOBS"] = site.url(s3.endpoint)
    member("put", "x", small)
    s3.stop()
    try:
        assert "is out of reach" in member.fails(UNAVAILABLE, "put", "y", small)
        assert "is out of reach" in member.fails(UNAVAILABLE, "get", "x", "f")
    finally:
        s3.start()
    assert_holds(member, "x", small)


@pytest.mark.slow
def test_a_silent_server_is_unavailable(road, member):
    over = threading.Event()
    road.meddle = lambda _: over.wait(guard(60)) and None
    assert "silent" in member.fails(UNAVAILABLE, "check")
    over.set()
    assert len(road.seen) == 2


def test_every_request_is_tried_again(site, road, member, large):
    """Each fails once: a part is damaged on its way, and the others are refused."""
    failed, statuses = set(), []

    def meddle(request):
        if (request.method, request.path) in failed:
            return road.forward(request)
        failed.add((request.method, request.path))
        if request.method != "PUT":
            return refusal(200 if "uploadId" in request.path else 503, "InternalError")
        request.body = request.body[::-1]
        statuses.append((answer := road.forward(request)).status)
        return answer

    road.meddle = meddle
    member("put", "x", large)
    assert len(statuses) == 3
    assert 200 not in statuses
    assert_holds(member, "x", large)


def test_a_completion_whose_answer_is_lost_counts(road, member, large):
    def meddle(request):
        answer = road.forward(request)
        if request.method != "POST" or "uploadId" not in request.path:
            return answer
        return None if road.count("POST", "uploadId") == 1 else refusal(404, "NoSuchUpload")

    road.meddle = meddle
    member("put", "x", large)
    assert_holds(member, "x", large)


@pytest.mark.parametrize("knows_ranges", [True, False])
def test_a_download_goes_on_where_it_was_cut(road, member, large, knows_ranges):
    member("put", "x", large)
    member("get", "x", "f")
    whole = road.forward(road.seen[-1])
    road.seen.clear()

    def meddle(request):
        answer = road.forward(request) if knows_ranges else whole
        cut_at = 2 * MIB * (1 if knows_ranges else len(road.seen))
        answer.cut_at = cut_at if cut_at < len(answer.body) else None
        return answer

    road.meddle = meddle
    assert_holds(member, "x", large)
    assert [seen.headers.get("range") for seen in road.seen[:2]] == [None, f"bytes={2 * MIB}-"]
    assert len(road.seen) == 9


def test_a_failed_upload_leaves_no_parts(site, road, member, large):
    def meddle(request):
        return refusal(500, "Oops") if "partNumber=2" in request.path else road.forward(request)

    road.meddle = meddle
    assert "500 Oops" in member.fails(UNAVAILABLE, "put", "x", large)
    assert road.count("PUT", "partNumber=2") == 5
    assert (site.open_uploads(), site.objects()) == (0, [])


@contextlib.contextmanager
def stuck_at(road, part, member, *words):
    """The member's process, once a request with this in its path waits. That goes on at the end."""
    reached, over = threading.Event(), threading.Event()

    def meddle(request):
        if part in request.path and not reached.is_set():
            reached.set()
            over.wait(guard(60))
        return road.forward(request)

    road.meddle = meddle
    with member.started(*words) as process:
        try:
            assert reached.wait(guard(60))
            process.go_on = over.set
            yield process
        finally:
            over.set()


def test_an_upload_can_be_canceled(site, road, member, large):
    with stuck_at(road, "partNumber=2", member, "put", "x", large) as process:
        process.send_signal(signal.SIGINT)
        assert process.stdout.read().startswith(f"{CANCELED} ")
        assert (site.open_uploads(), site.objects()) == (0, [])


def add_suspended(member, base_id):
    blobs = {name: member.add_blob(name.encode()) for name in ("rootfs", "modules", "startup")}
    return member.add_machine(base_id, **blobs)


def archive(member, machine):
    member("keep", made := member("save", machine))
    return made


def test_machines_move_and_share_their_memory(site, road, member):
    base, other = new_machine_id(), site.member()
    machines = [add_suspended(member, base) for _ in range(2)]
    archives = [archive(member, machine) for machine in machines]
    assert site.kinds() == ["archives"] * 2 + ["blobs"] * 3 + ["memories"]
    (needs,) = {row[0] for row in site.sql("SELECT needs FROM archives")}
    assert json.loads(needs)["cpu"] == "its cpu"

    copies = [new_machine_id() for _ in machines]
    loads = [f"{made}={copy}" for made, copy in zip(archives, copies, strict=True)]
    other("fetch", *loads, *loads)
    assert road.count("GET") == 6
    assert [other.files_of(copy) for copy in copies] == list(map(member.files_of, machines))
    assert other.names_in("blobs") == member.names_in("blobs")
    assert other.names_in("machines") == set(copies)
    assert len({(other.folder / "machines" / c / "memory").stat().st_ino for c in copies}) == 1

    member("fetch", f"{archives[1]}={copies[1]}")
    assert road.count("GET") == 7
    folder = member.folder / "machines"
    assert (folder / copies[1] / "memory").samefile(folder / machines[0] / "memory")


def test_a_machine_with_no_snapshot_needs_no_memory(site, member):
    other, rootfs = site.member(), member.add_blob(b"root")
    for machine in (member.add_machine(), member.add_machine(rootfs=rootfs)):
        other("fetch", f"{archive(member, machine)}={machine}")
        assert other.files_of(machine) == member.files_of(machine)
    assert site.sql("SELECT DISTINCT needs FROM archives") == [("null",)]
    assert other.names_in("blobs") == {rootfs}


def test_a_machine_that_is_not_whole_is_not_archived(site, member):
    member.fails(NOT_FOUND, "save", new_machine_id())
    machine = add_suspended(member, new_machine_id())
    (member.folder / "machines" / machine / "memory").unlink()
    member.fails(UNUSABLE, "save", machine)
    assert "f" * 64 in member.fails(PRECONDITION, "save", member.add_machine(rootfs="f" * 64))
    member("sweep", 0)
    site.assert_empty()


def test_a_load_is_whole_or_not_at_all(site, member, small_disk, large):
    machine = member.add_machine()
    large.rename(member.folder / "machines" / machine / "disk")
    load = f"{archive(member, machine)}={machine}"
    cramped, other = site.member(small_disk(40)), site.member()
    assert "disk is full" in cramped.fails(NO_SPACE, "fetch", load)
    assert not cramped.names_in("machines")

    other.dies_at("receive.filled", "fetch", load)
    (draft,) = other.names_in("machines")
    assert draft != machine
    (name,) = site.objects()
    site.write(name, site.read(name)[:-1])
    assert name in other.fails(PRECONDITION, "fetch", load)
    assert other.names_in("machines") == {draft}


def test_only_what_no_kept_archive_needs_is_removed(site, member):
    base, other = new_machine_id(), site.member()
    machines = [add_suspended(member, base), add_suspended(member, base)]
    first, second = (archive(member, machine) for machine in machines)
    unkept = member("save", add_suspended(member, new_machine_id()))
    other("sweep", 12 * 60)
    assert len(site.objects()) == 8

    member("drop", first)
    other("sweep", 2 * DAY)
    other("sweep", 400 * DAY)
    assert site.kinds() == ["archives"] + ["blobs"] * 3 + ["memories"]
    member.fails(NOT_FOUND, "keep", unkept)
    other("fetch", f"{second}={machines[1]}")
    assert other.files_of(machines[1]) == member.files_of(machines[1])

    # What is shared lingers, and a new archive takes it up again.
    member("drop", second)
    other("sweep", 0)
    assert site.kinds() == ["blobs"] * 3 + ["memories"]
    shared, third = site.objects(), archive(member, machines[0])
    other("sweep", DAY)
    assert site.objects()[1:] == shared
    member("drop", third)
    other("sweep", 0)
    other("sweep", 61)
    site.assert_empty()


def test_the_memory_of_a_sandboxs_own_boot_goes_with_it(site, member):
    member("drop", archive(member, add_suspended(member, f"boot_{uuid.uuid4()}")))
    member("sweep", 0)
    assert site.kinds() == ["blobs"] * 3


def test_two_workers_upload_the_same_at_once(site, road, member):
    base, other, third = new_machine_id(), site.member(), site.member()
    machine = add_suspended(member, base)
    with stuck_at(road, "/memories/", member, "save", machine) as slower:
        quicker = archive(other, add_suspended(other, base))
        slower.go_on()
        member("keep", made := slower.stdout.read().strip())
    assert len(site.objects("memories")) == 2
    other("drop", quicker)
    other("sweep", DAY)
    assert len(site.objects("memories")) == 1
    third("fetch", f"{made}={machine}")
    assert third.files_of(machine) == member.files_of(machine)


def test_an_upload_that_was_given_up_cannot_finish(site, road, member):
    with stuck_at(road, "/archives/", member, "save", member.add_machine()) as late:
        site.member()("sweep", 2 * DAY)
        late.go_on()
        assert late.stdout.read().startswith(f"{UNAVAILABLE} ")
    site.assert_empty()


def test_what_a_dead_worker_left_is_removed(site, road, member, large):
    machine = member.add_machine()
    for point in ("object.noted", "object.put", "archive.shipped"):
        member.dies_at(point, "save", machine)
    large.rename(member.folder / "machines" / machine / "disk")
    with stuck_at(road, "partNumber=2", member, "save", machine) as process:
        process.kill()
    member("sweep", 60)
    assert (site.open_uploads(), len(site.objects())) == (1, 2)
    member.dies_at("object.doomed", "sweep", 2 * DAY)
    road.meddle = lambda _: refusal(403, "AccessDenied")
    assert "AccessDenied" in member.fails(PRECONDITION, "sweep", 3 * DAY)
    road.meddle = road.forward
    member("sweep", 4 * DAY)
    assert site.open_uploads() == 0
    site.assert_empty()


def test_sweepers_run_beside_saves(site):
    base, members = new_machine_id(), [site.member() for _ in range(3)]
    members[0]("sweep", 0)

    def churn(member):
        for _ in range(2):
            machine, copy = add_suspended(member, base), new_machine_id()
            made, fresh = archive(member, machine), site.member()
            fresh("sweep", 2 * 60)
            fresh("fetch", f"{made}={copy}")
            assert fresh.files_of(copy) == member.files_of(machine)
            member("drop", made)
            member("sweep", 0)
            member("sweep", 2 * 60)

    with ThreadPoolExecutor() as threads:
        list(threads.map(churn, members))
    members[0]("sweep", DAY)
    site.assert_empty()


def test_an_upload_to_a_replica_reaches_a_worker_and_leaves_it(site, road, member, small):
    replica = site.member()
    digest = replica("upload", small)
    assert replica("upload", small) == digest
    assert (replica.names_in("blobs"), road.count("PUT")) == (set(), 1)
    member("fetch", digest, digest, digest)
    assert road.count("GET") == 1
    member("sweep", 60)
    assert (member.folder / "blobs" / digest).read_bytes() == small.read_bytes()

    machine = member.add_machine(rootfs=digest)
    site.sql("DELETE FROM cache_entries")
    member("sweep", 0)
    site.assert_empty()
    assert member.names_in("blobs") == {digest}
    (member.folder / "machines" / machine / "manifest.json").unlink()
    member("sweep", 0)
    assert not member.names_in("blobs")


def test_a_blob_must_have_its_digest(site, member, small, large):
    digest = member("upload", small)
    (name,) = site.objects()
    member("put", name, large)
    assert f"{name} is damaged" in member.fails(PRECONDITION, "fetch", digest)
    assert not member.names_in("blobs")


@pytest.mark.parametrize(("ending", "minutes"), [(signal.SIGINT, 0), (signal.SIGKILL, DAY)])
def test_a_loan_holds_against_other_members(site, member, small, ending, minutes):
    other = site.member()
    with member.started("borrow", small) as build:
        assert build.stdout.readline()
        for _ in range(2):
            other("sweep", 6 * 60)
        assert len(site.objects()) == 1
        build.send_signal(ending)
        build.wait(guard())
    for _ in range(2):
        other("sweep", minutes)
    site.assert_empty()


def test_a_short_disk_loses_the_copies_used_longest_ago(site, small_disk, tmp_path):
    """The cache yields below 2 GiB, and the 32 MiB that are kept for guests."""
    member, digests = site.member(small_disk(2048 + 32 + 10)), []
    for _ in range(4):
        digests.append(
            member("upload", write_sparse(tmp_path / "f", 4 * MIB, {0: os.urandom(4 * MIB)}))
        )
    member("fetch", *digests)
    member("sweep", 0)
    assert member.names_in("blobs") == set(digests)
    for seconds, digest in enumerate(digests):
        os.utime(member.folder / "blobs" / digest, (seconds, seconds))
    member.add_machine(rootfs=digests[0])
    member("sweep", 0)
    assert member.names_in("blobs") == {digests[0], digests[3]}
    member("fetch", digests[1])


def test_the_stock_template_moves_only_to_what_is_new(site, road, member):
    def start(worker, root):
        manifest = json.dumps({"format": 1, "rootfs": worker.add_blob(root), "env": {}})
        worker("offer", manifest)
        return hashlib.sha256(manifest.encode()).hexdigest()

    other = site.member()
    start(member, b"older")
    newer = start(other, b"newer")
    start(member, b"older")
    member("sweep", 400 * DAY)
    assert site.sql("SELECT name, digest FROM tags ORDER BY 1") == [
        ("base", newer),
        ("seed", newer),
    ]
    assert road.count("PUT") == len(site.objects()) == 2


def test_workers_that_start_together_upload_their_stock_template_once(site, road, member):
    other = site.member()
    other.add_blob(b"root")
    manifest = json.dumps({"format": 1, "rootfs": member.add_blob(b"root"), "env": {}})
    with (
        stuck_at(road, "/blobs/", member, "offer", manifest) as first,
        other.started("offer", manifest) as second,
    ):
        wait_until(lambda: len(site.sql("SELECT * FROM holds")) == 2, "the second to begin")
        first.go_on()
        assert [process.wait(guard()) for process in (first, second)] == [0, 0]
    assert len(site.objects()) == 1
