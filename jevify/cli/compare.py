from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from jevify.cli import options
from jevify.cli.output import emit_json, say, warn
from jevify.core.errors import InputError


def compare(
    folders: Annotated[list[Path], Argument(metavar="DIR DIR...", show_default=False)],
    max_drop: Annotated[
        float | None, Option(metavar="X", help="Exit 1 if accuracy falls by more, from the first.")
    ] = None,
    min_agreement: Annotated[
        float | None, Option(metavar="X", help="Exit 1 if a smaller share of answers is the same.")
    ] = None,
    json: options.Json = False,
) -> None:
    """Compare two runs item by item, or rank three or more.

    \b
    jevify compare runs/old runs/new --max-drop 0.02 --min-agreement 0.95
    jevify compare runs/f16 runs/q8 runs/q4
    """
    import jevify
    from jevify.cli.run_view import comparison_cautions, show_comparison, show_standings
    from jevify.runs.standings import Standings

    if len(folders) < 2:
        raise InputError("Name the folders of two runs or more.")
    result: jevify.Comparison | Standings = jevify.compare(
        *folders, max_drop=max_drop, min_agreement=min_agreement
    )
    if json:
        emit_json(result.to_json())
        pairs = result.comparisons if isinstance(result, Standings) else [result]
        for caution in comparison_cautions(pairs):
            warn(caution)
    elif isinstance(result, Standings):
        show_standings(result)
    else:
        show_comparison(result)
    for gate in result.missed:
        say(f"Gate missed. {gate}")
    if result.missed:
        raise Exit(1)
    if (max_drop, min_agreement) != (None, None):
        say("Every gate is passed.")
