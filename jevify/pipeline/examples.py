"""Solved rows, read like the table itself, and which of them each row is shown."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from jevify.core.errors import InputError
from jevify.core.progress import Progress
from jevify.core.questions import Question
from jevify.jobs.evaluation.own_examples import example_settings, with_examples
from jevify.jobs.labelling.gold import GoldReader, gold_columns, gold_name
from jevify.jobs.labelling.shown import ShownColumns, Subject
from jevify.pipeline.nearest import Neighbours, Shortlist
from jevify.pipeline.stores.manifests import choose_examples
from jevify.prompting.examples import Examples
from jevify.suites import Item
from jevify.suites.layouts.columns import Columns
from jevify.tables import names
from jevify.tables.source import listed, located, quoted
from jevify.tables.table import Table


class FixedExamples:
    """The same few for every row, unless one of them is the row itself."""

    def __init__(self, pool: Sequence[Item], shots: int, seed: int | None) -> None:
        self._items, self._shots, self._seed = pool, shots, seed
        is_own = pool[0].question.prompt
        self._examples = (
            Examples() if is_own else choose_examples(pool, (), shots, seed, Progress())
        )
        self.pool = self._examples.pool

    def shortlists(self, items: Sequence[Item]) -> list[Shortlist]:
        if items and not self.pool:
            items = with_examples(items, self._items, self._shots, self._seed, Progress())
        return [
            replace(as_it_is(item), examples=self._examples.before(item.state, [item.question]))
            for item in items
        ]


Chooser = FixedExamples | Neighbours


def as_it_is(item: Item) -> Shortlist:
    width = len(item.question.options)
    return Shortlist(item.state, item.question, (), tuple(range(width)), width)


def answer_columns(table: Table, ids: Sequence[str], mapping: Mapping[str, str]) -> dict[str, str]:
    """Where the examples hold each question's answers."""
    columns = Columns(table.columns, {})
    present = {field: name for field, name in mapping.items() if columns.find_nested(name)}
    found = gold_columns(table.columns, ids, present)
    for id in ids:
        column = found.get(id) or columns.find(id)
        if not column and len(ids) == 1:
            column = columns.take_one("answer", names.CLASS)
        if not column:
            raise InputError(
                f"{table.name} has no answers to {quoted(id)}. Its columns are "
                f"{listed(table.columns)}. Name theirs {quoted(id)} or {quoted(gold_name(id))}."
            )
        found[id] = column
    return found


def read_examples(
    table: Table,
    question: Question,
    column: str,
    shown: ShownColumns,
    mapping: Mapping[str, str],
    constants: Mapping[str, str],
) -> list[Item]:
    """The rows that have both a state and an answer."""
    if own := question.prompt:
        if not own.example:
            raise own.error("example", "it is missing, so the file cannot take `examples`")
        how = example_settings(question, mapping, constants)
        question, constants = how["prompt"], how["set"]
        mapping = {name: mapping[name] for name in own.names if name in how["columns"]}
    elif set(shown.state) <= set(table.columns) or "state" in mapping:
        mapping = {"state": ",".join(shown.state)}
    else:
        mapping = {}
    with located(table.name):
        shown = ShownColumns(table, {**mapping, "images": ""}, [column], question.prompt, constants)
    reader, pool = GoldReader(column, question.names), []
    for source, row in table.rows():
        subject, gold = shown.subject(source, row), reader.read(source, row)
        if isinstance(subject, Subject) and gold is not None:
            pool.append(Item(str(row.number), question, gold, subject.state, (), str(source.path)))
    if not pool:
        raise InputError(f"{table.name} has no row with both a text and an answer in {column!r}.")
    return pool
