"""Results to standard output, and everything else to standard error."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from jevify.display import printable, printable_json

if TYPE_CHECKING:
    from rich.console import Console


def say(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


def warn(message: str) -> None:
    say(f"Warning: {message}")


def emit_json(value: Any) -> None:
    emit_json_text(json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False))


def emit_json_text(text: str) -> None:
    # JSON is UTF-8 whatever the locale says.
    sys.stdout.buffer.write(printable_json(text).encode() + b"\n")


def console(*, stderr: bool = False) -> "Console":
    from rich.console import Console

    width = None if (sys.stderr if stderr else sys.stdout).isatty() else 120
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, width=width)


@contextmanager
def steps() -> Iterator[Callable[[str], None]]:
    """Report the step under way: a spinner on a terminal, and a line each elsewhere."""
    if not sys.stderr.isatty():
        yield say
        return
    with console(stderr=True).status("Starting") as status:
        yield status.update
