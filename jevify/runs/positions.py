"""What a run shows about the places of its options."""

from collections.abc import Iterable
from dataclasses import dataclass

from jevify.core.positions import PositionTotals, Preference
from jevify.runs.results import Result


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
