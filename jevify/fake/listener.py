"""A socket served by an event loop on a thread of its own.

It speaks just enough HTTP/1.1: keep-alive, bodies by length or in chunks, chunked streams.
"""

import asyncio
import json
import socket
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.client import responses

from jevify.core.errors import InputError
from jevify.fake.exchange import (
    EVENT_STREAM,
    HttpRequest,
    HttpResponse,
    RejectionError,
    json_response,
)

_BACKLOG = 1024

_MOST_BODY_BYTES = 64 * 2**20


class Listener:
    """A small HTTP server on a thread, whose connections a test can drop."""

    def __init__(
        self, host: str, port: int, respond: Callable[[HttpRequest], Awaitable[HttpResponse]]
    ) -> None:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            self._socket = socket.create_server((host, port), family=family, backlog=_BACKLOG)
        except (OSError, OverflowError) as error:
            raise InputError(
                f"Cannot listen on {host}:{port}: {error}. Choose another port, or 0 for any."
            ) from error
        self._socket.setblocking(False)
        self.port: int = self._socket.getsockname()[1]
        self._respond = respond
        self._connections: dict[asyncio.Task[None], socket.socket] = {}
        self._loop = asyncio.SelectorEventLoop()
        # One worker, as real weights are not thread-safe and a cancelled request computes on.
        self._loop.set_default_executor(ThreadPoolExecutor(1))
        self._closing = asyncio.Event()
        self._thread = threading.Thread(target=self._run, name="jevify-fake", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._closing.set)
        self._thread.join()

    def drop_connections(self) -> None:
        """From any thread. A request under way ends at its next `await`."""
        for task, connection in self._connections.copy().items():
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
            if threading.current_thread() is self._thread:
                task.cancel()
            else:
                self._loop.call_soon_threadsafe(task.cancel)

    def _run(self) -> None:
        # On its way out the runner cancels every conversation.
        with self._socket, asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            # Accepting by hand keeps hold of every socket, so that none outlives close().
            self._loop.add_reader(self._socket, self._accept)
            runner.run(self._closing.wait())
            self._loop.remove_reader(self._socket)

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                connection, _ = self._socket.accept()
                task = self._loop.create_task(self._converse(connection))
                self._connections[task] = connection
                task.add_done_callback(lambda done: self._connections.pop(done).close())

    async def _converse(self, connection: socket.socket) -> None:
        reader, writer = await asyncio.open_connection(sock=connection)
        try:
            with suppress(asyncio.IncompleteReadError, OSError):
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                # Then drain() waits for the last byte, and nothing is lost by closing.
                writer.transport.set_write_buffer_limits(0)
                while await self._exchange(reader, writer):
                    pass
        finally:
            writer.transport.abort()

    async def _exchange(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> bool:
        """Answer one request, and say whether the connection stays open."""
        try:
            request = await read_request(reader, writer)
        except RejectionError as error:
            response = json_response({"error": {"message": error.message}}, error.status)
            stays_open = False
        else:
            response = await self._respond(request)
            is_last = request.headers.get("connection", "").lower() == "close"
            stays_open = not (is_last or response.breaks_off)
        writer.write(encode_response(response))
        await writer.drain()
        return stays_open


async def read_request(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> HttpRequest:
    """Raises IncompleteReadError when the client has gone."""
    try:
        start, *lines = (
            (await reader.readuntil(b"\r\n\r\n")).decode("latin-1").strip().split("\r\n")
        )
        method, target, _ = start.split(" ")
        pairs = (line.partition(":") for line in lines)
        headers = {name.lower(): value.strip() for name, _, value in pairs}
        if headers.get("expect", "").lower() == "100-continue":
            writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        data = await _read_body(reader, headers)
    except (ValueError, asyncio.LimitOverrunError) as error:
        raise RejectionError("Malformed HTTP request") from error
    path, _, query = target.partition("?")
    return HttpRequest(method, path, headers, _parse(data), query=query)


def encode_response(response: HttpResponse) -> bytes:
    headers = {"content-type": response.content_type, **response.headers}
    if response.content_type == EVENT_STREAM:
        headers["transfer-encoding"] = "chunked"
        chunks = response.chunks if response.breaks_off else [*response.chunks, b""]
        body = b"".join(b"%x\r\n%b\r\n" % (len(chunk), chunk) for chunk in chunks)
    else:
        body = b"".join(response.chunks)
        headers["content-length"] = str(len(body))
    lines = [f"HTTP/1.1 {response.status} {responses.get(response.status, 'Error')}"]
    lines += [f"{name}: {value}" for name, value in headers.items()]
    return "\r\n".join(lines).encode("latin-1") + b"\r\n\r\n" + body


async def _read_body(reader: asyncio.StreamReader, headers: dict[str, str]) -> bytes:
    if headers.get("transfer-encoding", "").lower() != "chunked":
        return await reader.readexactly(_bounded(int(headers.get("content-length", "0"))))
    data = bytearray()
    while size := int((await reader.readuntil(b"\r\n")).partition(b";")[0], 16):
        _bounded(len(data) + size)
        data += (await reader.readexactly(size + 2))[:-2]
    await reader.readuntil(b"\r\n")
    return bytes(data)


def _bounded(size: int) -> int:
    if size > _MOST_BODY_BYTES:
        raise RejectionError("The request body is too large", 413)
    return size


def _parse(data: bytes) -> object:
    try:
        return json.loads(data) if data else None
    except (ValueError, RecursionError):
        return data.decode(errors="replace")
