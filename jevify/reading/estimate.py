"""Probabilities with the range that each could lie in, kept true through later arithmetic."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import exp
from statistics import fmean
from typing import Self


@dataclass(frozen=True)
class Estimate:
    """Each option's probability, with the lowest and highest that it could be."""

    probabilities: tuple[float, ...]
    low: tuple[float, ...]
    high: tuple[float, ...]

    @classmethod
    def mean(cls, estimates: Sequence[Self]) -> Self:
        if len(estimates) == 1:
            return estimates[0]
        parts = zip(*((one.probabilities, one.low, one.high) for one in estimates), strict=True)
        return cls(*(tuple(map(fmean, zip(*part, strict=True))) for part in parts))

    @property
    def bound(self) -> float:
        ranges = zip(self.probabilities, self.low, self.high, strict=True)
        return max(max(high - value, value - low, 0.0) for value, low, high in ranges)

    def widened(self, bound: float) -> Self:
        low = tuple(max(0.0, value - bound) for value in self.low)
        high = tuple(min(1.0, value + bound) for value in self.high)
        return type(self)(self.probabilities, low, high)

    def shifted(self, shift: int) -> Self:
        """Undo a rotation of the options by `shift`."""
        parts = (self.probabilities, self.low, self.high)
        return type(self)(*(part[-shift:] + part[:-shift] for part in parts))

    def swapped(self, first: int, second: int) -> Self:
        order = [{first: second, second: first}.get(at, at) for at in range(len(self.low))]
        parts = (self.probabilities, self.low, self.high)
        return type(self)(*(tuple(part[at] for at in order) for part in parts))

    def reweighted(self, weights: Sequence[float], power: float = 1.0) -> Self:
        """Each probability raised to `power` and multiplied by its weight, then renormalised."""
        top = max(self.probabilities)
        values, low, high = (
            [weight * (value / top) ** power for weight, value in zip(weights, part, strict=True)]
            for part in (self.probabilities, self.low, self.high)
        )
        total, least, most = sum(values), sum(low), sum(high)
        pairs = list(zip(low, high, strict=True))
        return type(self)(
            tuple(value / total for value in values),
            tuple(share(own, most - own_high) for own, own_high in pairs),
            tuple(share(own, least - own_low) for own_low, own in pairs),
        )


def moved_by(probabilities: Sequence[float], nats: float) -> float:
    """The most that a probability moves if every logprob is off by up to `nats`."""
    odds = exp(2 * nats)
    return max(max(share(p * odds, 1 - p) - p, p - share(p, (1 - p) * odds)) for p in probabilities)


def share(own: float, others: float) -> float:
    return own / (own + max(others, 0.0)) if own > 0 else 0.0
