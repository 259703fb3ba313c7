"""Connections through aiohttp, which takes far less CPU a request. Needs the `fast` extra."""

import asyncio
import selectors
import ssl
from collections.abc import Callable
from functools import partial

import aiohttp

from jevify.wire.exchange import (
    CONNECT_SECONDS,
    IDLE_SECONDS,
    Exchange,
    connection_failure,
    read_body,
)


def _is_open(transport: asyncio.BaseTransport) -> bool:
    """Asks the socket: the event loop may not have heard yet that it was closed."""
    if transport.is_closing():
        return False
    with selectors.DefaultSelector() as selector:
        selector.register(transport.get_extra_info("socket"), selectors.EVENT_READ)
        return not selector.select(0)


class _Response(aiohttp.ClientResponse):
    is_open: Callable[[], bool] | None = None

    async def start(self, connection: aiohttp.connector.Connection) -> aiohttp.ClientResponse:
        self.is_open = partial(_is_open, connection.transport) if connection.transport else None
        return await super().start(connection)


class WideConnections:
    """Connections through aiohttp, which costs less CPU when there are many."""

    def __init__(self, headers: dict[str, str], tls: ssl.SSLContext) -> None:
        self._headers = headers
        self._tls = tls
        self._session: aiohttp.ClientSession | None = None

    async def send(self, url: str, content: bytes | None) -> Exchange:
        self._session = session = self._session or aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=self._tls, keepalive_timeout=IDLE_SECONDS),
            response_class=_Response,
            headers=self._headers,
            timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
        )
        method = "GET" if content is None else "POST"
        try:
            async with session.request(method, url, data=content, allow_redirects=False) as reply:
                data = await read_body(reply.headers, reply.content.iter_any())
                assert isinstance(reply, _Response)
                return Exchange(reply.status, reply.headers, data, reply.is_open)
        except aiohttp.ClientResponseError as error:
            # Its own text would repeat the request's headers, and so the key.
            raise ConnectionError(error.message) from None
        except aiohttp.ClientError as error:
            raise connection_failure(error) from None

    async def close(self) -> None:
        if self._session:
            session, self._session = self._session, None
            await session.close()
