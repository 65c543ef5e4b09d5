#!/usr/bin/env python3
"""
A rollout fan-out: prepare once, fork, try a different patch in each child, keep the best.

    eval "$(build/airlock env)"
    python3 examples/rollout_fanout.py

It prints the id of a checkpoint of the winner, which outlives every sandbox:

    build/airlock run --from snap_... -- cat median.py
"""

import os
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from first_sandbox import call, wait_for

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


def act(sandbox_id: str, action: str, body: object) -> Any:
    return wait_for(call("POST", f"/v1/sandboxes/{sandbox_id}:{action}", body))


def run(sandbox_id: str, *command: str, stdin: str = "") -> str:
    body = {"command": command, "input": stdin, "timeout": "60s"}
    return str(call("POST", f"/v1/sandboxes/{sandbox_id}/exec", body)["stdout"])


def score(sandbox_id: str) -> int:
    return run(sandbox_id, "python3", "-B", "test_median.py").count("pass")


def prepare(run_id: str) -> str:
    """The costly part of a real task: a checkout, its dependencies, a server that is warm."""
    # Children inherit the label and the lifetime, so all go even if this program is killed.
    request = {"template": "seed", "metadata": {"run": run_id}, "max_lifetime": "15m"}
    accepted = call("POST", "/v1/sandboxes", request)
    wait_for(accepted)
    sandbox_id: str = accepted["sandbox_id"]
    run(sandbox_id, "tee", "median.py", stdin=PROGRAM)
    run(sandbox_id, "tee", "test_median.py", stdin=TESTS)
    print(f"passed {score(sandbox_id)}: no patch", file=sys.stderr)
    return sandbox_id


def try_patch(sandbox_id: str, name: str) -> int:
    run(sandbox_id, "sed", "-i", PATCHES[name], "median.py")
    return score(sandbox_id)


def main() -> None:
    if not {"AIRLOCK_URL", "AIRLOCK_TOKEN"} <= os.environ.keys():
        sys.exit('First run: eval "$(build/airlock env)"')
    run_id = str(uuid.uuid4())
    try:
        forked = act(prepare(run_id), "fork", {"count": len(PATCHES)})
        children = [child["sandbox_id"] for child in forked["results"]]
        with ThreadPoolExecutor(len(children)) as threads:
            scores = list(threads.map(try_patch, children, PATCHES))
        for name, passed in zip(PATCHES, scores, strict=True):
            print(f"passed {passed}: {name}", file=sys.stderr)
        best = children[scores.index(max(scores))]
        print(act(best, "checkpoint", {"name": "best"})["snapshot_id"])
    finally:
        for deletion in call("DELETE", f"/v1/sandboxes?label=run={run_id}")["data"]:
            wait_for(deletion)


if __name__ == "__main__":
    main()
