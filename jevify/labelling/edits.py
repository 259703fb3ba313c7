"""An output that a person has changed since it was written is copied before it is replaced."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from jevify.core.files import Warn, reading, write_atomically
from jevify.labelling.store import Store


@contextmanager
def keeping_edits(path: Path, store: Store, warn: Warn) -> Iterator[None]:
    """Around the writing of `path`."""
    written = store.digest_of_output(path.name)
    if written and path.is_file() and (edited := _digest(path)) != written:
        copies = (path.with_suffix(f".edited-{number}{path.suffix}") for number in count(1))
        copy = next(one for one in copies if not one.exists() or _digest(one) == edited)
        with reading(path), path.open("rb") as file:
            write_atomically(copy, file)
        warn(
            f"{path} was changed since it was written, and that version is kept as {copy}. "
            "Add and edit rows in the input: the output is written anew each time."
        )
    yield
    store.note_output(path.name, _digest(path))


def _digest(path: Path) -> str:
    with reading(path), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
