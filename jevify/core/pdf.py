"""A PDF's pages, as images."""

import io
import os
import sys
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jevify.core.errors import InputError, missing_extra
from jevify.core.files import read_bytes
from jevify.core.images import MAX_IMAGE_BYTES, ImageSource

PAGE_EDGE = 1600  # pixels on the longer side: about 140 dpi on A4

_pdfium = threading.Lock()  # It is not safe for threads.
if sys.platform != "win32":
    # A fork waits for the page that is being drawn, so that it inherits no held lock.
    os.register_at_fork(
        before=_pdfium.acquire, after_in_parent=_pdfium.release, after_in_child=_pdfium.release
    )


def with_pdf_pages(images: Sequence[ImageSource], most: int) -> list[ImageSource]:
    """The same images, with each page in place of a path that ends in `.pdf`."""
    found: list[ImageSource] = []
    for image in images:
        if isinstance(image, str | os.PathLike) and (path := Path(image)).suffix.lower() == ".pdf":
            found += render_pages(read_bytes(path, MAX_IMAGE_BYTES), str(path), most)
        else:
            found.append(image)
    return found


def render_pages(data: bytes, name: str, most: int) -> list[bytes]:
    """Each page as PNG."""
    try:
        import pypdfium2
    except ImportError:
        raise missing_extra("images", f"Reading {name}") from None
    try:
        with _pdfium, pypdfium2.PdfDocument(data) as document:
            if len(document) > most:
                raise InputError(
                    f"{name} has {len(document):,} pages, over the limit of {most:,}. Split it."
                )
            document.init_forms()  # Otherwise what was filled in is not drawn.
            return [_png(page) for page in document]
    except pypdfium2.PdfiumError as error:
        raise InputError(
            f"{name} is damaged or has a password ({error}). Save it again, without one."
        ) from None


def _png(page: Any) -> bytes:
    encoded = io.BytesIO()
    bitmap = page.render(scale=PAGE_EDGE / max(page.get_size()))
    bitmap.to_pil().convert("RGB").save(encoded, "PNG")
    # Here, under the lock, and not whenever they are collected.
    bitmap.close()
    page.close()
    return encoded.getvalue()
