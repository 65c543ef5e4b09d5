"""A context: calls that take turns on one kernel, which is replaced when it dies."""

import asyncio
import contextlib
import os
import uuid
from collections.abc import AsyncIterator
from pathlib import Path

from . import events
from .errors import KernelDied, Refusal
from .inputs import Cell
from .kernel import Kernel, Listener
from .languages import Language, Variables

REQUESTS_MAX = 64
REMOVED = "the context was removed"


class Context:
    def __init__(self, language: Language, cwd: Path, folder: Path) -> None:
        self.id = str(uuid.uuid4())
        self.language = language
        self.cwd = cwd
        self._folder = folder
        self._lock = asyncio.Lock()
        self._requests = 0
        self._removed = False
        self._kernel: Kernel | None = None
        # Of that kernel:
        self._adopted: Variables | None = None
        self._cells = 0
        self._loss_is_known = False

    def describe(self) -> dict[str, str]:
        return {"id": self.id, "language": self.language.name, "cwd": str(self.cwd)}

    def check_room(self) -> None:
        if self._requests >= REQUESTS_MAX:
            raise Refusal(429, f"the context already has {REQUESTS_MAX} requests in its queue")

    @contextlib.asynccontextmanager
    async def _turn(self) -> AsyncIterator[None]:
        self._requests += 1
        try:
            async with self._lock:
                yield
        finally:
            self._requests -= 1

    async def _living_kernel(self, sandbox: Variables) -> Kernel:
        if self._removed:
            raise KernelDied(REMOVED)
        if not self._kernel or self._kernel.death:
            self._kernel = Kernel(self.language, self._folder)
            self._adopted, self._cells, self._loss_is_known = None, 0, False
            await self._kernel.start(self.cwd, {**os.environ, **sandbox})
        return self._kernel

    async def _adopt(self, kernel: Kernel, sandbox: Variables) -> None:
        """The kernel may be older than its sandbox: from the template, or from a fork's source."""
        known = self._adopted or {}
        changed = {name: value for name, value in sandbox.items() if known.get(name) != value}
        if changed or self._adopted is None:
            await kernel.run_quietly(self.language.call("adopt", changed))
        self._adopted = sandbox

    async def warm_up(self, code: str = "") -> None:
        async with self._turn():
            kernel = await self._living_kernel({})
            if code:
                # The build has the limit. Under emulation this takes minutes.
                await kernel.run_quietly(code, seconds=None)

    async def execute(
        self, cell: Cell, sandbox: Variables, listener: Listener, unwanted: asyncio.Event
    ) -> None:
        async with self._turn():
            if unwanted.is_set():
                return
            old = self._kernel
            if old and old.death and self._cells and not self._loss_is_known:
                listener(events.output("stderr", f"The context's state was lost: {old.death}.\n"))
            try:
                await self._run(cell, sandbox, listener, unwanted)
            except KernelDied as death:
                self._loss_is_known = not unwanted.is_set()
                listener(events.error("KernelDied", str(death)))

    async def _run(
        self, cell: Cell, sandbox: Variables, listener: Listener, unwanted: asyncio.Event
    ) -> None:
        kernel = await self._living_kernel(sandbox)
        await self._adopt(kernel, sandbox)
        if cell.variables:
            await kernel.run_quietly(self.language.call("lend", cell.variables))
        if not unwanted.is_set():
            self._cells += 1
            listener({"type": "number_of_executions", "execution_count": self._cells})
            await kernel.run(cell.code, listener, unwanted)
        if cell.variables:
            await kernel.run_quietly(self.language.call("restore", {}))

    async def restart(self, sandbox: Variables) -> None:
        """Does not wait for a running cell. Those in the queue run on the new kernel."""
        self.check_room()
        self._loss_is_known = True
        if self._kernel:
            await self._kernel.kill("the context was restarted")
        async with self._turn():
            await self._living_kernel(sandbox)

    async def remove(self) -> None:
        self._removed = self._loss_is_known = True
        if self._kernel:
            await self._kernel.kill(REMOVED)
