"""The KL divergence as far as two lists show it, and an interval for its mean."""

import random
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from math import exp, fsum, log
from statistics import stdev
from typing import NamedTuple

from jevify.core.intervals import Interval, t_of
from jevify.core.rows import FRAGMENT, Token
from jevify.jobs.auditing.observations import Listed

# llama-server's rows add up to 1.0002, since it sums its softmax in 32 bits.
_LEAST_ROUNDING = 3e-4
_RESAMPLES = 400
_SKEW = 1.6
_UNSHARED_KEPT = 2

# With its probability in the reference, then in the audited row. None where it is not listed.
ShownToken = tuple[str, float | None, float | None]


class Gap(NamedTuple):
    """How far two rows are apart, on the tokens that both list."""

    kl: float  # a lower bound, in nats
    covered: float  # the reference's mass on the tokens that both list
    has_same_top: bool | None  # None where neither ids nor texts can tell
    tokens: list[tuple[str, float, float]]  # each shared one, with its two probabilities
    unshared: list[ShownToken]  # the likeliest that only one side lists


def gap(reference: Listed, audited: Listed, rounding: float, *, by_id: bool = True) -> Gap:
    """The tokens that both list, and one bucket for the rest. Merging never raises a KL."""
    same_top = _has_same_top(reference, audited, by_id)
    by_id = by_id and None not in (*reference.ids, *audited.ids)
    ours, theirs = _by_key(reference, by_id), _by_key(audited, by_id)
    shared = [
        (t.text, t.probability, theirs[key].probability) for key, t in ours.items() if key in theirs
    ]
    p_mass, q_mass = fsum(p for _, p, _ in shared), fsum(q for _, _, q in shared)
    # A row's normaliser is only known so far. Within that, take what makes the rows most alike.
    slack = rounding + _LEAST_ROUNDING
    q_scale = min(max(p_mass / q_mass, exp(-slack)), exp(slack)) if q_mass else 1.0
    p_rest, q_rest = (max(1 - mass, slack) for mass in (p_mass, q_mass * q_scale))
    pairs = [(p, q * q_scale) for _, p, q in shared]
    # A token that only the reference lists holds at most the ceiling on the other side.
    listed, ceiling = set(audited.ids if by_id else audited.texts), audited.ceiling * exp(slack)
    for token in (token for key, token in ours.items() if key not in listed):
        p = token.probability
        if not (p / ceiling > p_rest / q_rest and p < p_rest and ceiling < q_rest):
            break
        pairs.append((p, ceiling))
        p_rest, q_rest = p_rest - p, q_rest - ceiling
    pairs.append((p_rest, q_rest))
    p_total, q_total = map(fsum, zip(*pairs, strict=True))
    kl = fsum(p / p_total * log(p * q_total / (q * p_total)) for p, q in pairs if p and q)
    unshared: list[ShownToken] = [(t.text, t.probability, None) for t in _only_in(ours, theirs)]
    unshared += [(t.text, None, t.probability) for t in _only_in(theirs, ours)]
    return Gap(max(kl, 0.0), min(p_mass, 1.0), same_top, shared, unshared)


def mean_and_interval(
    texts: Sequence[Sequence[float]], alpha: float, seed: int
) -> tuple[float, Interval]:
    """The mean over all rows. Rows of one text are not independent, so texts are resampled."""
    sums = [(fsum(rows), len(rows)) for rows in texts]

    def mean_of(sample: Sequence[tuple[float, int]]) -> float:
        return fsum(total for total, _ in sample) / sum(count for _, count in sample)

    draw, mean, count = random.Random(seed), mean_of(sums), len(sums)
    if not mean:
        return 0.0, (0.0, 0.0)
    error = stdev(mean_of(draw.choices(sums, k=count)) for _ in range(_RESAMPLES))
    error *= (count / (count - 1)) ** 0.5
    # On a log scale, since a few rows hold most of the sum.
    factor = exp(t_of(1 - alpha, count - 1) * error / mean)
    # A sample that missed those rows has too low a mean and too low an error, so reach higher.
    return mean, (mean / factor, mean * factor**_SKEW)


def _has_same_top(reference: Listed, audited: Listed, by_id: bool) -> bool | None:
    if not (reference.texts and audited.texts):
        return None
    one, other = reference.tokens[0], audited.tokens[0]
    if by_id and None not in (one.id, other.id):
        return one.id == other.id
    if all(token.text and FRAGMENT not in token.text for token in (one, other)):
        return one.text == other.text
    return None


def _by_key(row: Listed, by_id: bool) -> dict[object, Token]:
    if by_id:
        return {token.id: token for token in row.tokens}
    # A text that stands for several tokens may stand for others on the other side.
    counts = Counter(row.texts)
    return {
        t.text: t for t in row.tokens if counts[t.text] == 1 and t.text and FRAGMENT not in t.text
    }


def _only_in(row: dict[object, Token], other: dict[object, Token]) -> Iterator[Token]:
    return islice((token for key, token in row.items() if key not in other), _UNSHARED_KEPT)
