"""Options that several commands share."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from jevify.cli.output import warn
from jevify.core.errors import InputError

if TYPE_CHECKING:
    from jevify.suites import Suite

Recipe = Annotated[
    str | None,
    Option(
        "--recipe",
        "-r",
        metavar="FILE",
        help="A recipe, or a shipped one's name. Default: $JEVIFY_RECIPE, then jevify.yaml.",
    ),
]
Json = Annotated[bool, Option("--json", help="Print one JSON value and nothing else.")]
NoTuning = Annotated[bool, Option("--no-tuning", help="Leave the recipe's tuning off.")]
Rotations = Annotated[
    int | None, Option(min=1, metavar="N", help="Average over up to N orders of the options.")
]
Pack = Annotated[
    bool,
    Option("--pack", help="Read a state's questions in one pass; later ones see earlier ones."),
]
Concurrency = Annotated[
    int | None,
    Option(min=1, max=1024, metavar="N", help="Most requests in flight. Default: the recipe's."),
]
Limit = Annotated[int | None, Option(min=1, metavar="N", help="Use only N items.")]
Seed = Annotated[
    int | None, Option(metavar="N", help="With --limit, take a random sample, not the first.")
]

Question = Annotated[
    str | None, Option(metavar="TEXT", help="What to ask about each row's text or image.")
]
Template = Annotated[
    str | None,
    Option(metavar="TEXT", help="Each item's prompt, such as 'Question: {question}\\nAnswer:'."),
]
Columns = Annotated[
    list[str] | None, Option("--column", metavar="FIELD=COLUMN", help="Where a field is. Repeat.")
]
Classes = Annotated[
    list[str] | None,
    Option("--option", "-o", metavar="TEXT", help="An option of --question. Repeat."),
]
Group = Annotated[str | None, Option(metavar="COLUMN", help="A column to break accuracy down by.")]


def read_suite(
    files: Sequence[Path],
    question: str | None,
    template: str | None,
    columns: list[str] | None,
    options: list[str] | None,
    group: str | None = None,
) -> "Suite":
    from jevify.suites import load_suite

    for column in columns or ():
        if "=" not in column:
            raise InputError(f"--column takes FIELD=COLUMN, such as answer=label, not {column!r}.")
    mapping = dict(column.split("=", 1) for column in columns or ())
    suite = load_suite(
        files,
        question=question,
        template=template,
        columns=mapping or None,
        group=group,
        options=options or (),
    )
    for warning in suite.warnings:
        warn(warning)
    if question and all(i.question.type == "noul" and i.gold is None for i in suite.items):
        warn(
            "No classes were found, so the question is asked as yes or no. For a choice, give its "
            "options with -o, or the column of classes with --column answer=NAME."
        )
    return suite
