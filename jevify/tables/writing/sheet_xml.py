"""New cells in the sheets of an xlsx file, with every other byte of it kept.

openpyxl would save the workbook without its formulas' values, its slicers and most of its charts.
"""

import io
import re
import shutil
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from html import escape
from itertools import count
from typing import Any, BinaryIO

from jevify.core.errors import InputError
from jevify.core.files import Warn
from jevify.tables.cells import MAX_CELL_CHARACTERS
from jevify.tables.content import Content
from jevify.tables.source import NewColumn, listed
from jevify.tables.table import Table
from jevify.tables.xlsx_package import readable

_ROW, _CELL = (
    re.compile(rb"<((?:\w+:)?)%b\b([^>]*?)(?:/>|>(.*?)</\1%b>)" % (tag, tag), re.DOTALL)
    for tag in (b"row", b"c")
)
_PLACE = re.compile(rb"""\sr=["']([A-Z]*)([0-9]+)""")
_STYLE = re.compile(rb"""\ss=["'][0-9]+["']""")
_SPANS = re.compile(rb"""\sspans=["'][^"']*["']""")
_LAST_COLUMN = re.compile(rb"""(<(?:\w+:)?dimension ref=["'][A-Z]+[0-9]+:)([A-Z]+)""")
_SORTED_RANGE = re.compile(rb"""<(?:\w+:)?(?:table|autoFilter)\s[^>]*?\bref=["']([A-Z0-9:]+)""")
_NOT_XML = re.compile(r"[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


def escaped(text: str) -> str:
    """As Excel writes the characters that XML cannot hold."""
    return _NOT_XML.sub(lambda found: f"_x{ord(found[0]):04X}_", text)


def can_extend(table: Table) -> bool:
    """Whether the table is from a plain xlsx, and has a header."""
    source = table.sources[0]
    if source.format != "xlsx" or not source.saved.header_row:
        return False
    with zipfile.ZipFile(io.BytesIO(Content(source.path).whole())) as book:
        # One with macros is of another type, which Excel refuses under this name.
        return b"spreadsheetml.sheet.main" in book.read("[Content_Types].xml")


def extend_workbook(
    file: BinaryIO, sheets: Sequence[tuple[Table, Sequence[NewColumn]]], warn: Warn
) -> None:
    """The tables are sheets of one workbook."""
    import openpyxl

    data = io.BytesIO(Content(sheets[0][0].sources[0].path).whole())
    with zipfile.ZipFile(data) as old, warnings.catch_warnings(action="ignore"):
        book = openpyxl.load_workbook(io.BytesIO(readable(data.getvalue())), read_only=True)
        changed = dict(_extended(old, book, table, added, warn) for table, added in sheets)
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as new:
            for name in old.namelist():
                with old.open(name) as read, new.open(name, "w") as written:
                    if name in changed:
                        written.writelines(changed[name].pieces())
                    else:
                        shutil.copyfileobj(read, written)


def _extended(
    old: zipfile.ZipFile, book: Any, table: Table, added: Sequence[NewColumn], warn: Warn
) -> "tuple[str, _Sheet]":
    """The name of the table's part in the zip file, and its new content."""
    source = table.sources[0]
    header, read_sheet = source.saved.header_row or 1, book[source.saved.sheet]
    read_sheet.reset_dimensions()  # They may be wrong.
    (titles,) = read_sheet.iter_rows(header, header, 1, values_only=True)
    # Of two with one title, the table reader gives the first that name.
    columns = {str(title).strip(): at for at, title in reversed([*enumerate(titles, 1)])}
    rewritten = {one.name: columns.get(one.name, 0) for one in added if one.name in table.columns}
    if not all(rewritten.values()):
        raise InputError(f"{source.where(header)} must name {listed([*rewritten])}, a cell each.")
    places = {row.number: place for place, (_, row) in enumerate(table.rows())}
    xml = old.read(part := read_sheet._worksheet_path)
    sheet = _Sheet(xml, header, places, added, rewritten, len(table.columns))
    for cells in filter(sheet.sorts_without_answers, _sorted_ranges(old, part, xml)):
        warn(
            f"the table or filter on {cells} does not take in the answers, so sorting it would "
            "part them from their rows. Widen it first."
        )
    return part, sheet


def _sorted_ranges(book: zipfile.ZipFile, part: str, xml: bytes) -> list[str]:
    """The ranges of a sheet's filter and its Excel tables."""
    from openpyxl.packaging.relationship import get_dependents, get_rels_path

    links = get_dependents(book, rels) if (rels := get_rels_path(part)) in book.namelist() else []
    parts = [xml, *(book.read(link.target) for link in links if link.Type.endswith("/table"))]
    return [found[1].decode() for found in map(_SORTED_RANGE.search, parts) if found]


class _Sheet:
    """`places` has the place in the table of each row's number, and `rewritten` old columns."""

    def __init__(
        self,
        xml: bytes,
        header: int,
        places: dict[int, int],
        added: Sequence[NewColumn],
        rewritten: dict[str, int],
        width: int,
    ) -> None:
        self._xml, self._header, self._places = xml, header, places
        inside = (row for number, row in self._rows() if number == header or number in places)
        filled = (at for row in inside for at, cell in _cells(row[3] or b"") if cell[3])
        self._first = max(width, max(filled, default=0)) + 1
        free = count(self._first)
        self._added = {rewritten.get(one.name) or next(free): one for one in added}

    def pieces(self) -> Iterator[bytes]:
        end = previous = 0
        for number, row in self._rows():
            between, prefix = self._xml[end : row.start()], row[1]
            yield between if end else _LAST_COLUMN.sub(self._widened, between)
            # A sheet leaves out its blank rows.
            for blank in filter(self._places.__contains__, range(previous + 1, number)):
                yield self._row(blank, prefix, b' r="%d"' % blank, b"")
            if number == self._header or number in self._places:
                yield self._row(number, prefix, _SPANS.sub(b"", row[2]), row[3] or b"")
            else:
                yield row[0]
            end, previous = row.end(), number
        yield self._xml[end:]

    def sorts_without_answers(self, cells: str) -> bool:
        from openpyxl.utils import range_boundaries

        _, top, right, _ = range_boundaries(cells)
        return bool(top == self._header and right and right < max(self._added, default=0))

    def _rows(self) -> Iterator[tuple[int, re.Match[bytes]]]:
        number = 0
        for row in _ROW.finditer(self._xml):
            number = int(place[2]) if (place := _PLACE.search(row[2])) else number + 1
            yield number, row

    def _row(self, number: int, prefix: bytes, attributes: bytes, content: bytes) -> bytes:
        # Past the table there are only cells that are styled and empty.
        cells = {at: cell[0] for at, cell in _cells(content) if at < self._first}
        for at, column in self._added.items():
            value = column.name if number == self._header else column.value(self._places[number])
            if value is not None or at in cells:
                style = _STYLE.search(cells.get(at, b"").partition(b">")[0])
                place = f'r="{_letters(at)}{number}"{style[0].decode() if style else ""}'
                cells[at] = _cell(prefix.decode(), place, value).encode()
        content = b"".join(cells[at] for at in sorted(cells))
        return b"<%brow%b>%b</%brow>" % (prefix, attributes, content, prefix)

    def _widened(self, dimension: re.Match[bytes]) -> bytes:
        last = max(_column(dimension[2]), *self._added, 1)
        return dimension[1] + _letters(last).encode()


def _cells(row: bytes) -> Iterator[tuple[int, re.Match[bytes]]]:
    column = 0
    for cell in _CELL.finditer(row):
        column = _column(place[1]) if (place := _PLACE.search(cell[2])) else column + 1
        yield column, cell


def _cell(x: str, attributes: str, value: Any) -> str:
    """`x` is the prefix that the sheet gives its tags."""
    if value is None:
        return f"<{x}c {attributes}/>"
    if not isinstance(value, int | float):
        text = escape(escaped(str(value)[:MAX_CELL_CHARACTERS]))
        kind, content = "inlineStr", f'<{x}is><{x}t xml:space="preserve">{text}</{x}t></{x}is>'
    else:
        kind, content = "b" if isinstance(value, bool) else "n", f"<{x}v>{value + 0!r}</{x}v>"
    return f'<{x}c {attributes} t="{kind}">{content}</{x}c>'


def _column(letters: bytes) -> int:
    from openpyxl.utils import column_index_from_string

    return int(column_index_from_string(letters.decode()))


def _letters(column: int) -> str:
    from openpyxl.utils import get_column_letter

    return str(get_column_letter(column))
