"""A guest that floods its output, the network, its console or its disk harms only itself."""

import base64
import json
import re
import resource
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from guest import flood
from support import wait_until
from support.constants import constant
from support.jails import Process, dialler_of, jail_of
from support.lab_policy import destination, policy
from support.lab_world import ECHO_PORT, Resolver

pytestmark = pytest.mark.slow

MIB = 1 << 20
FLOOD = Path(flood.__file__).read_text()
POLICY = policy(destination("db.test", ports=[ECHO_PORT]), "*.api.test")


@pytest.fixture
def flooder(lab):
    return lab.create(network_policy=POLICY)


@pytest.fixture
def check_neighbour(guest):
    """It runs a command that resolves a name and connects, and one that writes to its disk."""
    guest.set_policy(POLICY)

    def check():
        assert guest.talk("db.test", ECHO_PORT) == ["hello"]
        assert guest.sh("echo fine >/tmp/note && sync /tmp/note && cat /tmp/note") == "fine"

    return check


def stored_size(lab, sandbox, but=None):
    """What the host's disk holds for the sandbox's VM, and in the server's log."""
    files = [*jail_of(lab.server, sandbox).folder.iterdir(), lab.server.log_path]
    return sum(file.stat().st_blocks * 512 for file in files if file.name != but)


def bytes_read(process):
    return int(re.search(r"rchar: (\d+)", (process.path / "io").read_text())[1])


def reasons_of(sandbox):
    return " ".join({entry["reason"] for entry in sandbox.decisions()})


def test_output_is_cut_for_exec_and_dropped_without_a_reader(lab, flooder, check_neighbour):
    server = Process(lab.server.process.pid)
    memory, stored = server.kib("RssAnon"), stored_size(lab, flooder, but="disk")
    unread = flooder.command("cat", "/dev/zero")
    with unread.attach() as stream:
        stream.until("stdout")
    with ThreadPoolExecutor() as pool:
        running = pool.submit(flooder.exec, "sh", "-c", "head -c 64M /dev/zero; echo end >&2")
        check_neighbour()
    result = running.result()
    assert len(result.stdout) == constant("EXEC_OUTPUT_MAX_SIZE")
    assert (result.exit_code, result.stderr, result.json["output_truncated"]) == (0, b"end\n", True)
    assert server.kib("RssAnon") < memory + 48 * 1024
    assert stored_size(lab, flooder, but="disk") < stored + MIB

    unread.kill()
    unread.wait_for_exit()
    batch = lab.api.get(f"{unread.process_path}/output").expect(200)
    assert batch["dropped"]
    kept = 0
    while batch["chunks"]:
        kept += sum(len(base64.b64decode(chunk["data_base64"])) for chunk in batch["chunks"])
        batch = lab.api.get(f"{unread.process_path}/output?after={batch['next_after']}").expect(200)
    assert 0 < kept <= constant("OUTPUT_KEPT_SIZE")


def test_connections_past_the_limit_are_reset(lab, world, flooder, check_neighbour):
    # The lab's hosts are in this process.
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    limit = constant("GATEWAY_MAX_FLOWS")
    gateway, dialler = jail_of(lab.server, flooder).gateway, dialler_of(lab.server)
    # Each pooled VM has a channel to the dialler.
    lab.api.await_full_pool()
    idle, dialler_idle = len(gateway.descriptors), len(dialler.descriptors)
    arguments = ("connections", str(limit + 200), "db.test", str(ECHO_PORT))
    holder = flooder.command("python3", "-c", FLOOD, *arguments)
    with holder.attach() as stream:
        assert json.loads(stream.until_output(b"\n")) == {"echoed": limit, "reset": 200}
    assert len(world.connections_to("db.test")) == limit
    assert f"already has {limit} connections" in reasons_of(flooder)
    assert len(gateway.descriptors) < constant("GATEWAY_MAX_FDS")
    assert len(gateway.threads) < constant("GATEWAY_MAX_THREADS")
    wait_until(lambda: len(dialler.descriptors) <= dialler_idle, "the dialler to let go")
    check_neighbour()

    holder.kill()
    wait_until(lambda: len(gateway.descriptors) < idle + 100, "the connections to end")
    assert flooder.talk("db.test", ECHO_PORT) == ["hello"]
    assert jail_of(lab.server, flooder).gateway == gateway


def test_refused_lookups_reach_no_resolver_and_bury_no_other_entry(
    lab, world, flooder, check_neighbour
):
    limit = constant("DECISIONS_MAX_ENTRIES")
    assert flooder.talk("db.test", ECHO_PORT) == ["hello"]
    stored = stored_size(lab, flooder, but="disk")
    with ThreadPoolExecutor() as pool:
        tally = pool.submit(flooder.python, FLOOD, "lookups", str(4 * limit), "other.test", "32")
        check_neighbour()
    assert tally.result() == {"answered": 4 * limit}
    assert world.names_asked == {"db.test"}
    entries = flooder.decisions()
    assert len(entries) == limit
    assert "db.test" in {entry.get("host") for entry in entries}
    assert stored_size(lab, flooder, but="disk") <= stored + constant("GATEWAY_MAX_FILE_SIZE")


def test_lookups_past_the_limit_fail_at_once(lab, flooder, check_neighbour, monkeypatch):
    limit, ignored, answer = constant("GATEWAY_MAX_LOOKUPS"), [], Resolver.datagram_received

    def ignore_the_flood(resolver, query, peer):
        if b"\3api\4test" in query.lower():
            ignored.append(query)
        else:
            answer(resolver, query, peer)

    monkeypatch.setattr(Resolver, "datagram_received", ignore_the_flood)
    count = str(2 * limit)
    with ThreadPoolExecutor() as pool:
        tally = pool.submit(flooder.python, FLOOD, "lookups", count, "api.test", count)
        wait_until(lambda: len(ignored) >= limit, "the lookups to reach the resolver")
        check_neighbour()
    assert tally.result() == {"failed": 2 * limit}
    assert f"{limit} lookups are under way" in reasons_of(flooder)
    assert len({re.search(rb"n\d+\x03api", query.lower())[0] for query in ignored}) == limit
    assert flooder.talk("db.test", ECHO_PORT) == ["hello"]


def test_only_the_end_of_the_console_is_kept(lab, flooder, check_neighbour):
    warden = jail_of(lab.server, flooder).warden
    memory, stored = warden.kib("RssAnon"), stored_size(lab, flooder, but="disk")
    enough = bytes_read(warden) + MIB
    script = r"""yes "$(printf '\033[2J flood')" >/dev/ttyS0"""
    flooder.command("sh", "-c", script, user="root").attach().close()
    wait_until(lambda: bytes_read(warden) > enough, "the console to overflow", 120)
    check_neighbour()
    assert warden.kib("RssAnon") < memory + 512
    assert stored_size(lab, flooder, but="disk") < stored + MIB // 2
    flooder.pause()
    flooder.wake()

    crash = {"command": ["sh", "-c", "echo c >/proc/sysrq-trigger"], "user": "root"}
    lab.api.post(f"{flooder.path}/exec", crash)
    wait_until(lambda: flooder.state == "failed", "the crash to be noticed")
    message = flooder.get()["failure_message"]
    assert len(message) < 1000 and message.isprintable()


def test_endless_writes_stay_within_the_disk(lab, check_neighbour):
    disk_mib = 32
    flooder = lab.create(resources={"disk_mib": disk_mib})
    stored = stored_size(lab, flooder, but="disk")
    script = "while :; do cat /dev/zero 2>&1 >filler; sync; rm filler; done"
    with flooder.command("sh", "-c", script, user="root").attach() as stream:
        stream.until_output(b"No space left on device")
        check_neighbour()
        for _ in range(2):
            stream.until_output(b"No space left on device")
        room = (disk_mib + constant("DISK_OVERHEAD_MIB")) * MIB
        assert disk_mib * MIB // 2 < stored_size(lab, flooder) - stored <= room
    flooder.delete()
