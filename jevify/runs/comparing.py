"""`compare`: from the folders that were named, to the kind of comparison that suits them."""

from collections.abc import Sequence
from pathlib import Path

from jevify.core.files import Warn
from jevify.core.privacy import as_private_as
from jevify.runs.comparison import Comparison, compare
from jevify.runs.exports import check_format, export
from jevify.runs.gates import Gates
from jevify.runs.grid import Grid, History, by_suite, entries_of, make_grid, make_history
from jevify.runs.results import RESULTS_FILE
from jevify.runs.run import load_runs
from jevify.runs.standings import Standings, rank

Compared = Comparison | Standings | Grid | History


def compare_folders(
    folders: Sequence[Path], gates: Gates, history: bool, out: Path | None, warn: Warn
) -> Compared:
    if out:
        check_format(out)
    runs = [load_runs([folder]) for folder in folders]
    result: Compared
    if history:
        result = make_history(runs, gates)
        entries = result.history
    elif len(runs) == 2:
        result = compare(runs[0], runs[1], gates)
        entries = entries_of(runs, [result])
    elif len(suites := by_suite(runs)) == 1:
        result = rank(runs, gates)
        entries = entries_of(runs, result.comparisons)
    else:
        result = make_grid(suites, gates)
        entries = result.grid
    if out:
        with as_private_as(folder / RESULTS_FILE for folder in folders):
            export(result, entries, out, warn)
    return result
