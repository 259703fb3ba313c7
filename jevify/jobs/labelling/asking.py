"""One recipe's answers to a table's rows: from the store where it has them, else by asking."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from jevify.core.rows import BOUND_THAT_MATTERS, LOW_LABEL_MASS
from jevify.jobs.labelling.answers import Answers, Failure, Mark
from jevify.pipeline.planning import PlannedItem
from jevify.pipeline.runner import Row, Runner, Store
from jevify.runs.votes import VotedRow
from jevify.suites import Item

Rows = Callable[[], Iterable[list[Item] | Failure]]  # starts again on each call
Wants = Callable[[str, int], bool]  # by a question's id and a row's place


@dataclass
class Task:
    """Answers to fill in. They are for the table's rows, unless there are `own_rows`."""

    answers: Mapping[str, Answers]
    golds: Mapping[str, Mapping[int, int]]
    wants: Wants = lambda *_: True
    own_rows: Sequence[list[Item]] | None = None
    asked: int = 0  # questions, however many orders each took
    reused: int = 0
    requests: int = 0

    def ask(self, runner: Runner, store: Store, rows: Rows, *, images: bool) -> None:
        before = runner.requests
        if missing := sum(1 for _ in self.recall(runner, store, rows)):
            with runner.progress.counting(missing) as advance:
                runner.run(store, self.open_rows(rows), advance, images=images, take=self.take)
        elif self.reused:
            runner.verify(images=images)
        self.requests += runner.requests - before

    def recall(self, runner: Runner, store: Store, rows: Rows) -> Iterator[PlannedItem]:
        """Fill in what the store has, and give the items that it lacks."""
        return runner.recall(store, self.open_rows(rows), self.take)

    def open_rows(self, rows: Rows) -> Iterator[Row]:
        for place, row in enumerate(rows()):
            wanted = [
                id
                for id, own in self.answers.items()
                if own.is_open(place) and self.wants(id, place)
            ]
            if not isinstance(row, Failure):
                yield [item for item in row if self._id(item) in wanted]
                continue
            for id in wanted:  # such as a row whose image has gone since the scan
                self.answers[id].failures[place] = row

    def take(self, planned: PlannedItem) -> None:
        id, place = self._id(planned.item), int(planned.item.id)
        answers = self.answers[id]
        self.asked += bool(planned.costs)
        if failure := planned.failure:
            answers.failures[place] = Failure(str(failure), failure.exit_code)
            return
        self.reused += not planned.costs
        answer, _, model, vote = planned.answered()
        # The table names an answer by its column, wherever the model saw it.
        by_column = sorted(zip(planned.item.option_columns, answer.values, strict=False))
        values = [value for _, value in by_column] or answer.values
        found = (
            (Mark.ABSTAINED, answer.abstained),
            (Mark.FLIPPED, answer.flipped),
            (Mark.LOW_MASS, answer.label_mass is not None and answer.label_mass < LOW_LABEL_MASS),
            (Mark.LOOSE_BOUND, answer.error_bound > BOUND_THAT_MATTERS),
        )
        answers.put(place, values, sum(mark.value for mark, holds in found if holds))
        answers.positions.add(answer)
        if answer.error_bound > BOUND_THAT_MATTERS:
            answers.loose_bounds[place] = answer.error_bound
        if model and vote and (gold := self.golds.get(id, {}).get(place)) is not None:
            answers.trials[place] = VotedRow(answer.values, model, vote, gold)

    def _id(self, item: Item) -> str:
        return item.question_id or next(iter(self.answers))
