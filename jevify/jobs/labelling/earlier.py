"""The answers that an earlier run left in a table, which `in_place` writes again."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from math import isclose
from pathlib import Path

from jevify.core.errors import InputError
from jevify.jobs.labelling.answers import ALWAYS_ADDED, NOT_ASKED, SOMETIMES_ADDED, NewColumn
from jevify.tables.cells import text_of
from jevify.tables.source import UNSAVED, TableRow, listed, quoted
from jevify.tables.table import Table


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


def replaced_cells(table: Table, added: Sequence[NewColumn]) -> Iterator[str]:
    """Each is named. It may hold a person's correction or note, or another model's answer."""
    return (
        f"{quoted(name)} in {source.where(row.number)}"
        for place, (source, row) in enumerate(table.rows())
        for name, _, value in added
        if _is_lost(row, name, value(place))
    )


def in_place_warnings(table: Table, ids: Sequence[str], store: Path) -> Iterator[str]:
    """What a user who expects only the new rows to be asked should hear first."""
    if not earlier_columns(table, ids):
        yield (
            f"{table.name} has no answers named {listed(ids)}, so every row gets new columns. To "
            "go on with an earlier question, give its `name`."
        )
    elif not store.exists():
        yield (
            f"There is no {store}, so every row is asked again. If the table was renamed or moved, "
            "give the .answers.sqlite file of its old name as `store`."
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
