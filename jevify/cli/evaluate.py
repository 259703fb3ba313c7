import re
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Exit, Option

from jevify.cli import options, report
from jevify.cli.cost_view import show_dry_run, show_trial
from jevify.cli.inputs import with_inputs
from jevify.cli.output import say
from jevify.core.errors import InputError, JevifyError

if TYPE_CHECKING:
    from jevify.runs import Evaluation


@with_inputs
def evaluate(
    files: Annotated[list[Path], Argument(metavar="FILE...")],
    inputs: dict[str, Any],
    out: Annotated[
        Path | None, Option(metavar="DIR", help="The folder for the results. Reuse it to resume.")
    ] = None,
    method: Annotated[
        Literal["labels", "cloze"],
        Option(
            help="labels asks the model to pick an option. cloze scores each option as a "
            "continuation."
        ),
    ] = "labels",
    group: options.Group = None,
    cluster: Annotated[
        str | None,
        Option(
            metavar="COLUMN",
            help="In confidence intervals, treat rows that share this column's value as related.",
        ),
    ] = None,
    tag: Annotated[
        str | None, Option(metavar="TEXT", help="A name for the run, such as v2.")
    ] = None,
    per_file: Annotated[
        bool, Option("--per-file", help="Apply --limit or --head to each file.")
    ] = False,
    shard: Annotated[
        str | None, Option(metavar="I/N", help="Ask only part I of N, such as 1/4.")
    ] = None,
    ray: options.Ray = None,
    actors: options.Actors = None,
    rotations: options.Rotations = None,
    pack: options.Pack = False,
    no_tuning: options.NoTuning = False,
    fail_under: Annotated[
        float | None, Option(metavar="X", help="Exit 1 if accuracy is below this fraction.")
    ] = None,
    against: Annotated[
        Path | None,
        Option(
            metavar="DIR",
            help="An earlier run. Stop as soon as --max-drop clearly passes or fails.",
        ),
    ] = None,
    max_drop: Annotated[
        float | None,
        Option(metavar="X", help="Exit 1 if accuracy is more than X below the --against run's."),
    ] = None,
    controls: Annotated[
        bool,
        Option(
            "--controls",
            help="Test for guessing: ask again with the picture or passage removed, then swapped, "
            "and with the options reordered.",
        ),
    ] = False,
    dry_run: options.DryRun = False,
    trial: options.Trial = None,
    json: options.Json = False,
) -> None:
    """Score a model on a file with known answers.

    \b
    jevify eval quiz.csv --out runs/quiz --fail-under 0.8
    jevify eval tickets.csv --question "Which team?" --out runs/tickets
    jevify eval quiz.csv --out runs/new --against runs/quiz --max-drop 0.02
    """
    import jevify
    from jevify.cli.progress import in_the_foreground

    if out is None and not dry_run:
        raise InputError("Missing option '--out'. Name the run's folder, or add --dry-run.")
    stop = None
    try:
        with in_the_foreground():
            result = jevify.evaluate(
                files,
                out=out,
                method=method,
                group=group,
                cluster=cluster,
                tag=tag,
                per_file=per_file,
                shard=_parse_shard(shard),
                ray=ray,
                actors=actors,
                rotations=rotations,
                pack=pack,
                tuned=not no_tuning,
                fail_under=fail_under,
                against=against,
                max_drop=max_drop,
                controls=controls,
                dry_run=dry_run,
                trial=trial,
                **inputs,
            )
    except JevifyError as error:
        if not (error.result and error.result.results):
            raise
        stop, result = error, error.result
    if result.trial:
        show_trial(result, json=json)
    if result.dry_run or out is None:
        show_dry_run(result.to_json(), json=json, has_controls=controls)
        return
    report.show(result, out, json=json, stopped_by=stop)
    if stop:
        say(f"Error: {stop}")
    elif result.gate:
        say(f"The gate is {'passed' if result.passed else 'missed'}. {result.gate.conclusion}")
        raise Exit(0 if result.passed else 1)
    parts = chain(result.results, (result.controls or {}).values(), [stop])
    if code := max((one.exit_code for one in parts if one), default=0):
        raise Exit(code)
    if result.passed is False:
        _say_why_it_is_missed(result, fail_under)
        raise Exit(1)
    if result.passed:
        say("The gate is passed.")


def _say_why_it_is_missed(result: "Evaluation", fail_under: float | None) -> None:
    say(f"Accuracy {result.accuracy_of_all or 0:.4f} is under the gate of {fail_under:g}.")
    if result.left_out_share:
        say(f"The {result.left_out_share:.1%} of the items that were left out count as wrong.")
    if (one_place := result.golds_in_one_place) and one_place.unmoved:
        say(
            f"{one_place.unmoved:,} items count as wrong, because their golds were all "
            "shown in one place among the options."
        )


def _parse_shard(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    match = re.fullmatch(r"(\d{1,6})/(\d{1,6})", text.strip())
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise InputError(f"--shard takes I/N with I from 1 to N, such as 2/4, not {text!r}.")
    return int(match[1]), int(match[2])
