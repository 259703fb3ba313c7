"""Which columns the model is shown, and what they make of each row."""

import json
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from jevify.core.custom_prompt import CustomPrompt, no_value
from jevify.core.errors import InputError
from jevify.core.questions import as_text
from jevify.jobs.labelling.answers import NOT_ASKED, Failure
from jevify.jobs.labelling.earlier import earlier_columns
from jevify.suites.layouts.columns import Columns, is_filled, value_at
from jevify.suites.layouts.pictures import is_picture, read_images
from jevify.suites.layouts.prompts import joined
from jevify.suites.layouts.rows import NO_VALUE, SAVE_AGAIN
from jevify.tables import names
from jevify.tables.cells import text_of
from jevify.tables.source import UNSAVED, Fields, TableRow, TableSource, listed, quoted
from jevify.tables.table import Table

_ROWS_SAMPLED = 200
_EMPTY = Failure(f"{NOT_ASKED} the row has no text and no image.")


class Subject(NamedTuple):
    """What a row is about. With a prompt file, the state is its values as JSON."""

    state: str
    images: tuple[Path | bytes, ...] = ()
    pair: tuple[str, ...] = ()


class ShownColumns:
    """`hidden` columns hold golds, which the model must not see."""

    def __init__(
        self,
        table: Table,
        mapping: Mapping[str, str],
        hidden: Sequence[str],
        own: CustomPrompt | None = None,
        constants: Mapping[str, str] | None = None,
    ) -> None:
        self.table, self._own, self._constants = table, own, constants or {}
        self._samples = _first_values(table)
        columns = Columns(table.columns, mapping)
        columns.reserve([*hidden, *earlier_columns(table, table.columns)])
        self.pair = columns.mapped("options")
        self.images = columns.take("images", names.IMAGES)
        if not (self.images or "images" in mapping):
            self.images = [name for name in columns.free() if is_picture(self._samples.get(name))]
            columns.reserve(self.images)
        self.values = self._find_values(own, columns) if own else {}
        self.state = [] if own else self._find_state(columns, mapping)
        self.names = [
            *dict.fromkeys([*self.state, *self.values.values(), *self.pair, *self.images])
        ]
        self._check(hidden)
        is_guessed = not (own or "state" in mapping)
        self.unshown_texts = self._texts(columns.free()) if is_guessed else []

    def subjects(self) -> Iterator[Subject | Failure]:
        return (self.subject(source, row) for source, row in self.table.rows())

    def subject(self, source: TableSource, row: TableRow) -> Subject | Failure:
        cells = {name: value_at(row.shown, name) for name in self.names}
        if any(cell is UNSAVED for cell in cells.values()):
            return Failure(f"{NOT_ASKED} a cell holds {NO_VALUE}. {SAVE_AGAIN}")
        if not row.shown and any(map(is_filled, row.values.values())):
            return Failure(f"{NOT_ASKED} the row repeats the header.")
        if not any(map(is_filled, cells.values())):
            return _EMPTY
        if not all(is_filled(cells[name]) for name in self.pair):
            return Failure(f"{NOT_ASKED} one of the pair is empty.")
        try:
            found = (read_images(cells[name], [source.folder]) for name in self.images)
            images = tuple(image for some in found for image in some)
            state = joined(row.shown, self.state)
            if self._own:
                values = {name: text_of(cells[column]) for name, column in self.values.items()}
                state = as_text({**values, **self._constants})
            pair = tuple(text_of(cells[name]) for name in self.pair)
        except InputError as error:
            return Failure(f"{NOT_ASKED} {error}", error.exit_code)
        return Subject(state, images, pair) if state.strip() or images or pair else _EMPTY

    def completed(self, example: str) -> str:
        """An example's state as a row's. A prompt file may have names that its example lacks."""
        if not self._own:
            return example
        return as_text({**dict.fromkeys(self.values, ""), **json.loads(example), **self._constants})

    def _find_state(self, columns: Columns, mapping: Mapping[str, str]) -> list[str]:
        state = columns.take("state", names.TEXT)
        if "state" in mapping:
            return state
        state += columns.take("question", names.QUESTION)
        if state or self.images or self.pair:
            return state
        free = [name for name in columns.free() if not names.is_unnamed(name)]
        state = free if len(free) == 1 else self._texts(free)
        if len(state) != 1:
            raise InputError(
                f"{self.table.name}: no column is clearly the text to ask about. The columns are "
                f'{listed(columns.names)}. Choose with `columns={{"state": "NAME"}}`.'
            )
        columns.reserve(state)
        return state

    def _find_values(self, own: CustomPrompt, columns: Columns) -> dict[str, str]:
        values = {}
        for name in (name for name in own.names if name not in self._constants):
            # In `columns`, `answer` is always the gold.
            mapped = [] if name in names.ANSWER_FIELDS else columns.mapped(name)
            if not (column := mapped[0] if len(mapped) == 1 else columns.find_nested(name)):
                problem = f"{no_value(name)}. The columns are {listed(columns.names)}"
                raise own.error(own.names[name], problem)
            values[name] = column
        return values

    def _check(self, hidden: Sequence[str]) -> None:
        if self._own and not self.names:
            raise self._own.error("", "it shows nothing of a row. Put a column's name in {braces}")
        if len(self.pair) not in (0, 2) or len(set(self.pair)) == 1:
            raise InputError('A pair is two columns, as in `columns={"options": "first,second"}`.')
        if self._own and not set(self.pair) <= set(self.values.values()):
            raise self._own.error("", f"it does not show both of {listed(self.pair)}")
        for name in set(hidden) & set(self.names):
            raise InputError(f"{quoted(name)} holds the gold, so the model cannot be shown it.")
        for source in self.table.sources:
            has = source.columns or self.table.columns
            for name in self.names:
                if name not in has and name.partition(".")[0] not in has:
                    raise InputError(f"{source.path} has no column {quoted(name)}. Add it.")

    def _texts(self, among: Sequence[str]) -> list[str]:
        """Columns of several words, unlike ids, dates and classes."""
        return [
            name
            for name in among
            if isinstance(value := self._samples.get(name), str)
            and sum(any(map(str.isalpha, word)) for word in value.split()) > 1
        ]


def _first_values(table: Table) -> Fields:
    samples: Fields = {}
    for _, row in islice(table.rows(), _ROWS_SAMPLED):
        samples = {name: value for name, value in row.shown.items() if is_filled(value)} | samples
    return samples
