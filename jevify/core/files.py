"""Text files as people save them, read within limits; and writes that are all or nothing."""

import os
import re
import shutil
import tempfile
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from jevify.core.errors import InputError

MIB = 2**20
MAX_TEXT_BYTES = 16 * MIB

_UTF16_MARKS = (BOM_UTF16_LE, BOM_UTF16_BE)
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
# The first character outside ASCII is one of UTF-8, whole or cut off by the end of the data.
_BEGINS_AS_UTF8 = re.compile(
    rb"[\x80-\xbf]{0,3}[\0-\x7f]*+"
    rb"([\xc2-\xdf][\x80-\xbf]|[\xe0-\xf4][\x80-\xbf]{2}|[\xc2-\xf4][\x80-\xbf]?\Z)"
)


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


def encoding_of(data: bytes, source: str) -> tuple[bytes, str]:
    """The byte-order mark that `data` begins with, if any, and the encoding of the rest."""
    from charset_normalizer import from_bytes

    # With no chunks to judge, the first encoding that fits wins. Judging them, or heeding a
    # "charset=" in the text, takes some valid UTF-8, such as "✓ done ✗ not", for Windows-1252.
    match = from_bytes(
        data, cp_isolation=_ENCODINGS, steps=1, chunk_size=0, preemptive_behaviour=False
    ).best()
    if match is None or (match.encoding == "cp1252" and data.startswith(_UTF16_MARKS)):
        raise _not_text(source)
    encoding = match.encoding
    if encoding == "cp1252":
        _refuse_broken_utf8(data, source)
    elif encoding != "utf_8":
        encoding += "_le" if data.startswith(BOM_UTF16_LE) else "_be"
    return "\ufeff".encode(encoding) if match.bom else b"", encoding


def _refuse_broken_utf8(data: bytes, source: str) -> None:
    """Nearly any bytes fit Windows-1252, and so does UTF-8 that was cut or joined to it."""
    try:
        if _BEGINS_AS_UTF8.match(data):
            data.decode()
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{source}, line {line}: a character is cut short, or is not UTF-8 as the rest is. "
            "Retype this line's special characters, and save the text as UTF-8."
        ) from None


def _not_text(source: str) -> InputError:
    return InputError(f"{source} is not text in a known encoding. Save it as UTF-8.")


def decode_text(data: bytes, source: str) -> str:
    """Text in UTF-8, UTF-16, UTF-32 or Windows-1252, with every line ending as `\\n`."""
    mark, encoding = encoding_of(data, source)
    text = data[len(mark) :].decode(encoding)
    if "\0" in text:
        raise _not_text(source)
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_text(path: Path, limit: int = MAX_TEXT_BYTES) -> str:
    return decode_text(read_bytes(path, limit), str(path))


def write_atomically(path: Path, pieces: Iterable[bytes]) -> None:
    """Replace a file in one step, keeping its permissions and any link that leads to it."""
    target = path.resolve()
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".jevify-") as folder:
            draft = Path(folder, "draft")
            with draft.open("wb") as file:
                file.writelines(pieces)
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
    except OSError as error:
        raise InputError(
            f"{path} cannot be written: {os_reason(error)}. Nothing in it was changed."
        ) from None


def os_reason(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error)
