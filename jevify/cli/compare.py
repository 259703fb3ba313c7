from pathlib import Path
from typing import Annotated

from typer import Argument

from jevify.cli import options
from jevify.cli.output import console, emit_json


def compare(
    first: Annotated[Path, Argument(metavar="DIR", show_default=False)],
    second: Annotated[Path, Argument(metavar="DIR", show_default=False)],
    json: options.Json = False,
) -> None:
    """Compare two runs of one suite item by item. Needs no server.

    \b
    jevify compare runs/before runs/after
    """
    from jevify import runs

    comparison = runs.compare(runs.load_runs([first]), runs.load_runs([second]))
    if json:
        emit_json(comparison.to_json())
    else:
        runs.show_comparison(comparison, console())
