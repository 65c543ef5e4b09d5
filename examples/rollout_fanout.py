#!/usr/bin/env python3
"""
A rollout fan-out: prepare once, fork, try a different patch in each child, keep the best.

    eval "$(airlock env)"
    python3 examples/rollout_fanout.py

It prints the id of a checkpoint of the winner, which outlives every sandbox:

    airlock run --from snap_... -- cat median.py
"""

import sys
from concurrent.futures import ThreadPoolExecutor

from sandboxes import Sandbox, new_sandbox

PROGRAM = """\
def median(values):
    return values[len(values) // 2]
"""
TESTS = """\
from median import median

for values, wanted in [([7], 7), ([3, 1, 2], 2), ([1, 2, 3, 4], 2.5), ([4, 1, 2, 3], 2.5)]:
    print("pass" if median(values) == wanted else "fail", values)
"""
# Scripts for sed. In real use, a model proposes these.
PATCHES = {
    "sort": "2i\\    values = sorted(values)",
    "sort, average": "2c\\    v, i = sorted(values), len(values) // 2; return (v[i] + v[~i]) / 2",
    "take the first": "2c\\    return values[0]",
}


def score(sandbox: Sandbox) -> int:
    return sandbox.check("python3", "-B", "test_median.py").count("pass")


def prepare(sandbox: Sandbox) -> None:
    """The costly part of a real task: a checkout, its dependencies, a server that is warm."""
    sandbox.write("median.py", PROGRAM.encode())
    sandbox.write("test_median.py", TESTS.encode())
    print(f"passed {score(sandbox)}: no patch", file=sys.stderr)


def try_patch(sandbox: Sandbox, name: str) -> int:
    sandbox.check("sed", "-i", PATCHES[name], "median.py")
    return score(sandbox)


def main() -> None:
    with new_sandbox() as parent:
        prepare(parent)
        forked = parent.act("fork", count=len(PATCHES))
        children = [Sandbox(child["sandbox_id"]) for child in forked["results"]]
        with ThreadPoolExecutor(len(children)) as threads:
            scores = list(threads.map(try_patch, children, PATCHES))
        for name, passed in zip(PATCHES, scores, strict=True):
            print(f"passed {passed}: {name}", file=sys.stderr)
        best = children[scores.index(max(scores))]
        print(best.act("checkpoint", name="best")["snapshot_id"])


if __name__ == "__main__":
    main()
