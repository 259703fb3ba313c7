"""Items on which several runs agree with each other, and not with the gold."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from jevify.runs.metrics import top_options
from jevify.runs.pairing import pair_items
from jevify.runs.run import Run

# Two runs share too many of their mistakes for their agreement to say much.
_FEWEST_RUNS = 3


@dataclass(frozen=True)
class DoubtfulKey:
    """An item whose gold every run contradicts with one and the same answer."""

    id: str
    file: str
    question: str
    state: str
    gold: str
    answer: str
    probability: float  # of that answer: the mean over the runs


def doubtful_keys(runs: Sequence[Run]) -> tuple[DoubtfulKey, ...]:
    """Of runs of one suite. The likeliest to be a wrong key comes first."""
    if len(runs) < _FEWEST_RUNS:
        return ()
    rows = [{one.id: its.probabilities for one, its in pair_items(runs[0], run)} for run in runs]
    found = []
    for item in runs[0].scored():
        one, top = item.result, top_options(item.probabilities)
        theirs = [row for own in rows if (row := own.get(one.id)) and top_options(row) == top]
        if not item.credit and len(top) == 1 and len(theirs) == len(runs):
            shown = (one.id, one.file, one.question, one.state, one.option_name(item.gold))
            found.append(DoubtfulKey(*shown, one.answer, fmean(row[top[0]] for row in theirs)))
    return tuple(sorted(found, key=lambda key: -key.probability))
