"""`sandbox.git`, against repositories inside the guest. Each call costs a login shell."""

import shlex
import uuid
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow_repeats

GIT_SERVER = Path(__file__).with_name("guest") / "git_server.py"
AUTHOR = {"author_name": "Ada O'Neil", "author_email": "ada@example.com"}
LOGIN = {"username": "ada", "password": "s3cret"}
COMMIT = "git -c user.name=Ada -c user.email=ada@example.com commit --quiet"


def sh(box, script, cwd=None):
    return box.commands.run(f"set -e; {script}", cwd=cwd).stdout.strip()


def git_fails(sdk, words):
    return pytest.raises(sdk.CommandExitException, match=words)


def changes(box, path):
    return {item.name: (item.status, item.staged) for item in box.git.status(path).file_status}


@pytest.fixture
def folder(box):
    path = f"/home/user/{uuid.uuid4().hex}"
    box.files.make_dir(path)
    yield path
    for made in (path, "~/.gitconfig", "~/.git-credentials"):
        box.files.remove(made)


@pytest.fixture
def repo(box, folder):
    """Has two commits of `a.txt` on `main`, and beside it a bare copy, `shared.git`."""
    sh(
        box,
        f"""git init --quiet --template= --initial-branch main repo; cd repo
        echo one >a.txt; git add a.txt; {COMMIT} -m one; echo two >a.txt; {COMMIT} -am two
        git clone --quiet --template= --bare . ../shared.git""",
        folder,
    )
    return f"{folder}/repo"


@pytest.fixture
def serve(box):
    """Starts a script in the background and gives the first line that it prints."""
    pids = []

    def start(script):
        pid, line = sh(box, f"exec 3< <(exec {script}); echo $!; head -1 <&3").splitlines()
        pids.append(pid)
        return line

    yield start
    sh(box, f"kill {' '.join(pids)}")


def test_init_add_commit_and_status(sdk, box, folder):
    path, name = f"{folder}/it's new", "a.txt"
    box.git.init(path, initial_branch="trunk")
    box.files.write_files([{"path": f"{path}/{item}", "data": "x"} for item in (name, "b.txt")])
    box.git.add(path, files=[name])
    assert changes(box, path) == {name: ("added", True), "b.txt": ("untracked", False)}
    box.git.add(path)
    message = 'Say "hi" to $USER and 世界'
    printed = box.git.commit(path, message, **AUTHOR).stdout
    assert message in printed
    status = box.git.status(path)
    assert (status.current_branch, status.is_clean) == ("trunk", True)

    with git_fails(sdk, "code 1") as failure:
        box.git.commit(path, "again", **AUTHOR)
    assert "nothing to commit" in failure.value.stdout
    with git_fails(sdk, "did not match any files"):
        box.git.add(path, files=["absent"])
    with git_fails(sdk, "not a git repository"):
        box.git.status(folder)
    with git_fails(sdk, "Permission denied"):
        box.git.init("/root/forbidden", bare=True)


def test_branches(sdk, box, repo):
    box.git.create_branch(repo, "topic")
    listed = box.git.branches(repo)
    assert (listed.branches, listed.current_branch) == (["main", "topic"], "topic")
    box.git.checkout_branch(repo, "main")
    box.git.delete_branch(repo, "topic", force=True)
    assert [entry.name for entry in box.files.list(f"{repo}/.git/refs/heads")] == ["main"]

    with git_fails(sdk, "already exists"):
        box.git.create_branch(repo, "main")
    with git_fails(sdk, "did not match"):
        box.git.checkout_branch(repo, "topic")
    with git_fails(sdk, "not found"):
        box.git.delete_branch(repo, "topic")
    with git_fails(sdk, "No such file"):
        box.git.branches(f"{repo}/absent")


def test_reset_and_restore(sdk, box, repo):
    box.git.restore(repo, ["a.txt"], source="HEAD~")
    assert box.files.read(f"{repo}/a.txt") == "one\n"
    box.files.write(f"{repo}/a.txt", "spoilt")
    box.git.reset(repo, mode="hard", target="HEAD")
    assert box.files.read(f"{repo}/a.txt") == "two\n"

    with git_fails(sdk, "unknown revision"):
        box.git.reset(repo, target="absent")
    with git_fails(sdk, "did not match"):
        box.git.restore(repo, ["absent"])


def test_configuration(sdk, box, repo):
    box.git.configure_user("Ada O'Neil", "ada@example.com")
    assert "name = Ada O'Neil" in box.files.read("/home/user/.gitconfig")
    box.git.set_config("user.name", "Local", scope="local", path=repo)
    assert box.git.get_config("user.name", scope="local", path=repo) == "Local"
    assert box.git.get_config("user.name", user="root") is None

    with git_fails(sdk, "Permission denied"):
        box.git.set_config("user.name", "Everyone", scope="system")
    with pytest.raises(sdk.AuthenticationException):
        box.git.get_config("user.name", user="nobody-here")
    with pytest.raises(sdk.InvalidArgumentException):
        box.git.configure_user("Ada", "ada@example.com", cwd="/absent")


def test_remotes_push_and_pull_through_git_daemon(sdk, box, folder, repo, serve):
    flags = f"--verbose --export-all --enable=receive-pack --base-path={folder} --reuseaddr"
    assert "Ready" in serve(f"git daemon {flags} --listen=127.0.0.1 2> >(tee -p /dev/null)")
    url, clone = "git://127.0.0.1/shared.git", f"{folder}/clone"
    box.git.clone(url, clone, branch="main", depth=1)
    assert box.files.exists(f"{clone}/.git/shallow")

    box.git.remote_add(repo, "origin", url)
    assert box.git.remote_get(repo, "origin") == url
    with pytest.raises(sdk.GitUpstreamException):
        box.git.push(repo)
    with pytest.raises(sdk.GitUpstreamException):
        box.git.pull(repo)
    sh(box, f"echo three >a.txt; {COMMIT} -am three", repo)
    box.git.push(repo, "origin", "main")
    box.git.pull(clone)
    assert box.files.read(f"{clone}/a.txt") == "three\n"

    assert box.git.remote_get(repo, "absent") is None
    with git_fails(sdk, "already exists"):
        box.git.remote_add(repo, "origin", url)


@pytest.fixture
def private_url(box, folder, repo, serve):
    box.files.write(f"{folder}/server.py", GIT_SERVER.read_text())
    arguments = [f"{folder}/server.py", folder, "{username}:{password}".format(**LOGIN)]
    return f"http://127.0.0.1:{serve(f'python3 {shlex.join(arguments)} 2>/dev/null')}/shared.git"


def test_credentials(sdk, box, folder, private_url):
    clone = f"{folder}/clone"
    with pytest.raises(sdk.GitAuthException):
        box.git.clone(private_url, clone)
    with pytest.raises(sdk.InvalidArgumentException):
        box.git.dangerously_authenticate("ada", "")
    box.git.dangerously_authenticate(**LOGIN, host=private_url.split("/")[2], protocol="http")
    box.git.clone(private_url, clone)
    assert box.files.read(f"{clone}/a.txt") == "two\n"


@pytest.mark.slow
@pytest.mark.once
def test_credentials_for_one_call_are_not_kept(sdk, box, folder, private_url):
    clone = f"{folder}/clone"
    with pytest.raises(sdk.GitAuthException):
        box.git.clone(private_url, clone, username="ada", password="wrong")
    box.git.clone(private_url, clone, **LOGIN)
    box.git.commit(clone, "empty", allow_empty=True, **AUTHOR)
    for method in (box.git.push, box.git.pull):
        with pytest.raises(sdk.GitAuthException):
            method(clone)
        method(clone, **LOGIN)
    assert sh(box, "git log -1 --format=%s", f"{folder}/shared.git") == "empty"
    assert LOGIN["password"] not in box.files.read(f"{clone}/.git/config")
