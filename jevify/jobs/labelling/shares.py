"""Each option's share: the model's own, or the true one by prediction-powered inference."""

from array import array
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import fsum, sqrt
from statistics import fmean
from typing import NamedTuple

from jevify.core.intervals import Z_95, Interval
from jevify.jobs.labelling.answers import Answers, Mark

FEWEST_GOLDS = 10
# Rows that were skipped, and rows that no sample covers, could have any answer. Up to these
# shares they widen an interval. Beyond them it would say too little to be quoted.
MOST_SKIPPED, MOST_UNCOVERED, MOST_UNCOVERED_IN_A_GROUP = 0.5, 0.02, 0.1

# A sample that shows no error still leaves room for three, as the rule of three has it.
_LEAST_SQUARES = (3 / Z_95) ** 2
_SKEW_SHIFT = (2 * Z_95**2 + 1) / 6  # from the Edgeworth expansion of a t statistic
_UNLIKELY_STRETCH = 0.005
_SUSPICIOUS = 4  # standard errors


@dataclass(frozen=True)
class Share:
    """The part of the rows that has one option."""

    share: float | None  # None where no row has an answer
    interval: Interval | None = None  # None for the model's share, which is a count


@dataclass(frozen=True)
class Sample:
    """Random rows, by their places. One that has no gold was skipped."""

    places: Sequence[int]
    golds: Mapping[int, int]  # other rows may have one too
    # For each row that had a chance to be sampled: one in how many of its kind were.
    weights: Mapping[int, float]

    @classmethod
    def simple(cls, golds: Mapping[int, int], rows: Sequence[int]) -> "Sample":
        """These golds are a random part of these rows."""
        return cls(list(golds), golds, dict.fromkeys(rows, len(rows) / len(golds)))

    @cached_property
    def members(self) -> frozenset[int]:
        return frozenset(self.places)

    @property
    def checked(self) -> int:
        return sum(place in self.golds for place in self.places)

    @property
    def skipped(self) -> int:
        return len(self.places) - self.checked

    def within(self, rows: Sequence[int]) -> "Sample":
        weights = {place: self.weights[place] for place in rows if place in self.weights}
        return Sample([place for place in rows if place in self.members], self.golds, weights)


class _Fit(NamedTuple):
    variance: float
    share: float
    shift: float

    def end(self, side: int) -> float:
        """Of the interval, below for -1 and above for 1."""
        return min(max(self.share, 0), 1) + self.shift + side * Z_95 * sqrt(self.variance)


def model_shares(answers: Answers) -> list[Share]:
    answered = answers.count(Mark.ANSWERED)
    return [Share(rows / answered if answered else None) for rows in answers.rows_with_each()]


class Estimator:
    """One question's shares among any of the rows."""

    def __init__(self, answers: Answers) -> None:
        self._answers, self._counted = answers, answers.counted()
        self._probabilities = list(map(answers.option, range(len(answers.names))))

    def model_shares(self, rows: Sequence[int]) -> list[Share]:
        sums = [_sum(counted, rows) for counted in self._counted]
        return [Share(own / fsum(sums) if any(sums) else None) for own in sums]

    def true_shares(
        self, rows: Sequence[int], sample: Sample, most_uncovered: float = MOST_UNCOVERED
    ) -> list[Share] | None:
        """`sample` is within the rows. None if it is too small, or says too little of them."""
        covered = list(sample.weights)
        uncovered = 1 - len(covered) / len(rows)
        if (
            sample.checked < FEWEST_GOLDS
            or sample.skipped > MOST_SKIPPED * len(sample.places)
            or uncovered > most_uncovered
            or (worth := _worth(sample)) < FEWEST_GOLDS - 1e-9
        ):
            return None
        found = [self._of_option(at, sample, covered, worth) for at in range(len(self._counted))]
        total, shares = fsum(estimate for estimate, _, _ in found), []
        for estimate, low, high in found:
            share = estimate / total
            low, high = low * (1 - uncovered), high * (1 - uncovered) + uncovered
            shares.append(Share(share, (max(min(low, share), 0.0), min(max(high, share), 1.0))))
        return shares

    def _of_option(
        self, option: int, sample: Sample, covered: Sequence[int], worth: float
    ) -> tuple[float, float, float]:
        """The estimate, and its interval. A row whose answer failed counts as no option."""
        places, golds, probabilities = sample.places, sample.golds, self._probabilities[option]
        total = fsum(map(sample.weights.__getitem__, places))
        parts = [sample.weights[place] / total for place in places]
        # A model's probabilities may say more than its answers do, or less.
        predictions = [
            ([said[place] for place in places], _sum(said, covered) / len(covered))
            for said in (self._counted[option], probabilities)
        ]

        def fit(if_skipped: float | None) -> _Fit:
            truths = [
                float(golds[place] == option)
                if place in golds
                else (probabilities[place] if if_skipped is None else if_skipped)
                for place in places
            ]
            return min(_fit(truths, *one, parts, worth, len(covered)) for one in predictions)

        likely = fit(None)
        low, high = (fit(0), fit(1)) if sample.skipped else (likely, likely)
        return max(likely.share, 0), low.end(-1), high.end(1)


def looks_chosen(answers: Answers, places: Sequence[int], golds: Mapping[int, int]) -> bool:
    """Whether the gold rows differ from the rest, in place or in confidence, beyond chance."""
    # Rows that were added after the sample leave a long stretch with no gold at one end.
    ends = bisect_left(places, min(golds)), len(places) - 1 - bisect_left(places, max(golds))
    if (1 - max(ends) / len(places)) ** len(golds) < _UNLIKELY_STRETCH:
        return True
    for measure in (float, answers.confidence):
        values = array("d", map(measure, places))
        mean = fmean(values)
        error = sqrt(fmean((value - mean) ** 2 for value in values) / len(golds))
        if abs(fmean(map(measure, golds)) - mean) > _SUSPICIOUS * error + 1e-9:
            return True
    return False


def _sum(values: Sequence[float], places: Sequence[int]) -> float:
    return fsum(map(values.__getitem__, places))


def _worth(sample: Sample) -> float:
    """How many rows of equal weight the sample is worth (Kish 1965)."""
    weights = [sample.weights[place] for place in sample.places]
    # A group may by chance have no sampled row from a thinly sampled part of it.
    expected = len(sample.weights) ** 2 / fsum(sample.weights.values())
    return min(fsum(weights) ** 2 / fsum(weight**2 for weight in weights), 2 * expected)


def _fit(
    truths: Sequence[float],
    said: Sequence[float],
    said_by_all: float,
    parts: Sequence[float],
    worth: float,
    rows: int,
) -> _Fit:
    """The golds' mean, corrected by how the model's answers on them differ from those on all.

    `parts` are the sampled rows' weights, and add up to 1.
    """
    truth, mean = fmean(truths, parts), fmean(said, parts)
    points = [(y - truth, x - mean, part) for y, x, part in zip(truths, said, parts, strict=True)]
    spread, joint = (fsum(p * x * x for _, x, p in points), fsum(p * y * x for y, x, p in points))
    trust = min(max(joint / spread, 0), 1) if spread > 1e-12 else 0
    squares = [(y - trust * x) ** 2 for y, x, _ in points]
    # The few rows that weigh most may all be right by luck, so the plain mean is a floor.
    square = max(fmean(squares, [part**2 for part in parts]), fmean(squares))
    # The second term is for the rows being a sample themselves, of next week's for one.
    variance = square / (worth - 1) + trust**2 * spread / rows
    share = truth + trust * (said_by_all - mean)
    # A rare class's count is skewed, which a normal interval misses on one side.
    shift = _SKEW_SHIFT * (1 - 2 * share) / worth
    return _Fit(max(variance, _LEAST_SQUARES / worth**2), share, shift)
