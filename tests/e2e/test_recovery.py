"""Sandboxes outlive the server, and what goes wrong with one is told by its name."""

import contextlib
import json
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import Server, wait_until
from support.jails import dialler_of, jail_of, jails_of, kill_and_wait, launcher_of


@pytest.fixture(scope="module")
def private():
    with contextlib.closing(Server("--pool", 1)) as server:
        server.start()
        yield server


@pytest.fixture
def server(private):
    yield private
    private.api.delete_sandboxes([item["id"] for item in private.api.sandboxes()])


def failure_of(server, accepted):
    operation = server.api.finish(accepted)
    assert operation["state"] == "failed", operation
    return operation["terminal_error_code"], operation["terminal_error"]["message"]


@pytest.mark.parametrize("ending", ["kill", pytest.param("stop", marks=pytest.mark.slow)])
def test_sandboxes_outlive_the_server_and_the_pool_does_not(server, ending):
    running, paused, suspended = sandboxes = [server.api.create() for _ in range(3)]
    for sandbox in sandboxes:
        sandbox.sh("echo kept > /dev/shm/note")
    waiter = running.command("sh", "-c", "echo one; until [ -e go ]; do sleep 0.1; done; echo two")
    with waiter.attach() as stream:
        last_seen = stream.until("stdout")[-1].id
    paused.pause()
    suspended.suspend()
    server.api.await_full_pool()
    reserved = server.api.info()["memory"]["reserved_mib"]
    kept = {jail_of(server, sandbox).id for sandbox in sandboxes}
    (pooled,) = ((jail.warden, jail.gateway) for jail in jails_of(server) if jail.id not in kept)
    gateway, dialler = jail_of(server, running).gateway, dialler_of(server)

    getattr(server, ending)()
    wait_until(lambda: not any(each.alive for each in pooled), "the pool to end with its server")
    assert gateway.alive and dialler.alive
    server.start()
    wait_until(lambda: not dialler.alive, "the gateways to move to the new dialler")
    assert jail_of(server, running).gateway == gateway and gateway.alive

    assert [sandbox.state for sandbox in sandboxes] == ["running", "paused", "suspended"]
    server.api.await_full_pool()
    assert server.api.info()["memory"]["reserved_mib"] >= reserved
    running.sh("touch go")
    with waiter.attach(last_seen) as stream:
        assert stream.until_output(b"\n") == b"two\n"
    paused.wake()
    suspended.wake()
    running.suspend()
    running.wake()
    assert [sandbox.sh("cat /dev/shm/note") for sandbox in sandboxes] == ["kept"] * 3


@pytest.mark.parametrize(
    ("victim", "cause"), [("vmm", "killed by signal 9"), ("warden", "killed from outside")]
)
def test_a_dead_vm_fails_its_sandbox_alone(server, victim, cause):
    doomed, sibling = server.api.create(), server.api.create()
    jail = jail_of(server, doomed)
    vmm, gateway = jail.vmm, jail.gateway
    with doomed.command("sleep", "600").attach() as stream:
        stream.until("process_started")
        kill_and_wait(getattr(jail, victim))
        assert "process_exited" not in [event["type"] for event in stream.rest()]
    wait_until(lambda: doomed.state == "failed", "the sandbox to fail")
    assert cause in doomed.get()["failure_message"]
    assert doomed.get()["failure_code"] == "runtime_failure"
    assert not vmm.alive and not gateway.alive
    assert sibling.sh("echo fine") == "fine"


def refusal_in(sandbox):
    """What the gateway says of a host that it refuses, and so never dials; "" if it is dead."""
    return sandbox.sh("curl -s -H 'Host: denied.test' http://192.0.2.1/ || true")


def create_denying(server):
    egress = {"default_action": "deny", "deny": [{"domain": "denied.test"}]}
    return server.api.create(network_policy={"egress": egress})


def test_a_dead_gateway_is_replaced_with_its_policy_and_log(server):
    sandbox = create_denying(server)
    jail = jail_of(server, sandbox)
    for _ in range(3):
        kill_and_wait(jail.gateway)
        wait_until(lambda: "deny domain" in refusal_in(sandbox), "a new gateway")
    assert f"the gateway of {jail.id} has ended" in server.log
    log = server.api.get(f"{sandbox.path}/network-log").expect(200)["data"]
    assert sum("deny domain" in entry["reason"] for entry in log) == 3

    server.stop()
    kill_and_wait(jail.gateway)
    server.start()
    wait_until(lambda: "deny domain" in refusal_in(sandbox), "a gateway from the new server")


def test_a_dead_pooled_gateway_fails_no_create(server):
    server.api.await_full_pool()
    (jail,) = jails_of(server)
    kill_and_wait(jail.gateway)
    sandbox = create_denying(server)
    assert jail_of(server, sandbox) == jail
    assert "deny domain" in refusal_in(sandbox)


def test_a_dead_dialler_is_replaced_and_the_last_one_ends_by_itself(server):
    sandbox = server.api.create()
    server.api.await_full_pool()
    gateway = jail_of(server, sandbox).gateway
    kill_and_wait(dialler_of(server))
    dialler = wait_until(lambda: dialler_of(server), "a new dialler")
    wait_until(lambda: dialler.status["Threads"] == "3", "a channel for each of the two gateways")
    assert gateway.alive
    sandbox.delete()
    server.stop()
    wait_until(lambda: not dialler.alive, "the dialler to end")
    server.start()


def test_a_guest_panic_is_the_cause(server):
    sandbox = server.api.create()
    crash = {"command": ["sh", "-c", "echo c > /proc/sysrq-trigger"], "user": "root"}
    assert server.api.post(f"{sandbox.path}/exec", crash).status >= 400
    wait_until(lambda: sandbox.state == "failed", "the sandbox to fail")
    assert "Kernel panic" in sandbox.get()["failure_message"]


def test_a_dead_pooled_vm_is_replaced(server):
    server.api.await_full_pool()
    (jail,) = jails_of(server)
    kill_and_wait(jail.vmm)
    assert server.api.create().sh("echo fine") == "fine"
    wait_until(lambda: not jail.folder.exists(), "the dead machine to be removed")
    server.api.await_full_pool()


def test_the_server_ends_with_its_launcher_and_loses_nothing(server):
    sandbox = server.api.create()
    kill_and_wait(launcher_of(server))
    wait_until(lambda: server.process.poll() is not None, "the server to end")
    assert server.process.returncode == 1
    assert "the launcher has exited" in server.log
    server.kill()
    server.start()
    assert sandbox.sh("echo fine") == "fine"


def test_a_snapshot_that_cannot_be_restored_is_refused_and_kept(server):
    sandbox = server.api.create()
    sandbox.sh("echo kept > /dev/shm/note")
    sandbox.suspend()
    folder = jail_of(server, sandbox).folder
    snapshot, manifest = folder / "snapshot", folder / "manifest.json"
    whole, fields = snapshot.read_bytes(), json.loads(manifest.read_text())
    middle = len(whole) // 2

    def changed(**changes):
        return json.dumps(fields | changes).encode()

    for path, contents, complaint in [
        (snapshot, whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :], "damaged"),
        (snapshot, whole[:-1], "cut short"),
        (manifest, changed(runtime="other-vmm"), "start the server from a newer Airlock"),
        (manifest, changed(snapshot_format="0", vmm_version="0.1.2"), "install 0.1.2 again"),
        (manifest, changed(cpu="Other family 1"), "a host with that CPU"),
        (manifest, changed(cpu_features="f" * 64), "features that this one lacks"),
        (manifest, changed(format=2), "needs a newer Airlock"),
    ]:
        original = path.read_bytes()
        path.write_bytes(contents)
        code, message = failure_of(server, sandbox.begin("wake"))
        assert code == "failed_precondition" and complaint in message
        assert sandbox.state == "suspended"
        path.write_bytes(original)
    sandbox.wake()
    assert sandbox.sh("cat /dev/shm/note") == "kept"


def test_an_exec_outlives_a_server_that_is_stopped(server):
    sandbox = server.api.create()
    script = "touch begun; until [ -e go ]; do sleep 0.1; done; touch ended"
    with ThreadPoolExecutor(1) as thread:
        answer = thread.submit(
            server.api.post, f"/v1/sandboxes/{sandbox.id}/exec", {"command": ["sh", "-c", script]}
        )
        sandbox.sh("until [ -e begun ]; do sleep 0.1; done")
        server.stop()
        assert "the server is stopping" in str(answer.result().json)
    server.start()
    sandbox.sh("touch go")
    wait_until(lambda: "ended" in sandbox.sh("ls"), "the command to end by itself")


def test_a_failed_suspend_leaves_the_sandbox_running(server):
    sandbox = server.api.create()
    obstacle = jail_of(server, sandbox).folder / "snapshot.new"
    obstacle.mkdir()
    assert "save the VM" in failure_of(server, sandbox.begin("suspend"))[1]
    obstacle.rmdir()
    assert sandbox.state == "running"
    assert sandbox.sh("echo fine") == "fine"


def test_a_second_server_is_refused(server):
    second = server.run("serve")
    assert second.returncode == 1
    assert "another server is using it" in second.stderr
    assert server.run("env").returncode == 0


def test_a_folder_with_other_data_is_neither_used_nor_purged():
    stranger = Server()
    notes = stranger.state / "data" / "notes"
    notes.parent.mkdir(parents=True)
    notes.write_text("mine")
    os.chown(notes.parent, 1234, 1234)
    with contextlib.closing(stranger):
        for flag in ["--purge", "--listen=127.0.0.1:0"]:
            refused = stranger.run("serve", flag)
            assert refused.returncode == 1 and "not Airlock's" in refused.stderr
        assert os.listdir(stranger.state) == ["data"]
        assert notes.read_text() == "mine"
        notes.unlink()
        notes.parent.rmdir()


@pytest.mark.parametrize("planted", [".", "data"])
def test_a_state_folder_that_another_user_prepared_is_refused(planted):
    server = Server()
    (server.state / "data").mkdir(parents=True)
    os.chown(server.state / planted, 12345, 12345)
    refused = server.run("serve", "--listen", "127.0.0.1:0", "--data-listen", "127.0.0.1:0")
    os.chown(server.state / planted, 0, 0)
    server.close()
    assert refused.returncode == 1
    assert "belongs to user 12345" in refused.stderr
