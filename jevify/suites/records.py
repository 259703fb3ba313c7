"""What every file format is read into: records of named values."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from jevify.core.errors import InputError

MAX_ITEMS = 1_000_000

Fields = dict[str, Any]
Record = tuple[int, Fields]
"""The number of a line or row, and its values by column."""


@dataclass(frozen=True)
class Source:
    """An opened file. `records` starts again on each call, so that none need be held."""

    path: Path
    format: str
    records: Callable[[], Iterable[Record]]
    unit: str = "line"
    columns: Sequence[str] | None = None
    warnings: list[str] = field(default_factory=list)

    @property
    def folder(self) -> Path:
        """Where relative image paths start."""
        return self.path if self.format == "folder" else self.path.parent

    def where(self, number: int) -> str:
        return f"{self.path}, {self.unit} {number}"

    def find_columns(self) -> list[str]:
        if self.columns is not None:
            return list(self.columns)
        return list(dict.fromkeys(name for _, fields in self.records() for name in fields))


@contextmanager
def located(where: object) -> Iterator[None]:
    """Put a place in front of any InputError."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{where}: {error}") from None


@contextmanager
def reporting_damage(path: Path, kind: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # Arrow and the zip and XML readers raise many kinds.
        raise InputError(f"{path} is a damaged {kind} ({error}). Fetch or save it again.") from None


def quoted(text: str) -> str:
    """A value from a file, short and safe enough for a message."""
    return repr(text if len(text) <= 60 else text[:59] + "…")


def listed(texts: Sequence[str], most: int = 12) -> str:
    shown = ", ".join(quoted(text) for text in texts[:most])
    return shown + (f" and {len(texts) - most} more" if len(texts) > most else "")
