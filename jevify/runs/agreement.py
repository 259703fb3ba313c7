"""How well a judge agrees with the golds: Spearman's correlation and Cohen's kappa.

Each interval comes from every item's influence on the figure, so it can allow for clusters.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from math import fsum, sqrt
from statistics import fmean
from typing import NamedTuple

from jevify.core.intervals import Z_95, Clusters, Interval, mean_interval, wilson


class Agreement(NamedTuple):
    """A figure from -1 to 1, and its 95% interval."""

    value: float
    interval: Interval


def spearman(
    scores: Sequence[float], golds: Sequence[float], clusters: Clusters
) -> Agreement | None:
    """Equal values share their mean rank. None where either side never varies."""
    if len(set(scores)) < 2 or len(set(golds)) < 2:
        return None
    ones = [1.0] * len(scores)
    u, v = ([0.5 - above for above in _means_above(side, ones)] for side in (scores, golds))
    uu, vv = fmean(x * x for x in u), fmean(y * y for y in v)
    value = fmean(x * y for x, y in zip(u, v, strict=True)) / sqrt(uu * vv)
    # An item counts through its own ranks, and through those of the items that it moves up.
    moved = (_means_above(*pair) for pair in ((scores, v), (golds, u), (scores, u), (golds, v)))
    influences = [
        (x * y + of_v + of_u) / sqrt(uu * vv)
        - value / 2 * ((x * x + 2 * own_u) / uu + (y * y + 2 * own_v) / vv)
        for x, y, of_v, of_u, own_u, own_v in zip(u, v, *moved, strict=True)
    ]
    return _with_interval(value, influences, clusters)


def kappa(
    answers: Sequence[Sequence[int]], golds: Sequence[int], clusters: Clusters
) -> Agreement | None:
    """Each answer lists the options that share the top. None where chance alone always agrees."""
    count = len(golds)
    of_golds = Counter(golds)
    of_answers: dict[int, float] = defaultdict(float)
    for top in answers:
        for option in top:
            of_answers[option] += 1 / len(top)
    chance = fsum(of_golds[option] * chosen for option, chosen in of_answers.items()) / count**2
    if chance == 1:
        return None
    credits = [(gold in top) / len(top) for top, gold in zip(answers, golds, strict=True)]
    value = (fmean(credits) - chance) / (1 - chance)
    influences = [
        (credit - (1 - value) * (of_answers[gold] + fmean(of_golds[one] for one in top)) / count)
        / (1 - chance)
        for credit, top, gold in zip(credits, answers, golds, strict=True)
    ]
    return _with_interval(value, influences, clusters)


def _means_above(values: Sequence[float], weights: Sequence[float]) -> list[float]:
    """For each value, the weights of those above it and half of those equal to it, over all."""
    totals: dict[float, float] = defaultdict(float)
    for value, weight in zip(values, weights, strict=True):
        totals[value] += weight
    found, above = {}, 0.0
    for value in sorted(totals, reverse=True):
        found[value] = (above + totals[value] / 2) / len(values)
        above += totals[value]
    return [found[value] for value in values]


def _with_interval(value: float, influences: Sequence[float], clusters: Clusters) -> Agreement:
    """Wilson's shape on the scale from -1 to 1, so that the interval stays inside it."""
    value, count = max(-1.0, min(1.0, value)), len(set(clusters))
    if count <= 3:
        return Agreement(value, (-1.0, 1.0))
    low, high = mean_interval(influences, clusters)
    # Influences understate the error of a small sample. Fisher's rule takes 3 off its size.
    share, variance = (1 + value) / 2, ((high - low) / 4 / Z_95) ** 2 * count / (count - 3)
    # Perfect agreement, or one answer to all, has no spread. That must not pass for certainty.
    worth = share * (1 - share) / variance if variance > 1e-18 else count
    low, high = wilson(share * worth, worth)
    return Agreement(value, (2 * low - 1, 2 * high - 1))
