"""One life of a Jupyter kernel, which runs one piece of code at a time."""

import asyncio
import contextlib
import logging
import secrets
import shutil
import signal
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import zmq
import zmq.asyncio
from jupyter_client.connect import write_connection_file
from jupyter_client.session import Session

from . import events
from .errors import KernelDied
from .languages import Language, Variables
from .process import Process

START_SECONDS = 240
GREETING_SECONDS = 0.2
INTERRUPT_SECONDS = 20
INTERRUPT_AGAIN_SECONDS = 5
LAST_WORDS_MAX = 2000
# The host relays requests for any port to 127.0.0.1, and none to this address.
PRIVATE_ADDRESS = "127.0.0.2"

Listener = Callable[[events.Event], None]


@dataclass
class Request:
    id: str
    listener: Listener
    begun: asyncio.Event = field(default_factory=asyncio.Event)
    ended: asyncio.Event = field(default_factory=asyncio.Event)


class Kernel:
    def __init__(self, language: Language, parent_folder: Path) -> None:
        self.death = ""  # its cause
        self._language = language
        self._folder = Path(tempfile.mkdtemp(dir=parent_folder))
        self._session = Session(key=secrets.token_hex(32).encode())
        self._process = Process(self._on_output)
        self._sockets: dict[str, zmq.asyncio.Socket] = {}
        self._readers: list[asyncio.Task[None]] = []
        self._watcher: asyncio.Task[None] | None = None
        self._request: Request | None = None
        self._replied = asyncio.Event()
        self._heard = asyncio.Event()
        self._last_words = ""

    async def start(self, cwd: Path, environment: Variables) -> None:
        try:
            path = self._connect()
            await self._process.start((*self._language.argv, path), cwd, environment)
        except (KernelDied, OSError) as error:
            self.death = self.death or str(error)
            self._release()
            raise KernelDied(self.death) from None
        self._watcher = asyncio.create_task(self._watch())
        if self.death:
            self._process.signal_group(signal.SIGKILL)
        try:
            async with asyncio.timeout(START_SECONDS):
                await self._greet()
        except TimeoutError:
            await self.kill(f"the kernel did not start within {START_SECONDS} s")
        if self.death:
            raise KernelDied(f"{self.death}\n{self._last_words}".strip())
        if self._language.setup:
            await self.run_quietly(self._language.setup)

    def _connect(self) -> str:
        """Returns the path of the connection file."""
        local = self._language.has_unix_sockets
        address = str(self._folder / "socket") if local else PRIVATE_ADDRESS
        path, written = write_connection_file(
            str(self._folder / "connection.json"),
            ip=address,
            key=self._session.key,
            transport="ipc" if local else "tcp",
        )
        ports: dict[str, object] = dict(written)
        prefix = f"ipc://{address}-" if local else f"tcp://{address}:"
        for name, kind in {"shell": zmq.DEALER, "control": zmq.DEALER, "iopub": zmq.SUB}.items():
            socket = self._sockets[name] = zmq.asyncio.Context.instance().socket(kind)
            # With a limit, the kernel would drop messages unannounced.
            socket.rcvhwm = 0
            if kind == zmq.SUB:
                socket.subscribe(b"")
            socket.connect(f"{prefix}{ports[f'{name}_port']}")
            self._readers.append(asyncio.create_task(self._read(socket)))
        return path

    async def _greet(self) -> None:
        """A subscription takes effect some time after it is made. An answer shows that it has."""
        while not self._heard.is_set() and not self.death:
            # One at a time, or a kernel that starts slowly would have a heap of them to answer.
            self._replied.clear()
            self._send("shell", "kernel_info_request", {})
            await self._replied.wait()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._heard.wait(), GREETING_SECONDS)

    def _send(self, channel: str, kind: str, content: dict[str, Any]) -> str:
        message = self._session.msg(kind, content)
        self._sockets[channel].send_multipart(self._session.serialize(message))
        return str(message["msg_id"])

    async def _read(self, socket: zmq.asyncio.Socket) -> None:
        while True:
            frames = await socket.recv_multipart()
            try:
                _, parts = self._session.feed_identities(frames)
                self._on_message(self._session.deserialize(parts))
            except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
                logging.warning("dropped a kernel's malformed message: %r", error)
            # A socket that always has more would never let the other tasks run.
            await asyncio.sleep(0)

    def _on_message(self, message: dict[str, Any]) -> None:
        kind, content, request = message["msg_type"], message["content"], self._request
        idle = kind == "status" and content["execution_state"] == "idle"
        if idle:
            self._heard.set()
        elif kind == "kernel_info_reply":
            self._replied.set()
        if not request or message["parent_header"].get("msg_id") != request.id:
            return
        # What the code printed before it sent this message comes first.
        self._process.drain()
        if kind == "execute_input":
            request.begun.set()
        elif idle:
            self._end_request()
        elif event := events.from_message(kind, content):
            request.listener(event)

    def _on_output(self, stream: str, text: str) -> None:
        if self._request:
            self._request.listener(events.output(stream, text))
        elif stream == "stderr":
            self._last_words = (self._last_words + text)[-LAST_WORDS_MAX:]

    def _end_request(self) -> None:
        if self._request:
            self._request.begun.set()
            self._request.ended.set()
        self._request = None

    async def _watch(self) -> None:
        ending = await self._process.ending()
        self.death = self.death or f"the kernel {ending}"
        self._release()
        self._replied.set()
        self._end_request()

    def _release(self) -> None:
        for reader in self._readers:
            reader.cancel()
        for socket in self._sockets.values():
            socket.close(linger=0)
        self._process.close()
        shutil.rmtree(self._folder, ignore_errors=True)

    def _execute(self, code: str, listener: Listener, silent: bool) -> Request:
        if self.death:
            raise KernelDied(self.death)
        self._process.drain()
        content = {
            "code": code,
            "silent": silent,
            "store_history": not silent,
            "user_expressions": {},
            "allow_stdin": False,
            "stop_on_error": False,
        }
        self._request = Request(self._send("shell", "execute_request", content), listener)
        return self._request

    async def run(self, code: str, listener: Listener, unwanted: asyncio.Event) -> None:
        """Returns when the code has ended. Setting `unwanted` brings that about."""
        request = self._execute(code, listener, silent=False)
        interrupter = asyncio.create_task(self._interrupt(request, unwanted))
        try:
            await request.ended.wait()
        finally:
            interrupter.cancel()
        if self.death:
            raise KernelDied(self.death)

    async def _interrupt(self, request: Request, unwanted: asyncio.Event) -> None:
        await unwanted.wait()
        try:
            async with asyncio.timeout(INTERRUPT_SECONDS):
                # Between cells, kernels ignore interrupts.
                await request.begun.wait()
                # One can get lost, as when a shell is just starting a program.
                while not request.ended.is_set():
                    if self._language.interrupted_by_signal:
                        self._process.signal_group(signal.SIGINT)
                    else:
                        self._send("control", "interrupt_request", {})
                    with contextlib.suppress(TimeoutError):
                        async with asyncio.timeout(INTERRUPT_AGAIN_SECONDS):
                            await request.ended.wait()
        except TimeoutError:
            await self.kill(f"a cell ran on for {INTERRUPT_SECONDS} s after it was interrupted")

    async def run_quietly(self, code: str, seconds: int | None = START_SECONDS) -> None:
        """For the server's own code. A kernel that fails at it is of no more use."""
        failures: list[str] = []

        def note(event: events.Event) -> None:
            if event["type"] == "error":
                failures.append(event["traceback"][-LAST_WORDS_MAX:])

        try:
            async with asyncio.timeout(seconds):
                await self._execute(code, note, silent=True).ended.wait()
        except TimeoutError:
            failures.append(f"it gave no answer within {seconds} s")
        if failures:
            await self.kill(f"the kernel could not be prepared: {failures[0]}")
        if self.death:
            raise KernelDied(self.death)

    async def kill(self, cause: str) -> None:
        self.death = self.death or cause
        self._process.signal_group(signal.SIGKILL)
        if self._watcher:
            await asyncio.shield(self._watcher)
