from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Exit, Option

from jevify.cli import options
from jevify.cli.evaluate import refuse_a_glob_of_examples, show_dry_run
from jevify.cli.output import emit_json, say, suggest


def label(
    context: Context,
    files: Annotated[list[Path], Argument(metavar="FILE...", show_default=False)],
    out: Annotated[
        Path | None, Option(metavar="FILE", help="The result: .csv, .xlsx, .parquet or .jsonl.")
    ] = None,
    in_place: Annotated[
        bool, Option("--in-place", help="FILE is an earlier result: answer its new rows.")
    ] = False,
    recipe: options.Recipe = None,
    url: options.Urls = None,
    questions: options.Questions = None,
    question: options.Question = None,
    option: options.Classes = None,
    options_file: options.OptionsFile = None,
    level: options.Levels = None,
    prompt: options.Prompt = None,
    values: options.Values = None,
    name: Annotated[
        str | None, Option(metavar="ID", help="The new column's name. Default: answer.")
    ] = None,
    column: options.Columns = None,
    sheet: options.Sheet = None,
    examples: options.Examples = None,
    shots: options.Shots = 5,
    nearest: options.Nearest = False,
    escalate: Annotated[
        str | None, Option(metavar="RECIPE", help="A larger model, for the rows that need it.")
    ] = None,
    agree: Annotated[
        float | None, Option(metavar="X", help="Agree with it on this share. Default: 0.95.")
    ] = None,
    review: Annotated[
        int | None, Option(min=1, metavar="N", help="Write N random rows for a person to fill in.")
    ] = None,
    gold: Annotated[
        Path | None, Option(metavar="FILE", help="That sample, filled in, for true shares.")
    ] = None,
    seed: Annotated[int | None, Option(metavar="N", help="Draw other random rows.")] = None,
    store: Annotated[
        Path | None, Option(metavar="FILE", help="Where answers are kept. Default: beside --out.")
    ] = None,
    concurrency: options.Concurrency = None,
    ray: options.Ray = None,
    actors: options.Actors = None,
    rotations: options.Rotations = None,
    no_tuning: options.NoTuning = False,
    dry_run: options.DryRun = False,
    json: options.Json = False,
) -> None:
    """Add a column of answers to a table, for each question.

    \b
    jevify label tickets.csv --question "Is it urgent?" --out labelled.csv
    jevify label tickets.xlsx --questions triage.yaml --out labelled.xlsx
    """
    import jevify
    from jevify.cli.label_view import show_labelling
    from jevify.cli.progress import in_the_foreground

    refuse_a_glob_of_examples(context.meta["typed"], files)
    with in_the_foreground():
        result = jevify.label(
            files,
            out=out,
            in_place=in_place,
            recipe=recipe,
            url=url,
            questions=questions,
            question=question,
            options=option or (),
            options_file=options_file,
            levels=level or (),
            prompt=prompt,
            set=options.by_name("--set", values),
            name=name,
            columns=options.by_name("--column", column),
            sheet=sheet,
            examples=examples or None,
            shots=shots,
            nearest=nearest,
            escalate=escalate,
            agree=agree,
            review=review,
            gold=gold,
            seed=seed,
            store=store,
            concurrency=concurrency,
            ray=ray,
            actors=actors,
            rotations=rotations,
            tuned=not no_tuning,
            dry_run=dry_run,
        )
    if result.dry_run:
        (emit_json if json else show_dry_run)(result.to_json())
        return
    if json:
        emit_json(result.to_json())
    else:
        show_labelling(result)
    say(f"Wrote {', '.join(result.files)}.")
    if result.failed:
        suggest("run the same command again, to retry the rows that failed.")
    elif not gold and (sample := next((f for f in result.files[1:] if ".review." in f), None)):
        suggest(f"fill in {sample}, then run this again with --gold {sample}")
    elif any(one.shares_of == "model" for one in result.questions.values()):
        suggest("these shares include the model's mistakes. For true ones, add --review 200.")
    raise Exit(result.exit_code)
