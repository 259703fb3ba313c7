"""`label` on Ray: the same job, in which each pass over the table is spread over the actors."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from math import ceil
from pathlib import Path

from jevify.core.errors import InputError
from jevify.core.progress import Progress
from jevify.jobs.labelling import shares
from jevify.jobs.labelling.answers import Answers, Mark
from jevify.jobs.labelling.job import LabelJob, Recipes
from jevify.jobs.labelling.plan import check_new_names
from jevify.jobs.labelling.ray_scan import CorpusPlan, on_table
from jevify.jobs.labelling.ray_workers import AnsweredPart, Assignment, PartAnswerer, write_part
from jevify.jobs.labelling.result import Labelling
from jevify.pipeline.cluster.pool import pool_size, spread
from jevify.pipeline.planning import RowPrompter
from jevify.pipeline.runner import Answerer, Task
from jevify.pipeline.settings import SessionSettings
from jevify.session import Session
from jevify.tables import parts as corpus
from jevify.tables.locations import Location
from jevify.tables.parts import TableFile
from jevify.tables.table import Table
from jevify.tables.writing.parts_folder import PartsFolder


class CorpusJob(LabelJob):
    """The driver holds no row. It holds each row's numbers only if `plan.by_row`."""

    def __init__(
        self,
        plan: CorpusPlan,
        recipes: Recipes,
        stores: Location,
        folder: PartsFolder | None,
        actors: int | None,
        progress: Progress,
    ) -> None:
        self._corpus, self._stores, self._folder, self._actors = plan, stores, folder, actors
        self._most_parts = len(plan.files) - 1 + ceil(plan.scan.rows / corpus.FEWEST_ROWS)
        self._starts: list[int] = []
        super().__init__(plan, recipes, progress)
        if folder:
            check_new_names(plan.table, [*(one.name for one in self._added), folder.place_column])

    def run(self, settings: Sequence[SessionSettings], review: int | None) -> Labelling:
        pairs = zip(self._recipes.sessions, settings, strict=True)
        answerers = [_PoolAnswerer(self, self._corpus, *pair) for pair in pairs]
        self.answer(*answerers)
        requests = sum(one.requests for one in answerers)
        result = replace(self.result(), requests=requests, empty=self._corpus.empty)
        return replace(result, files=self.write(review), warnings=tuple(self._progress.warnings))

    def spread_task(self, task: Task, settings: SessionSettings) -> int:
        """Fill in the task's answers. Returns the requests that it took."""
        plan, is_table = self._corpus, task in self._tasks
        subjects = [] if is_table else list(task.subjects())
        rows = self._scan.rows if is_table else len(subjects)
        wanted = {
            id: bytes(own.is_open(place) and task.wants(id, place) for place in range(rows))
            for id, own in task.answers.items()
            if plan.by_row
        }
        job = Assignment(
            questions=plan.questions,
            options={id: own.names for id, own in task.answers.items()},
            shown=on_table(plan.shown, Table([])),
            choosers=plan.choosers,
            marks=self._marks,
            golds=task.golds,
            wanted=wanted,
            stores=self._stores,
            output=self._folder if is_table and not plan.by_row else None,
        )
        worker, requests = partial(PartAnswerer, settings, job), 0
        size = pool_size(settings, self._actors, self._most_parts if is_table else 1)
        if is_table:
            parts = spread(plan.files, TableFile.parts, worker, size, self._progress)
            parts = self._each_row_once(parts)
        else:
            parts = spread([[subjects]], iter, worker, size, self._progress)
        for part in parts:
            for id, own in part.answers.items():
                task.answers[id].absorb(part.start, own)
            task.asked += part.asked
            task.reused += part.reused
            requests += part.requests
        return requests

    def write(self, review: int | None) -> tuple[str, ...]:
        plan, folder = self._corpus, self._folder
        if folder is None:
            return super().write(review)
        if plan.by_row:
            write = partial(write_part, folder, self._added)
            size = pool_size(None, self._actors, self._most_parts)
            parts = spread(plan.files, TableFile.parts, lambda _: write, size, self._progress)
            list(self._each_row_once(parts))
        folder.publish(self._starts)
        return (str(folder.out), *self._write_review(Path(folder.out.path), review))

    def _each_row_once(self, parts: Iterable[AnsweredPart]) -> Iterator[AnsweredPart]:
        ends: dict[int, int] = {}
        with self._progress.counting(self._scan.rows) as advance:
            for part in (part for part in parts if part.start not in ends):
                ends[part.start] = part.start + part.rows
                for _ in range(part.rows):
                    advance(None)
                yield part
        self._starts = sorted(ends)
        if [*self._starts, self._scan.rows] != [0, *map(ends.get, self._starts)]:
            raise InputError(
                "The files changed while they were being labelled, so nothing was written. "
                "Run it again: the answers are kept."
            )

    def _blank_answers(self, rows: int) -> dict[str, Answers]:
        if self._corpus.by_row:
            return super()._blank_answers(rows)
        return {id: _Totals(names) for id, names in self._plan.options.items()}

    def _shares(self, id: str, own: Answers) -> dict[str, shares.Share]:
        return own.model_shares() if isinstance(own, _Totals) else super()._shares(id, own)


class _PoolAnswerer(Answerer):
    """Its own session says how questions are asked, and asks none."""

    def __init__(
        self, job: CorpusJob, plan: CorpusPlan, session: Session, settings: SessionSettings
    ) -> None:
        self.session, self.requests = session, 0
        self.prompter = RowPrompter(
            plan.questions, session.setups, plan.shown, plan.choosers, plan.scan.digests
        )
        self._job, self._settings = job, settings

    def answer(self, task: Task, *, images: bool) -> None:
        self.requests += self._job.spread_task(task, self._settings)


class _Totals(Answers):
    """Sums over the parts, where no figure needs the single rows."""

    def __init__(self, names: Sequence[str]) -> None:
        super().__init__(names, 0)
        self._counts: Counter[Mark] = Counter()
        self._firsts: dict[Mark, int] = {}
        self._rows_with, self._sums = [0.0] * len(names), [0.0] * len(names)

    def absorb(self, start: int, part: Answers) -> None:
        self.failures |= {start + at: why for at, why in part.failures.items() if why.exit_code}
        counts = {mark: part.count(mark) for mark in Mark}
        self._counts.update(counts)
        for mark in Mark:
            if (first := part.first(mark)) is not None:
                self._firsts[mark] = min(start + first, self._firsts.get(mark, start + first))
        for option, mean in enumerate(part.mean_probabilities()):
            self._sums[option] += mean * counts[Mark.ANSWERED]
        for option, own in enumerate(shares.model_shares(part)):
            self._rows_with[option] += round((own.share or 0) * counts[Mark.ANSWERED], 9)

    def count(self, mark: Mark) -> int:
        return self._counts[mark]

    def first(self, mark: Mark) -> int | None:
        return self._firsts.get(mark)

    def mean_probabilities(self) -> list[float]:
        return [total / (self.count(Mark.ANSWERED) or 1) for total in self._sums]

    def model_shares(self) -> dict[str, shares.Share]:
        answered = self.count(Mark.ANSWERED)
        found = (shares.Share(rows / answered if answered else None) for rows in self._rows_with)
        return dict(zip(self.names, found, strict=True))
