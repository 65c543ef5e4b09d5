"""What `airlock serve` does as an API replica, as a worker and as both, and the commands around."""

import json
import os
import shutil
import signal
import socket
import subprocess

import pytest

from support import AIRLOCK, guard, wait_until
from support.cluster import NODES, SHORT_LEASE, new_join_token
from support.cluster_annex import commands_under, nodes_of
from support.contents import SMALL, assert_holds, create_marked
from support.jails import Process

NOBODY = 65534
PASSWORD = "hunter2hunter2"
DATABASE = ("--database", f"postgres://me:{PASSWORD}@db.test/airlock")
BLOBS = ("--blobs", "s3://airlock")
MEMBER = (*DATABASE, *BLOBS, "--join-token-file", "token")


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (("--role", "boss"), "api, worker or all"),
        (("--role", "api"), "needs --database (or $AIRLOCK_DATABASE) and --blobs"),
        (DATABASE, "needs --blobs (or $AIRLOCK_BLOBS) and --join-token-file"),
        ((*DATABASE, *BLOBS), "needs --join-token-file"),
        (("--database", f"mysql://me:{PASSWORD}@db.test/a"), "--database takes postgres://"),
        ((*DATABASE, "--blobs", "/mnt/blobs"), "--blobs takes s3://"),
        ((*DATABASE, *BLOBS, "--join-token-file", "blank"), "blank is empty"),
        ((*DATABASE, *BLOBS, "--join-token-file", PASSWORD * 4), "takes a file"),
        (("--emulate",), "this is a single machine"),
        ((*MEMBER, "--role", "API", "--drain-on-stop"), "this is an API replica"),
        ((*MEMBER, "--lease", "2s"), "from 3s to 60m"),
        ((*MEMBER, "--drain-timeout", "1m"), "needs --drain-on-stop"),
        ((*MEMBER, "--peer-address", "0.0.0.0:8070"), "--peer-address takes"),
        ((*MEMBER, "--node-name", "a/b"), "--node-name takes"),
        ((*MEMBER, "--node-name", "node_1"), "--node-name takes"),
    ],
)
def test_wrong_flags_are_named_and_no_password_is_repeated(tmp_path, flags, complaint):
    (tmp_path / "token").write_text("t" * 40)
    (tmp_path / "blank").write_text("\ufeff \r\n")
    command = [AIRLOCK, "serve", "--state", tmp_path / "state", *flags]
    done = subprocess.run(
        command, cwd=tmp_path, capture_output=True, text=True, timeout=guard(), check=False
    )
    assert done.returncode == 2
    assert complaint in done.stderr
    assert PASSWORD not in done.stderr
    assert not (tmp_path / "state").exists()


def test_a_command_starts_no_server_that_would_join_a_cluster(tmp_path):
    env = {"AIRLOCK_DATABASE": DATABASE[1], "AIRLOCK_STATE": str(tmp_path / "state")}
    done = subprocess.run(
        [AIRLOCK, "run", "--", "true"],
        env=env | {"HOME": str(tmp_path), "AIRLOCK_CONFIG": "none"},
        capture_output=True,
        text=True,
        timeout=guard(),
        check=False,
    )
    assert "with AIRLOCK_DATABASE set a new one would join" in done.stderr
    assert not (tmp_path / "state").exists()


def test_members_give_up_root_and_show_no_secret(cluster):
    replica, worker = cluster.replicas[0], cluster.workers[0]
    secrets = [cluster.postgres.password, cluster.s3.secret, worker.variables["AIRLOCK_JOIN_TOKEN"]]
    servers = Process(replica.process.pid), Process(worker.process.pid)
    assert all(0 not in server.uids for server in servers)
    assert not servers[0].children
    assert {path.name for path in replica.state.iterdir()} == {
        "lock",
        "local.sock",
        "replica-scratch",
    }
    processes = [*servers, *servers[1].children]
    shown = [
        (each.path / name).read_bytes() for each in processes for name in ("cmdline", "environ")
    ]
    text = b"".join(shown).decode(errors="replace") + cluster.log
    assert [secret for secret in secrets if secret in text] == []


def test_a_worker_serves_only_its_probes(cluster):
    worker = cluster.workers[0]
    for path in ("/healthz", "/readyz"):
        assert worker.api.get(path, token=None).status == 200
    refusal = worker.api.get("/v1/sandboxes", token=cluster.api.token)
    refusal.expect_error(404, "not_found")
    assert "API replicas" in refusal.json["message"]
    assert "API replicas" in worker.run("env").stderr


def test_the_commands_show_the_workers_and_their_sums(cluster):
    nodes = json.loads(cluster.run("node", "ls", "--json").stdout)
    assert sorted(node["name"] for node in nodes) == ["worker-1", "worker-2"]
    assert cluster.run("node", "ls", "-q").stdout.split() == sorted(node["id"] for node in nodes)
    assert [page[0]["id"] for page in cluster.api.pages(NODES, limit=1)] == [
        node["id"] for node in nodes
    ]
    capacity = sum(node["memory_capacity_mib"] for node in nodes)
    assert cluster.api.info()["memory"]["capacity_mib"] == capacity > 0
    assert "2 of 2 take sandboxes" in cluster.run("doctor").stdout

    assert cluster.run("node", "drain", "WORKER-1", nodes[0]["id"], "worker-2").returncode == 0
    assert cluster.run("node", "ls").stdout.count("ready,draining") == 2
    assert cluster.run("doctor").returncode == 1
    refused = cluster.run("node", "rm", "worker-1", "no/such:drain")
    assert (refused.returncode, refused.stdout) == (1, "")
    assert "the worker runs" in refused.stderr
    assert "no such worker" in refused.stderr
    assert cluster.run("node", "undrain", "worker-1", "worker-2").stdout == "worker-1\nworker-2\n"
    assert not any(node["draining"] for node in cluster.nodes().values())


@pytest.mark.slow
def test_node_drain_returns_once_the_sandboxes_have_left(cluster):
    command = [AIRLOCK, "run", "--state", cluster.state, "--memory", "256", "echo", "hi"]
    assert subprocess.check_output(command, timeout=guard(120)) == b"hi\n"
    sandbox, marks = create_marked(cluster.api)
    first = cluster.worker_of(sandbox)
    drained = cluster.run("node", "drain", first.name)
    assert (drained.returncode, drained.stdout) == (0, f"{first.name}\n")
    assert "1 sandbox" in drained.stderr
    assert cluster.node(first)["sandboxes"] == 0
    wait_until(lambda: sandbox.state == "running", "the sandbox to arrive")
    assert_holds(sandbox, "running", marks)
    assert cluster.worker_of(sandbox) not in (first, None)


def test_a_replica_waits_for_its_database_and_its_bucket_and_says_so(annex):
    replica = annex.replica()
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(replica.variables.setdefault("NOTIFY_SOCKET", f"{replica.folder}/notices"))
        manager.settimeout(guard())
        with annex.refusing(annex.postgres):
            replica.launch()
            replica.await_unready("database")
            assert replica.probe("/readyz") == (503, "waiting for the database")
            assert replica.probe("/healthz") == (200, "ok")
            replica.api.get("/v1/sandboxes").expect_error(503, "service_unavailable")
            assert manager.recv(1024).startswith(b"STATUS=waiting")
            replica.stop()
        with annex.refusing(annex.s3):
            replica.launch()
            replica.await_unready("bucket")
        replica.await_ready()
        wait_until(lambda: manager.recv(1024).startswith(b"READY=1\n"), "the notice")
        assert replica.api.info()["runtime"] == "none"
        replica.stop()
        assert manager.recv(1024).startswith(b"STOPPING=1\n")
    assert "waiting for the database: " in replica.log
    assert "waiting for the bucket: " in replica.log
    assert annex.postgres.password not in replica.log


def test_a_replica_needs_no_root_and_no_vmm(annex):
    folder = annex.replica().folder
    os.chown(folder, NOBODY, NOBODY)
    program = shutil.copy(AIRLOCK, folder)
    variables = {"AIRLOCK_STATE": f"{folder}/state", "AIRLOCK_CACHE": f"{folder}/cache"}
    variables |= {"PATH": "/nonexistent", "AIRLOCK_DATABASE": ""}

    def airlock(*words):
        done = annex.run(program, *words, variables=variables, user=NOBODY, group=NOBODY)
        assert done.returncode == 0, done.stderr
        return done.stdout

    listeners = ("--listen", "127.0.0.1:0", "--data-listen", "127.0.0.1:0")
    database = annex.variables["AIRLOCK_DATABASE"]
    try:
        airlock("serve", "--detach", "--role", "api", "--database", database, *listeners)
        assert "AIRLOCK_TOKEN" in airlock("env")
        assert airlock("node", "ls", "--json").strip() == "[]"
        commands = subprocess.check_output(["ps", "-wwo", "args", "--user", str(NOBODY)], text=True)
        assert "--database postgres://*" in commands
        assert annex.postgres.password not in commands
    finally:
        airlock("serve", "--stop", "--purge")
    assert not (folder / "state" / "replica-scratch").exists()
    assert not (folder / "cache").exists()


def test_only_the_current_join_token_opens_the_cluster(annex, tmp_path):
    first, second = annex.replica(), annex.replica()
    _, rotate = commands_under("The join token")
    (tmp_path / "join-token").write_text(f"\ufeff{annex.variables['AIRLOCK_JOIN_TOKEN']}\r\n")
    (tmp_path / "next-token").write_text(new_join_token())
    assert "no cluster has started" in annex.run("sh", "-c", rotate, cwd=tmp_path).stderr
    first.start()
    for line in commands_under("The join token"):
        annex.shell(line, tmp_path)
    status, said = second.fail_to_start()
    assert (status, "join token is not that of the cluster" in said) == (1, True)
    second.start("--join-token-file", tmp_path / "next-token")
    second.api.token = first.api.token
    assert first.api.sandboxes() == second.api.sandboxes() == []
    assert annex.run("sh", "-c", rotate, cwd=tmp_path).returncode == 1


def test_a_worker_without_kvm_stays_up_and_never_joins(annex):
    worker = annex.worker(emulate=False)
    # Where the host has KVM, the worker is shown an empty file instead.
    hidden = '[ ! -e /dev/kvm ] || mount --bind "$0" /dev/kvm; exec "$@"'
    empty = worker.folder / "empty"
    empty.touch()
    command = ["unshare", "--mount", "sh", "-c", hidden, empty, AIRLOCK, "serve"]
    with annex.popen(*command, "--state", worker.state, *worker.own_flags) as process:
        try:
            wait_until(lambda: "no KVM" in worker.probe("/readyz")[1], "the reason")
            assert worker.probe("/readyz")[0] == 503
            assert worker.probe("/healthz") == (200, "ok")
        finally:
            process.terminate()
        assert "--emulate" in process.communicate(timeout=guard())[1]
    assert process.returncode == 0
    assert annex.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'public'") == []


@pytest.mark.slow
def test_a_state_folder_serves_only_the_worker_that_made_it(new_annex):
    annex, other = new_annex(), new_annex()
    member = annex.both()
    member.start()
    (node,) = nodes_of(member)
    assert node["name"] == socket.gethostname()
    assert node["address"].startswith(f"{annex.host.address}:")
    sandbox, marks = create_marked(member.api)
    assert sandbox.get()["node_id"] == node["id"]
    assert "this is a worker" in member.run("doctor").stdout
    member.stop()

    member.variables = other.variables
    assert "a worker of another cluster" in member.fail_to_start()[1]
    assert "not a single machine's" in member.run("serve").stderr
    member.variables = annex.variables
    member.start()
    assert [each["id"] for each in nodes_of(member)] == [node["id"]]
    assert_holds(sandbox, "running", marks)


@pytest.mark.slow
def test_a_single_machine_s_folder_is_refused_to_a_worker_until_it_is_purged(annex, new_server):
    machine = new_server("--pool", 0)
    machine.stop()
    worker = annex.worker()
    worker.state = machine.state
    assert "`airlock cluster import`" in worker.fail_to_start()[1]
    assert worker.run("serve", "--purge").returncode == 0
    worker.start()
    worker.stop()


@pytest.mark.slow
def test_a_fenced_worker_joins_again_in_the_same_process(annex):
    member = annex.both("--lease", f"{SHORT_LEASE}s")
    member.start()
    sandbox, marks = create_marked(member.api)
    server = Process(member.process.pid)
    launcher = server.children

    def fence(times):
        annex.sql("UPDATE workers SET generation = generation + 1")
        wait_until(lambda: member.log.count("joined the cluster again") == times, "the worker")
        member.await_ready()
        assert_holds(sandbox, "running", marks)

    fence(1)
    files = sum(not name.startswith("socket:") for name in server.descriptors.values())
    fence(2)
    wait_until(
        lambda: (
            sum(not name.startswith("socket:") for name in server.descriptors.values()) <= files
        ),
        "the descriptors of the first node to close",
    )
    assert server.children == launcher
    assert member.api.create(resources=SMALL).sh("echo new") == "new"


@pytest.mark.slow
def test_a_drain_at_a_stop_is_unready_at_once_and_ends_on_a_signal_or_its_timeout(annex):
    member = annex.both("--drain-on-stop")
    member.start()
    sandbox, marks = create_marked(member.api)
    # The drain cannot end, as no archive reaches the bucket.
    with annex.refusing(annex.s3):
        member.process.send_signal(signal.SIGTERM)
        member.await_unready("stopping")
        assert sandbox.get()["id"] == sandbox.id
        member.stop()
    assert "there was another signal" in member.log
    member.start("--pool", 0, "--min-memory", 256, "--drain-timeout", "1s")
    wait_until(lambda: sandbox.state == "running", "the sandbox to run")
    assert_holds(sandbox, "running", marks)
    with annex.refusing(annex.s3):
        member.stop()
    assert "left here: timed out" in member.log
