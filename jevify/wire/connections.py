"""Open connections to one server."""

import ssl
from urllib.parse import urlsplit

import httpx

from jevify.errors import InputError, ServerError
from jevify.files import MIB, os_reason
from jevify.recipe.address import is_loopback
from jevify.recipe.schema import Endpoint

_TIMEOUTS = httpx.Timeout(None, connect=10).as_dict()


class Connections:
    """One transport for each request in flight: httpx's shared pool slows as it widens."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._tls = _tls_context(endpoint)
        self._proxy = _proxy_for(endpoint.url)
        self._idle: list[httpx.AsyncBaseTransport] = []

    async def send(self, request: httpx.Request, limit: int) -> tuple[httpx.Response, bytes]:
        transport = self._idle.pop() if self._idle else self._open()
        request.extensions["timeout"] = _TIMEOUTS
        try:
            response = await transport.handle_async_request(request)
            try:
                return response, await _read(response, limit)
            finally:
                await response.aclose()
        finally:
            self._idle.append(transport)

    async def close(self) -> None:
        while self._idle:
            await self._idle.pop().aclose()

    def _open(self) -> httpx.AsyncBaseTransport:
        return httpx.AsyncHTTPTransport(verify=self._tls, proxy=self._proxy)


async def _read(response: httpx.Response, limit: int) -> bytes:
    # No compression is offered, and none is unpacked: a small reply could unpack to any size.
    if (encoding := response.headers.get("content-encoding", "identity")) != "identity":
        raise ServerError(f"The reply is compressed ({encoding}) unasked. Check the proxy.")
    data = bytearray()
    async for chunk in response.aiter_bytes():
        data += chunk
        if len(data) > limit:
            raise ServerError(
                f"The reply is larger than the limit of {limit // MIB} MiB. Shorten the prompt."
            )
    return bytes(data)


def _tls_context(endpoint: Endpoint) -> ssl.SSLContext:
    if not endpoint.url.startswith("https:"):
        # Never used, and loading the authorities takes longer than a request.
        return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        if endpoint.ca_bundle:
            return ssl.create_default_context(cafile=endpoint.ca_bundle)
        return httpx.create_ssl_context()
    except OSError as error:
        raise InputError(
            f"The CA bundle cannot be loaded: {os_reason(error)}. Check endpoint.ca_bundle."
        ) from None


def _proxy_for(url: str) -> str | None:
    parts = urlsplit(url)
    if is_loopback(parts.hostname or ""):
        return None
    from urllib.request import getproxies, proxy_bypass

    proxy = None if proxy_bypass(parts.netloc) else getproxies().get(parts.scheme)
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy
