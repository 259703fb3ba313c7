"""The flags that say what is asked, of which rows and of which model. Each is declared once."""

import inspect
from collections.abc import Callable, Collection
from functools import wraps
from itertools import takewhile
from pathlib import Path
from typing import Annotated, Any

from typer import Context, Option

from jevify.cli import options
from jevify.cli.output import warn
from jevify.core.errors import InputError

Command = Callable[..., None]


def about_the_table(
    questions: options.Questions = None,
    question: Annotated[
        str | None, Option(metavar="TEXT", help="The question to ask about each row.")
    ] = None,
    option: options.Options = None,
    options_file: Annotated[
        Path | None, Option(metavar="FILE", help="The possible answers, with any descriptions.")
    ] = None,
    level: options.Levels = None,
    prompt: options.Prompt = None,
    values: options.Values = None,
    template: Annotated[
        str | None,
        Option(
            metavar="TEXT",
            help="Build each question from columns, such as 'Question: {goal}\\nAnswer:'.",
        ),
    ] = None,
    name: Annotated[
        str | None,
        Option(metavar="ID", help="The question's name in the results. Default: answer."),
    ] = None,
    column: Annotated[
        list[str] | None,
        Option(
            "--column",
            metavar="FIELD=COLUMN",
            help="Say which column holds the text, question, options, answer or images, as in "
            "text=body. Repeatable.",
        ),
    ] = None,
    ignore: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Do not use this column. Repeatable.")
    ] = None,
    sheet: Annotated[
        str | None,
        Option(metavar="NAME", help="The workbook sheet, JSON list or dataset split to read."),
    ] = None,
    encoding: options.Encoding = None,
    skip_bad_rows: Annotated[
        bool, Option("--skip-bad-rows", help="Skip invalid rows instead of stopping.")
    ] = False,
) -> dict[str, Any]:
    """As `SuiteKeywords`."""
    return {
        "questions": questions,
        "question": question,
        "options": option or (),
        "options_file": options_file,
        "levels": level or (),
        "prompt": prompt,
        "set": options.by_name("--set", values),
        "template": template,
        "name": name,
        "columns": options.by_name("--column", column),
        "ignore": ignore or (),
        "sheet": sheet,
        "encoding": encoding,
        "skip_bad_rows": skip_bad_rows,
    }


def about_the_run(
    recipe: options.Recipe = None,
    url: Annotated[
        list[str] | None,
        Option(
            "--url",
            metavar="URL",
            help="Reach the recipe's model at this address. Repeat for several servers. Default: "
            "$JEVIFY_URL.",
        ),
    ] = None,
    same_model: options.SameModel = False,
    concurrency: options.Concurrency = None,
    examples: Annotated[
        list[Path] | None,
        Option(
            metavar="FILE", help="A file or folder of answered rows to show the model. Repeatable."
        ),
    ] = None,
    shots: Annotated[int, Option(min=1, metavar="N", help="How many examples to show.")] = 5,
    nearest: Annotated[
        bool,
        Option(
            "--nearest",
            help="Pick each row's most similar examples, and let them vote too. Not for tune.",
        ),
    ] = False,
    limit: Annotated[
        int | None, Option(min=1, metavar="N", help="Use N random rows, the same on every run.")
    ] = None,
    head: Annotated[int | None, Option(min=1, metavar="N", help="Use the first N rows.")] = None,
    seed: Annotated[
        int | None, Option(metavar="N", help="The seed for picking random rows and examples.")
    ] = None,
) -> dict[str, Any]:
    """As the rest of `InputKeywords`."""
    return {
        "recipe": recipe,
        "url": url,
        "same_model": same_model,
        "concurrency": concurrency,
        "examples": examples or None,
        "shots": shots,
        "nearest": nearest,
        "limit": limit,
        "head": head,
        "seed": seed,
    }


def with_flags_of(*groups: Callable[..., dict[str, Any]]) -> Callable[[Command], Command]:
    """Give a command these groups' flags. It gets them as one dict of keywords, `inputs`."""

    def decorate(command: Command) -> Command:
        @wraps(command)
        def run(context: Context, **given: Any) -> None:
            inputs: dict[str, Any] = {}
            for group in groups:
                inputs |= group(**{one.name: given.pop(one.name) for one in _parameters(group)})
            _refuse_a_glob_of_examples(context.meta["typed"], given["files"])
            command(inputs=inputs, **given)

        context = inspect.Parameter("context", inspect.Parameter.KEYWORD_ONLY, annotation=Context)
        shared = [one for group in groups for one in _parameters(group)]
        parameters = [context, *_parameters(command, without=["inputs"]), *shared]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {one.name: one.annotation for one in parameters}
        return run

    return decorate


with_inputs = with_flags_of(about_the_table, about_the_run)


def _parameters(
    function: Callable[..., Any], without: Collection[str] = ()
) -> list[inspect.Parameter]:
    found = inspect.signature(function).parameters.values()
    return [one.replace(kind=one.KEYWORD_ONLY) for one in found if one.name not in without]


def _refuse_a_glob_of_examples(typed: list[str], files: list[Path]) -> None:
    """The shell hands --examples only the first file of a glob, and the rest pass for FILEs."""
    for at in (at for at, word in enumerate(typed[:-1]) if word == "--examples"):
        first, *after = map(Path, typed[at + 1 :])
        siblings = [
            one for one in files if (one.parent, one.suffix) == (first.parent, first.suffix)
        ]
        strays = list(takewhile(siblings.__contains__, after))
        # Where all the test files follow it, they are meant as such, unless one is named like it.
        if strays and (
            len(strays) < len(files) or (strays[1:] and strays[0].name[:3] == first.name[:3])
        ):
            raise InputError(
                f"--examples takes one file, so {strays[0]} would be scored as a test file. "
                "Repeat --examples, name their folder, or put the test files before it."
            )
        if strays[1:]:
            warn(f"--examples takes one file. {strays[0]} and those after it are test files.")
