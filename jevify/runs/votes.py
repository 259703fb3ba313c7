"""How the model and its nearest examples' vote fare, each alone and together."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from jevify.runs.metrics import credit


class VotedRow(NamedTuple):
    """A row with a gold, and three opinions on its options."""

    answer: Sequence[float]
    model: Sequence[float]
    vote: Sequence[float]
    gold: int


@dataclass(frozen=True)
class VoteMetrics:
    """The accuracy of the model, of its nearest examples' vote, and of both."""

    rows: int
    together: float
    model: float
    vote: float
    gold_offered: float


def vote_metrics(trials: Iterable[VotedRow]) -> VoteMetrics | None:
    marks = [
        (credit(answer, gold), credit(model, gold), credit(vote, gold), vote[gold] > 0)
        for answer, model, vote, gold in trials
    ]
    return VoteMetrics(len(marks), *map(fmean, zip(*marks, strict=True))) if marks else None
