"""A text file, read a line at a time: held as one string, it can take four times its size."""

import io
from collections.abc import Iterator
from pathlib import Path

from jevify.core.errors import InputError
from jevify.core.files import encoding_of


class Text:
    def __init__(self, path: Path, data: bytes) -> None:
        self.path = path
        self.size = len(data)
        self.warnings: list[str] = []
        self._data = data
        _, self._encoding = encoding_of(data, str(path), self.warnings.append)
        self._fences: tuple[int, ...] = ()
        self._fences = self._find_fences()
        self.start = self._first_characters()

    def lines(self) -> Iterator[str]:
        """Every line ends in `\\n`. U+2028 and its kind do not end one."""
        for number, line in enumerate(io.TextIOWrapper(io.BytesIO(self._data), self._encoding), 1):
            if "\0" in line:
                raise InputError(
                    f"{self.path}, line {number}: a NUL byte, which text does not hold. "
                    "Remove it, or save the file as UTF-8 text."
                )
            # Joined files keep each one's byte-order mark, and DOS ends a file with Ctrl-Z.
            yield "\n" if number in self._fences else line.lstrip("\ufeff\x1a")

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
