"""Three or more runs of one suite, ranked on the items that all of them scored."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from jevify.core.errors import InputError
from jevify.runs.comparison import Comparison, Gates, compare, pair_items
from jevify.runs.run import Run
from jevify.runs.summary import as_json

_ALPHA = 0.05


@dataclass(frozen=True)
class Standing:
    """One run's place in a ranking."""

    folder: str
    model: str
    accuracy: float
    gap: float  # to the run above it
    is_gap_noise: bool
    is_level_with_best: bool  # its gap to the first is within noise
    agreement: float  # with the first run that was named


@dataclass(frozen=True)
class Standings:
    """The best run first. Gates hold each run against the first that was named."""

    paired: int
    runs: tuple[Standing, ...]
    comparisons: tuple[Comparison, ...]  # of the first that was named with each other one

    @property
    def missed(self) -> tuple[str, ...]:
        return tuple(f"{one.b.folder}: {gate}" for one in self.comparisons for gate in one.missed)

    @property
    def passed(self) -> bool:
        return not self.missed

    def to_json(self) -> dict[str, Any]:
        return as_json(self) | {"missed": list(self.missed)}


def rank(runs: Sequence[Run], gates: Gates) -> Standings:
    first, *others = runs
    against_first = [compare(first, other, gates) for other in others]
    matches = [
        {one.id: its for one, its in pair_items(first, run) if its.correct is not None}
        for run in runs
    ]
    shared = [one.id for one in first.results if all(one.id in own for own in matches)]
    if not shared:
        raise InputError(
            "No item has a gold and an answer in all of these runs, so none can be ranked."
        )
    # Under one digest and one set of ids, any two of them pair up.
    cut = [
        replace(
            run,
            manifest=replace(run.manifest, suite_digest=""),
            results=tuple(replace(own[id_], id=id_) for id_ in shared),
        )
        for run, own in zip(runs, matches, strict=True)
    ]
    ranked = sorted(cut, key=lambda run: -sum(one.correct or 0 for one in run.results))
    # The order was chosen from the results, so every pair has its share of the 5%.
    alpha = _ALPHA / (len(runs) * (len(runs) - 1) / 2)
    standings = []
    for above, run in zip([ranked[0], *ranked], ranked, strict=False):
        step = compare(above, run)
        standings.append(
            Standing(
                folder=step.b.folder,
                model=step.b.model,
                accuracy=step.b.accuracy or 0.0,
                gap=step.difference or 0.0,
                is_gap_noise=(step.p_value or 0) > alpha,
                is_level_with_best=(compare(ranked[0], run).p_value or 0) > alpha,
                agreement=compare(cut[0], run).agreement,
            )
        )
    return Standings(len(shared), tuple(standings), tuple(against_first))
