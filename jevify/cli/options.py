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
        help="The recipe, or a built-in one's name. Default: $JEVIFY_RECIPE, then jevify.yaml.",
    ),
]
Url = Annotated[
    str | None,
    Option(
        "--url",
        metavar="URL",
        help="Reach the recipe's model at this address. Default: $JEVIFY_URL.",
    ),
]
SameModel = Annotated[
    bool,
    Option(
        "--same-model",
        help="Trust that earlier answers came from this model, if jevify cannot tell.",
    ),
]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Trace = Annotated[Path | None, Option(metavar="FILE", help="Log requests and replies to FILE.")]
NoTuning = Annotated[bool, Option("--no-tuning", help="Ignore what jevify tune saved.")]
Rotations = Annotated[
    int | None,
    Option(min=1, metavar="N", help="Ask with the options in up to N orders, and average."),
]
Pack = Annotated[
    bool,
    Option("--pack", help="Ask all questions about a text together. Later ones see earlier ones."),
]
Concurrency = Annotated[
    int | None,
    Option(
        min=1, max=1024, metavar="N", help="Send up to N requests at once. Default: the recipe's."
    ),
]
Ray = Annotated[
    str | None,
    Option(metavar="ADDRESS", help="Run on Ray: local, auto, or a cluster's HOST:PORT."),
]
Actors = Annotated[
    int | None,
    Option(min=1, metavar="N", help="Number of Ray workers. Default: one per server, at least 2."),
]
Encoding = Annotated[
    str | None, Option(metavar="NAME", help="The input's encoding, such as cp1250.")
]
Prompt = Annotated[
    str | None, Option(metavar="FILE", help="Your own prompt, or a built-in one such as relevance.")
]
Values = Annotated[
    list[str] | None,
    Option("--set", metavar="NAME=TEXT", help="Fill {NAME} in the prompt. Repeatable."),
]
Group = Annotated[
    str | None,
    Option(metavar="COLUMN", help="Report accuracy or ranking for each value of COLUMN."),
]
Questions = Annotated[
    Path | None, Option(metavar="FILE", help="Several questions, in YAML or JSON.")
]
Levels = Annotated[
    list[str] | None,
    Option(metavar="TEXT", help="A level of a rating scale. Repeat, lowest first."),
]
Options = Annotated[
    list[str] | None,
    Option("--option", "-o", metavar="TEXT", help="A possible answer. Repeat for each."),
]
Host = Annotated[str, Option(metavar="ADDRESS", help="The address to listen on.")]
Port = Annotated[int, Option(min=0, max=65535, metavar="N", help="The port. 0 picks a free one.")]
RequiredKey = Annotated[
    str | None,
    Option(metavar="VAR", help="Require the API key held in this environment variable."),
]
DryRun = Annotated[
    bool, Option("--dry-run", help="Only show the first prompts and count the requests.")
]
Trial = Annotated[
    int | None,
    Option(min=1, metavar="N", help="Ask N random rows, and estimate the whole job's cost."),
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
