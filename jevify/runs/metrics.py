"""The arithmetic behind the metrics: pure functions, with no knowledge of runs."""

import math
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean

BINS = 10

# Wide enough for the rounding in a mean over rotations, and far below any model's noise.
_TIE_TOLERANCE = 1e-9
_MOST_FOR_AN_EXACT_TEST = 100


def top_options(scores: Sequence[float]) -> list[int]:
    """The position of the highest score, or of each one in a tie."""
    best = max(scores)
    least = best - abs(best) * _TIE_TOLERANCE
    return [position for position, score in enumerate(scores) if score >= least]


def credit(probabilities: Sequence[float], gold: int) -> float:
    """1 for a right answer, 0 for a wrong one, and 1/t for a tie of t that includes the gold."""
    top = top_options(probabilities)
    return 1 / len(top) if gold in top else 0.0


def log_loss(p_gold: float) -> float:
    """One item's loss in nats. As in scikit-learn, it stops at about 36, so it stays finite."""
    return max(0.0, -math.log(max(p_gold, sys.float_info.epsilon)))


def brier(probabilities: Sequence[float], gold: int) -> float:
    """The squared error, summed over the options: from 0 to 2."""
    return math.fsum((p - (position == gold)) ** 2 for position, p in enumerate(probabilities))


def expected_level(probabilities: Sequence[float]) -> float:
    return math.fsum(level * p for level, p in enumerate(probabilities))


@dataclass(frozen=True)
class Bin:
    """The items whose confidence is at least `low` and below `high`. The last bin includes 1."""

    low: float
    high: float
    items: int
    confidence: float
    accuracy: float


def reliability(confidences: Iterable[float], credits: Iterable[float]) -> list[Bin]:
    """Those of ten equal bins that hold any item."""
    bins: list[tuple[list[float], list[float]]] = [([], []) for _ in range(BINS)]
    for confidence, earned in zip(confidences, credits, strict=True):
        claims, outcomes = bins[min(int(confidence * BINS), BINS - 1)]
        claims.append(confidence)
        outcomes.append(earned)
    return [
        Bin(index / BINS, (index + 1) / BINS, len(claims), fmean(claims), fmean(outcomes))
        for index, (claims, outcomes) in enumerate(bins)
        if claims
    ]


def calibration_error(confidences: Iterable[float], credits: Iterable[float]) -> float:
    """The gap between confidence and accuracy in each bin, weighted by its items (at least one)."""
    bins = reliability(confidences, credits)
    gaps = [abs(each.confidence - each.accuracy) for each in bins]
    return fmean(gaps, weights=[each.items for each in bins])


@dataclass(frozen=True)
class Cut:
    """The items whose confidence is at least `confidence`."""

    confidence: float
    coverage: float
    accuracy: float


def accuracy_by_coverage(answers: Iterable[tuple[float, float]], points: int) -> list[Cut]:
    """Up to `points` cuts through pairs of confidence and credit, ending with all of them.

    No threshold can part items of equal confidence, so no cut does.
    """
    ranked = sorted(answers, reverse=True)
    cuts = []
    earned, last_step = 0.0, 0
    for kept, (confidence, outcome) in enumerate(ranked, 1):
        earned += outcome
        step = kept * points // len(ranked)
        if step > last_step and (kept == len(ranked) or ranked[kept][0] < confidence):
            cuts.append(Cut(confidence, kept / len(ranked), earned / kept))
            last_step = step
    return cuts


def sign_test(nets: Iterable[int]) -> float:
    """The two-sided p-value of each cluster's gains less its losses, if a coin chose its sign.

    For lone items this is McNemar's test.
    """
    moved = [net for net in nets if net]
    total = abs(sum(moved))
    if len(set(map(abs, moved))) <= 1:
        return mcnemar(sum(net > 0 for net in moved), sum(net < 0 for net in moved))
    if len(moved) > _MOST_FOR_AN_EXACT_TEST:
        return math.erfc(max(total - 1, 0) / math.sqrt(2 * sum(net**2 for net in moved)))
    ways = Counter({0: 1})
    for net in moved:
        up, down = ({at + step: count for at, count in ways.items()} for step in (net, -net))
        ways = Counter(up) + Counter(down)
    return sum(count for at, count in ways.items() if abs(at) >= total) / ways.total()


def mcnemar(gains: int, losses: int) -> float:
    """The exact two-sided p-value: how often fair coins would split this unevenly."""
    n = gains + losses
    log_scale = math.lgamma(n + 1) - n * math.log(2)
    tail = math.fsum(
        math.exp(log_scale - math.lgamma(k + 1) - math.lgamma(n - k + 1))
        for k in range(min(gains, losses) + 1)
    )
    return 1.0 if abs(gains - losses) <= 1 else 2 * tail
