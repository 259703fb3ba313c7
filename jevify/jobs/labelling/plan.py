"""What is to be asked about which rows, settled and checked before any server hears of it."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from jevify.core.custom_prompt import EXAMPLES
from jevify.core.errors import InputError
from jevify.core.progress import Progress
from jevify.core.questions import Option, Question
from jevify.jobs.labelling.earlier import columns_to_rewrite
from jevify.jobs.labelling.gold import ONE_QUESTION, GoldReader, gold_columns, gold_name
from jevify.jobs.labelling.review import read_review
from jevify.jobs.labelling.scan import TableScan
from jevify.jobs.labelling.shown import ShownColumns, Subject
from jevify.pipeline.examples import Chooser, FixedExamples, answer_columns, read_examples
from jevify.pipeline.nearest import Neighbours
from jevify.pipeline.planning import sides_of
from jevify.pipeline.stores.manifests import overlap_warning
from jevify.prompting.examples import plain
from jevify.suites import Item
from jevify.suites.classes import doubtful_warnings, found_classes
from jevify.suites.layouts.columns import value_at
from jevify.suites.parsed_rows import YES_NO
from jevify.tables.cells import text_of
from jevify.tables.source import listed, located, quoted
from jevify.tables.table import Table
from jevify.tables.writing import Output


@dataclass(frozen=True, kw_only=True)
class LabelOptions:
    """A question that is only text gets its options from the pair or the examples, if any."""

    questions: Mapping[str, Question | str]
    columns: Mapping[str, str]
    constants: Mapping[str, str]
    examples: Table | None
    shots: int
    nearest: bool
    gold: Path | None
    seed: int | None


class Plan:
    """The table, its questions and their examples, checked before anything is asked."""

    def __init__(
        self, table: Table, output: Output | None, chosen: LabelOptions, progress: Progress
    ) -> None:
        self.table, self.output, self.seed = table, output, chosen.seed or 0
        self._chosen, self._progress = chosen, progress
        ids, mapping, examples = list(chosen.questions), chosen.columns, chosen.examples
        own = next((q.prompt for q in chosen.questions.values() if isinstance(q, Question)), None)
        _check_fields(chosen, list(own.names) if own else [])
        self._solved = answer_columns(examples, ids, mapping) if examples else {}
        # A column of answers that only the examples have is theirs.
        theirs = set(self._solved.values()) - set(table.columns)
        mapping = {field: name for field, name in mapping.items() if name not in theirs}
        golds = gold_columns(table.columns, ids, mapping)
        constants = {**chosen.constants, **({EXAMPLES: ""} if own and examples else {})}
        self.shown = ShownColumns(table, mapping, list(golds.values()), own, constants)
        self.rewritten = columns_to_rewrite(table, ids, self.shown.names) if table.in_place else []
        self.questions = {id: self._question(id, one) for id, one in chosen.questions.items()}
        self.options = {
            id: self.shown.pair if self.shown.pair and not own else question.names
            for id, question in self.questions.items()
        }
        self.pools = {
            id: read_examples(
                examples, one, self._solved[id], self.shown, mapping, chosen.constants
            )
            for id, one in self.questions.items()
            if examples
        }
        self.choosers = {id: self._chooser(pool) for id, pool in self.pools.items()}
        readers = {id: GoldReader(column, self.options[id]) for id, column in golds.items()}
        self.example_texts = {plain(item.state) for pool in self.pools.values() for item in pool}
        self.scan = self._take_survey(readers)
        if chosen.gold:
            read_review(chosen.gold, self.scan, self.questions, self.options, progress.warn)
        self._tell()

    def _take_survey(self, readers: Mapping[str, GoldReader]) -> TableScan:
        check = self.output.check if self.output else lambda *_: None
        scan = TableScan(self.table, self.shown, readers, check)
        if not scan.askable:
            raise scan.nothing_to_ask(self.shown)
        return scan

    def _count_overlap(self) -> int:
        return count_known(self.shown, self.example_texts)

    def _question(self, id: str, given: Question | str) -> Question:
        examples = self._chosen.examples
        if self.shown.pair:
            if isinstance(given, Question) and given.prompt and len(sides_of(given)) != 2:
                raise InputError(
                    "To be asked in both orders, a prompt has two answers, and perhaps one more "
                    f"that is named 'tie'. This has {listed(given.names)}. Change them, or take "
                    "the pair out of `columns`."
                )
            if examples or not (isinstance(given, str) or given.prompt):
                raise InputError(
                    "A pair's two columns are the options. Ask with a plain `question` or a "
                    "`prompt` of two answers, and with no `options`, `questions` or `examples`."
                )
            options = tuple(map(Option, self.shown.pair))
            return Question("choice", given, options) if isinstance(given, str) else given
        if isinstance(given, Question):
            return given
        options = YES_NO
        if examples:
            cells = (text_of(value_at(row.shown, self._solved[id])) for _, row in examples.rows())
            answers = list(filter(str.strip, cells))
            with located(examples.name):
                options = found_classes(answers)
            self._progress.warn(*doubtful_warnings(answers))
        elif given.lstrip().lower().startswith(("wh", "how")):
            self._progress.warn("With no `options`, the question is asked as yes or no.")
        return Question.noul(given) if options == YES_NO else Question("choice", given, options)

    def _chooser(self, pool: Sequence[Item]) -> Chooser:
        chosen = self._chosen
        if not chosen.nearest:
            return FixedExamples(pool, chosen.shots, chosen.seed)
        if not (self.shown.state or self.shown.values):
            raise InputError("`nearest` compares texts, and these rows have only images.")
        return Neighbours(pool, chosen.shots)

    def _tell(self) -> None:
        progress, examples = self._progress, self._chosen.examples
        for source in (*self.table.sources, *(examples.sources if examples else ())):
            progress.warn(*dict.fromkeys(source.warnings))
        progress.say(f"The model is shown {listed(self.shown.names)}.")
        if unshown := self.shown.unshown_texts:
            progress.warn(
                f"These columns hold text, and the model is not shown them: {listed(unshown, 40)}. "
                'Choose with `columns={"state": "NAME,NAME"}`.'
            )
        if overlap := self._count_overlap():
            progress.warn(overlap_warning(overlap, self.scan.rows))


def count_known(shown: ShownColumns, example_texts: set[str]) -> int:
    """How many rows are also among the examples."""
    subjects = shown.subjects() if example_texts else ()
    return sum(plain(one.state) in example_texts for one in subjects if isinstance(one, Subject))


def check_new_names(table: Table, names: Sequence[str], rewritten: Sequence[str] = ()) -> None:
    kept = (name for name in table.columns if name not in rewritten)
    for name, count in Counter([*kept, *names]).items():
        if count > 1:
            raise InputError(
                f"The answers need a column {quoted(name)}, and that name is taken. "
                "If this table is an earlier output, give `in_place` and no `out`: only new rows "
                "are asked. Else choose another `name`, or another id in `questions`."
            )


def check_not_read(written: Sequence[Path], read: Sequence[Path]) -> None:
    for at, path in enumerate(written):
        for other in (*read, *written[:at]):
            is_there = os.path.exists(path) and os.path.exists(other)  # noqa: PTH110 (never raises)
            if path.samefile(other) if is_there else path.absolute() == other.absolute():
                raise InputError(
                    f"Writing {path} would overwrite {other}. Choose another `out`. To label "
                    "rows that were added to an earlier output, give `in_place` and no `out`."
                )


def _check_fields(chosen: LabelOptions, names: list[str]) -> None:
    golds = [*map(gold_name, chosen.questions), *ONE_QUESTION * (len(chosen.questions) == 1)]
    fields = [*(names or ["state"]), "images", "options", *golds]
    for field in chosen.columns.keys() - fields:
        raise InputError(
            f"`columns` names {field!r}: no such field. The fields are {', '.join(fields)}."
        )
    for name in chosen.constants.keys() - names:
        raise InputError(f"`set` gives {name!r}, but no `prompt` has {{{name}}}.")
