"""A new xlsx workbook, for a table that is not from one which can be extended."""

import datetime
import decimal
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import chain, islice, zip_longest
from typing import Any, BinaryIO

from jevify.core.display import printable, quoted, shorten
from jevify.core.errors import InputError
from jevify.core.files import Warn
from jevify.core.flags import flag
from jevify.tables.cells import MAX_CELL_CHARACTERS
from jevify.tables.content import Content
from jevify.tables.objects import plain_value
from jevify.tables.sheets import Sheet
from jevify.tables.source import NewColumn, TableRow, TableSource
from jevify.tables.table import Table
from jevify.tables.workbook import read_sheets
from jevify.tables.writing.cells import all_columns, as_cell_text, escaped, filled_rows
from jevify.tables.writing.drawing import with_pictures_drawn
from jevify.tables.writing.sheet_layout import Range, letters, width_for

MAX_ROWS, MAX_COLUMNS = 1_048_576, 16_384

_EXACT_INTEGERS = 10**15
_LONGEST_PROMPT = 250  # characters, of Excel's 255
_ROWS_MEASURED = 1000  # for the columns' widths

Style = Mapping[str, Any]  # attributes of a cell


def check_size(rows: int, columns: int) -> None:
    if rows >= MAX_ROWS or columns > MAX_COLUMNS:
        raise InputError(
            f"A workbook holds {MAX_ROWS - 1:,} rows and {MAX_COLUMNS:,} columns, and this table "
            f"would have {rows:,} and {columns:,}. {_other_format()}"
        )


def check_cells(source: TableSource, row: TableRow) -> None:
    for name, value in row.values.items():
        if source.saved.has_pictures and isinstance(value, dict):
            continue  # It stays where it is in the workbook.
        # An emoji counts as two.
        if len(as_cell_text(value).encode("utf_16_le", "replace")) > 2 * MAX_CELL_CHARACTERS:
            raise InputError(
                f"{source.where(row.number)}: {quoted(name)} is longer than the "
                f"{MAX_CELL_CHARACTERS:,} characters of a workbook's cell. {_other_format()}"
            )


def refuse_to_lose_pictures(table: Table) -> None:
    if pictured := [source.path for source in table.sources if source.saved.has_pictures]:
        raise InputError(
            f"A new workbook would lose the pictures of {pictured[0]}. They are kept where the "
            f"input is one .xlsx file with a header and no macros. {_other_format()}"
        )


def is_one_book(table: Table) -> bool:
    return len(table.sources) == 1 and table.sources[0].format.startswith(("xls", "ods"))


def write_workbook(file: BinaryIO, table: Table, added: Sequence[NewColumn], warn: Warn) -> None:
    first = table.sources[0]
    names = all_columns(table, added)
    rows = ([row.get(name) for name in names] for row in filled_rows(table, added))
    header = [names, *first.subheaders]
    with _new_workbook(file) as book:
        if not is_one_book(table):
            sheet = book.create_sheet()
            offered = {names.index(one.name) + 1: one for one in added if one.choices}
            cells = _fill_table(
                sheet, [], header, rows, wrapped=len(table.columns) if offered else 0
            )
            _offer_choices(book, sheet, cells, offered)
            return
        warn(f"it has every sheet of {first.path}, but no styles, formulas or pictures.")
        for old in read_sheets(Content(first.path))[1]:
            new = book.create_sheet(old.name)
            if old.name == first.saved.sheet:
                _fill_table(new, first.top()[:-1], header, rows)
            else:
                _fill(new, _values(old))
            new.sheet_state = "visible" if old.is_visible else "hidden"


@contextmanager
def _new_workbook(file: BinaryIO) -> Iterator[Any]:
    import openpyxl

    book = openpyxl.Workbook(write_only=True)
    try:
        yield book
        book.save(file)
    except Exception as error:
        # On a full disk, a sheet left open fails again when it is collected, with a traceback.
        for writer in filter(None, (sheet._writer for sheet in book.worksheets)):
            with suppress(Exception):
                writer.close()
        if type(error).__name__ == "SerialisationError":  # lxml's, where that is installed
            raise OSError(str(error)) from None
        raise


def _values(sheet: Sheet) -> Iterator[list[Any]]:
    following = 1
    for number, cells in sheet.rows():
        yield from [[]] * (number - following)
        yield [cell.value for cell in cells]
        following = number + 1


def _fill_table(
    sheet: Any,
    titles: Sequence[Sequence[Any]],
    headers: Sequence[Sequence[Any]],
    rows: Iterator[Sequence[Any]],
    *,
    wrapped: int = 0,
) -> Range:
    """With a filter, and a header that stays in view. Gives the cells of both.

    A person who checks a row must see all of its text, in so many `wrapped` first columns.
    """
    from openpyxl.styles import Alignment, Font

    first, header = list(islice(rows, _ROWS_MEASURED)), len(titles) + len(headers)
    names = headers[0]
    widths = [width_for(name, (row[at] for row in first)) for at, name in enumerate(names)]
    for at, width in enumerate(widths, 1):
        sheet.column_dimensions[letters(at)].width = width
    sheet.freeze_panes = f"A{header + 1}"
    _fill(sheet, titles)
    _fill(sheet, headers, [{"font": Font(name="Calibri", size=11, bold=True)}] * len(names))
    # As text, what a person types stays as they typed it, and `1-2` becomes no date.
    styles = [
        {"alignment": Alignment(wrap_text=at < wrapped, vertical="top"), "number_format": "@"}
        for at in range(len(names) if wrapped else 0)
    ]
    bottom = header
    for row in chain(first, rows):
        bottom += 1
        _fill(sheet, [with_pictures_drawn(sheet, bottom, row)], styles)
    cells = Range(1, header, len(names), bottom)
    sheet.auto_filter.ref = str(cells)
    return cells


def _offer_choices(book: Any, sheet: Any, cells: Range, offered: Mapping[int, NewColumn]) -> None:
    """From a hidden sheet, since a list in the drop-down itself is short and can hold no comma."""
    from openpyxl.worksheet.datavalidation import DataValidation

    if not offered or cells.bottom == cells.top:
        return
    lists = book.create_sheet("Options")
    lists.sheet_state = "hidden"
    for row, (at, column) in enumerate(offered.items(), 1):
        _fill(lists, [column.choices])
        sheet.data_validations.append(
            DataValidation(
                type="list",
                formula1=f"Options!$A${row}:${letters(len(column.choices))}${row}",
                sqref=str(Range(at, cells.top + 1, at, cells.bottom)),
                allow_blank=True,
                showInputMessage=bool(column.question),
                prompt=shorten(printable(column.question), _LONGEST_PROMPT),
                showErrorMessage=True,
                error="Choose from the list, or leave the cell empty to skip this row.",
            )
        )


def _fill(sheet: Any, rows: Iterable[Sequence[Any]], styles: Sequence[Style] = ()) -> None:
    """`styles` has one for each column, or none. They are for text and for empty cells."""
    for values in rows:
        sheet.append([_cell(sheet, *one) for one in zip_longest(values, styles)])


def _cell(sheet: Any, value: Any, style: Style | None) -> Any:
    from openpyxl.cell import WriteOnlyCell

    if _keeps_its_type(value):
        return value
    if not ((text := as_cell_text(value)) or style):
        return None
    made = WriteOnlyCell(sheet)
    if text:
        made._value = escaped(text)  # As `value` it would be cut, with each escape counted as 7.
        made.data_type = "s"  # or `=1+1` would be a formula, and `#N/A` an error
    for name, own in (style or {}).items():
        setattr(made, name, own)
    return made


def _keeps_its_type(value: Any) -> bool:
    if isinstance(value, datetime.date | datetime.time):
        is_too_early = getattr(value, "year", 1900) < 1900
        is_too_fine = getattr(value, "microsecond", 0) % 1000 or getattr(value, "nanosecond", 0)
        has_zone = getattr(value, "tzinfo", None)
        return bool(plain_value(value)) and not (has_zone or is_too_early or is_too_fine)
    if isinstance(value, decimal.Decimal):
        return value.is_finite() and decimal.Decimal(f"{value:.15g}") == value
    if isinstance(value, int):
        return -_EXACT_INTEGERS < value < _EXACT_INTEGERS
    return math.isfinite(value) if isinstance(value, float) else type(value) is datetime.timedelta


def _other_format() -> str:
    return f"Choose an {flag('out')} that ends in .csv, .parquet or .jsonl."
