"""How a cluster's control plane does with many stored sandboxes, beside one that has few."""

import collections
import contextlib
import json
import os
import re
import sys
import time
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

import history
from figures import COMMAND, OUTPUT, SETTLE_S, compare, describe_times
from stocked_cluster import ORGS, StockedCluster
from support.engines import TOOLS

TITLES = {
    "get": "Get",
    "first_page": "List, the first page",
    "deep_page": "List, a page at a random depth",
    "accepted": "Create, until accepted",
    "running": "Create, until running",
    "metrics": "A replica's /metrics",
}
TARGET = 2
LEAST_STORED = 500  # for full pages, and some sandboxes in each organisation
READS_PER_ROUND = 25
PAGE_SIZE = 100
CLIENTS = 16
COUNTED_LIVES = 3
AUDIT_DELAY_S = 0.5
# In the log, since pg_stat_statements counts a prepared BEGIN only once.
TRANSACTION_MARKS = ("READ READ ONLY", "LEVEL READ COMMITTED", "SET LOCAL synchronous_commit")
STATEMENTS_SHOWN = 5
CREATE = {"template": "seed"}

Samples = dict[str, list[float]]


def has_engines() -> bool:
    return (TOOLS / "weed").exists() and any(Path("/usr/lib/postgresql").glob("*/bin/postgres"))


def show_progress(text: str) -> None:
    if sys.stderr.isatty():
        print(f"{text:40}", end="\r", file=sys.stderr)


def time_reads(clusters: dict[str, StockedCluster], samples: Samples) -> None:
    with contextlib.ExitStack() as stack:
        clients = {size: stack.enter_context(one.client()) for size, one in clusters.items()}
        for client in clients.values():
            client.send("GET", "/v1/info")
        for _ in range(READS_PER_ROUND):
            for size, cluster in clusters.items():
                tenant = cluster.tenants[0]
                page = f"/v1/sandboxes?limit={PAGE_SIZE}"
                paths = {
                    "get": f"/v1/sandboxes/{cluster.any_id()}",
                    "first_page": page,
                    "deep_page": f"{page}&cursor={tenant.cursor_at(cluster.any_id(PAGE_SIZE))}",
                    "metrics": "/metrics",
                }
                for name, path in paths.items():
                    started = time.perf_counter()
                    answer = clients[size].send("GET", path)
                    samples[f"{name}_{size}"].append(time.perf_counter() - started)
                    if path.startswith(page) and len(json.loads(answer)["data"]) != PAGE_SIZE:
                        raise RuntimeError(f"{path}: the page is not full")


def time_create(cluster: StockedCluster) -> dict[str, float]:
    hits = cluster.pool()["hits_total"]
    with cluster.client() as client:
        client.send("GET", "/v1/info")
        time.sleep(SETTLE_S)
        started = time.perf_counter()
        answer = client.send("POST", "/v1/sandboxes", CREATE)
        accepted = time.perf_counter()
        sandbox_id = client.finish(answer)
        running = time.perf_counter()
        client.operate("DELETE", f"/v1/sandboxes/{sandbox_id}")
    if cluster.pool()["hits_total"] != hits + 1:
        raise RuntimeError("the create did not count among the pool's hits")
    cluster.wait_for_full_pool()
    return {"accepted": accepted - started, "running": running - started}


def take_samples(clusters: dict[str, StockedCluster], rounds: int) -> Samples:
    """The sizes take turns, also at going first. The first round is dropped."""
    samples: Samples = collections.defaultdict(list)
    for cluster in clusters.values():
        cluster.wait_for_full_pool()
    for number in range(rounds + 1):
        show_progress(f"round {number} of {rounds}")
        clusters = dict(reversed(clusters.items()))
        time_reads(clusters, samples)
        for size, cluster in clusters.items():
            for name, seconds in time_create(cluster).items():
                samples[f"{name}_{size}"].append(seconds)
        if number == 0:
            samples.clear()
    return samples


def sustain(cluster: StockedCluster, orgs: int, seconds: int) -> dict[str, Any]:
    """Each client changes one suspended sandbox after another, and waits for the worker."""
    started = time.perf_counter()

    def run_client(number: int) -> list[float]:
        taken: list[float] = []
        place, tenant = divmod(number, orgs)
        ids = cluster.tenants[tenant].sandbox_ids[place :: CLIENTS // orgs]
        with cluster.client(replica=place, tenant=tenant) as client:
            while (now := time.perf_counter()) < started + seconds:
                path = f"/v1/sandboxes/{ids[len(taken) % len(ids)]}"
                client.operate("PATCH", path, {"metadata": {"turn": str(len(taken))}})
                taken.append(time.perf_counter() - now)
        return taken

    with ThreadPoolExecutor(CLIENTS) as threads:
        taken = [one for some in threads.map(run_client, range(CLIENTS)) for one in some]
    rate = round(len(taken) / (time.perf_counter() - started), 1)
    load = {"organisations": orgs, "clients": CLIENTS, "operations": len(taken), "per_second": rate}
    return load | describe_times({"all": taken})["all"]


def count_transactions(cluster: StockedCluster) -> dict[str, int]:
    """Of a create, a command and a delete. The least of a few leaves out the members' upkeep."""
    counts = []
    for _ in range(COUNTED_LIVES):
        cluster.wait_for_full_pool()
        time.sleep(AUDIT_DELAY_S)
        with cluster.logging_statements() as log, cluster.client() as client:
            path = f"/v1/sandboxes/{client.operate('POST', '/v1/sandboxes', CREATE)}"
            result = json.loads(client.send("POST", f"{path}/exec", {"command": COMMAND}))
            client.operate("DELETE", path)
            time.sleep(AUDIT_DELAY_S)
        if result["stdout"].encode() != OUTPUT:
            raise RuntimeError(f"the command printed {result['stdout']!r}")
        reads, writes, unsynced = (sum(mark in line for line in log) for mark in TRANSACTION_MARKS)
        counts.append(
            {"reads": reads, "durable_writes": writes - unsynced, "other_writes": unsynced}
        )
    return {kind: min(count[kind] for count in counts) for kind in counts[0]}


def pages_per_call(cluster: StockedCluster) -> dict[str, float]:
    rows = cluster.sql(
        "SELECT query, sum(shared_blks_hit + shared_blks_read) / sum(calls)"
        " FROM pg_stat_statements WHERE userid <> current_user::regrole GROUP BY query"
    )
    return {query: round(float(pages), 1) for query, pages in rows}


def most_grown(clusters: dict[str, StockedCluster]) -> list[dict[str, Any]]:
    """A statement that reads every record stands out here, even if no request waits for it."""
    small, large = pages_per_call(clusters["small"]), pages_per_call(clusters["large"])
    ranked = sorted(large, key=lambda query: small.get(query, 0) - large[query])
    return [
        {"statement": query, "small": small.get(query, 0), "large": large[query]}
        for query in ranked[:STATEMENTS_SHOWN]
    ]


def benchmark(small: int, large: int, rounds: int, seconds: int) -> dict[str, Any]:
    sizes = {"small": small, "large": large}
    with ThreadPoolExecutor(len(sizes)) as starters, contextlib.ExitStack() as stack:
        clusters = {
            size: stack.enter_context(contextlib.closing(StockedCluster())) for size in sizes
        }
        show_progress("starting and filling")
        starts = [starters.submit(clusters[size].start, sizes[size]) for size in sizes]
        stack.callback(wait, starts)
        for start in starts:
            start.result()
        largest = clusters["large"]
        tables = history.bytes_by_table(largest.sql)
        stored = {size: cluster.count() for size, cluster in clusters.items()}
        times = describe_times(take_samples(clusters, rounds), digits=2)
        show_progress("counting transactions")
        transactions = count_transactions(largest)
        show_progress("sustained load")
        sustained = [sustain(largest, orgs, seconds) for orgs in (1, ORGS)]
        statements = most_grown(clusters)
        show_progress("")
    return {
        "format": 1,
        "rounds": rounds,
        "runtime": largest.runtime,
        "cpus": os.cpu_count(),
        "stored": stored,
        "times": times,
        "ratios": compare(times, [(f"{name}_large", f"{name}_small", TARGET) for name in TITLES]),
        "sustained": sustained,
        "bytes_per_sandbox": {table: round(size / large) for table, size in tables.items()},
        "transactions": transactions,
        "pages_per_call": statements,
    }


def print_tables(report: dict[str, Any]) -> None:
    print(f"{report['rounds']} rounds, {report['runtime']}, {report['cpus']} CPUs\n")
    print(f"{'Stored sandboxes':32}" + "".join(f"{n:18,}" for n in report["stored"].values()))
    print(f"{'':32}" + f"{'p50 ms':>9}{'p99 ms':>9}" * 2 + f"{'ratio':>9}")
    for title, ratio in zip(TITLES.values(), report["ratios"], strict=True):
        figures = [*report["times"][ratio["to"]].values(), *report["times"][ratio["of"]].values()]
        cells = "".join(f"{figure:9.2f}" for figure in [*figures, ratio["p50"]])
        print(f"{title:32}{cells}   target {TARGET}: {'met' if ratio['met'] else 'MISSED'}")

    print(f"\n{f'Operations of {CLIENTS} clients':32}{'a second':>9}{'p50 ms':>9}{'p99 ms':>9}")
    for load in report["sustained"]:
        cells = "".join(f"{load[name]:9.1f}" for name in ("per_second", "p50_ms", "p99_ms"))
        print(f"{'Organisations: ' + str(load['organisations']):32}{cells}")

    for title, key in {
        "Bytes for a stored sandbox": "bytes_per_sandbox",
        "Transactions for a create, a command and a delete": "transactions",
    }.items():
        parts = ", ".join(f"{name.replace('_', ' ')} {n}" for name, n in report[key].items())
        print(f"\n{title}: {sum(report[key].values())} ({parts})")

    print("\nPages for a call at each size, of the statements that grew most")
    for row in report["pages_per_call"]:
        statement = re.sub(r"^SELECT .*? FROM", "SELECT … FROM", row["statement"])
        print(f"{row['small']:9.1f}{row['large']:9.1f}   {statement[:78]}")
