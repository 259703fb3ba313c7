"""A record's images: files that exist, or bytes that it carries. None is opened."""

import base64
from pathlib import Path
from typing import Any

from jevify.core.errors import InputError
from jevify.core.files import reading
from jevify.suites.layouts.cells import unpacked
from jevify.suites.records import quoted


def read_images(value: Any, folder: Path) -> tuple[Path | bytes, ...]:
    entries = unpacked(value)
    entries = entries if isinstance(entries, list) else [entries]
    return tuple(_image(entry, folder) for entry in entries if entry)


def _image(entry: Any, folder: Path) -> Path | bytes:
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
    if entry.startswith(("http://", "https://")):
        raise InputError(f"the image {quoted(entry)} is a URL. Download it, and give its path.")
    return _existing_file(entry, folder)


def _decoded(text: str) -> bytes:
    try:
        return base64.b64decode("".join(text.split()), validate=True)
    except ValueError:
        raise InputError("an embedded image is not valid base64. Encode it again.") from None


def _existing_file(name: str, folder: Path) -> Path:
    with reading(f"the image {quoted(name)}"):
        for spelling in (name, name.strip().replace("\\", "/")):
            if (path := folder / spelling).is_file():
                return path.resolve()
    raise InputError(
        f"the image {quoted(name)} is not a file. Paths start from {folder.absolute()}: "
        "correct the path, or put the image there."
    )
