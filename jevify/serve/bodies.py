"""A request's bytes become image files and JSON, within the limits, and the JSON typed values."""

import asyncio
import gzip
import io
import sys
import zlib
from collections.abc import Callable, Sized
from typing import Any, NamedTuple

from python_multipart.multipart import Field, File, FormParser, parse_options_header
from starlette.requests import Request

from jevify.core.documents import parse_json
from jevify.core.errors import InputError
from jevify.core.files import MIB
from jevify.core.images import MAX_IMAGES
from jevify.serve.limits import MAX_BODY_BYTES, MAX_QUESTIONS, MAX_VALUES, UPLOAD_SECONDS
from jevify.serve.problems import Invalid, Place, Problem

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_UNPACKERS: dict[str, Callable[[io.BytesIO], Any]] = {"gzip": gzip.open, "zstd": zstd.open}

CONTENT = (str, dict, list)
_NOUNS = {str: "a string", dict: "an object", list: "an array", bool: "a boolean"}


class Body(NamedTuple):
    """A request's JSON, and any files that came with it."""

    data: dict[str, Any]
    files: dict[str, bytes]


async def receive(request: Request, hold: Callable[[int], None]) -> bytes:
    """The body, decompressed. `hold` is told of the memory that it takes, and may refuse."""
    encoding = request.headers.get("content-encoding", "").strip().lower() or "identity"
    if encoding != "identity" and encoding not in _UNPACKERS:
        message = "The Content-Encoding must be zstd, gzip or identity."
        raise Problem(415, "unsupported_encoding", message, {"accept-encoding": "zstd, gzip"})
    _check_size(int(request.headers.get("content-length", 0)))
    sent = bytearray()
    try:
        async with asyncio.timeout(UPLOAD_SECONDS):
            async for chunk in request.stream():
                sent += chunk
                _check_size(len(sent))
                hold(len(chunk))
    except TimeoutError:
        message = f"The body did not arrive within {UPLOAD_SECONDS} s."
        raise Problem(408, "request_timeout", message, {"connection": "close"}) from None
    if encoding == "identity":
        return bytes(sent)
    unpacked = await asyncio.to_thread(_unpack, sent, encoding)
    hold(len(unpacked) - len(sent))
    return unpacked


def parse(content: bytes, content_type: str) -> Body:
    if not content_type.lower().startswith("multipart/"):
        return Body(_json_object(content), {})
    files = split_parts(content, content_type)
    if "request" not in files:
        raise Invalid((), "A multipart body needs a part named request, with the JSON.", "missing")
    return Body(_json_object(files.pop("request")), files)


def _unpack(sent: bytearray, encoding: str) -> bytes:
    try:
        with _UNPACKERS[encoding](io.BytesIO(sent)) as stream:
            unpacked: bytes = stream.read(MAX_BODY_BYTES + 1)
    except (OSError, EOFError, zlib.error, zstd.ZstdError):
        raise Problem(400, "api_usage_error", f"The body is not valid {encoding}.") from None
    _check_size(len(unpacked))
    return unpacked


def _check_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise _too_large(f"is larger than {MAX_BODY_BYTES // MIB} MiB")


def _json_object(content: bytes) -> dict[str, Any]:
    if sum(map(content.count, (b",", b"[", b"{"))) > MAX_VALUES:
        raise _too_large(f"has more than {MAX_VALUES:,} commas and opening brackets")
    try:
        data: dict[str, Any] = checked(
            parse_json(content.decode("utf-8-sig"), "The body"), (), dict
        )
    except UnicodeDecodeError:
        raise Invalid((), "The body is not UTF-8.", "json_invalid") from None
    except InputError as error:
        raise Invalid((), str(error), "json_invalid") from None
    return data


def _too_large(fact: str) -> Problem:
    return Problem(413, "request_too_large", f"The body {fact}. Send less at once.")


def split_parts(content: bytes, content_type: str) -> dict[str, bytes]:
    """Each part's bytes by its name, in order. Starlette's own parser spools them to disk."""
    parts: dict[str, bytes] = {}
    ends: list[bool] = []

    def keep(part: Field | File) -> None:
        name = (part.field_name or b"").decode(errors="replace")
        if not name or name in parts:
            raise Invalid((), "Each part of a multipart body needs a name of its own.")
        if len(parts) > MAX_IMAGES:
            raise Invalid((), f"The body has more than the limit of {MAX_IMAGES} images.")
        if isinstance(part, File):
            part.file_object.seek(0)
        parts[name] = part.file_object.read() if isinstance(part, File) else part.value or b""

    limits = dict.fromkeys(("MAX_MEMORY_FILE_SIZE", "MAX_FIELD_SIZE"), len(content))
    try:
        boundary = parse_options_header(content_type)[1].get(b"boundary")
        if not boundary:
            raise Invalid((), "The multipart Content-Type names no boundary.")
        FormParser(
            "multipart/form-data", keep, keep, lambda: ends.append(True), boundary, config=limits
        ).write(content)
    except ValueError:
        raise Invalid((), "The multipart body is malformed, or a part has no name.") from None
    if not ends:
        raise Invalid((), "The multipart body ends before its last boundary.")
    return parts


def checked(value: Any, place: Place, *kinds: type) -> Any:
    if not isinstance(value, kinds):
        expected = " or ".join(_NOUNS[kind] for kind in kinds)
        raise Invalid(place, f"Expected {expected}.", "type_error")
    return value


def required(parent: dict[str, Any], name: str, place: Place, *kinds: type) -> Any:
    if name not in parent:
        raise Invalid((*place, name), f"The field {name} is required.", "missing")
    return checked(parent[name], (*place, name), *kinds)


def optional(parent: dict[str, Any], name: str, place: Place, *kinds: type) -> Any:
    return None if parent.get(name) is None else required(parent, name, place, *kinds)


def one_of(parent: dict[str, Any], name: str, place: Place, *allowed: str) -> str:
    value: str = required(parent, name, place, str)
    if value not in allowed:
        raise Invalid((*place, name), f"The {name} must be one of: {', '.join(allowed)}.", "enum")
    return value


def check_question_count(questions: Sized) -> None:
    if not questions:
        raise Invalid(("questions",), "Give at least one question.", "too_short")
    if len(questions) > MAX_QUESTIONS:
        message = f"{len(questions)} questions are more than the limit of {MAX_QUESTIONS}."
        raise Invalid(("questions",), message, "too_long")
