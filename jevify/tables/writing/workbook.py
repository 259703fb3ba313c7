"""A new xlsx workbook, for a table that is not from one which can be extended."""

import datetime
import decimal
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO

from jevify.core.errors import InputError
from jevify.core.files import Warn
from jevify.core.flags import flag
from jevify.tables.cells import MAX_CELL_CHARACTERS
from jevify.tables.content import Content
from jevify.tables.objects import plain_value
from jevify.tables.sheets import Sheet
from jevify.tables.source import NewColumn, TableRow, TableSource, quoted
from jevify.tables.table import Table
from jevify.tables.workbook import read_sheets
from jevify.tables.writing.cells import all_columns, as_cell_text, filled_rows
from jevify.tables.writing.sheet_xml import escaped

MAX_ROWS, MAX_COLUMNS = 1_048_576, 16_384

_EXACT_INTEGERS = 10**15


def check_size(rows: int, columns: int) -> None:
    if rows >= MAX_ROWS or columns > MAX_COLUMNS:
        raise InputError(
            f"A workbook holds {MAX_ROWS - 1:,} rows and {MAX_COLUMNS:,} columns, and this table "
            f"would have {rows:,} and {columns:,}. {_other_format()}"
        )


def check_cells(source: TableSource, row: TableRow) -> None:
    for name, value in row.values.items():
        # An emoji counts as two.
        if len(as_cell_text(value).encode("utf_16_le", "replace")) > 2 * MAX_CELL_CHARACTERS:
            raise InputError(
                f"{source.where(row.number)}: {quoted(name)} is longer than the "
                f"{MAX_CELL_CHARACTERS:,} characters of a workbook's cell. {_other_format()}"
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
            _fill(book.create_sheet(), header, rows)
            return
        warn(f"it has the values of every sheet of {first.path}, but no styles and no formulas.")
        for sheet in read_sheets(Content(first.path))[1]:
            is_table = sheet.name == first.saved.sheet
            parts = [first.top()[:-1], header, rows] if is_table else [_values(sheet)]
            _fill(book.create_sheet(sheet.name), *parts)
            book.worksheets[-1].sheet_state = "visible" if sheet.is_visible else "hidden"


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


def _fill(sheet: Any, *parts: Iterable[Sequence[Any]]) -> None:
    from openpyxl.cell import WriteOnlyCell

    def cell(value: Any) -> Any:
        if _keeps_its_type(value):
            return value
        if not (text := as_cell_text(value)):
            return None
        made = WriteOnlyCell(sheet)
        made._value = escaped(text)  # As `value` it would be cut, with each escape counted as 7.
        made.data_type = "s"  # or `=1+1` would be a formula, and `#N/A` an error
        return made

    for part in parts:
        for values in part:
            sheet.append(list(map(cell, values)))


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
