"""What the kinds of workbook share: sheets of cells, how a cell is shown, and the limits.

A date in the computer's default style is shown as 2026-05-03. Superscripts and subscripts are kept,
as in 10³, H₂O or 2^(n+1). Past 500,000 cells, a sheet may have one cell for each byte of its file,
or four in ods.
"""

import datetime
import re
import zipfile
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from jevify.core.errors import InputError
from jevify.core.files import MIB
from jevify.tables.source import MAX_ITEMS

MAX_UNZIPPED_BYTES = 256 * MIB
MAX_CELLS = 20_000_000
# Spreadsheet programs spend several bytes on a cell, zipped. Below this many, nobody minds.
MAX_DENSE_CELLS = 500_000

# General, text, and the dates that each computer shows in its own way.
_NO_STYLE = ("General", "@", "", "mm-dd-yy", "m/d/yy", "m/d/yy h:mm")
_LITERAL = re.compile(r'"[^"]*"|\\.|\[[^]]*\]')
_PADDED_STYLE = re.compile(r"[^.,%E/]*00[^.,%E/]*")
_CODE = re.compile(r"\D*0\d[\d -]*|[(+]*\d[\d ()]*(-\d+)+")
_SCRIPTED, _RAISED, _LOWERED = "0123456789+-−=()", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁼⁽⁾", "₀₁₂₃₄₅₆₇₈₉₊₋₋₌₍₎"
_ORDINALS = ("st", "nd", "rd", "th")


class Cell(NamedTuple):
    """One cell of a workbook, as it is stored and as it is shown."""

    value: Any = None
    shown: str = ""
    height: int = 1  # in rows, where it is merged with those below


EMPTY = Cell()

CellRows = Iterable[tuple[int, list[Cell]]]


@dataclass(frozen=True)
class SheetPicture:
    """A picture over a sheet's cells, or in one."""

    shares: Mapping[int, float]  # how much of it lies over each row. A merged cell is one row.
    column: int  # from 0
    read: Callable[[], bytes] | None = None
    why_unread: str = ""
    height: int = 1  # of the merged cell in which it starts
    starts_at_top: bool = True  # of its first row
    is_in_cell: bool = False

    @property
    def top(self) -> int:
        return min(self.shares)


@dataclass(frozen=True)
class Sheet:
    """One sheet of a workbook, in any format."""

    name: str
    is_visible: bool
    rows: Callable[[], CellRows]
    pictures: Callable[[], Iterable[SheetPicture]]
    totals: Collection[int] = ()  # the rows that its tables declare as their totals


def as_meant(value: Any, shown: str, style: str = "") -> Any:
    """The value that another format gets. A workbook has only floats, and no date without a time.

    A number whose style makes it a code, such as the postcode 00123, is that text.
    """
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**63:
        value = int(value)
    if shown in ("TRUE", "FALSE") and value in (0, 1):  # LibreOffice may save a flag as a number.
        return bool(value)
    if type(value) is int and style != "General":
        is_code = _PADDED_STYLE.fullmatch(_LITERAL.sub("", style)) or _CODE.fullmatch(shown)
        return shown if is_code else value
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        shows_time = "h" in _LITERAL.sub("", style).lower() if style else ":" in shown
        return value if shows_time else value.date()
    return shown if isinstance(value, datetime.timedelta) else value


def raised(text: str, *, is_lowered: bool = False) -> str:
    """A superscript or a subscript as plain text, so that 10³ does not become 103."""
    word = text.strip()
    if word in _ORDINALS or not any(map(str.isalnum, word)):
        return text
    if set(word) <= set(_SCRIPTED):
        return text.translate(str.maketrans(_SCRIPTED, _LOWERED if is_lowered else _RAISED))
    mark = "_" if is_lowered else "^"
    return text.replace(word, f"{mark}{word}" if len(word) == 1 else f"{mark}({word})")


def as_shown(value: Any, style: str) -> str:
    """A value under one of Excel's number formats."""
    from xlfmt import format_value

    if isinstance(value, str | bool):
        return str(value).replace("\r\n", "\n")
    if isinstance(value, datetime.timedelta):
        value /= datetime.timedelta(days=1)
    # A format may also hide its value.
    if style not in _NO_STYLE and (text := str(format_value(value, style)).strip()):
        return text
    if isinstance(value, int | float):
        return f"{value:.15g}"
    return str(value).removesuffix(" 00:00:00")


def xml_blocks(archive: zipfile.ZipFile, name: str) -> Iterator[bytes]:
    """A part's XML, for a search that is far quicker than parsing it. No tag is cut in two."""
    rest = b""
    with archive.open(name) as part:
        while block := part.read(MIB):
            whole, end, rest = (rest[-MIB:] + block).rpartition(b">")
            yield whole + end


def check_counts(path: object, rows: int, cells: int, most_cells: int = MAX_CELLS) -> None:
    if rows > MAX_ITEMS + 1 or cells > MAX_CELLS:
        raise InputError(
            f"{path} is over the limit of {MAX_ITEMS:,} rows or {MAX_CELLS:,} cells in a sheet. "
            "Split it, or save it as CSV."
        )
    if cells > max(MAX_DENSE_CELLS, most_cells):
        raise InputError(
            f"{path} unpacks to {cells:,} cells or more, which is over the limit for a file "
            "of its size. Save it as CSV."
        )
