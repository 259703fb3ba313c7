"""Options that several commands share."""

from pathlib import Path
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
        help="The probe's file, or a shipped name. Default: $JEVIFY_RECIPE, then jevify.yaml.",
    ),
]
Url = Annotated[
    str | None,
    Option("--url", metavar="URL", help="The same model at another address. Default: $JEVIFY_URL."),
]
Urls = Annotated[
    list[str] | None,
    Option(
        "--url",
        metavar="URL",
        help="The same model at another address. Repeat for replicas. Default: $JEVIFY_URL.",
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
Ray = Annotated[
    str | None,
    Option(metavar="ADDRESS", help="Run on Ray: local, auto, or a cluster's HOST:PORT."),
]
Actors = Annotated[
    int | None,
    Option(min=1, metavar="N", help="With --ray, how many ask. Default: one a replica, 2 or more."),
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
OptionsFile = Annotated[
    Path | None, Option(metavar="FILE", help="The options of --question, with descriptions.")
]
Ignore = Annotated[
    list[str] | None, Option(metavar="COLUMN", help="A column to set aside. Repeat.")
]
Sheet = Annotated[
    str | None, Option(metavar="NAME", help="Which sheet of a workbook, or list of a JSON file.")
]
Prompt = Annotated[
    str | None, Option(metavar="FILE", help="Your own prompt, or a shipped one's name.")
]
Values = Annotated[
    list[str] | None, Option("--set", metavar="NAME=TEXT", help="A value for --prompt. Repeat.")
]
Group = Annotated[
    str | None,
    Option(metavar="COLUMN", help="A column to break accuracy down by, and rank within."),
]
Questions = Annotated[
    Path | None, Option(metavar="FILE", help="A YAML or JSON map of id to question.")
]
Levels = Annotated[
    list[str] | None, Option(metavar="TEXT", help="A score's level, lowest first. Repeat.")
]
Examples = Annotated[
    list[Path] | None, Option(metavar="FILE", help="Solved examples, or their folder. Repeat.")
]
Shots = Annotated[int, Option(min=1, metavar="N", help="How many examples to show.")]
Nearest = Annotated[
    bool, Option("--nearest", help="Show each row its nearest examples, and count their vote.")
]
DryRun = Annotated[
    bool, Option("--dry-run", help="Show the first prompts and the cost; ask nothing.")
]


def by_name(flag: str, pairs: list[str] | None) -> dict[str, str]:
    mapping: dict[str, str] = {}
    for pair in pairs or ():
        name, has_value, value = pair.partition("=")
        if not has_value:
            form = "FIELD=COLUMN, such as answer=label" if flag == "--column" else "NAME=TEXT"
            raise InputError(f"{flag} takes {form}, not {pair!r}.")
        if mapping.setdefault(name, value) != value:
            warn(f"{flag} names {name} twice, and only the last is used.")
            mapping[name] = value
    return mapping
