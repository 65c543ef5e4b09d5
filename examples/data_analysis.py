#!/usr/bin/env python3
"""
Adds up one column of a CSV file by another, in a sandbox with no network, and fetches a plot.

    eval "$(airlock env)"
    python3 examples/data_analysis.py                  # on made-up sales
    python3 examples/data_analysis.py costs.csv --by Team --sum Amount --plot costs.svg
"""

import argparse
import json
import sys
from pathlib import Path

from sandboxes import new_sandbox

EXAMPLES = Path(__file__).parent
# In real use, a model writes this program. That is why it runs in a sandbox.
ANALYSIS = EXAMPLES / "samples/analysis.py"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("csv", nargs="?", type=Path, default=EXAMPLES / "samples/sales.csv")
    parser.add_argument("--by", default="Region", help="the column to group by")
    parser.add_argument("--sum", default="Revenue", help="the column to add up")
    parser.add_argument("--decimal", choices=[".", ","], help="the numbers' decimal mark")
    parser.add_argument("--encoding", default="utf-8-sig", help="such as cp1252 or utf-16")
    parser.add_argument("--plot", type=Path, default="plot.svg", help="default: %(default)s")
    options = parser.parse_args()
    question = {name: getattr(options, name) for name in ("by", "sum", "decimal", "encoding")}
    data = options.csv.read_bytes()

    with new_sandbox() as sandbox:
        sandbox.write("data.csv", data)
        sandbox.write("analysis.py", ANALYSIS.read_bytes())
        print(sandbox.check("python3", "analysis.py", stdin=json.dumps(question)), end="")
        options.plot.write_bytes(sandbox.read("plot.svg"))
    print(f"the plot is in {options.plot}", file=sys.stderr)


if __name__ == "__main__":
    try:
        main()
    except OSError as error:
        sys.exit(str(error))
