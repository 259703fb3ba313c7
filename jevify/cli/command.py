"""What every command does alike: refuse flags that cancel out, and report a failure."""

import inspect
import sys
from collections.abc import Callable
from contextlib import nullcontext, suppress
from copy import copy
from functools import wraps
from inspect import Parameter
from pathlib import Path
from typing import Any, NoReturn

from typer import Exit
from typer.core import TyperCommand, TyperOption

from jevify.cli import options
from jevify.cli.help import write_flags
from jevify.cli.output import emit_json, report_crash, say
from jevify.cli.progress import Terminal
from jevify.core import tracing
from jevify.core.errors import InputError, JevifyError, describe
from jevify.core.progress import PROGRESS


class Command(TyperCommand):
    """A command with grouped help, whose failures are messages and exit codes."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        typed = ctx.meta["typed"] = list(args)
        try:
            return super().parse_args(ctx, args)
        except Exception as error:
            if "--json" in typed and hasattr(error, "format_message"):
                emit_json({"error": describe(InputError(error.format_message()))})
            raise

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        """Typer would add braces and dots of its own to each argument's name."""
        arguments = [one for one in self.params if one.param_type_name == "argument"]
        return ["[OPTIONS]", *(str(one.metavar) for one in arguments)]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        write_flags(self, ctx, formatter)

    def invoke(self, ctx: Any) -> Any:
        token = PROGRESS.set(Terminal)
        try:
            self._refuse_repeats(ctx)
            return super().invoke(ctx)
        except JevifyError as error:
            say(f"Error: {error}")
            _fail(error, as_json=bool(ctx.params.get("json")))
        except (Exit, SystemExit, KeyboardInterrupt):
            raise
        except BaseException as error:
            _fail(report_crash(error), as_json=bool(ctx.params.get("json")))
        finally:
            PROGRESS.reset(token)

    def _refuse_repeats(self, ctx: Any) -> None:
        """The parser keeps only a flag's last value, so it is run again to keep them all."""
        twin = copy(self)
        twin.params = list(map(copy, self.params))
        flags = [one for one in twin.params if isinstance(one, TyperOption)]
        single = [one for one in flags if not (one.multiple or one.is_flag)]
        for option in single:
            option.multiple = True
        given, _, _ = twin.make_parser(ctx).parse_args(list(ctx.meta["typed"]))
        for option in single:
            if len(set(given.get(option.name or "", ()))) > 1:
                raise InputError(
                    f"{option.opts[0]} takes one value, and is given several. Keep one, or run "
                    "the command once for each."
                )


def _fail(error: JevifyError, *, as_json: bool) -> NoReturn:
    if as_json:
        with suppress(InputError):
            emit_json({"error": describe(error)})
    sys.exit(error.exit_code)


def traced(command: Callable[..., None]) -> Callable[..., None]:
    """Give --trace to a command that talks to a server."""

    @wraps(command)
    def run(*, trace: Path | None, **given: Any) -> None:
        with nullcontext() if trace is None else tracing.trace(trace):
            command(**given)

    own = inspect.signature(command).parameters.values()
    added = Parameter("trace", Parameter.KEYWORD_ONLY, default=None, annotation=options.Trace)
    run.__signature__ = inspect.Signature([*own, added])  # type: ignore[attr-defined]
    run.__annotations__ = command.__annotations__ | {"trace": options.Trace}
    return run
