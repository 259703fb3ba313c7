"""The state and the pictures of `ask`, from its flags, their files and standard input."""

import os
import re
import stat
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from jevify.cli.output import warn
from jevify.core.errors import InputError
from jevify.core.files import MAX_TEXT_BYTES, MIB, decode_text, read_bytes
from jevify.core.images import MAX_IMAGE_BYTES, MAX_IMAGES, ImageSource
from jevify.core.pdf import render_pages

STDIN = Path("-")

# The first bytes of PNG, JPEG, GIF, TIFF, BMP, WebP, AVIF and HEIF, and of a PDF.
_PICTURE = re.compile(
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|II[*+]\0|MM\0[*+]|BM.{4}\0{4}|RIFF.{4}WEBP|\0.{3}ftyp|%PDF-\d",
    re.DOTALL,
)


def read_pictures(files: Sequence[Path], state_file: str | None) -> list[ImageSource]:
    if files.count(STDIN) + (state_file == "-") > 1:
        raise InputError(
            "Standard input can hold only one picture (-i -) or one text (--state-file -). Put "
            "the other in a file."
        )
    return [one for file in files for one in (_piped_picture() if file == STDIN else [file])]


def read_state_text(
    text: str | None,
    file: str | None,
    images: Sequence[Path],
    is_wanted: bool,
    encoding: str | None,
) -> str | None:
    if text is not None and file is not None:
        raise InputError("Give --state or --state-file, not both.")
    if text is not None and not text.strip():
        raise InputError("--state is empty. Give it some text, or leave it out.")
    if text is not None and not images and _names_a_picture(text):
        raise InputError(
            f"--state takes text, so the model would read only the name {text}. To show it the "
            f"picture, give -i {text}. To ask about the name, pipe it in."
        )
    if_empty = f"--state-file {file} is empty. Give it some text, or leave it out."
    if file != "-" and _is_piped_in():
        if is_wanted and text is None and file is None and not images:
            file = "-"
            if_empty = (
                "Standard input is empty. Pipe in the text to ask about. To ask without a text, "
                f"add < {os.devnull}"
            )
        elif STDIN not in images and _holds_text():
            warn("Standard input holds text, which is not read. To use it, add --state-file -.")
    if file is None:
        return text
    source = "Standard input" if file == "-" else file
    data = _read_stdin(MAX_TEXT_BYTES) if file == "-" else read_bytes(Path(file), MAX_TEXT_BYTES)
    if _PICTURE.match(data):
        raise InputError(f"{source} holds a picture, not text. Give it as -i {file}.")
    text = decode_text(data, source, warn, encoding)
    if not (text.strip() or images):
        raise InputError(if_empty)
    return text


def _piped_picture() -> Sequence[ImageSource]:
    data = _read_stdin(MAX_IMAGE_BYTES) if _is_piped_in() else b""
    if not data:
        raise InputError("-i - reads a picture from standard input, which is empty. Pipe one in.")
    if not _PICTURE.match(data):
        raise InputError(
            "-i - reads a picture, and standard input holds none. If it holds the text to ask "
            "about, give --state-file - in place of -i -."
        )
    return render_pages(data, "Standard input", MAX_IMAGES) if data.startswith(b"%PDF") else [data]


def _names_a_picture(text: str) -> bool:
    with suppress(OSError, ValueError):
        if Path(text).is_file():
            with Path(text).open("rb") as file:
                return bool(_PICTURE.match(file.read(16)))
    return False


def _read_stdin(limit: int) -> bytes:
    if len(data := sys.stdin.buffer.read(limit + 1)) > limit:
        raise InputError(f"Standard input is larger than {limit // MIB} MiB. Make it smaller.")
    return data


def _is_piped_in() -> bool:
    """A pipe or a file, however late its text comes, and not a terminal or the null device."""
    with suppress(AttributeError, OSError, ValueError):
        return not stat.S_ISCHR(os.fstat(sys.stdin.fileno()).st_mode)
    return False


def _holds_text() -> bool:
    """Nothing is taken from it: in a shell's `while read` loop, the input is the loop's."""
    with suppress(ImportError, OSError, ValueError):
        import fcntl
        import termios

        return any(fcntl.ioctl(sys.stdin, termios.FIONREAD, bytes(4)))
    return False
