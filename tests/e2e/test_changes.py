"""The list of changed files."""

import pytest

NOTHING = {
    "files": [],
    "monitoring_enabled": False,
    "observed_since": None,
    "retained_since": None,
    "cursor": None,
    "overflowed": False,
}


def ask(box, verb, body=None):
    return box.api.post(f"{box.path}/files:{verb}", body, key=True)


def enable(box, **fields):
    return ask(box, "changes_enable", fields or None).expect(200)


def modified(box, **fields):
    return ask(box, "modified", fields).expect(200)


def kinds(answer):
    return {item["path"]: item["kinds"] for item in answer["files"]}


@pytest.fixture
def box(sandbox):
    """The shared sandbox, with an empty folder ~/c."""
    sandbox.sh("mkdir c")
    yield sandbox
    ask(sandbox, "changes_disable").expect(200)
    sandbox.sh("rm -rf /home/user/c", user="root")


def test_the_home_is_tracked_from_when_that_is_asked_for(box):
    box.sh("cd c; echo > kept; echo > gone; echo > moved; mkdir old")
    assert modified(box) == NOTHING
    status = enable(box)
    box.sh(
        """cd c; mkdir -p a/b .git node_modules/x; echo > a/b/new; chmod 600 kept; rm gone
        mv moved 'há ha'; mv old older; echo > .git/index; echo > node_modules/x/y
        echo > "$(printf 'raw\\377')" """
    )
    answer = modified(box)
    assert kinds(answer) == {
        "c/a/b/new": ["created", "modified"],
        "c/kept": ["chmod"],
        "c/gone": ["removed"],
        "c/moved": ["renamed"],
        "c/há ha": ["created"],
        "c/old": ["renamed"],
        "c/raw\ufffd": ["created", "modified"],
    }
    assert {item["root"] for item in answer["files"]} == {"/home/user"}
    assert status == {"monitoring_enabled": True, "observed_since": answer["retained_since"]}
    assert all(item["last_modified_at"] >= status["observed_since"] for item in answer["files"])
    assert not answer["overflowed"]

    assert enable(box) == status
    absent = ask(box, "changes_enable", {"roots": ["absent"]})
    assert (absent.status, absent.details) == (404, {"resource": "path"})
    assert modified(box)["files"] == answer["files"]
    off = ask(box, "changes_disable").expect(200)
    assert off == {"monitoring_enabled": False, "observed_since": None}
    assert modified(box) == NOTHING


def test_cursor_since_and_window_narrow_the_list(box):
    enable(box, roots=["c"])
    box.sh("echo > c/a; echo > c/b")
    first = modified(box)
    assert modified(box, cursor=first["cursor"])["files"] == []
    box.sh("rm c/a")
    second = modified(box, cursor=first["cursor"])
    assert (kinds(second), second["overflowed"]) == ({"a": ["removed"]}, False)
    assert kinds(modified(box, since=second["files"][0]["last_modified_at"])) == kinds(second)
    assert modified(box, since="9999-01-01T01:00:00+01:00")["files"] == []
    assert list(kinds(modified(box, window_seconds=2**62))) == ["b", "a"]

    enable(box, roots=["c/"], use_default_excludes=False)
    assert modified(box, cursor=second["cursor"])["overflowed"]


def test_roots_and_globs_choose_the_files(box):
    box.sh("cd c; mkdir one two")
    enable(
        box,
        roots=["~/c/one/", "/home/user/c/two", "c/one"],
        include_globs=["*.{c,h}", ".git/HEAD"],
        exclude_globs=["/build"],
        use_default_excludes=False,
    )
    box.sh(
        """cd c/one; mkdir -p .git build x/build; touch a.c a.o build/b.c x/build/c.h .git/HEAD
        cd ..; rmdir two; mkdir two; touch two/a.c"""
    )
    found = sorted(item["root"][-3:] + ":" + item["path"] for item in modified(box)["files"])
    assert found == ["one:.git/HEAD", "one:a.c", "one:x/build/c.h", "two:.", "two:a.c"]


def test_a_root_that_leaves_with_its_parent_is_listed(box):
    box.sh("mkdir -p c/parent/root; touch c/parent/root/f")
    enable(box, roots=["c/parent/root"])
    box.sh("mv c/parent c/elsewhere")
    assert kinds(modified(box)) == {".": ["removed"]}


def test_it_has_the_users_rights(box):
    box.sh("mkdir -m 700 /home/user/c/private", user="root")
    ask(box, "changes_enable", {"roots": ["c/private"]}).expect_error(403, "forbidden")
    for user, seen in (("user", []), ("root", ["private/root"])):
        enable(box, roots=["/home/user/c"], user=user)
        box.sh(f"touch /home/user/c/private/{user}", user="root")
        assert list(kinds(modified(box))) == seen


@pytest.mark.parametrize(
    ("verb", "body", "status"),
    [
        ("changes_enable", {"enabled": False}, 400),
        ("changes_enable", {"roots": ["/etc/passwd"]}, 400),
        ("changes_enable", {"roots": ["a\0b"]}, 400),
        ("changes_enable", {"roots": ["c"] * 17}, 400),
        ("changes_enable", {"roots": "c"}, 422),
        ("changes_enable", {"user": "stranger"}, 400),
        ("changes_enable", {"include_globs": [""]}, 400),
        ("changes_enable", {"exclude_globs": ["!a"]}, 400),
        ("changes_enable", [], 422),
        ("modified", {"window_seconds": 0}, 400),
        ("modified", {"window_seconds": 1, "since": "2030-01-01T00:00:00Z"}, 400),
        ("modified", {"since": "yesterday"}, 400),
        ("modified", {"cursor": "cc1_x"}, 400),
    ],
)
def test_bad_requests_are_refused(sandbox, verb, body, status):
    ask(sandbox, verb, body).expect_error(status, "invalid_request")


def test_the_list_outlasts_a_suspend_and_goes_into_a_fork(new_sandbox, sweep):
    box = new_sandbox()
    enable(box)
    box.sh("touch before; kill -9 -1 || true")
    box.suspend()
    assert ask(box, "modified", {}).status == 409
    box.wake()
    (child,) = box.fork()
    child.sh("touch after")
    assert list(kinds(modified(child))) == ["before", "after"]
    assert list(kinds(modified(box))) == ["before"]


@pytest.mark.slow
def test_old_changes_make_way(box):
    enable(box, roots=["c"])
    box.sh("cd c; seq 10100 | xargs touch")
    answer = modified(box)
    assert answer["overflowed"]
    assert 0 < len(answer["files"]) <= 10000
    assert answer["retained_since"] > answer["observed_since"]
    box.sh("touch c/last")
    later = modified(box, cursor=answer["cursor"])
    assert (list(kinds(later)), later["overflowed"]) == (["last"], False)
