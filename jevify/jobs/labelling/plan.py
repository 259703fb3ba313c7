"""What is to be asked about which rows, settled and checked before any server hears of it."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from jevify.core.custom_prompt import names_in
from jevify.core.display import listed, quoted
from jevify.core.errors import InputError
from jevify.core.flags import flag
from jevify.core.questions import Question, is_open_question
from jevify.jobs.labelling.answers import Failure
from jevify.jobs.labelling.earlier import columns_to_rewrite, earlier_columns
from jevify.jobs.labelling.groups import Grouping, group_rows
from jevify.jobs.labelling.scan import FileScan, RowReader, Scanner, TableScan
from jevify.jobs.labelling.shares import FEWEST_GOLDS
from jevify.pipeline.examples import FewShot
from jevify.pipeline.inputs import Inputs
from jevify.prompting.labels import letters
from jevify.suites.bad_rows import MESSAGES_SHOWN
from jevify.suites.building import SuiteBuilder
from jevify.suites.layouts.roles import SUBJECT
from jevify.suites.parsed_file import parser_for, without_absent_golds
from jevify.suites.settings import SuiteSettings, column_flag
from jevify.tables.names import plain
from jevify.tables.table import Table
from jevify.tables.writing import Output


class Plan:
    """`each_part` does some work on the table in parts, and gives each part's result.

    `by_row` says whether a number is held for each row. Without, only sums are.
    """

    def __init__(
        self,
        table: Table,
        output: Output | None,
        inputs: Inputs,
        *,
        each_part: Callable[[Callable[[Table], Any]], list[Any]] | None = None,
        by_row: bool = True,
        group: str | None = None,
    ) -> None:
        self.table, self.output, self.seed = table, output, inputs.seed or 0
        self.row_choice = inputs.rows
        # Before the examples are read, which follow the same rules.
        inputs.settings = inputs.settings.with_first_names(table.sources[0])
        inputs.settings = _for_labelling(inputs.settings, inputs.has_examples)
        self.grouping = grouping = None if group is None else Grouping.of(group, table)
        # New rows are usually a new period, which needs enough checks for shares of its own.
        self.fewest_new_checks = FEWEST_GOLDS if grouping and grouping.period else 1
        settings = _for_this_table(inputs.settings, table, inputs.has_examples)
        self.settings = settings = _with_groups_aside(settings, grouping)
        self._each_part = each_part or (lambda work: [work(table)])
        parser = parser_for(table.sources, settings, table.columns)
        self.roles = roles = parser.roles
        is_limited = inputs.rows.count is not None
        self.by_row = by_row or bool(roles.declared) or is_limited
        # The picture of a page is in no column, so its row goes by its file and number.
        are_pages = any(source.unit == "page" for source in table.sources)
        self.naming_columns = table.columns if are_pages else roles.shown
        _check_every_file_has(roles.shown, table)
        check = output.row_check() if output else lambda *_: None
        parts = self._each_part(Scanner(parser, settings, check, self.by_row, is_limited, grouping))
        files: list[FileScan] = [file for part in parts for file in part]

        own_answers = sum((file.file.class_answers for file in files), Counter[str]())
        answers = inputs.class_answers(own_answers, roles.state)
        builder = SuiteBuilder(settings, [file.file.source.path for file in files], answers)
        summaries = [file.file.settle(builder.classes, is_whole=False) for file in files]
        self.reader = RowReader(parser, {one.source.path: one.conventions for one in summaries})
        self.scan = TableScan(files, self.reader.conventions, self.by_row)
        self.questions = _first_of_each_question(files, settings)
        self.options = {id: self._option_names(id, files) for id in self.questions}
        self.are_rows_random = True  # whether those to ask are all, or each was drawn by itself
        self.limited_to: int | None = None
        if is_limited:
            is_ranked = all(
                one.type == "score" or len(self.options[id]) == 2
                for id, one in self.questions.items()
            )
            rows = self.scan.limit_to(inputs.rows, is_ranked=is_ranked)
            is_drawn = inputs.rows.limit is not None and not rows.by_group
            if len(rows.places) < rows.of:
                self.are_rows_random, self.limited_to = is_drawn, len(rows.places)
        cells = (file.group_cells for file in files if file.group_cells)
        self.groups = group_rows(cells, self.scan.askable)
        ids = list(self.questions)
        self.rewritten = columns_to_rewrite(table, ids, roles.shown) if table.in_place else []
        self.rewritten += _lists_of_tags(settings, self.rewritten, table)
        inputs.progress.warn(*builder.suite(summaries, ()).warnings)
        inputs.progress.warn(*self.scan.skipped[:MESSAGES_SHOWN])
        if own_answers and roles.answer:
            classes = listed([option.name for option in builder.classes])
            inputs.progress.say(
                f"The options are the classes in {quoted(roles.answer)}: {classes}."
            )
        self._read_examples(inputs, answers)

    def check_something_is_asked(self) -> None:
        if self.scan.empty + self.scan.failed + len(self.scan.skipped) == self.scan.rows:
            failures = (why.message for why in self.scan.unasked.values() if why.is_bad)
            raise InputError(
                f"{self.table.name} has no row to ask about in {listed(self.roles.shown)}. "
                + next(failures, f"Choose other columns with {flag('columns')}.")
            )

    def has_own_options(self, id: str) -> bool:
        """Whether they differ from row to row, and so go by their columns or letters."""
        return tuple(self.options[id]) != self.questions[id].names

    def _option_names(self, id: str, files: Sequence[FileScan]) -> Sequence[str]:
        """Options that differ from row to row go by their columns, or else by letter."""
        question, roles = self.questions[id], self.roles
        lists = {options for file in files for options in file.option_lists.get(id, ())}
        if question.prompt or not (roles.pair or roles.is_right_first or len(lists) > 1):
            return question.names
        width = max(2, *(file.widths[id] for file in files))
        return list(roles.option_columns) or letters(width).names

    def _read_examples(self, inputs: Inputs, answers: Counter[str]) -> None:
        suite = inputs.read_examples(answers)
        self.examples = inputs.examples
        if not (suite and self.examples):
            return
        theirs = {plain(column.name) for column in suite.columns}
        for field, column in inputs.settings.columns.items():
            if field not in self.settings.columns and plain(column.split(".")[0]) not in theirs:
                raise InputError(
                    f"{column_flag(field, column)} names no column of the table or its examples."
                )
        counts = self._each_part(partial(_review, self.examples, self.reader))
        inputs.progress.warn(*self.examples.warnings(sum(counts, Counter[str]())))


def named_columns(settings: SuiteSettings) -> set[str]:
    """Those that the user has spoken of, as `plain` writes them."""
    mapped = (part for value in settings.columns.values() for part in (value, *value.split(",")))
    return {
        plain(part)
        for name in (*mapped, *settings.names, *names_in(settings.template or ""))
        for part in (name, name.split(".")[0])
    }


def names_json_keys(settings: SuiteSettings) -> bool:
    """Whether the user has named a column other than the `text` that a plain line is."""
    given_elsewhere = {*settings.columns, *settings.constants, SUBJECT}
    names = [name for name in settings.names if name not in given_elsewhere]
    return any(plain(name) not in ("", "text") for name in (*names, *settings.columns.values()))


def _for_labelling(settings: SuiteSettings, has_examples: bool) -> SuiteSettings:
    """A table that is labelled has columns of every kind, and few are about this question.

    So a column is taken for its options or its classes only where the question has none and is
    not one of yes or no. "Which team?" finds the column `label`; "Is it urgent?" leaves it be.
    """
    has_options = has_examples or "options" in settings.columns
    is_open = is_open_question(settings.wording or "") and not has_options
    return settings.but(is_literal=True, guesses=is_open or not settings.is_asked)


def _for_this_table(settings: SuiteSettings, table: Table, has_examples: bool) -> SuiteSettings:
    named = named_columns(settings)
    earlier = earlier_columns(table, table.columns)
    earlier += _lists_of_tags(settings, earlier, table)
    earlier = [name for name in earlier if plain(name) not in named]
    settings = settings.but(ignore=[*settings.ignore, *earlier])
    return without_absent_golds(settings, table.columns) if has_examples else settings


def _lists_of_tags(settings: SuiteSettings, earlier: Sequence[str], table: Table) -> list[str]:
    """The columns in which an earlier run listed each row's tags."""
    asked = (id for id, tags in settings.tags.items() if set(tags.values()) & set(earlier))
    return [id for id in asked if id in table.columns]


def _with_groups_aside(settings: SuiteSettings, grouping: Grouping | None) -> SuiteSettings:
    """Their column is no text that was left out. If the model is shown it, that stays so."""
    if grouping is None or settings.knows(grouping.column.partition(".")[0]):
        return settings
    return settings.but(ignore=[*settings.ignore, grouping.column])


def _first_of_each_question(
    files: Sequence[FileScan], settings: SuiteSettings
) -> dict[str, Question]:
    questions = dict(settings.questions)
    for row in (row for file in files for row in file.file.rows if not row.fault):
        if (id := row.part or settings.ids[0]) not in questions:
            questions[id] = row.as_item("").question
    # Only where no row can be asked.
    return questions or {settings.name: Question.noul(settings.wording or settings.name)}


def _review(examples: FewShot, reader: RowReader, table: Table) -> Counter[str]:
    rows = (row for row in reader.rows(table) if not isinstance(row, Failure))
    return examples.review(item for row in rows for item in row)


def _check_every_file_has(shown: Sequence[str], table: Table) -> None:
    for source in table.sources:
        has = ["image"] if source.unit == "page" else source.columns or table.columns
        for name in shown:
            if name not in has and name.partition(".")[0] not in has:
                raise InputError(f"{source.path} has no column {quoted(name)}. Add it.")
