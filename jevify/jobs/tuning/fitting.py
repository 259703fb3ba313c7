"""The numbers themselves: a prior on positions, a temperature and a bias."""

import math
from collections import Counter
from collections.abc import Sequence
from operator import mul
from statistics import fmean
from typing import NamedTuple

from jevify.reading.estimate import Estimate

_LEAST_POWER, _MOST_POWER = 0.01, 10.0
_MOST_BIAS = 30.0
_FLOOR = 1e-30
_ITERATIONS = 40
_CLOSE_ENOUGH = 1e-3
_DIGITS = 4


class Scaling(NamedTuple):
    """A temperature, and a bias for each option."""

    temperature: float
    bias: list[float]  # empty if none was asked for


class _Row(NamedTuple):
    options: list[int]
    logs: list[float]
    gold: int  # a place in `options`


def fit_position_prior(rotated: Sequence[Estimate]) -> list[float]:
    """PriDe: over all rotations of a question its content cancels, and the positions remain."""
    favour = [math.exp(mean) for mean in _mean_logs(rotated)]
    return [float(f"{value / sum(favour):.{_DIGITS}g}") for value in favour]


def fit_scaling(
    answers: Sequence[tuple[Estimate, int]], *, temperature: bool, bias: bool
) -> Scaling:
    """The least log loss of `softmax(log p / temperature + bias)`, by damped Newton steps."""
    size = max(len(estimate.probabilities) for estimate, _ in answers)
    # Measured from the model's mean leaning, the bias hardly depends on the temperature, and a
    # class with few rows is drawn to an even share and not to the model's prejudice.
    leaning = _mean_logs([estimate for estimate, _ in answers]) if bias else [0.0] * size
    rows = [_row(estimate, gold, leaning) for estimate, gold in answers if estimate.high[gold]]
    stiffness = _stiffness([gold for _, gold in answers], size) if bias else 0.0
    # From below, where the loss is curved, Newton's steps do not overshoot.
    power, offsets = 0.1 if temperature else 1.0, [0.0] * size
    for _ in range(_ITERATIONS):
        before = [power, *offsets]
        if temperature:
            power = _next_power(rows, power, offsets)
        if bias:
            offsets = _next_offsets(rows, power, offsets, stiffness)
        if math.dist(before, [power, *offsets]) < _CLOSE_ENOUGH:
            break
    values = [offset - power * mean for offset, mean in zip(offsets, leaning, strict=True)]
    centre = fmean(values)
    centred = [round(_clamp(value - centre, _MOST_BIAS), _DIGITS) for value in values]
    return Scaling(round(1 / power, _DIGITS), centred if bias else [])


def _mean_logs(estimates: Sequence[Estimate]) -> list[float]:
    """An option that the server did not return counts at its upper bound."""
    logs = (
        [math.log(max(p or high, _FLOOR)) for p, high in zip(e.probabilities, e.high, strict=True)]
        for e in estimates
    )
    return [fmean(column) for column in zip(*logs, strict=True)]


def _row(estimate: Estimate, gold: int, leaning: Sequence[float]) -> _Row:
    """As in the log loss, an unseen gold stands at its upper bound and other unseen ones at 0."""
    values = estimate.probabilities
    options = [at for at, value in enumerate(values) if value or at == gold]
    logs = [math.log(values[at] or estimate.high[at]) - leaning[at] for at in options]
    return _Row(options, logs, options.index(gold))


def _stiffness(golds: Sequence[int], size: int) -> float:
    """The pull towards even shares: weak where the classes are more uneven than chance allows."""
    counts, even = Counter(golds), len(golds) / size
    dispersion = sum((counts[at] - even) ** 2 / even for at in range(size)) / (size - 1)
    return 1 / max(0.1, (dispersion - 1) / even)


def _shares(row: _Row, power: float, offsets: Sequence[float]) -> list[float]:
    scores = [power * log + offsets[at] for at, log in zip(row.options, row.logs, strict=True)]
    top = max(scores)
    weights = [math.exp(score - top) for score in scores]
    total = sum(weights)
    return [weight / total for weight in weights]


def _next_power(rows: Sequence[_Row], power: float, offsets: Sequence[float]) -> float:
    # A faint pull towards 1 keeps the power finite where no row is wrong.
    slope, curvature = 0.25 * (power - 1), 0.25
    for row in rows:
        weighted = list(map(mul, _shares(row, power, offsets), row.logs))
        mean = sum(weighted)
        slope += mean - row.logs[row.gold]
        curvature += sum(map(mul, weighted, row.logs)) - mean**2
    stepped = min(max(power - slope / curvature, power / 2), power * 3)
    return min(max(stepped, _LEAST_POWER), _MOST_POWER)


def _next_offsets(
    rows: Sequence[_Row], power: float, offsets: Sequence[float], stiffness: float
) -> list[float]:
    slopes = [stiffness * offset for offset in offsets]
    curvatures = [stiffness] * len(offsets)
    for row in rows:
        slopes[row.options[row.gold]] -= 1
        for at, share in zip(row.options, _shares(row, power, offsets), strict=True):
            slopes[at] += share
            # Twice the diagonal bounds the whole Hessian, so all offsets can move at once.
            curvatures[at] += 2 * share * (1 - share)
    steps = (slope / curvature for slope, curvature in zip(slopes, curvatures, strict=True))
    return [offset - _clamp(step, 1.0) for offset, step in zip(offsets, steps, strict=True)]


def _clamp(value: float, most: float) -> float:
    return min(max(value, -most), most)
