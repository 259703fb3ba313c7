"""Just enough HTTP/1.1: keep-alive, bodies by length or in chunks, chunked streams."""

import asyncio
import json
from http.client import responses

from jevify.fake.exchange import EVENT_STREAM, HttpRequest, HttpResponse, RejectionError

_MOST_BODY_BYTES = 64 * 2**20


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
