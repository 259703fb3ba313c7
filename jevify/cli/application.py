"""The commands, put together. Each has a file of its name, and is listed in `help.COMMANDS`."""

from functools import cache
from importlib import import_module
from typing import Annotated, Any

import typer

from jevify.cli.command import Command, traced
from jevify.cli.help import COMMANDS, Commands

NAMES = " ".join(COMMANDS.values()).split()

_IN_PYTHON = {"eval": "evaluate", "lm-eval": "lm_eval"}
_ASK_NO_SERVER = ("suite", "report", "compare", "explain", "fake")


@cache
def application(only: str | None = None) -> Any:
    """With `only`, it has that one command, which is quicker to build."""
    app = typer.Typer(
        name="jevify",
        no_args_is_help=True,
        cls=Commands,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    app.callback()(_root)
    for name in [only] if only else NAMES:
        own = _IN_PYTHON.get(name, name)
        function = getattr(import_module(f"jevify.cli.{own}"), own)
        app.command(name, cls=Command)(function if name in _ASK_NO_SERVER else traced(function))
    return typer.main.get_command(app)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"jevify {version('jevify')}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Ask a language model a question, and see how likely it finds each answer.

    First probe your server. That saves a recipe, jevify.yaml, which the other commands read.

    \b
    jevify probe http://127.0.0.1:8000
    jevify ask "Which city is the capital of France?" -o Rome -o Paris
    """
