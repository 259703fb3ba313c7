"""A file, bytes or a Pillow image becomes an upright, checked RGB image."""

import base64
import io
import os
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from jevify.core.errors import InputError
from jevify.core.files import MIB, read_bytes

if TYPE_CHECKING:
    import PIL.Image

MAX_IMAGE_BYTES = 32 * MIB
MAX_IMAGE_PIXELS = 64_000_000
FORMATS = ("PNG", "JPEG", "WEBP", "GIF", "BMP", "TIFF", "AVIF")

_ORIENTATION_TAG = 0x0112


@dataclass(frozen=True)
class Image:
    """An encoded image that every server decodes to the same pixels."""

    data: bytes = field(repr=False)
    media_type: str
    size: tuple[int, int]

    @cached_property
    def data_url(self) -> str:
        return f"data:{self.media_type};base64,{base64.b64encode(self.data).decode()}"

    def pixels(self) -> "PIL.Image.Image":
        import PIL.Image

        return PIL.Image.open(io.BytesIO(self.data)).convert("RGB")


ImageSource: TypeAlias = "str | os.PathLike[str] | bytes | PIL.Image.Image | Image"


def load_image(source: ImageSource, max_edge: int | None = None, name: str = "The image") -> Image:
    """Check and normalise an image, shrinking it to `max_edge` pixels a side if it is larger."""
    import PIL.Image

    if isinstance(source, Image):
        if not max_edge or max(source.size) <= max_edge:
            return source
        source = source.data
    if isinstance(source, str | os.PathLike):
        name = os.fspath(source)
        source = read_bytes(Path(source), MAX_IMAGE_BYTES)
    if not isinstance(source, bytes | PIL.Image.Image):
        raise InputError(
            f"An image is a path, bytes or a Pillow image, not {type(source).__name__}."
        )
    if isinstance(source, bytes) and len(source) > MAX_IMAGE_BYTES:
        raise InputError(f"{name} is larger than {MAX_IMAGE_BYTES // MIB} MiB. Scale it down.")
    try:
        return _normalise(source, max_edge)
    except (PIL.Image.DecompressionBombError, PIL.Image.DecompressionBombWarning):
        raise InputError(
            f"{name} has more than {MAX_IMAGE_PIXELS // 10**6} million pixels. Scale it down."
        ) from None
    except PIL.UnidentifiedImageError:
        raise InputError(
            f"{name} is not an image in a known format. Save it as one of {', '.join(FORMATS)}."
        ) from None
    except MemoryError:
        raise InputError(
            f"{name} does not fit in memory. Scale it down, or lower `concurrency`."
        ) from None
    except Exception as error:  # Pillow's decoders raise many kinds on a damaged file.
        raise InputError(f"{name} is damaged ({error}). Save it again.") from None


def _normalise(source: "bytes | PIL.Image.Image", max_edge: int | None) -> Image:
    import PIL.Image
    import PIL.ImageOps

    if isinstance(source, bytes):
        PIL.Image.init()
        known = [name for name in FORMATS if name in PIL.Image.OPEN]
        picture: PIL.Image.Image = PIL.Image.open(io.BytesIO(source), formats=known)
    else:
        picture = source
    if picture.width * picture.height > MAX_IMAGE_PIXELS:
        raise PIL.Image.DecompressionBombError
    picture.load()
    is_photo = picture.format in ("JPEG", "MPO")
    too_large = bool(max_edge and max(picture.size) > max_edge)
    if isinstance(source, bytes) and _is_plain(picture) and not too_large:
        return Image(source, "image/jpeg" if is_photo else "image/png", picture.size)
    picture = _on_white(PIL.ImageOps.exif_transpose(picture))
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


def _on_white(picture: "PIL.Image.Image") -> "PIL.Image.Image":
    import PIL.Image

    if picture.mode.startswith("I"):
        # Pillow clips 16-bit grey to 255 instead of scaling it.
        picture = picture.convert("I").point(lambda value: value / 257).convert("L")
    canvas = PIL.Image.new("RGB", picture.size, "white")
    if picture.has_transparency_data:
        overlay = picture.convert("RGBA")
        canvas.paste(overlay, mask=overlay)
    else:
        canvas.paste(picture.convert("RGB"))
    return canvas
