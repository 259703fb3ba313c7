"""Whether a run may ship: the limits that it is held to against a baseline, and the verdict."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import ceil, sqrt
from statistics import fmean
from typing import Literal, NamedTuple

from jevify.core.display import counted
from jevify.core.errors import InputError
from jevify.core.flags import flag
from jevify.core.intervals import Clusters, Interval, paired_interval, share_interval
from jevify.runs.metrics import sign_test

Verdict = Literal["pass", "fail", "undecided"]

ROUNDING = 1e-12
_ADDED_ITEMS = 4  # Both kinds of interval behave as if there were up to this many more items.


class Changes(NamedTuple):
    """For each paired item, how much its credit rose, and its cluster."""

    differences: Sequence[float]
    clusters: Clusters

    @property
    def mean(self) -> float:
        return fmean(self.differences)

    @property
    def p_value(self) -> float:
        nets: Counter[object] = Counter()
        for difference, cluster in zip(self.differences, self.clusters, strict=True):
            nets[cluster] += (difference > 0) - (difference < 0)
        return sign_test(nets.values())

    def at(self, places: Sequence[int]) -> "Changes":
        return Changes(
            [self.differences[at] for at in places], [self.clusters[at] for at in places]
        )

    def interval(self, confidence: float = 0.95) -> Interval:
        return paired_interval(self.differences, self.clusters, confidence)


class Evidence(NamedTuple):
    """What the gates judge, of two runs' paired items."""

    changes: Changes | None  # None without gold answers
    by_file: dict[str, Changes]
    agreements: Sequence[float]  # 1 where the answer is the same, and else 0
    clusters: Clusters
    left_out: float  # the share of the files' items that could not be asked


class Miss(NamedTuple):
    """A gate that is not passed. One that is only undecided says how many items would decide."""

    reason: str
    items_needed: int | None = None


@dataclass(frozen=True)
class Gates:
    """The limits past which a comparison exits 1. With `confidence` they are about the model."""

    max_drop: float | None = None
    min_agreement: float | None = None
    confidence: float | None = None

    def __post_init__(self) -> None:
        for name in ("max_drop", "min_agreement"):
            if (value := getattr(self, name)) is not None and not 0 <= value <= 1:
                raise InputError(f"{flag(name)} is a fraction from 0 to 1, such as 0.02.")
        if self.confidence is not None and not 0.5 <= self.confidence < 1:
            raise InputError(
                f"{flag('confidence')} must be at least 0.5 and under 1, such as 0.95."
            )
        if self.confidence and not self:
            raise InputError(
                f"{flag('confidence')} applies only to a gate. Add {flag('max_drop')} or "
                f"{flag('min_agreement')}."
            )

    def __bool__(self) -> bool:
        return (self.max_drop, self.min_agreement) != (None, None)

    @property
    def as_passed(self) -> str:
        """What it means that every gate is passed."""
        parts = []
        if self.max_drop is not None:
            parts.append(f"accuracy fell by no more than {self.max_drop:g}")
        if self.min_agreement is not None:
            parts.append(f"at least {self.min_agreement * 100:g}% of the answers stayed the same")
        return ", and ".join(parts)

    def missed_by(self, evidence: Evidence) -> Iterator[Miss]:
        if self.max_drop is not None:
            yield from self._by_accuracy(self.max_drop, evidence)
            yield from self._by_files(self.max_drop, evidence.by_file)
        if self.min_agreement is not None:
            yield from self._by_agreement(self.min_agreement, evidence)

    def _by_accuracy(self, limit: float, evidence: Evidence) -> Iterator[Miss]:
        changes, left_out = evidence.changes, evidence.left_out
        if changes is None:
            raise InputError(
                f"{flag('max_drop')} needs gold answers, and these runs have none. To test whether "
                f"the answers changed, use {flag('min_agreement')}."
            )
        line, count = lowest_difference(limit, left_out), len(changes.differences)
        low, high = changes.interval(self.confidence) if self.confidence else (changes.mean,) * 2
        if high < line:
            drop = left_out - changes.mean * (1 - left_out)
            fell = f"Accuracy fell by {drop:.3f}, which is more than the limit of {limit:g}."
            yield Miss(fell + about_left_out(left_out))
        elif low < line and self.confidence:
            _, unchanged = Changes([0.0] * count, changes.clusters).interval(self.confidence)
            needed = _items_needed(count, changes.mean - line, limit, (high - low) / 2, unchanged)
            yield Miss(
                f"The model's change in accuracy is between {low:+.3f} and {high:+.3f}, so it may "
                f"or may not have fallen by more than {limit:g}." + about_left_out(left_out),
                needed,
            )

    def _by_files(self, limit: float, by_file: dict[str, Changes]) -> Iterator[Miss]:
        if len(by_file) < 2:  # One file alone is the whole.
            return
        for name, changes in by_file.items():
            if is_shown_drop(changes, limit, len(by_file), self.confidence or 0.95):
                yield Miss(
                    f"Accuracy on {name} fell by {-changes.mean:.3f}. That is more than the limit "
                    f"of {limit:g}, and too much to be chance."
                )

    def _by_agreement(self, limit: float, evidence: Evidence) -> Iterator[Miss]:
        kept, same = 1 - evidence.left_out, evidence.agreements
        low = high = share = fmean(same) * kept
        if self.confidence:
            low, high = (
                end * kept for end in share_interval(same, evidence.clusters, self.confidence)
            )
        if high < limit - ROUNDING:
            under = f"The share of answers that agree is {share:.3f}, under the limit of {limit:g}."
            yield Miss(under + about_left_out(evidence.left_out))
        elif low < limit - ROUNDING and self.confidence:
            unchanged, _ = share_interval([1.0] * len(same), evidence.clusters, self.confidence)
            width = share - low if share >= limit else high - share
            yield Miss(
                f"The share of the model's answers that agree is between {low:.3f} and "
                f"{high:.3f}, so it may be under the limit of {limit:g}.",
                _items_needed(len(same), share - limit, 1 - limit, width, 1 - unchanged),
            )


def verdict_of(misses: Sequence[Miss]) -> Verdict:
    if any(miss.items_needed is None for miss in misses):
        return "fail"
    return "undecided" if misses else "pass"


def lowest_difference(max_drop: float, left_out: float) -> float:
    """The lowest mean difference that passes, where a share of the items counts as lost."""
    return (left_out - max_drop) / (1 - left_out) - ROUNDING


def is_shown_drop(changes: Changes, max_drop: float, files: int, confidence: float = 0.95) -> bool:
    """Whether one of several files fell by more than the limit, and not by chance.

    The files share the chance of a false alarm, so many small ones raise no more than one does.
    """
    chance = (1 - confidence) / files
    return changes.interval(1 - chance)[1] < -max_drop and changes.p_value <= chance


def about_more_items(needed: int) -> str:
    return f"To get a clear verdict, you need a suite of about {counted(needed, 'item')}."


def _items_needed(count: int, gap: float, allowed: float, width: float, unchanged: float) -> int:
    """How many items would bring half of an interval's `width` down to the `gap` to the line.

    Its `unchanged` part, which equal answers have too, shrinks as fast as the items grow. The rest
    shrinks with their square root. `allowed` is the gap that equal answers would have.
    """
    # No number of items settles a result on the line, so a gap counts as at least one item.
    gap = max(abs(gap), min(1 / count, allowed or 1))
    rest = max(0.0, width**2 - unchanged**2)
    times = (rest + sqrt(rest**2 + 4 * (gap * unchanged) ** 2)) / (2 * gap**2)
    return max(ceil((count + _ADDED_ITEMS) * times) - _ADDED_ITEMS, count + 1)


def about_left_out(left_out: float) -> str:
    if not left_out:
        return ""
    return f" The {left_out:.1%} of the items that could not be asked count as lost."
