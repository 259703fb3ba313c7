"""Connections through aiohttp, which takes far less CPU a request. Needs the `fast` extra."""

import ssl

import aiohttp

from jevify.wire.exchange import CONNECT_SECONDS, IDLE_SECONDS, Exchange, read_body


class _Response(aiohttp.ClientResponse):
    came_on: object = None

    async def start(self, connection: aiohttp.connector.Connection) -> aiohttp.ClientResponse:
        self.came_on = connection.protocol
        return await super().start(connection)


class WideConnections:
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
                return Exchange(reply.status, reply.headers, data, reply.came_on)
        except aiohttp.ClientResponseError as error:
            # Its own text would repeat the request's headers, and so the key.
            raise ConnectionError(error.message) from None
        except aiohttp.ClientError as error:
            raise ConnectionError(str(error) or type(error).__name__) from None

    async def close(self) -> None:
        if self._session:
            session, self._session = self._session, None
            await session.close()
