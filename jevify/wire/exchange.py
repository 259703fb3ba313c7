"""One request and its reply, whichever library carries them."""

import ssl
from collections.abc import AsyncIterable, Callable, Mapping
from typing import NamedTuple, Protocol

from jevify.core.errors import ServerError
from jevify.core.files import MIB

MAX_REPLY_BYTES = 128 * MIB
CONNECT_SECONDS = 10
# Long enough to see who closes an idle connection, and shorter than routers remember one.
IDLE_SECONDS = 120


class Exchange(NamedTuple):
    """An HTTP reply as it came."""

    status: int
    headers: Mapping[str, str]
    data: bytes
    is_open: Callable[[], bool] | None = None  # whether its connection still is, while idle


class Connections(Protocol):
    """The seam between jevify and an HTTP library."""

    async def send(self, url: str, content: bytes | None) -> Exchange:
        """POST the content, or GET without any. Raises ConnectionError if nothing whole came."""

    async def close(self) -> None: ...


class CertificateRefused(ConnectionError):
    """The server's certificate failed verification, for the reason given."""


def connection_failure(error: BaseException) -> ConnectionError:
    """From an HTTP library's error, which may wrap that of `ssl`."""
    cause: BaseException | None = error
    while cause:
        # aiohttp's wrapper is of this class too, but lacks the reason.
        if isinstance(cause, ssl.SSLCertVerificationError) and hasattr(cause, "verify_message"):
            return CertificateRefused(cause.verify_message.removesuffix("."))
        cause = cause.__cause__ or cause.__context__
    return ConnectionError(str(error) or type(error).__name__)


async def read_body(headers: Mapping[str, str], chunks: AsyncIterable[bytes]) -> bytes:
    # No compression is offered, and none is unpacked: a small reply could unpack to any size.
    if (encoding := headers.get("content-encoding", "identity")) != "identity":
        raise ServerError(
            f"The reply is compressed ({encoding}), although jevify asked for no compression. "
            "Switch compression off in the server or its proxy."
        )
    data = bytearray()
    async for chunk in chunks:
        data += chunk
        if len(data) > MAX_REPLY_BYTES:
            raise ServerError(
                f"The reply is larger than the limit of {MAX_REPLY_BYTES // MIB} MiB. "
                "Shorten the prompt."
            )
    return bytes(data)
