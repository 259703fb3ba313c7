"""A confidence above which few answers are wrong, by fixed-sequence binomial tests.

The sequence is laid down without the held-out rows. It is then tested in order and given up at
the first failure, so the chance of passing any unsafe threshold is that of a single test.

A threshold must pass twice: with each text counted once, and with each row counted. It is unsafe
if either rate is too high, and then it fails that test, so the two need not share the risk.
"""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

CONFIDENCE = 0.95

_Z = NormalDist().inv_cdf(CONFIDENCE)
_STEPS = 50
_DIGITS = 10**6


class Verdict(NamedTuple):
    """An answer's top probability, and whether the option that `ask` names is wrong."""

    confidence: float
    wrong: bool
    unit: int  # equal for rows about one text


class SafeThreshold(NamedTuple):
    """A threshold that passed its test, and how it did on the held-out rows."""

    probability: float
    answered: int
    wrong: int


def fewest_rows(max_error: float) -> int:
    """How many answers, none of them wrong, it takes to pass a test."""
    return math.ceil(math.log(1 - CONFIDENCE) / math.log1p(-max_error))


def find_threshold(
    fitting: Sequence[Verdict], held_out: Sequence[Verdict], max_error: float
) -> SafeThreshold | None:
    """The lowest threshold that passes, if the first one does."""
    distinct = _one_of_each(held_out)
    # All the rows of a text are on one side, so the held-out ones may lack the commonest text.
    every_row = [*fitting, *held_out]
    has_repeats = len({one.unit for one in every_row}) < len(every_row)
    found = None
    for probability in _sequence(_one_of_each(fitting), len(distinct), max_error):
        by_text = _errors(distinct, probability)
        tests = [by_text, _errors(every_row, probability)] if has_repeats else [by_text]
        if any(binomial_tail(sum(one), len(one), max_error) > 1 - CONFIDENCE for one in tests):
            break
        found = SafeThreshold(probability, len(by_text), sum(by_text))
    return found


def _one_of_each(verdicts: Sequence[Verdict]) -> list[Verdict]:
    return list({one.unit: one for one in verdicts}.values())


def _errors(verdicts: Sequence[Verdict], probability: float) -> list[bool]:
    return [one.wrong for one in verdicts if one.confidence >= probability]


def binomial_tail(wrong: int, trials: int, rate: float) -> float:
    """The chance of at most `wrong` errors."""
    whole = math.lgamma(trials + 1)
    return math.fsum(
        math.exp(
            whole
            - math.lgamma(k + 1)
            - math.lgamma(trials - k + 1)
            + k * math.log(rate)
            + (trials - k) * math.log1p(-rate)
        )
        for k in range(wrong + 1)
    )


def _sequence(fitting: Sequence[Verdict], held_out: int, max_error: float) -> list[float]:
    """Falling thresholds, from the one likeliest to pass: the highest cover too few rows to."""
    ranked = sorted((one.confidence for one in fitting), reverse=True)
    marks = (ranked[step * len(ranked) // _STEPS] for step in range(1, _STEPS))
    # Rounded down, since many answers may share one confidence.
    falling = sorted({0.0, *(math.floor(m * _DIGITS) / _DIGITS for m in marks)}, reverse=True)

    scale = held_out / len(fitting)

    def promise(probability: float) -> tuple[bool, float]:
        """Roughly, by how many standard errors the held-out errors should fall short of a fail."""
        above = [one for one in fitting if one.confidence >= probability]
        trials = scale * len(above)
        if trials < 1.15 * fewest_rows(max_error):
            return False, trials
        # Errors seen are few and noisy, and errors claimed may be miscalibrated: take both.
        errors = scale * math.fsum(one.wrong + 1 - one.confidence for one in above) / 2
        allowed = trials * max_error - _Z * math.sqrt(trials * max_error * (1 - max_error))
        return True, (allowed - errors) / math.sqrt(errors * (1 + scale) + 0.25)

    return falling[falling.index(max(falling, key=promise)) :]
