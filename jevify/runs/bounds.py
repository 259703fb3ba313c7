"""The range of a metric where the server returned only a part of each row.

What it left out counts as 0 in the probabilities, which flatters some metrics and harms others.
So a metric has a value only where the whole of its range is close to that value.
"""

from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import NamedTuple

from jevify.core.intervals import Interval
from jevify.core.rows import BOUND_THAT_MATTERS
from jevify.runs import metrics


class Bounded(NamedTuple):
    """One item's probabilities, the most that any is off, and the range of the gold's."""

    probabilities: Sequence[float]
    gold: int
    error: float
    gold_range: Interval


class Ranged(NamedTuple):
    """A metric of the probabilities as they were read, and the least and most that it can be."""

    value: float
    low: float
    high: float
    room: float = BOUND_THAT_MATTERS  # more where a metric magnifies errors that do not matter

    @property
    def is_open(self) -> bool:
        return max(self.value - self.low, self.high - self.value) > self.room

    @property
    def settled(self) -> float | None:
        return None if self.is_open else self.value


def open_ranges(found: dict[str, Ranged]) -> dict[str, Interval]:
    return {name: (one.low, one.high) for name, one in found.items() if one.is_open}


def quality(items: Sequence[Bounded]) -> dict[str, Ranged]:
    return {
        "log_loss": mean(map(_log_loss, items)),
        "brier": mean(map(_brier, items)),
        "ece": _calibration_error(items),
    }


def mean(each: Iterable[Ranged]) -> Ranged:
    return Ranged(*map(fmean, zip(*each, strict=True)))


def absolute_error(item: Bounded) -> Ranged:
    value = abs(metrics.expected_level(item.probabilities) - item.gold)
    # The expected level moves most if the lower half of the levels gives to the upper half.
    levels = len(item.probabilities)
    lever = levels**2 // 4
    return _around(value, lever * item.error, levels - 1)._replace(room=lever * BOUND_THAT_MATTERS)


def _log_loss(item: Bounded) -> Ranged:
    low, high = item.gold_range
    return Ranged(*map(metrics.log_loss, (item.probabilities[item.gold] or high, high, low)))


def _brier(item: Bounded) -> Ranged:
    values, error = item.probabilities, item.error
    most = 4 * error * (1 - values[item.gold]) + min(len(values) * error**2, 2 * error)
    return _around(metrics.brier(values, item.gold), most, 2.0)._replace(
        room=2 * BOUND_THAT_MATTERS
    )


def _calibration_error(items: Sequence[Bounded]) -> Ranged:
    """With each item kept in its bin."""
    confidences = (max(item.probabilities) for item in items)
    credits = (metrics.credit(item.probabilities, item.gold) for item in items)
    value = metrics.calibration_error(confidences, credits)
    return _around(value, fmean(item.error for item in items), 1.0)


def _around(value: float, by: float, most: float) -> Ranged:
    return Ranged(value, max(value - by, 0.0), min(value + by, most))
