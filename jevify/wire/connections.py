"""Open connections to one server, behind one method."""

import ssl
from importlib.util import find_spec
from urllib.parse import urlsplit

import httpx

from jevify.core.errors import InputError
from jevify.core.files import os_reason
from jevify.recipe.address import is_loopback
from jevify.recipe.schema import Endpoint
from jevify.wire.exchange import (
    CONNECT_SECONDS,
    IDLE_SECONDS,
    Connections,
    Exchange,
    connection_failure,
    read_body,
)

# Below this, aiohttp's import costs more than it saves.
_WIDE = 32
_TIMEOUTS = httpx.Timeout(None, connect=CONNECT_SECONDS).as_dict()


def open_connections(endpoint: Endpoint, headers: dict[str, str]) -> Connections:
    tls, proxy = _tls_context(endpoint), _proxy_for(endpoint.url)
    if endpoint.concurrency >= _WIDE and not proxy and find_spec("aiohttp"):
        from jevify.wire.wide_connections import WideConnections

        return WideConnections(headers, tls)
    return HttpxConnections(headers, tls, proxy)


class HttpxConnections:
    """One transport for each request in flight: httpx's shared pool slows as it widens."""

    def __init__(self, headers: dict[str, str], tls: ssl.SSLContext, proxy: str | None) -> None:
        self._headers = httpx.Headers(headers)
        self._tls = tls
        self._proxy = proxy
        self._idle: list[httpx.AsyncBaseTransport] = []

    async def send(self, url: str, content: bytes | None) -> Exchange:
        transport = self._idle.pop() if self._idle else self._open()
        try:
            method = "GET" if content is None else "POST"
            request = httpx.Request(method, url, headers=self._headers, content=content)
            request.extensions["timeout"] = _TIMEOUTS
            response = await transport.handle_async_request(request)
            try:
                data = await read_body(response.headers, response.aiter_bytes())
                stream = response.extensions.get("network_stream")
                # An idle connection has something to read only when it has been closed.
                is_open = stream and (lambda: not stream.get_extra_info("is_readable"))
                return Exchange(response.status_code, response.headers, data, is_open)
            finally:
                await response.aclose()
        except (httpx.InvalidURL, UnicodeError) as error:
            raise InputError(f"The URL {url} cannot be used: {error}. Correct it.") from None
        except (httpx.HTTPError, ssl.SSLError) as error:
            raise connection_failure(error) from None
        finally:
            self._idle.append(transport)

    async def close(self) -> None:
        while self._idle:
            await self._idle.pop().aclose()

    def _open(self) -> httpx.AsyncBaseTransport:
        limits = httpx.Limits(keepalive_expiry=IDLE_SECONDS)
        try:
            return httpx.AsyncHTTPTransport(verify=self._tls, proxy=self._proxy, limits=limits)
        except ImportError:
            problem = "is a SOCKS proxy, which needs a package. Run: pip install 'httpx[socks]'"
        except (ValueError, httpx.InvalidURL):
            # Their own text may repeat the proxy's password.
            problem = "is not a URL such as http://HOST:PORT. Correct it, or unset the variable."
        raise InputError(f"The proxy in $HTTPS_PROXY or $HTTP_PROXY {problem}")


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
            f"The file of certificate authorities cannot be loaded: {os_reason(error)}. Check "
            f"{'endpoint.ca_bundle' if endpoint.ca_bundle else '$SSL_CERT_FILE'}."
        ) from None


def _proxy_for(url: str) -> str | None:
    parts = urlsplit(url)
    if is_loopback(parts.hostname or ""):
        return None
    from urllib.request import getproxies, proxy_bypass

    proxy = None if proxy_bypass(parts.netloc) else getproxies().get(parts.scheme)
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy
