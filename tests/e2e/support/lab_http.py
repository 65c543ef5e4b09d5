"""HTTP/1.1, HTTP/2 and WebSocket for the lab's origins. Strict libraries do the parsing."""

import asyncio
import contextlib
from collections.abc import Iterable
from dataclasses import dataclass, field

import h2.config
import h2.connection
import h2.events
import h2.exceptions
import h11
from websockets.extensions.permessage_deflate import ServerPerMessageDeflateFactory
from websockets.frames import Opcode
from websockets.server import ServerProtocol


@dataclass
class Request:
    host: str  # the lab's host that was reached, whatever the request calls it
    protocol: str  # "1.1" or "2"
    method: str
    target: str
    headers: list[tuple[str, str]]
    body: bytearray = field(default_factory=bytearray)
    trailers: list[tuple[str, str]] = field(default_factory=list)

    @property
    def path(self):
        return self.target.partition("?")[0]

    def header(self, name):
        """All values, so that a repeated header cannot pass for a single one. None if absent."""
        return ", ".join(value for key, value in self.headers if key == name) or None


@dataclass
class Reply:
    """An iterable body is sent piece by piece. It may block, and may raise Crash."""

    body: bytes | Iterable[bytes] = b""
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)
    trailers: dict[str, str] = field(default_factory=dict)
    until_close: bool = False  # HTTP/1.1 with neither a length nor chunks

    def head(self):
        sized = isinstance(self.body, bytes) and not self.trailers and not self.until_close
        length = {"content-length": str(len(self.body))} if sized else {}
        return list((length | self.headers).items())

    async def pieces(self, request):
        if request.method == "HEAD":
            return
        pieces = iter([self.body] if isinstance(self.body, bytes) else self.body)
        while (piece := await asyncio.to_thread(next, pieces, None)) is not None:
            yield piece


class Crash(Exception):
    """Drops the connection in the middle of a reply."""


def _text(headers):
    return [(name.decode(), value.decode("latin-1")) for name, value in headers]


async def serve_http1(connection, answer):
    """`answer` is a coroutine function from a Request to a Reply."""
    parser = h11.Connection(h11.SERVER)
    while request := await _read_request(connection, parser):
        reply = await answer(request)
        if request.header("upgrade") == "websocket":
            await _echo_websocket(connection, request)
            return
        if reply.until_close:
            await connection.write(f"HTTP/1.1 {reply.status} OK\r\n\r\n".encode())
            async for piece in reply.pieces(request):
                await connection.write(piece)
            return
        head = h11.Response(status_code=reply.status, headers=reply.head())
        await connection.write(parser.send(head))
        async for piece in reply.pieces(request):
            await connection.write(parser.send(h11.Data(piece)))
        end = h11.EndOfMessage(headers=list(reply.trailers.items()))
        await connection.write(parser.send(end))
        if parser.our_state is not h11.DONE:
            return
        parser.start_next_cycle()


async def _read_request(connection, parser):
    request = None
    while True:
        try:
            event = parser.next_event()
        except h11.RemoteProtocolError:
            return None
        if event is h11.NEED_DATA:
            if parser.they_are_waiting_for_100_continue:
                go_on = h11.InformationalResponse(status_code=100, headers=[])
                await connection.write(parser.send(go_on))
            parser.receive_data(await connection.read())
        elif isinstance(event, h11.Request):
            method, target = event.method.decode(), event.target.decode()
            request = Request(connection.host, "1.1", method, target, _text(event.headers))
        elif isinstance(event, h11.Data):
            request.body += event.data
        elif isinstance(event, h11.EndOfMessage):
            request.trailers = _text(event.headers)
            return request
        else:
            return None


async def _echo_websocket(connection, request):
    """Echoes each frame. "whoami" is answered with the Authorization header, in two fragments."""
    lines = [f"GET {request.target} HTTP/1.1", *(": ".join(pair) for pair in request.headers)]
    socket = ServerProtocol(extensions=[ServerPerMessageDeflateFactory()], max_size=None)
    socket.receive_data("\r\n".join([*lines, "", ""]).encode())
    socket.send_response(socket.accept(*socket.events_received()))
    while True:
        for data in socket.data_to_send():
            if not data:
                return
            await connection.write(data)
        if not (data := await connection.read()):
            return
        socket.receive_data(data)
        for frame in socket.events_received():
            if frame.data == b"whoami":
                value = request.header("authorization").encode()
                socket.send_text(value[: len(value) // 2], fin=False)
                socket.send_continuation(value[len(value) // 2 :], fin=True)
            elif frame.opcode is Opcode.TEXT:
                socket.send_text(frame.data, frame.fin)
            elif frame.opcode is Opcode.BINARY:
                socket.send_binary(frame.data, frame.fin)
            elif frame.opcode is Opcode.CONT:
                socket.send_continuation(frame.data, frame.fin)


class Http2:
    """One connection, whose streams are answered side by side."""

    def __init__(self, connection, answer):
        self.connection = connection
        self.answer = answer
        self.h2 = h2.connection.H2Connection(h2.config.H2Configuration(client_side=False))
        self.requests = {}
        self.replies = []
        self.progress = asyncio.Event()

    async def serve(self):
        self.h2.initiate_connection()
        try:
            await self._flush()
            while data := await self.connection.read():
                for event in self.h2.receive_data(data):
                    self._handle(event)
                self.progress.set()
                await self._flush()
        finally:
            for reply in self.replies:
                reply.cancel()

    async def _flush(self):
        await self.connection.write(self.h2.data_to_send())

    def _handle(self, event):
        if isinstance(event, h2.events.RequestReceived):
            headers = _text(event.headers)
            method, target = dict(headers)[":method"], dict(headers)[":path"]
            self.requests[event.stream_id] = Request(
                self.connection.host, "2", method, target, headers
            )
        elif isinstance(event, h2.events.DataReceived):
            self.requests[event.stream_id].body += event.data
            self.h2.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
        elif isinstance(event, h2.events.TrailersReceived):
            self.requests[event.stream_id].trailers = _text(event.headers)
        elif isinstance(event, h2.events.StreamEnded):
            self.replies.append(asyncio.create_task(self._reply(event.stream_id)))

    async def _reply(self, stream):
        request = self.requests.pop(stream)
        reply = await self.answer(request)
        with contextlib.suppress(OSError, h2.exceptions.StreamClosedError):
            self.h2.send_headers(stream, [(":status", str(reply.status)), *reply.head()])
            await self._flush()
            try:
                async for piece in reply.pieces(request):
                    await self._send(stream, memoryview(piece))
            except Crash:
                self.connection.drop()
                return
            if reply.trailers:
                self.h2.send_headers(stream, list(reply.trailers.items()), end_stream=True)
            else:
                self.h2.end_stream(stream)
            await self._flush()

    async def _send(self, stream, data):
        while data:
            room = min(self.h2.local_flow_control_window(stream), self.h2.max_outbound_frame_size)
            if room > 0:
                self.h2.send_data(stream, bytes(data[:room]))
                data = data[room:]
                await self._flush()
            else:
                self.progress.clear()
                await self.progress.wait()
