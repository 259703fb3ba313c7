"""The review sheet, with the sampled rows that still need a person; and the least sure rows."""

import heapq
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from jevify.core import keys
from jevify.core.progress import Progress
from jevify.core.writing import file_digest, is_as_written, keep_copy
from jevify.jobs.labelling.answers import Answers, Mark
from jevify.jobs.labelling.checks import KEY, Checks, ReviewKey
from jevify.jobs.labelling.pictures import SheetPictures
from jevify.jobs.labelling.plan import Plan
from jevify.jobs.labelling.sampling import Sampler, priority_by, subject_of
from jevify.suites.layouts.columns import value_at
from jevify.suites.settings import gold_name
from jevify.tables.objects import read_rows
from jevify.tables.source import Fields, NewColumn
from jevify.tables.table import Table
from jevify.tables.writing import Output


def review_paths(out: Path) -> tuple[Path, Path]:
    suffix = ".xlsx" if out.suffix.lower() == ".xlsx" else ".csv"
    return out.with_suffix(f".review{suffix}"), out.with_suffix(f".unsure{suffix}")


class ReviewSheet:
    """Making one draws its sample, and notes that in the store of checks."""

    def __init__(self, checks: Checks, size: int) -> None:
        self._checks, self._plan, self._size = checks, checks.plan, size
        priority, store, golds = priority_by(self._plan.seed), checks.store, self._plan.scan.golds
        samplers = {
            question: Sampler(question, checks.places, golds.get(id, {}), store.draws)
            for id, question in checks.digests.items()
        }
        fewest = self._plan.fewest_new_checks
        draws = [d for one in samplers.values() for d in one.next_draws(size, priority, fewest)]
        self._name = keys.of_review_sheet(
            (draw.question, draw.population.digest, draw.rows, draw.listed) for draw in draws
        )
        if not any(draw.sheet == self._name for draw in store.draws):
            for draw in draws:
                draw.sheet = self._name
            store.draws += draws
        by_subject: dict[str, str] = {}
        for row in sorted({row for draw in draws for row in draw.listed}, key=priority):
            by_subject.setdefault(subject_of(row), row)
        self.rows = list(by_subject.values())
        table_size, questions = str(len(checks.places)), ".".join(checks.digests.values())
        self._keys = [ReviewKey(row, table_size, questions, self._name) for row in self.rows]

    def write(
        self,
        out: Path,
        answers: Mapping[str, Answers],
        added: Sequence[NewColumn],
        progress: Progress,
    ) -> list[Path]:
        """The sheet shows no answers, which would sway whoever fills it in."""
        review, unsure = review_paths(out)
        places, least_sure = [self._checks.places[row] for row in self.rows], self._unsure(answers)
        pictures, shown = SheetPictures(review), _cells_of(self._plan, [*places, *least_sure])
        cells = {place: pictures.save(row) for place, row in shown.items()}
        known, written = [], [review, unsure]
        is_filled_in = (
            review.is_file() and not is_as_written(review) and self._checks.is_filled_in(review)
        )
        if is_filled_in and not places:
            progress.say(f"{review} has been filled in, and is left as it is.")
            written.remove(review)
        elif is_filled_in or not self._is_written(review):
            if is_filled_in:
                progress.say(
                    f"The sheet that was filled in is kept as {keep_copy(review)}. "
                    f"{review} now has the rows to check next."
                )
                known = [file_digest(review)]
            table = self._table([cells[place] for place in places])
            Output(review, table).write(self._columns_to_fill(places), progress.warn, known=known)
        rows = [cells[at] | {one.name: one.value(at) for one in added} for at in least_sure]
        Output(unsure, self._table(rows, added)).write((), progress.warn)
        return [*written, pictures.folder] if pictures.is_used else written

    def _is_written(self, path: Path) -> bool:
        """Whether this very sample is waiting there, in which a person may be at work."""
        there = self._checks.keys_in(path) if path.is_file() else []
        return bool(there) and {key[:3] for key in there} == {key[:3] for key in self._keys}

    def _columns_to_fill(self, places: Sequence[int]) -> list[NewColumn]:
        """A row that is there for one question has the golds that it has for the others."""
        plan = self._plan

        def to_fill(id: str) -> NewColumn:
            names, golds = plan.options[id], plan.scan.golds.get(id, {})
            known = [names[golds[place]] if place in golds else None for place in places]
            wording = "" if plan.questions[id].prompt else plan.questions[id].text
            return NewColumn(gold_name(id), str, known.__getitem__, names, wording)

        return [*map(to_fill, plan.questions), NewColumn(KEY, str, lambda at: str(self._keys[at]))]

    def _unsure(self, answers: Mapping[str, Answers]) -> list[int]:
        golds = self._plan.scan.golds

        def is_open(place: int) -> bool:
            is_answered = all(own.has(place, Mark.ANSWERED) for own in answers.values())
            return is_answered and any(place not in golds.get(id, ()) for id in answers)

        def sureness(place: int) -> float:
            return min(own.confidence(place) for own in answers.values())

        return heapq.nsmallest(self._size, filter(is_open, self._plan.scan.askable), key=sureness)

    def _table(self, rows: list[Fields], added: Sequence[NewColumn] = ()) -> Table:
        columns = [*self._plan.naming_columns, *(column.name for column in added)]
        return Table([replace(read_rows(rows), columns=columns)], rows)


def _cells_of(plan: Plan, places: Iterable[int]) -> dict[int, Fields]:
    """What a person needs to see of these rows."""
    wanted = set(places)
    return {
        place: {name: value_at(row.values | row.shown, name) for name in plan.naming_columns}
        for place, (_, row) in enumerate(plan.table.rows())
        if place in wanted
    }
