"""A run's metrics for a terminal or a pipe."""

from collections.abc import Iterable, Sequence

from rich.table import Column

from jevify.cli import screen
from jevify.core.display import counted, shorten
from jevify.runs import phrases
from jevify.runs.phrases import Stat, fraction, span
from jevify.runs.summary import Metrics, PositionMetrics, Slice

_MAX_ROWS = 12
_MAX_NAME = 40


def show_metrics(metrics: Metrics) -> None:
    screen.sentence(_result(metrics), "bold")
    screen.sentence(phrases.tally(metrics))
    if warning := phrases.low_mass_warning(metrics):
        screen.sentence(warning, "bold yellow")
    show_stats(phrases.headline(metrics), "bold")
    show_stats(phrases.details(metrics))
    if metrics.by_class:
        _show_classes(phrases.class_rows(metrics))
    # With many options a position says little about bias; the report has them all.
    elif len(metrics.by_position) <= _MAX_ROWS:
        _show_positions(metrics.by_position)
    _show_slices("Question", metrics.question_slices)
    _show_slices("File", metrics.by_file)
    _show_slices("Group", metrics.by_group)
    if metrics.controls:
        screen.paragraph("Controls", style="bold")
        for name, control in metrics.controls.items():
            screen.sentence(f"{name.capitalize()}: {control.sentence}")
    screen.paragraph(*phrases.cautions(metrics), style="yellow")


def _result(metrics: Metrics) -> str:
    if metrics.accuracy is not None:
        items = counted(metrics.scored, "item")
        return f"{metrics.model} got {metrics.accuracy:.1%} of {items} right."
    answered = metrics.scored + metrics.unlabelled
    return f"{metrics.model} answered {answered:,} of {counted(metrics.items, 'item')}."


def show_stats(stats: Iterable[Stat], style: str = "") -> None:
    columns = (Column(min_width=22), Column(justify="right", min_width=7, style=style))
    screen.table([*columns, Column(style="dim")], list(stats))


def _show_classes(rows: Sequence[Sequence[str]]) -> None:
    kind, *headers = phrases.CLASS_COLUMNS
    shown = [(shorten(name, _MAX_NAME), *cells) for name, *cells in rows[:_MAX_ROWS]]
    screen.table([Column(kind), *screen.numeric(*headers)], shown)
    screen.sentence(phrases.COLUMNS_EXPLAINED, "dim")
    if len(rows) > _MAX_ROWS:
        screen.sentence(f"The lowest {_MAX_ROWS} of {len(rows):,}; --json has them all.", "dim")


def _show_positions(positions: Sequence[PositionMetrics]) -> None:
    rows = [
        (
            f"option {each.position + 1}",
            f"{each.golds:,}",
            fraction(each.recall),
            fraction(each.chosen),
        )
        for each in positions
    ]
    screen.table([Column("Answer"), *screen.numeric("Golds", "Recall", "Chosen")], rows)
    if rows:
        screen.sentence(phrases.COLUMNS_EXPLAINED, "dim")


def _show_slices(kind: str, slices: Sequence[Slice]) -> None:
    if len(slices) < 2:
        return
    cut = len(slices) > _MAX_ROWS
    shown = sorted(slices, key=lambda each: each.accuracy)[:_MAX_ROWS] if cut else slices
    rows = [
        (
            tail(each.name) or "(none)",
            f"{each.scored:,}",
            fraction(each.accuracy),
            span(each.accuracy_interval),
        )
        for each in shown
    ]
    screen.table([Column(kind), *screen.numeric("Scored", "Accuracy", "95% interval")], rows)
    if cut:
        screen.sentence(f"The lowest {_MAX_ROWS} of {len(slices):,}; --json has them all.", "dim")


def tail(name: str) -> str:
    """The end of a long name, since that is where paths differ."""
    return name if len(name) <= _MAX_NAME else "..." + name[3 - _MAX_NAME :]
