"""Excel workbooks."""

import io
import re
import warnings
import zipfile
from dataclasses import dataclass, field
from functools import partial
from itertools import repeat
from pathlib import Path
from typing import Any

from jevify.tables.sheets import (
    EMPTY,
    Cell,
    CellRows,
    Sheet,
    as_meant,
    as_shown,
    check_counts,
    xml_blocks,
)
from jevify.tables.source import ERROR_VALUE, UNSAVED
from jevify.tables.xlsx_package import readable, totals_rows, workbook_part
from jevify.tables.xlsx_pictures import XlsxPictures

_CONTROL_ESCAPE = re.compile(r"_x(00[01][0-9A-Fa-f])_")
_MERGE = re.compile(rb"""mergeCell ref=["']([A-Z]+([0-9]+)):[A-Z]+([0-9]+)""")
_CELL_TAGS = (b"<c ", b"<c>", b"<c/", b"<x:c ", b"<x:c>", b"<si>")
_FORMULA_TAGS = (b"</f>", b":f>")


@dataclass
class _SheetScan:
    """What openpyxl does not tell of a sheet that it streams."""

    heights: dict[str, int] = field(default_factory=dict)  # of merged cells, by coordinate
    has_formulas: bool = False


def xlsx_sheets(path: Path, data: bytes, archive: zipfile.ZipFile) -> list[Sheet]:
    import openpyxl
    import xlfmt  # noqa: F401 (so that its absence is told now)

    parts = [name for name in archive.namelist() if name.endswith(".xml")]
    scans = {name: _scan(path, len(data), archive, name) for name in parts}
    # Scripts that cannot compute a formula save 0 for it, and ask Excel to compute them all.
    is_uncomputed = b'fullCalcOnLoad="1"' in archive.read(workbook_part(archive) or "")
    pictures, data = XlsxPictures(data), readable(data)
    load = partial(openpyxl.load_workbook, read_only=True, keep_links=False)
    with warnings.catch_warnings(action="ignore"):
        book = load(io.BytesIO(data), data_only=True)
        has_formulas = any(scan.has_formulas for scan in scans.values())
        formulas = load(io.BytesIO(data)) if has_formulas else book
    sheets = []
    for sheet in book.worksheets:
        scan = scans[sheet._worksheet_path]
        twin = formulas[sheet.title] if scan.has_formulas else None
        rows = partial(_rows, path, sheet, twin, scan.heights, is_uncomputed)
        totals = totals_rows(archive, sheet._worksheet_path)
        drawn = partial(pictures.of, sheet._worksheet_path)
        sheets.append(Sheet(sheet.title, sheet.sheet_state == "visible", rows, drawn, totals))
    return sheets


def _scan(path: Path, file_bytes: int, archive: zipfile.ZipFile, name: str) -> _SheetScan:
    scan, rows, cells = _SheetScan(), 0, 0
    for block in xml_blocks(archive, name) if "calcChain" not in name else ():
        rows += block.count(b"</c></row>")
        cells += sum(map(block.count, _CELL_TAGS))
        check_counts(path, rows, cells, file_bytes)
        scan.has_formulas |= any(tag in block for tag in _FORMULA_TAGS)
        for corner, top, bottom in _MERGE.findall(block):
            scan.heights[corner.decode()] = int(bottom) - int(top) + 1
    return scan


def _rows(
    path: Path, sheet: Any, twin: Any, heights: dict[str, int], is_uncomputed: bool
) -> CellRows:
    """`twin` is the same sheet with formulas in place of their values."""
    count = 0
    pairs = zip(_streamed(sheet), _streamed(twin) if twin else repeat(()), strict=False)
    for number, (cells, written) in enumerate(pairs, 1):
        count += len(cells) or 1
        check_counts(path, 0, count)
        row = [EMPTY if cell.value is None else _cell(cell, heights) for cell in cells]
        for at, formula in enumerate(written):
            is_blank = cells[at].value is None and cells[at].data_type != "str"
            if formula.data_type == "f" and (is_blank or (is_uncomputed and cells[at].value == 0)):
                row[at] = Cell(None, UNSAVED, heights.get(formula.coordinate, 1))
        yield number, row


def _streamed(sheet: Any) -> Any:
    sheet.reset_dimensions()  # Many writers state a wrong size.
    rows = sheet.iter_rows()
    while True:
        with warnings.catch_warnings(action="ignore"):  # of features that hold no values
            row = next(rows, None)
        if row is None:
            return
        yield row


def _cell(cell: Any, heights: dict[str, int]) -> Cell:
    value = cell.value
    if isinstance(value, str):
        value = _CONTROL_ESCAPE.sub(lambda match: chr(int(match[1], 16)), value)
    height = heights.get(cell.coordinate, 1) if heights else 1
    if cell.data_type == "e":
        return Cell(value, ERROR_VALUE, height)
    shown = as_shown(value, style := cell.number_format or "")
    return Cell(as_meant(value, shown, style), shown, height)
