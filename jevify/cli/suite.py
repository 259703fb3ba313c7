from pathlib import Path
from typing import Annotated, Any

from typer import Argument

from jevify.cli import options
from jevify.cli.inputs import about_the_table, with_flags_of
from jevify.cli.output import emit_json_text, say, suggest, warn
from jevify.core.display import counted


@with_flags_of(about_the_table)
def suite(
    files: Annotated[list[Path], Argument(metavar="FILE...")],
    inputs: dict[str, Any],
    group: options.Group = None,
) -> None:
    """Preview the questions that eval would read from a file.

    \b
    jevify suite quiz.xlsx
    jevify suite tickets.csv --question "Which team should take this?"
    """
    from jevify.suites import load_suite
    from jevify.suites.column_usage import table_text

    loaded = load_suite(files, group=group, **inputs)
    skipped = f", and skipped {loaded.left_out:,}" if loaded.left_out else ""
    say(f"Read {counted(len(loaded.items), 'item')} from {', '.join(map(str, files))}{skipped}.")
    for warning in loaded.warnings:
        warn(warning)
    for item in loaded.items:
        emit_json_text(item.to_json())
    for layout in loaded.layouts:
        say(layout)
    say(table_text(loaded.columns))
    suggest("run the same with eval in place of suite, and add --out DIR.")
