"""The values that stand for a picture: its bytes, its path, or a mapping that holds either."""

import base64
import os
import re
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import Any

from jevify.core.content import Picture
from jevify.core.display import quoted
from jevify.core.errors import InputError
from jevify.core.files import reading
from jevify.core.images import Image, load_image

SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".jfif", ".webp", ".gif", ".bmp", ".tif", ".tiff"),
    *(".avif", ".heic", ".heif"),
)
HERE = Path()

# How PNG, JPEG, GIF, WebP, TIFF and BMP begin in base64. No path runs on for so long.
_BASE64 = re.compile(r"(iVBORw0KGgo|/9j/|R0lGOD|UklGR|SUkqA|TU0AK|Qk)[A-Za-z0-9+/]{32}[^.]*")
_SIGNATURES = (b"\x89PNG", b"\xff\xd8\xff", b"GIF8", b"RIFF", b"II*\0", b"MM\0*", b"BM")
_PATH = re.compile(r"\S*\w\)?\.\w+")


def is_embedded(value: Any) -> bool:
    """Whether the value holds the picture itself."""
    if isinstance(value, str):
        return value.startswith("data:image/") or bool(_BASE64.fullmatch(value))
    if isinstance(value, bytes):
        return value.startswith(_SIGNATURES) or value[4:8] == b"ftyp"
    if isinstance(value, Mapping):
        return isinstance(value.get("bytes"), bytes) or is_embedded(value.get("image"))
    pillow = sys.modules.get("PIL.Image")
    return isinstance(value, Image) or bool(pillow and isinstance(value, pillow.Image))


def is_declared(value: Any) -> bool:
    """Whether the value is a picture by its form alone, which no plain text is."""
    if isinstance(value, Mapping) and (value.keys() == {"image"} or "bytes" in value):
        return bool(value.get("image") or value.get("path")) or is_embedded(value)
    return isinstance(value, os.PathLike) or is_embedded(value)


def looks_like_a_path(value: Any) -> bool:
    """Of a picture, whether or not there is such a file."""
    return _has_the_suffix(value) and bool(_PATH.fullmatch(value.strip()))


def is_picture(value: Any, folders: Sequence[Path]) -> bool:
    if is_declared(value):
        return True
    with suppress(OSError, ValueError):  # A long text is no path.
        return _has_the_suffix(value) and _find(value, folders) is not None
    return False


def is_meant_as_a_picture(value: Any, folders: Sequence[Path] = (HERE,)) -> bool:
    """Also a path that leads nowhere, if it names a folder. A bare file name may be a text."""
    is_dead_path = looks_like_a_path(value) and ("/" in value or "\\" in value)
    return is_dead_path or is_picture(value, folders)


def which_are_pictures(options: Sequence[Any], folders: Sequence[Path]) -> list[bool]:
    """Plain texts count as pictures only if all of them are pictures' paths."""
    declared = list(map(is_declared, options))
    texts = [one for one, is_so in zip(options, declared, strict=True) if not is_so]
    if not any(map(_has_the_suffix, texts)):
        return declared
    others = [one for one in texts if not (looks_like_a_path(one) or is_picture(one, folders))]
    path = next((one for one in texts if is_picture(one, folders)), None)
    if not (others or path):
        raise InputError(
            f"the options look like paths of pictures, but {quoted(texts[0])} is not a file. "
            f"Paths start from {folders[0].absolute()}: correct them, or put quotation marks "
            "around names that are meant as text."
        )
    if not others:
        return [True] * len(options)
    if path:
        raise InputError(
            f"the option {quoted(path)} is a picture's path, but {quoted(str(others[0]))} is not, "
            'so it is unclear which is meant. Write a picture as {"image": PATH}, or put quotation '
            "marks around a name that is meant as text."
        )
    return declared


def name_of(value: Any) -> str:
    """The path of a picture as it was written, if it has one."""
    if isinstance(value, Mapping) and not is_embedded(value):
        return name_of(value.get("image") or value.get("path"))
    is_path = isinstance(value, str | os.PathLike) and not is_embedded(value)
    return os.fspath(value) if is_path else ""


def as_picture(value: Any, folders: Sequence[Path]) -> Picture:
    """A file that exists, or the bytes. Only a Pillow image is opened, since it may change."""
    if isinstance(value, Mapping):
        if isinstance(value.get("data_base64"), str):
            return _decoded(value["data_base64"])
        found = (value[key] for key in ("image", "bytes", "path", "url") if value.get(key))
        return as_picture(next(found, None), folders)
    if isinstance(value, bytes):
        return value
    if not isinstance(value, str | os.PathLike):
        if is_embedded(value):
            return load_image(value)
        raise InputError("an image must be a path, bytes or a data: URL, and this one is not.")
    name = os.fspath(value)
    if name.startswith("data:"):
        return _decoded(name.partition(",")[2])
    if _BASE64.fullmatch(name):
        return _decoded(name)
    if name.startswith(("http://", "https://")):
        raise InputError(f"the image {quoted(name)} is a URL. Download it, and give its path.")
    with reading(f"the image {quoted(name)}"):
        if path := _find(name, folders):
            return path.resolve()
    raise InputError(
        f"the image {quoted(name)} is not a file. Paths start from {folders[0].absolute()}: "
        "correct the path, or put the image there."
    )


def _has_the_suffix(value: Any) -> bool:
    return isinstance(value, str) and value.rstrip()[-5:].lower().endswith(SUFFIXES)


def _find(name: str, folders: Sequence[Path]) -> Path | None:
    spellings = (name, name.strip().replace("\\", "/"))
    paths = (folder / spelling for folder, spelling in product(folders, spellings))
    return next(filter(Path.is_file, paths), None)


def _decoded(text: str) -> bytes:
    try:
        text = "".join(text.split())
        return base64.b64decode(text + "=" * (-len(text) % 4), validate=True)
    except ValueError:
        raise InputError("an embedded image is not valid base64. Encode it again.") from None
