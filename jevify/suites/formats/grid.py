"""Rows of cells, from text or a spreadsheet: finding the header, and naming the cells."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from string import ascii_uppercase

from jevify.core.errors import InputError
from jevify.suites.names import is_known, option_columns
from jevify.suites.records import Record, Source, quoted
from jevify.suites.settings import Settings

ROWS_SEARCHED = 40

Row = tuple[int, list[str]]


@dataclass(frozen=True)
class Header:
    """`evidence` counts the names recognised. Rows before `first_row` are not items."""

    names: list[str]
    first_row: int
    evidence: int
    is_implied: bool = False


def tidy(rows: Iterable[Row]) -> Iterator[Row]:
    """The rows that hold anything, without padding around or after their cells."""
    for number, cells in rows:
        cells = [cell.strip() for cell in cells]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield number, cells


def find_header(rows: Iterable[Row], settings: Settings) -> Header | None:
    """The header among the first tidy rows, below any title."""
    head = list(islice(rows, ROWS_SEARCHED))
    if not head:
        return None
    widths = sorted(_filled(cells) for _, cells in head)
    usual_width = widths[len(widths) // 2]
    headers = []
    for place, (number, cells) in enumerate(head):
        known = sum(map(settings.knows, cells))
        if not settings.knows(cells[0]) and _only_titles(head[:place]) and _is_mmlu(head[place:]):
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


def _only_titles(rows: list[Row]) -> bool:
    return all(_filled(cells) <= 2 for _, cells in rows)


def _is_title(cells: list[str], known: int, below: list[Row]) -> bool:
    """Whether a row with unknown words is as wide as the table only by chance."""
    return known < _filled(cells) <= 2 and any(
        len(row) > 1 and all(map(is_known, filter(None, row))) for _, row in below[:5]
    )


def _is_mmlu(rows: list[Row]) -> bool:
    """Whether the first row and most others are a question, its options and a letter."""
    fits = [
        4 <= len(cells) <= 28 and cells[-1].upper() in list(ascii_uppercase[: len(cells) - 2])
        for _, cells in rows
    ]
    return fits[0] and sum(fits) > len(fits) / 2


def _mmlu_names(rows: list[Row]) -> list[str]:
    is_numbered = all(cells[0].isdecimal() for _, cells in rows)
    first = ["id", "question"] if is_numbered else ["question"]
    return [*first, *ascii_uppercase[: len(rows[0][1]) - len(first) - 1], "answer"]


def grid_source(
    path: Path, format: str, unit: str, rows: Callable[[], Iterable[Row]], header: Header
) -> Source:
    names = _distinct(header.names, f"{path}, {unit} {header.first_row - 1}")

    def records() -> Iterator[Record]:
        for number, cells in rows():
            # Files that were joined repeat their header.
            if number < header.first_row or (cells == header.names and len(cells) > 1):
                continue
            if len(cells) > len(names) or (header.is_implied and len(cells) < len(names)):
                raise InputError(
                    f"{path}, {unit} {number}: {len(cells)} cells, ending in {quoted(cells[-1])}, "
                    f"but the table has {len(names)} columns. Give every column a name and every "
                    "row its cells, with quotes around text that holds the separator."
                )
            yield number, dict(zip(names, cells, strict=False))

    format += " with no header" if header.is_implied else ""
    return Source(path, format, records, unit, [name for name in names if name])


def _distinct(names: list[str], where: str) -> list[str]:
    seen: dict[str, int] = {}
    distinct = []
    for name in names:
        seen[name] = seen.get(name, 0) + 1
        if seen[name] > 1 and (is_known(name) or name in option_columns(seen)):
            raise InputError(f"{where}: two columns are named {quoted(name)}. Rename one.")
        distinct.append(f"{name} ({seen[name]})" if name and seen[name] > 1 else name)
    return distinct
