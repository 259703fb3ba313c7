"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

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
SameModel = Annotated[
    bool,
    Option("--same-model", help="Reuse an earlier probe's answers where noise hides the weights."),
]
Json = Annotated[bool, Option("--json", help="Print one JSON value and nothing else.")]
Trace = Annotated[
    Path | None, Option(metavar="FILE", help="Add each request and its reply to this file.")
]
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
Encoding = Annotated[
    str | None, Option(metavar="NAME", help="The encoding of the input files, such as cp1250.")
]
Prompt = Annotated[
    str | None, Option(metavar="FILE", help="A prompt file, or a shipped one's name.")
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
DryRun = Annotated[
    bool, Option("--dry-run", help="Show the first prompts and the cost; ask nothing.")
]
Trial = Annotated[
    int | None,
    Option(min=1, metavar="N", help="Ask N random rows, and project the whole job's cost."),
]


def by_name(flag: str, pairs: list[str] | None) -> dict[str, str]:
    mapping: dict[str, str] = {}
    for pair in pairs or ():
        name, has_value, value = pair.partition("=")
        if not has_value:
            form = "FIELD=COLUMN, such as answer=label" if flag == "--column" else "NAME=TEXT"
            raise InputError(f"{flag} takes {form}, not {pair!r}.")
        if mapping.setdefault(name, value) != value:
            raise InputError(f"{flag} gives {name} two values. Keep one.")
    return mapping
