"""Results to standard output, and everything else to standard error."""

import io
import json
import os
import shlex
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jevify.core.display import printable, printable_json
from jevify.core.errors import CrashError, InputError

if TYPE_CHECKING:
    from rich.console import Console

_WIDTH_OF_A_PIPE = 80
_QUIET_SECONDS = 15


class _Stdout(io.FileIO):
    """A reader that has left, as `head` does, must not change the exit code."""

    _has_failed = False

    def write(self, data: Any) -> int:
        try:
            return len(data) if self._has_failed else super().write(data)
        except OSError as error:
            self._has_failed = True
            if isinstance(error, BrokenPipeError):
                return len(data)
            raise InputError(f"Standard output cannot be written: {error.strerror}.") from None


def prepare_streams() -> None:
    # Python leaves a stream that was closed before it started as None.
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, Path(os.devnull).open(mode))  # noqa: SIM115 (for the whole process)
    err = sys.__stderr__
    if sys.stderr is err and err is not None and not err.isatty():
        # Unbuffered, so that no failed line is tried again as the process ends.
        raw = io.FileIO(err.fileno(), "w", closefd=False)
        sys.stderr = io.TextIOWrapper(raw, err.encoding, write_through=True)
    out = sys.__stdout__
    # A Windows console is no plain file, and has no pipe to break.
    if sys.stdout is out and out is not None and not out.isatty():
        buffer = io.BufferedWriter(_Stdout(out.fileno(), "w", closefd=False))
        sys.stdout = io.TextIOWrapper(buffer, out.encoding, line_buffering=True)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def say(message: str) -> None:
    # A closed log must not cost anybody their results.
    with suppress(OSError):
        print(printable(message), file=sys.stderr, flush=True)


def report_crash(error: BaseException) -> CrashError:
    """Left to Python it would exit with 1, which stands for a no, or for a gate that was missed."""
    import traceback

    crash = CrashError(error)
    say(f"{''.join(traceback.format_exception(error))}Error: {crash}")
    return crash


def warn(message: str) -> None:
    say(f"Warning: {message}")


def suggest(step: str) -> None:
    say(f"Next: {step}")


def command_line(*words: object, recipe: str | None = None) -> str:
    """A command that can be pasted, with the recipe if the user named one."""
    return shlex.join(["jevify", *map(str, words), *(("-r", recipe) if recipe else ())])


def emit_json(value: Any) -> None:
    emit_json_text(json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False))


def emit_json_text(text: str) -> None:
    # JSON is UTF-8 whatever the locale says.
    sys.stdout.buffer.write(printable_json(text).encode() + b"\n")
    sys.stdout.buffer.flush()


def console(*, stderr: bool = False) -> "Console":
    from rich.console import Console

    width = None if (sys.stderr if stderr else sys.stdout).isatty() else _WIDTH_OF_A_PIPE
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, width=width)


@contextmanager
def steps(*, each_in_a_log: bool) -> Iterator[Callable[[str], None]]:
    """Report the step under way: a spinner on a terminal, and in a log once it is slow."""
    quiet_until = time.monotonic() + (0 if each_in_a_log else _QUIET_SECONDS)
    if not sys.stderr.isatty():
        yield lambda step: say(step) if time.monotonic() >= quiet_until else None
        return
    with console(stderr=True).status("Starting") as status:
        yield status.update
