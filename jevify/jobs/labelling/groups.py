"""The groups that shares are given for: a column's values, or the periods of its dates."""

import re
from array import array
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Self

from jevify.core.display import listed, quoted
from jevify.core.errors import InputError
from jevify.core.flags import flag
from jevify.suites.layouts.columns import Columns, value_at
from jevify.tables.cells import text_of
from jevify.tables.dates import Dates, read_date, without_time
from jevify.tables.source import TableRow, TableSource
from jevify.tables.table import Table

EMPTY = "(empty)"

_PERIODS: dict[str, Callable[[date], str]] = {
    "day": date.isoformat,
    "week": lambda day: "{}-W{:02}".format(*day.isocalendar()),
    "month": lambda day: day.isoformat()[:7],
    "year": lambda day: str(day.year),
}


@dataclass(frozen=True)
class Grouping:
    column: str
    period: str | None

    @classmethod
    def of(cls, given: str, table: Table) -> Self:
        """From `COLUMN` or `COLUMN:PERIOD`. A column's name may itself hold a colon."""
        columns, (name, colon, period) = table.columns, given.rpartition(":")

        def find(name: str) -> str | None:
            return Columns(columns, {}).find_nested(name) or table.sources[0].other_names().get(
                name
            )

        if colon and given not in columns and (column := find(name)):
            if period.lower() not in _PERIODS:
                raise InputError(
                    f"{flag('group', given)}: {quoted(period)} is not a period. "
                    f"Choose from {listed(list(_PERIODS))}."
                )
            return cls(column, period.lower())
        if column := find(given):
            return cls(column, None)
        raise InputError(f"{flag('group', given)} names no column. Choose from {listed(columns)}.")

    def __str__(self) -> str:
        return f"{self.period} ({self.column})" if self.period else self.column


@dataclass
class GroupCells:
    """One file's cells of that column. Each different text is held once."""

    grouping: Grouping
    texts: dict[str, int] = field(default_factory=dict)  # each with its number
    wheres: list[str] = field(default_factory=list)  # where each is first found
    numbers: "array[int]" = field(default_factory=lambda: array("I"))  # of each row's

    def add(self, source: TableSource, row: TableRow) -> None:
        column, period = self.grouping.column, self.grouping.period
        # A workbook shows a date in its own format, and stores the day itself.
        if period and isinstance(stored := value_at(row.values, column), date):
            text = stored.isoformat()
        else:
            text = text_of(value_at(row.shown, column)).strip()
        number = self.texts.setdefault(without_time(text) if period else text, len(self.texts))
        if number == len(self.wheres):
            self.wheres.append(source.where(row.number))
        self.numbers.append(number)

    def names(self, used: Collection[int]) -> dict[int, str]:
        """The group of each of these texts, by its number."""
        texts = {number: text for text, number in self.texts.items() if number in used and text}
        if period := self.grouping.period:
            texts = self._periods(texts, period)
        return {number: texts.get(number, EMPTY) for number in used}

    def _periods(self, texts: dict[int, str], period: str) -> dict[int, str]:
        def cell(number: int) -> str:
            return f"{self.wheres[number]}: {quoted(texts[number])}"

        dates, name = {number: read_date(text) for number, text in texts.items()}, _PERIODS[period]
        advice = f"Write the dates in {quoted(self.grouping.column)} with the year first, as in"
        for number, (day_first, month_first, has_day) in dates.items():
            if not (day_first or month_first) or not (has_day or period in ("month", "year")):
                raise InputError(f"{cell(number)} is not a complete date. {advice} 2026-03-31.")
        # Each order that fits every row, with the groups that it gives.
        fitting = [
            {number: name(day) for number, day in days.items() if day}
            for days in ({n: one[:2][order] for n, one in dates.items()} for order in (0, 1))
            if all(days.values())
        ]
        if not fitting:
            day_first_at, month_first_at = (_first_without(dates, order) for order in (1, 0))
            raise InputError(
                f"{cell(day_first_at)} has the day first, and {cell(month_first_at)} has the month "
                f"first. {advice} 2026-03-31."
            )
        for number in dates:
            if fitting[0][number] != fitting[-1][number]:
                either = " or ".join(map(str, dates[number][:2]))
                raise InputError(
                    f"{cell(number)} could be day-first or month-first, and no other row shows "
                    f"which. {advice} {either}."
                )
        return fitting[0]


def group_rows(files: Iterable[GroupCells], askable: Sequence[int]) -> dict[str, list[int]]:
    """The places of each group's rows. The groups are sorted, with 9 before 10."""
    groups: dict[str, list[int]] = {}
    start = 0
    for file in files:
        end = start + len(file.numbers)
        places = askable[bisect_left(askable, start) : bisect_left(askable, end)]
        names = file.names({file.numbers[place - start] for place in places})
        for place in places:
            groups.setdefault(names[file.numbers[place - start]], []).append(place)
        start = end
    return {name: groups[name] for name in sorted(groups, key=_natural_order)}


def _first_without(dates: dict[int, Dates], order: int) -> int:
    return next(number for number, meant in dates.items() if not meant[order])


def _natural_order(name: str) -> tuple[bool, str]:
    return name == EMPTY, re.sub(r"\d+", lambda digits: digits[0].zfill(20), name.casefold())
