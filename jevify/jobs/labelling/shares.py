"""Each option's share: the model's own, or the true one by prediction-powered inference."""

from array import array
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import fsum, sqrt
from statistics import fmean
from typing import NamedTuple

from jevify.core.intervals import Z_95, Interval
from jevify.jobs.labelling.answers import Answers, Mark

FEWEST_GOLDS = 10

# A sample that shows no error still leaves room for three, as the rule of three has it.
_LEAST_SQUARES = (3 / Z_95) ** 2
_SKEW_SHIFT = (2 * Z_95**2 + 1) / 6  # from the Edgeworth expansion of a t statistic
_SUSPICIOUS = 4  # standard errors


@dataclass(frozen=True)
class Share:
    """The part of the rows that has one option."""

    share: float | None  # None where no row has an answer
    interval: Interval | None = None  # None for the model's share, which is a count


class Sample(NamedTuple):
    """The places of the gold rows that are random: drawn by jevify, or on the user's word."""

    drawn: set[int]
    declared: set[int]


class _Fit(NamedTuple):
    variance: float
    share: float
    shift: float


def model_shares(answers: Answers) -> list[Share]:
    answered = answers.count(Mark.ANSWERED)
    return [Share(rows / answered if answered else None) for rows in answers.rows_with_each()]


def true_shares(answers: Answers, rows: int, golds: Mapping[int, int]) -> list[Share]:
    """`golds` are a random part of the `rows`. One that failed counts as no option."""
    fits = []
    for option, counted in enumerate(answers.counted()):
        truths = [float(gold == option) for gold in golds.values()]
        # A model's probabilities may say more than its answers do, or less.
        fits.append(
            min(
                _fit(truths, [said[place] for place in golds], fsum(said) / rows, rows)
                for said in (counted, answers.option(option))
            )
        )
    total = fsum(max(fit.share, 0) for fit in fits)
    shares = []
    for variance, estimate, shift in fits:
        share, spread = max(estimate, 0) / total, Z_95 * sqrt(variance)
        centre = min(max(estimate, 0), 1) + shift
        interval = max(min(centre - spread, share), 0.0), min(max(centre + spread, share), 1.0)
        shares.append(Share(share, interval))
    return shares


def looks_chosen(answers: Answers, places: Sequence[int], golds: Mapping[int, int]) -> bool:
    """Whether the gold rows differ from the rest, in place or in confidence, beyond chance."""
    for measure in (float, answers.confidence):
        values = array("d", map(measure, places))
        mean = fmean(values)
        error = sqrt(fmean((value - mean) ** 2 for value in values) / len(golds))
        if abs(fmean(map(measure, golds)) - mean) > _SUSPICIOUS * error + 1e-9:
            return True
    return False


def _fit(truths: Sequence[float], said: Sequence[float], said_by_all: float, rows: int) -> _Fit:
    """The golds' mean, corrected by how the model's answers on them differ from those on all."""
    count, truth, mean = len(truths), fmean(truths), fmean(said)
    pairs = [(y - truth, x - mean) for y, x in zip(truths, said, strict=True)]
    spread = fsum(x * x for _, x in pairs)
    weight = min(max(fsum(y * x for y, x in pairs) / spread, 0), 1) if spread else 0
    squares = fsum((y - weight * x) ** 2 for y, x in pairs)
    # The second term is for the rows being a sample themselves, of next week's for one.
    variance = squares / (count - 1) / count + weight**2 * spread / count / rows
    share = truth + weight * (said_by_all - mean)
    # A rare class's count is skewed, which a normal interval misses on one side.
    shift = _SKEW_SHIFT * (1 - 2 * share) / count
    return _Fit(max(variance, _LEAST_SQUARES / count**2), share, shift)
