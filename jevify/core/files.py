"""Text files as people save them, read within limits; and writes that are all or nothing."""

from codecs import BOM_UTF16_LE
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import inf
from pathlib import Path

from jevify.core.errors import InputError

MIB = 2**20
MAX_TEXT_BYTES = 16 * MIB

Warn = Callable[[str], None]

_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_MOST_CHAOS = 0.2  # charset_normalizer's own default


@contextmanager
def reading(path: object) -> Iterator[None]:
    """Turn the system's refusal to read `path` into an InputError."""
    try:
        yield
    except FileNotFoundError:
        raise InputError(f"{path}: no such file. Check the path.") from None
    except IsADirectoryError:
        raise InputError(f"{path} is a folder. Name a file in it.") from None
    except (OSError, ValueError) as error:
        raise InputError(f"{path} cannot be read: {os_reason(error)}. Check the path.") from None


def read_bytes(path: Path, limit: int) -> bytes:
    """A file's content, refused as soon as it is known to be larger than `limit`."""
    with reading(path), path.open("rb") as file:
        data = file.read(limit + 1)
    if len(data) > limit:
        raise InputError(f"{path} is larger than the limit of {limit // MIB} MiB. Make it smaller.")
    return data


def encoding_of(data: bytes, source: str, warn: Warn | None = None) -> tuple[bytes, str]:
    """The byte-order mark that `data` begins with, if any, and the encoding of the rest."""
    from charset_normalizer import from_bytes

    # Not .best(), which takes valid UTF-8 that looks odd, such as "✓ done ✗ not", for cp1252.
    matches = from_bytes(data, cp_isolation=_ENCODINGS, threshold=inf, preemptive_behaviour=False)
    match = min(matches, key=lambda one: _ENCODINGS.index(one.encoding), default=None)
    if match is None or (match.encoding == "cp1252" and match.chaos >= _MOST_CHAOS):
        raise not_text(source)
    encoding = match.encoding
    if encoding in ("utf_16", "utf_32"):
        encoding += "_le" if data.startswith(BOM_UTF16_LE) else "_be"
    elif encoding == "cp1252" and warn:
        warn(
            f"{source} is not UTF-8, so it was read as Windows-1252. "
            "If its letters look wrong, save it as UTF-8."
        )
    return "\ufeff".encode(encoding) if match.bom else b"", encoding


def not_text(source: str) -> InputError:
    return InputError(
        f"{source} is not text in a known encoding, or is cut short. Save it as UTF-8."
    )


def decode_text(data: bytes, source: str, warn: Warn | None = None) -> str:
    """Text in UTF-8, UTF-16, UTF-32 or Windows-1252, with every line ending as `\\n`."""
    mark, encoding = encoding_of(data, source, warn)
    text = data[len(mark) :].decode(encoding)
    if "\0" in text:
        raise not_text(source)
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_text(path: Path, warn: Warn | None = None) -> str:
    return decode_text(read_bytes(path, MAX_TEXT_BYTES), str(path), warn)


def os_reason(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error)
