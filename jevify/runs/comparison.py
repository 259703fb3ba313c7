"""Two runs of one suite, item by item."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from jevify.core.display import counted
from jevify.core.errors import InputError
from jevify.core.intervals import Interval
from jevify.runs.figures import as_json
from jevify.runs.metrics import mcnemar, paired_interval, top_options
from jevify.runs.run import Run, Scored


@dataclass(frozen=True)
class Side:
    """One of the two runs. Its accuracy is on the paired items."""

    folder: str
    model: str
    method: str
    accuracy: float
    unpaired: int  # its items that failed, lack a gold or were not asked, here or in the other


@dataclass(frozen=True, slots=True)
class Flip:
    """An item that earned more in one run than in the other."""

    id: str
    question: str
    gold: str
    answer_a: str
    answer_b: str


@dataclass(frozen=True)
class Comparison:
    """Every difference is B minus A. Flips come with the largest move in the gold first."""

    a: Side
    b: Side
    paired: int
    difference: float
    interval: Interval
    p_value: float
    agreement: float
    largest_shift: float
    largest_shift_id: str
    gained: tuple[Flip, ...]
    lost: tuple[Flip, ...]
    asked_differently: tuple[str, ...]  # what differs besides the model; empty if nothing does

    def to_json(self) -> dict[str, Any]:
        return as_json(self)


_Pair = tuple[Scored, Scored]

# Who answered and how the row was read, and what the items themselves show better.
_NOT_ASKING = {
    *("endpoint.model", "endpoint.headers", "model weights", "prompt.samples"),
    *("probe.rung", "probe.thinking_switch", "suite", "prompt.labels"),
}


def compare(a: Run, b: Run) -> Comparison:
    pairs = _pair(a, b)
    differences = [after.credit - before.credit for before, after in pairs]
    gained = _flips(pair for pair in pairs if pair[1].credit > pair[0].credit)
    lost = _flips(pair for pair in pairs if pair[1].credit < pair[0].credit)
    most_shifted = max(pairs, key=_shift)
    return Comparison(
        a=_side(a, [before for before, _ in pairs]),
        b=_side(b, [after for _, after in pairs]),
        paired=len(pairs),
        difference=fmean(differences),
        interval=paired_interval(differences),
        p_value=mcnemar(len(gained), len(lost)),
        agreement=fmean(
            top_options(before.probabilities) == top_options(after.probabilities)
            for before, after in pairs
        ),
        largest_shift=_shift(most_shifted),
        largest_shift_id=most_shifted[0].result.id,
        gained=gained,
        lost=lost,
        asked_differently=tuple(_asked_differently(a, b, pairs)),
    )


def _asked_differently(a: Run, b: Run, pairs: list[_Pair]) -> Iterator[str]:
    yield from (name for name in a.manifest.differences(b.manifest) if name not in _NOT_ASKING)
    results = [(before.result, after.result) for before, after in pairs]
    labels = Counter((one.labels, other.labels) for one, other in results)
    for (first, second), count in labels.items():
        if first != second:
            kinds = f"{first or 'not recorded'} in A, {second or 'not recorded'} in B"
            yield f"the labels of {counted(count, 'item')} ({kinds})"
    if (None, None) in labels and "prompt.labels" in a.manifest.differences(b.manifest):
        yield "prompt.labels"
    if count := sum((x.question, x.state) != (y.question, y.state) for x, y in results):
        yield f"the wording of {counted(count, 'item')}"
    elif a.manifest.suite_digest != b.manifest.suite_digest and len(a.results) == len(b.results):
        yield "the suite's content"


def _pair(a: Run, b: Run) -> list[_Pair]:
    both = f"{_name(a)} and {_name(b)}"
    # Another template or limit changes the digest, so the items themselves are compared below.
    one, other = a.manifest, b.manifest
    if one.suite_digest != other.suite_digest and one.suite_files != other.suite_files:
        raise InputError(f"{both} are runs of different suites. Run both on the same files.")
    in_b = {item.result.id: item for item in b.scored()}
    pairs = [(item, in_b[item.result.id]) for item in a.scored() if item.result.id in in_b]
    if not pairs:
        raise InputError(
            f"{both} have no scored item in common. "
            "Both need gold answers, and the same `shard` and `limit`."
        )
    for before, after in pairs:
        same_count = len(before.probabilities) == len(after.probabilities)
        if not same_count or (before.gold, before.result.options) != (
            after.gold,
            after.result.options,
        ):
            raise InputError(
                f"{both} disagree on the gold or the options of the item {before.result.id!r}. "
                "Run both on the same files."
            )
    return pairs


def _name(run: Run) -> str:
    return ", ".join(map(str, run.folders)) or run.manifest.model


def _side(run: Run, paired: list[Scored]) -> Side:
    return Side(
        folder=_name(run),
        model=run.manifest.model,
        method=run.manifest.method,
        accuracy=fmean(item.credit for item in paired),
        unpaired=len(run.results) + run.unfinished - len(paired),
    )


def _shift(pair: _Pair) -> float:
    before, after = pair
    return max(abs(p - q) for p, q in zip(before.probabilities, after.probabilities, strict=True))


def _gold_shift(pair: _Pair) -> float:
    before, after = pair
    return abs(before.probabilities[before.gold] - after.probabilities[after.gold])


def _flips(pairs: Iterable[_Pair]) -> tuple[Flip, ...]:
    return tuple(
        Flip(
            id=before.result.id,
            question=before.result.question,
            gold=before.result.option_name(before.gold),
            answer_a=before.result.answer,
            answer_b=after.result.answer,
        )
        for before, after in sorted(pairs, key=_gold_shift, reverse=True)
    )
