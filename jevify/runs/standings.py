"""Three or more runs of one suite, ranked on the items that all of them scored.

A gap counts as noise unless its p-value is under 5% divided by the number of pairs of runs.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from jevify.core.errors import InputError
from jevify.core.flags import flag
from jevify.runs.comparison import Gated, compare
from jevify.runs.doubtful_keys import doubtful_keys
from jevify.runs.gates import Gates
from jevify.runs.pairing import pair_items
from jevify.runs.run import Run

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
class Standings(Gated):
    """The best run first. Gates hold each run against the first that was named."""

    paired: int
    runs: tuple[Standing, ...]


def rank(runs: Sequence[Run], gates: Gates) -> Standings:
    first, *others = runs
    if stopped := next((run for run in runs if run.was_stopped_by_gate), None):
        raise InputError(
            f"A gate stopped {stopped.name} early, so it cannot be ranked. Finish it, by running "
            f"its eval without {flag('against')}."
        )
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
    return Standings(tuple(against_first), doubtful_keys(runs), len(shared), tuple(standings))
