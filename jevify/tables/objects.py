"""Rows that a program holds: mappings, or a data frame."""

import datetime
import decimal
import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from jevify.core.errors import InputError
from jevify.tables.source import TableRow, TableSource, quoted

# Stands where a file's name would, so that image paths start from the current folder.
_NAME = Path("<rows>")


def read_rows(rows: Sequence[Mapping[Any, Any]]) -> TableSource:
    def numbered() -> Iterator[TableRow]:
        for number, row in enumerate(rows, 1):
            yield TableRow(
                number, {str(name): value for name, value in row.items()}, plain_value(row)
            )

    return TableSource(_NAME, "Python rows", numbered, "row", skim=lambda: rows)


def frame_rows(frame: Any) -> Any:
    """The rows of a pandas or Polars frame. A named index is a column like any other."""
    if hasattr(frame, "to_dicts"):
        return frame.to_dicts()
    if any(getattr(getattr(frame, "index", None), "names", ())):
        frame = frame.reset_index(allow_duplicates=True)
    for name, count in Counter(map(str, frame.columns)).items():
        if count > 1:
            raise InputError(f"The frame has {count} columns named {quoted(name)}. Keep one.")
    return frame.to_dict("records")


def plain_value(value: Any) -> Any:
    """A value as JSON would hold it, except that bytes stay. NaN and NaT are empty cells."""
    if hasattr(value, "tolist"):  # NumPy's arrays and numbers
        value = value.tolist()
    if isinstance(value, float | datetime.date | decimal.Decimal) and value != value:
        return None
    if isinstance(value, Mapping):
        return {str(key): plain_value(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [plain_value(entry) for entry in value]
    if isinstance(value, datetime.date | datetime.time | decimal.Decimal):
        return str(value)
    return os.fspath(value) if isinstance(value, os.PathLike) else value
