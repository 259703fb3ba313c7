"""What every command does alike: warn of flags that cancel out, and report a failure."""

import sys
from collections import Counter
from contextlib import suppress
from typing import Any

from typer.core import TyperCommand

import jevify
from jevify.cli.help import write_flags
from jevify.cli.output import emit_json, say, warn
from jevify.cli.progress import Terminal
from jevify.core.errors import InputError, JevifyError
from jevify.core.flags import on_command_line
from jevify.core.progress import PROGRESS


class Command(TyperCommand):
    """A command with grouped help, whose failures are messages and exit codes."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        typed = ctx.meta["typed"] = list(args)
        try:
            rest = super().parse_args(ctx, args)
        except Exception as error:
            if "--json" in typed and hasattr(error, "format_message"):
                emit_json({"error": describe(InputError(error.format_message()))})
            raise
        _, _, given = self.make_parser(ctx).parse_args(list(typed))
        for option, count in Counter(given).items():
            if count > 1 and not (
                ctx.resilient_parsing or option.multiple or getattr(option, "is_flag", False)
            ):
                warn(f"{option.opts[0]} is given {count} times, and only the last is used.")
        return rest

    def format_options(self, ctx: Any, formatter: Any) -> None:
        write_flags(self, ctx, formatter)

    def invoke(self, ctx: Any) -> Any:
        token = PROGRESS.set(Terminal)
        try:
            with on_command_line():
                return super().invoke(ctx)
        except JevifyError as error:
            say(f"Error: {error}")
            if ctx.params.get("json"):
                with suppress(InputError):
                    emit_json({"error": describe(error)})
            sys.exit(error.exit_code)
        finally:
            PROGRESS.reset(token)


def describe(error: JevifyError) -> dict[str, Any]:
    """An error as JSON. Its type is the nearest public class, so that scripts can rely on it."""
    kind = next(kind for kind in type(error).__mro__ if kind.__name__ in jevify.__all__)
    return {"type": kind.__name__, "message": str(error), "exit_code": error.exit_code}
