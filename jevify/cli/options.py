"""Options that several commands share."""

from typing import Annotated

from typer import Option

from jevify.cli.output import warn
from jevify.core.errors import InputError

Recipe = Annotated[
    str | None,
    Option(
        "--recipe",
        "-r",
        metavar="FILE",
        help="A recipe, or a shipped one's name. Default: $JEVIFY_RECIPE, then jevify.yaml.",
    ),
]
Url = Annotated[
    str | None,
    Option("--url", metavar="URL", help="The same model at another address. Default: $JEVIFY_URL."),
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


def by_field(columns: list[str] | None) -> dict[str, str]:
    mapping: dict[str, str] = {}
    for column in columns or ():
        field, has_column, name = column.partition("=")
        if not has_column:
            raise InputError(f"--column takes FIELD=COLUMN, such as answer=label, not {column!r}.")
        if mapping.setdefault(field, name) != name:
            warn(f"--column names {field} twice, and only the last is used.")
            mapping[field] = name
    return mapping
