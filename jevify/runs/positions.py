"""What a run shows about the places of its options."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from math import fsum, inf

from jevify.core.display import counted
from jevify.core.positions import PositionTotals, Preference
from jevify.runs.results import Result
from jevify.runs.run import Run

_NAME_OF_A_PLACE = re.compile(r"\(?[A-Za-z]\)?|picture \d+")
_BY_CHANCE = 0.01
_UNMOVED_THAT_MATTER = 0.05


@dataclass(frozen=True)
class RotationMetrics:
    """Of the items that were read in several orders."""

    items: int
    by_position: tuple[float, ...]  # the mean probability that each place got, before any tuning
    preference: Preference | None  # `str` gives it as a sentence


def rotation_metrics(results: Iterable[Result]) -> RotationMetrics | None:
    totals, rotated = PositionTotals(), [result for result in results if result.by_position]
    for result in rotated:
        totals.add(result)
    return RotationMetrics(len(rotated), totals.means(), totals.preference()) if rotated else None


@dataclass
class _Golds:
    """Of one file's items, for as long as all are in one place."""

    places: set[int] = field(default_factory=set)
    places_from_the_end: set[int] = field(default_factory=set)
    items: int = 0
    chance: float = 1.0  # that so many would share a place by themselves
    option_lists: set[int] = field(default_factory=set)
    unnamed: int = 0  # items whose options are only named for their places

    @property
    def share_a_place(self) -> bool:
        return 1 in (len(self.places), len(self.places_from_the_end))

    def add(self, gold: int, options: tuple[str, ...]) -> None:
        self.places.add(gold)
        self.places_from_the_end.add(len(options) - gold)
        if self.share_a_place:
            self.chance /= len(options) if self.items else 1
            self.items += 1
            self.option_lists.add(hash(options))
            self.unnamed += all(map(_NAME_OF_A_PLACE.fullmatch, options))

    def are_suspect(self, files: int) -> bool:
        # Where items share their options, a place is a class, and a file may hold just one.
        are_own = 2 * max(len(self.option_lists), self.unnamed) > self.items
        return self.share_a_place and are_own and self.chance * files <= _BY_CHANCE


def files_with_golds_in_one_place(
    choices: Iterable[tuple[str, int | None, tuple[str, ...]]],
) -> frozenset[str]:
    """From each choice's file, gold and options. Small files count together."""
    by_file, whole = defaultdict[str, _Golds](_Golds), _Golds()
    for file, gold, options in choices:
        if gold is not None and options:
            by_file[file].add(gold, options)
            whole.add(gold, options)
    return frozenset(
        file
        for file, own in by_file.items()
        if whole.are_suspect(1) or own.are_suspect(len(by_file))
    )


@dataclass(frozen=True)
class GoldsInOnePlace:
    """Scored items whose file has every gold in one place."""

    items: int
    unmoved: int  # those that the model saw with the gold there
    credit_of_unmoved: float

    @property
    def spoil_a_gate(self) -> bool:
        return self.unmoved > _UNMOVED_THAT_MATTER * self.items

    def __str__(self) -> str:
        found = f"Every gold of {counted(self.items, 'item')} is in one place among the options"
        if self.unmoved == self.items:
            return (
                f"{found}, and was shown there. A model that favours that place scores well "
                "without reading, so no gate can be passed. Shuffle the options in the file or, if "
                "an earlier release began this run, start a new one."
            )
        rotated = f"{found}, so the options were rotated and the answers mapped back."
        if not self.unmoved:
            return rotated
        return (
            f"{rotated} The options of {counted(self.unmoved, 'item')} had to keep their order, so "
            "a gate on accuracy gives no credit for those."
        )


def golds_in_one_place(run: Run) -> GoldsInOnePlace | None:
    if run.manifest.method == "cloze":  # It shows no list of options.
        return None
    choices = [result for result in run.results if result.type == "choice"]
    files = files_with_golds_in_one_place((one.file, one.gold, one.options) for one in choices)
    files |= {one.file for one in choices if one.shift is not None}
    scored = [one for one in choices if one.file in files and one.correct is not None]
    identity = run.manifest.identity
    # Older results do not say how many orders they were read in.
    orders = inf if identity.get("both_orders") else identity.get("rotations", 1)
    unmoved = [
        one.correct or 0.0
        for one in scored
        if one.shift is None and (one.flipped is None or orders < len(one.options))
    ]
    return GoldsInOnePlace(len(scored), len(unmoved), fsum(unmoved)) if scored else None
