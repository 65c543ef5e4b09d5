"""What the kernels that are built on ipykernel share."""

import io
import os
import sys
from typing import Any

from ipykernel import kernelapp
from ipykernel.iostream import IOPubThread
from traitlets.config import Config

KERNEL_PID = os.getpid()


class Publisher(IOPubThread):
    """
    Takes no messages from forked children. For those it would listen on a TCP port, to which the
    host relays strangers' requests.
    """

    def __init__(self, socket: Any, **options: Any) -> None:
        super().__init__(socket, **options | {"pipe": False})

    def send_multipart(self, *arguments: Any, **options: Any) -> None:
        if os.getpid() == KERNEL_PID:
            super().send_multipart(*arguments, **options)


def launch(settings: dict[str, dict[str, Any]]) -> None:
    config = Config(settings)
    # The standard streams stay the server's pipes. So a child process's output keeps its place
    # among the cell's own, and none of it is still on its way when the cell ends.
    config.IPKernelApp.outstream_class = None
    config.IPKernelApp.log_level = "CRITICAL"
    assert isinstance(sys.stdout, io.TextIOWrapper)
    sys.stdout.reconfigure(line_buffering=True, errors="backslashreplace")
    kernelapp.IOPubThread = Publisher
    kernelapp.IPKernelApp.launch_instance(config=config)
