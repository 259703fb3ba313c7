"""How far down the first model's confidence its answers may stand for the second model's.

Order the rows on which the two disagree, surest first. With `allowed` of them to spare, the result
is wrong only if a stop at the sample's disagreement number c + 1 comes too late: that is, if the
sample holds at most c of the first allowed + c + 1. That one chance is hypergeometric, so the
bound is exact and covers every threshold at once.
"""

from bisect import bisect_left
from collections.abc import Iterable
from math import cbrt, ceil, exp, floor, fsum, inf, lgamma, log

# Half of what 95% leaves. An exact bound misses about as often as it may, and a user who counts
# misses should find under 5%.
RISK = 0.025
# The sample's cost grows with its share, and what the bound wastes shrinks with its square root.
_BALANCE = 0.12


def allowance(rows: int, agree: float) -> int:
    """How many rows may differ from the second model's answers."""
    return floor(rows * (1 - agree) + 1e-9)


def sample_size(rows: int, agree: float, risk: float = RISK) -> int:
    if not (allowed := allowance(rows, agree)):
        return rows
    least_of_any_use = 1 - exp(log(risk) / (allowed + 1))
    return ceil(rows * max(cbrt(_BALANCE / allowed), least_of_any_use))


def threshold(
    disagreements: Iterable[float], rows: int, sampled: int, agree: float, risk: float = RISK
) -> float:
    """Answers surer than this may stand. `disagreements` are the sample's, by their confidence."""
    allowed, surest_first = allowance(rows, agree), sorted(disagreements, reverse=True)

    def is_unsafe(seen: int) -> bool:
        marked = allowed + seen + 1
        return marked > rows or _at_most(seen, marked, rows, sampled) > risk

    first_unsafe = bisect_left(range(len(surest_first) + 1), True, key=is_unsafe)
    return [inf, *surest_first, -inf][first_unsafe]


def _at_most(seen: int, marked: int, rows: int, sampled: int) -> float:
    """The chance that a sample holds at most `seen` of the marked rows."""
    counts = range(max(0, sampled + marked - rows), min(seen, sampled) + 1)
    return fsum(
        exp(_ways(marked, k) + _ways(rows - marked, sampled - k) - _ways(rows, sampled))
        for k in counts
    )


def _ways(things: int, taken: int) -> float:
    return lgamma(things + 1) - lgamma(taken + 1) - lgamma(things - taken + 1)
