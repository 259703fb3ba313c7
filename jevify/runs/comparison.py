"""Two runs of one suite, item by item."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Any

from jevify.core.display import counted
from jevify.core.errors import InputError
from jevify.core.flags import flag
from jevify.core.intervals import Interval, share_interval
from jevify.core.rows import BOUND_THAT_MATTERS, LOW_LABEL_MASS
from jevify.runs.bounds import Ranged, open_ranges
from jevify.runs.clusters import linked
from jevify.runs.doubtful_keys import DoubtfulKey
from jevify.runs.gates import Changes, Evidence, Gates, Miss, Verdict, about_more_items, verdict_of
from jevify.runs.manifest import Manifest
from jevify.runs.metrics import top_options
from jevify.runs.pairing import pair_items
from jevify.runs.phrases import low_mass_words
from jevify.runs.positions import golds_in_one_place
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
    skipped: int  # those of its files that cannot be asked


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
class FileChange:
    """The paired items of one file."""

    name: str
    paired: int
    accuracy_a: float
    accuracy_b: float
    difference: float
    interval: Interval


@dataclass(frozen=True)
class Comparison:
    """Every difference is B minus A. Flips come with the largest move in the gold first."""

    a: ComparedRun
    b: ComparedRun
    paired: int
    difference: float | None  # these three are None without golds, or if a gate stopped a run
    interval: Interval | None
    p_value: float | None
    agreement: float
    changed: int  # the items whose answer is another
    largest_shift: float | None  # None where the error bounds leave it open
    largest_shift_id: str
    gained: tuple[Flip, ...]
    lost: tuple[Flip, ...]
    asked_differently: tuple[str, ...]  # what differs besides the model; empty if nothing does
    clusters: int = 0  # the independent groups among the paired items
    by_file: tuple[FileChange, ...] = ()
    verdict: Verdict | None = None  # None without a gate
    conclusion: str = ""  # the verdict in words, with what it is about
    items_needed: int | None = None  # to decide a verdict that is undecided
    missed: tuple[str, ...] = ()  # each gate that B does not pass, in words
    cautions: tuple[str, ...] = ()  # why a run's answers may say little
    ranges: dict[str, Interval] = field(default_factory=dict)  # of what is left open

    @property
    def passed(self) -> bool:
        """Whether every gate was passed. One that is undecided was not."""
        return not self.missed

    def to_json(self) -> dict[str, Any]:
        """As `jevify compare` prints it for programs."""
        return as_json(self)


@dataclass(frozen=True)
class Gated:
    """Several comparisons with a first run, under one verdict: the worst of theirs."""

    comparisons: tuple[Comparison, ...]
    doubtful_keys: tuple[DoubtfulKey, ...]

    @property
    def missed(self) -> tuple[str, ...]:
        """Each gate that a run does not pass, in words."""
        return tuple(f"{one.b.folder}: {gate}" for one in self.comparisons for gate in one.missed)

    @property
    def passed(self) -> bool:
        """Whether every run passed every gate."""
        return not self.missed

    @property
    def verdict(self) -> Verdict | None:
        """None without a gate."""
        verdicts = {one.verdict for one in self.comparisons}
        if self.missed:
            return "undecided" if verdicts <= {"pass", "undecided"} else "fail"
        return "pass" if "pass" in verdicts else None

    @property
    def conclusion(self) -> str:
        """A line for each run that has this verdict, with what it is about."""
        judged = (one for one in self.comparisons if one.verdict and one.verdict == self.verdict)
        return "\n".join(f"{one.b.folder}: {one.conclusion}" for one in judged)

    def to_json(self) -> dict[str, Any]:
        """As `jevify compare` prints it for programs."""
        needed = max((one.items_needed or 0 for one in self.comparisons), default=0)
        return as_json(self) | {
            "verdict": self.verdict,
            "items_needed": needed if self.verdict == "undecided" else None,
            "missed": list(self.missed),
        }


_Pair = tuple[ScoredItem, ScoredItem]
_MANY_ITEMS = 10
_VALUES_SHOWN = {"probe.prefill", "probe.mode", "prompt.layout", "rotations"}

# Who answered and how the row was read, and what the items themselves show better.
_NOT_ASKING = {
    *("endpoint.model", "endpoint.headers", "model weights", "prompt.samples"),
    *("probe.rung", "probe.thinking_switch", "suite", "prompt.labels"),
}


def compare(a: Run, b: Run, gates: Gates | None = None) -> Comparison:
    answered = _answered_pairs(a, b)
    scored_a, scored_b = ({item.result.id: item for item in run.scored()} for run in (a, b))
    pairs = [(scored_a[x.id], scored_b[y.id]) for x, y in answered if x.gold is not None]
    # Where some items have a gold, every metric is of those.
    compared = [(before.result, after.result) for before, after in pairs] or answered
    evidence = _evidence(a, b, pairs, compared)
    most_shifted = max(compared, key=_shift)
    shifts = [(_shift(pair), sum(one.error_bound for one in pair)) for pair in compared]
    largest = Ranged(
        _shift(most_shifted),
        max(0.0, *(shift - error for shift, error in shifts)),
        min(1.0, max(shift + error for shift, error in shifts)),
        room=2 * BOUND_THAT_MATTERS,
    )
    # A gate stops when the answers lean one way, so those that it saw are no fair sample.
    is_fair = not (a.was_stopped_by_gate or b.was_stopped_by_gate)
    changes, shown = (evidence.changes, pairs) if is_fair else (None, [])
    before, after = zip(*compared, strict=True)
    comparison = Comparison(
        a=_side(a, [before for before, _ in shown], len(compared)),
        b=_side(b, [after for _, after in shown], len(compared)),
        paired=len(compared),
        clusters=len(set(evidence.clusters)),
        difference=changes.mean if changes else None,
        interval=changes.interval() if changes else None,
        p_value=changes.p_value if changes else None,
        by_file=tuple(_file_changes(shown, evidence.by_file)),
        agreement=fmean(evidence.agreements),
        changed=evidence.agreements.count(0),
        largest_shift=largest.settled,
        ranges=open_ranges({"largest_shift": largest}),
        largest_shift_id=most_shifted[0].id,
        gained=_flips(pair for pair in pairs if pair[1].credit > pair[0].credit),
        lost=_flips(pair for pair in pairs if pair[1].credit < pair[0].credit),
        asked_differently=tuple(_asked_differently(a, b, compared)),
        cautions=(*_cautions(a, before), *_cautions(b, after)),
    )
    if not gates:
        return comparison
    misses = [*(gates.missed_by(evidence) if is_fair else ()), *_gaps(a, b, len(answered))]
    if gates.max_drop is not None:
        misses += _unmoved_golds(a, b)
    verdict = verdict_of(misses)
    guessing = _guessing(a, [before for before, _ in shown]) if gates.max_drop is not None else ()
    return replace(
        comparison,
        cautions=(*comparison.cautions, *guessing),
        verdict=verdict,
        conclusion=_conclusion(gates, evidence, misses),
        items_needed=_most_needed(misses) if verdict == "undecided" else None,
        missed=tuple(miss.reason for miss in misses),
    )


def _evidence(
    a: Run, b: Run, pairs: Sequence[_Pair], compared: Sequence[tuple[Result, Result]]
) -> Evidence:
    """Items that either run holds to be related are one cluster."""
    clusters = linked((("a", a.clusters[x.id]), ("b", b.clusters[y.id])) for x, y in compared)
    differences = [after.credit - before.credit for before, after in pairs]
    files = [before.result.file for before, _ in pairs]
    changes = Changes(differences, clusters)
    return Evidence(
        changes=changes if pairs else None,
        by_file={name: changes.at(places) for name, places in places_of(files).items()},
        agreements=[float(_top(before) == _top(after)) for before, after in compared],
        clusters=clusters,
        left_out=max(run.manifest.left_out_share for run in (a, b)),
    )


def places_of(names: Iterable[str]) -> dict[str, list[int]]:
    places = defaultdict(list)
    for at, name in enumerate(names):
        places[name].append(at)
    return dict(sorted(places.items()))


def _file_changes(pairs: Sequence[_Pair], by_file: dict[str, Changes]) -> Iterator[FileChange]:
    for name, places in places_of(before.result.file for before, _ in pairs).items():
        old, new = (fmean(pairs[at][side].credit for at in places) for side in (0, 1))
        yield FileChange(name, len(places), old, new, by_file[name].mean, by_file[name].interval())


def _gaps(a: Run, b: Run, paired: int) -> Iterator[Miss]:
    if any(run.lacks_answers for run in (a, b)):
        yield Miss(
            "Some items failed or were not asked, so the gate cannot pass. Finish both runs, and "
            "compare them again."
        )
    elif dropped := sum(1 for _ in a.answered()) - paired:
        yield Miss(
            f"The first run has {counted(dropped, 'item')} that this one lacks, so the gate "
            "cannot pass. Run both on the same items."
        )


def _unmoved_golds(*runs: Run) -> Iterator[Miss]:
    for run in runs:
        if (found := golds_in_one_place(run)) and found.spoil_a_gate:
            yield Miss(f"{run.name}: {found}")


def _conclusion(gates: Gates, evidence: Evidence, misses: Sequence[Miss]) -> str:
    verdict, items = verdict_of(misses), f"these {counted(len(evidence.agreements), 'item')}"
    if verdict == "undecided":
        return f"The verdict is undecided. {about_more_items(_most_needed(misses))}"
    if verdict == "fail":
        return "The verdict is fail." if gates.confidence else f"The verdict on {items} is fail."
    if gates.confidence:
        return (
            f"Every gate is passed: {gates.as_passed}. With {gates.confidence * 100:g}% "
            "confidence, that holds for all items of this kind."
        )
    passed = f"Every gate is passed on {items}: {gates.as_passed}."
    if doubts := list(replace(gates, confidence=0.95).missed_by(evidence)):
        return (
            f"{passed} With so few items, a pass can be luck. To rule that out, use about "
            f"{counted(_most_needed(doubts), 'item')}, and add {flag('confidence', 0.95)}."
        )
    return passed


def _most_needed(misses: Iterable[Miss]) -> int:
    return max(miss.items_needed or 0 for miss in misses)


def _cautions(run: Run, results: Sequence[Result]) -> Iterator[str]:
    name = run.name
    if run.was_stopped_by_gate:
        yield (
            f"{name}: A gate stopped this run early, so it has no accuracy. To finish it, run its "
            f"eval without {flag('against')} and {flag('max_drop')}."
        )
    if masses := [one.label_mass for one in results if one.label_mass is not None]:
        low_share = fmean(mass < LOW_LABEL_MASS for mass in masses)
        if warning := low_mass_words(fmean(masses), low_share):
            yield f"{name}: {warning}"
    answers, golds = {one.answer for one in results}, {one.gold for one in results}
    if len(results) >= _MANY_ITEMS and len(answers) == 1 and len(golds) > 1:
        yield f"{name}: Every answer is {answers.pop()!r}, so agreement with this run says little."


def _guessing(baseline: Run, scored: Sequence[ScoredItem]) -> Iterator[str]:
    if len(scored) < _MANY_ITEMS:
        return
    chance = fmean(1 / len(item.probabilities) for item in scored)
    clusters = [item.cluster for item in scored]
    if share_interval([item.credit for item in scored], clusters)[0] <= chance:
        yield (
            f"{baseline.name} does not clearly beat random guessing ({chance:.2f}), so even a "
            f"broken model could pass {flag('max_drop')}. Use items that the model can answer, or "
            f"rely on {flag('min_agreement')}."
        )


def prompt_differences(a: Manifest, b: Manifest) -> Iterator[str]:
    """The settings in which two runs were asked differently, apart from their labels."""
    for name in (name for name in a.differences(b) if name not in _NOT_ASKING):
        ours, theirs = (manifest.identity.get(name) for manifest in (a, b))
        yield f"{name} ({ours!r} in A, {theirs!r} in B)" if name in _VALUES_SHOWN else name


def _asked_differently(a: Run, b: Run, results: list[tuple[Result, Result]]) -> Iterator[str]:
    yield from prompt_differences(a.manifest, b.manifest)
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
    both = f"{a.name} and {b.name}"
    for run in (a, b):
        if not run.results:
            raise InputError(f"{run.name} holds no answers. Run its eval again.")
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


def _top(result: Result) -> list[int]:
    return top_options(result.probabilities or ())


def _side(run: Run, scored: list[ScoredItem], paired: int) -> ComparedRun:
    return ComparedRun(
        folder=run.name,
        model=run.manifest.model,
        method=run.manifest.method,
        accuracy=fmean(item.credit for item in scored) if scored else None,
        unpaired=len(run.results) + run.unfinished - paired,
        skipped=run.manifest.skipped,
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
