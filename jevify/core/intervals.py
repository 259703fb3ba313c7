"""Confidence intervals for a share, a mean and a paired difference.

Items of one cluster, such as the questions on one picture, are not independent. Each function
that takes `clusters` wants one label for each value, and counts the values for as many
independent ones as their spread between the clusters shows them to be worth.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from statistics import NormalDist, fmean

Z_95 = 1.959963984540054

Interval = tuple[float, float]
Clusters = Sequence[Hashable]


def wilson(successes: float, n: float, z: float = Z_95) -> Interval:
    """Wilson's 95% interval for a proportion. With no trials, anything is possible."""
    if n == 0:
        return 0.0, 1.0
    centre = successes + z**2 / 2
    spread = z * math.sqrt(successes * (n - successes) / n + z**2 / 4)
    low, high = (centre - spread) / (n + z**2), (centre + spread) / (n + z**2)
    return (low if successes > 0 else 0.0), (high if successes < n else 1.0)


def mean_interval(
    values: Sequence[float], clusters: Clusters, confidence: float = 0.95
) -> Interval:
    """For the mean of any values. One cluster alone leaves it unbounded."""
    mean = fmean(values)
    if len(set(clusters)) < 2:
        return -math.inf, math.inf
    spread = t_of(confidence, _degrees(clusters)) * math.sqrt(_variance_of_mean(values, clusters))
    return mean - spread, mean + spread


def share_interval(
    credits: Sequence[float], clusters: Clusters, confidence: float = 0.95
) -> Interval:
    """For the mean of values from 0 to 1: Wilson's interval, on what the values are worth."""
    effect, z = _design_effect(credits, clusters, (0.0, 1.0), confidence), z_of(confidence)
    worth = len(credits) / effect
    # Whole clusters move a share in coarse steps, and Wilson's interval falls short between two.
    right, step = fmean(credits) * worth, (1 - 1 / effect) / 4
    return wilson(max(right - step, 0), worth, z)[0], wilson(min(right + step, worth), worth, z)[1]


def paired_interval(
    differences: Sequence[float], clusters: Clusters, confidence: float = 0.95
) -> Interval:
    """For the mean of differences from -1 to 1: Bonett and Price's, on what they are worth.

    It adds one gain and one loss, so a few items that all agree do not pass for certainty.
    """
    effect = _design_effect(differences, clusters, (-1.0, 1.0), confidence)
    worth = len(differences) / effect + 2
    centre = math.fsum(differences) / effect / worth
    square = (math.fsum(one**2 for one in differences) / effect + 2) / worth
    spread = z_of(confidence) * math.sqrt((square - centre**2) / worth)
    return max(-1.0, centre - spread), min(1.0, centre + spread)


def z_of(confidence: float) -> float:
    return NormalDist().inv_cdf((1 + confidence) / 2)


def _design_effect(
    values: Sequence[float], clusters: Clusters, extremes: Interval, confidence: float
) -> float:
    """How many of these values are worth one independent value (Korn and Graubard 1998)."""
    sizes = Counter(clusters)
    if len(sizes) == len(values):
        return 1.0
    # A sample may lack the rare cluster that is all wrong, so one is added at each extreme.
    typical = round(sum(size**2 for size in sizes.values()) / len(values))
    padded = [*values, *[extremes[0]] * typical, *[extremes[1]] * typical]
    labels = [*clusters, *[object()] * typical, *[object()] * typical]
    ratio = _variance_of_mean(padded, labels) / _variance_of_mean(padded, range(len(padded)))
    doubt = t_of(confidence, _degrees(labels)) / t_of(confidence, len(padded) - 1)
    return max(1.0, ratio * doubt**2)


def _variance_of_mean(values: Sequence[float], clusters: Clusters) -> float:
    """With Bell and McCaffrey's correction, for a large cluster pulls the mean towards itself."""
    count, mean, sizes = len(values), fmean(values), Counter(clusters)
    residuals: dict[Hashable, float] = defaultdict(float)
    for value, cluster in zip(values, clusters, strict=True):
        residuals[cluster] += value - mean
    return math.fsum(residuals[one] ** 2 / (count - size) for one, size in sizes.items()) / count


def _degrees(clusters: Clusters) -> float:
    """Of freedom. Clusters of unequal sizes give fewer than their number."""
    return max(1.0, len(clusters) ** 2 / sum(size**2 for size in Counter(clusters).values()) - 1)


def t_of(confidence: float, degrees: float) -> float:
    """Student's two-sided quantile: exact under 3 degrees, rounded down, and else by its series."""
    if degrees < 2:
        return math.tan(math.pi * confidence / 2)
    if degrees < 3:
        return confidence * math.sqrt(2 / (1 - confidence**2))
    z = z_of(confidence)
    terms = (
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
        (79 * z**9 + 776 * z**7 + 1482 * z**5 - 1920 * z**3 - 945 * z) / 92160,
    )
    return z + sum(term / degrees**power for power, term in enumerate(terms, 1))
