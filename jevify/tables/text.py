"""A text file, read a line at a time: held as one string, it can take four times its size."""

import io
import re
from collections.abc import Iterator

from jevify.core.errors import InputError
from jevify.core.files import MIB, encoding_of, not_text
from jevify.core.flags import flag
from jevify.tables.content import Content
from jevify.tables.source import SaveFormat

MAX_LINE = 64 * MIB


class Text:
    """A text file that is decoded as it is read."""

    def __init__(self, content: Content, encoding: str | None = None) -> None:
        self.content = content
        self.path = content.path
        self.warnings: list[str] = []
        with content.open() as file:
            mark, self._encoding = encoding_of(file, str(self.path), self.warnings.append, encoding)
        self._fences: tuple[int, ...] = ()
        self._fences = self._find_fences()
        self.start = self._first_characters()
        self.saved = SaveFormat(self._encoding, mark, self._newline(), is_gzip=content.is_gzip)

    def lines(self, longest: int = 0, *, keep_ends: bool = False) -> Iterator[str]:
        """Every line ends in `\\n`, unless it is cut at `longest`. U+2028 does not end one.

        With no `longest`, a line that is over the limit is refused.
        """
        ends, longest = "" if keep_ends else None, longest or MAX_LINE + 1
        with (
            self.content.open() as file,
            io.TextIOWrapper(file, self._encoding, None, ends) as text,
        ):
            try:
                for number, line in enumerate(iter(lambda: text.readline(longest), ""), 1):
                    if len(line) == longest == MAX_LINE + 1:
                        raise InputError(
                            f"{self.path}, line {number}, is longer than the limit of "
                            f"{MAX_LINE // MIB} MiB. Put each row on a line of its own."
                        )
                    if "\0" in line:
                        raise InputError(
                            f"{self.path}, line {number}: there is a NUL byte, so the file is "
                            "damaged, is not text, or is in another encoding. Save it as UTF-8 "
                            f"text, or name its encoding with {flag('encoding')}."
                        )
                    # Joined files keep each one's byte-order mark, and DOS ends a file with Ctrl-Z.
                    yield "\n" if number in self._fences else line.lstrip("\ufeff\x1a")
            except UnicodeError:
                raise not_text(str(self.path)) from None

    def blocks(self) -> Iterator[str]:
        """The text unchecked, for a quick look."""
        with self.content.open() as file, io.TextIOWrapper(file, self._encoding, "replace") as text:
            while block := text.read(MIB):
                yield block.lstrip("\ufeff")

    def whole(self) -> str:
        self.content.check_size()
        text = io.StringIO()
        text.writelines(self.lines(-1))
        return text.getvalue()

    def _newline(self) -> str:
        with self.content.open() as file:
            match = re.search(r"\r\n?|\n", file.read(MIB).decode(self._encoding, "ignore"))
        return match[0] if match else "\n"

    def _find_fences(self) -> tuple[int, ...]:
        """The lines of a Markdown code fence around the whole file, as chat models write it."""
        if not self._first_characters().startswith("```"):
            return ()
        marks = [n for n, line in enumerate(self.lines(), 1) if line.lstrip().startswith("```")]
        return marks[0], marks[-1]

    def _first_characters(self) -> str:
        start = ""
        for line in self.lines(MIB):
            start = (start + line).lstrip()[:200]
            if len(start) == 200:
                break
        return start
