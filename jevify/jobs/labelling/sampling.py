"""A random sample that grows with its table.

Each draw is from the rows that no earlier one covers, at the rate of the earlier ones. Rows that
were in the same draws form a stratum, and each sampled row stands for its part of that stratum.
"""

import heapq
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import groupby

from jevify.core import keys
from jevify.jobs.labelling.shares import MOST_UNCOVERED, Sample
from jevify.pipeline.stores.checks import Draw, Population

Priority = Callable[[str], bytes]  # of a row, by its key. The lowest is drawn first.


def priority_by(seed: int) -> Priority:
    return lambda row: keys.binary_digest("review", seed, row)


def subject_of(row: str) -> str:
    """The part of a row's key that rows with the same text share."""
    return row.partition(".")[0]


def note_filled(draw: Draw, subjects: Collection[str]) -> None:
    """A person has filled in these rows of the draw's sheet."""
    filled = (at for at, row in enumerate(draw.rows, 1) if row in draw.listed)
    last = max((at for at in filled if subject_of(draw.rows[at - 1]) in subjects), default=0)
    draw.filled = max(draw.filled, last)


class Sampler:
    """For one question. `places` has the place of each row that can be asked, by its key."""

    def __init__(
        self,
        question: str,
        places: Mapping[str, int],
        golds: Mapping[int, int],
        draws: Iterable[Draw],
    ) -> None:
        self._question, self._places, self._golds = question, places, golds
        self._draws = [one for one in draws if one.question == question and one.is_begun]
        self._drawn = {row for draw in self._draws for row in draw.rows if row in places}

    @cached_property
    def sample(self) -> Sample:
        places, strata = self._places, dict[int, int]()
        for bit, draw in enumerate(self._draws):
            for row in draw.population.rows:
                if (place := places.get(row)) is not None:
                    strata[place] = strata.get(place, 0) | 1 << bit
        gap = max(map(self._longest_gap, self._draws), default=0)
        reached = (row for draw in self._draws for row in self._reached(draw, gap))
        sampled = sorted({places[row] for row in reached if row in places})
        sizes, counts = Counter(strata.values()), Counter(map(strata.get, sampled))
        weight = {stratum: sizes[stratum or 0] / count for stratum, count in counts.items()}
        weights = {place: weight[own] for place, own in strata.items() if own in weight}
        return Sample(sampled, self._golds, weights)

    @property
    def first_size(self) -> int:
        """A number of rows to ask for that covers the new ones, and does no more."""
        return min(len(self._draws[0].rows), len(self._drawn)) if self._draws else 0

    def next_draws(self, size: int, priority: Priority, fewest_new: int = 1) -> list[Draw]:
        """One of at most `size` rows to cover the new ones, and one to bring all up to `size`."""
        covered, drawn, draws = self.sample.weights, set(self._drawn), []
        new = [row for row, place in self._places.items() if place not in covered]
        count = size
        if covered:
            rate = sum(self._places[row] in covered for row in drawn) / len(covered)
            is_needed = len(new) > MOST_UNCOVERED * len(self._places)
            count = min(max(round(rate * len(new)), fewest_new if is_needed else 0), size)
        seen = {subject_of(row) for draw in self._draws for row in draw.listed}

        def draw(count: int, population: Collection[str]) -> None:
            others = (row for row in population if row not in drawn)
            if count > 0 and (rows := heapq.nsmallest(count, others, key=priority)):
                drawn.update(rows)
                listed = self._needing_a_person(rows, seen)
                draws.append(Draw(self._question, Population(list(population)), rows, listed))

        draw(count, new)
        draw(size - len(drawn), self._places)
        return draws

    def _needing_a_person(self, rows: Sequence[str], seen: set[str]) -> set[str]:
        """Nobody is shown a text twice, also one that they skipped. Adds to `seen`."""
        listed = set()
        for row in rows:
            if self._places[row] not in self._golds and subject_of(row) not in seen:
                listed.add(row)
                seen.add(subject_of(row))
        return listed

    def _longest_gap(self, draw: Draw) -> int:
        """The most rows in a row that the person skipped."""
        shown = (row for row in draw.rows[: draw.filled] if row in draw.listed)
        is_blank = (self._places[row] not in self._golds for row in shown if row in self._places)
        return max((len(list(run)) for blank, run in groupby(is_blank) if blank), default=0)

    def _reached(self, draw: Draw, gap: int) -> Sequence[str]:
        """Blank rows at the end are where the person stopped, unless they look like a skip."""
        blank = sum(row in draw.listed for row in draw.rows[draw.filled :])
        return draw.rows if blank <= 2 * gap else draw.rows[: draw.filled]
