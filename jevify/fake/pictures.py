"""Decoding the images that a request carries, and naming their colour."""

import hashlib
import io
import math
from collections import Counter
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from PIL.Image import Image

COLOURS = {
    "red": (230, 20, 20),
    "green": (20, 170, 20),
    "blue": (20, 20, 230),
    "yellow": (245, 235, 20),
    "orange": (255, 150, 0),
    "purple": (128, 0, 140),
    "black": (0, 0, 0),
    "white": (255, 255, 255),
    "gray": (128, 128, 128),
}
_GRID = 8


@dataclass(frozen=True)
class Picture:
    """An image as a model sees it."""

    digest: str
    colour: str
    data: bytes = field(repr=False, compare=False)


def open_pixels(data: bytes) -> "Image":
    """Decode as plainly as servers do: orientation tags and transparency are ignored."""
    from PIL import Image

    try:
        with Image.open(io.BytesIO(data)) as image:
            return image.convert("RGB")
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise ValueError("cannot identify image file") from error


@lru_cache(maxsize=16)
def read_picture(data: bytes) -> Picture:
    """Raises ValueError where the bytes are no image."""
    return Picture(hashlib.sha256(data).hexdigest(), dominant_colour(open_pixels(data)), data)


def dominant_colour(image: "Image") -> str:
    from PIL.Image import Resampling

    pixels = image.convert("RGB").resize((_GRID, _GRID), Resampling.NEAREST).tobytes()
    votes = Counter(_nearest_colour(pixels[at : at + 3]) for at in range(0, len(pixels), 3))
    return votes.most_common(1)[0][0]


@lru_cache(maxsize=1024)
def _nearest_colour(pixel: bytes) -> str:
    return min(COLOURS, key=lambda name: math.dist(pixel, COLOURS[name]))
