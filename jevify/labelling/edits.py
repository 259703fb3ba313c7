"""An output that a person has changed since it was written is copied before it is replaced."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from jevify.core.display import counted
from jevify.core.files import Warn, reading, write_atomically
from jevify.labelling.store import Store

_IN_PLACE = "in place"  # No file has this digest: it may hold rows that its first input lacks.


@contextmanager
def keeping_edits(path: Path, store: Store, warn: Warn) -> Iterator[None]:
    """Around the writing of `path` from another table."""
    written = store.digest_of_output(path.name)
    if written and path.is_file() and _digest(path) != written:
        warn(
            f"{path} was changed since it was written, and that version is kept as "
            f"{_copied(path)}. To label rows that are added to it, name it with `in_place`."
        )
    yield
    store.note_output(path.name, _digest(path))


def keep_replaced_cells(path: Path, store: Store, cells: Iterator[str], warn: Warn) -> None:
    """Before `path` is written in place, which loses nothing but these."""
    store.note_output(path.name, _IN_PLACE)
    if first := next(cells, None):
        number = counted(1 + sum(1 for _ in cells), "filled cell")
        warn(
            f"This run replaces {number} in the answers' columns; the first is {first}. "
            f"The file as it was is kept as {_copied(path)}."
        )


def _copied(path: Path) -> Path:
    digest = _digest(path)
    copies = (path.with_suffix(f".edited-{number}{path.suffix}") for number in count(1))
    copy = next(one for one in copies if not one.exists() or _digest(one) == digest)
    with reading(path), path.open("rb") as file:
        write_atomically(copy, file)
    return copy


def _digest(path: Path) -> str:
    with reading(path), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
