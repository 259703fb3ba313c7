"""Metrics put into words, so that the terminal and the report say the same."""

from collections.abc import Iterator
from typing import NamedTuple

from jevify.core.display import counted
from jevify.core.flags import flag
from jevify.core.intervals import Interval
from jevify.core.rows import BOUND_THAT_MATTERS, LOW_LABEL_MASS, UNVERIFIED
from jevify.runs.summary import Metrics, Quality
from jevify.runs.votes import VoteMetrics

CLASS_COLUMNS = ("Class", "Golds", "Precision", "Recall", "F1", "Chosen")

COLUMNS_EXPLAINED = (
    "Golds counts the items where this is the right answer. Recall is the fraction of those that "
    "the model got right. Chosen is the fraction of all items where the model gave this answer."
)

OPEN_RANGES = (
    "Some metrics are shown as ranges, because the server did not report the probability of "
    "every option."
)

_MAX_SHARDS_NAMED = 20
_NOTABLE_SHARE = 0.1


class Stat(NamedTuple):
    """One metric, in words."""

    label: str
    value: str
    remark: str = ""


def fraction(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"


def span(interval: Interval) -> str:
    return f"{interval[0]:.3f} to {interval[1]:.3f}"


def tally(metrics: Metrics) -> str:
    """What became of the items, such as `10 items: 9 scored, 1 failed`."""
    parts = [f"{metrics.scored:,} scored", f"{metrics.failed:,} failed"]
    if metrics.unlabelled:
        parts.append(f"{metrics.unlabelled:,} answered with no gold")
    if metrics.unfinished:
        parts.append(f"{metrics.unfinished:,} not asked")
    items = counted(metrics.items, "item")
    if chosen := metrics.selection:
        how = "the first" if chosen.seed is None else "a random"
        items += f" from {how} {chosen.rows:,} of {chosen.of:,} rows"
        if chosen.per_file:
            items += ", taken file by file"
    skipped = f"; {metrics.skipped:,} more skipped" if metrics.skipped else ""
    return f"{items}: {', '.join(parts)}{skipped}"


def headline(metrics: Metrics) -> Iterator[Stat]:
    """How good the answers are. Nothing, where no item is scored."""
    raw = metrics.raw or Quality()

    def stat(label: str, name: str, remark: str) -> Iterator[Stat]:
        if before := figure(raw, name):
            remark = f"({before} {_before(metrics)})"
        if value := figure(metrics, name):
            yield Stat(label, value, remark)

    if (gate := metrics.gate) and gate.verdict:
        yield Stat("Gate", gate.verdict, f"the limit is a drop of {gate.max_drop:g}")
        yield Stat("Items asked", f"{gate.items_asked:,}", f"of {gate.items:,}")
    if metrics.accuracy_interval is None:
        return
    related = f", from {counted(metrics.clusters, 'cluster')} of related items"
    remark = _interval(metrics.accuracy_interval)
    yield Stat(
        "Accuracy",
        fraction(metrics.accuracy),
        remark + related if metrics.clusters < metrics.scored else remark,
    )
    if metrics.nearest:
        yield from vote_stats(metrics.nearest)
    if metrics.accuracy_norm_interval:
        yield Stat(
            "Accuracy per character",
            fraction(metrics.accuracy_norm),
            _interval(metrics.accuracy_norm_interval),
        )
    yield from stat("Calibration error", "ece", "0 is best")
    yield from stat("Log loss", "log_loss", "in nats")
    yield from stat("Brier score", "brier", "from 0 to 2")
    yield from stat("Mean absolute error", "mean_absolute_error", "in levels")
    yield from stat("Macro F1", "macro_f1", "each class counts alike")
    yield from stat("Spearman's correlation", "spearman", _interval(metrics.spearman_interval))
    yield from stat("Cohen's kappa", "kappa", _interval(metrics.kappa_interval))
    yield from stat("AUROC", "auroc", "0.5 is chance")
    for label, name in (("nDCG", "ndcg"), ("nDCG@10", "ndcg_at_10"), ("MRR", "mrr")):
        yield from stat(label, name, f"over {counted(metrics.ranked_groups or 0, 'group')}")


def _before(metrics: Metrics) -> str:
    return "without rotations or tuning" if metrics.rotated else "before tuning"


def figure(metrics: Quality, name: str) -> str:
    """A metric's value, its range if it is open, or nothing if it does not apply."""
    if name in metrics.ranges:
        return span(metrics.ranges[name])
    return "" if (value := getattr(metrics, name, None)) is None else fraction(value)


def vote_stats(nearest: VoteMetrics) -> Iterator[Stat]:
    yield Stat("The model alone", fraction(nearest.model), "shown the nearest examples")
    yield Stat("The vote alone", fraction(nearest.vote), "of those examples, with no model")
    yield Stat(
        "Gold offered", fraction(nearest.gold_offered), "the gold was among the options shown"
    )


def vote_caution(nearest: VoteMetrics | None) -> Iterator[str]:
    if nearest and nearest.vote > nearest.model:
        yield (
            f"The nearest examples' own vote ({fraction(nearest.vote)}) beats the model "
            f"({fraction(nearest.model)}) on these rows. Try a larger model."
        )


def details(metrics: Metrics) -> Iterator[Stat]:
    """The baselines, and how the answers were read."""
    if metrics.chance:
        guess = "answer" if metrics.by_class else "position"
        yield Stat("Chance", fraction(metrics.chance), "guessing at random")
        yield Stat(
            "Majority",
            fraction(metrics.majority),
            f"guessing the {guess} that is most often right",
        )
    if metrics.ties:
        yield Stat("Ties", f"{metrics.ties:,}", "a tie with the gold counts as partly right")
    if metrics.raw:
        remark = (
            "the figures above average the probabilities of all orders"
            if metrics.rotated
            else "before tuning"
        )
        label = "In the first order" if metrics.rotated else "Raw accuracy"
        yield Stat(label, fraction(metrics.raw.accuracy), remark)
    if metrics.coverage is not None:
        yield Stat("Coverage", fraction(metrics.coverage), "the rest abstained")
    if metrics.error_among_answered is not None:
        yield Stat("Error among answered", fraction(metrics.error_among_answered))
    if metrics.flip_rate is not None:
        yield Stat(
            "Flip rate", fraction(metrics.flip_rate), "of the answers changed with the order"
        )
    if metrics.rotated and metrics.rotated.items < metrics.scored + metrics.unlabelled:
        yield Stat("Rotated", f"{metrics.rotated.items:,}", "the other items must keep their order")
    yield from _how_it_was_read(metrics)


def _how_it_was_read(metrics: Metrics) -> Iterator[Stat]:
    if metrics.label_mass is not None:
        lowest = f"lowest {fraction(metrics.label_mass_min)}"
        yield Stat("Label mass", fraction(metrics.label_mass), lowest)
    if metrics.packed:
        yield Stat("Packed", f"{metrics.packed:,}", "shared a request with other questions")
    if metrics.method == "cloze":
        yield Stat("Method", "cloze", "each option's own text was scored")
    if metrics.rungs:
        yield Stat("Read by", ", ".join(metrics.rungs), "the way of reading that the probe chose")
    if metrics.requests:
        yield Stat(
            "Requests", f"{metrics.requests:,}", counted(metrics.input_tokens, "input token")
        )


def class_rows(metrics: Metrics) -> list[tuple[str, ...]]:
    """The lowest F1 first, and last the classes that are no item's gold."""
    classes = zip((metrics.by_class or {}).items(), metrics.by_position, strict=False)
    return [
        (name, f"{own.golds:,}", *map(fraction, (own.precision, own.recall, own.f1, at.chosen)))
        for (name, own), at in sorted(classes, key=lambda row: (not row[1].golds, row[0][1].f1))
    ]


def low_mass_warning(metrics: Metrics) -> str:
    return low_mass_words(metrics.label_mass, metrics.low_mass_share or 0.0)


def low_mass_words(mean: float | None, share: float) -> str:
    """Empty unless the model often meant to say something else, which undermines every metric."""
    if mean is None or (mean >= LOW_LABEL_MASS and share < _NOTABLE_SHARE):
        return ""
    return (
        f"On {share:.0%} of the items, the model mostly wanted to say something other than your "
        "options. We call this low label mass. Its answers on those items are less reliable."
    )


def cautions(metrics: Metrics) -> Iterator[str]:
    """What a reader must know before quoting the metrics."""
    if metrics.control:
        yield f"This is the {metrics.control} control of another run, so its items are altered."
    yield from metrics.omissions
    preference = metrics.rotated and metrics.rotated.preference
    yield from (str(one) for one in (metrics.golds_in_one_place, preference) if one)
    yield from vote_caution(metrics.nearest)
    yield from _about_missing_items(metrics)
    if metrics.groups_with_failures:
        groups = counted(metrics.groups_with_failures, "group")
        yield f"The ranking metrics leave out {groups} in which an item failed."
    if metrics.has_split_groups:
        yield "There are no ranking metrics, because the run holds only a part of some groups."
    if metrics.unlabelled and not metrics.scored:
        yield "No answered item has a gold, so nothing is scored."
    if metrics.unseen_golds:
        items = counted(metrics.unseen_golds, "item")
        yield f"The server did not return the gold's label for {items}."
    if metrics.ranges:
        yield OPEN_RANGES
    if "native" in metrics.rungs:
        yield UNVERIFIED
    if metrics.loose_bounds:
        yield (
            f"The probabilities of {counted(metrics.loose_bounds, 'item')} "
            f"could be off by more than {BOUND_THAT_MATTERS}."
        )


def _about_missing_items(metrics: Metrics) -> Iterator[str]:
    if missing := metrics.missing_shards:
        named = ", ".join(f"{index}/{metrics.shards}" for index in missing[:_MAX_SHARDS_NAMED])
        rest = len(missing) - _MAX_SHARDS_NAMED
        more = f" and {rest:,} more" if rest > 0 else ""
        yield f"Missing shards: {named}{more}. The metrics cover only the shards given."
    if metrics.unfinished and metrics.gate:
        yield (
            "This run is partial, so it has no accuracy. To finish it, run the same eval without "
            f"{flag('against')} and {flag('max_drop')}."
        )
    elif metrics.unfinished:
        items = counted(metrics.unfinished, "item")
        yield f"The run still has to ask {items}. Run the same eval again to finish it."
    if metrics.failed:
        items = counted(metrics.failed, "item")
        yield f"The metrics leave out {items} that failed. Run the same eval again to retry."


def _interval(interval: Interval | None) -> str:
    return f"95% interval {span(interval)}" if interval else ""
