"""A guest that runs out of memory, processor time or disk."""

import pytest

from support import wait_until

TOUCH_1_GIB = "blocks = [b'x' * 2**24 for _ in range(64)]"


@pytest.mark.slow
def test_running_out_of_memory_kills_only_the_culprit(new_sandbox):
    sandbox = new_sandbox(resources={"memory_mib": 256, "vcpu": 2})
    assert sandbox.get()["resources"] == {"vcpu": 2, "memory_mib": 256, "disk_mib": None}
    assert sandbox.sh("nproc") == "2"
    assert 180 < int(sandbox.sh("awk '/^MemTotal/ { print $2 }' /proc/meminfo")) / 1024 <= 256
    bystander = sandbox.command("sleep", "999")
    bystander.attach().close()

    hog = sandbox.command("python3", "-c", TOUCH_1_GIB)
    exited = hog.attach().rest()[-2]
    assert (exited["exit_code"], exited["cause"]) == (137, "out_of_memory")
    assert hog.process()["cause"] == "out_of_memory"

    under_a_shell = sandbox.exec("sh", "-c", 'python3 -c "$0"; exit $?', TOUCH_1_GIB)
    assert (under_a_shell.exit_code, under_a_shell.json["cause"]) == (137, "out_of_memory")

    following = sandbox.exec("echo", "alive")
    assert following.stdout == b"alive\n"
    assert "cause" not in following.json
    assert "state" not in bystander.process()


def test_a_busy_guest_still_answers(new_sandbox):
    sandbox = new_sandbox()
    loops = [sandbox.command("sh", "-c", "while :; do :; done") for _ in range(8)]
    for loop in loops:
        loop.attach().close()
    assert len(sandbox.processes()) == 8
    assert b"root:" in sandbox.exec("cat", "/etc/passwd").stdout
    for loop in loops:
        loop.kill()
    wait_until(lambda: not sandbox.processes(), "the loops to end")


def test_a_full_disk_gives_errors_and_loses_nothing(api, new_sandbox):
    disk_mib = 32
    sandbox = new_sandbox(resources={"disk_mib": disk_mib})
    sandbox.sh("echo earlier >kept")

    filling = sandbox.exec("sh", "-c", "cat /dev/zero >filler")
    assert filling.exit_code != 0
    assert b"No space left on device" in filling.stderr
    assert 0.9 * disk_mib <= int(sandbox.sh("stat -c %s filler")) / 2**20 <= 1.25 * disk_mib
    writing = sandbox.exec("tee", "more", input="x" * 1_000_000)
    assert writing.exit_code != 0
    assert b"No space left on device" in writing.stderr

    for verb in ("pause", "suspend"):
        api.succeed(sandbox.begin(verb))
        sandbox.wake()
    assert sandbox.sh("rm filler && echo later >new && cat kept new") == "earlier\nlater"


def test_a_disk_is_as_large_as_asked(new_sandbox, sandbox):
    for guest, disk_mib in ((sandbox, 10240), (new_sandbox(resources={"disk_mib": 20000}), 20000)):
        size_mib = int(guest.sh("df --output=size --block-size=1M . | tail -n 1"))
        assert 0.95 * disk_mib <= size_mib <= 1.05 * disk_mib
