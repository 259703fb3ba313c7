"""An output that a person has changed since it was written is copied before it is replaced."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from jevify.core.display import counted
from jevify.core.files import Warn, reading, write_atomically
from jevify.labelling.store import Store


@contextmanager
def keeping_edits(path: Path, store: Store, replaced: int | None, warn: Warn) -> Iterator[None]:
    """Around the writing of `path`. In place, nothing of it is lost but `replaced` answers."""
    written = store.digest_of_output(path.name)
    if replaced:
        warn(
            f"{counted(replaced, 'answer')} in {path} would now be another. They are replaced, "
            f"and the file as it was is kept as {_copied(path)}."
        )
    elif replaced is None and written and path.is_file() and _digest(path) != written:
        warn(
            f"{path} was changed since it was written, and that version is kept as "
            f"{_copied(path)}. To label rows that are added to it, name it with `in_place`."
        )
    yield
    store.note_output(path.name, _digest(path))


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
