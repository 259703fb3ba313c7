from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from jevify.cli import options
from jevify.cli.output import emit_json, say, warn
from jevify.core.errors import InputError, ServerError, VerificationError

if TYPE_CHECKING:
    from jevify.recipe.schema import Recipe
    from jevify.session.session import Asker
    from jevify.tuning.journal import Journal
    from jevify.tuning.tuner import Findings, Tuner


def tune(
    files: Annotated[list[Path], Argument(metavar="FILE...", show_default=False)],
    recipe: options.Recipe = None,
    max_error: Annotated[
        float | None,
        Option(metavar="X", help="Find a threshold above which at most this fraction is wrong."),
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Keep the readings. Name it again to resume.")
    ] = None,
    question: options.Question = None,
    option: options.Classes = None,
    template: options.Template = None,
    column: options.Columns = None,
    limit: options.Limit = None,
    seed: options.Seed = None,
    think_tokens: Annotated[
        int, Option(min=0, metavar="N", help="Also try thinking for up to N tokens first.")
    ] = 0,
    prefer_speed: Annotated[
        bool, Option("--prefer-speed", help="If the layouts tie, take the one a cache serves best.")
    ] = False,
    concurrency: options.Concurrency = None,
    json: options.Json = False,
) -> None:
    """Choose a prompt, a calibration and a threshold on labelled rows; save them in the recipe.

    \b
    jevify tune quiz.csv
    jevify tune tickets.csv --question "Which team should take this?" --max-error 0.05
    """
    from dataclasses import replace

    from jevify.cli import tune_view
    from jevify.evaluation.plan import make_plan
    from jevify.recipe.storage import RecipeFile, locate
    from jevify.session.session import Asker
    from jevify.suites import select
    from jevify.tuning.journal import Journal
    from jevify.tuning.tuner import Tuner, Wishes

    wishes = Wishes(max_error, think_tokens, prefer_speed)
    file = RecipeFile.read(locate(recipe))
    file.require_writable()
    asker = Asker(file.parse().with_concurrency(concurrency), tuned=False)
    suite = options.read_suite(files, question, template, column, option)
    items = select(suite.items, limit=limit, seed=seed)
    if len(items) < len(suite.items) and seed is None:
        warn("--limit takes the first rows. If the file is sorted, add --seed for a fair sample.")
    tuner = Tuner(asker, items, wishes)
    manifest = replace(make_plan(asker, items).manifest, method="tune")
    with Journal.open(out, manifest) as journal:
        least, most = tuner.cost
        unit = "rounds of sampling" if asker.record.rung == "sampled" else "requests"
        say(
            f"Tuning takes {least:,}{f' to {most:,}' * (most > least)} {unit}, plus a few checks "
            f"and any second looks at a label. One eval takes {len(items):,}."
        )
        if journal.entries:
            say(f"{len(journal.entries):,} are already done.")
        findings = _run(asker, tuner, journal, out)

    if findings.kept:
        # Read again, so that an edit made meanwhile is not lost.
        RecipeFile.read(file.path).with_block("tuning", findings.tuning).save()
    findings.notes.extend(_about_older_tuning(asker.recipe, findings))
    if json:
        emit_json(tune_view.as_json(findings, file.path, max_error))
    else:
        tune_view.show(findings, file.path, max_error)
    for note in findings.notes:
        say(f"Note: {note}")


def _run(asker: "Asker", tuner: "Tuner", journal: "Journal", out: Path | None) -> "Findings":
    import asyncio

    async def run() -> "Findings":
        async with asker:
            return await tuner.run(journal, _stage)

    try:
        return asyncio.run(run())
    except (KeyboardInterrupt, InputError, ServerError, VerificationError):
        if journal.entries:
            kept = f"{len(journal.entries):,} readings are kept; the same command goes on."
            say(f"Stopped. {kept if out else 'With --out DIR, tuning can be resumed.'}")
        raise


@contextmanager
def _stage(name: str, readings: int) -> Iterator[Callable[[], None]]:
    from jevify.cli.progress import run_progress

    say(f"Asking {name}")
    with run_progress(readings) as advance:
        yield lambda: advance(None)


def _about_older_tuning(recipe: "Recipe", findings: "Findings") -> Iterator[str]:
    older = recipe.tuning
    if older and not findings.kept:
        effect = "is still applied" if recipe.valid_tuning() else "is stale and not applied"
        yield f"The recipe's older tuning block remains, and {effect}. Delete it to be rid of it."
    elif older and older.threshold and not findings.tuning.threshold:
        yield "The older tuning's threshold went with it: no answer is marked as abstained now."
