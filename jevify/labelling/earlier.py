"""The answers that an earlier run left in a table, which `in_place` writes again."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from math import isclose

from jevify.core.errors import InputError
from jevify.labelling.answers import ALWAYS_ADDED, NOT_ASKED, SOMETIMES_ADDED, NewColumn
from jevify.labelling.table import Table
from jevify.suites.layouts.cells import text_of
from jevify.suites.records import UNSAVED, TableRow, listed


def earlier_columns(table: Table, ids: Iterable[str]) -> list[str]:
    """The columns of those of these questions that the table has answers to."""
    has = set(table.columns)
    answered = (id for id in ids if has >= {id + end for end in ALWAYS_ADDED})
    names = (id + end for id in answered for end in (*ALWAYS_ADDED, *SOMETIMES_ADDED))
    return [name for name in names if name in has]


def columns_to_rewrite(table: Table, ids: Sequence[str], shown: Sequence[str]) -> list[str]:
    if not earlier_columns(table, table.columns):
        raise InputError(
            f"{table.name} holds no answers, and `in_place` is for a table that `label` wrote. "
            "Give `out` the first time."
        )
    columns = earlier_columns(table, ids)
    if both := [name for name in columns if name in shown]:
        raise InputError(f"{listed(both)} is shown to the model, so it cannot hold the answers.")
    return columns


def check_none_stale(rewritten: Sequence[str], added: Sequence[str]) -> None:
    if stale := [name for name in rewritten if name not in added]:
        raise InputError(
            f"This run does not write {listed(stale)}, which would no longer fit the answers. "
            "Ask as the earlier run did, or give that column another name."
        )


def count_replaced(table: Table, added: Sequence[NewColumn]) -> int:
    """A cell may hold a person's correction or note, or another model's answer."""
    return sum(
        _is_lost(row, name, value(place))
        for place, (_, row) in enumerate(table.rows())
        for name, _, value in added
    )


def _is_lost(row: TableRow, name: str, new: object) -> bool:
    if (cell := row.shown.get(name)) is UNSAVED:
        return True
    if not (old := text_of(cell).strip()) or old.startswith(NOT_ASKED):
        return False
    if isinstance(new, float):
        # A spreadsheet saves fewer digits, and some save a decimal comma.
        with suppress(ValueError):
            return not isclose(float(str(row.values[name]).replace(",", ".")), new, abs_tol=1e-6)
    return new is None or old.casefold() != str(new).strip().casefold()
