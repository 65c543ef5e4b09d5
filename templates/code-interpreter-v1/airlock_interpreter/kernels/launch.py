"""What the kernels that are built on ipykernel share."""

import io
import sys
from typing import Any

from ipykernel.kernelapp import IPKernelApp
from traitlets.config import Config


def launch(settings: dict[str, dict[str, Any]]) -> None:
    config = Config(settings)
    # The standard streams stay the server's pipes. So a child process's output keeps its place
    # among the cell's own, and none of it is still on its way when the cell ends.
    config.IPKernelApp.outstream_class = None
    config.IPKernelApp.log_level = "CRITICAL"
    assert isinstance(sys.stdout, io.TextIOWrapper)
    sys.stdout.reconfigure(line_buffering=True, errors="backslashreplace")
    IPKernelApp.launch_instance(config=config)
