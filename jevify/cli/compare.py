from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from jevify.cli import options
from jevify.cli.output import emit_json, say, warn
from jevify.core.errors import InputError


def compare(
    folders: Annotated[list[Path], Argument(metavar="DIR DIR...")],
    max_drop: Annotated[
        float | None,
        Option(metavar="X", help="Exit 1 if accuracy is more than X below the first run's."),
    ] = None,
    min_agreement: Annotated[
        float | None,
        Option(metavar="X", help="Exit 1 if less than this fraction of answers match."),
    ] = None,
    confidence: Annotated[
        float | None,
        Option(
            metavar="X",
            help="Pass only if the whole confidence interval is within the limit. X is its level, "
            "such as 0.95.",
        ),
    ] = None,
    history: Annotated[
        bool, Option("--history", help="List runs of the same questions by date.")
    ] = False,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Write the table as .md, .csv or .html.")
    ] = None,
    json: options.Json = False,
) -> None:
    """Compare two eval runs in detail, or many in one table.

    \b
    jevify compare runs/old runs/new --max-drop 0.02 --min-agreement 0.95
    jevify compare runs/f16/* runs/q8/* runs/q4/* --out grid.md
    """
    import jevify
    from jevify.cli.comparison_view import show
    from jevify.runs.overview import comparison_cautions

    if len(folders) < 2:
        raise InputError("compare needs at least two runs. Name the folder of each.")
    result = jevify.compare(
        *folders,
        max_drop=max_drop,
        min_agreement=min_agreement,
        confidence=confidence,
        history=history,
        out=out,
    )
    pairs = [result] if isinstance(result, jevify.Comparison) else result.comparisons
    if json:
        emit_json(result.to_json())
        for caution in comparison_cautions(pairs):
            warn(caution)
    else:
        show(result, list(comparison_cautions(pairs)))
    if out:
        say(f"Wrote {out}.")
    for gate in result.missed:
        say(gate if result.verdict == "undecided" else f"Gate missed. {gate}")
    if result.conclusion:
        say(result.conclusion)
    if not result.passed:
        raise Exit(1)
