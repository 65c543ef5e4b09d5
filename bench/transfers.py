"""File transfers through the API beside plain TCP over the same link, and their memory."""

import contextlib
import os
import re
import socket
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import agent
from bare_vmm import BareVmm
from filesystems import scratch_folder
from floors import bare_vmm_like
from server import PATIENCE_S, Airlock, serve

MIB = 1 << 20
RAW_PORT = 2024
TARGET = 0.8
BLOCK = os.urandom(MIB)
SOURCE, SINK = "/tmp/source", "/tmp/sink"
REMOVE_SINK = f"rm -f {SINK}; sync"
# Each has a direction, and what runs in the guest ahead of every transfer of a file.
CASES = {
    "upload": ("up", REMOVE_SINK),
    "download": ("down", f"cat {SOURCE} >/dev/null"),
    "uncached": ("down", f"sync; dd if={SOURCE} iflag=nocache count=0 status=none"),
}
# The agent and its workers, in KiB. A worker ends once the sockets hold the rest of its file.
AGENT_MEMORY = """for p in $(cat /sys/fs/cgroup/files/cgroup.procs) 1; do
    grep --no-messages RssAnon /proc/$p/status
done"""

TITLES = {
    "api": "Through the API",
    "tcp_file": "Raw TCP, with the file",
    "tcp": "Raw TCP, memory to memory",
}
FLOORS = ("tcp_file", "tcp")


def send_blocks(link: socket.socket, mib: int, midway: Callable[[], None]) -> None:
    for number in range(mib):
        link.sendall(BLOCK)
        if number == mib * 3 // 4:
            midway()


def drain(source: Any, mib: int, midway: Callable[[], None]) -> None:
    buffer = bytearray(MIB)
    for number in range(mib):
        if source.readinto(buffer) != MIB:
            raise RuntimeError("a download ended early")
        if number == mib // 4:
            midway()


class Transfers:
    """Every kind has the same client code on the host."""

    def __init__(self, airlock: Airlock, sandbox_id: str) -> None:
        self.airlock = airlock
        self.sandbox_id = sandbox_id

    def raw(self, direction: str, path: str, mib: int) -> None:
        with socket.create_connection((agent.ADDRESS[0], RAW_PORT), PATIENCE_S) as link:
            link.sendall(f"{direction} {mib * MIB} {path}".encode().ljust(256))
            if direction == "down":
                with link.makefile("rb") as source:
                    drain(source, mib, lambda: None)
                return
            send_blocks(link, mib, lambda: None)
            if link.recv(1) != b"!":
                raise RuntimeError("a raw upload failed")

    def api(
        self, direction: str, path: str, mib: int, midway: Callable[[], None] = lambda: None
    ) -> None:
        route = f"/v1/sandboxes/{self.sandbox_id}/files/content?path={path}"
        size = mib * MIB if direction == "up" else None
        with self.airlock.begin("PUT" if size else "GET", route, size) as connection:
            if size:
                send_blocks(connection.sock, mib, midway)
            with connection.getresponse() as response:
                if response.status != 200:
                    raise RuntimeError(f"{route}: {response.read().decode()}")
                if not size:
                    drain(response, mib, midway)


@contextlib.contextmanager
def raw_peer(bare: BareVmm) -> Iterator[None]:
    """A jail lets only the agent's own port through, so the floor runs on the bare VMM."""
    program = (Path(__file__).parent / "raw_peer.py").read_text()
    with bare.restored():
        start = ["sh", "-c", 'python3 -c "$0" "$1" >/dev/null; echo $?', program, str(RAW_PORT)]
        if agent.first_output(start, "root")[1] != b"0\n":
            raise RuntimeError("the raw peer did not start")
        yield


def measure_speed(transfers: Transfers, case: str, mib: int, rounds: int) -> dict[str, Any]:
    """The kinds take turns, and each ratio is of one round. The first round is dropped."""
    direction, preparation = CASES[case]
    path = SINK if direction == "up" else SOURCE
    kinds: dict[str, Callable[[], None]] = {
        "tcp": lambda: transfers.raw(direction, os.devnull, mib),
        "api": lambda: transfers.api(direction, path, mib),
        "tcp_file": lambda: transfers.raw(direction, path, mib),
    }
    speeds: dict[str, list[float]] = {name: [] for name in kinds}
    for number in range(rounds + 1):
        for name in list(kinds)[:: 1 if number % 2 else -1]:
            if name == "api":
                transfers.airlock.sh(transfers.sandbox_id, preparation)
            elif name == "tcp_file":
                agent.first_output(["sh", "-c", f"{preparation}; echo"], "root")
            started = time.perf_counter()
            kinds[name]()
            if number:
                speeds[name].append(mib / (time.perf_counter() - started))

    def ratio(floor: str) -> float:
        pairs = zip(speeds["api"], speeds[floor], strict=True)
        return round(statistics.median(api / raw for api, raw in pairs), 2)

    return {
        "mib_per_s": {name: round(statistics.median(taken), 1) for name, taken in speeds.items()},
        "ratios": {floor: ratio(floor) for floor in FLOORS},
    }


def private_kib(status: str) -> int:
    return sum(int(kib) for kib in re.findall(r"RssAnon:\s+(\d+)", status))


def measure_memory(transfers: Transfers, mib: int) -> dict[str, int]:
    """The larger of two readings: one during an upload, one during a download."""
    airlock, most = transfers.airlock, {"mib": mib, "server_kib": 0, "agent_kib": 0}

    def read() -> None:
        server = private_kib(Path(f"/proc/{airlock.pid}/status").read_text())
        guest = private_kib(airlock.sh(transfers.sandbox_id, AGENT_MEMORY))
        most["server_kib"] = max(most["server_kib"], server)
        most["agent_kib"] = max(most["agent_kib"], guest)

    transfers.api("up", SINK, mib, read)
    transfers.api("down", SINK, mib, read)
    airlock.sh(transfers.sandbox_id, REMOVE_SINK)
    return most


def benchmark(program: Path, rounds: int, mib: int, largest_mib: int) -> dict[str, Any]:
    with (
        scratch_folder() as folder,
        serve(program, folder / "state", pool=0) as airlock,
        raw_peer(bare_vmm_like(airlock, folder / "bare")),
        airlock.sandbox() as sandbox_id,
    ):
        transfers = Transfers(airlock, sandbox_id)
        transfers.raw("up", SOURCE, mib)
        transfers.api("up", SOURCE, mib)
        speeds = {case: measure_speed(transfers, case, mib, rounds) for case in CASES}
        sizes = (max(largest_mib // 16, 1), max(largest_mib // 4, 1), largest_mib)
        memory = [measure_memory(transfers, size) for size in sizes]
        runtime = airlock.call("GET", "/v1/info")["runtime"]
    setting = {"format": 1, "rounds": rounds, "mib": mib, "runtime": runtime, "target": TARGET}
    return setting | {"cpus": os.cpu_count(), "speeds": speeds, "memory": memory}


def print_tables(report: dict[str, Any]) -> None:
    print("{mib} MiB, {rounds} rounds, {runtime}, {cpus} CPUs\n".format(**report))
    cases = report["speeds"].values()
    print(f"{'MiB/s':36}" + "".join(f"{case:>10}" for case in report["speeds"]))
    for name, title in TITLES.items():
        print(f"{title:36}" + "".join(f"{case['mib_per_s'][name]:10.1f}" for case in cases))
    print("\nThe API's ratio to")
    for floor in FLOORS:
        ratios = [case["ratios"][floor] for case in cases]
        verdict = "met" if min(ratios) >= TARGET else "MISSED"
        figures = "".join(f"{ratio:10.2f}" for ratio in ratios)
        print(f"{TITLES[floor]:36}{figures}   target {TARGET}: {verdict}")
    print(f"\n{'KiB of memory, for a file of':36}{'server':>10}{'agent':>10}")
    for row in report["memory"]:
        print(f"{str(row['mib']) + ' MiB':36}{row['server_kib']:10}{row['agent_kib']:10}")
