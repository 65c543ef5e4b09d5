"""Many sandboxes: a burst of creates, and the memory of idle ones."""

import contextlib
import math
import re
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import agent
from bare_vmm import BareVmm
from figures import COMMAND, Report, expect_output, progress, summarise
from filesystems import scratch_folder
from floors import bare_vmm_like
from server import PATIENCE_S, Airlock, serve
from support.lab_network import Namespace

TITLES = {
    "burst": "A burst of creates, until the last",
    "bare_burst": "The same on the bare VMM",
    "burst_each": "One create of that burst",
}
TARGETS = [("burst", "bare_burst", 1.25)]
MEMORY_TARGET_MIB = 3
# As many as the server starts at a time: CREATE_WORKERS.
PACED_STARTS = 8
IDLE_S = 10
# The most that admission counts for a sandbox of 512 MiB, and for its base.
COUNTED_MIB = 736
POOL = 4


def field_mib(path: Path, name: str) -> float:
    found = re.search(rf"^{name}: +(\d+) kB", path.read_text(), re.MULTILINE)
    return int(found[1]) / 1024 if found else 0


def pss_mib(pids: list[int]) -> float:
    return sum(field_mib(Path(f"/proc/{pid}/smaps_rollup"), "Pss") for pid in pids)


@contextlib.contextmanager
def airlock_crowd(airlock: Airlock, count: int) -> Iterator[dict[str, float]]:
    """Yields each sandbox's seconds to its first output. Any failure ends the benchmark."""
    gate = threading.Barrier(count + 1)

    def arrive(_: int) -> tuple[str, float]:
        gate.wait()
        sandbox_id = airlock.create()
        return sandbox_id, expect_output(airlock.first_output(sandbox_id, COMMAND))

    with ThreadPoolExecutor(count) as threads:
        arrivals = threads.map(arrive, range(count))
        started = time.perf_counter()
        gate.wait()
        seconds = {sandbox_id: arrived - started for sandbox_id, arrived in arrivals}
        yield seconds
        list(threads.map(airlock.delete, seconds))


@contextlib.contextmanager
def bare_crowd(bare: BareVmm, count: int, at_once: int) -> Iterator[dict[int, float]]:
    """Likewise, by pid. At most `at_once` are between their start and their output."""
    prepared, arrived = threading.Barrier(count + 1), threading.Barrier(count + 1)
    turns, measured = threading.Semaphore(at_once), threading.Event()
    arrivals: dict[int, float] = {}

    def await_turn() -> None:
        prepared.wait()
        turns.acquire()

    def live() -> None:
        try:
            with (
                contextlib.closing(Namespace()) as network,
                network.entered(),
                bare.restored(await_turn) as clone,
            ):
                arrivals[clone.pid] = expect_output(agent.first_output(COMMAND))
                turns.release()
                arrived.wait()
                measured.wait()
        except threading.BrokenBarrierError:
            pass
        finally:
            # After a failure, nobody may wait for this one.
            turns.release()
            prepared.abort()
            arrived.abort()

    with ThreadPoolExecutor(count) as threads:
        lives = [threads.submit(live) for _ in range(count)]
        try:
            prepared.wait()
            started = time.perf_counter()
            arrived.wait(PATIENCE_S * math.ceil(count / 100))
            yield {pid: at - started for pid, at in arrivals.items()}
        finally:
            prepared.abort()
            arrived.abort()
            measured.set()
            for life in lives:
                life.result()


def sample_bursts(
    airlock: Airlock, bare: BareVmm, count: int, rounds: int
) -> dict[str, list[float]]:
    samples: dict[str, list[float]] = {row: [] for row in TITLES}
    for number in range(rounds):
        progress(f"bursts: round {number + 1} of {rounds}")
        airlock.wait_for_full_pool()
        floors = []
        for at_once in (count, PACED_STARTS):
            with bare_crowd(bare, count, at_once) as clones:
                floors.append(max(clones.values()))
        samples["bare_burst"].append(min(floors))
        with airlock_crowd(airlock, count) as sandboxes:
            samples["burst"].append(max(sandboxes.values()))
            samples["burst_each"] += sandboxes.values()
    return samples


def measure_memory(airlock: Airlock, bare: BareVmm, count: int) -> Report:
    """One kind after the other, since processes of one program share pages."""
    progress(f"{count} idle sandboxes")
    with bare_crowd(bare, count, PACED_STARTS) as clones:
        time.sleep(IDLE_S)
        floor = pss_mib(list(clones)) / count
    with airlock_crowd(airlock, count) as sandboxes:
        time.sleep(IDLE_S)
        parts = {role: pss_mib(pids) / count for role, pids in airlock.processes().items()}
        available = field_mib(Path("/proc/meminfo"), "MemAvailable")
        counted = airlock.call("GET", "/v1/info")["memory"]
        for sandbox_id in sandboxes:
            airlock.time_command(sandbox_id)
    above = sum(parts.values()) - floor
    host_capacity = counted["capacity_mib"] / overcommit_for(count)
    return {
        "sandboxes": count,
        "floor_mib": round(floor, 2),
        "parts_mib": {role: round(mib, 2) for role, mib in parts.items()},
        "above_floor_mib": round(above, 2),
        "target_mib": MEMORY_TARGET_MIB,
        "met": above <= MEMORY_TARGET_MIB,
        "overcommit": round(counted["reserved_mib"] / host_capacity, 1),
        "host_mib": round(field_mib(Path("/proc/meminfo"), "MemTotal")),
        "available_mib": round(available),
    }


def overcommit_for(count: int) -> int:
    usable = 0.8 * field_mib(Path("/proc/meminfo"), "MemTotal")
    return math.ceil((count + POOL + 1) * COUNTED_MIB / usable)


def benchmark(program: Path, burst: int, bursts: int, idle: int) -> Report:
    with scratch_folder() as folder:
        ratio = str(overcommit_for(idle))
        with serve(program, folder / "idle", 0, "--overcommit", ratio) as airlock:
            bare = bare_vmm_like(airlock, folder / "bare")
            memory = measure_memory(airlock, bare, idle)
            ratio = str(overcommit_for(burst))
            with serve(program, folder / "burst", POOL, "--overcommit", ratio) as pooled:
                samples = sample_bursts(pooled, bare, burst, bursts)
    return {"burst": burst, "memory": memory} | summarise(samples, TARGETS)


def print_memory(report: Report) -> None:
    memory = report["memory"]
    print(f"\nPSS for each of {memory['sandboxes']} idle sandboxes, in MiB")
    for role, mib in (memory["parts_mib"] | {"bare VMM": memory["floor_mib"]}).items():
        print(f"{role:36}{mib:9.2f}")
    verdict = "met" if memory["met"] else "MISSED"
    print(f"{'above the floor':36}{memory['above_floor_mib']:9.2f}", end="   ")
    print(f"target {memory['target_mib']}: {verdict}")
    print(f"They need --overcommit {memory['overcommit']},", end=" ")
    print(f"and left {memory['available_mib']} of {memory['host_mib']} MiB available.")
