"""`label`'s steps: answer what the store lacks, escalate, and give the table back.

`local.py`, `stream.py` and `on_ray.py` each run them in their own way.
"""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from jevify.core import keys
from jevify.core.display import counted, listed, quoted
from jevify.core.errors import InputError
from jevify.core.flags import flag
from jevify.core.writing import is_as_written
from jevify.jobs.labelling import shares
from jevify.jobs.labelling.answers import Answers, Failure, Mark, Totals
from jevify.jobs.labelling.asking import Task
from jevify.jobs.labelling.checks import Checks
from jevify.jobs.labelling.columns import AnswerColumns
from jevify.jobs.labelling.earlier import (
    AnswerComparison,
    check_none_stale,
    write_over_earlier,
)
from jevify.jobs.labelling.escalating import Escalation, escalate
from jevify.jobs.labelling.examples import examples_as_items
from jevify.jobs.labelling.findings import AnsweredQuestion, group_of, shares_of, warnings_of
from jevify.jobs.labelling.options import LabelOptions, how_to_label_in_place
from jevify.jobs.labelling.page import write_report
from jevify.jobs.labelling.plan import Plan
from jevify.jobs.labelling.result import Labelling
from jevify.jobs.labelling.review import ReviewSheet, review_paths
from jevify.jobs.labelling.totals import QuestionShares
from jevify.pipeline.cost import dry_run, requests_a_reading
from jevify.pipeline.inputs import Inputs
from jevify.pipeline.runner import Runner
from jevify.pipeline.stores.checks import CheckStore
from jevify.pipeline.stores.readings import ReadingStore
from jevify.pipeline.trial import run_trial
from jevify.prompting.labels import letters
from jevify.prompting.rotations import shifts
from jevify.runs.positions import files_with_golds_in_one_place
from jevify.runs.votes import VoteMetrics, vote_metrics
from jevify.suites import Item
from jevify.suites.items import how_to_skip
from jevify.tables.objects import with_columns
from jevify.tables.source import NewColumn

Ask = Callable[[int, Task], None]  # with the first recipe, or the second


def stopped_early(store: object) -> str:
    return (
        "The run stopped early, and no table was written. The answers up to the server's last "
        f"passed check are kept in {store}. Run it again to ask the rest."
    )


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
                f"The answers need a column {quoted(taken[0])}, and that name is taken. Rename the "
                f"question, with {flag('name')} or in the questions file. "
                + how_to_label_in_place()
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
            more_prompts=sum(len(examples_as_items(self.plan, id)) for id in few_golds),
        )
        warnings = tuple(self._progress.warnings)
        return Labelling(
            model=runner.session.model, rows=self._scan.rows, trial=found, warnings=warnings
        )

    def answer(self, ask: Ask) -> None:
        def ask_about_the_table(recipe: int, task: Task) -> None:
            self._tasks.append(task)
            ask(recipe, task)

        ask_about_the_table(0, Task(self._answers, self._checks.given))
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
            lambda wants: ask(1, Task(theirs, self._checks.given, wants)),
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
                f"{counted(len(failures), 'question')} failed, and will be tried again on the "
                f"next run. The first failure: {failures[0].message}"
                + (f" {how_to_skip()}" if self._scan.failed else "")
            )
        to_review = len(self._sheet.rows) if self._sheet else None
        questions = {id: self._answered(id, to_review) for id in answers}
        self._progress.warn(*warnings_of(questions))
        frame, tags = self.plan.table.frame, self.plan.settings.tags
        return Labelling(
            model=self.runners[0].session.model,
            rows=self._scan.rows - self._scan.not_rows,
            asked=sum(task.asked for task in self._tasks),
            reused=sum(task.reused for task in self._tasks),
            failed=len(failures),
            skipped=len(self._scan.skipped),
            empty=self._scan.empty - self._scan.not_rows,
            limited_to=self.plan.limited_to,
            escalated=len({p for own in answers.values() for p in own.marked(Mark.ESCALATED)}),
            requests=sum(task.requests for task in self._tasks) + self._requests_for_votes,
            requests_saved=sum(one.requests_saved for one in escalations) if escalations else None,
            shown=tuple(self.plan.roles.shown),
            shares=shares_of(questions, tags),
            by_group={
                name: group_of(rows, questions, tags) for name, rows in self.plan.groups.items()
            },
            tags={id: dict(own) for id, own in tags.items()},
            to_review=to_review,
            questions={id: own.findings for id, own in questions.items()},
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

    def _answered(self, id: str, to_review: int | None) -> AnsweredQuestion:
        own = self._answers[id]
        return AnsweredQuestion(
            id=id,
            plan=self.plan,
            answers=own,
            shares=QuestionShares(id, own, self._checks, self._chosen.gold_is_random, to_review),
            marks=self.columns.marks[id],
            vote=self._votes[id],
            escalation=self._escalations.get(id),
            has_golds_in_one_place=self._shows_golds_in_one_place(id),
            is_unverified=any(runner.session.record.is_unverified for runner in self.runners),
        )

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
            tried = examples_as_items(self.plan, id)
            rows = [[item] for item, _ in tried]
            golds = {id: {at: gold for at, (_, gold) in enumerate(tried)}}
            own = Answers(own.names, len(tried))
            ask(0, task := Task({id: own}, golds, own_rows=rows))
            self._requests_for_votes += task.requests
        return vote_metrics(own.trials.values())

    def _correcting_golds(self) -> dict[str, Mapping[int, int]]:
        """Where every row has a gold in the table, a corrected column would only repeat those."""
        plan, rows = self.plan, len(self._scan.askable)
        return {
            id: plan.scan.golds.get(id, {})
            for id, own in self._checks.in_the_table.items()
            if (plan.scan.golds.get(id) and len(own) < rows) or f"{id}_corrected" in plan.rewritten
        }
