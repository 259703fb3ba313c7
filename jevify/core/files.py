"""Text files as people save them, read within limits; and writes that are all or nothing."""

import codecs
import os
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path

from jevify.core.errors import InputError

MIB = 2**20
MAX_TEXT_BYTES = 16 * MIB

# UTF-32 first: its little-endian mark begins with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)


def read_bytes(path: Path, limit: int) -> bytes:
    """A file's content, refused as soon as it is known to be larger than `limit`."""
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except FileNotFoundError:
        raise InputError(f"{path}: no such file. Check the path.") from None
    except IsADirectoryError:
        raise InputError(f"{path} is a folder. Name a file in it.") from None
    except (OSError, ValueError) as error:
        raise InputError(f"{path} cannot be read: {os_reason(error)}.") from None
    if len(data) > limit:
        raise InputError(f"{path} is larger than the limit of {limit // MIB} MiB. Make it smaller.")
    return data


def encoding_of(data: bytes) -> tuple[bytes, str]:
    """The byte-order mark that `data` begins with, if any, and its encoding."""
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return mark, encoding
    head = data[:4096]
    for zeros, encoding in ((head[1::2], "utf-16-le"), (head[::2], "utf-16-be")):
        if zeros.count(0) > len(head) // 4:
            return b"", encoding
    try:
        data.decode("utf-8")
    except UnicodeDecodeError:
        return b"", "cp1252"
    return b"", "utf-8"


def decode_text(data: bytes, source: str) -> str:
    """Text in UTF-8, UTF-16, UTF-32 or Windows-1252, with every line ending as `\\n`."""
    mark, encoding = encoding_of(data)
    try:
        text = data[len(mark) :].decode(encoding)
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise InputError(f"{source} is not text in a known encoding. Save it as UTF-8.")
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
