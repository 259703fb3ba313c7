"""Two runs of one suite, item by item.

Items are paired by content, since a row's number says nothing.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from jevify.core.display import counted
from jevify.core.errors import InputError
from jevify.core.flags import flag
from jevify.core.intervals import Interval, paired_interval
from jevify.core.rows import BOUND_THAT_MATTERS, LOW_LABEL_MASS
from jevify.runs.bounds import Ranged, open_ranges
from jevify.runs.metrics import mcnemar, top_options
from jevify.runs.phrases import low_mass_words
from jevify.runs.results import Result
from jevify.runs.run import Run, ScoredItem
from jevify.runs.summary import as_json


@dataclass(frozen=True)
class ComparedRun:
    """One of the two runs. Its accuracy is on the paired items."""

    folder: str
    model: str
    method: str
    accuracy: float | None  # None without gold answers
    unpaired: int  # its items that failed, lack a gold or were not asked, here or in the other


@dataclass(frozen=True, slots=True)
class Flip:
    """An item that earned more in one run than in the other."""

    id: str
    question: str
    gold: str
    answer_a: str
    answer_b: str
    state: str = ""


@dataclass(frozen=True)
class Comparison:
    """Every difference is B minus A. Flips come with the largest move in the gold first."""

    a: ComparedRun
    b: ComparedRun
    paired: int
    difference: float | None  # these three are None without gold answers
    interval: Interval | None
    p_value: float | None
    agreement: float
    changed: int  # the items whose answer is another
    largest_shift: float | None  # None where the error bounds leave it open
    largest_shift_id: str
    gained: tuple[Flip, ...]
    lost: tuple[Flip, ...]
    asked_differently: tuple[str, ...]  # what differs besides the model; empty if nothing does
    missed: tuple[str, ...] = ()  # each gate that B misses, in words
    cautions: tuple[str, ...] = ()  # why a run's answers may say little
    ranges: dict[str, Interval] = field(default_factory=dict)  # of what is left open

    @property
    def passed(self) -> bool:
        """Whether no gate was missed."""
        return not self.missed

    def to_json(self) -> dict[str, Any]:
        """As `jevify compare` prints it for programs."""
        return as_json(self)


_Pair = tuple[ScoredItem, ScoredItem]
_ROUNDING = 1e-12
_MANY_ITEMS = 10
_VALUES_SHOWN = {"probe.prefill", "probe.mode", "prompt.layout", "rotations"}

# Who answered and how the row was read, and what the items themselves show better.
_NOT_ASKING = {
    *("endpoint.model", "endpoint.headers", "model weights", "prompt.samples"),
    *("probe.rung", "probe.thinking_switch", "suite", "prompt.labels"),
}


@dataclass(frozen=True)
class Gates:
    """The limits past which a comparison exits 1."""

    max_drop: float | None = None
    min_agreement: float | None = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is not None and not 0 <= value <= 1:
                raise InputError(f"{flag(name)} is a fraction from 0 to 1, such as 0.02.")

    def missed_by(
        self, first: Run, run: Run, difference: float | None, agreement: float, dropped: int
    ) -> Iterator[str]:
        """`dropped` items have an answer in the first run, and none in this one."""
        left_out = max(one.manifest.left_out_share for one in (first, run))
        counting = f" The {left_out:.1%} that were left out count as lost." if left_out else ""
        if self.max_drop is not None:
            if difference is None:
                raise InputError(
                    f"{flag('max_drop')} needs gold answers, and these runs have none."
                )
            if (drop := left_out - difference * (1 - left_out)) > self.max_drop + _ROUNDING:
                yield (
                    f"Accuracy fell by {drop:.3f}, which is more than {self.max_drop:g}." + counting
                )
        agreement *= 1 - left_out
        if self.min_agreement is not None and agreement < self.min_agreement - _ROUNDING:
            yield (
                f"{agreement:.3f} of the answers agree, which is under {self.min_agreement:g}."
                + counting
            )
        if self != Gates() and any(map(_lacks_answers, (first, run))):
            yield "Some items failed or were not asked, so the gate cannot vouch for them."
        elif self != Gates() and dropped:
            yield (
                f"The first run has {counted(dropped, 'item')} that this one lacks, so the gate "
                "cannot vouch for them. Run both on the same items."
            )


def _lacks_answers(run: Run) -> bool:
    has_failed = any(result.error is not None for result in run.results)
    return has_failed or bool(run.unfinished or run.missing_shards)


def compare(a: Run, b: Run, gates: Gates = Gates()) -> Comparison:
    answered = _answered_pairs(a, b)
    pairs = [(x, y) for x, y in (map(_scored, pair) for pair in answered) if x and y]
    differences = [after.credit - before.credit for before, after in pairs]
    clusters = [a.clusters[before.result.id] for before, _ in pairs]
    gained = _flips(pair for pair in pairs if pair[1].credit > pair[0].credit)
    lost = _flips(pair for pair in pairs if pair[1].credit < pair[0].credit)
    # Where some items have a gold, every metric is of those.
    compared = [(before.result, after.result) for before, after in pairs] or answered
    changed = sum(_top(before) != _top(after) for before, after in compared)
    difference, agreement = fmean(differences) if pairs else None, 1 - changed / len(compared)
    most_shifted = max(compared, key=_shift)
    shifts = [(_shift(pair), sum(one.error_bound for one in pair)) for pair in compared]
    largest = Ranged(
        _shift(most_shifted),
        max(0.0, *(shift - error for shift, error in shifts)),
        min(1.0, max(shift + error for shift, error in shifts)),
        room=2 * BOUND_THAT_MATTERS,
    )
    dropped = sum(1 for _ in a.answered()) - len(answered)
    before, after = zip(*compared, strict=True)
    return Comparison(
        a=_side(a, [before for before, _ in pairs], len(compared)),
        b=_side(b, [after for _, after in pairs], len(compared)),
        paired=len(compared),
        difference=difference,
        interval=paired_interval(differences, clusters) if pairs else None,
        p_value=mcnemar(len(gained), len(lost)) if pairs else None,
        agreement=agreement,
        changed=changed,
        largest_shift=largest.settled,
        ranges=open_ranges({"largest_shift": largest}),
        largest_shift_id=most_shifted[0].id,
        gained=gained,
        lost=lost,
        asked_differently=tuple(_asked_differently(a, b, compared)),
        missed=tuple(gates.missed_by(a, b, difference, agreement, dropped)),
        cautions=(*_cautions(_name(a), before), *_cautions(_name(b), after)),
    )


def _cautions(name: str, results: Sequence[Result]) -> Iterator[str]:
    masses = [one.label_mass for one in results if one.label_mass is not None]
    low_share = fmean(mass < LOW_LABEL_MASS for mass in masses) if masses else 0.0
    if masses and (warning := low_mass_words(fmean(masses), low_share)):
        yield f"{name}: {warning}"
    answers, golds = {one.answer for one in results}, {one.gold for one in results}
    if len(results) >= _MANY_ITEMS and len(answers) == 1 and len(golds) > 1:
        yield f"{name}: Every answer is {answers.pop()!r}, so agreeing with it says little."


def _asked_differently(a: Run, b: Run, results: list[tuple[Result, Result]]) -> Iterator[str]:
    for name in (name for name in a.manifest.differences(b.manifest) if name not in _NOT_ASKING):
        ours, theirs = (run.manifest.identity.get(name) for run in (a, b))
        yield f"{name} ({ours!r} in A, {theirs!r} in B)" if name in _VALUES_SHOWN else name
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


def _answered_pairs(a: Run, b: Run) -> list[tuple[Result, Result]]:
    both = f"{_name(a)} and {_name(b)}"
    for run in (a, b):
        if not run.results:
            raise InputError(f"{_name(run)} holds no answers. Run its eval again.")
    pairs = pair_items(a, b)
    if not pairs and a.manifest.suite_digest != b.manifest.suite_digest:
        raise InputError(f"{both} are runs of different suites. Run both on the same files.")
    pairs = [pair for pair in pairs if all(one.probabilities and not one.error for one in pair)]
    if not pairs:
        raise InputError(
            f"{both} have no scored item in common. Both need the same {flag('shard')} and "
            f"{flag('limit')}."
        )
    for before, after in pairs:
        shapes = {(one.gold, one.options, len(one.probabilities or ())) for one in (before, after)}
        if len(shapes) > 1:
            raise InputError(
                f"{both} disagree on the gold or the options of the item {before.id!r}. "
                "Run both on the same files."
            )
    return pairs


def _scored(result: Result) -> ScoredItem | None:
    if result.gold is None or result.correct is None or result.probabilities is None:
        return None
    return ScoredItem(result, result.probabilities, result.gold, result.correct)


def _top(result: Result) -> list[int]:
    return top_options(result.probabilities or ())


def _name(run: Run) -> str:
    return ", ".join(map(str, run.folders)) or run.manifest.model


def _side(run: Run, scored: list[ScoredItem], paired: int) -> ComparedRun:
    return ComparedRun(
        folder=_name(run),
        model=run.manifest.model,
        method=run.manifest.method,
        accuracy=fmean(item.credit for item in scored) if scored else None,
        unpaired=len(run.results) + run.unfinished - paired,
    )


def _shift(pair: tuple[Result, Result]) -> float:
    before, after = (result.probabilities or () for result in pair)
    return max(abs(p - q) for p, q in zip(before, after, strict=True))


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
            state=before.result.state,
        )
        for before, after in sorted(pairs, key=_gold_shift, reverse=True)
    )


def pair_items(a: Run, b: Run) -> list[tuple[Result, Result]]:
    left = {result.id: result for result in b.results}
    if a.manifest.suite_digest == b.manifest.suite_digest:
        return [(one, left[one.id]) for one in a.results if one.id in left]
    ours, theirs = _words_of_each(a.results), _words_of_each(b.results)
    # What stands in all of a run's items is its template or its question.
    fixed = _in_all(ours) | _in_all(theirs)
    alike: dict[object, list[Result]] = {}
    for other in b.results:
        alike.setdefault(_content(other), []).append(other)
    pairs = {}
    for one in a.results:
        if twins := alike.get(_content(one)):
            pairs[one.id] = left.pop(twins.pop(0).id)
    for one in (one for one in a.results if one.id not in pairs and one.id in left):
        # Another template may leave a field out, or add one.
        fewer, more = sorted((ours[one.id] - fixed, theirs[one.id] - fixed), key=len)
        if fewer <= more and bool(fewer) == bool(more) and _offer(one) == _offer(left[one.id]):
            pairs[one.id] = left.pop(one.id)
    return [(one, pairs[one.id]) for one in a.results if one.id in pairs]


def _offer(result: Result) -> tuple[object, ...]:
    return result.options, result.thumbnails


def _content(result: Result) -> tuple[object, ...]:
    return result.state, result.question, *_offer(result)


def _words_of_each(results: Sequence[Result]) -> dict[str, set[str]]:
    # The earliest runs cut a long text, perhaps within a word.
    texts = (re.sub(r"\w*…(?=\n|$)", "", f"{one.state}\n{one.question}") for one in results)
    return {one.id: set(re.findall(r"\w+", text)) for one, text in zip(results, texts, strict=True)}


def _in_all(words: dict[str, set[str]]) -> set[str]:
    return set.intersection(*words.values()) if len(words) > 1 else set()
