"""A socket served by an event loop on a thread of its own."""

import asyncio
import socket
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress

from jevify.core.errors import InputError
from jevify.fake.exchange import RejectionError, Request, Response, json_response
from jevify.fake.http import encode_response, read_request

_BACKLOG = 1024


class Listener:
    def __init__(
        self, host: str, port: int, respond: Callable[[Request], Awaitable[Response]]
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
        self._closing = asyncio.Event()
        self._thread = threading.Thread(target=self._run, name="jevify-fake", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._closing.set)
        self._thread.join()

    def _run(self) -> None:
        with self._socket, asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._serve())

    async def _serve(self) -> None:
        # Accepting by hand keeps hold of every socket, so that none outlives close().
        self._loop.add_reader(self._socket, self._accept)
        await self._closing.wait()
        self._loop.remove_reader(self._socket)
        connections = dict(self._connections)
        for task in connections:
            task.cancel()
        await asyncio.gather(*connections, return_exceptions=True)
        await asyncio.sleep(0)
        for connection in connections.values():
            connection.close()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                connection, _ = self._socket.accept()
                task = self._loop.create_task(self._converse(connection))
                self._connections[task] = connection
                task.add_done_callback(self._connections.pop)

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
