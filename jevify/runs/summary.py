"""The figures of a run. `docs/eval.md` defines each one."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from math import fsum
from statistics import fmean
from typing import Any

from jevify.core.intervals import Interval, wilson
from jevify.core.rows import BOUND_THAT_MATTERS, LOW_LABEL_MASS
from jevify.runs import metrics, ranking
from jevify.runs.classes import ClassMetrics, class_metrics, count_confusions, distinct_names
from jevify.runs.metrics import Bin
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
    """A figure that does not apply to the run is None."""

    model: str
    method: str
    items: int  # scored + failed + unlabelled + unfinished
    scored: int
    failed: int
    unlabelled: int
    unfinished: int
    shards: int
    missing_shards: tuple[int, ...]
    accuracy_norm: float | None
    accuracy_norm_interval: Interval | None
    chance: float | None
    majority: float | None
    mean_absolute_error: float | None
    macro_f1: float | None
    auroc: float | None
    ndcg: float | None
    ndcg_at_10: float | None
    mrr: float | None
    ranked_groups: int | None
    groups_with_failures: int | None
    raw: Quality | None
    nearest: VoteMetrics | None
    ties: int
    unseen_golds: int
    loose_bounds: int
    label_mass: float | None
    label_mass_min: float | None
    low_mass_share: float | None
    flip_rate: float | None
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
        dict_factory=lambda pairs: {
            name: list(value) if isinstance(value, tuple) else value for name, value in pairs
        },
    )


def summarize(run: Run) -> Metrics:
    scored = list(run.scored())
    answered = [result for result, _ in run.answered()]
    normalised = [c for item in scored if (c := _credit_per_character(item)) is not None]
    masses = [result.label_mass for result in answered if result.label_mass is not None]
    tuned = any(item.result.raw_probabilities for item in scored)
    offered = {item.result.options for item in scored}
    classes = offered.pop() if len(offered) == 1 else ()
    positions, per_class = _by_option(scored)
    occurring = (per_class[each.position] for each in positions if each.golds or each.chosen)
    groups = _candidates_by_group(scored, classes)
    ranked = [group for group in groups if len(group) > 1 and any(level for _, level in group)]
    with_failures = {one.group for one in run.results if one.group and one.error is not None}
    return Metrics(
        **vars(_quality(scored, lambda item: item.probabilities)),
        model=run.manifest.model,
        method=run.manifest.method,
        omissions=run.manifest.omissions,
        items=len(run.results) + run.unfinished,
        scored=len(scored),
        failed=len(run.results) - len(answered),
        unlabelled=len(answered) - len(scored),
        unfinished=run.unfinished,
        shards=run.shards,
        missing_shards=run.missing_shards,
        accuracy_norm=_mean(normalised),
        accuracy_norm_interval=_interval(normalised) if normalised else None,
        chance=_mean(1 / len(item.probabilities) for item in scored),
        majority=max(each.golds for each in positions) / len(scored) if scored else None,
        mean_absolute_error=_mean(
            abs(metrics.expected_level(item.probabilities) - item.gold)
            for item in scored
            if item.result.type == "score"
        ),
        macro_f1=fmean(each.f1 for each in occurring) if classes else None,
        auroc=ranking.auroc(map(_by_first_option, scored)) if len(classes) == 2 else None,
        ndcg=_mean(map(ranking.ndcg, ranked)),
        ndcg_at_10=_mean(ranking.ndcg(group, 10) for group in ranked),
        mrr=_mean(map(ranking.reciprocal_rank, ranked)),
        ranked_groups=len(ranked) if groups else None,
        groups_with_failures=len(with_failures) if groups else None,
        raw=_quality(scored, lambda item: item.before_tuning) if tuned else None,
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
        coverage=_mean(not result.abstained for result in answered if result.abstained is not None),
        error_among_answered=_mean(
            1 - item.credit for item in scored if item.result.abstained is False
        ),
        packed=sum(result.packed for result in answered),
        rungs=dict(Counter(result.rung for result in answered if result.rung)),
        input_tokens=sum(result.input_tokens for result in run.results),
        requests=sum(result.requests for result in run.results),
        reliability=_reliability(scored),
        by_position=positions,
        by_class=dict(zip(distinct_names(classes), per_class, strict=True)) if classes else None,
        by_file=_slices(scored, lambda result: result.file),
        by_group=_slices(scored, lambda result: result.group),
        by_question=_by_question(run),
    )


def _by_question(run: Run) -> dict[str, Metrics] | None:
    results = defaultdict(list)
    for result in run.results:
        results[result.question_id].append(result)
    if not 1 < len(results) <= _MOST_QUESTIONS:
        return None
    whole = replace(run, unfinished=0)
    return {id: summarize(replace(whole, results=tuple(own))) for id, own in results.items()}


def _quality(
    scored: Sequence[ScoredItem], read: Callable[[ScoredItem], Sequence[float]]
) -> Quality:
    if not scored:
        return Quality()
    credits = [metrics.credit(read(item), item.gold) for item in scored]
    return Quality(
        accuracy=fmean(credits),
        accuracy_interval=_interval(credits),
        log_loss=fmean(
            metrics.log_loss(read(item)[item.gold] or item.result.gold_upper or 0.0)
            for item in scored
        ),
        brier=fmean(metrics.brier(read(item), item.gold) for item in scored),
        ece=metrics.calibration_error((max(read(item)) for item in scored), credits),
    )


def _credit_per_character(item: ScoredItem) -> float | None:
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


def _candidates_by_group(
    scored: Sequence[ScoredItem], classes: Sequence[str]
) -> list[list[ranking.Candidate]]:
    graded = all(item.result.type == "score" for item in scored)
    groups = defaultdict(list)
    for item in scored:
        if item.result.group and (graded or len(classes) == 2):
            groups[item.result.group].append(_by_level(item) if graded else _by_first_option(item))
    return list(groups.values())


def _by_level(item: ScoredItem) -> ranking.Candidate:
    return metrics.expected_level(item.probabilities), item.gold


def _by_first_option(item: ScoredItem) -> ranking.Candidate:
    return item.probabilities[0], int(item.gold == 0)


def _slices(
    scored: Sequence[ScoredItem], name_of: Callable[[Result], str | None]
) -> tuple[Slice, ...]:
    members = defaultdict(list)
    for item in scored:
        members[name_of(item.result) or ""].append(item.credit)
    if not any(members):
        return ()
    return tuple(
        Slice(name, len(credits), fmean(credits), _interval(credits))
        for name, credits in sorted(members.items())
    )


def _interval(credits: Sequence[float]) -> Interval:
    return wilson(fsum(credits), len(credits))


def _mean(values: Iterable[float]) -> float | None:
    listed = list(values)
    return fmean(listed) if listed else None
