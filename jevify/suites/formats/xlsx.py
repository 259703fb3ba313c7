"""Excel workbooks."""

import datetime
import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jevify.core.errors import InputError, missing_extra
from jevify.core.files import MIB
from jevify.suites.formats.grid import Row, find_header, grid_source, tidy
from jevify.suites.records import Source, listed, quoted, reporting_damage
from jevify.suites.settings import Settings

MAX_UNZIPPED_BYTES = 256 * MIB
MAX_CELLS = 20_000_000

_CONTROL_ESCAPE = re.compile(r"_x(00[01][0-9A-Fa-f])_")


def read_xlsx(path: Path, data: bytes, settings: Settings) -> Source:
    with reporting_damage(path, "workbook"), warnings.catch_warnings(action="ignore"):
        _check_archive(path, data)
        sheets = _visible_sheets(path, data)
    headers = {
        name: header for name, rows in sheets.items() if (header := find_header(rows, settings))
    }
    if not headers:
        raise InputError(f"{path} has no visible sheet with a table. Put the items in one.")
    tables = [name for name, header in headers.items() if header.evidence > 1]
    name = tables[0] if tables else max(headers, key=lambda name: headers[name].evidence)
    rows = sheets[name]
    source = grid_source(path, "xlsx", f"sheet {quoted(name)}, row", lambda: rows, headers[name])
    if tables[1:]:
        source.warnings.append(
            f"{path}: only the sheet {quoted(name)} was read, not {listed(tables[1:])}. "
            "Save each as its own file to use it."
        )
    return source


def _check_archive(path: Path, data: bytes) -> None:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if not any(name.startswith("xl/") for name in archive.namelist()):
            raise InputError(f"{path} is a zip file but not .xlsx. Unpack it, or save it as .xlsx.")
        # zipfile never unpacks more than a member declares.
        if sum(member.file_size for member in archive.infolist()) > MAX_UNZIPPED_BYTES:
            raise InputError(
                f"{path} unzips to more than the limit of {MAX_UNZIPPED_BYTES // MIB} MiB. "
                "Save it as CSV."
            )


def _visible_sheets(path: Path, data: bytes) -> dict[str, list[Row]]:
    try:
        import openpyxl
    except ImportError:
        raise missing_extra("tables", f"Reading {path}") from None
    book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
    sheets = {}
    for sheet in book.worksheets:
        if sheet.sheet_state == "visible":
            sheet.reset_dimensions()  # Many writers state a wrong size.
            sheets[sheet.title] = list(tidy(_rows(path, sheet)))
    return sheets


def _rows(path: Path, sheet: Any) -> Iterator[Row]:
    cells_left = MAX_CELLS
    for number, cells in enumerate(sheet.iter_rows(), 1):
        cells_left -= len(cells) or 1
        if cells_left < 0:
            raise InputError(f"{path} has over {MAX_CELLS:,} cells in a sheet. Save it as CSV.")
        yield number, [_shown(cell) for cell in cells]


def _shown(cell: Any) -> str:
    """A cell's value, close to how Excel shows it."""
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, str):
        text = _CONTROL_ESCAPE.sub(lambda match: chr(int(match[1], 16)), value)
        return text.replace("\r\n", "\n")
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, bool) or not isinstance(value, int | float):
        return str(value)
    style = cell.number_format or ""
    if style.endswith("%"):
        return f"{value * 100:.15g}%"
    if re.fullmatch("00+", style) and value == int(value):
        return f"{int(value):0{len(style)}}"
    return f"{value:.15g}"
