"""The answers that an earlier run left in a table, which `in_place` writes again."""

from collections.abc import Iterable, Sequence

from jevify.core.errors import InputError
from jevify.labelling.answers import ALWAYS_ADDED, SOMETIMES_ADDED, NewColumn
from jevify.labelling.table import Table
from jevify.suites.layouts.cells import text_of
from jevify.suites.records import listed


def earlier_columns(table: Table, ids: Iterable[str] | None = None) -> list[str]:
    """Those of these questions, or else of any."""
    has = set(table.columns)
    answered = (id for id in ids or table.columns if has >= {id + end for end in ALWAYS_ADDED})
    names = (id + end for id in answered for end in (*ALWAYS_ADDED, *SOMETIMES_ADDED))
    return [name for name in names if name in has]


def columns_to_rewrite(table: Table, ids: Sequence[str], shown: Sequence[str]) -> list[str]:
    if not earlier_columns(table):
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
            "Ask as the earlier run did, or delete what is named here from the table."
        )


def count_replaced(table: Table, answers: Sequence[NewColumn]) -> int:
    """A cell may hold a person's correction, or another model's answer."""
    return sum(
        text_of(row.shown.get(name)).strip() not in ("", (value(place) or "").strip())
        for place, (_, row) in enumerate(table.rows())
        for name, _, value in answers
    )
