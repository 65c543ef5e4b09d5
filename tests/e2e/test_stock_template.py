"""What a user finds in a sandbox of the stock template."""

import os

import pytest

PROGRAMS = "bash sudo python3 pip node npm cc make git curl tput ss pgrep realpath"


@pytest.mark.smoke
def test_the_guest_has_a_kernel_of_its_own(sandbox):
    with open("/proc/sys/kernel/random/boot_id") as host:
        assert sandbox.sh("cat /proc/sys/kernel/random/boot_id") != host.read().strip()
    assert sandbox.sh("uname -n") != os.uname().nodename
    assert sandbox.sh(". /etc/os-release; echo $ID") == "debian"


def test_the_user_and_sudo(sandbox):
    assert sandbox.sh("id -un; id -gn; stat -c %U:%G ~") == "user\nuser\nuser:user"
    result = sandbox.exec("sudo", "-n", "id", "-u")
    assert (result.stdout, result.stderr) == (b"0\n", b"")


@pytest.mark.parametrize("user", ["user", "root"])
def test_login_shells_print_nothing(sandbox, user):
    result = sandbox.exec("/bin/bash", "-l", "-c", "true", user=user)
    assert (result.exit_code, result.stdout, result.stderr) == (0, b"", b"")


def test_the_expected_programs_are_there(sandbox):
    assert sandbox.sh(f"for p in {PROGRAMS}; do command -v $p >/dev/null || echo $p; done") == ""
    assert sandbox.sh("command -v mcp-gateway || true") == ""
    assert (
        sandbox.sh("test -x $(git --exec-path)/git-daemon && tput -T xterm-256color colors")
        == "256"
    )


@pytest.mark.slow
def test_the_toolchains_work(sandbox):
    source = '#include <stdio.h>\nint main(void) { puts("from C"); }'
    assert sandbox.sh("cd $(mktemp -d) && cat >a.c && make -s a && ./a", input=source) == "from C"
    assert sandbox.sh("node -p '6 * 7'") == "42"
    assert sandbox.sh("python3 -m pip --version").startswith("pip ")


def test_the_usual_kernel_services_work(sandbox):
    script = """
import ctypes, os, socket
open("attributes", "w").close()
os.setxattr("attributes", "user.colour", b"red")
assert os.getxattr("attributes", "user.colour") == b"red"
assert os.stat(".").st_size > 0
assert os.ttyname(os.openpty()[1]).startswith("/dev/pts/")
libc = ctypes.CDLL(None)
assert libc.inotify_add_watch(libc.inotify_init(), b".", 0x100) > 0
with socket.create_server(("localhost", 0)) as listener:
    socket.create_connection(listener.getsockname()).close()
print("fine")
"""
    assert sandbox.sh("cd $(mktemp -d -p ~) && python3 -", input=script) == "fine"
    assert sandbox.sh("stat -c %a /tmp /dev/shm") == "1777\n1777"
    assert sandbox.sh("bash -c 'cat <(echo substituted)'") == "substituted"


def test_a_folder_of_the_template_can_be_renamed(new_sandbox, sandbox):
    # Not mv, which hides a refused rename by copying.
    rename = "import os; os.rename('/usr/share/perl5', '/opt/moved')"
    listing = sandbox.sh("ls /usr/share/perl5")
    own = new_sandbox()
    assert own.exec("python3", "-c", rename, user="root").stderr == b""
    assert own.sh("test ! -e /usr/share/perl5 && ls /opt/moved") == listing != ""
    assert sandbox.sh("ls /usr/share/perl5") == listing


def test_the_guest_has_one_link_and_listens_nowhere(sandbox):
    addresses = sandbox.sh("ip -brief -4 address", user="root").splitlines()
    assert [line.split()[0] for line in addresses] == ["lo", "eth0"]
    assert sandbox.sh("ip -6 route show default", user="root") == ""
    assert sandbox.sh("ss --no-header --listening --tcp", user="root") == ""


def test_clones_differ_in_randomness_and_name(new_sandbox):
    probe = "head -c 16 /dev/urandom | od -An -tx1; uname -n"
    lines = [line for _ in range(3) for line in new_sandbox().sh(probe).splitlines()]
    assert len(set(lines)) == 6
