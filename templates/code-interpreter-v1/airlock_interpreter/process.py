"""A kernel's process, and what it and its children write to their standard streams."""

import asyncio
import codecs
import contextlib
import fcntl
import os
import signal
from collections.abc import Callable, Sequence
from pathlib import Path

from .errors import KernelDied
from .languages import Variables

# It ends with the server, and when memory runs out it goes before the server does.
WRAPPERS = ("/usr/bin/setpriv", "--pdeathsig", "KILL", "/usr/bin/choom", "-n", "500", "--")


class Pipe:
    def __init__(self, on_text: Callable[[str], None]) -> None:
        self._fd, self.far_end = os.pipe()
        self._on_text = on_text
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._capacity = fcntl.fcntl(self._fd, fcntl.F_GETPIPE_SZ)
        os.set_blocking(self._fd, False)
        asyncio.get_running_loop().add_reader(self._fd, self.drain)

    def drain(self) -> None:
        """One read takes all that was written until now."""
        with contextlib.suppress(BlockingIOError):
            if text := self._decoder.decode(os.read(self._fd, self._capacity)):
                self._on_text(text)

    def close(self) -> None:
        asyncio.get_running_loop().remove_reader(self._fd)
        os.close(self._fd)
        os.close(self.far_end)


class Process:
    def __init__(self, on_output: Callable[[str, str], None]) -> None:
        self._on_output = on_output
        self._pipes: list[Pipe] = []
        self._child: asyncio.subprocess.Process | None = None

    async def start(self, argv: Sequence[str], cwd: Path, environment: Variables) -> None:
        stdout = Pipe(lambda text: self._on_output("stdout", text))
        stderr = Pipe(lambda text: self._on_output("stderr", text))
        self._pipes = [stdout, stderr]
        try:
            self._child = await asyncio.create_subprocess_exec(
                *WRAPPERS,
                *argv,
                cwd=cwd,
                env=environment,
                stdin=asyncio.subprocess.DEVNULL,
                stdout=stdout.far_end,
                stderr=stderr.far_end,
                start_new_session=True,
            )
        except OSError as error:
            raise KernelDied(f"the kernel could not start: {error}") from None

    def drain(self) -> None:
        for pipe in self._pipes:
            pipe.drain()

    def signal_group(self, number: signal.Signals) -> None:
        if self._child and self._child.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._child.pid, number)

    async def ending(self) -> str:
        """Waits for the end, kills what is left of the group, and says how it ended."""
        assert self._child
        status = await self._child.wait()
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._child.pid, signal.SIGKILL)
        self.drain()
        if status == -signal.SIGKILL:
            return "was killed, as happens when memory runs out"
        if status < 0:
            return f"ended by signal {-status} ({signal.strsignal(-status)})"
        return f"exited with status {status}"

    def close(self) -> None:
        while self._pipes:
            self._pipes.pop().close()
