"""What suspends, wakes and forks cost, and that the cost follows what changed."""

import contextlib
import dataclasses
import os
import re
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from figures import COMMAND, OUTPUT, SETTLE_S, compare, describe_times, print_figures
from filesystems import UnavailableError, folder_on_filesystem, type_of
from server import Airlock, serve

MEMORY_MIB = {"small": 512, "large": 4096}
# How many suspends stand for the second, and for the last.
WINDOW = 5

# The block is longer than a compressor looks back, and far quicker to repeat than to draw anew.
WRITE = """python3 -c '
import os
block = os.urandom(16 << 20)
with open("written", "wb") as file:
    for left in range({} << 20, 0, -len(block)):
        file.write(block[:left])
'; sync"""
HOLD = """mkfifo /dev/shm/ask /dev/shm/answer; python3 -c '
import os
data = os.urandom({} << 20)
while True:
    open("/dev/shm/ask").read()
    data[::4096]
    open("/dev/shm/answer", "w").close()
' >/dev/null 2>&1 &"""
READ_HELD = ": >/dev/shm/ask; cat /dev/shm/answer"

TITLES = {
    "pool_miss": "Pool miss",
    "first_suspend_small": "First suspend, 512 MiB",
    "first_suspend_large": "First suspend, 4 GiB",
    "suspend_small": "Suspend, 512 MiB",
    "suspend_large": "Suspend, 4 GiB",
    "wake_small": "Wake, 512 MiB",
    "wake_large": "Wake, 4 GiB",
    "second_suspend": "Suspend number 2",
    "last_suspend": "Suspend number {suspends}",
    "pool_misses": "{children} pool misses at once",
    "fork": "Fork into {children}",
    "fork_holding": "The same, {held_mib} MiB in a process",
}
TARGETS = [
    ("suspend_large", "suspend_small", 1.5),
    ("wake_large", "wake_small", 1.5),
    ("wake_small", "pool_miss", 2.0),
    ("fork", "pool_misses", 1.0),
    ("fork_holding", "pool_misses", 1.0),
    # As fast, give or take the noise between two medians of so few samples.
    ("last_suspend", "second_suspend", 1.1),
]


@dataclasses.dataclass
class Plan:
    rounds: int
    written_mib: int
    held_mib: int
    children: int
    suspends: int


def memory_mib(vmm: Path) -> dict[str, float]:
    lines = re.findall(r"^(\w+): +(\d+) kB", (vmm / "smaps_rollup").read_text(), re.MULTILINE)
    sizes = {name: int(kib) / 1024 for name, kib in lines}
    return {
        "shared_mib": sizes["Shared_Clean"] + sizes["Shared_Dirty"],
        "private_mib": sizes["Private_Clean"] + sizes["Private_Dirty"],
        "pss_mib": sizes["Pss"],
    }


class Case:
    """All measures, on one server and with one amount written to each sandbox's disk."""

    def __init__(self, airlock: Airlock, plan: Plan, written_mib: int) -> None:
        self._airlock = airlock
        self._plan = plan
        self._written_mib = written_mib
        self._samples: dict[str, list[float]] = defaultdict(list)
        self._memory: dict[str, list[dict[str, float]]] = defaultdict(list)

    @contextlib.contextmanager
    def _prepared(self, size: str) -> Iterator[str]:
        with self._airlock.sandbox(resources={"memory_mib": MEMORY_MIB[size]}) as sandbox_id:
            if self._written_mib:
                self._airlock.sh(sandbox_id, WRITE.format(self._written_mib))
            yield sandbox_id

    @staticmethod
    def _start() -> float:
        time.sleep(SETTLE_S)
        return time.perf_counter()

    def _answered(self, sandbox_id: str) -> float:
        arrived, output = self._airlock.first_output(sandbox_id, COMMAND)
        if output != OUTPUT:
            raise RuntimeError(f"the command printed {output!r}")
        return arrived

    def _suspend_and_wake(self, sandbox_id: str) -> tuple[float, float]:
        started = self._start()
        self._airlock.act(sandbox_id, "suspend")
        suspend = time.perf_counter() - started
        started = self._start()
        self._airlock.act(sandbox_id, "wake")
        return suspend, self._answered(sandbox_id) - started

    def _measure_sizes(self) -> None:
        with self._prepared("small") as small, self._prepared("large") as large:
            for number in range(self._plan.rounds + 1):
                for size, sandbox_id in [("small", small), ("large", large)]:
                    suspend, wake = self._suspend_and_wake(sandbox_id)
                    self._samples[f"{'' if number else 'first_'}suspend_{size}"].append(suspend)
                    self._samples[f"wake_{size}"].append(wake)
                started = self._start()
                with self._airlock.sandbox() as sandbox_id:
                    self._samples["pool_miss"].append(self._answered(sandbox_id) - started)

    def _measure_repeats(self) -> None:
        taken = []
        with self._prepared("small") as sandbox_id:
            for _ in range(max(self._plan.suspends + WINDOW // 2, 1 + WINDOW)):
                self._airlock.sh(sandbox_id, "head -c 64K /dev/urandom >>log")
                taken.append(self._suspend_and_wake(sandbox_id)[0])
        self._samples["second_suspend"] = taken[1 : 1 + WINDOW]
        self._samples["last_suspend"] = taken[-WINDOW:]

    def _measure_burst(self, name: str, parent: str | None, then: str | None = None) -> None:
        """Until the last of a fork's children, or of as many new sandboxes, has answered."""
        airlock, count = self._airlock, self._plan.children
        earlier = airlock.vmms()
        started = self._start()
        obtain: Callable[[int], str]
        if parent:
            results = airlock.act(parent, "fork", {"count": count})["results"]
            obtain = [result["sandbox_id"] for result in results].__getitem__
        else:
            obtain = lambda _: airlock.create()  # noqa: E731

        def first_answer(number: int) -> tuple[str, float]:
            sandbox_id = obtain(number)
            return sandbox_id, self._answered(sandbox_id)

        with ThreadPoolExecutor(count) as pool:
            arrivals = dict(pool.map(first_answer, range(count)))
            self._samples[name].append(max(arrivals.values()) - started)
            if then:
                list(pool.map(lambda sandbox_id: airlock.sh(sandbox_id, then), arrivals))
            self._memory[name] += [memory_mib(vmm) for vmm in airlock.vmms() if vmm not in earlier]
            list(pool.map(airlock.delete, arrivals))
        # What this burst left unwritten must not slow the next.
        os.sync()

    def _measure_forks(self) -> None:
        with self._prepared("small") as idle, self._prepared("small") as holding:
            self._airlock.sh(holding, f"{HOLD.format(self._plan.held_mib)} {READ_HELD}")
            for _ in range(self._plan.rounds):
                self._measure_burst("pool_misses", None)
                self._measure_burst("fork", idle)
                self._measure_burst("fork_holding", holding, READ_HELD)

    def run(self) -> dict[str, Any]:
        self._measure_sizes()
        self._measure_repeats()
        self._measure_forks()
        times = describe_times({name: self._samples[name] for name in TITLES})
        memory = {
            name: {key: round(statistics.median(vm[key] for vm in vms), 1) for key in vms[0]}
            for name, vms in self._memory.items()
        }
        return {"times": times, "ratios": compare(times, TARGETS), "memory": memory}


def benchmark(program: Path, plan: Plan, reflink_dir: Path | None) -> dict[str, Any]:
    report: dict[str, Any] = {"format": 1, "command": COMMAND, "cpus": os.cpu_count()}
    report |= dataclasses.asdict(plan) | {"runtime": None, "cases": [], "not_measured": []}
    for reflinks, parent in [(False, None), (True, reflink_dir)]:
        try:
            with (
                folder_on_filesystem(reflinks, parent) as folder,
                serve(program, folder / "state", 0, "--overcommit", "8") as airlock,
            ):
                report["runtime"] = airlock.call("GET", "/v1/info")["runtime"]
                for written_mib in (0, plan.written_mib):
                    case = {"filesystem": type_of(folder), "reflinks": reflinks}
                    case["written_mib"] = written_mib
                    if sys.stderr.isatty():
                        print(heading(case), file=sys.stderr)
                    report["cases"].append(case | Case(airlock, plan, written_mib).run())
        except UnavailableError as error:
            hint = "; name a folder that has them with --reflink-dir" if reflinks else ""
            gap = f"{'with' if reflinks else 'without'} reflinks: {error}{hint}"
            print(f"!!! NOT MEASURED {gap}", file=sys.stderr)
            report["not_measured"].append(gap)
    return report


def heading(case: dict[str, Any]) -> str:
    reflinks = "with reflinks" if case["reflinks"] else "without reflinks"
    return f"{case['written_mib']} MiB written, {reflinks} ({case['filesystem']})"


def print_tables(report: dict[str, Any]) -> None:
    titles = {name: title.format_map(report) for name, title in TITLES.items()}
    print(f"{report['rounds']} rounds, {report['runtime']}, {report['cpus']} CPUs")
    for case in report["cases"]:
        print(f"\n== {heading(case)}\n")
        print_figures(case, titles)
        print(f"\n{'MiB in each VMM':36}{'shared':>9}{'private':>9}{'PSS':>9}")
        for name, sizes in case["memory"].items():
            print(f"{titles[name]:36}" + "".join(f"{size:9.1f}" for size in sizes.values()))
    for gap in report["not_measured"]:
        print(f"\n!!! NOT MEASURED {gap}")
