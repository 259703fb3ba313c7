"""Comparisons of runs for a terminal or a pipe."""

from collections.abc import Sequence

from rich.table import Column

from jevify.cli import screen
from jevify.cli.run_view import show_stats, tail
from jevify.core.display import counted, shorten
from jevify.runs import overview
from jevify.runs.comparing import Compared
from jevify.runs.comparison import Comparison, Flip
from jevify.runs.grid import Grid
from jevify.runs.phrases import Stat, fraction, span
from jevify.runs.standings import Standings

_MAX_FILES = 12
_MAX_FLIPS = 5
_MAX_NAME = 40
_MAX_FLIP_TEXT = 30


def show(result: Compared, cautions: Sequence[str] = ()) -> None:
    if result.verdict:
        screen.sentence(f"Verdict: {result.verdict}", "bold")
    if isinstance(result, Comparison):
        _show_comparison(result)
    elif isinstance(result, Standings):
        _show_standings(result)
    else:
        table = (
            overview.grid_table(result.grid)
            if isinstance(result, Grid)
            else overview.history_table(result.history)
        )
        screen.sentence(table.title, "bold")
        _show_table(table)
    if not isinstance(result, Comparison):
        keys = overview.doubtful_keys_table(result.doubtful_keys, _MAX_FLIP_TEXT)
        _show_table(keys.cut_to(_MAX_FLIPS))
    screen.paragraph(*cautions, style="yellow")


def _show_table(table: overview.Table) -> None:
    texts, numbers = table.headers[: table.texts], table.headers[table.texts :]
    rows = [[*map(tail, row[: table.texts]), *row[table.texts :]] for row in table.rows]
    if rows:
        screen.table([*texts, *screen.numeric(*numbers)], rows, is_wide=True)
        screen.sentence(table.caption, "dim")


def _show_comparison(comparison: Comparison) -> None:
    if not comparison.verdict:
        screen.sentence(_which_is_better(comparison), "bold")
    for letter, side in (("A", comparison.a), ("B", comparison.b)):
        left_out = f"; {counted(side.unpaired, 'item')} left out" if side.unpaired else ""
        left_out += f"; {side.skipped:,} skipped" if side.skipped else ""
        screen.sentence(f"{letter}: {side.folder} ({side.model}, {side.method}){left_out}")
    shifted = f"in a probability, on item {shorten(comparison.largest_shift_id, _MAX_NAME)}"
    is_open = comparison.ranges.get("largest_shift")
    shift = span(is_open) if is_open else fraction(comparison.largest_shift)
    clusters = f"in {counted(comparison.clusters, 'cluster')}"
    are_related = comparison.clusters < comparison.paired
    stats = [
        Stat("Paired items", f"{comparison.paired:,}", clusters if are_related else ""),
        *_accuracies(comparison),
        Stat("Same answer", fraction(comparison.agreement), f"{comparison.changed:,} changed"),
        Stat(
            "Largest shift", shift, "a range, because of the error bounds" if is_open else shifted
        ),
    ]
    show_stats(stats)
    _show_table(overview.files_table(comparison).cut_to(_MAX_FILES))
    _show_flips("Became right", comparison.gained)
    _show_flips("Became wrong", comparison.lost)


def _show_standings(standings: Standings) -> None:
    best = standings.runs[0].folder
    level = ", ".join(run.folder for run in standings.runs[1:] if run.is_level_with_best)
    items = f"the {counted(standings.paired, 'item')} that every run scored"
    verdict = f"cannot be told from {level}" if level else "is the most accurate"
    screen.sentence(f"{best} {verdict}, on {items}.", "bold")
    rows = [
        (
            tail(run.folder),
            tail(run.model),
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
        f"Same answer is the share of answers that match {standings.comparisons[0].a.folder}.",
        style="dim",
    )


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


def _which_is_better(comparison: Comparison) -> str:
    a, b = comparison.a.folder, comparison.b.folder
    if comparison.interval is None:
        return f"{a} and {b} agree on {comparison.agreement:.1%} of the items that both answered."
    low, high = comparison.interval
    if low <= 0 <= high:
        return f"These items do not show which of {a} and {b} is more accurate."
    return f"{b} is {'more' if low > 0 else 'less'} accurate than {a}."


def _show_flips(title: str, flips: Sequence[Flip]) -> None:
    table = overview.flips_table(title, flips, _MAX_FLIP_TEXT)
    if flips:
        screen.paragraph(table.title, style="bold")
    screen.table(list(map(Column, table.headers)), table.rows[:_MAX_FLIPS])
    if len(flips) > _MAX_FLIPS:
        screen.sentence(f"The first {_MAX_FLIPS} of {len(flips):,}; --json has them all.", "dim")
