"""The report's small tables: by file, group, class, position, answer and error."""

from collections import Counter
from collections.abc import Mapping, Sequence

from jevify.core.display import shorten
from jevify.runs import phrases
from jevify.runs.controls import ControlMetrics
from jevify.runs.phrases import fraction, span
from jevify.runs.report.markup import Markup, card, table, tag
from jevify.runs.run import Run
from jevify.runs.summary import Metrics, Slice

_MAX_ROWS = 300
_MAX_NAME = 120
_MAX_ERROR = 400


def slices_card(kind: str, slices: Sequence[Slice]) -> Markup:
    rows = [
        (
            shorten(each.name, _MAX_NAME) or "(none)",
            f"{each.scored:,}",
            _meter(each.accuracy),
            span(each.accuracy_interval),
        )
        for each in sorted(slices, key=lambda each: each.accuracy)[:_MAX_ROWS]
    ]
    return card(
        f"Accuracy by {kind}",
        f"The lowest accuracy comes first.{_cut(len(slices))}",
        table((kind.capitalize(), "Scored", "Accuracy", "95% interval"), rows),
    )


def classes_card(metrics: Metrics) -> Markup:
    rows = [(shorten(name, _MAX_NAME), *cells) for name, *cells in phrases.class_rows(metrics)]
    return card("Metrics by class", phrases.COLUMNS_EXPLAINED, table(phrases.CLASS_COLUMNS, rows))


def positions_card(metrics: Metrics) -> Markup:
    rows = [
        (
            f"position {each.position + 1}",
            f"{each.golds:,}",
            "-" if each.recall is None else _meter(each.recall),
            fraction(each.chosen),
        )
        for each in metrics.by_position
    ]
    drawn = table(("Position", "Golds", "Recall", "Chosen"), rows)
    return card("Recall by position", phrases.COLUMNS_EXPLAINED, drawn)


def answers_card(run: Run) -> Markup:
    answers = Counter(result.answer for result, _ in run.answered())
    total = answers.total()
    rows = [
        (shorten(answer, _MAX_NAME), f"{count:,}", _meter(count / total))
        for answer, count in answers.most_common(_MAX_ROWS)
    ]
    return card(
        "Answers",
        f"The commonest answer comes first.{_cut(len(answers))}",
        table(("Answer", "Items", "Share"), rows),
    )


def failures_card(run: Run) -> Markup:
    errors = Counter(result.error for result in run.results if result.error is not None)
    rows = [
        (shorten(error, _MAX_ERROR), f"{count:,}") for error, count in errors.most_common(_MAX_ROWS)
    ]
    return card(
        "Failures",
        f"These items are left out of the metrics.{_cut(len(errors))}",
        table(("Error", "Items"), rows),
    )


def controls_card(controls: Mapping[str, ControlMetrics]) -> Markup:
    rows = [(name, one.sentence) for name, one in controls.items()]
    caption = (
        "Each control asks the same items again with one change. It removes their pictures or "
        "passage (blind), swaps in another item's (shuffled), or reorders the options (order)."
    )
    drawn = table(("Control", "What it shows"), rows, style="prose")
    return card("Controls", caption, drawn, wide=True)


def details_card(metrics: Metrics) -> Markup:
    rows = [
        (tag("span", stat.label, " ", tag("small", stat.remark)), stat.value)
        for stat in phrases.details(metrics)
    ]
    if not rows:
        return Markup()
    caption = "The baselines, and how the answers were read."
    return card("Details", caption, table(("Metric", "Value"), rows))


def _meter(share: float) -> Markup:
    bar = tag("rect", width=f"{share:.1%}", height="100%")
    return tag("span", tag("svg", bar, class_="meter", aria_hidden="true"), fraction(share))


def _cut(rows: int) -> str:
    return f" Only {_MAX_ROWS} of {rows:,} are listed." if rows > _MAX_ROWS else ""
