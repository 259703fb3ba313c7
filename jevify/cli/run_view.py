"""Metrics and comparisons for a terminal or a pipe."""

from collections.abc import Iterable, Iterator, Sequence

from rich.table import Column

from jevify.cli import screen
from jevify.core.display import counted, shorten
from jevify.runs import phrases
from jevify.runs.comparison import Comparison, Flip
from jevify.runs.phrases import Stat, fraction, span
from jevify.runs.standings import Standings
from jevify.runs.summary import Metrics, PositionMetrics, Slice

_MAX_ROWS = 12
_MAX_FLIPS = 5
_MAX_NAME = 40
_MAX_FLIP_TEXT = 30


def show_metrics(figures: Metrics) -> None:
    screen.sentence(_result(figures), "bold")
    screen.sentence(f"{phrases.tally(figures)} ({phrases.provenance(figures)})")
    if warning := phrases.low_mass_warning(figures):
        screen.sentence(warning, "bold yellow")
    show_stats(phrases.headline(figures), "bold")
    show_stats(phrases.details(figures))
    if figures.by_class:
        _show_classes(phrases.class_rows(figures))
    # With many options a position says little about bias; the report has them all.
    elif len(figures.by_position) <= _MAX_ROWS:
        _show_positions(figures.by_position)
    _show_slices("Question", figures.question_slices)
    _show_slices("File", figures.by_file)
    _show_slices("Group", figures.by_group)
    screen.paragraph(*phrases.cautions(figures), style="yellow")


def show_comparison(comparison: Comparison) -> None:
    screen.sentence(_verdict(comparison), "bold")
    for letter, side in (("A", comparison.a), ("B", comparison.b)):
        left_out = f"; {counted(side.unpaired, 'item')} left out" if side.unpaired else ""
        screen.sentence(f"{letter}: {side.folder} ({side.model}, {side.method}){left_out}")
    shifted = f"item {shorten(comparison.largest_shift_id, _MAX_NAME)}"
    is_open = comparison.ranges.get("largest_shift")
    shift = span(is_open) if is_open else fraction(comparison.largest_shift)
    stats = [
        Stat("Paired items", f"{comparison.paired:,}"),
        *_accuracies(comparison),
        Stat("Same answer", fraction(comparison.agreement), f"{comparison.changed:,} changed"),
        Stat("Largest shift", shift, "by the error bounds" if is_open else shifted),
    ]
    show_stats(stats)
    _show_flips("Gained in B", comparison.gained)
    _show_flips("Lost in B", comparison.lost)
    screen.paragraph(*comparison_cautions([comparison]), style="yellow")


def comparison_cautions(comparisons: Sequence[Comparison]) -> Iterator[str]:
    for one in comparisons:
        if parts := "; ".join(one.asked_differently):
            fix = " To ask both alike, probe B's server with --from and A's recipe."
            yield (
                f"{one.a.folder} and {one.b.folder} were asked differently: {parts}."
                + fix * any(part.startswith("probe.") for part in one.asked_differently)
            )
    yield from dict.fromkeys(caution for one in comparisons for caution in one.cautions)


def show_standings(standings: Standings) -> None:
    best = standings.runs[0].folder
    level = ", ".join(run.folder for run in standings.runs[1:] if run.is_level_with_best)
    items = f"the {counted(standings.paired, 'item')} that every run scored"
    verdict = f"cannot be told from {level}" if level else "is the most accurate"
    screen.sentence(f"{best} {verdict}, on {items}.", "bold")
    rows = [
        (
            _tail(run.folder),
            _tail(run.model),
            fraction(run.accuracy),
            f"{run.gap:+.3f}{' ~' if run.is_gap_noise else '  '}" if place else "",
            fraction(run.agreement),
        )
        for place, run in enumerate(standings.runs)
    ]
    screen.table(
        [Column("Run"), Column("Model"), *screen.numeric("Accuracy", "Gap", "Same answer")], rows
    )
    screen.paragraph(
        "~ marks a gap to the run above that is within noise.",
        f"Answers are held against {standings.comparisons[0].a.folder}.",
        style="dim",
    )
    screen.paragraph(*comparison_cautions(standings.comparisons), style="yellow")


def _result(figures: Metrics) -> str:
    if figures.accuracy is not None:
        items = counted(figures.scored, "item")
        return f"{figures.model} got {figures.accuracy:.1%} of {items} right."
    return f"{figures.model} answered {figures.unlabelled:,} of {counted(figures.items, 'item')}."


def _accuracies(comparison: Comparison) -> list[Stat]:
    if comparison.interval is None or comparison.p_value is None:
        return []
    low, high = comparison.interval
    p_value = f"{comparison.p_value:.3f}" if comparison.p_value >= 0.001 else "<0.001"
    return [
        Stat("Accuracy of A", fraction(comparison.a.accuracy)),
        Stat("Accuracy of B", fraction(comparison.b.accuracy)),
        Stat(
            "B minus A", f"{comparison.difference:+.3f}", f"95% interval {low:+.3f} to {high:+.3f}"
        ),
        Stat(
            "p-value", p_value, f"{len(comparison.gained):,} gained, {len(comparison.lost):,} lost"
        ),
    ]


def _verdict(comparison: Comparison) -> str:
    a, b = comparison.a.folder, comparison.b.folder
    if comparison.interval is None:
        return f"{a} and {b} agree on {comparison.agreement:.1%} of the items, which have no gold."
    low, high = comparison.interval
    if low <= 0 <= high:
        return f"These items do not show which of {a} and {b} is more accurate."
    return f"{b} is {'more' if low > 0 else 'less'} accurate than {a}."


def show_stats(stats: Iterable[Stat], style: str = "") -> None:
    columns = (Column(min_width=22), Column(justify="right", min_width=7, style=style))
    screen.table([*columns, Column(style="dim")], list(stats))


def _show_classes(rows: Sequence[Sequence[str]]) -> None:
    kind, *headers = phrases.CLASS_COLUMNS
    shown = [(shorten(name, _MAX_NAME), *cells) for name, *cells in rows[:_MAX_ROWS]]
    screen.table([Column(kind), *screen.numeric(*headers)], shown)
    if len(rows) > _MAX_ROWS:
        screen.sentence(f"The lowest {_MAX_ROWS} of {len(rows):,}; --json has them all.", "dim")


def _show_positions(positions: Sequence[PositionMetrics]) -> None:
    rows = [
        (str(each.position), f"{each.golds:,}", fraction(each.recall), fraction(each.chosen))
        for each in positions
    ]
    screen.table([Column("Position"), *screen.numeric("Golds", "Recall", "Chosen")], rows)


def _show_slices(kind: str, slices: Sequence[Slice]) -> None:
    if len(slices) < 2:
        return
    cut = len(slices) > _MAX_ROWS
    shown = sorted(slices, key=lambda each: each.accuracy)[:_MAX_ROWS] if cut else slices
    rows = [
        (
            _tail(each.name) or "(none)",
            f"{each.scored:,}",
            fraction(each.accuracy),
            span(each.accuracy_interval),
        )
        for each in shown
    ]
    screen.table([Column(kind), *screen.numeric("Scored", "Accuracy", "95% interval")], rows)
    if cut:
        screen.sentence(f"The lowest {_MAX_ROWS} of {len(slices):,}; --json has them all.", "dim")


def _show_flips(title: str, flips: Sequence[Flip]) -> None:
    rows = [
        [
            shorten(text, _MAX_FLIP_TEXT)
            for text in (
                flip.id,
                flip.state or flip.question,
                flip.gold,
                flip.answer_a,
                flip.answer_b,
            )
        ]
        for flip in flips[:_MAX_FLIPS]
    ]
    screen.table([Column(name) for name in (title, "Text", "Gold", "A", "B")], rows)
    if len(flips) > _MAX_FLIPS:
        screen.sentence(f"The largest {_MAX_FLIPS} of {len(flips):,}; --json has them all.", "dim")


def _tail(name: str) -> str:
    """The end of a long name, since that is where paths differ."""
    return name if len(name) <= _MAX_NAME else "..." + name[3 - _MAX_NAME :]
