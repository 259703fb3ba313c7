"""A run's ranking metrics, and which of its groups they may use."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from statistics import fmean
from typing import NamedTuple

from jevify.core.rows import BOUND_THAT_MATTERS
from jevify.runs import bounds, metrics, ranking
from jevify.runs.bounds import Ranged
from jevify.runs.run import Run, ScoredItem


class Groups(NamedTuple):
    """The groups that can be ranked, and why others cannot."""

    ranked: list[list[ScoredItem]]
    with_failures: int
    are_split: bool


def groups_to_rank(
    run: Run, scored: Sequence[ScoredItem], classes: Sequence[str], *, is_partial: bool
) -> Groups | None:
    """None for a run that is not of the kind that has a ranking."""
    is_graded, groups = _are_graded(scored), defaultdict(list)
    for item in scored:
        if item.result.group:
            groups[item.result.group].append(item)
    if not groups or not (is_graded or len(classes) == 2):
        return None
    selection = run.manifest.selection
    are_split = is_partial or bool(selection and selection.splits_groups)
    with_failures = {one.group for one in run.results if one.group and one.error is not None}
    ranked = [
        group
        for name, group in groups.items()
        if not are_split and name not in with_failures and len(group) > 1
        if any(item.gold > 0 if is_graded else item.gold == 0 for item in group)
    ]
    return Groups(ranked, len(with_failures), are_split)


def _are_graded(scored: Sequence[ScoredItem]) -> bool:
    return all(item.result.type == "score" for item in scored)


def ranking_metrics(
    groups: Iterable[Sequence[ScoredItem]], scored: Sequence[ScoredItem], classes: Sequence[str]
) -> dict[str, Ranged]:
    """Each on the scores as they were read, at their worst and at their best."""
    found = {}
    if len(classes) == 2:
        areas = list(map(ranking.auroc, zip(*map(_by_first_option, scored), strict=True)))
        if None not in areas:
            found["auroc"] = Ranged(*(area or 0.0 for area in areas))
    candidate = _by_level if _are_graded(scored) else _by_first_option
    orders = [list(zip(*map(candidate, group), strict=True)) for group in groups]
    if not orders:
        return found
    measures: dict[str, Callable[[Sequence[ranking.Candidate]], float]] = {
        "ndcg": ranking.ndcg,
        "ndcg_at_10": lambda group: ranking.ndcg(group, 10),
        "mrr": ranking.reciprocal_rank,
    }
    # No one order is the worst for graded items, so loose bounds leave their metrics wide open.
    error = fmean(item.result.error_bound for item in scored)
    is_loose = candidate is _by_level and error > BOUND_THAT_MATTERS
    for name, measure in measures.items():
        own = bounds.mean(Ranged(*map(measure, three)) for three in orders)
        found[name] = own._replace(low=0.0, high=1.0) if is_loose else own
    return found


def _by_level(item: ScoredItem) -> list[ranking.Candidate]:
    return [(metrics.expected_level(item.probabilities), item.gold)] * 3


def _by_first_option(item: ScoredItem) -> list[ranking.Candidate]:
    first, own = item.probabilities[0], item.probabilities[item.gold]
    held = item.bounded().gold_range if item.result.error_bound > BOUND_THAT_MATTERS else (own, own)
    moves = [own - gold if item.gold else gold - own for gold in held]
    return [(first + move, int(item.gold == 0)) for move in (0.0, *moves)]
