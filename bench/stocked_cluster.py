"""A private cluster that holds many suspended sandboxes, and its clients."""

import base64
import contextlib
import hashlib
import json
import os
import random
import re
import subprocess
import time
import uuid
from collections.abc import Iterator
from typing import Any, NamedTuple

import history
from figures import SETTLE_S
from server import PATIENCE_S
from support.cluster import Cluster
from support.teams import Org

ORGS = 8
SAMPLED_IDS = 20000
POLL_S = 0.05

MEMORY_KIB = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") // 1024
SETTINGS = {"shared_buffers": f"{MEMORY_KIB // 8}kB"}
FILLING = SETTINGS | {
    "fsync": "off",
    "autovacuum": "off",
    "wal_level": "minimal",
    "max_wal_senders": "0",
    "maintenance_work_mem": "512MB",
    "max_parallel_maintenance_workers": "0",
    "jit": "off",
}
MEASURING = SETTINGS | {"shared_preload_libraries": "pg_stat_statements"}


class Client:
    """One connection to one member, kept alive."""

    def __init__(self, member: Any, token: str) -> None:
        self._connection = member.api.connect(member.api.url.removeprefix("http://"))
        # A new connection would be made outside the member's namespace.
        self._connection.auto_open = False
        self._headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}

    def close(self) -> None:
        self._connection.close()

    def send(self, method: str, path: str, body: object = None, wait: bool = False) -> bytes:
        headers = dict(self._headers)
        if method != "GET":
            headers["Idempotency-Key"] = str(uuid.uuid4())
        # Unless it is told not to, a create waits for a second.
        headers["Prefer"] = f"wait={60 if wait else 0}"
        data = None if body is None else json.dumps(body).encode()
        self._connection.request(method, path, data, headers)
        response = self._connection.getresponse()
        answer = bytes(response.read())
        if response.status >= 300:
            raise RuntimeError(f"{method} {path}: {answer.decode()}")
        return answer

    def finish(self, accepted: bytes) -> str:
        """Waits for the operation to succeed, and returns its sandbox's id."""
        fields = json.loads(accepted)
        operation = fields.get("operation") or {"state": "queued"}
        while operation["state"] in {"queued", "running"}:
            path = f"/v1/operations/{fields['operation_id']}"
            operation = json.loads(self.send("GET", path, wait=True))
        if operation["state"] != "succeeded":
            raise RuntimeError(f"an operation failed: {operation['terminal_error']}")
        return str(fields["sandbox_id"])

    def operate(self, method: str, path: str, body: object = None) -> str:
        return self.finish(self.send(method, path, body, wait=True))


class Tenant(NamedTuple):
    org_id: str
    token: str
    sandbox_ids: list[str]  # a random sample, the oldest first

    def cursor_at(self, sandbox_id: str) -> str:
        """As src/api/cursor.c makes it. Paging there would take longer than the rest."""
        checksum = hashlib.sha256(f"sandboxes {self.org_id} \n{sandbox_id}".encode()).hexdigest()
        parts = (base64.urlsafe_b64encode(part.encode()) for part in (sandbox_id, checksum[:18]))
        return "pc1_" + ".".join(part.decode().rstrip("=") for part in parts)


class StockedCluster:
    def __init__(self) -> None:
        self._cluster = Cluster(worker_flags=("--pool", 1))
        self.tenants: list[Tenant] = []  # the first has most of the sandboxes
        self.runtime = ""

    def close(self) -> None:
        """Cluster.close would delete the sandboxes one by one."""
        self._cluster.cleanup.close()

    def sql(self, statements: str) -> list[tuple[str, ...]]:
        return list(self._cluster.postgres.sql(statements, self._cluster.database))

    def start(self, stored: int) -> None:
        """The calling thread must outlive the cluster, whose engines end with it."""
        cluster = self._cluster
        cluster.start(workers=1)
        [worker] = cluster.workers
        self.runtime = cluster.node(worker)["runtime"]
        original = cluster.api.create(max_lifetime=history.LIFETIME)
        original.suspend()
        # As after an hour, it is then in the bucket alone.
        cluster.drain(worker)
        cluster.undrain(worker)
        tokens = {cluster.api.get("/auth/v1/me").expect(200)["org"]["id"]: cluster.api.token}
        for org in (Org(cluster.api) for _ in range(ORGS - 1)):
            tokens[org.id] = org.admin.token

        for member in cluster.members:
            member.stop()
        self._restart_postgres(FILLING)
        history.fill(self.sql, original.id, list(tokens), stored)
        self.tenants = [Tenant(org, token, self._sample(org)) for org, token in tokens.items()]
        self._restart_postgres(MEASURING)
        self.sql("CREATE EXTENSION pg_stat_statements")
        for member in cluster.members:
            member.launch()
        subprocess.run(["sync", "--file-system", cluster.postgres.data], check=True)
        for member in cluster.members:
            member.await_ready()
        cluster.await_workers()

    def _restart_postgres(self, settings: dict[str, str]) -> None:
        postgres = self._cluster.postgres
        postgres.stop()
        postgres.settings = settings
        postgres.start()

    def _sample(self, org_id: str) -> list[str]:
        rows = self.sql(
            f"SELECT id FROM sandboxes WHERE org_id = {history.literal(org_id)}"
            f" ORDER BY random() LIMIT {SAMPLED_IDS}"
        )
        return sorted(sandbox_id for (sandbox_id,) in rows)

    def any_id(self, older: int = 0) -> str:
        """Of a sandbox of the first tenant that has at least so many older ones."""
        ids = self.tenants[0].sandbox_ids
        return ids[random.randrange(older, len(ids))]

    def count(self) -> int:
        """As the organisations' counters have it."""
        return int(self.sql("SELECT sum(sandbox_count) FROM orgs")[0][0])

    @contextlib.contextmanager
    def client(self, replica: int = 0, tenant: int = 0) -> Iterator[Client]:
        replicas = self._cluster.replicas
        member = replicas[replica % len(replicas)]
        with contextlib.closing(Client(member, self.tenants[tenant].token)) as client:
            yield client

    @contextlib.contextmanager
    def logging_statements(self) -> Iterator[list[str]]:
        """At the end, the list has the lines that PostgreSQL logged meanwhile."""
        lines: list[str] = []
        self.sql("ALTER SYSTEM SET log_statement = 'all'; SELECT pg_reload_conf();")
        time.sleep(SETTLE_S)
        start = len(self._cluster.postgres.log)
        yield lines
        lines += self._cluster.postgres.log[start:].splitlines()
        self.sql("ALTER SYSTEM RESET log_statement; SELECT pg_reload_conf();")

    def pool(self) -> dict[str, int]:
        """From the worker itself: the replicas hear of it only when it renews its lease."""
        [worker] = self._cluster.workers
        with contextlib.closing(Client(worker, self.tenants[0].token)) as client:
            text = client.send("GET", "/metrics").decode()
        return {name: int(n) for name, n in re.findall(r"^airlock_pool_(\w+) (\d+)$", text, re.M)}

    def wait_for_full_pool(self) -> None:
        deadline = time.monotonic() + PATIENCE_S
        while not self.pool()["ready"]:
            if time.monotonic() > deadline:
                raise TimeoutError("the pool did not fill")
            time.sleep(POLL_S)
