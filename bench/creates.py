"""How soon one new sandbox answers, and what the API adds to a command."""

import os
import random
import time
from collections.abc import Callable
from pathlib import Path

import agent
from bare_vmm import BareVmm
from figures import COMMAND, SETTLE_S, Report, expect_output, progress, summarise
from filesystems import scratch_folder
from floors import bare_vmm_like, gvisor_first_output, has_gvisor
from server import Airlock, serve
from support.lab_network import inside

TITLES = {
    "running": "First run in a running sandbox",
    "pool_hit": "Create to first output, pool hit",
    "bare_vmm": "Bare VMM, restore to first output",
    "pool_miss": "Create to first output, pool miss",
    "gvisor": "gVisor, runsc do to first output",
    "hit_ready": "Create until ready, pool hit",
    "miss_ready": "Create until ready, pool miss",
    "bare_ready": "Bare VMM, restore until ready",
    "agent": "A command, asked of the agent",
    "api": "A command, through the API",
}
TARGETS = [
    ("pool_hit", "running", 1.25),
    ("pool_miss", "bare_vmm", 1.15),
    ("pool_hit", "gvisor", 0.33),
    ("hit_ready", "bare_ready", 0.2),
    ("api", "agent", 1.15),
]
COMMANDS_PER_ROUND = 5
# The median that Perplexity gives for SPACE, on its own hosts with KVM.
SPACE_CREATE_MS = 60

# Seconds, by row.
Sample = dict[str, float]


def in_running_sandbox(airlock: Airlock) -> Sample:
    with airlock.sandbox() as sandbox_id:
        airlock.wait_for_full_pool()
        time.sleep(SETTLE_S)
        return {"running": airlock.time_command(sandbox_id)}


def from_create(airlock: Airlock, outcome: str, counter: str) -> Sample:
    before = airlock.pool()[counter]
    started = time.perf_counter()
    with airlock.sandbox() as sandbox_id:
        ready = time.perf_counter()
        arrived = expect_output(airlock.first_output(sandbox_id, COMMAND))
    if airlock.pool()[counter] != before + 1:
        raise RuntimeError(f"the create did not count among the pool's {counter}")
    return {f"pool_{outcome}": arrived - started, f"{outcome}_ready": ready - started}


def bare_to_output(bare: BareVmm) -> Sample:
    with bare.restored() as clone:
        return {"bare_vmm": expect_output(agent.first_output(COMMAND)) - clone.started}


def bare_to_ready(bare: BareVmm) -> Sample:
    with bare.restored() as clone:
        agent.ask_anything()
        return {"bare_ready": time.perf_counter() - clone.started}


def sample_creates(
    pooled: Airlock, unpooled: Airlock, bare: BareVmm, folder: Path, rounds: int
) -> list[Sample]:
    """Interleaved, so that all kinds see the same host. The first round is dropped."""
    measures: list[Callable[[], Sample]] = [
        lambda: in_running_sandbox(pooled),
        lambda: from_create(pooled, "hit", "hits"),
        lambda: bare_to_output(bare),
        lambda: from_create(unpooled, "miss", "misses"),
        lambda: bare_to_ready(bare),
    ]
    if has_gvisor():
        measures.append(lambda: {"gvisor": expect_output(gvisor_first_output(COMMAND, folder))})
    samples = []
    for number in range(rounds + 1):
        progress(f"creates: round {number} of {rounds}")
        for measure in measures:
            pooled.wait_for_full_pool()
            time.sleep(SETTLE_S)
            samples.append(measure())
    return samples[len(measures) :]


def ask_agent(network: int) -> float:
    with inside(network):
        started = time.perf_counter()
        return expect_output(agent.first_output(COMMAND)) - started


def sample_commands(airlock: Airlock, count: int) -> list[Sample]:
    """Both ways lead to the same agent. Shuffled, since a command affects the next one's time."""
    with airlock.sandbox() as sandbox_id:
        (vmm,) = airlock.vmms()
        with (vmm / "ns/net").open() as network:
            ways: dict[str, Callable[[], float]] = {
                "agent": lambda: ask_agent(network.fileno()),
                "api": lambda: airlock.time_command(sandbox_id),
            }
            order = list(ways) * count
            random.Random(1).shuffle(order)
            warm_up = list(ways) * COMMANDS_PER_ROUND
            samples = []
            for way in warm_up + order:
                time.sleep(SETTLE_S / 10)
                samples.append({way: ways[way]()})
    return samples[len(warm_up) :]


def benchmark(program: Path, rounds: int) -> Report:
    with (
        scratch_folder() as folder,
        serve(program, folder / "pooled", pool=1) as pooled,
        serve(program, folder / "unpooled", pool=0) as unpooled,
    ):
        bare = bare_vmm_like(unpooled, folder / "bare")
        samples = sample_creates(pooled, unpooled, bare, folder / "gvisor", rounds)
        samples += sample_commands(unpooled, COMMANDS_PER_ROUND * rounds)
        runtime = pooled.runtime
    taken = {row: [sample[row] for sample in samples if row in sample] for row in TITLES}
    report = {"command": COMMAND, "rounds": rounds, "runtime": runtime, "cpus": os.cpu_count()}
    if runtime != "qemu-tcg":
        report["space_create_ms"] = SPACE_CREATE_MS
    if not has_gvisor():
        report["not_measured"] = ["gVisor: install Debian's package runsc"]
    return report | summarise({row: times for row, times in taken.items() if times}, TARGETS)


def print_beside_space(report: Report) -> None:
    if published := report.get("space_create_ms"):
        hit, miss = (report["times"][row]["p50_ms"] for row in ("hit_ready", "miss_ready"))
        print(f"\nMedian creation: {hit} ms from the pool and {miss} ms without it.", end=" ")
        print(f"SPACE has published {published} ms, on other hardware.")
