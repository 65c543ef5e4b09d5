"""The configuration file, as the server and its clients read it. No test here boots a VM."""

import contextlib
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from support import AIRLOCK, ROOT, Server, guard

SAMPLE = ROOT / "deploy" / "airlock.conf"
ONE_OFF = {"config", "detach", "stop", "purge", "help"}
NOBODY = 65534
QUIET = "pool = 0\nlisten = 127.0.0.1:0\ndata-listen = 127.0.0.1:0\n"


class Host:
    """A file in $AIRLOCK_CONFIG, whose first line names the state folder beside it."""

    def __init__(self, server):
        self.server, self.folder = server, server.folder
        self.path = self.folder / "airlock.conf"
        self.program = AIRLOCK
        self.write("")

    def write(self, text, mode=0o644):
        self.path.write_text("state = state\n" + text)
        self.path.chmod(mode)

    def run(self, *arguments, status=0, user=None, **variables):
        env = {"PATH": os.environ["PATH"], "HOME": self.folder, "AIRLOCK_CONFIG": self.path}
        env |= {"AIRLOCK_CACHE": os.environ.get("AIRLOCK_CACHE", "")} | variables
        done = subprocess.run(
            [self.program, *arguments],
            env=env,
            user=user,
            cwd="/",
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=guard(),
            check=False,
        )
        assert done.returncode == status, done.stderr
        return done.stdout + done.stderr


@pytest.fixture
def host():
    with contextlib.closing(Server()) as server:
        yield Host(server)
        server.run("serve", "--stop")
        for signpost in Path("/run/airlock").glob("state-*"):
            with contextlib.suppress(FileNotFoundError):
                if signpost.readlink().is_relative_to(server.folder):
                    signpost.unlink()


def sample_settings():
    return re.findall(r"^#([a-z0-9-]+) = (.*)$", SAMPLE.read_text(), re.MULTILINE)


def test_the_sample_has_every_flag_and_sets_none(host):
    usage = host.run("serve", "--help").split("Options:")[1].split("Examples:")[0]
    flags = set(re.findall(r"^ +(?:-\w, )?--([a-z0-9-]+)", usage, re.MULTILINE))
    assert sorted(name for name, _ in sample_settings()) == sorted(flags - ONE_OFF)
    assert all(line.startswith("#") for line in SAMPLE.read_text().splitlines() if line)


def test_every_value_of_the_sample_is_taken(host):
    """The file is applied in order, so a complaint of its last line passes all the others."""
    lines = [f"{name} = {value}\n" for name, value in sample_settings() if name != "state"]
    host.write("".join(lines) + "stop\n")
    assert f"line {len(lines) + 2}: --stop is" in host.run("serve", status=2)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("max_sandbxes = 1", "unknown name 'max-sandbxes'. Did you mean 'max-sandboxes'?"),
        ("purge", "--purge is for the command line alone"),
        ("detach = yes", "--detach is for the command line alone"),
        ("config = other.conf", "--config is for the command line alone"),
        ("pool = many", "--pool takes a whole number"),
        ("overcommit = 1,5", "--overcommit takes a ratio"),
        ("owner = no-such-user", "no user"),
        ("dns = resolver", "resolver"),
        ("allow-private = 10.0.0.0/33", "10.0.0.0/33"),
        ("tls-cert = gone.pem", "/gone.pem"),
        ("upstream-proxy = ftp://me:hunter2@proxy.test", "proxy"),
        ("database = mysql://me:hunter2@db.test", "--database takes"),
        ("lease = 1m", "--lease is for a cluster's worker"),
        ("vmm = xen", "xen"),
        ("listen = everywhere", "everywhere"),
    ],
)
def test_a_complaint_names_file_line_and_cause(host, text, cause):
    host.write(f"\n# A comment.\n{text}\n")
    complaint = host.run("serve", status=2 if "gone" not in text else 1)
    assert complaint.startswith(f"airlock: {host.path}: line 4: ")
    assert cause in complaint and "hunter2" not in complaint


def test_a_file_that_others_could_have_written_is_refused(host):
    for mode in (0o664, 0o646):
        host.write("", mode)
        assert "others can write" in host.run("serve", status=2)
        assert "others can write" in host.run("ls", status=1)
    host.write("stop\n")
    os.chown(host.path, NOBODY, NOBODY)
    assert f"belongs to user {NOBODY}" in host.run("serve", status=2)
    assert "line 2: --stop" in host.run("serve", status=2, SUDO_UID=str(NOBODY))
    assert not host.server.state.exists()


def test_the_flag_chooses_the_file_before_the_variable(host):
    host.write("vmm =\n")
    stop = ("serve", "--stop", "--purge", "--state", host.server.state)
    assert "line 2" in host.run(*stop, status=2)
    assert host.run(*stop, "--config", "none") == ""
    assert host.run(*stop, AIRLOCK_CONFIG="none") == ""
    relative = host.path.relative_to("/")
    assert "line 2" in host.run(*stop, "--config", relative, status=2, AIRLOCK_CONFIG="none")
    assert "No such file" in host.run(*stop, "--config", host.folder / "gone", status=2)
    assert "No such file" in host.run("ls", status=1, AIRLOCK_CONFIG=host.folder / "gone")
    os.mkfifo(host.folder / "pipe")
    assert "not a regular file" in host.run(*stop, "--config", host.folder / "pipe", status=2)


def test_a_mistake_elsewhere_in_the_file_prevents_no_stop_or_purge(host):
    host.write(QUIET)
    host.run("serve", "--detach")
    host.write("max_sandbxes = 1\npool = 1\npool = 2\nlisten =\nowner = no-such-user\n")
    assert host.run("serve", "--stop") == ""
    assert f"no server is running on {host.server.state}" in host.run("serve", "--stop")
    assert host.run("serve", "--purge") == ""
    assert not list((host.server.state / "data").iterdir())

    host.write("state = other\n")
    assert "line 2: state is already set" in host.run("serve", "--stop", status=2)
    host.write("[section]\n")
    assert "no server is running" in host.run("serve", "--stop", "--state", host.server.state)


def test_a_command_starts_the_configured_server_and_others_find_it(host):
    for name in "abc":
        (host.folder / f"{name}.json").write_text("{}")
    host.write(QUIET + "egress-profile = a=a.json\r\nEGRESS_PROFILE = 'b=b.json' # two\n")

    def profiles():
        assert host.server._learn_addresses()
        return [each["name"] for each in host.server.api.items("/v1/egress-profiles")]

    assert "starting a server" in host.run("pool", "set", "seed", "0")
    assert profiles() == ["a", "b"]
    assert host.server.api.url in host.run("env")
    assert f"running on {host.server.state}" in host.run("doctor")
    elsewhere = host.folder / "elsewhere"
    assert f"running in {elsewhere}" in host.run("ls", status=1, AIRLOCK_STATE=elsewhere)

    (host.folder / "a.json").unlink()
    assert host.run("serve", "--stop") == ""
    host.run("serve", "--detach", "--egress-profile", f"c={host.folder}/c.json")
    assert profiles() == ["c"]


def test_the_owner_finds_the_server_without_reading_its_secrets(host):
    host.program = shutil.copy(AIRLOCK, host.folder)
    text = QUIET + "owner = nobody\nupstream-proxy = http://me:hunter2@127.0.0.1:9\n"
    host.write(text)
    assert "every user can read the password on line 6" in host.run("serve", "--detach")
    host.write(text, 0o600)
    assert "password" not in host.run("serve", "--detach")
    assert host.run("env", user=NOBODY).splitlines()[0] == host.run("env").splitlines()[0]
    assert "owner = USER" in host.run("env", user=NOBODY - 1, status=1)


def test_no_command_starts_a_member_of_a_cluster(host):
    host.write("role = worker\n")
    assert "would join a cluster" in host.run("pool", "set", "seed", "0", status=1)
    assert not host.server.state.exists()


def test_doctor_checks_the_configured_vmm(host):
    host.write("vmm = firecracker\n")
    absent = {"AIRLOCK_FIRECRACKER": host.folder / "none"}
    assert re.search(r"^missing +vmm", host.run("doctor", status=1, **absent), re.MULTILINE)
    host.run("doctor", "--vmm", "qemu", **absent)
