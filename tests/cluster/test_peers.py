"""Who is let into a cluster, and a guest as it is reached through one replica or the other."""

import contextlib
import os
import socket
import ssl
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import trustme
from test_port_sessions import dial, read_until, start_tcp_server
from test_websocket import open_socket, until

from support import Sandbox, guard, new_key, output_of, wait_until
from support.cluster import PEER_PORT, new_join_token
from support.files import Files

MIB = 1 << 20


@pytest.fixture
def views(cluster):
    """One sandbox, through each replica."""
    made = cluster.api.create()
    return [Sandbox(replica.api, made.id) for replica in cluster.replicas]


def through(replica, session):
    session.api = replica.api
    return session


@contextlib.contextmanager
def socket_through(replica, session):
    with replica.host.entered():
        connection = open_socket(session)
    with connection:
        yield connection


@pytest.mark.parametrize(
    ("offer", "alert"),
    [("nothing", "CERTIFICATE_REQUIRED"), ("foreign", "UNKNOWN_CA"), ("1.2", "PROTOCOL_VERSION")],
)
def test_a_worker_answers_members_alone(cluster, offer, alert):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if offer == "foreign":
        trustme.CA().issue_cert("replica").configure_cert(context)
    if offer == "1.2":
        context.maximum_version = ssl.TLSVersion.TLSv1_2
    with cluster.replicas[0].host.entered():
        plain = socket.create_connection((cluster.workers[0].host.address, PEER_PORT), guard())
    with plain, pytest.raises(ssl.SSLError, match=alert), context.wrap_socket(plain) as secured:
        secured.recv(1)


def test_another_token_joins_nothing_and_no_key_is_on_a_disk(cluster):
    replica = cluster.replicas[1]
    replica.stop()
    token = replica.variables["AIRLOCK_JOIN_TOKEN"]
    replica.variables["AIRLOCK_JOIN_TOKEN"] = new_join_token()
    replica.launch()
    status = replica.process.wait(guard())
    replica.kill()
    replica.variables["AIRLOCK_JOIN_TOKEN"] = f"\ufeff {token}\r\n"
    assert status == 1
    assert "the join token is not that of the cluster" in replica.log
    replica.start()

    for member in cluster.members:
        for path in member.state.glob("data/*"):
            assert path.name not in {"secrets.key", "authority.json"}
            assert not (path.is_file() and b"PRIVATE KEY" in path.read_bytes())


def test_files_ports_and_figures_pass_through_either_replica(cluster, views):
    data = os.urandom(3 * MIB)
    Files(views[0]).put("/tmp/bulk", data).expect(200)
    assert Files(views[1]).get("/tmp/bulk").body == data

    _, port = start_tcp_server(views[0])
    session = views[0].session("port", port=port, protocol="tcp")
    for replica, view in zip(cluster.replicas, views, strict=True):
        with replica.host.entered(), dial(session) as connection:
            connection.send(b"e" + data[: MIB // 2])
            connection.send('{"type": "close_stdin", "seq": 1}')
            echoed, closed = read_until(connection, "closed")
        assert (echoed, closed["reason"]) == (data[: MIB // 2] + b"<end>", "backend_closed")
        assert view.api.get(f"{view.path}/stats").expect(200)["memory_current"] > 0

    views[0].exec("getent", "hosts", "denied.test")
    assert "denied.test" in views[1].api.get(f"{views[1].path}/network-log").body.decode()
    (variant, *_) = views[1].api.get("/v1/templates/seed").expect(200)["variants"]
    assert variant["runtime"] == views[1].get()["runtime"]


def test_replicas_agree_on_sockets_revocations_and_keys(cluster, views):
    one, other = cluster.replicas
    sessions = views[0].command("cat", stdin=True), views[0].session("file-watch", path="/tmp")
    for session in sessions:
        with socket_through(one, session) as first:
            until(first, "attached")
            with socket_through(other, session) as second:
                assert until(second, "error")[-1]["code"] == "session_already_attached"
            through(other, session).revoke()
            assert until(first, "closed")[-1]["reason"] == "revoked"

    key = new_key()

    def append(view, data=b"once"):
        return Files(view).try_write("/tmp/log", data, append=True, key=key)

    with ThreadPoolExecutor() as threads:
        assert [answer.status for answer in threads.map(append, views * 3)] == [200] * 6
    assert Files(views[1]).read("/tmp/log") == b"once"
    append(views[1], b"other").expect_error(409, "idempotency_conflict")


def test_a_stream_on_a_replica_keeps_its_sandbox_awake(cluster):
    idle_seconds = 2
    sandbox = cluster.replicas[0].api.create(idle_timeout=f"{idle_seconds}s")
    with sandbox.command("sleep", "infinity").attach() as stream:
        stream.until("process_started")
        time.sleep(3 * idle_seconds)
        assert sandbox.state == "running"
    wait_until(lambda: sandbox.state == "suspended", "the sandbox to go idle")


@pytest.mark.slow
def test_a_stream_outlasts_a_restart_of_its_worker_and_a_partition(cluster, views):
    one, worker = cluster.replicas[0], cluster.worker_of(views[0])
    worker.restart(*worker.flags, "--lease", "10m")
    views[0].sh("mkfifo /tmp/gate")
    with views[0].command("sh", "-c", "while cat /tmp/gate; do :; done").attach() as stream:
        stream.until("process_started")
        worker.stop()
        stream.until("backend_reconnecting")
        error = views[1].api.post(f"{views[1].path}/exec", {"command": ["true"]}).expect(503)
        assert error["retryable"]
        assert views[1].api.get("/v1/templates").status == 200
        worker.start()
        views[1].sh("echo restarted >/tmp/gate")
        assert output_of(stream.until("stdout")) == b"restarted\n"

        cluster.partition(one, worker.host)
        views[1].sh("echo healed >/tmp/gate")
        stream.until("backend_reconnecting")
        cluster.heal(one, worker.host)
        assert output_of(stream.until("stdout")) == b"healed\n"
