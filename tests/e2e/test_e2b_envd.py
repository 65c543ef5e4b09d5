"""E2B's per-sandbox plane as raw HTTP: what its published clients never send, or never show."""

import contextlib
import gzip
import http.client
import itertools
import os
import re
import uuid
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from support.envd import Envd, encoded, envelope

PROCESS, FILESYSTEM = "process.Process", "filesystem.Filesystem"
FORM = {"Content-Type": "multipart/form-data; boundary=edge"}
UNNAMED = {"E2b-Sandbox-Id": None, "E2b-Sandbox-Port": None}
ANONYMOUS = UNNAMED | {"X-Access-Token": None}
MIB = 1 << 20


@pytest.fixture(scope="module")
def envd(api):
    made = Envd.create(api)
    yield made
    made.sandbox.delete()


@pytest.fixture
def folder():
    return f"/tmp/{uuid.uuid4().hex}"


def form(*parts):
    """Each part is the parameters of its Content-Disposition, and its bytes."""
    heads = "--edge\r\nContent-Disposition: form-data; {}\r\n\r\n"
    body = b"".join(heads.format(head).encode() + data + b"\r\n" for head, data in parts)
    return body + b"--edge--\r\n"


def assert_error(response, status, code, words=""):
    error = response.expect(status)
    assert error["code"] == code, error
    assert words in error["message"]


def kill(envd, **process):
    message = {"process": process, "signal": "SIGNAL_SIGKILL"}
    assert envd.call(f"{PROCESS}/SendSignal", message).expect(200) == {}


@pytest.mark.core
def test_every_byte_arrives_and_binary_output_is_not_held(envd):
    octal = "".join(f"\\{byte:03o}" for byte in range(256))
    with envd.start(f"printf '{octal}\\342'; read line") as stream:
        pid, received = stream.pid(), b""
        while len(received) < 257:
            received += stream.output()
        assert received == bytes(range(256)) + b"\xe2"
        envd.call(f"{PROCESS}/CloseStdin", {"process": {"pid": pid}}).expect(200)
        assert stream.finish()[1] == {
            "exitCode": 1,
            "exited": True,
            "status": "exit status 1",
            "error": "exit status 1",
        }


def test_a_process_is_found_by_its_tag(envd):
    tagged = {"process": {"tag": "mine"}}
    # In turns, as bash puts off a trap whose signal comes just before a read.
    script = "trap 'echo bye; exit 0' TERM; head -c3; while :; do read -t 1 line; done"
    with envd.start(script, tag="mine") as first:
        pid = first.pid()
        [listed] = envd.call(f"{PROCESS}/List", b"").expect(200)["processes"]
        assert (listed["pid"], listed["tag"], listed["config"]["envs"]) == (pid, "mine", {})
        with envd.stream(f"{PROCESS}/Connect", tagged) as second:
            assert second.pid() == pid
            messages = [{"start": tagged}, {"keepalive": {}}, {"data": {"input": {"stdin": "YWI"}}}]
            with envd.stream(f"{PROCESS}/StreamInput", *messages) as fed:
                assert (list(fed), fed.end) == ([{}], {})
            by_text = {"process": {"pid": str(pid)}, "input": {"stdin": encoded(b"c")}}
            assert envd.call(f"{PROCESS}/SendInput", by_text).expect(200) == {}
            assert second.output() == b"abc"
            envd.call(f"{PROCESS}/SendSignal", tagged | {"signal": 15}).expect(200)
            assert second.finish()[0] == b"bye\n"
        assert first.finish()[0] == b"abcbye\n"
    assert envd.stream(f"{PROCESS}/Connect", tagged).error()["code"] == "not_found"
    assert (
        envd.stream(f"{PROCESS}/Connect", {"process": {"tag": ""}}).error()["code"] == "not_found"
    )


def test_idle_streams_get_keepalives_until_their_deadline(envd):
    headers = {"Keepalive-Ping-Interval": "1"}
    with (
        envd.start("sleep 600", headers) as process,
        envd.stream(f"{FILESYSTEM}/WatchDir", {"path": "/etc"}, headers=headers) as watch,
    ):
        pid = process.pid()
        brief = {"Connect-Timeout-Ms": "300"}
        reader = envd.stream(f"{PROCESS}/Connect", {"process": {"pid": pid}}, headers=brief)
        assert reader.error()["code"] == "deadline_exceeded"
        assert [next(watch), next(watch)] == [{"start": {}}, {"keepalive": {}}]
        assert next(process) == {"event": {"keepalive": {}}}
        kill(envd, pid=pid)


UNTIL_BLOCKED = """
until now=$(grep wchar /proc/{pid}/io) || exit 1; [ "$now" = "$before" ]; do
    before=$now; sleep 2
done
"""


@pytest.mark.slow
def test_a_stalled_reader_holds_up_no_other_and_is_told_of_its_loss(envd):
    with envd.start("read line; exec cat /dev/zero") as stalled:
        process = {"pid": stalled.pid()}
        envd.call(f"{PROCESS}/CloseStdin", {"process": process}).expect(200)
        # Until its sockets are full, the stalled reader can be the faster one.
        envd.sandbox.sh(UNTIL_BLOCKED.format(**process))
        with envd.stream(f"{PROCESS}/Connect", {"process": process}) as eager:
            eager.pid()
            # More than the agent and all the sockets on the way can hold.
            sizes = itertools.accumulate(len(eager.output()) for _ in itertools.count())
            assert any(size > 32 * MIB for size in sizes)
        kill(envd, **process)
        assert "output was lost" in stalled.error()["message"]


def test_bad_calls_get_errors_that_name_the_cause(envd):
    for method, message, words in [
        (f"{FILESYSTEM}/Stat", b"{", "invalid JSON"),
        (f"{FILESYSTEM}/Stat", [], "object"),
        (f"{FILESYSTEM}/Stat", {"path": "a\0b"}, "NUL"),
        (f"{FILESYSTEM}/Stat", {"path": "a/" * 4000}, "path"),
        (f"{FILESYSTEM}/ListDir", {"depth": -1}, "depth"),
        (f"{FILESYSTEM}/Move", {"source": "a"}, "destination"),
        (f"{FILESYSTEM}/CreateWatcher", {"include_entry": 1}, "includeEntry"),
        (f"{PROCESS}/CloseStdin", {}, "pid or a tag"),
        (f"{PROCESS}/SendSignal", {"process": {"pid": 1}, "signal": "SIGHUP"}, "signal"),
        (f"{PROCESS}/SendInput", {"process": {"pid": 1}, "input": {"stdin": "*"}}, "base64"),
    ]:
        assert_error(envd.call(method, message), 400, "invalid_argument", words)
    for method, message, words in [
        ("Start", b"", "no message"),
        ("Start", envelope({})[:-1], "ends inside"),
        ("Start", envelope({}, flags=1), "uncompressed"),
        ("Start", {}, "cmd"),
        ("Start", {"process": {"cmd": "sh", "args": [1]}}, "args"),
        ("Start", {"process": {"cmd": "no-such-program"}}, "no-such-program"),
        ("StreamInput", {"data": {"input": {"stdin": ""}}}, "start"),
    ]:
        error = envd.stream(f"{PROCESS}/{method}", message).error()
        assert error["code"] == "invalid_argument", error
        assert words in error["message"]

    huge = envd.stream(f"{PROCESS}/Start", b"\0\xff\xff\xff\xff").error()
    assert huge["code"] == "resource_exhausted"
    assert_error(envd.call(f"{PROCESS}/List", {"a": [[]] * MIB}), 429, "resource_exhausted")
    agent = {"process": {"pid": 1}, "signal": "SIGNAL_SIGKILL"}
    assert_error(envd.call(f"{PROCESS}/SendSignal", agent), 404, "not_found")
    for watcher in ("", "0" * 32, "x" * 500):
        drained = envd.call(f"{FILESYSTEM}/GetWatcherEvents", {"watcherId": watcher})
        assert_error(drained, 404, "not_found")
    for headers, status, code in [
        ({"Content-Type": "application/proto"}, 415, "unimplemented"),
        ({"Connect-Timeout-Ms": "soon"}, 400, "invalid_argument"),
        ({"Authorization": "Basic *"}, 401, "unauthenticated"),
    ]:
        assert_error(envd.call(f"{PROCESS}/List", {}, headers), status, code)
    assert_error(envd.call(f"{PROCESS}/Fly", {}), 501, "unimplemented", "not supported")
    assert_error(envd.request("GET", "/metrics"), 501, 501, "not supported")
    assert envd.request("GET", f"/{PROCESS}/List").headers["Allow"] == "POST"
    assert envd.request("DELETE", "/files?path=a").status == 405


def test_only_the_right_token_wakes_a_sandbox(api, envd, sweep):
    sleeper = Envd.create(api, autoPause=True, autoResume={"enabled": True})
    sleeper.write("/tmp/own", b"the sleeper's").expect(200)
    with sleeper.stream(f"{FILESYSTEM}/WatchDir", {"path": "/tmp"}) as watch:
        assert next(watch) == {"start": {}}
        sleeper.sandbox.suspend()
        with pytest.raises(http.client.IncompleteRead):
            next(watch)

    forged = sleeper.token[:32] + envd.token[32:]
    for token in (None, envd.token, forged, sleeper.token[:-1], api.token):
        wrong = {"X-Access-Token": token}
        assert_error(sleeper.call(f"{PROCESS}/List", {}, wrong), 401, "unauthenticated")
        assert_error(sleeper.call(f"{PROCESS}/Start", {}, wrong), 401, "unauthenticated")
        assert_error(sleeper.read("/tmp/own", wrong), 401, 401)
    assert sleeper.read("/tmp/own", UNNAMED | {"X-Access-Token": forged}).status == 401
    assert sleeper.read("/tmp/own", ANONYMOUS).status == 401
    anothers = envd.signed("/tmp/own", "read")
    assert sleeper.request("GET", anothers, None, {"X-Access-Token": None}).status == 401
    assert sleeper.request("GET", anothers, None, ANONYMOUS).status == 404
    assert_error(sleeper.request("GET", "/health"), 502, 502, "was not found")
    assert sleeper.sandbox.state == "suspended"

    signed = sleeper.signed("/tmp/own", "read")
    assert sleeper.request("GET", signed, None, ANONYMOUS).body == b"the sleeper's"
    assert sleeper.request("GET", "/health", None, {"X-Access-Token": None}).status == 204
    assert sleeper.read("/tmp/own", UNNAMED).body == b"the sleeper's"

    sleeper.sandbox.delete()
    assert sleeper.request("GET", signed, None, ANONYMOUS).status == 401
    for headers in (None, UNNAMED, {"E2b-Sandbox-Id": "nonsense"}):
        assert_error(sleeper.request("GET", "/health", None, headers), 502, 502, "was not found")
        assert_error(sleeper.call(f"{PROCESS}/List", {}, headers), 502, 502, "was not found")


def test_a_browser_may_call_but_never_renders_a_file(envd, folder):
    asking = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "x-a"}
    for headers in (ANONYMOUS, {"Host": f"49983-{envd.id}.localhost"} | ANONYMOUS):
        allowed = envd.request("OPTIONS", f"/{PROCESS}/Start", None, headers | asking)
        assert (allowed.status, allowed.headers["Access-Control-Allow-Headers"]) == (204, "x-a")

    path = f'{folder}/a "b"\r\n.html'
    envd.write(path, b"<script>alert(1)</script>").expect(200)
    headers = envd.request("GET", envd.signed(path, "read"), None, ANONYMOUS).headers
    assert headers["Content-Type"] == "application/octet-stream"
    assert headers["Content-Disposition"] == "attachment; filename*=UTF-8''a%20%22b%22%0D%0A.html"
    assert headers["X-Content-Type-Options"] == "nosniff"
    assert headers["Content-Security-Policy"].startswith("sandbox")
    assert headers["Access-Control-Allow-Origin"] == "*"
    assert "Content-Disposition" not in envd.read(f"{path}.not").headers


def test_a_read_has_a_length_and_takes_a_range(envd, folder):
    assert envd.write(folder, b"").expect(200) == [
        {"name": os.path.basename(folder), "path": folder, "type": "file"}
    ]
    assert envd.read(folder).headers["Content-Length"] == "0"
    envd.write(folder, b"0123456789").expect(200)
    for asked, wanted, span in [
        ("2-4", b"234", "2-4"),
        ("7-", b"789", "7-9"),
        ("-2", b"89", "8-9"),
    ]:
        part = envd.read(folder, {"Range": f"bytes={asked}"})
        assert (part.status, part.body) == (206, wanted)
        assert part.headers["Content-Range"] == f"bytes {span}/10"
    assert envd.read(folder, {"Range": "bytes=10-"}).status == 416
    assert b"MemTotal" in envd.read("/proc/meminfo").body


def test_a_write_reaches_any_filesystem_and_goes_through_a_link(envd, folder):
    name = os.path.basename(folder)
    envd.sandbox.sh(f"ln -s /dev/shm/{name} {folder}")
    for path in (f"/dev/shm/{name}", folder):
        envd.write(path, path.encode()).expect(200)
        assert envd.read(f"/dev/shm/{name}").body == path.encode()
    home = envd.call(f"{FILESYSTEM}/Stat", {}).expect(200)["entry"]
    assert (home["name"], home["path"]) == ("user", "/home/user")
    assert envd.call(f"{FILESYSTEM}/Stat", {"path": "/"}).expect(200)["entry"]["name"] == "/"
    assert envd.call(f"{FILESYSTEM}/Stat", {"path": "/tmp/"}).expect(200)["entry"]["name"] == "tmp"


def test_a_form_is_taken_apart(envd, folder):
    almost = b"\r\n--edges\r\n--edg\r\n-" * 30_000
    body = form(
        ('name="note"', b"not a file"),
        (f'name="file"; filename="{folder}/a;%22\\b"', almost),
        (f"FILENAME={folder}/empty; name=file", b""),
    )
    for sent, coding in [(b"preamble\r\n" + body, None), (gzip.compress(body), "GZIP")]:
        headers = FORM | {"Content-Encoding": coding, "X-Metadata-Key": "v"}
        written = envd.write(None, sent, headers).expect(200)
        assert [item["name"] for item in written] == ['a;"\\b', "empty"]
        assert [item["metadata"] for item in written] == [{"key": "v"}] * 2
        assert [envd.read(item["path"]).body for item in written] == [almost, b""]


def test_a_bad_upload_leaves_the_file_as_it_was(envd, folder):
    envd.write(folder, b"earlier").expect(200)
    packed = gzip.compress(os.urandom(MIB))
    gzipped = {"Content-Encoding": "gzip"}
    for path, body, headers, words in [
        (folder, form(('name="file"', bytes(MIB)))[:-12], FORM, "last boundary"),
        (folder, form(('name="other"', b"x")), FORM, 'named "file"'),
        (folder, form(('name="other"', bytes(2 * MIB)), ("name=file", b"")), FORM, "outside"),
        (folder, form((f'name="{"x" * 20_000}"', b"")), FORM, "headers of a part"),
        (folder, b"x", {"Content-Type": "multipart/form-data"}, "boundary"),
        (None, form(('name="file"', b"x")), FORM, "no name"),
        (None, b"x", None, "no name"),
        (folder, packed[:-1], gzipped, "gzip"),
        (folder, packed[:-8] + bytes(8), gzipped, "gzip"),
        (folder, b"x", {"Content-Encoding": "br"}, "gzip"),
        (folder, b"x", {"X-Metadata-": "x"}, "metadata"),
        (folder, b"x", {"X-Metadata-Long": "x" * 20_000}, "bytes"),
    ]:
        assert_error(envd.write(path, body, headers), 400, 400, words)
        assert envd.read(folder).body == b"earlier"


@pytest.mark.slow
def test_streams_count_against_the_sandboxs_limit(api, sweep):
    envd = Envd.create(api)
    with contextlib.ExitStack() as streams:
        process = {"process": {"pid": streams.enter_context(envd.start("cat")).pid()}}
        for _ in range(511):
            streams.enter_context(envd.stream(f"{PROCESS}/Connect", process)).pid()
        assert envd.start("true").error()["code"] == "resource_exhausted"
        watch = envd.stream(f"{FILESYSTEM}/WatchDir", {"path": "/tmp"})
        assert watch.error()["code"] == "resource_exhausted"
        kill(envd, **process["process"])


@pytest.mark.slow
def test_a_flood_of_forged_signatures_is_refused_and_harms_nothing(envd):
    forged = envd.signed("/etc/passwd", "write")
    with ThreadPoolExecutor(200) as pool:
        answers = pool.map(lambda _: envd.request("GET", forged, None, ANONYMOUS), range(1000))
        assert {answer.status for answer in answers} <= {401, 429}
    assert envd.request("GET", envd.signed("/etc/passwd", "read"), None, ANONYMOUS).status == 200


@pytest.mark.slow
def test_a_large_compressed_form_takes_flat_memory(new_server, monkeypatch):
    # The sanitizer's quarantine of freed memory would pass for growth.
    monkeypatch.setenv("ASAN_OPTIONS", "quarantine_size_mb=1")
    server = new_server("--pool", 0)
    envd, block, sizes_kib = Envd.create(server.api), os.urandom(MIB // 2) + bytes(MIB // 2), []
    head, tail = form(("name=file", b"|")).split(b"|")

    def pieces():
        packer = zlib.compressobj(1, wbits=31)
        for piece in [head, *[block] * 256, tail]:
            yield packer.compress(piece)
            status = Path(f"/proc/{server.process.pid}/status").read_text()
            sizes_kib.append(int(re.search(r"RssAnon:\s+(\d+)", status)[1]))
        yield packer.flush()

    headers = envd.headers(FORM | {"Content-Encoding": "gzip"})
    with contextlib.closing(server.api.connect(urlsplit(server.api.data_url).netloc)) as connection:
        connection.request("POST", "/files?path=big", pieces(), headers)
        assert connection.getresponse().status == 200
    assert max(sizes_kib) - sizes_kib[32] < 8192, sizes_kib
    assert envd.sandbox.sh("stat -c %s big") == str(256 * MIB)
    assert envd.read("big", {"Range": f"bytes=-{MIB}"}).body == block


@pytest.mark.slow
def test_a_stream_ends_with_a_restart_and_its_process_goes_on(new_server):
    server = new_server("--pool", 0)
    envd = Envd.create(server.api)
    with envd.start("cat") as stream:
        process = {"process": {"pid": stream.pid()}}
        server.restart()
        assert stream.error()["code"] == "unavailable"
    with envd.stream(f"{PROCESS}/Connect", process) as stream:
        stream.pid()
        envd.call(f"{PROCESS}/SendInput", process | {"input": {"stdin": "aGk="}}).expect(200)
        assert stream.output() == b"hi"
