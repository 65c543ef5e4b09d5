"""A sandbox's gateway beside HAProxy and nginx, passing TLS through and intercepting it."""

import contextlib
import os
import ssl
import statistics
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import gateway_origin as origin
import gateway_proxies
from figures import Report, describe_times, progress
from filesystems import scratch_folder
from gateway_client import ONCE, Client
from gateway_origin import INTERCEPTED, PASSED
from gateway_proxies import Proxy
from server import serve
from support.lab_network import Namespace

MIB, GIB = 1 << 20, 1 << 30
TARGET = 1.0
TIMED_PER_ROUND = 100
CPUS = len(os.sched_getaffinity(0))
PROXIES = {"airlock": "Airlock", "haproxy": "HAProxy", "nginx": "nginx"}
RIVALS = ("haproxy", "nginx")


@dataclass
class Case:
    title: str
    host: str
    path: str
    connections: int
    # Without one, bytes are counted instead of answers.
    timer: Callable[[Client, int], list[float]] | None = None


CASES = {
    "passed_download": Case("Pass-through, MiB/s", PASSED, "/large", 4),
    "passed_connections": Case(
        "Pass-through, connections/s", PASSED, ONCE, 16, Client.time_connections
    ),
    "intercepted_download": Case("Intercepting, MiB/s", INTERCEPTED, "/large", 4),
    "intercepted_connections": Case(
        "Intercepting, connections/s", INTERCEPTED, ONCE, 16, Client.time_connections
    ),
    "intercepted_requests": Case(
        "Intercepting, requests/s", INTERCEPTED, "/small", 16, Client.time_requests
    ),
}


@dataclass
class Lab:
    folder: Path
    network: Namespace  # the clients'
    proxies: dict[str, Proxy]
    trust: ssl.SSLContext

    def client(self, proxy: str, host: str) -> Client:
        return Client(self.proxies[proxy].addresses[host], host, self.trust, self.folder)


@contextlib.contextmanager
def open_lab(program: Path) -> Iterator[Lab]:
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(scratch_folder())
        site = folder / "origin"
        stack.enter_context(origin.origin(site, CPUS))
        flags = ["--dns", origin.ADDRESS, "--upstream-ca", str(site / "root.pem")]
        airlock = stack.enter_context(serve(program, folder / "state", 0, *flags))
        policy = gateway_proxies.policy(airlock)
        sandbox_id = stack.enter_context(airlock.sandbox(network_policy=policy))
        trust = ssl.create_default_context(cafile=site / "root.pem")
        trust.load_verify_locations(cadata=airlock.sh(sandbox_id, "cat /etc/airlock/root.crt"))
        trust.set_alpn_protocols(["http/1.1"])

        (warden,) = airlock.processes()["warden"]
        jail_network = stack.enter_context(Path(f"/proc/{warden}/ns/net").open()).fileno()
        network = stack.enter_context(contextlib.closing(Namespace()))
        gateway_proxies.replace_guest(jail_network, network)
        proxies = {"airlock": gateway_proxies.gateway(airlock)}
        proxies |= stack.enter_context(gateway_proxies.rivals(folder, site, jail_network, CPUS))
        yield Lab(folder, network, proxies, trust)


def measure(lab: Lab, case: Case, rounds: int, seconds: int) -> Report:
    """The proxies take turns, in an order that rotates. Each ratio is of one round."""
    rates: dict[str, list[float]] = {name: [] for name in PROXIES}
    costs: dict[str, list[float]] = {name: [] for name in PROXIES}
    times: dict[str, list[float]] = {name: [] for name in PROXIES}
    names = list(PROXIES)
    for number in range(rounds):
        progress(f"{case.title}: round {number + 1} of {rounds}")
        for name in names[number % len(names) :] + names[: number % len(names)]:
            client, proxy = lab.client(name, case.host), lab.proxies[name]
            with lab.network.entered():
                if case.timer:
                    times[name] += case.timer(client, TIMED_PER_ROUND)
                before = proxy.cpu_s()
                load = client.load(case.path, case.connections, CPUS, seconds)
                spent = proxy.cpu_s() - before
            rates[name].append((load.answers if case.timer else load.size / MIB) / load.seconds)
            costs[name].append(spent / (load.answers / 1e6 if case.timer else load.size / GIB))

    def ratio(rival: str) -> float:
        pairs = zip(rates["airlock"], rates[rival], strict=True)
        return round(statistics.median(ours / theirs for ours, theirs in pairs), 2)

    def medians(samples: dict[str, list[float]], digits: int) -> dict[str, float]:
        return {name: round(statistics.median(taken), digits) for name, taken in samples.items()}

    ratios = {rival: ratio(rival) for rival in RIVALS}
    figures = {"per_s": medians(rates, 1), "ratios": ratios, "met": min(ratios.values()) >= TARGET}
    if case.timer:
        return figures | {"cpu_us_each": medians(costs, 1), "times": describe_times(times, 3)}
    return figures | {"cpu_s_per_gib": medians(costs, 3)}


def benchmark(program: Path, rounds: int, seconds: int) -> Report:
    """Call gateway_tools.fetch first, and then leave the host's network."""
    with open_lab(program) as lab:
        large = (lab.folder / "origin" / "large").read_bytes()
        with lab.network.entered():
            for name in PROXIES:
                for host in (PASSED, INTERCEPTED):
                    lab.client(name, host).check(large)
        cases = {name: measure(lab, case, rounds, seconds) for name, case in CASES.items()}
    setting = {"format": 1, "rounds": rounds, "seconds": seconds, "cpus": CPUS, "target": TARGET}
    return setting | {"versions": gateway_proxies.versions(), "cases": cases}


def print_row(title: str, figures: dict[str, float], digits: int, rest: str = "") -> None:
    print(f"{title:32}" + "".join(f"{figures[name]:10.{digits}f}" for name in PROXIES) + rest)


def print_tables(report: Report) -> None:
    print("{rounds} rounds of {seconds} s, {cpus} CPUs, ".format(**report), end="")
    print("HAProxy {haproxy}, nginx {nginx}\n".format(**report["versions"]))
    titles = [*PROXIES.values(), *(f"/ {PROXIES[rival]}" for rival in RIVALS)]
    print(f"{'':32}" + "".join(f"{title:>10}" for title in titles))
    for name, case in report["cases"].items():
        ratios = "".join(f"{case['ratios'][rival]:10.2f}" for rival in RIVALS)
        verdict = f"   target {TARGET}: {'met' if case['met'] else 'MISSED'}"
        print_row(CASES[name].title, case["per_s"], 0, ratios + verdict)
        if "times" not in case:
            print_row("  CPU seconds for a GiB", case["cpu_s_per_gib"], 3)
            continue
        print_row("  CPU microseconds for one", case["cpu_us_each"], 1)
        for rank in ("p50", "p99"):
            times = {proxy: taken[f"{rank}_ms"] for proxy, taken in case["times"].items()}
            print_row(f"  One at a time, {rank} ms", times, 3)
