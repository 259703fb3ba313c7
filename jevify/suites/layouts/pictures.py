"""A record's images: files that exist, or bytes that it carries. None is opened."""

import base64
import re
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import Any

from jevify.core.errors import InputError
from jevify.core.files import reading
from jevify.tables.cells import unpacked
from jevify.tables.source import quoted

# How PNG, JPEG, GIF, WebP, TIFF and BMP begin in base64. No path runs on for so long.
_BASE64_IMAGE = re.compile(r"(iVBORw0KGgo|/9j/|R0lGOD|UklGR|SUkqA|TU0AK|Qk)[A-Za-z0-9+/]{32}[^.]*")


def is_picture(value: Any) -> bool:
    """Whether a cell holds an image, whatever its column is called."""
    if isinstance(value, dict):
        return isinstance(value.get("bytes"), bytes)
    return isinstance(value, str) and (
        value.startswith("data:image/") or bool(_BASE64_IMAGE.fullmatch(value))
    )


def read_images(value: Any, folders: Sequence[Path]) -> tuple[Path | bytes, ...]:
    entries = unpacked(value)
    entries = entries if isinstance(entries, list) else [entries]
    return tuple(_image(entry, folders) for entry in entries if entry)


def _image(entry: Any, folders: Sequence[Path]) -> Path | bytes:
    if isinstance(entry, dict):
        if isinstance(entry.get("data_base64"), str):
            return _decoded(entry["data_base64"])
        entry = entry.get("bytes") or entry.get("path") or entry.get("url")
    if isinstance(entry, bytes):
        return entry
    if not isinstance(entry, str):
        raise InputError("an image is not a path, bytes or a data: URL. Give its path.")
    if entry.startswith("data:"):
        return _decoded(entry.partition(",")[2])
    if _BASE64_IMAGE.fullmatch(entry):
        return _decoded(entry)
    if entry.startswith(("http://", "https://")):
        raise InputError(f"the image {quoted(entry)} is a URL. Download it, and give its path.")
    return _existing_file(entry, folders)


def _decoded(text: str) -> bytes:
    try:
        text = "".join(text.split())
        return base64.b64decode(text + "=" * (-len(text) % 4), validate=True)
    except ValueError:
        raise InputError("an embedded image is not valid base64. Encode it again.") from None


def _existing_file(name: str, folders: Sequence[Path]) -> Path:
    with reading(f"the image {quoted(name)}"):
        for folder, spelling in product(folders, (name, name.strip().replace("\\", "/"))):
            if (path := folder / spelling).is_file():
                return path.resolve()
    raise InputError(
        f"the image {quoted(name)} is not a file. Paths start from {folders[0].absolute()}: "
        "correct the path, or put the image there."
    )
