"""The same rows from both sides, read until their mean divergence is on one side of the limit.

Each look has an equal share of the 5% chance of a wrong verdict. Where a server rounds its
logprobs, the rounding counts in its favour.
"""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, takewhile
from math import log
from statistics import fmean
from typing import NamedTuple

from jevify.core.errors import InputError
from jevify.core.flags import flag
from jevify.core.intervals import Interval
from jevify.jobs.auditing.divergence import Gap, ShownToken, gap, mean_and_interval
from jevify.jobs.auditing.observations import Observation
from jevify.jobs.auditing.result import LEAST_COVERED, DifferingRow, Finding
from jevify.jobs.auditing.sides import Kind, Side, read_both

_FIRST_LOOK = 12  # texts; each later look has twice as many
_ALPHA = 0.05
_LEAST_KNOWN_TOPS = 0.9  # of the rows
# For divergences from few rows or few tokens, which vary far more than the mean of hundreds.
TIMES_THE_LIMIT = 15
_ROWS_SHOWN, _TOKENS_SHOWN = 5, 5


class Pair(NamedTuple):
    """One text, as each side read it."""

    text: str
    reference: Observation
    audited: Observation

    @property
    def has_equal_tokens(self) -> bool:
        """As far as that can be seen."""
        ours, theirs = self.reference, self.audited
        ids = zip(ours.tokens, theirs.tokens, strict=False)
        lengths = {ours.length, theirs.length} - {None}
        return len(lengths) < 2 and all(a == b or None in (a, b) for (_, a), (_, b) in ids)

    def gaps(self, rounding: float) -> list[tuple[str, Gap]]:
        """Each shared row, with the text before it. On other tokens, only the last."""
        ours, theirs = self.reference, self.audited
        by_index = {row.index: row for row in theirs.rows[:-1]} if self.has_equal_tokens else {}
        before = [text for text, _ in ours.tokens]
        inner = [
            ("".join(before[: row.index]), gap(row, by_index[row.index], rounding))
            for row in ours.rows[:-1]
            if row.index in by_index
        ]
        last = gap(ours.rows[-1], theirs.rows[-1], rounding, by_id=self.has_equal_tokens)
        return [*inner, (self.text, last)]


@dataclass(frozen=True)
class Measure:
    """The mean KL divergence over the texts read so far."""

    kind: Kind
    pairs: list[Pair]  # all that were read
    gaps: list[list[tuple[str, Gap]]]  # by text
    is_on_equal_tokens: bool
    kl: float
    interval: Interval
    unread: int  # texts for which a side gave no row
    noise: float  # the divergence that two reads of one such server may show

    @property
    def rows(self) -> list[Gap]:
        return [one for text in self.gaps for _, one in text]

    @property
    def covered(self) -> float:
        return fmean(row.covered for row in self.rows)

    @property
    def top_agreement(self) -> float | None:
        """None if too few rows show which token is on top."""
        for side in ([p.reference for p in self.pairs], [p.audited for p in self.pairs]):
            # A side that names no rivals lists the text's own token, however unlikely that is.
            if all(len(row.texts) < 2 for one in side for row in one.rows):
                return None
        known = [row.has_same_top for row in self.rows if row.has_same_top is not None]
        return fmean(known) if len(known) >= _LEAST_KNOWN_TOPS * len(self.rows) else None

    def finding(self, max_kl: float) -> Finding:
        low, high = self.interval
        if not self.is_on_equal_tokens:
            return Finding(
                "not tested",
                "The two servers turn a prompt into different tokens, so the divergence does not "
                "show whether their weights differ.",
            )
        basis = "the same tokens" if self.kind == "text" else "chat prompts of the same length"
        if low > max_kl + self.noise:
            evidence = f"On {basis}, the divergence is above the limit."
            if self.kind == "message":
                evidence += " Another template of the same length could also cause this."
            return Finding("differs", evidence)
        if self.covered < LEAST_COVERED:
            return self._by_own_tokens(max_kl)
        if high < max_kl:
            return Finding("same", f"On {basis}, the divergence is within the limit.")
        if self.noise > max_kl:
            return Finding(
                "not shown",
                f"Both servers are noisy. Their noise alone can cause a divergence of "
                f"{self.noise:.2g}, which is above the limit. Audit against a server with less "
                f"noise, or raise {flag('max_kl')}.",
            )
        return Finding(
            "not shown",
            f"After all {len(self.pairs)} texts, the 95% interval still includes the limit, "
            "so the divergence could be on either side of it.",
        )

    def _by_own_tokens(self, max_kl: float) -> Finding:
        """Where a side names no rivals. Half the mean square of a shift is about the KL."""
        shifts = [log(p / q) for row in self.rows for _, p, q in row.tokens if p and q]
        if not shifts:
            return Finding("not shown", "The two servers list no token in common.")
        spread = fmean(shift**2 for shift in shifts) / 2
        told = (
            "The two servers list few tokens in common, so only those were compared. Their "
            f"logprobs typically differ by {(2 * spread) ** 0.5:.2g}."
        )
        if spread < max_kl / 2:
            return Finding("same", told)
        is_far = spread > TIMES_THE_LIMIT * max_kl + self.noise
        return Finding("differs" if is_far else "not shown", told)

    def worst_rows(self) -> tuple[DifferingRow, ...]:
        worst = (max(text, key=lambda one: one[1].kl) for text in self.gaps)
        return tuple(
            DifferingRow(context, one.kl, _likeliest([*one.tokens, *one.unshared]))
            for context, one in sorted(worst, key=lambda one: -one[1].kl)[:_ROWS_SHOWN]
            if one.kl
        )


def _likeliest(tokens: list[ShownToken]) -> tuple[ShownToken, ...]:
    return tuple(sorted(tokens, key=lambda t: -max(t[1] or 0, t[2] or 0))[:_TOKENS_SHOWN])


async def measure(
    reference: Side, audited: Side, kind: Kind, texts: Sequence[str], max_kl: float, seed: int
) -> Measure:
    order = random.Random(seed).sample(range(len(texts)), len(texts))
    sizes = (_FIRST_LOOK * 2**doublings for doublings in range(len(texts)))
    looks = [*takewhile(lambda size: size < len(texts), sizes), len(texts)]
    rounding, pairs = reference.traits.rounding + audited.traits.rounding, list[Pair]()
    unread: list[str] = []
    # Noise that only one side has is a difference between them, as a quantised cache is.
    # As in a check, other rows may move twice as far as the probe saw its few move.
    noise = (2 * min(reference.traits.noise, audited.traits.noise)) ** 2
    for start, size in pairwise([0, *looks]):
        places = order[start:size]
        read = await read_both(reference, audited, kind, places)
        for pair in map(Pair, (texts[at] for at in places), *read):
            if refusal := pair.reference.refusal or pair.audited.refusal:
                unread.append(refusal)
            else:
                pairs.append(pair)
        if len(unread) > len(pairs):
            raise InputError(
                f"A server gave no logprobs for most of the texts: {unread[0]}. Give other texts "
                f"with {flag('texts')}."
            )
        equal = [pair for pair in pairs if pair.has_equal_tokens]
        is_equal = 2 * len(equal) > len(pairs)
        gaps = [pair.gaps(rounding) for pair in (equal if is_equal else pairs)]
        # Each look has its share of the 5%, so that looking again does not raise the error.
        kl, interval = mean_and_interval(
            [[g.kl for _, g in own] for own in gaps], _ALPHA / len(looks), seed
        )
        found = Measure(kind, pairs, gaps, is_equal, kl, interval, len(unread), noise)
        if found.finding(max_kl).outcome != "not shown":
            break
    return found
