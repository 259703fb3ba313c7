from pathlib import Path
from typing import Annotated

from typer import Argument

from jevify.cli import options
from jevify.cli.output import console, emit_json, warn


def compare(
    first: Annotated[Path, Argument(metavar="DIR", show_default=False)],
    second: Annotated[Path, Argument(metavar="DIR", show_default=False)],
    json: options.Json = False,
) -> None:
    """Compare two runs of one suite item by item. Needs no server.

    \b
    jevify compare runs/before runs/after
    """
    import jevify
    from jevify.cli.run_view import show_comparison

    comparison = jevify.compare(first, second)
    if json:
        emit_json(comparison.to_json())
        if comparison.asked_differently:
            warn(f"The two runs were asked differently: {'; '.join(comparison.asked_differently)}.")
    else:
        show_comparison(comparison, console())
