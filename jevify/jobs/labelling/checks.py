"""Filled-in review sheets go into the store, where a person's checks add up from run to run."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from jevify.core import keys
from jevify.core.display import counted, listed, quoted
from jevify.core.errors import InputError
from jevify.core.files import Warn
from jevify.core.flags import flag
from jevify.core.questions import Option
from jevify.jobs.labelling.plan import Plan
from jevify.jobs.labelling.sampling import Sampler, note_filled, priority_by, subject_of
from jevify.pipeline.stores.checks import Check, CheckStore, Draw, Population
from jevify.suites.answers import by_name_first, settle_answers
from jevify.suites.layouts.columns import Columns
from jevify.suites.parsed_rows import ParsedRow
from jevify.suites.settings import gold_name
from jevify.tables.cells import text_of
from jevify.tables.names import plain
from jevify.tables.opening import open_file
from jevify.tables.source import TableSource

KEY = "review_key"
_VERSIONS = ("v1", "v2")  # The first has no sheet.


class ReviewKey(NamedTuple):
    """As in `v2:3fa9c2d1e0b4a7f1.1:5000:9c01a7:77d0e1f2`. It is all that ties a check to a row."""

    row: str
    table_size: str
    questions: str  # their digests, with dots between
    sheet: str

    def __str__(self) -> str:
        return ":".join((_VERSIONS[-1], *self))


class _Said(NamedTuple):
    check: Check
    where: str


class _Sheet(NamedTuple):
    """What a file holds, in whatever order its rows are."""

    path: Path
    keys: list[ReviewKey]
    said: dict[str, list[_Said]]  # by the question's id
    other_questions: list[str]  # ids that now stand for another question than it was drawn for


class Checks:
    """The store's checks, joined to this table's rows. They become golds of its scan."""

    def __init__(self, plan: Plan, store: CheckStore, warn: Warn) -> None:
        self.plan, self.store, self._warn = plan, store, warn
        self.digests = {
            id: keys.of_reviewed_question(question.text, plan.options[id])
            for id, question in plan.questions.items()
        }
        self.in_the_table = {id: dict(plan.scan.golds.get(id, {})) for id in plan.questions}
        # Each gold once: without the rows that only repeat a checked row's text.
        self.given = {id: dict(golds) for id, golds in self.in_the_table.items()}
        self._sheets: dict[Path, _Sheet | None] = {}

    @cached_property
    def places(self) -> dict[str, int]:
        return {row: place for place, row in self.plan.scan.keys().items()}

    def sampler(self, id: str) -> Sampler:
        question, golds = self.digests[id], self.plan.scan.golds.get(id, {})
        is_drawn = any(draw.question == question for draw in self.store.draws)
        return Sampler(question, self.places if is_drawn else {}, golds, self.store.draws)

    def read(self, given: Sequence[Path], own_sheet: Path | None) -> None:
        """`own_sheet` is read too, if it is a review sheet."""
        sheets = list(map(self._read_sheet, given))
        for sheet in (one for one in sheets if one.said and not any(one.said.values())):
            columns = listed(list(map(gold_name, sheet.said)))
            self._warn(f"{sheet.path} has not been filled in. Write your answers in {columns}.")
        if own_sheet and not any(map(own_sheet.samefile, given)) and self._is_a_sheet(own_sheet):
            sheets.append(self._read_sheet(own_sheet))
        for sheet in (one for one in sheets if one.other_questions):
            self._warn(
                f"{sheet.path} was drawn for another question: the wording or the options of "
                f"{listed(sheet.other_questions)} have changed since. Those answers are not used. "
                f"If they still hold, paste them into the new sheet that {flag('review')} writes."
            )
        for id in self.plan.questions:
            self._keep(id, [said for sheet in sheets for said in sheet.said.get(id, ())])
            self._join(id)
            for sheet in (one for one in sheets if one.said.get(id)):
                self._note_progress(id, sheet)

    def is_filled_in(self, path: Path) -> bool:
        sheet = self._as_it_is_now(path)
        return sheet is None or any(sheet.said.values()) or bool(sheet.other_questions)

    def keys_in(self, path: Path) -> list[ReviewKey]:
        sheet = self._as_it_is_now(path)
        return sheet.keys if sheet else []

    def _keep(self, id: str, all_said: Sequence[_Said]) -> None:
        kept, new = self.store.checks.setdefault(self.digests[id], {}), dict[str, _Said]()
        for said in all_said:
            first = new.setdefault(subject_of(said.check.row), said)
            if first.check.gold != said.check.gold:
                raise _disagreement(id, first, said)
        for subject, said in new.items():
            if (earlier := kept.get(subject)) and earlier.gold != said.check.gold:
                self._overrule(id, earlier, said)
            kept[subject] = said.check

    def _overrule(self, id: str, earlier: Check, said: _Said) -> None:
        """A check can be corrected, but not while its file still says otherwise."""
        sheet = self._as_it_is_now(earlier.file)
        for still in sheet.said.get(id, ()) if sheet else ():
            if still.check == earlier:
                raise _disagreement(id, still, said)
        self._warn(
            f"{said.where}: {quoted(said.check.gold)} replaces {quoted(earlier.gold)}, which an "
            f"earlier check gave for {quoted(id)}."
        )

    def _join(self, id: str) -> None:
        if not (kept := self.store.checks[self.digests[id]]):
            return
        names, own, table = self.plan.options[id], self.in_the_table[id], self.plan.table
        golds, joined = self.plan.scan.golds.setdefault(id, {}), set[str]()
        for row, place in self.places.items():
            if (check := kept.get(subject_of(row))) is None:
                continue
            if place not in own:
                golds[place] = names.index(check.gold)
                if subject_of(row) not in joined:
                    self.given[id][place] = golds[place]
            elif check.row == row and (gold := names[own[place]]) != check.gold:
                source, cells = next(islice(table.rows(), place, None))
                said = _Said(check._replace(gold=gold), source.where(cells.number))
                self._overrule(id, check, said)
                kept[subject_of(row)] = said.check
            joined.add(subject_of(row))

    def _note_progress(self, id: str, sheet: _Sheet) -> None:
        subjects = {subject_of(said.check.row) for said in sheet.said[id]}
        own = [draw for draw in self.store.draws if draw.question == self.digests[id]]
        for name in dict.fromkeys(key.sheet for key in sheet.keys):
            draws = [draw for draw in own if draw.sheet == name]
            shown = [key for key in sheet.keys if key.sheet == name]
            if not draws and (found := self._found_again(id, shown, sheet.path)):
                self.store.draws.append(found)
                draws = [found]
            for draw in draws:
                note_filled(draw, subjects)

    def _found_again(self, id: str, shown: Sequence[ReviewKey], path: Path) -> Draw | None:
        """The draw of a sheet that the store does not know, if the table has only grown since."""
        size, rows = shown[0].table_size, {key.row for key in shown}
        population = list(islice(self.places, int(size) if size.isdecimal() else 0))
        if rows.issubset(population) and len(population) == int(size):
            priority, golds = priority_by(self.plan.seed), self.plan.scan.golds[id]
            last = max(map(priority, rows))
            drawn = sorted((row for row in population if priority(row) <= last), key=priority)
            missing = {r for r in drawn if r not in rows and self.places[r] not in golds}
            if 2 * len(missing) <= len(drawn):
                to_fill = {row for row in rows if self.places[row] not in self.in_the_table[id]}
                draw = Draw(self.digests[id], Population(population), drawn, to_fill | missing)
                draw.sheet = shown[0].sheet
                return draw
        self._warn(
            f"jevify cannot confirm that the {counted(len(rows), 'row')} in {path} are a random "
            "sample of this table, so they give no true shares. Give the same "
            f"{flag('store')} or {flag('seed')} as the run that made this sheet."
        )
        return None

    def _as_it_is_now(self, path: Path) -> _Sheet | None:
        if path not in self._sheets:
            self._sheets[path] = None
            with suppress(InputError):
                self._sheets[path] = self._read_sheet(path)
        return self._sheets[path]

    def _is_a_sheet(self, path: Path) -> bool:
        try:
            key_column, columns = self._columns_in(self._open(path))
        except InputError:
            return False
        return bool(key_column and columns)

    def _open(self, path: Path) -> TableSource:
        def knows(name: str) -> bool:
            return plain(name).endswith((plain(KEY), "gold"))

        return open_file(path, None, knows, encoding=self.plan.settings.encoding)

    def _columns_in(self, source: TableSource) -> tuple[str | None, dict[str, str]]:
        find = Columns(source.find_columns(), {}).find
        return find(KEY), {id: one for id in self.digests if (one := find(gold_name(id)))}

    def _read_sheet(self, path: Path) -> _Sheet:
        source = self._open(path)
        key_column, columns = self._columns_in(source)
        if not (key_column and columns):
            raise InputError(
                f"{path} is not a review sheet for these questions. It needs the columns "
                f"{listed([KEY, *map(gold_name, self.digests)])}. As {flag('gold')}, give a sheet "
                f"that {flag('review')} wrote."
            )
        rows = list(_rows_of(source, key_column, columns))
        sheet = _Sheet(path, [key for _, key, _ in rows], {}, [])
        for id, column in columns.items():
            if any(self.digests[id] not in key.questions for key in sheet.keys if key.questions):
                sheet.other_questions.append(id)
                continue
            names = self.plan.options[id]
            filled = [(line, key, cells[id]) for line, key, cells in rows if cells[id]]
            golds = _golds([(line, text) for line, _, text in filled], names, column, source)
            sheet.said[id] = [
                _Said(Check(key.row, names[gold], path.absolute()), source.where(line))
                for (line, key, _), gold in zip(filled, golds, strict=True)
            ]
        return sheet


def _rows_of(
    source: TableSource, key_column: str, columns: Mapping[str, str]
) -> Iterator[tuple[int, ReviewKey, dict[str, str]]]:
    """Each row's number, key and golds as they were typed. A person's own notes are left out."""
    for row in source.rows():
        cells = {id: text_of(row.shown.get(column)).strip() for id, column in columns.items()}
        version, *parts = text_of(row.shown.get(key_column)).strip().split(":")
        if version in _VERSIONS:
            yield row.number, ReviewKey(*[*parts, "", "", "", ""][:4]), cells
        elif any(cells.values()):
            raise InputError(
                f"{source.where(row.number)}: its {KEY} has changed, so the answer cannot be "
                "matched to a row of the table. Restore that cell, or empty the answer."
            )


def _golds(
    cells: Sequence[tuple[int, str]], names: Sequence[str], column: str, source: TableSource
) -> list[int]:
    options = tuple(map(Option, names))

    def settled(some: Sequence[tuple[int, str]]) -> list[int]:
        rows = [ParsedRow(line, options=options, answer=text) for line, text in some]
        with suppress(InputError):
            settle_answers(rows, by_name_first(options), column, source)
        return [row.gold for row in rows if row.gold is not None]

    if len(golds := settled(cells)) == len(cells):
        return golds
    # People mix `yes`, `y` and `TRUE`, which each have one meaning.
    for line, text in cells:
        row = ParsedRow(line, options=options, answer=text)
        with suppress(InputError):
            settle_answers([row], [("text",), ("truth",)], column, source)
        if row.gold is None:
            raise InputError(
                f"{source.where(line)}: {quoted(text)} in {quoted(column)} is not one of the "
                f"options, which are {listed(names)}. Correct it, or empty it to skip the row."
            )
        golds.append(row.gold)
    return golds


def _disagreement(id: str, one: _Said, other: _Said) -> InputError:
    return InputError(
        f"Two checks of one row disagree on {quoted(id)}: {one.where} has "
        f"{quoted(one.check.gold)}, and {other.where} has {quoted(other.check.gold)}. Correct one."
    )
