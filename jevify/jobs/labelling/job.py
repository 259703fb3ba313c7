"""`label`: answer what the store lacks, escalate, and give the table back."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

from jevify.core import keys
from jevify.core.content import Values
from jevify.core.display import counted, listed, quoted
from jevify.core.errors import InputError, JevifyError
from jevify.core.flags import flag
from jevify.core.questions import Example, grades_of, mean_grade
from jevify.core.rows import BOUND_THAT_MATTERS, LOW_LABEL_MASS
from jevify.core.writing import is_as_written
from jevify.jobs.labelling import shares
from jevify.jobs.labelling.answers import Answers, Failure, Mark, Totals
from jevify.jobs.labelling.asking import Task
from jevify.jobs.labelling.checks import Checks
from jevify.jobs.labelling.columns import AnswerColumns
from jevify.jobs.labelling.earlier import (
    AnswerComparison,
    check_none_stale,
    earlier_columns,
    in_place_warnings,
    write_over_earlier,
)
from jevify.jobs.labelling.escalating import Escalation, escalate
from jevify.jobs.labelling.page import write_report
from jevify.jobs.labelling.plan import Plan, names_json_keys
from jevify.jobs.labelling.result import Findings, Group, Labelling, Shares
from jevify.jobs.labelling.review import ReviewSheet, review_paths
from jevify.jobs.labelling.totals import QuestionShares
from jevify.pipeline.cluster.connecting import check_address
from jevify.pipeline.cost import dry_run, requests_a_reading
from jevify.pipeline.inputs import Inputs, RunnerSettings
from jevify.pipeline.runner import Runner
from jevify.pipeline.stores.checks import CheckStore
from jevify.pipeline.stores.readings import ReadingStore, labels_version_of
from jevify.pipeline.trial import check_trial, run_trial
from jevify.prompting.labels import letters
from jevify.prompting.rotations import shifts
from jevify.recipe.storage import RecipeName, locate
from jevify.runs.metrics import credit
from jevify.runs.phrases import vote_caution
from jevify.runs.positions import files_with_golds_in_one_place
from jevify.runs.votes import VoteMetrics, vote_metrics
from jevify.suites import Item
from jevify.suites.items import how_to_skip
from jevify.suites.selection import chosen_places
from jevify.tables.cells import text_of
from jevify.tables.objects import with_columns
from jevify.tables.opening import open_table, paths_in
from jevify.tables.source import NewColumn
from jevify.tables.standard_input import STANDARD_STREAM, read_lines, table_of
from jevify.tables.table import Table
from jevify.tables.writing import Output

_STORE_SUFFIX = ".answers.sqlite"
# The fewest and the most, where no gold rows show what the vote is worth.
_EXAMPLES_TRIED = (20, 100)

Ask = Callable[[int, Task], None]  # with the first recipe, or the second


@dataclass(frozen=True, kw_only=True)
class LabelOptions:
    """What is particular to `label`, among its keywords."""

    out: Path | None = None
    in_place: bool = False
    escalate: RecipeName = None
    agree: float | None = None
    review: int | None = None
    gold: Sequence[Path] = ()
    gold_is_random: bool = False
    group: str | None = None
    report: Path | None = None
    store: Path | None = None
    ray: str | None = None
    actors: int | None = None
    rotations: int | None = None
    tuned: bool = True
    dry_run: bool = False
    trial: int | None = None

    def __post_init__(self) -> None:
        check_trial(self.trial, self, "dry_run", "ray", "escalate", "review")
        if self.trial and self.out == STANDARD_STREAM:
            raise InputError(
                f"{flag('trial')} keeps its answers beside a file. Name one as {flag('out')}."
            )
        check_address(self.ray, self.actors)
        if self.agree is not None and self.escalate is None:
            raise InputError(
                f"{flag('agree')} is how far to agree with a second recipe. "
                f"Name it in {flag('escalate')}."
            )
        if self.agree is not None and not 0 < self.agree <= 1:
            raise InputError(f"{flag('agree')} is a fraction above 0 and up to 1, such as 0.95.")
        is_count = type(self.review) is int and self.review >= 1
        if self.review is not None and not (is_count and (self.out or self.in_place)):
            raise InputError(
                f"{flag('review')} is a number of rows, which are written beside {flag('out')}."
            )

        if self.report and self.report.suffix.lower() not in (".html", ".htm"):
            raise InputError(f"{flag('report')} is a web page. End its name in .html.")

    def runner_settings(self, inputs: Inputs) -> list[RunnerSettings]:
        """The first answers every row. A second is for the rows that are escalated."""
        first = inputs.runner_settings(tuned=self.tuned, rotations=self.rotations)
        if self.escalate is None:
            return [first]
        return [first, replace(first, recipe=inputs.load(self.escalate), urls=[])]

    def also_read(self, inputs: Inputs) -> list[Path]:
        return [*inputs.paths, *([] if self.escalate is None else [locate(self.escalate)])]


def label(given: Any, inputs: Inputs, chosen: LabelOptions) -> Labelling:
    """In this process."""
    out, progress = _out(given, chosen), inputs.progress
    if chosen.in_place and inputs.rows.count is not None:
        fewer = flag("limit" if inputs.rows.limit else "head")
        raise InputError(
            f"{fewer} would empty the other rows' answers. Drop it, or {flag('in_place')}."
        )
    if out is None and paths_in(given) == [STANDARD_STREAM] and not chosen.dry_run:
        raise InputError(f"Give {flag('out', '-')} for standard output, or name a file there.")
    table = open_input(given, inputs, in_place=chosen.in_place)
    if out is None and table.frame is None and not chosen.dry_run:
        hint = f" To label rows that were added to this one, give {flag('in_place')}."
        has_answers = earlier_columns(table, table.columns)
        raise InputError(f"Name the file to write as {flag('out')}.{hint if has_answers else ''}")
    output = None if out is None else Output(out, table)
    kept = chosen.store or (out and Path(f"{out}{_STORE_SUFFIX}"))
    written, read = list(filter(None, (out, kept, chosen.report))), chosen.also_read(inputs)
    reviews = review_paths(out) if out and chosen.review else ()
    check_not_read([*written, *reviews], read if chosen.in_place else [*table.paths, *read])
    check_not_read(written, chosen.gold)
    inputs.labels_version = labels_version_of(kept)
    plan, checks = Plan(table, output, inputs, group=chosen.group), CheckStore.load(kept)
    if chosen.in_place and kept:
        progress.warn(*in_place_warnings(table, list(plan.questions), kept))
    with ExitStack() as stack:
        job = stack.enter_context(closing(LabelJob.open(plan, inputs, chosen, checks, out)))
        stores = []
        for runner in job.runners:
            store = ReadingStore(kept, runner.session, progress.warn, read_only=chosen.dry_run)
            stores.append(stack.enter_context(closing(store)))
        if chosen.dry_run:
            return job.dry_run(stores[0])
        if chosen.trial:
            return job.trial(stores[0], chosen.trial)
        if kept and checks.has_changed:
            checks.save(kept)
        try:
            job.answer(partial(job.ask_here, stores))
        except (KeyboardInterrupt, JevifyError):
            if kept and any(runner.session.watch.requests for runner in job.runners):
                progress.say(stopped_early(kept))
            raise
        result = job.result()
        files = job.write(result, stores[0].digest_of_output(out.name) if out else None)
    return replace(result, files=files, warnings=tuple(progress.warnings))


def open_input(given: Any, inputs: Inputs, *, in_place: bool = False) -> Table:
    settings = inputs.settings
    if paths_in(given) == [STANDARD_STREAM]:
        return table_of(read_lines(settings.encoding, is_json=names_json_keys(settings)))
    return open_table(given, settings.sheet, settings.knows, settings.encoding, in_place=in_place)


def stopped_early(store: object) -> str:
    return (
        f"The run stopped early, and no table was written. {store} keeps every answer up to the "
        "last good check. Run it again to ask the rest."
    )


def check_not_read(written: Sequence[Path], read: Sequence[Path]) -> None:
    for at, path in enumerate(written):
        for other in (*read, *written[:at]):
            is_there = os.path.exists(path) and os.path.exists(other)  # noqa: PTH110 (never raises)
            if path.samefile(other) if is_there else path.absolute() == other.absolute():
                raise InputError(
                    f"Writing {path} would overwrite {other}. Choose another {flag('out')}. To "
                    f"label rows that were added to an earlier output, give {flag('in_place')} "
                    f"and no {flag('out')}."
                )


def _out(given: Any, chosen: LabelOptions) -> Path | None:
    if not chosen.in_place:
        return None if chosen.out == STANDARD_STREAM else chosen.out  # as in a dry run
    if len(paths := paths_in(given)) != 1 or chosen.out or chosen.ray:
        raise InputError(
            f"{flag('in_place')} takes one file, and neither {flag('out')} nor {flag('ray')}."
        )
    return paths[0]


class LabelJob:
    """The steps of one run: `answer`, then `result` and `write`."""

    def __init__(
        self,
        plan: Plan,
        runners: Sequence[Runner],
        names: Sequence[str] = (),
        chosen: LabelOptions | None = None,
        checks: Checks | None = None,
    ) -> None:
        """`names` are the two recipes', as the user typed them, if rows are escalated."""
        self.plan, self.runners, self._chosen = plan, runners, chosen or LabelOptions()
        self._agree = self._chosen.agree or 0.95
        self._checks = checks or Checks(plan, CheckStore(), runners[0].progress.warn)
        review = self._chosen.review
        self._sheet = ReviewSheet(self._checks, review) if review else None
        self._scan, self._progress = plan.scan, runners[0].progress
        self._answers = self._blank_answers()
        for own in self._answers.values():
            own.failures |= plan.scan.unasked
        self._tasks: list[Task] = []
        self._escalations: dict[str, Escalation] = {}
        self._votes: dict[str, VoteMetrics | None] = {}
        self._requests_for_votes = 0
        self.columns = AnswerColumns(
            questions=plan.questions,
            marks={id: self._marks_shown(id) for id in plan.questions},
            recipes=names,
            tags=plan.settings.tags,
            golds=self._correcting_golds(),
            with_bounds=[id for id in plan.questions if f"{id}_error_bound" in plan.rewritten],
        )
        self.check_new_names([column.name for column in self.added])
        if plan.output:
            plan.output.check_size(plan.scan.rows, len(self.added) - len(plan.rewritten))
        for runner in runners:
            runner.require(plan.questions.values(), plan.scan.samples)

    @classmethod
    def open(
        cls,
        plan: Plan,
        inputs: Inputs,
        chosen: LabelOptions,
        stored: CheckStore,
        out: Path | None = None,
    ) -> "LabelJob":
        plan.check_something_is_asked()
        checks = Checks(plan, stored, inputs.progress.warn)
        # So the same command, run again, takes in the sheet that it wrote.
        sheet = review_paths(out)[0] if out and chosen.review else None
        is_edited = sheet and sheet.is_file() and not is_as_written(sheet)
        checks.read(chosen.gold, sheet if is_edited else None)
        inputs.progress.say(f"The model is shown {listed(plan.roles.shown)}.")
        runners = [one.open(inputs.progress) for one in chosen.runner_settings(inputs)]
        names = [] if chosen.escalate is None else [inputs.recipe_name, os.fspath(chosen.escalate)]
        return cls(plan, runners, names, chosen, checks)

    @property
    def added(self) -> list[NewColumn]:
        return self.columns.of(self._answers)

    def close(self) -> None:
        for runner in self.runners:
            runner.close()

    def check_new_names(self, names: Sequence[str]) -> None:
        kept = (name for name in self.plan.table.columns if name not in self.plan.rewritten)
        if taken := [name for name, count in Counter([*kept, *names]).items() if count > 1]:
            raise InputError(
                f"The answers need a column {quoted(taken[0])}, and that name is taken. If this "
                f"table is an earlier output, give {flag('in_place')} and no {flag('out')}: only "
                f"new rows are asked. Else choose another {flag('name')}, or another id in "
                f"{flag('questions')}."
            )
        check_none_stale(self.plan.rewritten, names)

    def ask_here(self, stores: Sequence[ReadingStore], recipe: int, task: Task) -> None:
        runner, store = self.runners[recipe], stores[recipe]
        if (own_rows := task.own_rows) is None:
            task.ask(runner, store, self._rows, images=self._scan.has_pictures)
        else:
            task.ask(runner, store, lambda: own_rows, images=False)

    def dry_run(self, store: ReadingStore) -> Labelling:
        runner, task = self.runners[0], Task(self._answers, {})
        found = dry_run(runner.session, task.recall(runner, store, self._rows))
        numbered = tuple(one | {"id": str(at)} for at, one in enumerate(found.prompts, 1))
        return Labelling(
            model=runner.session.model,
            rows=self._scan.rows - self._scan.not_rows,
            reused=task.reused,
            dry_run=replace(found, prompts=numbered),
            warnings=tuple(self._progress.warnings),
        )

    def trial(self, store: ReadingStore, count: int) -> Labelling:
        runner, task = self.runners[0], Task(self._answers, {})
        few_golds = [
            id for id in self._answers if len(self._scan.golds.get(id, ())) < shares.FEWEST_GOLDS
        ]
        found = run_trial(
            runner,
            store,
            task.recall(runner, store, self._rows),
            count=count,
            seed=self.plan.seed,
            row_of=lambda item: item.id,
            more_prompts=sum(len(self._examples_to_try(id)) for id in few_golds),
        )
        warnings = tuple(self._progress.warnings)
        return Labelling(
            model=runner.session.model, rows=self._scan.rows, trial=found, warnings=warnings
        )

    def answer(self, ask: Ask) -> None:
        def ask_about_the_table(recipe: int, task: Task) -> None:
            self._tasks.append(task)
            ask(recipe, task)

        golds = self._scan.golds
        ask_about_the_table(0, Task(self._answers, golds))
        self._votes = {id: self._try_the_vote(id, ask) for id in self._answers}
        if self.runners[1:]:
            self._escalate(ask_about_the_table)
        loose = [id for id, own in self._answers.items() if own.count(Mark.LOOSE_BOUND)]
        if new := [id for id in loose if id not in self.columns.with_bounds]:
            self.columns = replace(self.columns, with_bounds=[*self.columns.with_bounds, *new])
            self.check_new_names([column.name for column in self.added])

    def _escalate(self, ask: Ask) -> None:
        theirs, second = self._blank_answers(), self.runners[1]
        self._escalations = escalate(
            self._answers,
            theirs,
            lambda wants: ask(1, Task(theirs, self._scan.golds, wants)),
            lambda id: self._orders(id, second) * requests_a_reading(second.session),
            self._scan,
            self._agree,
            self.plan.seed,
            self._progress,
        )

    def result(self) -> Labelling:
        answers, escalations = self._answers, self._escalations.values()
        failures = [f for own in answers.values() for f in own.failures.values() if f.exit_code]
        if failures:
            self._progress.warn(
                f"{counted(len(failures), 'question')} failed, and the same job will try again. "
                f"The first: {failures[0].message}"
                + (f" {how_to_skip()}" if self._scan.failed else "")
            )
        to_review = len(self._sheet.rows) if self._sheet else None
        totals = {
            id: QuestionShares(id, own, self._checks, self._chosen.gold_is_random, to_review)
            for id, own in answers.items()
        }
        self._warn_of_each_question(totals)
        frame = self.plan.table.frame
        return Labelling(
            model=self.runners[0].session.model,
            rows=self._scan.rows - self._scan.not_rows,
            asked=sum(task.asked for task in self._tasks),
            reused=sum(task.reused for task in self._tasks),
            failed=len(failures),
            skipped=len(self._scan.skipped),
            empty=self._scan.empty - self._scan.not_rows,
            escalated=len({p for own in answers.values() for p in own.marked(Mark.ESCALATED)}),
            requests=sum(task.requests for task in self._tasks) + self._requests_for_votes,
            requests_saved=sum(one.requests_saved for one in escalations) if escalations else None,
            shown=tuple(self.plan.roles.shown),
            shares=self._with_tags({id: own.of_the_table() for id, own in totals.items()}),
            by_group={name: self._group(rows, totals) for name, rows in self.plan.groups.items()},
            tags={id: dict(tags) for id, tags in self.plan.settings.tags.items()},
            to_review=to_review,
            questions={id: self._findings(id, own, totals[id]) for id, own in answers.items()},
            exit_code=max((one.exit_code for one in failures), default=0),
            table=None if frame is None else with_columns(frame, self.added),
        )

    def write(self, result: Labelling, known: str | None = None) -> tuple[str, ...]:
        """`known` is the digest that an older store has for the output."""
        output = self.plan.output
        # These read the table, which the output may replace.
        others = self.write_for_people(result, output.path if output else None)
        if output is None:
            return tuple(others)
        write_over_earlier(
            output, self.added, self.comparison(), [known] if known else [], self._progress.warn
        )
        return (str(output.path), *others)

    def write_for_people(self, result: Labelling, out: Path | None) -> list[str]:
        """The review sheet and the report."""
        written = []
        if self._sheet and out:
            written += self._sheet.write(out, self._answers, self.added, self._progress)
        if report := self._chosen.report:
            write_report(report, result, self.plan, self._answers, self._progress.warn)
            written.append(report)
        return list(map(str, written))

    def comparison(self) -> AnswerComparison:
        plan = self.plan
        how = [
            [one.recipe.identity(), one.record.canaries, [fit.digest for fit in one.setups.fits]]
            for one in (runner.session for runner in self.runners)
        ]
        what = [[id, one.text, one.names, one.descriptions] for id, one in plan.questions.items()]
        setups, settings = self.runners[0].session.setups, plan.settings
        more = [
            setups.rotations,
            setups.examples,
            self._agree,
            settings.constants,
            settings.template,
        ]
        digest = keys.short_digest([how, what, more, plan.roles.shown, repr(plan.row_choice)])
        return AnswerComparison(list(plan.questions), plan.naming_columns, settings.knows, digest)

    def _rows(self) -> Iterator[list[Item] | Failure]:
        return self.plan.reader.rows(self.plan.table)

    def _blank_answers(self) -> dict[str, Answers]:
        rows = self._scan.rows if self.plan.by_row else None
        options = self.plan.options.items()
        return {
            id: Totals(names) if rows is None else Answers(names, rows) for id, names in options
        }

    def _orders(self, id: str, runner: Runner) -> int:
        question = self.plan.questions[id]
        rotations = runner.session.setups.of(question).rotations
        return 2 if self.plan.roles.pair else len(shifts(question, rotations))

    def _shows_golds_in_one_place(self, id: str) -> bool:
        count = len(self.plan.options[id])
        if not self.plan.has_own_options(id) or self._orders(id, self.runners[0]) >= count:
            return False
        golds, places = self._scan.golds.get(id, {}).values(), letters(count).names
        return bool(files_with_golds_in_one_place(("", gold, places) for gold in golds))

    def _marks_shown(self, id: str) -> list[Mark]:
        tunings = (one.session.setups.of(self.plan.questions[id]).tuning for one in self.runners)
        marks = [Mark.ABSTAINED] if any(one and one.threshold for one in tunings) else []
        is_rotated = any(self._orders(id, runner) > 1 for runner in self.runners)
        return [*marks, Mark.FLIPPED] if is_rotated else marks

    def _try_the_vote(self, id: str, ask: Ask) -> VoteMetrics | None:
        """On the gold rows. With too few, on some examples, none of which is shown itself."""
        examples, own = self.plan.examples, self._answers[id]
        if not (examples and examples.is_nearest):
            return None
        if len(own.trials) < shares.FEWEST_GOLDS:
            tried = self._examples_to_try(id)
            rows = [[self._as_item(one, str(at), id)] for at, one in enumerate(tried)]
            golds = {id: {at: one.gold for at, one in enumerate(tried)}}
            own = Answers(own.names, len(tried))
            ask(0, task := Task({id: own}, golds, own_rows=rows))
            self._requests_for_votes += task.requests
        return vote_metrics(own.trials.values())

    def _examples_to_try(self, id: str) -> list[Example]:
        if not ((examples := self.plan.examples) and examples.is_nearest):
            return []
        (fewest, most), pool = _EXAMPLES_TRIED, examples.pool_of(id)
        places = chosen_places(len(pool), min(max(self._scan.rows, fewest), most), self.plan.seed)
        return [pool[at] for at in places if pool[at].question == self.plan.questions[id]]

    def _as_item(self, example: Example, id: str, question_id: str) -> Item:
        """A prompt file may have names that its example lacks."""
        state, settings = example.state, self.plan.settings
        values = None
        if state.values is not None:
            constants = {name: text_of(one) for name, one in settings.constants.items()}
            values = Values(dict.fromkeys(settings.names, "")) | state.values | constants
        return Item(
            id, example.question, None, state.content, values=values, question_id=question_id
        )

    def _correcting_golds(self) -> dict[str, Mapping[int, int]]:
        """Where every row has a gold in the table, a corrected column would only repeat those."""
        plan, rows = self.plan, len(self._scan.askable)
        return {
            id: plan.scan.golds.get(id, {})
            for id, own in self._checks.in_the_table.items()
            if (plan.scan.golds.get(id) and len(own) < rows) or f"{id}_corrected" in plan.rewritten
        }

    def _group(self, rows: Sequence[int], totals: Mapping[str, QuestionShares]) -> Group:
        found = {id: own.of_group(rows) for id, own in totals.items()}
        shares = self._with_tags({id: shares for id, (shares, _) in found.items()})
        return Group(len(rows), shares, {id: findings for id, (_, findings) in found.items()})

    def _with_tags(self, shares: dict[str, Shares]) -> dict[str, Shares]:
        """A question with tags has each tag's share of yes."""
        return shares | {
            id: {tag: shares[own]["yes"] for tag, own in tags.items()}
            for id, tags in self.plan.settings.tags.items()
        }

    def _warn_of_each_question(self, totals: Mapping[str, QuestionShares]) -> None:
        """What holds for several is said once."""
        ids_of: dict[str, list[str]] = {}
        for id, own in self._answers.items():
            for caution in filter(None, (totals[id].caution(), *self._cautions(id, own))):
                ids_of.setdefault(caution, []).append(id)
        self._progress.warn(*(f"{', '.join(ids)}: {caution}" for caution, ids in ids_of.items()))

    def _findings(self, id: str, own: Answers, totals: QuestionShares) -> Findings:
        golds, answered = self._scan.golds.get(id, {}), own.count(Mark.ANSWERED)
        credits = [credit(own.probabilities(p), gold) for p, gold in golds.items() if own.top(p)]
        counts = {mark: own.count(mark) for mark in self.columns.marks[id]}
        grades = grades_of(self.plan.questions[id])
        score = mean_grade(grades, own.mean_probabilities()) if grades else None
        return Findings(
            shares_of="truth" if totals.are_true else "model",
            answered=answered,
            gold_rows=len(golds),
            checked=totals.sample.checked,
            skipped=totals.sample.skipped,
            covered=totals.of_covered_rows(),
            accuracy=fmean(credits) if credits and not self._shows_golds_in_one_place(id) else None,
            mean_score=score if answered else None,
            abstained=counts.get(Mark.ABSTAINED),
            flip_rate=counts[Mark.FLIPPED] / (answered or 1) if Mark.FLIPPED in counts else None,
            nearest=self._votes[id],
            escalation=self._escalations.get(id),
        )

    def _cautions(self, id: str, own: Answers) -> Iterator[str]:
        if (first := own.first(Mark.LOW_MASS)) is not None:
            yield (
                f"On {counted(own.count(Mark.LOW_MASS), 'row')} the label mass is under "
                f"{LOW_LABEL_MASS}: the model would rather say something that is no option. The "
                f"first is row {first + 1:,}, not counting a header. To see what it would say, ask "
                "about that row with `jevify ask`."
            )
        if count := own.count(Mark.LOOSE_BOUND):
            yield (
                f"{counted(count, 'answer')} could be off by more than {BOUND_THAT_MATTERS}. "
                f"The column {quoted(f'{id}_error_bound')} says by how much."
            )
        if any(runner.session.record.is_unverified for runner in self.runners):
            yield "The server worded the prompts itself, and no row was verified."
        if self._shows_golds_in_one_place(id):
            yield (
                "Every gold is in one place among the options, so a model that favours that place "
                f"would seem accurate. For an accuracy, give {flag('rotations', len(own.names))}."
            )
        yield from own.positions.warnings()
        yield from vote_caution(self._votes[id])
