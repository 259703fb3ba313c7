"""New cells in the sheets of an xlsx file, with all else in it kept.

openpyxl would save the workbook without its formulas' values, its slicers and most of its charts.
"""

import io
import re
import shutil
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from html import escape
from itertools import count
from typing import Any, BinaryIO

from jevify.core.display import listed
from jevify.core.errors import InputError
from jevify.core.files import Warn
from jevify.tables.cells import MAX_CELL_CHARACTERS
from jevify.tables.content import Content
from jevify.tables.source import NewColumn
from jevify.tables.table import Table
from jevify.tables.writing import sheet_layout as layout
from jevify.tables.writing.cells import escaped
from jevify.tables.xlsx_package import readable, workbook_part

_ROW, _CELL = (
    re.compile(rb"<((?:\w+:)?)%b\b([^>]*?)(?:/>|>(.*?)</\1%b>)" % (tag, tag), re.DOTALL)
    for tag in (b"row", b"c")
)
_PLACE = re.compile(rb"""\sr=["']([A-Z]*)([0-9]+)""")
_STYLE = re.compile(rb"""\ss=["'][0-9]+["']""")
_SPANS = re.compile(rb"""\sspans=["'][^"']*["']""")
_CELLS_END = re.compile(rb"</(?:\w+:)?sheetData>")
_LAST_COLUMN = re.compile(rb"""(<(?:\w+:)?dimension ref=["'][A-Z]+[0-9]+:)([A-Z]+)""")

_ROWS_MEASURED = 1000  # for a column's width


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
        changed: dict[str, Iterable[bytes]] = {}
        for table, added in sheets:
            _extend(old, book, table, added, changed, warn)
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as new:
            for name in old.namelist():
                with old.open(name) as read, new.open(name, "w") as written:
                    if name in changed:
                        written.writelines(changed[name])
                    else:
                        shutil.copyfileobj(read, written)


def _extend(
    old: zipfile.ZipFile,
    book: Any,
    table: Table,
    added: Sequence[NewColumn],
    changed: dict[str, Iterable[bytes]],
    warn: Warn,
) -> None:
    """Adds to `changed` the new content of parts of the zip file, by their names."""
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
    part = read_sheet._worksheet_path
    sheet = _Sheet(old.read(part), header, places, added, rewritten, len(table.columns))
    if (cells := layout.sorted_range(sheet.tail)) and sheet.sorts_without_answers(cells):
        sheet.tail = layout.widened(sheet.tail, cells, sheet.last)
        if name := workbook_part(old):
            xml = b"".join(changed.get(name) or [old.read(name)])
            at = book.sheetnames.index(read_sheet.title)
            changed[name] = [layout.with_wider_filter_name(xml, at, sheet.last)]
    changed |= _widened_tables(_tables_of(old, part), sheet, titles, warn)
    changed[part] = sheet.pieces()


def _tables_of(book: zipfile.ZipFile, part: str) -> dict[str, bytes]:
    """A sheet's Excel tables, by the names of their parts."""
    from openpyxl.packaging.relationship import get_dependents, get_rels_path

    links = get_dependents(book, rels) if (rels := get_rels_path(part)) in book.namelist() else []
    return {link.target: book.read(link.target) for link in links if link.Type.endswith("/table")}


def _widened_tables(
    tables: Mapping[str, bytes], sheet: "_Sheet", titles: Sequence[Any], warn: Warn
) -> dict[str, list[bytes]]:
    ranges = {name: cells for name, xml in tables.items() if (cells := layout.sorted_range(xml))}
    found = {}
    for name, cells in ranges.items():
        if not sheet.sorts_without_answers(cells):
            continue
        has = dict(enumerate(titles, 1)) | {at: one.name for at, one in sheet.added.items()}
        further = range(cells.right + 1, sheet.last + 1)
        # Each column of a table needs a title, also one that lies between it and the answers.
        untitled = {at: f"Column {layout.letters(at)}" for at in further if has.get(at) is None}
        xml = layout.widened_table(tables[name], cells, map((has | untitled).get, further))
        level = (
            one for one in ranges.values() if one.top <= cells.bottom and one.bottom >= cells.top
        )
        if xml is None or cells.top != sheet.header or any(one.left in further for one in level):
            warn(
                f"the table on {cells} could not be widened to take in the answers, so sorting it "
                "would part them from their rows. Convert it to a range first."
            )
        else:
            found[name] = [xml]
            sheet.more_titles |= untitled
    return found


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
        self._xml, self.header, self._places = xml, header, places
        inside = (row for number, row in self._rows() if number == header or number in places)
        filled = (at for row in inside for at, cell in _cells(row[3] or b"") if cell[3])
        self._first = max(width, max(filled, default=0)) + 1
        free = count(self._first)
        self.added = {rewritten.get(one.name) or next(free): one for one in added}
        self.last = max(self.added, default=0)
        self.more_titles: dict[int, str] = {}
        self._tail_begins = _CELLS_END.search(xml).start()  # type: ignore[union-attr]
        self.tail = xml[self._tail_begins :]

    def pieces(self) -> Iterator[bytes]:
        end = previous = 0
        for number, row in self._rows():
            between, prefix = self._xml[end : row.start()], row[1]
            yield between if end else self._head(between)
            # A sheet leaves out its blank rows.
            for blank in filter(self._places.__contains__, range(previous + 1, number)):
                yield self._row(blank, prefix, b' r="%d"' % blank, b"")
            if number == self.header or number in self._places:
                yield self._row(number, prefix, _SPANS.sub(b"", row[2]), row[3] or b"")
            else:
                yield row[0]
            end, previous = row.end(), number
        yield self._xml[end : self._tail_begins]
        new = layout.Range(self._first, self.header, self.last, max(self._places, default=0))
        yield layout.without_merges_over(self.tail, new) if self.last >= self._first else self.tail

    def sorts_without_answers(self, cells: layout.Range) -> bool:
        is_over_the_rows = self.header <= cells.top < min(self._places, default=0) or not cells.top
        return is_over_the_rows and cells.right < self.last

    def _head(self, xml: bytes) -> bytes:
        """The columns of an earlier run stay as the user has arranged them."""
        some = list(self._places.values())[:_ROWS_MEASURED]
        widths = {
            at: layout.width_for(one.name, map(one.value, some))
            for at, one in self.added.items()
            if at >= self._first
        }
        xml = _LAST_COLUMN.sub(self._widened, xml)
        return layout.with_visible_columns(xml, widths) if widths else xml

    def _rows(self) -> Iterator[tuple[int, re.Match[bytes]]]:
        number = 0
        for row in _ROW.finditer(self._xml):
            number = int(place[2]) if (place := _PLACE.search(row[2])) else number + 1
            yield number, row

    def _row(self, number: int, prefix: bytes, attributes: bytes, content: bytes) -> bytes:
        # Past the table there are only cells that are styled and empty.
        cells = {at: cell[0] for at, cell in _cells(content) if at < self._first}
        if number == self.header:
            values = self.more_titles | {at: one.name for at, one in self.added.items()}
            usual = cells.get(self._first - 1, b"")  # New titles look like the last one.
        else:
            values = {at: one.value(self._places[number]) for at, one in self.added.items()}
            usual = b""
        for at, value in values.items():
            if value is not None or at in cells:
                style = _STYLE.search(cells.get(at, usual).partition(b">")[0])
                place = f'r="{layout.letters(at)}{number}"{style[0].decode() if style else ""}'
                cells[at] = _cell(prefix.decode(), place, value).encode()
        content = b"".join(cells[at] for at in sorted(cells))
        return b"<%brow%b>%b</%brow>" % (prefix, attributes, content, prefix)

    def _widened(self, dimension: re.Match[bytes]) -> bytes:
        last = max(_column(dimension[2]), self.last)
        return dimension[1] + layout.letters(last).encode()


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
