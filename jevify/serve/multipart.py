"""A multipart body's parts, in memory. Starlette's own parser spools them to disk."""

from python_multipart import MultipartParser
from python_multipart.multipart import parse_options_header

from jevify.serve.problems import Invalid
from jevify.session import MAX_IMAGES


def split_parts(content: bytes, content_type: str) -> dict[str, bytes]:
    """Each part's bytes by its name, in order."""
    parts = _Parts()
    try:
        boundary = parse_options_header(content_type)[1].get(b"boundary")
        if not boundary:
            raise Invalid((), "The multipart Content-Type names no boundary.")
        parts.parser(boundary).write(content)
    except ValueError:
        raise Invalid((), "The multipart body is malformed.") from None
    if not parts.is_whole:
        raise Invalid((), "The multipart body ends before its last boundary.")
    return parts.by_name


class _Parts:
    def __init__(self) -> None:
        self.by_name: dict[str, bytes] = {}
        self.is_whole = False
        self._name: str | None = None
        self._header = bytearray()
        self._value = bytearray()
        self._data = bytearray()

    def parser(self, boundary: bytes) -> MultipartParser:
        return MultipartParser(
            boundary,
            {
                "on_header_field": lambda data, start, end: self._header.extend(data[start:end]),
                "on_header_value": lambda data, start, end: self._value.extend(data[start:end]),
                "on_part_data": lambda data, start, end: self._data.extend(data[start:end]),
                "on_header_end": self._end_header,
                "on_part_end": self._end_part,
                "on_end": self._end,
            },
        )

    def _end_header(self) -> None:
        if self._header.lower() == b"content-disposition":
            options = parse_options_header(bytes(self._value))[1]
            self._name = options.get(b"name", b"").decode(errors="replace")
        self._header.clear()
        self._value.clear()

    def _end_part(self) -> None:
        if not self._name or self._name in self.by_name:
            raise Invalid((), "Each part of a multipart body needs a name of its own.")
        if len(self.by_name) > MAX_IMAGES:
            raise Invalid((), f"The body has more than the limit of {MAX_IMAGES} images.")
        self.by_name[self._name] = bytes(self._data)
        self._name = None
        self._data.clear()

    def _end(self) -> None:
        self.is_whole = True
