from pathlib import Path
from typing import Annotated

from typer import Argument

from jevify.cli import options
from jevify.cli.output import emit_json_text, say


def suite(
    files: Annotated[list[Path], Argument(metavar="FILE...", show_default=False)],
    question: options.Question = None,
    option: options.Classes = None,
    template: options.Template = None,
    column: options.Columns = None,
    group: options.Group = None,
) -> None:
    """Print a file's items as they are understood, one JSON object a line. Needs no server.

    \b
    jevify suite quiz.xlsx
    jevify suite tickets.csv --question "Which team should take this?"
    """
    loaded = options.read_suite(files, question, template, column, option, group)
    for item in loaded.items:
        emit_json_text(item.to_json())
    for layout in loaded.layouts:
        say(layout)
