"""Watches in a real guest: what they outlast, and their limits."""

import contextlib

import pytest

from support import wait_until
from support.envd import Envd

FILESYSTEM = "filesystem.Filesystem"
WATCHES_MAX = 64


@pytest.fixture(scope="module")
def envd(api):
    made = Envd.create(api)
    yield made
    made.sandbox.delete()


@pytest.fixture
def folder(envd):
    """In memory, where an emulated guest makes files fastest."""
    path = envd.sandbox.sh("mktemp -d -p /dev/shm")
    yield path
    envd.sandbox.sh(f"rm -r {path}")


class Watcher:
    def __init__(self, envd, path, **fields):
        self.envd = envd
        self.id = envd.call(f"{FILESYSTEM}/CreateWatcher", {"path": path} | fields).expect(200)

    def poll(self):
        return self.envd.call(f"{FILESYSTEM}/GetWatcherEvents", self.id)

    def news(self):
        events = self.poll().expect(200).get("events", [])
        return [(event["type"].removeprefix("EVENT_TYPE_"), event["name"]) for event in events]

    def close(self):
        self.envd.call(f"{FILESYSTEM}/RemoveWatcher", self.id).expect(200)


def watching(envd, path, **fields):
    return contextlib.closing(Watcher(envd, path, **fields))


def lookouts(envd):
    """Processes, but for the agent, that hold an inotify instance."""
    script = "find /proc/[0-9]*/fd -lname 'anon_inode:inotify' 2>/dev/null | cut -d/ -f3"
    return envd.sandbox.sh(script, user="root").split()


def test_an_upload_looks_like_a_write_and_a_poll_has_it_at_once(envd):
    with watching(envd, "~") as watcher:
        envd.write("a", b"1").expect(200)
        assert watcher.news() == [("CREATE", "a"), ("WRITE", "a")]
        envd.write("a", b"2").expect(200)
        assert watcher.news() == [("WRITE", "a")]
        envd.sandbox.sh("for n in $(seq 50); do echo >> a; done")
        assert watcher.news() == [("WRITE", "a")]
        assert watcher.news() == []


def test_no_file_is_missed_in_folders_that_are_made_and_moved_at_speed(envd):
    envd.sandbox.sh("mkdir race")
    with watching(envd, "race", recursive=True) as watcher:
        script = """
            for (1..40) { mkdir "a$_"; mkdir "a$_/b"; rename "a$_", "z$_"; open F, ">z$_/b/f" }"""
        assert envd.sandbox.exec("perl", "-e", script, cwd="race").exit_code == 0
        assert {("CREATE", f"z{n}/b/f") for n in range(1, 41)} <= set(watcher.news())


def test_a_watcher_outlasts_a_suspend_and_a_stream_leaves_nothing_behind(envd, folder):
    with watching(envd, folder) as watcher:
        with envd.stream(f"{FILESYSTEM}/WatchDir", {"path": folder}) as stream:
            assert next(stream) == {"start": {}}
            envd.sandbox.sh("mkdir before", cwd=folder)
            envd.sandbox.suspend()
            envd.sandbox.wake()
        envd.sandbox.sh("mkdir after", cwd=folder)
        assert watcher.news() == [("CREATE", "before"), ("CREATE", "after")]
        wait_until(lambda: len(lookouts(envd)) == 1, "the stream's process to end")
    wait_until(lambda: not lookouts(envd), "the watcher's process to end")


def test_a_watch_whose_process_is_killed_says_so(envd, folder):
    watcher = Watcher(envd, folder)
    with envd.stream(f"{FILESYSTEM}/WatchDir", {"path": folder}) as stream:
        next(stream)
        envd.sandbox.sh(f"kill -9 {' '.join(lookouts(envd))}", user="root")
        assert "killed" in stream.error()["message"]
    assert watcher.poll().expect(404)["code"] == "not_found"


def test_a_watcher_reports_a_full_queue_and_goes_on(envd, folder):
    with watching(envd, folder) as watcher:
        script = 'open A, ">a"; open B, ">b"; for (1..5100) { syswrite A, 1; syswrite B, 1 }'
        assert envd.sandbox.exec("perl", "-e", script, cwd=folder).exit_code == 0
        assert "events were lost" in watcher.poll().json["message"]
        envd.sandbox.sh("rm a", cwd=folder)
        assert watcher.news() == [("REMOVE", "a")]


def test_watches_are_limited_and_leave_the_user_its_own(envd, folder):
    with contextlib.ExitStack() as cleanup:
        for _ in range(WATCHES_MAX):
            cleanup.enter_context(watching(envd, folder))
        refusal = envd.call(f"{FILESYSTEM}/CreateWatcher", {"path": folder}).expect(429)
        assert f"{WATCHES_MAX} watches" in refusal["message"]
        open_all = "for (1..128) { syscall(253) >= 0 or exit 1 }"  # inotify_init
        assert envd.sandbox.exec("perl", "-e", open_all).exit_code == 0
    Watcher(envd, folder).close()


def test_a_tree_with_too_many_folders_is_refused_or_reported(envd, folder):
    box, setting = envd.sandbox, "/proc/sys/fs/inotify/max_user_watches"
    usual = box.sh(f"cat {setting}; echo 4 > {setting}", user="root")
    try:
        with watching(envd, folder, recursive=True) as watcher:
            box.sh("mkdir 1 2 3 4", cwd=folder)
            assert "events were lost" in watcher.poll().json["message"]
        refusal = envd.call(f"{FILESYSTEM}/CreateWatcher", {"path": folder, "recursive": True})
        assert "max_user_watches" in refusal.expect(429)["message"]
    finally:
        box.sh(f"echo {usual} > {setting}", user="root")


@pytest.mark.slow
def test_a_stream_that_is_not_read_overflows_and_holds_nothing_up(envd, folder):
    with envd.stream(f"{FILESYSTEM}/WatchDir", {"path": folder}) as stream:
        next(stream)
        script = """open A, ">" . "a" x 250; open B, ">" . "b" x 250;
            for (1..60000) { syswrite A, 1; syswrite B, 1 }"""
        assert envd.sandbox.exec("perl", "-e", script, cwd=folder).exit_code == 0
        assert "events were lost" in stream.error()["message"]


@pytest.mark.slow
def test_a_watcher_outlasts_the_server(new_server):
    server = new_server("--pool", 0)
    envd = Envd.create(server.api)
    watcher = Watcher(envd, "~")
    envd.sandbox.sh("mkdir before")
    server.kill()
    server.start()
    envd.sandbox.sh("mkdir after")
    assert watcher.news() == [("CREATE", "before"), ("CREATE", "after")]
