"""The command line: one thin file a command. Each imports its work only when it runs."""

import gc
import sys
import warnings
from functools import cache
from typing import Annotated, Any

import typer

from jevify.cli import (
    ask,
    audit,
    compare,
    evaluate,
    fake,
    label,
    likelihood,
    lm_eval,
    probe,
    report,
    serve,
    status,
    suite,
    tune,
)
from jevify.cli.command import Command, traced
from jevify.cli.help import Commands
from jevify.cli.output import prepare_streams, say
from jevify.core.errors import JevifyError
from jevify.core.flags import on_command_line

app = typer.Typer(
    name="jevify",
    no_args_is_help=True,
    cls=Commands,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
app.command(cls=Command)(traced(probe.probe))
app.command(cls=Command)(traced(ask.ask))
app.command(cls=Command)(traced(status.status))
app.command(cls=Command)(traced(label.label))
app.command(cls=Command)(suite.suite)
app.command("eval", cls=Command)(traced(evaluate.evaluate))
app.command(cls=Command)(report.report)
app.command(cls=Command)(compare.compare)
app.command(cls=Command)(traced(tune.tune))
app.command(cls=Command)(traced(audit.audit))
app.command(cls=Command)(traced(likelihood.likelihood))
app.command("lm-eval", cls=Command)(traced(lm_eval.lm_eval))
app.command(cls=Command)(traced(serve.serve))
app.command(cls=Command)(fake.fake)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"jevify {version('jevify')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Get a language model's probability for each answer, checked, from any server.

    \b
    jevify probe http://127.0.0.1:8000
    jevify ask "Which city is the capital of France?" -o Rome -o Paris
    """


@cache
def _command() -> Any:
    return typer.main.get_command(app)


def main(arguments: list[str] | None = None) -> None:
    prepare_streams()
    # Imports and suites make many objects and no garbage, so collect less often.
    gc.set_threshold(20_000)
    # Pillow warns of oversized and odd files, which end in our own error or do no harm.
    warnings.filterwarnings("ignore", module="PIL")
    try:
        with on_command_line():
            _command()(arguments, prog_name="jevify")
    except JevifyError as error:
        say(f"Error: {error}")
        sys.exit(error.exit_code)
    except KeyboardInterrupt:
        sys.exit(130)
