#!/usr/bin/env python3
"""
Serves a folder from a sandbox, and prints a URL for your browser. Ctrl-C deletes the sandbox.

    eval "$(airlock env)"
    python3 examples/web_preview.py
    python3 examples/web_preview.py path/to/app --command 'node server.js' --port 3000
"""

import argparse
import io
import sys
import tarfile
import time
from pathlib import Path

from first_sandbox import call, request
from sandboxes import new_sandbox

# Leaves the command "$1" running, and returns once it listens on the port "$2".
START = """
PORT=$2 sh -c "$1" >/tmp/server.log 2>&1 &
until : <"/dev/tcp/localhost/$2"; do
    kill -0 $! || exit 1
    sleep 0.3
done
"""


def pack(folder: Path) -> bytes:
    """Leaves hidden files out: a preview should not give away .env or .git."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as tar:
        tar.add(folder.resolve(), ".", filter=lambda entry: None if "/." in entry.name else entry)
    return packed.getvalue()


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    sample = Path(__file__).parent / "samples/site"
    parser.add_argument("folder", nargs="?", type=Path, default=sample)
    parser.add_argument("--command", default="python3 -m http.server $PORT")
    parser.add_argument("--port", type=int, default=8000, help="where the command listens")
    parser.add_argument("--minutes", type=int, default=60, help="how long the preview lasts")
    options = parser.parse_args()
    if not options.folder.is_dir():
        parser.error(f"{options.folder} is not a folder")

    with new_sandbox(max_lifetime=f"{options.minutes}m") as sandbox:
        request("PUT", f"{sandbox.path}/files/archive?path=site", pack(options.folder))
        start = ["bash", "-c", START, "start", options.command, str(options.port)]
        if not sandbox.run(*start, cwd="site", timeout="5m").passed:
            log = sandbox.check("tail", "/tmp/server.log")
            sys.exit(f"{log}Nothing listens on port {options.port}: check --command and --port.")
        # Public, since a browser cannot send a private port's token when it opens a page.
        opened = call("POST", f"{sandbox.path}/ports/{options.port}/open", {"visibility": "public"})
        print(opened["exposure"]["url"], flush=True)
        time.sleep(options.minutes * 60)


if __name__ == "__main__":
    main()
