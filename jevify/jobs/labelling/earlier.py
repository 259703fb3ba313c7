"""The answers that an earlier run left in a table, and what becomes of them."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from jevify.core.display import counted, listed, quoted
from jevify.core.errors import InputError
from jevify.core.files import Warn
from jevify.core.flags import flag
from jevify.core.writing import keep_copy, last_written
from jevify.jobs.labelling.columns import ALWAYS_ADDED, SOMETIMES_ADDED
from jevify.suites.layouts.columns import value_at
from jevify.tables.cells import text_of
from jevify.tables.content import Content
from jevify.tables.grid import Knows
from jevify.tables.opening import open_table
from jevify.tables.source import Fields, NewColumn
from jevify.tables.table import Table
from jevify.tables.workbook import read_sheets
from jevify.tables.writing import Output

RowAnswers = dict[int, list[str]]


def earlier_columns(table: Table, ids: Iterable[str]) -> list[str]:
    """The columns of those of these questions that the table has answers to."""
    has = set(table.columns)
    answered = (id for id in ids if has >= {id + end for end in ALWAYS_ADDED})
    names = (id + end for id in answered for end in (*ALWAYS_ADDED, *SOMETIMES_ADDED))
    return [name for name in names if name in has]


def columns_to_rewrite(table: Table, ids: Sequence[str], shown: Sequence[str]) -> list[str]:
    if not earlier_columns(table, table.columns):
        raise InputError(
            f"{table.name} holds no answers, and {flag('in_place')} is for a table that `label` "
            f"wrote. Give {flag('out')} the first time."
        )
    columns = earlier_columns(table, ids)
    if both := [name for name in columns if name in shown]:
        raise InputError(
            f"{listed(both)} is shown to the model, so it cannot hold the answers. "
            f"Show other columns with {flag('columns')}, or rename the question."
        )
    return columns


def check_none_stale(rewritten: Sequence[str], added: Sequence[str]) -> None:
    if stale := [name for name in rewritten if name not in added]:
        raise InputError(
            f"An earlier run wrote {listed(stale)}, which this run would leave out of date. Use "
            "the same settings as that run, or rename or delete the column."
        )


def in_place_warnings(table: Table, ids: Sequence[str], store: Path) -> Iterator[str]:
    """What a user who expects only the new rows to be asked should hear first."""
    if not earlier_columns(table, ids):
        yield (
            f"{table.name} has no answers named {listed(ids)}, so every row gets new columns. To "
            f"go on with an earlier question, give its {flag('name')}."
        )
    elif not store.exists():
        yield (
            f"There is no {store}, so every row is asked again. If the table was renamed or moved, "
            f"give the .answers.sqlite file of its old name as {flag('store')}."
        )


@dataclass(frozen=True)
class AnswerComparison:
    """Counts the answers that a new output changes. Rows are matched by what the model saw."""

    ids: Sequence[str]
    shown: Sequence[str]
    knows: Knows
    digest: str  # of all that decides a row's answer: where it is the same, none can change

    def answers_in(self, table: Table) -> RowAnswers:
        return dict(self._rows(table)) if earlier_columns(table, self.ids) else {}

    def warnings(self, before: RowAnswers, table: Table, name: object) -> Iterator[str]:
        held = changed = 0
        for row, answers in self._rows(table):
            for old, new in zip(before.get(row, ()), answers, strict=False):
                held += bool(old)
                changed += bool(old) and old != new
        if changed:
            yield f"This run changed {changed:,} of the {counted(held, 'answer')} that {name} held."

    def _rows(self, table: Table) -> Iterator[tuple[int, list[str]]]:
        for _, row in table.rows():
            yield _row_key(row.shown, self.shown), [text_of(row.shown.get(id)) for id in self.ids]


def write_over_earlier(
    output: Output,
    added: Sequence[NewColumn],
    comparison: AnswerComparison,
    known: Collection[str],
    warn: Warn,
) -> None:
    """Another sheet's answers are kept, and the answers that change are counted."""
    path, table, notes = output.path, output.table, last_written(output.path).notes
    sheet = table.sources[0].saved.sheet
    encoding = table.sources[0].saved.encoding if table.in_place else None
    reopen = partial(
        open_table, path, sheet if output.keeps_sheets else None, comparison.knows, encoding
    )
    before: RowAnswers = {}
    if path.is_file() and (table.in_place or notes.get("asked") != comparison.digest):
        with suppress(InputError):
            before = comparison.answers_in(reopen())
    others = []
    if path.is_file() and output.keeps_sheets and not table.in_place:
        others = list(_answers_on_other_sheets(table, path, comparison.knows))
    carried = {other.sources[0].saved.sheet for other, _ in others if output.extends_its_input}
    if path.is_file() and notes.get("sheet", "") not in ("", sheet, *carried):
        warn(
            f"{path} held the answers for the sheet {quoted(notes['sheet'])}. "
            f"The file as it was is kept as {keep_copy(path)}."
        )
    noted = {"asked": comparison.digest, "sheet": sheet or ""}
    output.write(added, warn, notes=noted, known=known, other_sheets=others)
    if before:
        for warning in comparison.warnings(before, reopen(), path):
            warn(warning)


def _answers_on_other_sheets(
    table: Table, out: Path, knows: Knows
) -> Iterator[tuple[Table, list[NewColumn]]]:
    """Each of the input's other sheets that the output has answers for, with those columns."""
    source = table.sources[0]
    for name in (one.name for one in read_sheets(Content(source.path))[1]):
        if name == source.saved.sheet:
            continue
        with suppress(InputError):
            old = open_table(out, name, knows)
            if not (columns := earlier_columns(old, old.columns)):
                continue
            own = open_table(source.path, name, knows)
            cells = {_row_key(row.shown, own.columns): row.values for _, row in old.rows()}
            rows = [cells.get(_row_key(row.shown, own.columns), {}) for _, row in own.rows()]
            missing = (column for column in columns if column not in own.columns)
            yield own, [NewColumn(one, object, partial(_cell, rows, one)) for one in missing]


def _cell(rows: Sequence[Fields], column: str, place: int) -> Any:
    return rows[place].get(column)


def _row_key(cells: Fields, columns: Sequence[str]) -> int:
    values = (value_at(cells, name) for name in columns)
    return hash(tuple(str(value or "") for value in values))
