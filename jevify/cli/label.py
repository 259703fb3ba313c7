from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from jevify.cli import options
from jevify.cli.evaluate import show_dry_run
from jevify.cli.inputs import with_inputs
from jevify.cli.output import emit_json, say, suggest
from jevify.cli.trial_view import show_trial
from jevify.core.display import counted
from jevify.core.errors import InputError


@with_inputs
def label(
    files: Annotated[list[Path], Argument(metavar="FILE...", show_default=False)],
    inputs: dict[str, Any],
    out: Annotated[
        Path | None,
        Option(metavar="FILE", help="The result: .csv, .xlsx, .parquet, .jsonl, or - for a pipe."),
    ] = None,
    in_place: Annotated[
        bool, Option("--in-place", help="FILE is an earlier result: answer its new rows.")
    ] = False,
    escalate: Annotated[
        str | None, Option(metavar="RECIPE", help="A larger model, for the rows that need it.")
    ] = None,
    agree: Annotated[
        float | None, Option(metavar="X", help="Agree with it on this share. Default: 0.95.")
    ] = None,
    review: Annotated[
        int | None, Option(min=1, metavar="N", help="Write random rows for a person to fill in.")
    ] = None,
    gold: Annotated[
        list[Path] | None, Option(metavar="FILE", help="A review sheet that is filled in. Repeat.")
    ] = None,
    gold_is_random: Annotated[
        bool,
        Option("--gold-is-random", help="The filled rows of a gold column are a random sample."),
    ] = False,
    group: Annotated[
        str | None,
        Option(
            metavar="COLUMN[:PERIOD]",
            help="Give shares for each value, or each day, week, month or year.",
        ),
    ] = None,
    report: Annotated[
        Path | None, Option(metavar="FILE.html", help="Write the shares as a page to send on.")
    ] = None,
    store: Annotated[
        Path | None, Option(metavar="FILE", help="Where answers are kept. Default: beside --out.")
    ] = None,
    ray: options.Ray = None,
    actors: options.Actors = None,
    rotations: options.Rotations = None,
    no_tuning: options.NoTuning = False,
    dry_run: options.DryRun = False,
    trial: options.Trial = None,
    json: options.Json = False,
) -> None:
    """Add a column of answers to a table, for each question.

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
        (emit_json if json else show_dry_run)(result.to_json())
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
        suggest("these shares include the model's mistakes. For true ones, add --review 200.")
    raise Exit(result.exit_code)
