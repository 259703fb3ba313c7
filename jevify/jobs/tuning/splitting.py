"""Labelled rows, parted into those that choose and those that only judge."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from jevify.core.errors import InputError
from jevify.core.flags import flag
from jevify.jobs.tuning.threshold import fewest_rows
from jevify.suites import Item

FEWEST_TO_FIT = 75
FEWEST_TO_JUDGE = 25

# A few numbers are fitted. Beyond this, rows do more good in judging.
_MOST_TO_FIT = 600


class Case(NamedTuple):
    """A labelled row. Rows of one `unit` are not independent, so they are never parted."""

    item: Item
    gold: int
    unit: int


class Split(NamedTuple):
    """The rows to fit on, and those that are held out."""

    fitting: list[Case]
    held_out: list[Case]


def split(items: Sequence[Item], max_error: float | None) -> Split:
    """Both parts come in a fixed random order, so the first rows of either are a fair sample."""
    labelled = [(item, item.gold) for item in items if item.gold is not None]
    to_judge = max(FEWEST_TO_JUDGE, fewest_rows(max_error) if max_error else 0)
    needed = FEWEST_TO_FIT + to_judge
    units = _units(labelled, lambda item: item.subject)
    if len(units) < needed:
        # Many questions about a few states: the question is what varies from row to row.
        units = _units(labelled, _whole_row)
    if len(units) < needed:
        raise InputError(_too_few(needed, len(labelled), len(units), max_error))
    held = max(to_judge, len(units) // (2 if max_error else 4))
    cut = min(_MOST_TO_FIT, max(FEWEST_TO_FIT, len(units) - held))
    cases = [Case(*row, number) for number, unit in enumerate(units) for row in unit]
    return Split([c for c in cases if c.unit < cut], [c for c in cases if c.unit >= cut])


def one_of_each_unit(cases: Iterable[Case]) -> list[Case]:
    return list({case.unit: case for case in cases}.values())


def _units(
    labelled: Sequence[tuple[Item, int]], key: Callable[[Item], object]
) -> list[list[tuple[Item, int]]]:
    units: dict[object, list[tuple[Item, int]]] = {}
    for item, gold in sorted(labelled, key=lambda row: _hash(row[0].id)):
        units.setdefault(key(item), []).append((item, gold))
    # Drawn again, or large units would crowd to the front.
    return sorted(units.values(), key=lambda unit: _hash(f"unit {unit[0][0].id}"))


def _whole_row(item: Item) -> object:
    return item.subject, item.question


def _hash(text: str) -> bytes:
    return hashlib.sha256(text.encode(errors="replace")).digest()


def _too_few(needed: int, labelled: int, distinct: int, max_error: float | None) -> str:
    purpose = f"Tuning with {flag('max_error', max_error)}" if max_error else "Tuning"
    repeats = f", of which {distinct} differ" if distinct < labelled else ""
    return (
        f"{purpose} needs at least {needed} labelled rows, and there are {labelled}{repeats}. "
        f"Label {needed - distinct} more, or better, "
        f"{max(200, 4 * (needed - FEWEST_TO_FIT))} in all."
    )
