"""The pages of a PDF or a TIFF, as images."""

import io
import os
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from functools import lru_cache
from pathlib import Path
from typing import IO, Any

from jevify.core.errors import InputError, missing_extra
from jevify.core.files import read_bytes, reading
from jevify.core.images import MAX_IMAGE_BYTES, Image, ImageSource, load_image, using, verify_image

PAGE_EDGE = 1600  # pixels on the longer side: about 140 dpi on A4
TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")

# The further frames of a JPEG or a HEIC photo are previews and depth maps.
_FORMATS_WITH_FRAMES = ("TIFF", "GIF", "PNG", "WEBP", "AVIF")
_SUBFILE_TAG, _PREVIEW_OR_MASK = 254, 0b101

_pdfium = threading.Lock()  # It is not safe for threads.
if sys.platform != "win32":
    # A fork waits for the page that is being drawn, so that it inherits no held lock.
    os.register_at_fork(
        before=_pdfium.acquire, after_in_parent=_pdfium.release, after_in_child=_pdfium.release
    )


def with_pdf_pages(images: Sequence[ImageSource], most: int) -> list[ImageSource]:
    """The same images, with its pages in place of a `.pdf` or a TIFF. An animation is refused."""
    found: list[ImageSource] = []
    for image in images:
        if len(found) > most:  # The caller refuses so many, so no more are decoded.
            found.append(image)
        elif not isinstance(image, str | os.PathLike):
            found += _frames(image, "The image", most) or [image]
        elif (path := Path(image)).suffix.lower() == ".pdf":
            found += render_pages(read_bytes(path, MAX_IMAGE_BYTES), str(path), most)
        else:
            data = read_bytes(path, MAX_IMAGE_BYTES)
            # A path names the file in an error, but a pipe can be read only once.
            found += _frames(data, str(path), most) or [image if path.is_file() else data]
    return found


def check_image(picture: Image | Path | bytes, name: str) -> None:
    """Refuse a picture that will not load. One that has a path is named by that."""
    if isinstance(picture, bytes):
        _check(picture, name)
    elif isinstance(picture, Path):
        with reading(picture):
            _check_file(picture.absolute(), picture.stat().st_mtime_ns)


@lru_cache(maxsize=65_536)  # `label` reads its table several times.
def _check_file(path: Path, changed: int) -> None:
    _check(read_bytes(path, MAX_IMAGE_BYTES), str(path))


def _check(data: bytes, name: str) -> None:
    if name.lower().endswith(".pdf"):
        with _opened_pdf(data, name):
            return
    verify_image(data, name)
    if (frames := _with_frames(io.BytesIO(data))) and frames.format != "TIFF":
        raise _an_animation(name)


def tiff_pages(data: bytes, name: str, most: int) -> list[bytes]:
    return [page.data for page in _frames(data, name, most)] or [data]


def has_frames(file: IO[bytes]) -> bool:
    return _with_frames(file) is not None


def _with_frames(source: Any) -> Any:
    """The picture, opened, if it has several frames."""
    import PIL.Image

    picture = source
    with suppress(Exception):  # `load_image` says what is wrong with it.
        if isinstance(source, io.IOBase):
            PIL.Image.init()
            known = [one for one in _FORMATS_WITH_FRAMES if one in PIL.Image.OPEN]
            picture = PIL.Image.open(picture, formats=known)
        if picture.format in _FORMATS_WITH_FRAMES:
            # To count a GIF's frames, Pillow moves through its file.
            with using(picture) if picture is source else nullcontext():
                return picture if picture.is_animated else None
    return None


def _frames(source: object, name: str, most: int) -> list[Image]:
    """A TIFF's pages, and none for a single picture."""
    picture = _with_frames(io.BytesIO(source) if isinstance(source, bytes) else source)
    if picture is None:
        return []
    if picture is source:
        raise InputError(
            f"{name} has several frames. Give the path of its file, or give `frame.copy()` for "
            "each frame that you want."
        )
    if picture.format != "TIFF":
        raise _an_animation(name)
    try:
        return _tiff_frames(picture, name, most)
    except InputError:
        raise
    except Exception as error:  # Pillow's decoders raise many kinds on a damaged file.
        raise InputError(f"{name} is damaged ({error}). Save it again.") from None


def _an_animation(name: str) -> InputError:
    return InputError(
        f"{name} is an animation, of which the model would see only the first frame. "
        "Save the frames that matter as pictures, and give those."
    )


def _tiff_frames(picture: Any, name: str, most: int) -> list[Image]:
    from PIL import ImageSequence

    pages = []
    for frame in ImageSequence.Iterator(picture):
        if not picture.tag_v2.get(_SUBFILE_TAG, 0) & _PREVIEW_OR_MASK:
            pages.append(frame.tell())
        if len(pages) > most:
            raise InputError(f"{name} has more pages than the limit of {most:,}. Split it.")
    found = []
    for number, at in enumerate(pages, 1):
        picture.seek(at)
        found.append(load_image(picture, name=f"{name}, page {number},"))
    return found


def render_pages(data: bytes, name: str, most: int) -> list[bytes]:
    """Each page as PNG."""
    with _opened_pdf(data, name) as document:
        if len(document) > most:
            raise InputError(
                f"{name} has {len(document):,} pages, over the limit of {most:,}. Split it."
            )
        document.init_forms()  # Otherwise what was filled in is not drawn.
        return [_png(page) for page in document]


@contextmanager
def _opened_pdf(data: bytes, name: str) -> Iterator[Any]:
    try:
        import pypdfium2
    except ImportError:
        raise missing_extra("images", f"Reading {name}") from None
    try:
        with _pdfium, pypdfium2.PdfDocument(data) as document:
            yield document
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
