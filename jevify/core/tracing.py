"""The trace: one line of JSON for each request, with why it was sent and what came back."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from io import FileIO
from pathlib import Path
from typing import Any

from jevify.core.display import printable_json
from jevify.core.errors import InputError, UnwritableError
from jevify.core.files import os_reason
from jevify.core.flags import flag

VERSION = 1

_FIRST_BYTES = b'{"trace": '

WHY: ContextVar[str] = ContextVar("why", default="question")
# For the whole process, since a client may be older than the trace, and work on another thread.
_files: list[FileIO] = []


@contextmanager
def trace(file: str | os.PathLike[str]) -> Iterator[None]:
    """Add a line to `file` for each request that this process sends inside the `with` block."""
    try:
        _require_a_trace(Path(file))
        # Only its owner may read it, since it holds every text that is asked about.
        opened = FileIO(file, "a", opener=lambda path, flags: os.open(path, flags, 0o600))
    except OSError as error:
        raise _unwritable(file, error) from None
    with opened:
        _files.append(opened)
        try:
            yield
        finally:
            _files.remove(opened)


@contextmanager
def because(reason: str) -> Iterator[None]:
    """Say why the requests inside are sent."""
    before = WHY.set(reason)
    try:
        yield
    finally:
        WHY.reset(before)


@contextmanager
def in_steps(job: str, progress: Callable[[str], None]) -> Iterator[Callable[[str], None]]:
    """A `progress` whose latest step is also why a request is sent."""

    def begin(step: str) -> None:
        WHY.set(f"{job}: {step[:1].lower()}{step[1:]}")
        progress(step)

    with because(job):
        yield begin


def is_tracing() -> bool:
    return bool(_files)


def write_line(fields: dict[str, Any]) -> None:
    fields = {"trace": VERSION, "why": WHY.get(), **fields}
    line = json.dumps(fields, ensure_ascii=False, default=str)
    for file in _files:
        try:
            # In one write, so that processes which share a file do not mix their lines.
            file.write(printable_json(line).encode() + b"\n")
        except OSError as error:
            raise _unwritable(file.name, error) from None


def _require_a_trace(path: Path) -> None:
    if path.is_file():
        with path.open("rb") as file:
            if file.read(len(_FIRST_BYTES)) not in (b"", _FIRST_BYTES):
                raise InputError(
                    f"{path} exists and is not a trace. Give {flag('trace')} another file."
                )


def _unwritable(file: object, error: OSError) -> UnwritableError:
    return UnwritableError(
        f"The trace {file} cannot be written: {os_reason(error)}. Give another file."
    )
