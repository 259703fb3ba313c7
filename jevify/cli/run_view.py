"""Figures and comparisons for a terminal or a pipe."""

from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from jevify.core.display import counted, printable, shorten
from jevify.runs import phrases
from jevify.runs.comparison import Comparison, Flip
from jevify.runs.figures import Figures, Position, Slice
from jevify.runs.phrases import Stat, fraction, span
from jevify.runs.standings import Standings

_MAX_ROWS = 12
_MAX_FLIPS = 5
_MAX_NAME = 40


def show_figures(figures: Figures, console: Console) -> None:
    _say(console, f"{figures.model} ({phrases.provenance(figures)})", "bold")
    _say(console, phrases.tally(figures))
    if warning := phrases.low_mass_warning(figures):
        _say(console, warning, "bold yellow")
    _show_stats(console, phrases.headline(figures), "bold")
    _show_stats(console, phrases.details(figures))
    if figures.by_class:
        _show_classes(console, phrases.class_rows(figures))
    # With many options a position says little about bias; the report has them all.
    elif len(figures.by_position) <= _MAX_ROWS:
        _show_positions(console, figures.by_position)
    _show_slices(console, "File", figures.by_file)
    _show_slices(console, "Group", figures.by_group)
    if cautions := list(phrases.cautions(figures)):
        console.print()
        for caution in cautions:
            _say(console, caution, "yellow")


def show_comparison(comparison: Comparison, console: Console) -> None:
    for letter, side in (("A", comparison.a), ("B", comparison.b)):
        left_out = f"; {counted(side.unpaired, 'item')} left out" if side.unpaired else ""
        _say(console, f"{letter}: {side.folder} ({side.model}, {side.method}){left_out}", "bold")
    shifted = f"item {shorten(comparison.largest_shift_id, _MAX_NAME)}"
    stats = [
        Stat("Paired items", f"{comparison.paired:,}"),
        *_accuracies(comparison),
        Stat("Same answer", fraction(comparison.agreement), f"{comparison.changed:,} changed"),
        Stat("Largest shift", fraction(comparison.largest_shift), shifted),
    ]
    _show_stats(console, stats)
    _show_flips(console, "Gained in B", comparison.gained)
    _show_flips(console, "Lost in B", comparison.lost)
    console.print()
    if comparison.asked_differently:
        parts = "; ".join(comparison.asked_differently)
        _say(console, f"The two runs were asked differently: {parts}.", "yellow")
    _say(console, _verdict(comparison), "bold")


def show_standings(standings: Standings, console: Console) -> None:
    _say(
        console, f"Ranked on the {counted(standings.paired, 'item')} that every run scored.", "bold"
    )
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
    _show_table(
        console, [Column("Run"), Column("Model"), *_numeric("Accuracy", "Gap", "Same answer")], rows
    )
    level = [run.folder for run in standings.runs[1:] if run.is_level_with_best]
    console.print()
    _say(
        console,
        "~ marks a gap to the run above that is within noise. Answers are held against "
        f"{standings.comparisons[0].a.folder}.",
        "dim",
    )
    best = standings.runs[0].folder
    verdict = (
        f"These items do not tell {best} from {', '.join(level)}."
        if level
        else f"{best} is the most accurate."
    )
    _say(console, verdict, "bold")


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
    if comparison.interval is None:
        return "The items have no gold answers, so neither run can be called more accurate."
    low, high = comparison.interval
    if low <= 0 <= high:
        return "The interval includes 0: these items do not show which run is more accurate."
    return f"{'B' if low > 0 else 'A'} is more accurate: the interval excludes 0."


def _show_stats(console: Console, stats: Iterable[Stat], style: str = "") -> None:
    columns = (Column(min_width=22), Column(justify="right", min_width=7, style=style))
    _show_table(console, [*columns, Column(style="dim")], list(stats))


def _show_classes(console: Console, rows: Sequence[Sequence[str]]) -> None:
    kind, *headers = phrases.CLASS_COLUMNS
    shown = [(shorten(name, _MAX_NAME), *cells) for name, *cells in rows[:_MAX_ROWS]]
    _show_table(console, [Column(kind), *_numeric(*headers)], shown)
    if len(rows) > _MAX_ROWS:
        _say(console, f"The lowest {_MAX_ROWS} of {len(rows):,}; --json has them all.", "dim")


def _show_positions(console: Console, positions: Sequence[Position]) -> None:
    rows = [
        (str(each.position), f"{each.golds:,}", fraction(each.recall), fraction(each.chosen))
        for each in positions
    ]
    _show_table(console, [Column("Position"), *_numeric("Golds", "Recall", "Chosen")], rows)


def _show_slices(console: Console, kind: str, slices: Sequence[Slice]) -> None:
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
    _show_table(console, [Column(kind), *_numeric("Scored", "Accuracy", "95% interval")], rows)
    if cut:
        _say(console, f"The lowest {_MAX_ROWS} of {len(slices):,}; --json has them all.", "dim")


def _show_flips(console: Console, title: str, flips: Sequence[Flip]) -> None:
    rows = [
        [
            shorten(text, _MAX_NAME)
            for text in (flip.id, flip.question, flip.gold, flip.answer_a, flip.answer_b)
        ]
        for flip in flips[:_MAX_FLIPS]
    ]
    _show_table(console, [Column(name) for name in (title, "Question", "Gold", "A", "B")], rows)
    if len(flips) > _MAX_FLIPS:
        _say(console, f"The largest {_MAX_FLIPS} of {len(flips):,}; --json has them all.", "dim")


def _show_table(console: Console, columns: list[Column], rows: Sequence[Sequence[str]]) -> None:
    if not rows:
        return
    for column in columns:
        # In a narrow terminal, wrap a cell rather than cut digits off it.
        column.overflow = "fold"
    has_header = any(column.header for column in columns)
    table = Table(*columns, box=None, pad_edge=False, show_header=has_header)
    for row in rows:
        table.add_row(*map(_literal, row))
    console.print()
    console.print(table)


def _numeric(*headers: str) -> list[Column]:
    return [Column(header, justify="right") for header in headers]


def _tail(name: str) -> str:
    """The end of a long name, since that is where paths differ."""
    return name if len(name) <= _MAX_NAME else "..." + name[3 - _MAX_NAME :]


def _say(console: Console, text: str, style: str = "") -> None:
    console.print(_literal(text, style), soft_wrap=True)


def _literal(text: str, style: str = "") -> Text:
    """Text on one line, in which neither rich nor the terminal finds anything to interpret."""
    return Text(" ".join(printable(text).split()), style=style)
