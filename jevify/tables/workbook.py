"""A workbook of any kind: choosing its sheet, and filling in merged cells."""

import io
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

from jevify.core.display import listed, quoted
from jevify.core.errors import InputError, missing_extra
from jevify.core.files import MIB
from jevify.core.flags import flag
from jevify.tables.content import Content
from jevify.tables.grid import ROWS_SEARCHED, Knows, Line, find_header, grid_source, tidy
from jevify.tables.ods import ods_sheets
from jevify.tables.pictures import SheetPictures
from jevify.tables.sheets import EMPTY, MAX_UNZIPPED_BYTES, Cell, Sheet
from jevify.tables.source import SaveFormat, TableSource, reporting_damage, sheet_named
from jevify.tables.xls import xls_sheets
from jevify.tables.xlsx import xlsx_sheets
from jevify.tables.xlsx_package import workbook_part


def read_workbook(content: Content, wanted: str | None, knows: Knows) -> TableSource:
    path = content.path
    format, found = read_sheets(content)
    sheets = {sheet.name: sheet for sheet in found}
    if wanted is None:
        offered = [sheet.name for sheet in found if sheet.is_visible]
    else:
        offered = [sheet_named(path, wanted, list(sheets))]
    heads = {name: islice(_lines(path, sheets[name]), ROWS_SEARCHED) for name in offered}
    headers = {name: header for name in offered if (header := find_header(heads[name], knows))}
    if not headers:
        place = "any visible sheet" if wanted is None else f"the sheet {quoted(offered[0])}"
        raise InputError(f"{path} has no table in {place}. Put the items in one.")
    tables = [name for name, header in headers.items() if header.evidence > 1]
    name = tables[0] if tables else max(headers, key=lambda name: headers[name].evidence)
    unit = f"sheet {quoted(name)}, row"
    with reporting_damage(path, "workbook"):
        pictures = SheetPictures(sheets[name], headers[name], f"{path}, {unit}")
    source = grid_source(
        path,
        format,
        unit,
        lambda: _lines(path, pictures.sheet),
        lambda: _every_line(path, pictures.sheet),
        pictures.header,
        SaveFormat(sheet=name, is_gzip=content.is_gzip),
        sheets[name].totals,
    )
    source = pictures.shown_in(source)
    if others := [other for other in headers if other != name]:
        source.omit(
            f"only the sheet {quoted(name)} was read, not {listed(others)}.",
            f"Choose with {flag('sheet')}.",
        )
    return replace(source, skim=tuple)  # Its rows were counted as it was opened.


def read_sheets(content: Content) -> tuple[str, list[Sheet]]:
    """The kind of workbook, and all its sheets."""
    with reporting_damage(content.path, "workbook"):
        try:
            return _sheets(content.path, content.whole())
        except ImportError:
            raise missing_extra("tables", f"Reading {content.path}") from None


def _sheets(path: Path, data: bytes) -> tuple[str, list[Sheet]]:
    if not data.startswith(b"PK"):
        return "xls", xls_sheets(path, data)
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        # zipfile never unpacks more than a member declares.
        if sum(member.file_size for member in archive.infolist()) > MAX_UNZIPPED_BYTES:
            raise InputError(
                f"{path} unzips to more than the limit of {MAX_UNZIPPED_BYTES // MIB} MiB. "
                "Save it as CSV."
            )
        names = archive.namelist()
        if workbook_part(archive):
            return "xlsx", xlsx_sheets(path, data, archive)
        if "content.xml" in names:
            return "ods", ods_sheets(path, data, archive)
    if any(name.endswith("/workbook.bin") for name in names):
        raise InputError(f"{path} is a binary workbook (.xlsb). Save it as .xlsx.")
    raise InputError(f"{path} is a zip file but not .xlsx or .ods. Unpack it, or save it as .xlsx.")


def _lines(path: Path, sheet: Sheet) -> Iterator[Line]:
    with reporting_damage(path, "workbook"):
        yield from tidy(_filled_down(sheet))


def _every_line(path: Path, sheet: Sheet) -> Iterator[Line]:
    """With the blank rows between the others."""
    following = 1
    with reporting_damage(path, "workbook"):
        for line in tidy(_filled_down(sheet), keep_blanks=True):
            yield from (Line(number, [], ()) for number in range(following, line.number))
            yield line
            following = line.number + 1


def _filled_down(sheet: Sheet) -> Iterator[Line]:
    """A cell that is merged down stands in each of its rows that holds anything else."""
    merged: dict[int, tuple[int, Cell]] = {}
    for number, cells in sheet.rows():
        if not (own := {at: cell for at, cell in enumerate(cells) if cell is not EMPTY}):
            continue
        merged = {at: (end, cell) for at, (end, cell) in merged.items() if number < end}
        row = own | {at: cell for at, (_, cell) in merged.items()}
        for at, cell in own.items():
            if cell.height > 1:
                merged[at] = (number + cell.height, cell)
        cells = [row.get(at, EMPTY) for at in range(max(row) + 1)]
        yield Line(number, [cell.shown for cell in cells], [cell.value for cell in cells])
