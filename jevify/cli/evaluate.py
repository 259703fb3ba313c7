import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Exit, Option

from jevify.cli import options
from jevify.cli.output import say, warn
from jevify.cli.report import publish
from jevify.core.errors import InputError, JevifyError

if TYPE_CHECKING:
    from jevify.evaluation.plan import Plan
    from jevify.session.session import Asker


def evaluate(
    files: Annotated[list[Path], Argument(metavar="FILE...", show_default=False)],
    out: Annotated[Path, Option(metavar="DIR", help="The run's folder. Name it again to resume.")],
    recipe: options.Recipe = None,
    method: Annotated[
        Literal["labels", "cloze"], Option(help="Read one row, or sum each option's own tokens.")
    ] = "labels",
    question: options.Question = None,
    option: options.Classes = None,
    template: options.Template = None,
    column: options.Columns = None,
    group: options.Group = None,
    examples: Annotated[
        Path | None, Option(metavar="FILE", help="A suite of examples to show before each item.")
    ] = None,
    shots: Annotated[int, Option(min=1, metavar="N", help="How many examples to show.")] = 5,
    limit: options.Limit = None,
    seed: options.Seed = None,
    shard: Annotated[str | None, Option(metavar="I/N", help="Ask part I of N, from 1.")] = None,
    concurrency: options.Concurrency = None,
    rotations: options.Rotations = None,
    pack: options.Pack = False,
    no_tuning: options.NoTuning = False,
    fail_under: Annotated[
        float | None, Option(metavar="X", help="Exit 1 if accuracy is below this fraction.")
    ] = None,
    json: options.Json = False,
) -> None:
    """Answer every item of a suite, and score those that have a gold answer.

    \b
    jevify eval quiz.csv --out runs/quiz --fail-under 0.8
    jevify eval tickets.csv --question "Which team should take this?" --out runs/tickets
    """
    from jevify.evaluation.plan import as_examples, make_plan
    from jevify.reading.adjusting import near_misses
    from jevify.recipe.storage import load_recipe
    from jevify.session.session import Asker
    from jevify.suites import select

    if fail_under is not None and not 0 <= fail_under <= 1:
        raise InputError("--fail-under is a fraction from 0 to 1, such as 0.8.")
    part = _parse_shard(shard)
    settings = load_recipe(recipe).with_concurrency(concurrency)
    items = options.read_suite(files, question, template, column, option, group).items
    chosen = select(items, limit=limit, seed=seed, shard=None)
    if fail_under is not None and all(item.gold is None for item in chosen):
        raise InputError("--fail-under needs gold answers, and this suite has none.")
    shown = []
    if examples:
        classes = option or (list(items[0].question.names) if question else None)
        pool = options.read_suite([examples], question, template, column, classes).items
        shown = as_examples(select(pool, limit=shots, seed=seed, shard=None))
    tuned = not no_tuning and method == "labels"
    asker = Asker(settings, tuned=tuned, rotations=rotations, examples=shown)
    asked = {item.question for item in chosen} if asker.tuning else ()
    misses = {miss for one in asked for miss in near_misses(one, asker.tuning, pack)}
    for notice in (*asker.notices, *sorted(misses)):
        warn(notice)
    stopped = _run(asker, make_plan(asker, chosen, method=method, shard=part, pack=pack), out)
    del items, chosen  # The figures need as much memory again.
    figures, worst = publish([out], out, json=json)
    if stopped:
        say(f"Error: {stopped}\nThe run stopped early. The same command goes on from here.")
    if code := max(worst, stopped.exit_code if stopped else 0):
        raise Exit(code)
    if fail_under is not None and (figures.accuracy or 0) < fail_under - 1e-12:
        say(f"Accuracy {figures.accuracy or 0:.4f} is under the gate of {fail_under:g}.")
        raise Exit(1)


def _run(asker: "Asker", plan: "Plan", out: Path) -> JevifyError | None:
    """Returns the failure that stopped the run early, if one did."""
    import asyncio

    from jevify.cli.progress import run_progress
    from jevify.evaluation.runner import Runner
    from jevify.runs import RunFolder

    async def run(runner: Runner) -> None:
        async with asker:
            await runner.run()

    with RunFolder.open(out, plan.manifest) as folder:
        try:
            with run_progress(len(plan.items), len(folder.finished)) as advance:
                asyncio.run(run(Runner(asker, plan, folder, lambda one: advance(one.correct))))
        except KeyboardInterrupt:
            say(f"Interrupted. {len(folder.finished)} items are kept; the same command goes on.")
            raise
        except InputError:
            raise
        except JevifyError as error:
            return error
    return None


def _parse_shard(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    match = re.fullmatch(r"(\d{1,6})/(\d{1,6})", text.strip())
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise InputError(f"--shard takes I/N with I from 1 to N, such as 2/4, not {text!r}.")
    return int(match[1]), int(match[2])
