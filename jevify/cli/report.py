from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from jevify.cli import options
from jevify.cli.output import console, emit_json, say, warn

if TYPE_CHECKING:
    from jevify.runs import Figures


def report(
    folders: Annotated[list[Path], Argument(metavar="DIR...", show_default=False)],
    out: Annotated[
        Path | None,
        Option(metavar="DIR", help="Where report.html and results.csv go. Default: the first DIR."),
    ] = None,
    json: options.Json = False,
) -> None:
    """Compute a run's figures and report again, merging its shards. Needs no server.

    \b
    jevify report runs/quiz
    jevify report runs/part1 runs/part2 --out runs/whole
    """
    publish(folders, out or folders[0], json=json)


def publish(folders: Sequence[Path], out: Path, *, json: bool) -> "tuple[Figures, int]":
    """Show the figures and write the files. Also returns the failed items' highest exit code."""
    from jevify.runs import load_runs, show_figures, summarize, write_csv, write_report

    run = load_runs(folders)
    figures = summarize(run)
    write_report(run, figures, out / "report.html")
    write_csv(run, out / "results.csv")
    if json:
        emit_json(figures.to_json())
        if run.missing_shards:
            missing = ", ".join(f"{shard}/{run.shards}" for shard in run.missing_shards)
            warn(f"These shards are missing from the figures: {missing}.")
    else:
        show_figures(figures, console())
    failed = [result for result in run.results if result.error]
    if failed:
        warn(f"{len(failed)} items failed. The first, {failed[0].id}: {failed[0].error}")
    say(f"Wrote {out / 'report.html'} and {out / 'results.csv'}.")
    return figures, max((result.exit_code for result in failed), default=0)
