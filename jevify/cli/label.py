from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from jevify.cli import options
from jevify.cli.cost_view import show_dry_run, show_trial
from jevify.cli.inputs import with_inputs
from jevify.cli.output import emit_json, say, suggest
from jevify.core.display import counted
from jevify.core.errors import InputError


@with_inputs
def label(
    files: Annotated[list[Path], Argument(metavar="FILE...")],
    inputs: dict[str, Any],
    out: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="The result: .csv, .xlsx, .parquet, .jsonl, or - for standard output.",
        ),
    ] = None,
    in_place: Annotated[
        bool, Option("--in-place", help="Write the answers into FILE, which is an earlier output.")
    ] = False,
    escalate: Annotated[
        str | None,
        Option(metavar="RECIPE", help="Send the least certain rows to this larger model."),
    ] = None,
    agree: Annotated[
        float | None,
        Option(
            metavar="X",
            help="The fraction of rows that must match the larger model's answers. Default: 0.95.",
        ),
    ] = None,
    review: Annotated[
        int | None,
        Option(
            min=1,
            metavar="N",
            help="Write N random rows to a sheet for a person to answer. Then run again for "
            "corrected totals.",
        ),
    ] = None,
    gold: Annotated[
        list[Path] | None, Option(metavar="FILE", help="A completed --review sheet. Repeatable.")
    ] = None,
    gold_is_random: Annotated[
        bool,
        Option(
            "--gold-is-random", help="Declare that the rows with known answers are a random sample."
        ),
    ] = False,
    group: Annotated[
        str | None,
        Option(
            metavar="COLUMN[:PERIOD]",
            help="Give totals for each value of COLUMN, or each day, week, month or year.",
        ),
    ] = None,
    report: Annotated[
        Path | None, Option(metavar="FILE.html", help="Write the totals as a web page.")
    ] = None,
    store: Annotated[
        Path | None,
        Option(metavar="FILE", help="Where to keep answers for resuming. Default: beside --out."),
    ] = None,
    ray: options.Ray = None,
    actors: options.Actors = None,
    rotations: options.Rotations = None,
    no_tuning: options.NoTuning = False,
    dry_run: options.DryRun = False,
    trial: options.Trial = None,
    json: options.Json = False,
) -> None:
    """Ask about each row of a table, and add the answers as columns.

    \b
    jevify label tickets.csv --question "Is it urgent?" --out labelled.csv
    jevify label tickets.xlsx --questions triage.yaml --out labelled.xlsx
    tail -f app.log | jevify label - --question "Is it an error?" --out -
    """
    import jevify
    from jevify.cli.label_view import show_labelling
    from jevify.cli.progress import in_the_foreground

    is_filter = out == Path("-")
    if is_filter and json and not dry_run:
        raise InputError("--out - writes a line of JSON for each row, and no summary. Drop --json.")
    with in_the_foreground():
        result = jevify.label(
            files,
            out=out,
            in_place=in_place,
            escalate=escalate,
            agree=agree,
            review=review,
            gold=gold,
            gold_is_random=gold_is_random,
            group=group,
            report=report,
            store=store,
            ray=ray,
            actors=actors,
            rotations=rotations,
            tuned=not no_tuning,
            dry_run=dry_run,
            trial=trial,
            **inputs,
        )
    if result.trial:
        show_trial(result, json=json)
    if result.dry_run:
        show_dry_run(result.to_json(), json=json)
        return
    if is_filter:
        raise Exit(result.exit_code)
    if json:
        emit_json(result.to_json())
    else:
        show_labelling(result)
    say(f"Wrote {', '.join(result.files)}.")
    if result.failed:
        suggest("run the same command again, to retry the rows that failed.")
    elif result.to_review:
        rows, sheet = counted(result.to_review, "row"), result.files[1]
        suggest(f"fill in {sheet}, which has {rows} to check. Then run the same command again.")
    elif any(one.shares_of == "model" and not one.checked for one in result.questions.values()):
        suggest("these shares include the model's mistakes. To correct them, add --review 200.")
    raise Exit(result.exit_code)
