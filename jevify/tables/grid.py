"""Rows of cells, from text or a spreadsheet: finding the header, and naming the cells."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import chain, islice, repeat, takewhile
from pathlib import Path
from string import ascii_uppercase
from typing import Any, NamedTuple

from jevify.core.display import counted, listed, quoted
from jevify.core.errors import InputError
from jevify.tables.names import is_known, option_columns, unnamed
from jevify.tables.not_rows import may_be_totals, repeats_header, subheader_rows, totals_among
from jevify.tables.source import SaveFormat, TableRow, TableSource, Valueless

ROWS_SEARCHED = 40

Knows = Callable[[str], bool]
"""Whether a cell with this text is a column's name, and so a sign of the header."""

_Head = list[tuple[int, list[str]]]


class Line(NamedTuple):
    """One line of a grid, as it is shown and as it is stored."""

    number: int
    cells: list[str]  # as they are shown
    values: Sequence[Any]


@dataclass(frozen=True)
class Header:
    """`evidence` counts the names recognised. Rows before `first_row` are not items."""

    names: list[str]
    first_row: int
    evidence: int
    is_implied: bool = False
    subheaders: Sequence[Line] = ()  # further rows of the header, as surveys export them


def tidy(lines: Iterable[Line], *, keep_blanks: bool = False) -> Iterator[Line]:
    """The lines that hold anything, without padding around or after their cells."""
    for number, cells, values in lines:
        cells = [cell and cell.strip() for cell in cells]
        while cells and not cells[-1] and not isinstance(cells[-1], Valueless):
            cells.pop()
        if cells or keep_blanks:
            yield Line(number, cells, values)


def find_header(lines: Iterable[Line], knows: Knows) -> Header | None:
    """The header among the first tidy lines, below any title."""
    first_lines = list(islice(lines, ROWS_SEARCHED))
    head = [(number, cells) for number, cells, _ in first_lines]
    if not head:
        return None
    widths = sorted(_filled(cells) for _, cells in head)
    usual_width = widths[len(widths) // 2]
    headers = []
    for place, (number, cells) in enumerate(head):
        known = sum(map(knows, cells))
        if count := subheader_rows(cells, [row for _, row in head[place + 1 : place + 3]]):
            below = first_lines[place + 1 : place + 1 + count]
            names = cells + [""] * (len(below[0].cells) - len(cells))
            return Header(names, number + 1, known + 2, subheaders=below)
        if not knows(cells[0]) and _only_titles(head[:place]) and _is_mmlu(head[place:]):
            names = _mmlu_names(head[place:])
            # As weak as evidence for a table gets: a written header outweighs it.
            return Header(names, number, evidence=2, is_implied=True)
        header = Header(cells, number + 1, known + len(option_columns(cells)))
        if _filled(cells) >= usual_width and not _is_title(cells, known, head[place + 1 :]):
            headers.append(header)
            break
        if header.evidence > 1:
            headers.append(header)
    return max(headers, key=lambda header: header.evidence, default=None)


def _filled(cells: list[str]) -> int:
    return len(cells) - cells.count("")


def _only_titles(rows: _Head) -> bool:
    return all(_filled(cells) <= 2 for _, cells in rows)


def _is_title(cells: list[str], known: int, below: _Head) -> bool:
    """Whether a row with unknown words is as wide as the table only by chance."""
    return known < _filled(cells) <= 2 and any(
        len(row) > 1 and all(map(is_known, filter(None, row))) for _, row in below[:5]
    )


def _is_mmlu(rows: _Head) -> bool:
    """Whether the first row and most others are a question, its options and a letter."""
    fits = [
        4 <= len(cells) <= 28 and cells[-1].upper() in list(ascii_uppercase[: len(cells) - 2])
        for _, cells in rows
    ]
    return fits[0] and sum(fits) > len(fits) / 2


def _mmlu_names(rows: _Head) -> list[str]:
    is_numbered = all(cells[0].isdecimal() for _, cells in rows)
    first = ["id", "question"] if is_numbered else ["question"]
    return [*first, *ascii_uppercase[: len(rows[0][1]) - len(first) - 1], "answer"]


def grid_source(
    path: Path,
    format: str,
    unit: str,
    lines: Callable[[], Iterable[Line]],
    every_line: Callable[[], Iterable[Line]],
    header: Header,
    saved: SaveFormat,
    totals: Collection[int] = (),
) -> TableSource:
    """`totals` are the rows that the file itself declares to be such."""
    names = distinct(header.names, f"{path}, {unit} {header.first_row - 1}")
    folded = [name.casefold() for name in header.names]
    blank = "" if saved.separator else None
    start = header.subheaders[-1].number + 1 if header.subheaders else header.first_row
    subheaders = [line.cells for line in header.subheaders]

    found_totals = cache(
        lambda: totals_among((one for one in lines() if one.number >= start), names)
    )

    def is_no_row(number: int, cells: list[str]) -> bool:
        if number in totals or (may_be_totals(cells, names) and number in found_totals()):
            source.omit(f"{unit} {number} holds totals, and was not read as a row.")
            return True
        return repeats_header(cells, folded) or cells in subheaders

    def rows(*, keep_all: bool = False) -> Iterator[TableRow]:
        for number, cells, values in every_line() if keep_all else lines():
            cells = [] if number < start or is_no_row(number, cells) else cells
            if number < start or not (cells or keep_all):
                continue
            while len(cells) > len(names) and not cells[-1]:
                cells.pop()
            if len(cells) > len(names) or (header.is_implied and 0 < len(cells) < len(names)):
                source.bad_rows.add(number, _uneven(source.where(number), cells, len(names)))
                continue
            stored = dict(zip(names, chain(values, repeat(blank)), strict=False))
            yield TableRow(number, stored, dict(zip(names, cells, strict=False)))

    def written_top() -> list[Sequence[Any]]:
        before = takewhile(lambda line: line.number < header.first_row, every_line())
        titles = [line.values for line in before]
        return [*titles, names] if header.is_implied else titles

    top = header.first_row
    if header.is_implied:
        format += " with no header"
    else:
        top -= 1
        saved = replace(saved, header=tuple(header.names), header_row=top)
    every_row = partial(rows, keep_all=True)
    source = TableSource(
        path,
        format,
        rows,
        unit,
        names,
        saved,
        every_row=every_row,
        top=written_top,
        subheaders=subheaders,
    )
    _tell_what_is_above(source, takewhile(lambda line: line.number < top, lines()))
    return source


def _tell_what_is_above(source: TableSource, above: Iterable[Line]) -> None:
    if more := len(source.subheaders):
        source.warn(
            f"{source.path}: the header has {more + 1} rows, and the items begin below them."
        )
    if titles := [cell for line in above for cell in line.cells if cell]:
        source.omit(f"the text above the table was not read: {listed(titles, 3)}.")


def _uneven(where: str, cells: list[str], columns: int) -> InputError:
    return InputError(
        f"{where}: this row has {counted(len(cells), 'cell')}, ending in {quoted(cells[-1])}, but "
        f"the table has {counted(columns, 'column')}. Put quotes around any text that holds the "
        "separator, and check that no cell or column name is missing."
    )


def distinct(names: list[str], where: str) -> list[str]:
    """A repeated name gets a number, as in `notes (2)`, unless the name gives its column a part."""
    renamed: dict[str, None] = {}
    written, last_number = set(names), dict[str, int]()
    for place, name in enumerate(names, 1):
        own = name = name or unnamed(place)
        if name in renamed and (is_known(name) or name in option_columns(renamed)):
            raise InputError(f"{where}: two columns are named {quoted(name)}. Rename one.")
        while own in renamed or (own != name and own in written):
            last_number[name] = last_number.get(name, 1) + 1
            own = f"{name} ({last_number[name]})"
        renamed[own] = None
    return list(renamed)
