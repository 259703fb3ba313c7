"""A file, bytes or a Pillow image becomes an upright, checked RGB image.

Grey in floats or 32 bits is scaled from 1, 255 or 65,535, or else refused.
"""

import base64
import io
import os
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias, cast
from weakref import WeakValueDictionary

from jevify.core.errors import InputError, missing_extra
from jevify.core.files import MIB, read_bytes
from jevify.core.flags import flag
from jevify.core.image_metadata import without_metadata

if TYPE_CHECKING:
    import PIL.Image

MAX_IMAGES = 16  # in one prompt
MAX_IMAGE_BYTES = 32 * MIB
MAX_IMAGE_PIXELS = 64_000_000
# Each row has a cost of its own, so a thin image takes several times the memory of a square one.
MAX_IMAGE_SIDE = 65_535
FORMATS = ("PNG", "JPEG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "HEIF")

_ORIENTATION_TAG = 0x0112
_ROWS_AT_ONCE = 64
_LARGE_PIXELS = 2_000_000


class DataUrl(str):
    """A picture as it is sent. It remembers its file, so that a trace can name it."""

    path = ""


@dataclass(frozen=True)
class Image:
    """An encoded image that holds only pixels, which every server decodes alike."""

    data: bytes = field(repr=False)
    media_type: str
    size: tuple[int, int]
    path: str = field(default="", compare=False, repr=False)  # never sent

    @property
    def data_url(self) -> str:
        # Python 3.11's cached_property takes a lock, which a fork could inherit while it is held.
        if "_url" not in (kept := vars(self)):
            url = DataUrl(f"data:{self.media_type};base64,{base64.b64encode(self.data).decode()}")
            url.path = self.path
            kept["_url"] = url
        return cast(str, kept["_url"])

    def pixels(self, max_edge: int | None = None) -> "PIL.Image.Image":
        """The decoded image. With `max_edge`, no full-size copy outlives the call."""
        import PIL.Image

        with _budget.spending(self.size):
            picture = PIL.Image.open(io.BytesIO(self.data))
            picture.thumbnail((max_edge, max_edge) if max_edge else self.size)
            picture.load()
            return picture if picture.mode == "RGB" else picture.convert("RGB")


ImageSource: TypeAlias = "str | os.PathLike[str] | bytes | PIL.Image.Image | Image"

# Told of each image that was encoded anew, and may refuse it. That is how a server counts them.
on_encoding: ContextVar[Callable[[Image], None] | None] = ContextVar("on_encoding", default=None)


class _PixelBudget:
    """Threads wait their turn while too many pixels are being decoded."""

    def __init__(self, pixels: int) -> None:
        self._free = pixels
        self._freed = threading.Condition()
        # Held while waiting, so that a stream of small images cannot starve a large one.
        self._turn = threading.Lock()

    @contextmanager
    def spending(self, size: tuple[int, int]) -> Iterator[None]:
        pixels = min(size[0] * size[1], MAX_IMAGE_PIXELS)
        with self._turn, self._freed:
            self._freed.wait_for(lambda: pixels <= self._free)
            self._free -= pixels
        try:
            yield
        except Exception as error:
            # Its frames would keep the pixels for as long as anybody keeps the error.
            traceback.clear_frames(error.__traceback__)
            error.__cause__ = error.__context__ = None
            raise
        finally:
            if pixels > _LARGE_PIXELS:
                _return_freed_memory()
            with self._freed:
                self._free += pixels
                self._freed.notify()


def _return_freed_memory() -> None:
    """glibc keeps what a thread has freed for that thread, so each would keep an image's worth."""
    import ctypes

    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


_budget = _PixelBudget(MAX_IMAGE_PIXELS)
# Pillow decodes an image when it is first used, in place. A second thread would see half of it.
_one_at_a_time = threading.RLock()
# By id. After one error, Pillow takes what it had decoded so far for the whole image.
_damaged: "WeakValueDictionary[int, PIL.Image.Image]" = WeakValueDictionary()


def _start_afresh() -> None:
    """A fork has none of the threads that were decoding, so they would never give way."""
    global _budget
    _budget = _PixelBudget(MAX_IMAGE_PIXELS)
    _one_at_a_time.release()


if sys.platform != "win32":
    os.register_at_fork(
        before=_one_at_a_time.acquire,
        after_in_parent=_one_at_a_time.release,
        after_in_child=_start_afresh,
    )


@cache
def _import_pillow() -> None:
    """Under the lock, since a fork would wait for ever for an import that was under way."""
    with _one_at_a_time:
        import PIL.Image
        import PIL.ImageOps

        PIL.Image.init()


@contextmanager
def using(picture: "PIL.Image.Image") -> Iterator[None]:
    """Around any use of a caller's Pillow image, which other threads may be using too."""
    with _one_at_a_time:
        if id(picture) in _damaged:
            raise OSError("it could not be decoded before")
        try:
            yield
        except InputError:
            raise
        except Exception:
            _damaged[id(picture)] = picture
            raise


def upright_copy(picture: "PIL.Image.Image") -> "PIL.Image.Image":
    """Of a caller's image, as it is now."""
    import PIL.ImageOps

    with using(picture):
        copy = PIL.ImageOps.exif_transpose(picture)
    copy.format = picture.format
    return copy


def load_image(source: ImageSource, max_edge: int | None = None, name: str = "The image") -> Image:
    """Check and normalise an image, shrinking it to `max_edge` pixels a side if it is larger."""
    _import_pillow()
    import PIL.Image

    if isinstance(source, Image):
        if not max_edge or max(source.size) <= max_edge:
            return source
        source = source.data
    path = ""
    if isinstance(source, str | os.PathLike):
        name = path = os.fspath(source)
        source = read_bytes(Path(source), MAX_IMAGE_BYTES)
    if not isinstance(source, bytes | PIL.Image.Image):
        raise InputError(
            f"An image is a path, bytes or a Pillow image, not {type(source).__name__}."
        )
    if isinstance(source, bytes) and len(source) > MAX_IMAGE_BYTES:
        raise InputError(f"{name} is larger than {MAX_IMAGE_BYTES // MIB} MiB. Scale it down.")
    with _decoding(source, name):
        image = replace(_normalised(source, max_edge), path=path)
    if len(image.data) > MAX_IMAGE_BYTES:
        raise InputError(
            f"{name} is larger than {MAX_IMAGE_BYTES // MIB} MiB once it is converted to "
            f"{image.media_type}. Scale it down, or set prompt.max_image_edge in the recipe."
        )
    if image.data is not source and (tell := on_encoding.get()):
        tell(image)
    return image


def verify_image(data: bytes, name: str) -> None:
    """Finds what keeps a picture from loading, in a fraction of the time that loading takes."""
    _import_pillow()
    with _decoding(data, name):
        if (picture := _opened(data)).format == "PNG":
            picture.verify()  # Each chunk has a checksum.
        else:
            picture.draft(None, (1, 1))
            picture.load()


@contextmanager
def _decoding(source: "bytes | PIL.Image.Image", name: str) -> Iterator[None]:
    """Within the limits, and with Pillow's errors as ours."""
    import PIL.Image

    if isinstance(source, bytes) and source[4:8] == b"ftyp" and b"hei" in source[8:32]:
        _register_heif(name)
    try:
        size = _opened(source).size
        if size[0] * size[1] > MAX_IMAGE_PIXELS or max(size) > MAX_IMAGE_SIDE:
            raise PIL.Image.DecompressionBombError
        with _budget.spending(size):
            yield
    except (PIL.Image.DecompressionBombError, PIL.Image.DecompressionBombWarning):
        raise InputError(
            f"{name} has more than {MAX_IMAGE_PIXELS // 10**6} million pixels, or more than "
            f"{MAX_IMAGE_SIDE:,} on a side. Scale it down."
        ) from None
    except PIL.UnidentifiedImageError:
        raise InputError(
            f"{name} is not an image in a known format. Save it as one of {', '.join(FORMATS)}."
        ) from None
    except InputError as error:
        raise error.within(name) from None
    except MemoryError:
        raise InputError(
            f"{name} does not fit in memory. Scale it down, or lower {flag('concurrency')}."
        ) from None
    except Exception as error:  # Pillow's decoders raise many kinds on a damaged file.
        raise InputError(f"{name} is damaged ({error}). Save it again.") from None


def _register_heif(name: str) -> None:
    try:
        import pi_heif
    except ImportError:
        raise missing_extra("images", f"{name} is a HEIC photo, which") from None
    pi_heif.register_heif_opener()


def _opened(source: "bytes | PIL.Image.Image") -> "PIL.Image.Image":
    """Only the header is read."""
    import PIL.Image

    if not isinstance(source, bytes):
        return source
    known = [name for name in FORMATS if name in PIL.Image.OPEN]
    return PIL.Image.open(io.BytesIO(source), formats=known)


def _normalised(source: "bytes | PIL.Image.Image", max_edge: int | None) -> Image:
    """Each step replaces `picture`, so that at most two copies exist at a time."""
    import PIL.Image
    import PIL.ImageOps

    picture = _opened(source) if isinstance(source, bytes) else upright_copy(source)
    picture.load()
    is_photo = picture.format in ("JPEG", "MPO", "HEIF")
    too_large = bool(max_edge and max(picture.size) > max_edge)
    if isinstance(source, bytes) and _is_plain(picture) and not too_large:
        return Image(
            without_metadata(source), "image/jpeg" if is_photo else "image/png", picture.size
        )
    if isinstance(source, bytes):
        picture = PIL.ImageOps.exif_transpose(picture)
    picture = on_white(picture)
    if max_edge:
        picture.thumbnail((max_edge, max_edge), PIL.Image.Resampling.LANCZOS)
    encoded = io.BytesIO()
    # A photograph stays JPEG: as PNG it grows tenfold, past servers' body limits.
    if is_photo:
        picture.save(encoded, "JPEG", quality=95, subsampling=0)
    else:
        picture.save(encoded, "PNG")
    return Image(encoded.getvalue(), "image/jpeg" if is_photo else "image/png", picture.size)


def _is_plain(picture: "PIL.Image.Image") -> bool:
    return (
        picture.format in ("PNG", "JPEG")
        and picture.mode == "RGB"
        and "transparency" not in picture.info
        and picture.getexif().get(_ORIENTATION_TAG, 1) == 1
    )


def on_white(picture: "PIL.Image.Image") -> "PIL.Image.Image":
    """A copy in RGB. It is made in strips, since each conversion is another copy."""
    import PIL.Image

    white = _white_level(picture)
    canvas = PIL.Image.new("RGB", picture.size, "white")
    for top in range(0, picture.height, _ROWS_AT_ONCE):
        strip = picture.crop((0, top, picture.width, min(top + _ROWS_AT_ONCE, picture.height)))
        if white:
            # Pillow clips deep grey to 255 instead of scaling it.
            strip = strip.convert("F" if strip.mode == "F" else "I")
            strip = strip.point(lambda value: value / (white / 255)).convert("L")
        mask = strip.convert("RGBA") if strip.has_transparency_data else None
        canvas.paste(mask or strip.convert("RGB"), (0, top), mask)
    return canvas


def _white_level(picture: "PIL.Image.Image") -> int | None:
    """The value that stands for white, in grey of more than 8 bits."""
    if picture.mode not in ("F", "I"):
        return 65_535 if picture.mode.startswith("I") else None
    low, high = cast(tuple[float, float], picture.getextrema())
    for least, white in ((0, 1), (8, 255), (2048, 65_535)):
        # Resampling leaves floats a little outside their range.
        if low >= -high / 20 and least <= high <= white * 1.05:
            return white
    raise InputError(
        f"holds values from {low:g} to {high:g}, and jevify cannot tell which stand for black "
        "and white. Convert it to 8 bits."
    )
