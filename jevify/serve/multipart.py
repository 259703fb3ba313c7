"""A multipart body's parts, in memory. Starlette's own parser spools them to disk."""

from python_multipart.multipart import Field, File, FormParser, parse_options_header

from jevify.serve.problems import Invalid
from jevify.session import MAX_IMAGES


def split_parts(content: bytes, content_type: str) -> dict[str, bytes]:
    """Each part's bytes by its name, in order."""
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
