#!/usr/bin/env python3
"""
A program written for E2B, with nothing of Airlock in it. It fixes a bug in a copy of a sandbox.

    pip install e2b
    eval "$(airlock env)"
    examples/e2b_sdk.py
"""

import os
import sys

from e2b import CommandExitException, Sandbox


def check(sandbox: Sandbox) -> str:
    try:
        sandbox.commands.run("test $(sh answer.sh) = 42")
    except CommandExitException:
        return "fails"
    return "passes"


def main() -> None:
    if not os.environ.get("E2B_API_URL") and not os.environ.get("E2B_DOMAIN"):
        sys.exit('First run: eval "$(airlock env)"')
    with Sandbox.create(allow_internet_access=False) as original:
        original.files.write("answer.sh", "echo $((6 + 7))")
        (copy,) = original.fork()
        if isinstance(copy, Exception):
            raise copy
        with copy:
            copy.files.write("answer.sh", copy.files.read("answer.sh").replace("+", "*"))
            print(f"the original {check(original)}, and the copy {check(copy)}")


if __name__ == "__main__":
    main()
