"""A text file, decoded a line at a time: decoded whole, it can take four times its size."""

import codecs
import io
from collections.abc import Iterator
from pathlib import Path

from jevify.core.errors import InputError
from jevify.core.files import MIB, encoding_of


class Text:
    def __init__(self, path: Path, data: bytes) -> None:
        self.path = path
        self.size = len(data)
        self.warnings: list[str] = []
        self._data = data
        self._mark, self._encoding = encoding_of(data[:4096])
        if self._encoding in ("utf-8", "cp1252"):
            self._encoding = self._eight_bit_encoding()
        self._fences: tuple[int, ...] = ()
        self._fences = self._find_fences()
        self.start = self._first_characters()

    def lines(self) -> Iterator[str]:
        """Every line ends in `\\n`. U+2028 and its kind do not end one."""
        stream = io.BytesIO(self._data)
        stream.seek(len(self._mark))
        try:
            for number, line in enumerate(io.TextIOWrapper(stream, self._encoding), 1):
                if "\0" in line:
                    raise InputError(
                        f"{self.path}, line {number}: a NUL byte, which text does not hold. "
                        "Remove it, or save the file as UTF-8 text."
                    )
                # Joined files keep each one's byte-order mark, and DOS ends a file with Ctrl-Z.
                yield "\n" if number in self._fences else line.lstrip("\ufeff\x1a")
        except UnicodeError:
            raise InputError(
                f"{self.path} is not text in a known encoding. Save it as UTF-8."
            ) from None

    def whole(self) -> str:
        return "".join(self.lines())

    def _find_fences(self) -> tuple[int, ...]:
        """The lines of a Markdown code fence around the whole file, as chat models write it."""
        if not self._first_characters().startswith("```"):
            return ()
        marks = [n for n, line in enumerate(self.lines(), 1) if line.lstrip().startswith("```")]
        return marks[0], marks[-1]

    def _first_characters(self) -> str:
        start = ""
        for line in self.lines():
            start = (start + line).lstrip()[:200]
            if len(start) == 200:
                break
        return start

    def _eight_bit_encoding(self) -> str:
        fault = _first_fault_in_utf8(self._data)
        if fault is None:
            return "utf-8"
        line = self._data.count(b"\n", 0, fault) + 1
        if not self._data[:fault].isascii():
            raise InputError(
                f"{self.path}, line {line}: the file is UTF-8 up to here, and then is not. "
                "Retype this line's special characters, and save it as UTF-8."
            )
        self.warnings.append(
            f"{self.path}, line {line}: not UTF-8, so the file was read as Windows-1252. "
            "If its letters look wrong, save it as UTF-8."
        )
        return "cp1252"


def _first_fault_in_utf8(data: bytes) -> int | None:
    done = 0
    while done < len(data):
        try:
            done += codecs.utf_8_decode(data[done : done + MIB], None, done + MIB >= len(data))[1]
        except UnicodeDecodeError as error:
            return done + error.start
    return None
