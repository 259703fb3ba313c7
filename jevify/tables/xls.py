"""Excel's older, binary workbooks."""

import datetime
import io
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

from jevify.core.errors import InputError
from jevify.tables.sheets import EMPTY, Cell, CellRows, Sheet, as_meant, as_shown, raised
from jevify.tables.source import ERROR_VALUE
from jevify.tables.unread_pictures import xls_pictures


def xls_sheets(path: Path, data: bytes) -> list[Sheet]:
    import xlfmt  # noqa: F401 (so that its absence is told now)
    import xlrd

    try:
        book = xlrd.open_workbook(
            file_contents=data, formatting_info=True, ragged_rows=True, logfile=io.StringIO()
        )
    except xlrd.XLRDError as error:
        raise InputError(
            f"{path} is protected by a password, or is not a workbook ({error}). "
            "Save it as plain .xlsx."
        ) from None
    return [
        Sheet(
            one.name, not one.visibility, partial(_rows, book, one), partial(xls_pictures, data, at)
        )
        for at, one in enumerate(book.sheets())
    ]


def _rows(book: Any, sheet: Any) -> CellRows:
    heights = {(top, left): end - top for top, end, left, _ in sheet.merged_cells}
    for row in range(sheet.nrows):
        places = [(row, column) for column in range(sheet.row_len(row))]
        yield row + 1, [_cell(book, sheet, place, heights.get(place, 1)) for place in places]


def _cell(book: Any, sheet: Any, place: tuple[int, int], height: int) -> Cell:
    import xlrd

    cell = sheet.cell(*place)
    if (value := cell.value) == "":
        return EMPTY
    style = book.format_map[book.xf_list[cell.xf_index].format_key].format_str or ""
    if cell.ctype == xlrd.XL_CELL_DATE and ("[h" in style.lower() or value < 0):
        value = datetime.timedelta(days=value)
    elif cell.ctype == xlrd.XL_CELL_DATE:
        moment = xlrd.xldate_as_datetime(value, book.datemode)
        value = moment if value >= 1 else moment.time()
    elif cell.ctype == xlrd.XL_CELL_BOOLEAN:
        value = bool(value)
    elif cell.ctype == xlrd.XL_CELL_ERROR:
        return Cell(xlrd.error_text_from_code[value], ERROR_VALUE, height)
    elif runs := sheet.rich_text_runlist_map.get(place):
        value = _with_scripts(book, value, runs)
    shown = as_shown(value, style)
    return Cell(as_meant(value, shown, style), shown, height)


def _with_scripts(book: Any, text: str, runs: list[tuple[int, int]]) -> str:
    """Each run is where a font begins, counted in UTF-16, and that font."""
    units, parts = text.encode("utf_16_le"), []
    for (start, font), (end, _) in pairwise([(0, None), *runs, (len(units), None)]):
        part = units[2 * start : 2 * end].decode("utf_16_le")
        escapement = 0 if font is None else book.font_list[font].escapement
        parts.append(raised(part, is_lowered=escapement == 2) if escapement else part)
    return "".join(parts)
