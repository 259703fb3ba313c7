"""Workbooks of each kind, written by the libraries that people write them with."""

import datetime
import io
import zipfile
from typing import Any, NamedTuple

import openpyxl
import xlwt
from odf import opendocument, table, text


class Styled(NamedTuple):
    value: Any
    style: str
    shown: str


class Merged(NamedTuple):
    value: str
    rows: int


def xlsx(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row, column, cell in _cells(rows):
            made = sheet.cell(row + 1, column + 1, getattr(cell, "value", cell))
            if isinstance(cell, Styled):
                made.number_format = cell.style
            if isinstance(cell, Merged):
                sheet.merge_cells(f"{made.coordinate}:{made.offset(cell.rows - 1).coordinate}")
    return _saved(book)


def xls(**sheets):
    book = xlwt.Workbook()
    for name, rows in sheets.items():
        sheet = book.add_sheet(name)
        for row, column, cell in _cells(rows):
            if isinstance(cell, Styled):
                sheet.write(row, column, cell.value, xlwt.easyxf(num_format_str=cell.style))
            elif isinstance(cell, Merged):
                sheet.write_merge(row, row + cell.rows - 1, column, column, cell.value)
            else:
                sheet.write(row, column, cell)
    return _saved(book)


def ods(**sheets):
    book = opendocument.OpenDocumentSpreadsheet()
    for name, rows in sheets.items():
        book.spreadsheet.addElement(sheet := table.Table(name=name))
        for cells in rows:
            sheet.addElement(row := table.TableRow())
            for cell in cells:
                row.addElement(_ods_cell(cell))
            row.addElement(table.TableCell(numbercolumnsrepeated=16_000))
        # As LibreOffice ends a sheet whose columns are styled.
        sheet.addElement(rest := table.TableRow(numberrowsrepeated=1_048_000))
        rest.addElement(table.TableCell(numbercolumnsrepeated=16_384))
    return _saved(book)


BOOKS = {"xlsx": xlsx, "xls": xls, "ods": ods}


def edited(data, old, new):
    with zipfile.ZipFile(io.BytesIO(data)) as source:
        parts = {name: source.read(name) for name in source.namelist()}
    assert any(old in part for part in parts.values())
    with zipfile.ZipFile(made := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, part in parts.items():
            archive.writestr(name, part.replace(old, new))
    return made.getvalue()


def _ods_cell(cell):
    value = getattr(cell, "value", cell)
    if value is None:
        return table.TableCell()
    if isinstance(value, datetime.date):
        made = table.TableCell(valuetype="date", datevalue=value.isoformat())
    elif not isinstance(value, str):
        made = table.TableCell(valuetype="float", value=value)
    elif value.startswith("="):
        return table.TableCell(formula=f"of:{value}")
    else:
        made = table.TableCell(valuetype="string", numberrowsspanned=getattr(cell, "rows", 1))
    for line in str(getattr(cell, "shown", value)).split("\n"):
        made.addElement(text.P(text=line))
    return made


def _cells(rows):
    for row, cells in enumerate(rows):
        yield from ((row, column, cell) for column, cell in enumerate(cells) if cell is not None)


def _saved(book):
    book.save(data := io.BytesIO())
    return data.getvalue()
