"""Excel's older, binary workbooks."""

import io
from functools import partial
from pathlib import Path
from typing import Any

from jevify.core.errors import InputError
from jevify.tables.sheets import EMPTY, Cell, CellRows, Sheet, as_shown


def xls_sheets(path: Path, data: bytes) -> list[Sheet]:
    import xlfmt  # noqa: F401 (so that its absence is told now)
    import xlrd

    try:
        book = xlrd.open_workbook(
            file_contents=data, formatting_info=True, ragged_rows=True, logfile=io.StringIO()
        )
    except xlrd.XLRDError as error:
        raise InputError(
            f"{path} is protected by a password, or is no workbook ({error}). "
            "Save it as plain .xlsx."
        ) from None
    return [Sheet(one.name, not one.visibility, partial(_rows, book, one)) for one in book.sheets()]


def _rows(book: Any, sheet: Any) -> CellRows:
    heights = {(top, left): end - top for top, end, left, _ in sheet.merged_cells}
    for row in range(sheet.nrows):
        cells = enumerate(sheet.row(row))
        yield row + 1, [_cell(book, cell, heights.get((row, at), 1)) for at, cell in cells]


def _cell(book: Any, cell: Any, height: int) -> Cell:
    import xlrd

    value = cell.value
    if value == "":
        return EMPTY
    if cell.ctype == xlrd.XL_CELL_DATE:
        value = xlrd.xldate_as_datetime(value, book.datemode) if value >= 1 else value
    elif cell.ctype == xlrd.XL_CELL_BOOLEAN:
        value = bool(value)
    elif cell.ctype == xlrd.XL_CELL_ERROR:
        value = xlrd.error_text_from_code[value]
    style = book.format_map[book.xf_list[cell.xf_index].format_key].format_str
    return Cell(value, as_shown(value, style or ""), height)
