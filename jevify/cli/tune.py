from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from jevify.cli import options
from jevify.cli.inputs import with_inputs
from jevify.cli.output import emit_json, say


@with_inputs
def tune(
    files: Annotated[list[Path], Argument(metavar="FILE...")],
    inputs: dict[str, Any],
    max_error: Annotated[
        float | None,
        Option(
            metavar="X",
            help="Find the probability above which at most this fraction of answers is wrong.",
        ),
    ] = None,
    out: Annotated[
        Path | None,
        Option(metavar="DIR", help="Keep the model's answers here. Reuse it to resume."),
    ] = None,
    think_tokens: Annotated[
        int,
        Option(min=0, metavar="N", help="Also try letting the model reason for up to N tokens."),
    ] = 0,
    prefer_speed: Annotated[
        bool, Option("--prefer-speed", help="Among equally good prompts, choose the fastest.")
    ] = False,
    json: options.Json = False,
) -> None:
    """Find the probability above which an answer needs no review.

    Using known answers, it also tries other prompts and calibrates the probabilities.
    What helps is saved in the recipe.

    \b
    jevify tune quiz.csv
    jevify tune tickets.csv --question "Which team?" --max-error 0.05
    """
    import jevify
    from jevify.cli import tune_view
    from jevify.cli.progress import in_the_foreground

    with in_the_foreground():
        result = jevify.tune(
            files,
            out=out,
            max_error=max_error,
            think_tokens=think_tokens,
            prefer_speed=prefer_speed,
            **inputs,
        )
    if json:
        emit_json(result.to_json())
    else:
        tune_view.show(result)
    for note in result.notes:
        say(f"Note: {note}")
