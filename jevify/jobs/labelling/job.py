"""The job: answer what the store lacks, escalate, and give the table back."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from statistics import fmean

from jevify.core import blocking
from jevify.core.display import counted
from jevify.core.errors import JevifyError
from jevify.core.progress import Progress
from jevify.core.questions import grades_of, mean_grade
from jevify.core.rows import BOUND_THAT_MATTERS, LOW_LABEL_MASS
from jevify.jobs.evaluation.job import check_plan
from jevify.jobs.labelling import shares
from jevify.jobs.labelling.answers import Answers, Mark, NewColumn
from jevify.jobs.labelling.earlier import check_none_stale
from jevify.jobs.labelling.escalating import Escalation, Wants, escalate
from jevify.jobs.labelling.plan import Plan, check_new_names
from jevify.jobs.labelling.result import Findings, Labelling
from jevify.jobs.labelling.review import write_review
from jevify.jobs.labelling.shown import Subject
from jevify.pipeline.dry_run import PROMPTS_SHOWN, requests_a_reading, shown_prompt
from jevify.pipeline.nearest import Neighbours
from jevify.pipeline.planning import RowPrompter
from jevify.pipeline.runner import Answerer, Task
from jevify.pipeline.stores.readings import Store
from jevify.prompting.rotations import shifts
from jevify.runs.metrics import credit
from jevify.runs.phrases import vote_caution
from jevify.runs.publishing import DryRun
from jevify.runs.votes import VoteMetrics, vote_metrics
from jevify.session import Session
from jevify.suites import Item, select
from jevify.tables.frames import with_columns

# The fewest and the most, where no gold rows show what the vote is worth.
_EXAMPLES_TRIED = (20, 100)


@dataclass(frozen=True)
class Recipes:
    """The first answers every row. A second is for the rows that are escalated."""

    sessions: Sequence[Session]
    names: Sequence[str]
    agree: float


def label_table(
    plan: Plan,
    recipes: Recipes,
    store: Path | None,
    progress: Progress,
    *,
    review: int | None,
    dry_run: bool,
) -> Labelling:
    job = LabelJob(plan, recipes, progress)
    with ExitStack() as stack:
        opened = stack.enter_context(closing(Store(store, read_only=dry_run)))
        answerers = []
        for session in recipes.sessions:
            stack.callback(lambda one: blocking.wait(one.close()), session)
            scan = plan.scan
            prompter = RowPrompter(
                plan.questions, session.setups, plan.shown, plan.choosers, scan.digests
            )
            answerers.append(Answerer(session, prompter, opened, progress))
        if dry_run:
            return job.dry_run(answerers[0])
        try:
            job.answer(*answerers)
        except (KeyboardInterrupt, JevifyError):
            if store and any(session.watch.requests for session in recipes.sessions):
                progress.say(
                    f"The run stopped early, and no table was written. {store} keeps every answer "
                    "up to the last good check. Run it again to ask the rest."
                )
            raise
        result = replace(job.result(), requests=sum(one.requests for one in answerers))
        files = job.write(review)
    return replace(result, files=files, warnings=tuple(progress.warnings))


class LabelJob:
    """The steps of one run: `answer`, then `result` and `write`."""

    def __init__(self, plan: Plan, recipes: Recipes, progress: Progress) -> None:
        self._plan, self._recipes, self._progress = plan, recipes, progress
        self._scan = scan = plan.scan
        self._answers = self._blank_answers(scan.rows)
        for own in self._answers.values():
            own.failures |= scan.unasked
        self._tasks: list[Task] = []
        self._escalations: dict[str, Escalation] = {}
        self._votes: dict[str, VoteMetrics | None] = {}
        self._marks = {id: self._marks_shown(id) for id in plan.questions}
        by = recipes.names if recipes.sessions[1:] else ()
        self._added: list[NewColumn] = [
            one
            for id, own in self._answers.items()
            for one in own.columns(id, self._marks[id], by, grades_of(plan.questions[id]))
        ]
        names = [column.name for column in self._added]
        check_new_names(plan.table, names, plan.rewritten)
        check_none_stale(plan.rewritten, names)
        if plan.output:
            plan.output.check_size(scan.rows, len(names) - len(plan.rewritten))
        items = [Item(id, one, None, "", scan.most_images) for id, one in plan.questions.items()]
        for session in recipes.sessions:
            check_plan(session, items, progress, "labels", pack=False)

    def dry_run(self, first: Answerer) -> Labelling:
        session, task = first.session, self._task(self._answers)
        missing = first.recall(task)
        asks = list(islice(missing, PROMPTS_SHOWN))
        count = len(asks) + sum(1 for _ in missing)
        prompts = tuple(
            shown_prompt(session, replace(ask.item, id=str(at)), "labels", ask.style)
            for at, ask in enumerate(asks, 1)
        )
        return Labelling(
            model=session.model,
            rows=self._scan.rows,
            reused=task.reused,
            dry_run=DryRun(count, count * requests_a_reading(session), prompts),
            warnings=tuple(self._progress.warnings),
        )

    def answer(self, first: Answerer, second: Answerer | None = None) -> None:
        images = bool(self._scan.most_images)
        first.answer(self._task(self._answers), images=images)
        self._votes = {id: self._try_the_vote(id, first) for id in self._answers}
        if second is None:
            return
        theirs = self._blank_answers(self._scan.rows)
        self._escalations = escalate(
            self._answers,
            theirs,
            lambda wants: second.answer(self._task(theirs, wants), images=images),
            lambda id: second.prompter.orders(id) * requests_a_reading(second.session),
            self._scan,
            self._recipes.agree,
            self._plan.seed,
            self._progress,
        )

    def result(self) -> Labelling:
        answers, escalations = self._answers, self._escalations.values()
        failures = [f for own in answers.values() for f in own.failures.values() if f.exit_code]
        if failures:
            self._progress.warn(
                f"{counted(len(failures), 'question')} failed, and the same job will try again. "
                f"The first: {failures[0].message}"
            )
        for session in self._recipes.sessions:
            self._progress.warn(*session.unchecked_origins())
        for id, own in answers.items():
            self._progress.warn(*(f"{id}: {caution}" for caution in self._cautions(id, own)))
        frame = self._plan.table.frame
        return Labelling(
            model=self._recipes.sessions[0].model,
            rows=self._scan.rows,
            asked=sum(task.asked for task in self._tasks),
            reused=sum(task.reused for task in self._tasks),
            failed=len(failures),
            empty=sum(not one.exit_code for one in self._scan.unasked.values()),
            escalated=len({p for own in answers.values() for p in own.marked(Mark.ESCALATED)}),
            requests_saved=sum(one.requests_saved for one in escalations) if escalations else None,
            shown=tuple(self._plan.shown.names),
            shares={id: self._shares(id, own) for id, own in answers.items()},
            questions={id: self._findings(id, own) for id, own in answers.items()},
            exit_code=max((one.exit_code for one in failures), default=0),
            table=None if frame is None else with_columns(frame, self._added),
        )

    def write(self, review: int | None) -> tuple[str, ...]:
        if (output := self._plan.output) is None:
            return ()
        # These read the table, which the output may replace.
        samples = tuple(self._write_review(output.path, review))
        output.write(self._added, self._progress.warn)
        return (str(output.path), *samples)

    def _write_review(self, out: Path, count: int | None) -> Iterator[str]:
        plan, warn = self._plan, self._progress.warn
        if count:
            about = plan.shown, plan.scan, plan.questions, self._answers, self._added
            yield from map(str, write_review(out, count, plan.seed, *about, warn))

    def _blank_answers(self, rows: int) -> dict[str, Answers]:
        return {id: Answers(names, rows) for id, names in self._plan.options.items()}

    def _task(self, answers: Mapping[str, Answers], wants: Wants = lambda *_: True) -> Task:
        self._tasks.append(Task(self._plan.shown.subjects, answers, self._scan.golds, wants))
        return self._tasks[-1]

    def _marks_shown(self, id: str) -> list[Mark]:
        question, sessions = self._plan.questions[id], self._recipes.sessions
        setups = [session.setups.of(question) for session in sessions]
        has_threshold = any(one.tuning and one.tuning.threshold for one in setups)
        is_rotated = any(len(shifts(question, one.rotations)) > 1 for one in setups)
        has_orders = is_rotated or bool(self._plan.shown.pair)
        return [Mark.ABSTAINED] * has_threshold + [Mark.FLIPPED] * has_orders

    def _try_the_vote(self, id: str, answerer: Answerer) -> VoteMetrics | None:
        """On the gold rows. With too few, on some examples, none of which is shown itself."""
        if not isinstance(self._plan.choosers.get(id), Neighbours):
            return None
        own = self._answers[id]
        if len(own.trials) < shares.FEWEST_GOLDS:
            fewest, most = _EXAMPLES_TRIED
            limit = min(max(self._scan.rows, fewest), most)
            tried = select(self._plan.pools[id], limit=limit, seed=self._plan.seed)
            golds = {place: item.gold or 0 for place, item in enumerate(tried)}
            subjects = [Subject(self._plan.shown.completed(item.state)) for item in tried]
            own = Answers(own.names, len(tried))
            answerer.answer(Task(lambda: subjects, {id: own}, {id: golds}), images=False)
        return vote_metrics(own.trials.values())

    def _golds(self, id: str) -> Mapping[int, int]:
        golds = self._scan.golds.get(id, {})
        return golds if len(golds) >= shares.FEWEST_GOLDS else {}

    def _shares(self, id: str, own: Answers) -> dict[str, shares.Share]:
        rows, golds = len(self._scan.askable), self._golds(id)
        found = shares.true_shares(own, rows, golds) if golds else shares.model_shares(own)
        return dict(zip(own.names, found, strict=True))

    def _findings(self, id: str, own: Answers) -> Findings:
        golds, answered = self._scan.golds.get(id, {}), own.count(Mark.ANSWERED)
        credits = [credit(own.probabilities(p), gold) for p, gold in golds.items() if own.top(p)]
        counts = {mark: own.count(mark) for mark in self._marks[id]}
        grades = grades_of(self._plan.questions[id])
        score = mean_grade(grades, own.mean_probabilities()) if grades else None
        return Findings(
            shares_of="truth" if self._golds(id) else "model",
            answered=answered,
            gold_rows=len(golds),
            accuracy=fmean(credits) if credits else None,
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
            yield f"{counted(count, 'answer')} could be off by more than {BOUND_THAT_MATTERS}."
        if any(session.record.rung == "native" for session in self._recipes.sessions):
            yield "The server worded the prompts itself, and no row was verified."
        if golds := self._golds(id):
            if shares.looks_chosen(own, self._scan.askable, golds):
                yield (
                    "The gold rows do not look like a random sample, and the shares hold only if "
                    "they are one. `review` draws one."
                )
        elif self._scan.golds.get(id):
            yield f"True shares need {shares.FEWEST_GOLDS} gold rows, so these are the model's."
        yield from vote_caution(self._votes[id])
