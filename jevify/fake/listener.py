"""A socket served by an event loop on a thread of its own."""

import asyncio
import socket
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from jevify.core.errors import InputError
from jevify.fake.exchange import HttpRequest, HttpResponse, RejectionError, json_response
from jevify.fake.http import encode_response, read_request

_BACKLOG = 1024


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
