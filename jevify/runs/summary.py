"""The metrics of a run. `docs/metrics.md` defines each one."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from math import fsum
from statistics import fmean
from typing import Any

from jevify.core.intervals import Interval, share_interval
from jevify.core.rows import BOUND_THAT_MATTERS, LOW_LABEL_MASS
from jevify.runs import agreement, bounds, metrics
from jevify.runs.bounds import Ranged
from jevify.runs.classes import ClassMetrics, class_metrics, count_confusions, distinct_names
from jevify.runs.controls import ControlMetrics
from jevify.runs.manifest import EarlyGate, Selection
from jevify.runs.metrics import Bin
from jevify.runs.positions import (
    GoldsInOnePlace,
    RotationMetrics,
    golds_in_one_place,
    rotation_metrics,
)
from jevify.runs.ranked_groups import groups_to_rank, ranking_metrics
from jevify.runs.results import Result
from jevify.runs.run import Run, ScoredItem
from jevify.runs.votes import VotedRow, VoteMetrics, vote_metrics

# With more, each row has questions of its own, and one question's metrics say nothing.
_MOST_QUESTIONS = 100


@dataclass(frozen=True)
class Quality:
    """How good a set of probabilities is. All None where nothing is scored."""

    accuracy: float | None = None
    accuracy_interval: Interval | None = None
    log_loss: float | None = None
    brier: float | None = None
    ece: float | None = None
    # The least and the most of each metric that is None because the error bounds leave it open.
    ranges: dict[str, Interval] = field(default_factory=dict)


@dataclass(frozen=True)
class Slice:
    """The scored items of one file or group."""

    name: str
    scored: int
    accuracy: float
    accuracy_interval: Interval


@dataclass(frozen=True)
class PositionMetrics:
    """How the option at one position fares, which shows a bias for it."""

    position: int
    golds: int
    recall: float | None
    chosen: float  # the share of all scored items that were answered with it


@dataclass(frozen=True, kw_only=True)
class Metrics(Quality):
    """A metric that does not apply to the run is None.

    `docs/metrics.md` defines the metrics. These are the finer points:

    - `accuracy_of_all` counts the `left_out_share` of the files' items as wrong. It ignores items
      with no gold, and gives no credit to the `golds_in_one_place` that were shown unmoved.
    - With cloze, only `accuracy_norm` divides by length. Every other metric uses the plain sums.
    - `majority` goes by the positions in which the options were shown.
    - `spearman` gives equal values their mean rank. It and `kappa` have delta-method intervals.
    - In `by_class`, a tie is shared among its options, 0/0 is 0, and a repeated name gets `#2`.
      `macro_f1` averages the classes that occur as a gold or as an answer.
    - `auroc` counts a tie as half, and is None if all golds are the same.
    - `ties` are equal to a relative 1e-9.
    - Label mass and `loose_bounds` cover every answered item, with or without a gold.
    - In `nearest`, a class that was not offered has probability 0, which costs 36 nats of log loss.
    - Error bounds of up to 0.01 are taken to reorder nothing in `auroc` and the ranking metrics.
      Graded items with looser bounds give the ranking metrics and `spearman` their whole range.
    - `groups_with_failures` and `has_split_groups` say why groups were not ranked.
    - `by_question` is filled where each row is asked 2 to 100 questions.
    """

    model: str
    method: str
    items: int  # scored + failed + unlabelled + unfinished
    scored: int
    failed: int
    skipped: int  # those of the files that cannot be asked, which are not among the `items`
    unlabelled: int
    unfinished: int
    partial: bool  # whether items or shards are missing
    gate: EarlyGate | None
    clusters: int  # the independent groups among the scored items
    shards: int
    missing_shards: tuple[int, ...]
    selection: Selection | None
    left_out_share: float
    accuracy_of_all: float | None  # with what was left out, failed or not asked counted as wrong
    accuracy_norm: float | None
    accuracy_norm_interval: Interval | None
    chance: float | None
    majority: float | None
    mean_absolute_error: float | None
    spearman: float | None
    spearman_interval: Interval | None
    kappa: float | None
    kappa_interval: Interval | None
    macro_f1: float | None
    auroc: float | None
    ndcg: float | None
    ndcg_at_10: float | None
    mrr: float | None
    ranked_groups: int | None
    groups_with_failures: int | None
    has_split_groups: bool
    raw: Quality | None
    nearest: VoteMetrics | None
    ties: int
    unseen_golds: int
    loose_bounds: int
    label_mass: float | None
    label_mass_min: float | None
    low_mass_share: float | None
    flip_rate: float | None
    rotated: RotationMetrics | None
    golds_in_one_place: GoldsInOnePlace | None
    coverage: float | None
    error_among_answered: float | None
    packed: int
    rungs: dict[str, int]
    input_tokens: int
    requests: int
    reliability: tuple[Bin, ...]
    by_position: tuple[PositionMetrics, ...]
    by_class: dict[str, ClassMetrics] | None
    by_file: tuple[Slice, ...]
    by_group: tuple[Slice, ...]
    by_question: "dict[str, Metrics] | None" = None  # where each row is asked several
    controls: dict[str, ControlMetrics] | None = None
    control: str | None = None  # its name, if this run is itself a control
    omissions: tuple[str, ...] = ()  # what the files hold, and the items do not

    @property
    def question_slices(self) -> tuple[Slice, ...]:
        return tuple(
            Slice(id, own.scored, own.accuracy, own.accuracy_interval)
            for id, own in (self.by_question or {}).items()
            if own.accuracy is not None and own.accuracy_interval
        )

    def to_json(self) -> dict[str, Any]:
        return as_json(self)


def as_json(record: Any) -> dict[str, Any]:
    """A dataclass as JSON would give it back: with lists for tuples."""
    return asdict(
        record,
        dict_factory=lambda pairs: {name: _with_lists(value) for name, value in pairs},
    )


def _with_lists(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _with_lists(own) for name, own in value.items()}
    return list(value) if isinstance(value, tuple) else value


def summarize(run: Run, *, is_partial: bool = False) -> Metrics:
    """`is_partial` says that items are missing, where the run itself does not show it."""
    scored = list(run.scored())
    scored_count = len(scored)
    if run.was_stopped_by_gate:
        scored = []  # It stopped because the answers leaned one way, so they are no fair sample.
    answered = [result for result, _ in run.answered()]
    normalised = [
        item._replace(credit=c) for item in scored if (c := _per_character(item)) is not None
    ]
    masses = [result.label_mass for result in answered if result.label_mass is not None]
    tuned = any(item.result.raw_probabilities for item in scored)
    offered = {item.result.options for item in scored}
    classes = offered.pop() if len(offered) == 1 else ()
    positions, per_class = _by_option(scored)
    occurring = (per_class[each.position] for each in positions if each.golds or each.chosen)
    is_partial = is_partial or bool(run.unfinished or run.missing_shards)
    groups = groups_to_rank(run, scored, classes, is_partial=is_partial)
    quality = _quality(scored)
    ranged = ranking_metrics(groups.ranked if groups else (), scored, classes)
    if graded := [item.bounded() for item in scored if item.result.type == "score"]:
        ranged["mean_absolute_error"] = bounds.mean(map(bounds.absolute_error, graded))
    judged, left_open = _agreement(scored, classes)
    ranged |= left_open
    settled = {name: one.settled for name, one in ranged.items()}
    failed = len(run.results) - len(answered)
    shown_golds = Counter(item.gold_as_shown for item in scored)
    one_place = golds_in_one_place(run)
    return Metrics(
        **vars(replace(quality, ranges=quality.ranges | bounds.open_ranges(ranged))),
        **judged,
        model=run.manifest.model,
        method=run.manifest.method,
        omissions=run.manifest.omissions,
        control=run.manifest.identity.get("control", {}).get("name"),
        items=len(run.results) + run.unfinished,
        scored=scored_count,
        failed=failed,
        skipped=run.manifest.skipped,
        unlabelled=len(answered) - scored_count,
        unfinished=run.unfinished,
        partial=is_partial,
        gate=run.manifest.gate,
        clusters=len({item.cluster for item in scored}),
        shards=run.shards,
        missing_shards=run.missing_shards,
        selection=run.manifest.selection,
        left_out_share=run.manifest.left_out_share,
        accuracy_of_all=_accuracy_of_all(run, scored, failed, one_place),
        accuracy_norm=_mean(item.credit for item in normalised),
        accuracy_norm_interval=_interval(normalised) if normalised else None,
        chance=_mean(1 / len(item.probabilities) for item in scored),
        majority=max(shown_golds.values()) / len(scored) if scored else None,
        mean_absolute_error=settled.get("mean_absolute_error"),
        macro_f1=fmean(each.f1 for each in occurring) if classes else None,
        auroc=settled.get("auroc"),
        ndcg=settled.get("ndcg"),
        ndcg_at_10=settled.get("ndcg_at_10"),
        mrr=settled.get("mrr"),
        ranked_groups=len(groups.ranked) if groups else None,
        groups_with_failures=groups.with_failures if groups else None,
        has_split_groups=bool(groups and groups.are_split),
        raw=_quality(scored, raw=True) if tuned else None,
        nearest=vote_metrics(
            VotedRow(one.probabilities, result.model_probabilities, result.vote, one.gold)
            for one in scored
            if (result := one.result).vote and result.model_probabilities
        ),
        ties=sum(len(metrics.top_options(item.probabilities)) > 1 for item in scored),
        unseen_golds=sum(item.gold in item.result.unseen for item in scored),
        loose_bounds=sum(result.error_bound > BOUND_THAT_MATTERS for result in answered),
        label_mass=_mean(masses),
        label_mass_min=min(masses, default=None),
        low_mass_share=_mean(mass < LOW_LABEL_MASS for mass in masses),
        flip_rate=_mean(result.flipped for result in answered if result.flipped is not None),
        rotated=rotation_metrics(answered),
        golds_in_one_place=one_place,
        coverage=_mean(not result.abstained for result in answered if result.abstained is not None),
        error_among_answered=_mean(
            1 - item.credit for item in scored if item.result.abstained is False
        ),
        packed=sum(result.packed for result in answered),
        rungs=dict(Counter(result.rung for result in answered if result.rung)),
        input_tokens=sum(result.input_tokens for result in run.results),
        requests=sum(result.requests for result in run.results),
        reliability=() if "ece" in quality.ranges else _reliability(scored),
        by_position=positions,
        by_class=dict(zip(distinct_names(classes), per_class, strict=True)) if classes else None,
        by_file=_slices(scored, lambda result: result.file),
        by_group=_slices(scored, lambda result: result.group),
        by_question=_by_question(run),
    )


def _accuracy_of_all(
    run: Run, scored: Sequence[ScoredItem], failed: int, one_place: GoldsInOnePlace | None
) -> float | None:
    if not scored:
        return None
    unearned = one_place.credit_of_unmoved if one_place else 0.0
    earned = max(fsum(item.credit for item in scored) - unearned, 0.0)
    return earned / (len(scored) + failed + run.unfinished) * (1 - run.manifest.left_out_share)


def _by_question(run: Run) -> dict[str, Metrics] | None:
    results = defaultdict(list)
    for result in run.results:
        results[result.question_id].append(result)
    if run.was_stopped_by_gate or not 1 < len(results) <= _MOST_QUESTIONS:
        return None
    whole = replace(run, unfinished=0, manifest=replace(run.manifest, gate=None))
    return {
        id: summarize(replace(whole, results=tuple(own)), is_partial=bool(run.unfinished))
        for id, own in results.items()
    }


def _quality(scored: Sequence[ScoredItem], *, raw: bool = False) -> Quality:
    if not scored:
        return Quality()
    items = [item.bounded(raw=raw) for item in scored]
    credits = [metrics.credit(item.probabilities, item.gold) for item in items]
    found = bounds.quality(items)
    return Quality(
        accuracy=fmean(credits),
        accuracy_interval=share_interval(credits, [item.cluster for item in scored]),
        log_loss=found["log_loss"].settled,
        brier=found["brier"].settled,
        ece=found["ece"].settled,
        ranges=bounds.open_ranges(found),
    )


def _agreement(
    scored: Sequence[ScoredItem], classes: Sequence[str]
) -> tuple[dict[str, Any], dict[str, Ranged]]:
    """The fields of `Metrics` for a judge, and the range of one that is left open."""
    graded = [item for item in scored if item.result.type == "score"]
    levels = [metrics.expected_level(item.probabilities) for item in graded]
    spearman = agreement.spearman(levels, *_golds_and_clusters(graded))
    kappa, left_open = None, {}
    if classes:
        answers = [metrics.top_options(item.probabilities) for item in scored]
        kappa = agreement.kappa(answers, *_golds_and_clusters(scored))
    if spearman and fmean(item.result.error_bound for item in graded) > BOUND_THAT_MATTERS:
        left_open, spearman = {"spearman": Ranged(spearman.value, -1.0, 1.0)}, None
    fields: dict[str, Any] = {}
    for name, found in (("spearman", spearman), ("kappa", kappa)):
        fields[name], fields[f"{name}_interval"] = found or (None, None)
    return fields, left_open


def _golds_and_clusters(scored: Sequence[ScoredItem]) -> tuple[list[int], list[int]]:
    return [item.gold for item in scored], [item.cluster for item in scored]


def _per_character(item: ScoredItem) -> float | None:
    """The credit, with each option's logprob divided by its length."""
    sums, lengths = item.result.logprobs, item.result.lengths
    if not sums or not lengths:
        return None
    scores = [total / max(length, 1) for total, length in zip(sums, lengths, strict=True)]
    return metrics.credit(scores, item.gold)


def _reliability(scored: Sequence[ScoredItem]) -> tuple[Bin, ...]:
    confidences = (max(item.probabilities) for item in scored)
    return tuple(metrics.reliability(confidences, (item.credit for item in scored)))


def _by_option(
    scored: Sequence[ScoredItem],
) -> tuple[tuple[PositionMetrics, ...], list[ClassMetrics]]:
    width = max((len(item.probabilities) for item in scored), default=0)
    golds = Counter(item.gold for item in scored)
    counts, chosen = count_confusions(scored), [0.0] * width
    for (_, answer), count in sorted(counts.items()):
        chosen[answer] += count
    classes = [class_metrics(counts.get((at, at), 0), golds[at], chosen[at]) for at in range(width)]
    return tuple(
        PositionMetrics(
            at, each.golds, each.recall if each.golds else None, chosen[at] / len(scored)
        )
        for at, each in enumerate(classes)
    ), classes


def _slices(
    scored: Sequence[ScoredItem], name_of: Callable[[Result], str | None]
) -> tuple[Slice, ...]:
    members = defaultdict(list)
    for item in scored:
        members[name_of(item.result) or ""].append(item)
    if not any(members):
        return ()
    return tuple(
        Slice(name, len(own), fmean(item.credit for item in own), _interval(own))
        for name, own in sorted(members.items())
    )


def _interval(scored: Sequence[ScoredItem]) -> Interval:
    return share_interval([item.credit for item in scored], [item.cluster for item in scored])


def _mean(values: Iterable[float]) -> float | None:
    listed = list(values)
    return fmean(listed) if listed else None
