"""Rows that cannot be asked as they are: refused or, if the user says so, skipped and listed."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

from jevify.core.display import counted
from jevify.suites.items import how_to_skip
from jevify.suites.parsed_rows import ParsedRow
from jevify.suites.settings import SuiteSettings
from jevify.tables.source import TableSource

SKIPPED = "a fault for which it is skipped"
MESSAGES_SHOWN, _NUMBERS_SHOWN = 20, 1000


def expect_bad_rows(source: TableSource, settings: SuiteSettings) -> TableSource:
    source.bad_rows.are_skipped, source.bad_rows.advice = settings.skips_bad_rows, how_to_skip()
    return source


def stand_ins(line: int, settings: SuiteSettings) -> list[ParsedRow]:
    """For a row that gave no items. They are counted, and the later rows keep their ids."""
    return [ParsedRow(line, starts_row=not at, fault=SKIPPED) for at in range(len(settings.ids))]


def by_record(rows: Sequence[ParsedRow]) -> Iterator[Sequence[ParsedRow]]:
    """A record gives a parsed row for each of its questions."""
    starts = [at for at, row in enumerate(rows) if row.starts_row]
    return (rows[start:end] for start, end in pairwise([*starts, len(rows)]))


def list_skipped(source: TableSource, what: str = "row") -> None:
    if not (found := sorted(source.bad_rows.found)):
        return
    for _, message in found[:MESSAGES_SHOWN]:
        source.warn(f"Skipped: {message}")
    places = places_of(source, (number for number, _ in found), _NUMBERS_SHOWN)
    source.omit(f"skipped {counted(len(found), f'bad {what}')} ({places}).")


def places_of(source: TableSource, numbers: Iterable[int], most: int) -> str:
    """Such as `line 3, 8 and 5 more`."""
    distinct = list(dict.fromkeys(numbers))
    places = f"{source.unit} {', '.join(map(str, distinct[:most]))}"
    return f"{places} and {len(distinct) - most:,} more" if len(distinct) > most else places
