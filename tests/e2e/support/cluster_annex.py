"""Further clusters on the engines of one that runs. All their members share one more host."""

import contextlib
import itertools
import os
import re
import subprocess

from .cluster import NODES, Member, Worker, new_join_token
from .server import AIRLOCK, ROOT, VMM
from .waiting import guard, wait_until

PORTS = itertools.count(9000)


class OnHost:
    """Its probes have a known port, so they can be asked before it is ready."""

    def place(self, port):
        self.own_flags = [*self.own_flags, "--listen", f"127.0.0.1:{port}"]
        self.api.url = self.probe_url = f"http://127.0.0.1:{port}"

    def run(self, *arguments):
        with self.host.entered():
            return super().run(*arguments)

    def probe(self, path):
        """The status and the text; 0 if nothing answers."""
        try:
            response = self.api.get(path, token=None)
        except ConnectionError:
            return 0, ""
        return response.status, response.body.decode()

    def await_unready(self, reason):
        def told():
            assert self.process.poll() is None, self.log
            status, text = self.probe("/readyz")
            return status == 503 and reason in text

        wait_until(told, f"/readyz to say {reason}")

    def fail_to_start(self, *flags):
        """The exit status, and what this start has logged."""
        before = len(self.log) if self.log_path.exists() else 0
        self.launch(*flags)
        status = self.process.wait(guard())
        self.process = None
        return status, self.log[before:]


class AnnexMember(OnHost, Member):
    pass


class AnnexWorker(OnHost, Worker):
    def _learn_addresses(self):
        return True


class Annex:
    """A new database and a new prefix in the bucket, with no member yet. Always close it."""

    def __init__(self, cluster, host, bucket):
        self.host, self.postgres, self.s3 = host, cluster.postgres, cluster.s3
        self.database = self.postgres.new_database()
        self.bucket, self.prefix = bucket, self.database
        self.variables = cluster.variables | {
            "AIRLOCK_DATABASE": self.postgres.url(self.database),
            "AIRLOCK_BLOBS": self.s3.url(f"{self.bucket}/{self.prefix}"),
            "AIRLOCK_JOIN_TOKEN": new_join_token(),
        }
        self.cleanup = contextlib.ExitStack()
        self.members = []

    def _add(self, kind, name, flags):
        member = kind(name, self.host, dict(self.variables), flags)
        self.cleanup.enter_context(contextlib.closing(member))
        member.place(next(PORTS))
        member.flags = ("--pool", 0, "--min-memory", 256)
        self.members.append(member)
        return member

    def replica(self):
        """Like the next two, it is not started yet."""
        return self._add(AnnexMember, "replica", ["--role", "api", "--data-listen", "127.0.0.1:0"])

    def worker(self, *flags, emulate=True):
        own = ["--role", "worker", "--vmm", VMM, "--peer-listen", ":0", *flags]
        return self._add(AnnexWorker, "worker", own + ["--emulate"] * emulate)

    def both(self, *flags):
        own = ["--vmm", VMM, "--emulate", "--data-listen", "127.0.0.1:0", "--peer-listen", ":0"]
        return self._add(AnnexMember, "member", [*own, *flags])

    def objects(self):
        return self.s3.objects(self.bucket, f"{self.prefix}/")

    def sql(self, statements):
        return self.postgres.sql(statements, self.database)

    def popen(self, *command, variables=None, **options):
        environment = os.environ | self.variables | (variables or {})
        environment["PATH"] = f"{AIRLOCK.parent}:{environment['PATH']}"
        with self.host.entered():
            return subprocess.Popen(
                [str(word) for word in command],
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
                **options,
            )

    def run(self, *command, **options):
        """On the members' host, with their variables."""
        with self.popen(*command, **options) as process:
            try:
                printed = process.communicate(timeout=guard(300))
            finally:
                process.kill()
        return subprocess.CompletedProcess(command, process.returncode, *printed)

    def shell(self, line, folder, **variables):
        done = self.run("bash", "-o", "pipefail", "-c", line, cwd=folder, variables=variables)
        assert done.returncode == 0, (line, done.stderr)
        return done

    @contextlib.contextmanager
    def refusing(self, engine):
        """Meanwhile every connection from the members' host to the engine fails at once."""
        rule = f"ip daddr {engine.address} meta l4proto tcp reject with tcp reset"
        chain = f"chain output {{ type filter hook output priority 0; {rule}; }}"
        self.host.nft(f"table ip outage {{\n{chain}\n}}\n")
        try:
            yield
        finally:
            self.host.nft("delete table ip outage")

    def close(self):
        self.cleanup.close()


def nodes_of(member):
    return member.api.get(NODES).expect(200)["data"]


def commands_under(heading):
    """The lines of the first block of commands under a heading of docs/backup.md."""
    page = (ROOT / "docs" / "backup.md").read_text()
    section = page.split(f"# {heading}\n", 1)[1]
    return re.search(r"```sh\n(.*?)```", section, re.DOTALL)[1].splitlines()


def run_on_machine(lines, machine, folder):
    variables = {"PATH": f"{AIRLOCK.parent}:{os.defpath}", "AIRLOCK_STATE": machine.state}
    variables["AIRLOCK_CONFIG"] = "none"
    command = ["bash", "-eo", "pipefail", "-c", "\n".join(lines)]
    subprocess.run(command, cwd=folder, env=variables, timeout=guard(300), check=True)
