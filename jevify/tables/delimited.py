"""CSV, TSV and their relatives; and plain text, one item a line."""

import csv
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from jevify.core.errors import InputError
from jevify.core.files import MAX_TEXT_BYTES
from jevify.tables.grid import (
    ROWS_SEARCHED,
    Header,
    Knows,
    Line,
    find_header,
    grid_source,
    tidy,
)
from jevify.tables.source import TableRow, TableSource
from jevify.tables.text import Text

_FORMATS = {",": "CSV", "\t": "TSV", ";": "CSV with semicolons", "|": "CSV with bars"}
_EXCEL_HINT = re.compile(r'"?sep=.?"?\W*', re.IGNORECASE)


@dataclass(frozen=True)
class _Table:
    text: Text
    delimiter: str
    has_quoting: bool = True

    def rows(self, *, strict: bool = True) -> Iterator[Line]:
        return tidy(self._untidy_rows(strict))

    def skim(self, first_row: int) -> Iterator[Line]:
        return (line for line in self._untidy_rows(True) if line[0] >= first_row and any(line[1]))

    def every_line(self, width: int) -> Iterator[Line]:
        """An empty line is a row only between those of a table with one column."""
        blanks: list[Line] = []
        for line in tidy(self._as_written(), keep_blanks=True):
            if line.values:
                yield from (*blanks, line)
                blanks.clear()
            elif width == 1:
                blanks.append(line)

    def _as_written(self) -> Iterator[Line]:
        """The values keep their leading spaces and their own line ends."""
        written = self.text.lines(keep_ends=True)
        for number, cells, _ in self._untidy_rows(True):
            record = list(islice(written, 1 + "".join(cells).count("\n")))
            exact = next(self._reader(record))
            # After a space, a quote opens a cell for one reader and is text for the other.
            is_alike = exact == cells or [*map(str.split, exact)] == [*map(str.split, cells)]
            yield Line(number, cells, exact if is_alike else cells)

    def _reader(self, lines: Iterable[str], **settings: Any) -> Any:
        settings["quoting"] = csv.QUOTE_MINIMAL if self.has_quoting else csv.QUOTE_NONE
        return csv.reader(lines, delimiter=self.delimiter, **settings)

    def _untidy_rows(self, strict: bool) -> Iterator[Line]:
        reader = self._reader(self._lines(), skipinitialspace=True, strict=strict)
        line = 1
        try:
            for cells in reader:
                yield Line(line, cells, cells)
                line = reader.line_num + 1
        except csv.Error as error:
            if "field limit" in str(error):
                raise InputError(
                    f"{self.text.path}, line {line}: a cell is longer than the limit of "
                    f"{csv.field_size_limit():,} characters. Shorten it, or close its quote."
                ) from None
            raise InputError(
                f"{self.text.path}, line {line}: a quote in this row is not closed where its cell "
                f'ends ({error}). Put the whole cell in quotes, and write a quote in it as "".'
            ) from None

    def _lines(self) -> Iterator[str]:
        lines = self.text.lines()
        first = next(lines)
        yield "\n" if _EXCEL_HINT.fullmatch(first) else first
        yield from lines


def read_delimited(text: Text, knows: Knows) -> TableSource:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_TEXT_BYTES))
    tables = [_Table(text, delimiter) for delimiter in _FORMATS]
    headed = [
        (table, header)
        for table in tables
        if (header := find_header(table.rows(strict=False), knows))
    ]
    if not headed:
        raise InputError(f"{text.path} has no header row. Name the columns in its first line.")
    table, header = max(headed, key=lambda pair: _fit(*pair))
    if not header.evidence and _is_a_list_of_texts(table, header):
        return TableSource(
            text.path, "text", lambda: _line_rows(text), "line", ["text"], text.saved
        )
    possible_header = ""
    if not header.evidence and len(header.names) == 1:
        possible_header = header.names[0]
        header = Header(["text"], header.first_row - 1, 0, is_implied=True)
    if table.delimiter == "\t" and _quotes_are_text(table):
        table = replace(table, has_quoting=False)
    saved = replace(text.saved, separator=table.delimiter)
    format, every_line = _FORMATS[table.delimiter], partial(table.every_line, len(header.names))
    source = grid_source(text.path, format, "line", table.rows, every_line, header, saved)
    return replace(
        source, skim=lambda: table.skim(header.first_row), possible_header=possible_header
    )


def _fit(table: _Table, header: Header) -> tuple[int, bool, int]:
    head = islice(table.rows(strict=False), ROWS_SEARCHED)
    even_rows = sum(len(line.cells) == len(header.names) for line in head)
    return header.evidence, len(header.names) > 1 and even_rows > 1, even_rows


def _is_a_list_of_texts(table: _Table, header: Header) -> bool:
    has_tabs = table.delimiter == "\t" and len(header.names) > 1
    is_log = ".log" in Path(table.text.path.name.lower()).suffixes  # also app.log.1
    return is_log or (table.text.content.suffix in (".txt", ".text", ".md") and not has_tabs)


def _line_rows(text: Text) -> Iterator[TableRow]:
    for number, line in enumerate(text.lines(), 1):
        if line.strip():
            yield TableRow(number, {"text": line.removesuffix("\n")}, {"text": line.strip()})


def _quotes_are_text(table: _Table) -> bool:
    """Excel quotes its TSV and scripts do not: even lines that break the quoting are a script's."""
    tabs = {line.count("\t") for line in table.text.lines() if line.strip()}
    if len(tabs - {0}) != 1:
        return False
    try:
        # A stray quote may also close on a later row, and swallow the tabs and rows between.
        return any("\t" in cell and "\n" in cell for row in table.rows() for cell in row.cells)
    except InputError:
        return True
