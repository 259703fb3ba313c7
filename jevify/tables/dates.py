"""Dates as people write them in a table. Day or month first is decided for a whole column."""

import re
from contextlib import suppress
from datetime import date
from typing import NamedTuple

_MONTHS = "january february march april may june july august september october november december"
_TIME = re.compile(r"(?:T|,?\s+(?:at\s+)?)\d{1,2}:\d\d.*")
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s+")
_YEAR_FIRST = re.compile(r"(\d{4})(?:[-/.](\d\d?)(?:[-/.](\d\d?))?|(\d\d)(\d\d))")
_YEAR_LAST = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d)")
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"
_MONTH, _YEAR = r"(?P<month>[a-z]{3,9})\.?", r",?[ -](?P<year>\d{4}|\d\d)"
_NAMED = (re.compile(f"{_DAY}[ -]{_MONTH}{_YEAR}"), re.compile(f"{_MONTH} {_DAY}{_YEAR}"))


class Dates(NamedTuple):
    """What a text means in either order, or None where that gives no date."""

    day_first: date | None
    month_first: date | None
    has_day: bool = True


def without_time(text: str) -> str:
    """The day stays the one that is written, whatever the time zone."""
    return _TIME.sub("", text, count=1)


def read_date(text: str) -> Dates:
    text = _WEEKDAY.sub("", without_time(text).strip().lower())
    if found := _YEAR_FIRST.fullmatch(text):
        day = found[3] or found[5]
        meant = _date(found[1], int(found[2] or found[4]), day or "1")
        return Dates(meant, meant, bool(day))
    if found := _YEAR_LAST.fullmatch(text):
        first, mark, second, year = found.groups()
        # Nobody who writes the month first puts dots between the numbers.
        month_first = None if mark == "." else _date(year, int(first), second)
        return Dates(_date(year, int(second), first), month_first)
    for found in filter(None, (pattern.fullmatch(text) for pattern in _NAMED)):
        for month, name in enumerate(_MONTHS.split(), 1):
            if name.startswith(found["month"]):
                meant = _date(found["year"], month, found["day"])
                return Dates(meant, meant)
    return Dates(None, None)


def _date(year: str, month: int, day: str) -> date | None:
    number = int(year)
    if len(year) == 2:  # as POSIX has it
        number += 2000 if number < 69 else 1900
    with suppress(ValueError):
        return date(number, month, int(day))
    return None
