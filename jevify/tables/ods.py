"""OpenDocument spreadsheets. Each cell carries its text as it was shown, which no reader gives."""

import datetime
import re
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, iterparse

from jevify.tables.sheets import (
    EMPTY,
    Cell,
    CellRows,
    Sheet,
    as_meant,
    check_counts,
    raised,
    xml_blocks,
)
from jevify.tables.source import ERROR_VALUE, UNSAVED
from jevify.tables.unread_pictures import ods_pictures

_OFFICE, _STYLE, _TABLE, _TEXT = (
    f"{{urn:oasis:names:tc:opendocument:xmlns:{name}:1.0}}"
    for name in ("office", "style", "table", "text")
)
_SPACES = {f"{_TEXT}s": " ", f"{_TEXT}tab": "\t", f"{_TEXT}line-break": "\n"}
_CALC_TYPE = "{urn:org:documentfoundation:names:experimental:calc:xmlns:calcext:1.0}value-type"
_LONGEST_GAP = 1000
# As in #N/A, #DIV/0!, #NAME? and Err:502. Each language has names of its own.
_ERROR = re.compile(r"#(N/[AD]|NV|[^\W\d_][\w/]* ?[!?])|(Err|Fehler) ?:\d{3}")
_VALUES: dict[str, Callable[[str], Any]] = {
    f"{_OFFICE}value": float,
    f"{_OFFICE}date-value": datetime.datetime.fromisoformat,
    f"{_OFFICE}boolean-value": lambda text: text.lower() == "true",
}

_Runs = list[tuple[range, list[Cell]]]
_Scripts = dict[str | None, bool]  # the styles of text off the line, and whether it is lowered


def ods_sheets(path: Path, data: bytes, archive: zipfile.ZipFile) -> list[Sheet]:
    rows = cells = 0
    for block in xml_blocks(archive, "content.xml"):
        rows += block.count(b"</table:table-row>")
        cells += block.count(b"<table:table-cell")
        # With no coordinates in them, cells pack far tighter than Excel's.
        check_counts(path, rows, cells, 4 * len(data))
    sheets, hidden_styles = [], set()
    scripts: _Scripts = {}
    runs: _Runs = []
    number, cells = 1, 0
    with archive.open("content.xml") as part:
        for _, node in iterparse(part):
            if node.tag == f"{_TABLE}table-row":
                numbers = range(number, number := number + _count(node, "rows-repeated"))
                if row := _cells(path, node, scripts):
                    cells += len(row) * len(numbers)
                    check_counts(path, numbers[-1], cells)
                    runs.append((numbers, row))
                node.clear()
            elif node.tag == f"{_TABLE}table":
                is_visible = node.get(f"{_TABLE}style-name") not in hidden_styles
                name = node.get(f"{_TABLE}name", "")
                pictures = partial(ods_pictures, data, name)
                sheets.append(Sheet(name, is_visible, partial(_rows, runs), pictures))
                runs, number, cells = [], 1, 0
            elif node.tag == f"{_STYLE}style":
                if node.findall(f"*[@{_TABLE}display='false']"):
                    hidden_styles.add(node.get(f"{_STYLE}name"))
                for place in (one.get(f"{_STYLE}text-position", "0") for one in node):
                    if not place.startswith("0"):
                        scripts[node.get(f"{_STYLE}name")] = place.startswith(("sub", "-"))
    return sheets


def _rows(runs: _Runs) -> CellRows:
    return ((number, cells) for numbers, cells in runs for number in numbers)


def _cells(path: Path, row: Element, scripts: _Scripts) -> list[Cell]:
    """Without the thousands of empty ones that end a row."""
    cells: list[Cell] = []
    end = 0
    for node in row:
        start, end = end, end + _count(node, "columns-repeated")
        if node.tag == f"{_TABLE}table-cell" and (cell := _cell(node, scripts)) is not EMPTY:
            check_counts(path, 0, end)
            cells += [EMPTY] * (start - len(cells)) + [cell] * (end - start)
    return cells


def _cell(node: Element, scripts: _Scripts) -> Cell:
    shown = "\n".join(_text(one, scripts) for one in node.findall(f"{_TEXT}p"))
    shown = shown or node.get(f"{_OFFICE}string-value", "")
    height = _count(node, "rows-spanned")
    is_marked = node.get(_CALC_TYPE) == "error"
    if is_marked or (node.get(f"{_TABLE}formula") and _ERROR.fullmatch(shown)):
        return Cell(shown, ERROR_VALUE, height)
    for name, convert in _VALUES.items():
        if written := node.get(name):
            return Cell(as_meant(convert(written), shown), shown or written, height)
    if node.get(f"{_TABLE}formula") and not len(node):
        return Cell(shown or None, shown or UNSAVED, height)
    return Cell(shown, shown, height) if shown else EMPTY


def _text(node: Element, scripts: _Scripts) -> str:
    if node.tag in _SPACES:
        return _SPACES[node.tag] * min(int(node.get(f"{_TEXT}c", 1)), _LONGEST_GAP)
    text = (node.text or "") + "".join(_text(one, scripts) + (one.tail or "") for one in node)
    style = node.get(f"{_TEXT}style-name")
    return raised(text, is_lowered=scripts[style]) if style in scripts else text


def _count(node: Element, what: str) -> int:
    return int(node.get(f"{_TABLE}number-{what}", 1))
