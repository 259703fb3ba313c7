"""Text files as people save them, read within limits."""

import codecs
import io
import locale
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from jevify.core.errors import InputError
from jevify.core.flags import flag

MIB = 2**20
MAX_TEXT_BYTES = 16 * MIB
MAX_FILE_BYTES = 256 * MIB

Warn = Callable[[str], None]

# UTF-32's little-endian mark begins with UTF-16's, so it comes first.
_MARKED = ("utf_8", "utf_32_le", "utf_32_be", "utf_16_le", "utf_16_be")
_WITHOUT_A_MARK = {"utf_8_sig": "utf_8", "utf_16": "utf_16_le", "utf_32": "utf_32_le"}
_STRAY_BYTE = re.compile("[\udc80-\udcff]")  # as "surrogateescape" gives one that is not UTF-8
# In Windows-1252 a letter and a closing mark, as in „Gruß“, can by chance be a character of UTF-8.
_UTF8_BY_CHANCE = re.compile(rb"[\xc6-\xef][\x85\x91-\x94\x96\x97\x99\xa0\xab\xae\xbb]+")
_ONLY_ACCENTS = re.compile(r"\b[À-ÖØ-öø-ÿ]{4,}\b")  # as a word of another script comes out
_ACCENTED_WORD = re.compile(r"\w{0,20}[^\W\x00-\x7f]\w{0,20}")
_NOT_ASCII = re.compile(r"[^\x00-\x7f]\w{0,20}")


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


def encoding_of(
    data: bytes | BinaryIO, source: str, warn: Warn | None = None, named: str | None = None
) -> tuple[bytes, str]:
    """The byte-order mark that `data` begins with, if any, and the encoding of the rest.

    A file with a mark, or in UTF-8, is read as such even if another encoding is `named`, so that
    one name serves a job whose other files are UTF-8.
    """
    file = io.BytesIO(data) if isinstance(data, bytes) else data
    named, start = None if named is None else codec_name(named), file.read(4)
    marked = next((one for one in _MARKED if start.startswith("\ufeff".encode(one))), None)
    mark = "\ufeff".encode(marked) if marked else b""
    if marked not in (None, "utf_8"):
        return mark, str(marked)
    file.seek(0)
    decoder, is_ascii, unbroken = codecs.getincrementaldecoder("utf_8")(), True, 0
    try:
        while block := file.read(MIB):
            unbroken = 0 if b"\n" in block or b"\r" in block else unbroken + len(block)
            if unbroken > MAX_FILE_BYTES:
                raise InputError(
                    f"{source} has a line of over {MAX_FILE_BYTES // MIB} MiB, the limit. Put each "
                    "row on a line of its own."
                )
            is_ascii = decoder.decode(block).isascii() and is_ascii
        decoder.decode(b"", final=True)
    except UnicodeDecodeError:
        if named not in (None, "utf_8") and not marked:
            return b"", str(named)
        file.seek(0)
        return b"", _checked_code_page(file, marked or named or _code_page(), source, warn)
    # UTF-16 with no mark, and ISO-2022-JP, can be all ASCII bytes.
    return mark, named if named and is_ascii else "utf_8"


def codec_name(named: str) -> str:
    try:
        "a".encode(named)
    except (LookupError, ValueError):
        raise InputError(
            f"{flag('encoding', named)} is not a known encoding. Name one such as cp1250 or "
            "shift_jis."
        ) from None
    name = codecs.lookup(named).name.replace("-", "_")
    return _WITHOUT_A_MARK.get(name, name)


def _code_page() -> str:
    """The one in which Excel saves a CSV."""
    own = codec_name(locale.getencoding()) if sys.platform == "win32" else "utf_8"
    return "cp1252" if own == "utf_8" else own


def _checked_code_page(file: BinaryIO, page: str, source: str, warn: Warn | None) -> str:
    """For a file that is not all UTF-8. It is refused if it cannot be all in `page` either."""
    first_stray = first_utf8 = strays = characters = 0
    word = sign = ""
    with io.TextIOWrapper(file, "utf_8", "surrogateescape") as lines:
        for number, line in enumerate(iter(lambda: lines.readline(MAX_TEXT_BYTES), ""), 1):
            if line.isascii():
                continue
            data = line.encode("utf_8", "surrogateescape")
            if found := len(_STRAY_BYTE.findall(line)):
                first_stray, strays = first_stray or number, strays + found
                try:
                    text = data.decode(page)
                except UnicodeDecodeError:
                    raise not_text(f"{source}, line {number},") from None
                if page == "cp1252" and (odd := _ONLY_ACCENTS.search(text)):
                    raise InputError(
                        f"{source}, line {number}, is not UTF-8, and read as Windows-1252 it "
                        f"gives the unlikely word {odd[0][:20]!r}. {_encoding_advice()}"
                    )
                word = word or _first(_ACCENTED_WORD, text)
                sign = sign or _first(_NOT_ASCII, text)
            rest = _UTF8_BY_CHANCE.sub(b" ", data).decode("utf_8", "surrogateescape")
            if found := len(_NOT_ASCII.findall(_STRAY_BYTE.sub(" ", rest))):
                first_utf8, characters = first_utf8 or number, characters + found
    # The letters of other code pages often spell UTF-8 by chance.
    if characters and (page == "cp1252" or characters >= strays):
        raise InputError(
            f"{source}, line {first_stray}: {word or sign!r} is not UTF-8, but line {first_utf8} "
            "holds UTF-8. The file mixes two encodings, or is cut short. Correct it and save it as "
            f"UTF-8. If it is all in one other encoding, name that with {flag('encoding')}."
        )
    if warn:
        warn(
            f"{source} is not UTF-8, so it was read as {page.replace('cp125', 'Windows-125')}, "
            f"which gives {word or sign!r}. If that is wrong, save it as UTF-8, or name its "
            f"encoding, as in {flag('encoding', 'cp1250')}."
        )
    return page


def _first(pattern: re.Pattern[str], text: str) -> str:
    return found[0] if (found := pattern.search(text)) else ""


def _encoding_advice() -> str:
    return f"Save it as UTF-8, or name its encoding with {flag('encoding')}."


def not_text(source: str) -> InputError:
    return InputError(
        f"{source} is not text in the expected encoding, or is cut short. {_encoding_advice()}"
    )


def decode_text(
    data: bytes, source: str, warn: Warn | None = None, encoding: str | None = None
) -> str:
    """With every line ending as `\\n`."""
    return decode_exactly(data, source, warn, encoding).replace("\r\n", "\n").replace("\r", "\n")


def decode_exactly(data: bytes, source: str, warn: Warn | None, encoding: str | None) -> str:
    mark, encoding = encoding_of(data, source, warn, encoding)
    try:
        text = data[len(mark) :].decode(encoding)
    except UnicodeError:
        raise not_text(source) from None
    if "\0" in text:
        raise not_text(source)
    return text


def read_text(path: Path, warn: Warn | None = None, encoding: str | None = None) -> str:
    return decode_text(read_bytes(path, MAX_TEXT_BYTES), str(path), warn, encoding)


def os_reason(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error)
