"""What the benchmarks share: their command, and how samples become figures."""

import math
import sys
from typing import Any

# No warm-up runs this program.
COMMAND = ["uname", "-s"]
OUTPUT = b"Linux\n"
SETTLE_S = 0.3

Report = dict[str, Any]
Times = dict[str, dict[str, float]]


def progress(text: str) -> None:
    if sys.stderr.isatty():
        print(text, end="\033[K\r", file=sys.stderr)


def expect_output(timed: tuple[float, bytes]) -> float:
    """The time of a run of COMMAND, which must have printed what it should."""
    if timed[1] != OUTPUT:
        raise RuntimeError(f"{COMMAND} printed {timed[1]!r}")
    return timed[0]


def percentile_ms(samples: list[float], percent: int, digits: int = 1) -> float:
    """By nearest rank: with fewer than 100 samples, p99 is the slowest one."""
    return round(1000 * sorted(samples)[math.ceil(len(samples) * percent / 100) - 1], digits)


def describe_times(samples: dict[str, list[float]], digits: int = 1) -> Times:
    return {
        name: {
            "p50_ms": percentile_ms(taken, 50, digits),
            "p99_ms": percentile_ms(taken, 99, digits),
        }
        for name, taken in samples.items()
    }


def compare(times: Times, targets: list[tuple[str, str, float]]) -> list[dict[str, Any]]:
    """A target is a name, its floor's name, and the highest ratio of their medians."""
    ratios = []
    for name, floor, target in targets:
        ratio = round(times[name]["p50_ms"] / times[floor]["p50_ms"], 2)
        ratios.append(
            {"of": name, "to": floor, "p50": ratio, "target": target, "met": ratio <= target}
        )
    return ratios


def summarise(samples: dict[str, list[float]], targets: list[tuple[str, str, float]]) -> Report:
    """A target whose floor was not measured is left out."""
    times = describe_times(samples)
    return {
        "times": times,
        "ratios": compare(times, [each for each in targets if each[1] in times]),
    }


def print_figures(report: dict[str, Any], titles: dict[str, str]) -> None:
    print(f"{'':36}{'p50 ms':>9}{'p99 ms':>9}")
    for name, times in report["times"].items():
        print(f"{titles[name]:36}{times['p50_ms']:9.1f}{times['p99_ms']:9.1f}")
    print()
    for ratio in report["ratios"]:
        verdict = "met" if ratio["met"] else "MISSED"
        label = f"{ratio['of']} / {ratio['to']}".replace("_", " ")
        print(f"{label:36}{ratio['p50']:9.2f}   target {ratio['target']}: {verdict}")
