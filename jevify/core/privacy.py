"""A file that is made from an input is no more readable than that input."""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

# The groups that a reader must be in. With none, anybody may read.
Readers = frozenset[int]

_NO_GROUP = -1  # of an input that only its owner may read

READERS: ContextVar[Readers] = ContextVar("readers", default=frozenset())


def as_private_as(inputs: Iterable[str | os.PathLike[str]]) -> AbstractContextManager[None]:
    """What is written inside is for those who may read all of these files and folders."""
    groups = set(READERS.get())
    for given in inputs:
        for path in _with_contents(os.fspath(given).removeprefix("file:")):
            # An object store has no such permissions, and a missing file is for its reader to name.
            with suppress(OSError, ValueError):
                groups |= _readers_of(Path(path).stat())
    return readable_by(frozenset(groups))


@contextmanager
def readable_by(readers: Readers) -> Iterator[None]:
    before = READERS.set(readers)
    try:
        yield
    finally:
        READERS.reset(before)


def restrict(path: Path) -> None:
    """Take from a file's permissions what the inputs do not give. A missing one is made, empty."""
    if not (readers := READERS.get()):
        return
    # Closed to others from the start: whoever has opened a file can go on reading it.
    with suppress(FileExistsError):
        path.touch(0o600 if _NO_GROUP in readers else 0o660, exist_ok=False)
    status = path.stat()
    withheld = stat.S_IRWXO if readers == {status.st_gid} else stat.S_IRWXO | stat.S_IRWXG
    if status.st_mode & withheld:
        path.chmod(stat.S_IMODE(status.st_mode) & ~withheld)


def _readers_of(status: os.stat_result) -> set[int]:
    mode = status.st_mode
    # A pipe's permissions say nothing about what flows through it.
    if not (stat.S_ISREG(mode) or stat.S_ISDIR(mode)):
        return set()
    if not mode & stat.S_IRGRP:
        return {_NO_GROUP}
    return set() if mode & stat.S_IROTH else {status.st_gid}


def _with_contents(path: str) -> Iterator[str]:
    """Hidden files and folders are no data."""
    yield path
    for folder, folders, files in os.walk(path):
        folders[:] = [name for name in folders if not name.startswith(".")]
        yield from (f"{folder}/{name}" for name in folders + files if not name.startswith("."))
