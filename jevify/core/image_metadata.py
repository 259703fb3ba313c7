"""A PNG or JPEG without EXIF, XMP, comments, profiles or previews.

The compressed pixels are copied as they are. Pillow would encode them anew, which changes a JPEG's.
"""

import re
from collections.abc import Iterator

_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_PNG_PIXELS = (b"IHDR", b"IDAT")  # An RGB image needs no palette.
_PNG_END = b"\0\0\0\0IEND\xae\x42\x60\x82"

# Inside a scan, 0xFF is followed by 0 or by a restart marker.
_JPEG_MARKER = re.compile(rb"\xff[\xc0-\xcf\xd8-\xfe]")
_START, _END, _SCAN, _APP0, _APP14 = 0xD8, 0xD9, 0xDA, 0xE0, 0xEE


def without_metadata(data: bytes) -> bytes:
    """Of an RGB image that has been decoded without error."""
    bare = b"".join(_png(data) if data.startswith(_PNG_SIGNATURE) else _jpeg(data))
    return data if bare == data else bare


def _png(data: bytes) -> Iterator[bytes]:
    yield _PNG_SIGNATURE
    at = len(_PNG_SIGNATURE)
    while (kind := data[at + 4 : at + 8]) not in (b"IEND", b""):
        end = at + 12 + int.from_bytes(data[at : at + 4])
        if kind in _PNG_PIXELS:
            yield data[at:end]
        at = end
    yield _PNG_END


def _jpeg(data: bytes) -> Iterator[bytes]:
    """Up to the first image's end. Phones put further images and videos behind it."""
    yield bytes([0xFF, _START])
    marker = _JPEG_MARKER.search(data, 2)
    while marker and (kind := marker[0][1]) != _END:
        at = marker.start()
        end = at + 2 + int.from_bytes(data[at + 2 : at + 4])
        segment, marker = data[at:end], _JPEG_MARKER.search(data, end)
        if kind == _SCAN:
            yield data[at : marker.start() if marker else None]
        elif kind < _APP0:
            yield segment
        # These two say how the colours are coded. The first may end in a preview.
        elif kind == _APP0 and segment[4:9] == b"JFIF\0" and len(segment) >= 18:
            yield b"\xff\xe0\0\x10" + segment[4:16] + b"\0\0"
        elif kind == _APP14 and segment[4:9] == b"Adobe" and len(segment) >= 16:
            yield b"\xff\xee\0\x0e" + segment[4:16]
    yield bytes([0xFF, _END])
