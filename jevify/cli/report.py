from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from jevify.cli import options
from jevify.cli.output import emit_json, say, suggest, warn
from jevify.core.display import counted
from jevify.core.errors import JevifyError, describe

if TYPE_CHECKING:
    from jevify.runs import Evaluation


def report(
    folders: Annotated[list[Path], Argument(metavar="DIR...")],
    out: Annotated[
        Path | None,
        Option(metavar="DIR", help="Where report.html and results.csv go. Default: the first DIR."),
    ] = None,
    same_model: options.SameModel = False,
    json: options.Json = False,
) -> None:
    """Show an eval run's results again, or merge its --shard parts.

    \b
    jevify report runs/quiz
    jevify report runs/part1 runs/part2 --out runs/whole
    """
    from jevify.runs import load_runs, publish

    out = out or folders[0]
    show(publish(load_runs(folders, same_model=same_model), out, warn), out, json=json)


def show(
    result: "Evaluation", out: Path, *, json: bool, stopped_by: JevifyError | None = None
) -> None:
    from jevify.cli.run_view import show_metrics
    from jevify.runs.phrases import low_mass_warning

    if json:
        emit_json(result.to_json() | ({"error": describe(stopped_by)} if stopped_by else {}))
        if warning := low_mass_warning(result):
            warn(warning)
        if result.missing_shards:
            missing = ", ".join(f"{shard}/{result.shards}" for shard in result.missing_shards)
            warn(f"These shards are missing from the results: {missing}.")
    else:
        show_metrics(result)
    if result.failed:
        failed = next(one for one in result.results if one.error is not None)
        items = counted(result.failed, "item")
        warn(f"{items} failed. The first is item {failed.id}: {failed.error}")
    say(f"Wrote {out / 'report.html'} and {out / 'results.csv'}.")
    if result.gate and result.gate.verdict and not result.failed:
        suggest(f"jevify compare {result.gate.baseline} {out}, for the items that changed.")
    elif result.failed or result.unfinished:
        suggest("run the same eval again, to ask what is missing.")
    elif result.scored:
        suggest(f"open {out / 'report.html'}, which starts with the most confident mistakes.")
    else:
        suggest("if a column holds the right answers, name it with --column answer=NAME.")
