"""Metrics, with 95% intervals, for rows that nothing was fitted on."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from statistics import fmean, quantiles

from jevify.core.intervals import Interval, mean_interval, share_interval
from jevify.jobs.tuning.splitting import Case
from jevify.jobs.tuning.validation import loss_of
from jevify.reading.estimate import Estimate
from jevify.runs import bounds
from jevify.runs.metrics import brier, calibration_error, credit

_RESAMPLES = 200


@dataclass(frozen=True)
class Scores:
    """Held-out metrics, each with its 95% interval. One that is open has only its range."""

    accuracy: float
    accuracy_interval: Interval
    log_loss: float | None
    log_loss_interval: Interval | None
    ece: float | None
    ece_interval: Interval | None
    brier: float | None
    brier_interval: Interval | None
    ranges: dict[str, Interval]  # of those that the error bounds leave open


def score(cases: Sequence[Case], estimates: Sequence[Estimate]) -> Scores:
    items = [
        bounds.Bounded(e.probabilities, case.gold, e.bound, (e.low[case.gold], e.high[case.gold]))
        for case, e in zip(cases, estimates, strict=True)
    ]
    credits = [credit(item.probabilities, item.gold) for item in items]
    confidences = [max(item.probabilities) for item in items]
    briers = [brier(item.probabilities, item.gold) for item in items]
    units, ranges = [case.unit for case in cases], bounds.open_ranges(bounds.quality(items))

    def settled(name: str, found: tuple[float, Interval]) -> tuple[float | None, Interval | None]:
        return (None, None) if name in ranges else found

    return Scores(
        fmean(credits),
        share_interval(credits, units),
        *settled("log_loss", _at_least_zero(*_mean_of(cases, _losses(cases, estimates)))),
        *settled("ece", _calibration(confidences, credits, units)),
        *settled("brier", _at_least_zero(*_mean_of(cases, briers))),
        ranges,
    )


def loss_change(
    cases: Sequence[Case], before: Sequence[Estimate], after: Sequence[Estimate]
) -> tuple[float, Interval]:
    pairs = zip(_losses(cases, before), _losses(cases, after), strict=True)
    return _mean_of(cases, [new - old for old, new in pairs])


def is_clearly_worse(
    cases: Sequence[Case], before: Sequence[Estimate], after: Sequence[Estimate]
) -> bool:
    """Whether log loss rose or accuracy fell, by more than its 95% interval."""
    falls = [
        credit(old.probabilities, case.gold) - credit(new.probabilities, case.gold)
        for case, old, new in zip(cases, before, after, strict=True)
    ]
    changes = (loss_change(cases, before, after), _mean_of(cases, falls))
    return any(low > 0 for _, (low, _) in changes)


def _losses(cases: Sequence[Case], estimates: Sequence[Estimate]) -> list[float]:
    return [loss_of(e, case.gold) for case, e in zip(cases, estimates, strict=True)]


def _mean_of(cases: Sequence[Case], values: Sequence[float]) -> tuple[float, Interval]:
    return fmean(values), mean_interval(values, [case.unit for case in cases])


def _calibration(
    confidences: list[float], credits: list[float], units: list[int]
) -> tuple[float, Interval]:
    """Resampling inflates this metric, so only its spread is taken from the bootstrap."""
    by_unit: dict[int, list[tuple[float, float]]] = {}
    for unit, confidence, earned in zip(units, confidences, credits, strict=True):
        by_unit.setdefault(unit, []).append((confidence, earned))
    groups, lots, drawn = list(by_unit.values()), random.Random(0), []
    for _ in range(_RESAMPLES):
        rows = chain.from_iterable(lots.choices(groups, k=len(groups)))
        drawn.append(calibration_error(*zip(*rows, strict=True)))
    low, *_, high = quantiles(drawn, n=40)
    value, spread = calibration_error(confidences, credits), (high - low) / 2
    return value, (max(0.0, value - spread), min(1.0, value + spread))


def _at_least_zero(mean: float, interval: Interval) -> tuple[float, Interval]:
    return mean, (max(0.0, interval[0]), interval[1])
