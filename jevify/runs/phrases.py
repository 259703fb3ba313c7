"""Metrics put into words, so that the terminal and the report say the same."""

from collections.abc import Iterator
from typing import NamedTuple

from jevify.core.display import counted
from jevify.core.intervals import Interval
from jevify.core.rows import BOUND_THAT_MATTERS, LOW_LABEL_MASS
from jevify.runs.summary import Metrics, Quality
from jevify.runs.votes import VoteMetrics

CLASS_COLUMNS = ("Class", "Golds", "Precision", "Recall", "F1", "Chosen")

_MAX_SHARDS_NAMED = 20
_NOTABLE_SHARE = 0.1


class Stat(NamedTuple):
    """One figure, in words."""

    label: str
    value: str
    remark: str = ""


def fraction(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"


def span(interval: Interval) -> str:
    return f"{interval[0]:.3f} to {interval[1]:.3f}"


def tally(figures: Metrics) -> str:
    """What became of the items, such as `10 items: 9 scored, 1 failed`."""
    parts = [f"{figures.scored:,} scored", f"{figures.failed:,} failed"]
    if figures.unlabelled:
        parts.append(f"{figures.unlabelled:,} answered with no gold")
    if figures.unfinished:
        parts.append(f"{figures.unfinished:,} not asked")
    return f"{counted(figures.items, 'item')}: {', '.join(parts)}"


def headline(figures: Metrics) -> Iterator[Stat]:
    """How good the answers are. Nothing, where no item is scored."""
    raw = figures.raw or Quality()

    def before(value: float | None, otherwise: str) -> str:
        return otherwise if value is None else f"{fraction(value)} before tuning"

    if figures.accuracy_interval is None:
        return
    yield Stat("Accuracy", fraction(figures.accuracy), _interval(figures.accuracy_interval))
    if figures.nearest:
        yield from vote_stats(figures.nearest)
    if figures.accuracy_norm_interval:
        yield Stat(
            "Accuracy per character",
            fraction(figures.accuracy_norm),
            _interval(figures.accuracy_norm_interval),
        )
    yield Stat("Calibration error", fraction(figures.ece), before(raw.ece, "0 is best"))
    yield Stat("Log loss", fraction(figures.log_loss), before(raw.log_loss, "in nats"))
    yield Stat("Brier score", fraction(figures.brier), before(raw.brier, "from 0 to 2"))
    if figures.mean_absolute_error is not None:
        yield Stat("Mean absolute error", fraction(figures.mean_absolute_error), "in levels")
    if figures.macro_f1 is not None:
        yield Stat("Macro F1", fraction(figures.macro_f1), "each class counts alike")
    if figures.auroc is not None:
        yield Stat("AUROC", fraction(figures.auroc), "0.5 is chance")
    if figures.ranked_groups:
        groups = f"over {counted(figures.ranked_groups, 'group')}"
        yield Stat("nDCG", fraction(figures.ndcg), groups)
        yield Stat("nDCG@10", fraction(figures.ndcg_at_10), groups)
        yield Stat("MRR", fraction(figures.mrr), groups)


def vote_stats(nearest: VoteMetrics) -> Iterator[Stat]:
    yield Stat("The model alone", fraction(nearest.model), "shown the nearest examples")
    yield Stat("The vote alone", fraction(nearest.vote), "of those examples, with no model")
    yield Stat("Gold offered", fraction(nearest.gold_offered), "the most that can be right")


def vote_caution(nearest: VoteMetrics | None) -> Iterator[str]:
    if nearest and nearest.vote > nearest.model:
        yield (
            f"The nearest examples' own vote ({fraction(nearest.vote)}) beats the model "
            f"({fraction(nearest.model)}) on these rows. Try a larger model."
        )


def details(figures: Metrics) -> Iterator[Stat]:
    """The baselines, and how the answers were read."""
    if figures.scored:
        yield Stat("Chance", fraction(figures.chance), "guessing at random")
        yield Stat("Majority", fraction(figures.majority), "always the commonest gold position")
        yield Stat("Ties", f"{figures.ties:,}", "a tie of t with the gold earns 1/t")
    if figures.raw:
        yield Stat("Accuracy before tuning", fraction(figures.raw.accuracy))
    if figures.coverage is not None:
        yield Stat("Coverage", fraction(figures.coverage), "the rest abstained")
    if figures.error_among_answered is not None:
        yield Stat("Error among answered", fraction(figures.error_among_answered))
    if figures.flip_rate is not None:
        yield Stat("Flip rate", fraction(figures.flip_rate), "changed with the options' order")
    if figures.label_mass is not None:
        lowest = f"lowest {fraction(figures.label_mass_min)}"
        yield Stat("Label mass", fraction(figures.label_mass), lowest)
    if figures.packed:
        yield Stat("Packed", f"{figures.packed:,}", "shared a request with other questions")
    if figures.requests:
        yield Stat(
            "Requests", f"{figures.requests:,}", counted(figures.input_tokens, "input token")
        )


def class_rows(figures: Metrics) -> list[tuple[str, ...]]:
    """The lowest F1 first, and last the classes that are no item's gold."""
    classes = zip((figures.by_class or {}).items(), figures.by_position, strict=False)
    return [
        (name, f"{own.golds:,}", *map(fraction, (own.precision, own.recall, own.f1, at.chosen)))
        for (name, own), at in sorted(classes, key=lambda row: (not row[1].golds, row[0][1].f1))
    ]


def low_mass_warning(figures: Metrics) -> str:
    return low_mass_words(figures.label_mass, figures.low_mass_share or 0.0)


def low_mass_words(mean: float | None, share: float) -> str:
    """Empty unless the model often meant to say something else, which undermines every figure."""
    if mean is None or (mean >= LOW_LABEL_MASS and share < _NOTABLE_SHARE):
        return ""
    return (
        f"Low label mass: under {LOW_LABEL_MASS} on {share:.0%} of the answered items, with a mean "
        f"of {fraction(mean)}. There the model would rather say something that is no option, "
        "so the figures may mislead. `jevify ask` shows what."
    )


def cautions(figures: Metrics) -> Iterator[str]:
    """What a reader must know before quoting the figures."""
    yield from figures.omissions
    yield from vote_caution(figures.nearest)
    if missing := figures.missing_shards:
        named = ", ".join(f"{index}/{figures.shards}" for index in missing[:_MAX_SHARDS_NAMED])
        rest = len(missing) - _MAX_SHARDS_NAMED
        more = f" and {rest:,} more" if rest > 0 else ""
        yield f"Missing shards: {named}{more}. The figures cover only the shards given."
    if figures.unfinished:
        yield f"{counted(figures.unfinished, 'item')} not asked yet. Run the same eval to finish."
    if figures.failed:
        yield f"{counted(figures.failed, 'item')} failed, not scored. Run the same eval to retry."
    if figures.groups_with_failures:
        groups = counted(figures.groups_with_failures, "group")
        yield f"{groups} had a failed item: ranked on fewer candidates, or left out."
    if figures.ranked_groups and (figures.missing_shards or figures.unfinished):
        yield "Until the run is whole, a group may be ranked on fewer candidates."
    if figures.unlabelled and not figures.scored:
        yield "No answered item has a gold, so nothing is scored."
    if figures.unseen_golds:
        yield (
            f"The server did not return the gold's label for "
            f"{counted(figures.unseen_golds, 'item')}; log loss takes its upper bound."
        )
    if "native" in figures.rungs:
        yield "The server worded the prompts on its own decision route, and no row was verified."
    if figures.loose_bounds:
        yield (
            f"The probabilities of {counted(figures.loose_bounds, 'item')} "
            f"could be off by more than {BOUND_THAT_MATTERS}."
        )


def provenance(figures: Metrics) -> str:
    """How the answers were obtained, such as `labels, read from echo`."""
    rungs = f", read from {' and '.join(figures.rungs)}" if figures.rungs else ""
    return figures.method + rungs


def _interval(interval: Interval) -> str:
    return f"95% interval {span(interval)}"
