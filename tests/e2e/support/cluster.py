"""
PostgreSQL, SeaweedFS, two API replicas and two workers, each in a network namespace of its own.

Each replica listens on its own loopback, at the ports where a balancer listens on the caller's. So
what `airlock env` prints leads to the balancer, which hands connections to them in turn.
"""

import contextlib
import functools
import itertools
import socket
import subprocess

from .audit import kill_jails, processes_of
from .client import Api
from .cluster_network import Switch
from .engines import Postgres, Seaweed
from .relay import dial_loopback, forwarding
from .server import AIRLOCK, VMM, Server
from .waiting import guard, wait_until

NODES = "/admin/api/v1/nodes"
PEER_PORT = 8070
PROBE_PORT = 8080
SHORT_LEASE = round(guard(5))  # seconds


class HostApi(Api):
    """Dials from inside a host's namespace."""

    def __init__(self, host):
        super().__init__(None, None, None)
        self.host = host

    def connect(self, address):
        connection = super().connect(address)
        with self.host.entered():
            connection.connect()
        return connection


class Member(Server):
    """Its `api` goes to it alone."""

    shares_boots = False

    def __init__(self, name, host, variables, flags):
        super().__init__()
        self.name, self.host, self.variables, self.own_flags = name, host, variables, flags
        self.api = HostApi(host)

    def launch(self, *flags):
        with self.host.entered():
            super().launch(*flags)

    def _delete_sandboxes_and_stop(self):
        """The sandboxes are the cluster's."""
        self.stop()


class Worker(Member):
    def _learn_addresses(self):
        self.api.url = f"http://127.0.0.1:{PROBE_PORT}"
        return True

    @property
    def vmms(self):
        """Its VMs' processes, as the host shows them."""
        return [vmm for _, warden in processes_of(self, "warden") for vmm in warden.children]

    def is_dialling(self, engine):
        """Whether it has sent the engine something that has not arrived."""
        with self.host.entered():
            command = ["ss", "--tcp", "--numeric", "--no-header", "dst", engine.address]
            sockets = subprocess.check_output(command, text=True).splitlines()
        return any(int(line.split()[2]) for line in sockets)

    def power_off(self):
        """Its server and all its VMs end at once."""
        self.kill()
        kill_jails(self)


class Cluster:
    """
    Stands in for a Server: `api`, `env`, `state` and `run` lead through the balancer. `flags` are
    for every member, and `worker_flags` for the workers. Made stopped. Always close it.
    """

    def __init__(self, *flags, worker_flags=()):
        self.flags, self.worker_flags = flags, worker_flags
        self.cleanup = contextlib.ExitStack()
        self.replicas, self.workers = [], []
        self.api = Api(None, None, None)

    @property
    def members(self):
        return self.replicas + self.workers

    @property
    def env(self):
        return self.replicas[0].env

    @property
    def state(self):
        return self.replicas[0].state

    @property
    def log(self):
        return "".join(member.log for member in self.members)

    def run(self, *arguments):
        return next(replica for replica in self.replicas if replica.process).run(*arguments)

    def _own(self, thing):
        return self.cleanup.enter_context(contextlib.closing(thing))

    def _start_engine(self, kind):
        host = self.switch.add_host()
        engine = self._own(kind(host, host.address))
        engine.start()
        return engine

    def start(self, workers=2):
        self.switch = self._own(Switch())
        self.s3, self.postgres = self._start_engine(Seaweed), self._start_engine(Postgres)
        self.bucket, self.database = self.s3.new_bucket(), self.postgres.new_database()
        self.variables = self.s3.variables | {
            "AIRLOCK_DATABASE": self.postgres.url(self.database),
            "AIRLOCK_BLOBS": self.s3.url(self.bucket),
            "AIRLOCK_JOIN_TOKEN": new_join_token(),
            "no_proxy": "*",
        }
        self.ports = self._open_balancer(), self._open_balancer()
        for _ in range(2):
            self.add_replica().launch()
        for _ in range(workers):
            self.add_worker().launch()
        for member in self.members:
            member.await_ready()
        first = self.replicas[0].api
        self.api.url, self.api.data_url, self.api.token = first.url, first.data_url, first.token
        self.await_workers()

    def _open_balancer(self):
        listener = socket.create_server(("127.0.0.1", 0), backlog=socket.SOMAXCONN)
        dial = functools.partial(self._dial, listener.getsockname()[1], itertools.count())
        return self.cleanup.enter_context(forwarding(listener, dial))

    def _dial(self, port, turns):
        first = next(turns) % len(self.replicas)
        for replica in self.replicas[first:] + self.replicas[:first]:
            with contextlib.suppress(ConnectionRefusedError):
                return dial_loopback(replica.host.fd, port)
        raise ConnectionRefusedError("no replica listens")

    def add_replica(self):
        """Not yet started."""
        flags = ["--role", "api", "--listen", f"127.0.0.1:{self.ports[0]}"]
        flags += ["--data-listen", f"127.0.0.1:{self.ports[1]}"]
        name, host = f"api-{len(self.replicas) + 1}", self.switch.add_host()
        replica = self._own(Member(name, host, dict(self.variables), flags))
        replica.flags = self.flags
        self.replicas.append(replica)
        return replica

    def add_worker(self):
        """Not yet started."""
        name, host = f"worker-{len(self.workers) + 1}", self.switch.add_host()
        self.switch.give_uplink(host)
        peer = f"{host.address}:{PEER_PORT}"
        flags = ["--role", "worker", "--node-name", name, "--vmm", VMM, "--emulate"]
        flags += ["--listen", f"127.0.0.1:{PROBE_PORT}"]
        flags += ["--peer-listen", peer, "--peer-address", peer]
        worker = self._own(Worker(name, host, dict(self.variables), flags))
        worker.flags = (*self.flags, *self.worker_flags)
        self.workers.append(worker)
        return worker

    def nodes(self):
        """The operator's view of the workers, by name."""
        return {node["name"]: node for node in self.api.get(NODES).expect(200)["data"]}

    def node(self, worker):
        return self.nodes().get(worker.name)

    def await_state(self, worker, state):
        def reached():
            node = self.node(worker)
            return node if node and node["state"] == state else None

        return wait_until(reached, f"{worker.name} to be {state}")

    def await_workers(self):
        for worker in self.workers:
            self.await_state(worker, "ready")

    def worker_of(self, sandbox):
        """None if it is on none."""
        names = {node["id"]: name for name, node in self.nodes().items()}
        name = names.get(sandbox.get()["node_id"])
        return next((worker for worker in self.workers if worker.name == name), None)

    def begin_drain(self, worker):
        assert self.api.post(f"{NODES}/{worker.name}:drain").status < 300

    def drain(self, worker):
        """Returns once it holds nothing, and what it held has arrived."""
        self.begin_drain(worker)

        def empty():
            node = self.node(worker)
            return node["sandboxes"] == node["operations"] == 0 and not any(
                sandbox["state"] == "migrating" for sandbox in self.api.sandboxes()
            )

        wait_until(empty, f"{worker.name} to drain", 120)

    def undrain(self, worker):
        assert self.api.post(f"{NODES}/{worker.name}:undrain").status < 300

    @contextlib.contextmanager
    def only(self, worker):
        """Meanwhile the others are drained."""
        others = [other for other in self.workers if other is not worker]
        for other in others:
            self.drain(other)
        yield
        for other in others:
            self.undrain(other)

    def await_vms(self, *counts):
        """Waits until the host shows so many VMs of each worker."""

        def reached():
            return tuple(len(worker.vmms) for worker in self.workers) == counts

        wait_until(reached, f"the workers to have {counts} VMs")

    def partition(self, member, *hosts):
        """Cuts it off from these hosts, or from all. Its guests still reach the outside."""
        self.switch.cut(member.host, hosts or self.switch.hosts)

    def heal(self, member, *hosts):
        self.switch.heal(member.host, hosts or self.switch.hosts)

    def close(self):
        """Leaves nothing behind. Fails on an unclean exit or a sanitizer's report."""
        with self.cleanup:
            if self.api.token:
                self.api.delete_sandboxes([item["id"] for item in self.api.sandboxes()])


def new_join_token():
    command = [AIRLOCK, "cluster", "token"]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.strip()
