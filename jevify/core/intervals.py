"""Confidence intervals for a share."""

import math

Z_95 = 1.959963984540054

Interval = tuple[float, float]


def wilson(successes: float, n: int) -> Interval:
    """Wilson's 95% interval for a proportion. With no trials, anything is possible."""
    if n == 0:
        return 0.0, 1.0
    centre = successes + Z_95**2 / 2
    spread = Z_95 * math.sqrt(successes * (n - successes) / n + Z_95**2 / 4)
    low, high = (centre - spread) / (n + Z_95**2), (centre + spread) / (n + Z_95**2)
    return (low if successes > 0 else 0.0), (high if successes < n else 1.0)
