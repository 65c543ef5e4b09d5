"""Listens once the default Python and bash kernels run, so an open port means a ready template."""

import argparse
import asyncio
import logging
import tempfile
from pathlib import Path

from .contexts import Contexts
from .languages import BASH, PYTHON, python_call
from .routes import listen

PORT = 49999


async def serve(port: int, warm_only: bool) -> None:
    # In memory, where neither a full disk nor a sweep of /tmp can take the kernels' sockets.
    with tempfile.TemporaryDirectory(prefix="code-interpreter-", dir="/dev/shm") as folder:
        contexts = Contexts(Path(folder), Path.home())
        try:
            await contexts.default(PYTHON).warm_up(python_call("warm_up"))
            await contexts.default(BASH).warm_up()
            if not warm_only:
                listen(contexts, port)
                await asyncio.Event().wait()
        finally:
            await contexts.close()


def main() -> None:
    parser = argparse.ArgumentParser(prog=__package__)
    parser.add_argument("--port", type=int, default=PORT)
    parser.add_argument(
        "--warm-only", action="store_true", help="fill the caches of bytecode and fonts, and exit"
    )
    options = parser.parse_args()
    logging.getLogger("tornado.access").disabled = True
    asyncio.run(serve(options.port, options.warm_only))


main()
