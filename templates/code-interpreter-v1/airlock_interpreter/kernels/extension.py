"""The IPython extension. The server calls its other functions between cells."""

import asyncio
import importlib
import io
import os
import random
import signal
import sys
import time
from typing import Any

from IPython import get_ipython

from .formatters import add_formatters

_before_loan: dict[str, str | None] = {}
_used = False


def load_ipython_extension(shell: Any) -> None:
    add_formatters(shell.display_formatter)
    # Last, so that no file in the working folder hides a module that the kernel has yet to load.
    sys.path.append("")
    # IPython runs "!command" on a terminal, which adds colours and CRs and can wait for a pager.
    shell.system = shell.system_raw
    # By default, exit() ends the kernel some time after its cell, and so under the next one.
    shell.push({"exit": sys.exit, "quit": sys.exit}, interactive=False)


def warm_up() -> None:
    """Loads what most cells want, so that the template's snapshot has it."""
    pandas = importlib.import_module("pandas")
    pyplot = importlib.import_module("matplotlib.pyplot")
    importlib.import_module("numpy.random")
    table = pandas.DataFrame({"a": [1.0, 2.0]})
    table.to_html()
    table.plot(title="a").figure.savefig(io.BytesIO(), format="png")
    pyplot.close("all")
    # An interrupted cell ends only once its traceback is written, and the first one is slow.
    try:
        int("")
    except ValueError:
        get_ipython().InteractiveTB.structured_traceback(*sys.exc_info(), tb_offset=0)


def _assign(variables: dict[str, str] | dict[str, str | None]) -> None:
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    time.tzset()


def _begin() -> None:
    # All of a template's sandboxes start as one process.
    random.seed()
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()
    # With a handler for any signal, each wakes the loop. Otherwise an interrupt ends no await.
    asyncio.get_running_loop().add_signal_handler(signal.SIGWINCH, lambda: None)


def adopt(variables: dict[str, str]) -> None:
    global _used  # noqa: PLW0603
    _assign(variables)
    # Only once: a fork keeps the seed that a cell may have set.
    if not _used:
        _used = True
        _begin()


def lend(variables: dict[str, str]) -> None:
    _before_loan.update({name: os.environ.get(name) for name in variables})
    _assign(variables)


def restore(_: dict[str, str]) -> None:
    _assign(_before_loan)
    _before_loan.clear()
