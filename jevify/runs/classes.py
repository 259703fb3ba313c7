"""How each class fares, from the counts of the confusion matrix."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from jevify.runs.metrics import top_options
from jevify.runs.run import ScoredItem

Counts = dict[tuple[int, int], float]


@dataclass(frozen=True)
class ClassMetrics:
    """How one class fares."""

    golds: int
    precision: float
    recall: float
    f1: float


def count_confusions(scored: Iterable[ScoredItem]) -> Counts:
    """Items by gold and answer. A tie is shared among its options, as its credit is."""
    counts: Counts = defaultdict(float)
    for item in scored:
        top = top_options(item.probabilities)
        for answer in top:
            counts[item.gold, answer] += 1 / len(top)
    return dict(counts)


def class_metrics(hits: float, golds: int, answers: float) -> ClassMetrics:
    if not hits:
        return ClassMetrics(golds, 0.0, 0.0, 0.0)
    return ClassMetrics(golds, hits / answers, hits / golds, 2 * hits / (golds + answers))


def distinct_names(options: Sequence[str]) -> list[str]:
    """A repeat gets `#2`, as a repeated id does, but never another option's name."""
    names: list[str] = []
    for option in options:
        name, repeat = option, 1
        while name in names or (repeat > 1 and name in options):
            repeat += 1
            name = f"{option}#{repeat}"
        names.append(name)
    return names
