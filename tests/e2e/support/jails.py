"""Looking at a server's jails from the host."""

import contextlib
import os
import signal
import sqlite3
from dataclasses import dataclass
from pathlib import Path

from .waiting import wait_until


@dataclass(frozen=True)
class Process:
    pid: int

    @property
    def path(self):
        return Path(f"/proc/{self.pid}")

    @property
    def status(self):
        lines = (self.path / "status").read_text().splitlines()
        return {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}

    @property
    def alive(self):
        try:
            return not self.status["State"].startswith("Z")
        except (FileNotFoundError, ProcessLookupError):
            return False

    @property
    def uids(self):
        return {int(uid) for uid in self.status["Uid"].split()}

    @property
    def children(self):
        found = []
        for process in all_processes():
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                if int(process.status["PPid"]) == self.pid:
                    found.append(process)
        return found

    @property
    def descriptors(self):
        """What each open descriptor points to."""
        targets = {}
        for link in (self.path / "fd").iterdir():
            with contextlib.suppress(FileNotFoundError):
                targets[int(link.name)] = os.readlink(link)
        return targets

    @property
    def threads(self):
        return [Process(int(name)) for name in os.listdir(self.path / "task")]

    @property
    def cgroup(self):
        """Its folder in version 2."""
        return Path("/sys/fs/cgroup" + (self.path / "cgroup").read_text().split("0::")[1].strip())

    def namespace(self, kind):
        return os.readlink(self.path / "ns" / kind)

    def kib(self, name):
        return int(self.status[name].split()[0])


def all_processes():
    return [Process(int(name)) for name in os.listdir("/proc") if name.isdigit()]


def launcher_of(server):
    children = Process(server.process.pid).children
    (launcher,) = (child for child in children if child.alive)
    return launcher


def dialler_of(server):
    """None while it is being replaced."""
    for child in launcher_of(server).children:
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            if child.status["Name"] == "airlock-dialler" and child.alive:
                return child
    return None


@dataclass(frozen=True)
class Jail:
    """`folder` holds the machine's files; the processes exist only while it has a VM."""

    state: Path
    id: str

    @property
    def folder(self):
        return self.state / "data" / "machines" / self.id

    @property
    def warden(self):
        return Process(int((self.state / "jails" / self.id).read_text().split()[0]))

    @property
    def gateway(self):
        _, line = (self.state / "jails" / self.id).read_text().splitlines()
        return Process(int(line.split()[0]))

    @property
    def vmm(self):
        (vmm,) = self.warden.children
        return vmm

    @property
    def running(self):
        return (self.state / "jails" / self.id).exists() and self.warden.alive


def jails_of(server):
    return [Jail(server.state, name) for name in os.listdir(server.state / "jails")]


def query(server, statement, *values):
    """Rows of the server's database."""
    address = f"file:{server.state}/data/airlock.db?mode=ro"
    with contextlib.closing(sqlite3.connect(address, uri=True)) as database:
        return database.execute(statement, values).fetchall()


def jail_of(server, sandbox):
    ((machine,),) = query(server, "SELECT machine_id FROM sandboxes WHERE id = ?", sandbox.id)
    return Jail(server.state, machine)


def folder_of_checkpoint(server, snapshot_id):
    ((machine,),) = query(server, "SELECT machine_id FROM checkpoints WHERE id = ?", snapshot_id)
    return Jail(server.state, machine).folder


def kill_and_wait(*processes):
    for process in processes:
        with contextlib.suppress(ProcessLookupError):
            os.kill(process.pid, signal.SIGKILL)
    wait_until(lambda: not any(each.alive for each in processes), "killed processes to end")
