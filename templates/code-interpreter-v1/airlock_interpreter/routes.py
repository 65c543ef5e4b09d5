"""The HTTP interface. The host has checked tokens by the time that a request arrives."""

import asyncio
import json
from types import TracebackType
from typing import Any

from tornado.httpserver import HTTPServer
from tornado.web import Application, RequestHandler, stream_request_body

from . import events
from .contexts import Contexts
from .errors import KernelDied, Refusal
from .inputs import parse_cell, parse_context, parse_environment
from .languages import Variables

MIB = 1024 * 1024
CELL_BYTES_MAX = 16 * MIB
OTHER_BODY_BYTES_MAX = 16 * 1024
# A cell never waits for its client, so this also bounds what the server holds for a slow one.
OUTPUT_BYTES_MAX = 64 * MIB
HEAD_BYTES_MAX = 256 * 1024
REQUEST_SECONDS = 300

ENVIRONMENT_HEADER = "Airlock-Environment"
# Not the header above, so no page in a browser inside the sandbox can pass for the host.
BROWSER_HEADERS = (
    "Content-Type, E2b-Sandbox-Id, E2b-Sandbox-Port, E2B-Traffic-Access-Token, X-Access-Token"
)


@stream_request_body
class Route(RequestHandler):
    body_bytes_max = OTHER_BODY_BYTES_MAX

    def initialize(self, contexts: Contexts) -> None:
        self.contexts = contexts
        self._body = bytearray()

    def set_default_headers(self) -> None:
        self.set_header("Access-Control-Allow-Origin", "*")

    def data_received(self, chunk: bytes) -> None:
        # The rest is read and dropped, since a client that is still sending hears no refusal.
        if len(self._body) <= self.body_bytes_max:
            self._body += chunk

    def take_body(self) -> bytes:
        body, self._body = bytes(self._body), bytearray()
        if len(body) > self.body_bytes_max:
            raise Refusal(413, f"the body has more than {self.body_bytes_max} bytes")
        return body

    def sandbox_variables(self) -> Variables:
        """The host sets the header only where it guards this port, and drops a client's own."""
        header = self.request.headers.get(ENVIRONMENT_HEADER)
        if header is None:
            cause = "the host does not guard this port: the template lacks AIRLOCK_CODE_INTERPRETER"
            raise Refusal(403, f"there is no {ENVIRONMENT_HEADER} header, so {cause}")
        return parse_environment(header)

    def answer(self, value: object) -> None:
        self.set_header("Content-Type", "application/json")
        self.finish(json.dumps(value))

    def options(self, *_: str) -> None:
        self.set_header("Access-Control-Allow-Methods", "GET, POST, DELETE")
        self.set_header("Access-Control-Allow-Headers", BROWSER_HEADERS)
        self.set_status(204)

    def write_error(self, status_code: int, **details: Any) -> None:
        _, error, _ = details.get("exc_info", (None, None, None))
        if isinstance(error, Refusal):
            self.set_status(error.status)
        message = str(error) if isinstance(error, Refusal | KernelDied) else self._reason
        self.answer({"code": self.get_status(), "message": message})

    def log_exception(
        self,
        typ: type[BaseException] | None,
        value: BaseException | None,
        tb: TracebackType | None,
    ) -> None:
        if not isinstance(value, Refusal | KernelDied):
            super().log_exception(typ, value, tb)


class Execute(Route):
    body_bytes_max = CELL_BYTES_MAX

    def prepare(self) -> None:
        self._unwanted = asyncio.Event()
        self._sent = 0

    def on_connection_close(self) -> None:
        super().on_connection_close()
        self._unwanted.set()

    def _send(self, event: events.Event) -> None:
        if self._unwanted.is_set():
            return
        line = events.encode(event)
        self._sent += len(line)
        if self._sent > OUTPUT_BYTES_MAX:
            self._unwanted.set()
            cause = f"the cell was interrupted: its output exceeds {OUTPUT_BYTES_MAX // MIB} MiB"
            line = events.encode(events.error("OutputLimitExceeded", cause))
        self.write(line)
        self._push()

    def _push(self) -> None:
        # A failure to write also comes as on_connection_close.
        self.flush().add_done_callback(lambda done: done.cancelled() or done.exception())

    async def post(self) -> None:
        sandbox, cell = self.sandbox_variables(), parse_cell(self.take_body())
        if cell.context_id:
            context = self.contexts.find(cell.context_id)
        else:
            context = self.contexts.default(cell.language)
        context.check_room()
        self.set_header("Content-Type", "application/x-ndjson")
        # At once: until it has the head, the JavaScript client applies its shorter timeout.
        self._push()
        await context.execute(cell, sandbox, self._send, self._unwanted)
        self.write(events.encode({"type": "end_of_execution"}))


class AllContexts(Route):
    def get(self) -> None:
        self.answer([context.describe() for context in self.contexts.all()])

    async def post(self) -> None:
        sandbox, (language, cwd) = self.sandbox_variables(), parse_context(self.take_body())
        self.answer((await self.contexts.create(language, cwd, sandbox)).describe())


class OneContext(Route):
    async def delete(self, context_id: str) -> None:
        await self.contexts.remove(self.contexts.find(context_id))
        self.set_status(204)


class Restart(Route):
    async def post(self, context_id: str) -> None:
        await self.contexts.find(context_id).restart(self.sandbox_variables())
        self.set_status(204)


class Health(Route):
    def get(self) -> None:
        self.answer({"ok": True})


class Unknown(Route):
    def prepare(self) -> None:
        raise Refusal(404, "the code interpreter has no such route")


def listen(contexts: Contexts, port: int) -> None:
    routes = {
        "/execute": Execute,
        "/contexts": AllContexts,
        "/contexts/([^/]+)": OneContext,
        "/contexts/([^/]+)/restart": Restart,
        "/health": Health,
        ".*": Unknown,
    }
    application = Application([(path, to, {"contexts": contexts}) for path, to in routes.items()])
    server = HTTPServer(
        application,
        max_header_size=HEAD_BYTES_MAX,
        max_body_size=16 * CELL_BYTES_MAX,
        idle_connection_timeout=REQUEST_SECONDS,
        body_timeout=REQUEST_SECONDS,
    )
    server.listen(port, "127.0.0.1")
