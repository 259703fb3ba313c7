"""Small copies of the items' images, named by their content."""

import hashlib
import io
import re
from pathlib import Path

from PIL import Image

from jevify.core.images import on_white

THUMBNAILS_FOLDER = "thumbnails"
THUMBNAIL_EDGE = 160

_NAME = re.compile(r"[0-9a-f]{20}\.jpg")


def make_thumbnail(image: Image.Image) -> tuple[str, bytes]:
    """A name and a JPEG. The image itself is left as it is."""
    small = on_white(image)
    small.thumbnail((THUMBNAIL_EDGE, THUMBNAIL_EDGE))
    buffer = io.BytesIO()
    small.save(buffer, "JPEG", quality=70, optimize=True)
    data = buffer.getvalue()
    return f"{hashlib.sha256(data).hexdigest()[:20]}.jpg", data


def find_thumbnail(folder: Path, name: str) -> Path | None:
    """Where a run keeps a thumbnail. No name or link in someone else's run leads out of it."""
    path = folder / THUMBNAILS_FOLDER / name
    if _NAME.fullmatch(name) and path.is_file() and not path.is_symlink():
        return path
    return None
