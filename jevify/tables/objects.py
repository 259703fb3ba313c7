"""Rows that a program holds: mappings, or a pandas, Polars or Arrow table through narwhals."""

import datetime
import decimal
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any
from uuid import UUID

from jevify.core.errors import InputError
from jevify.tables.source import NewColumn, TableRow, TableSource

# Stands where a file's name would, so that image paths start from the current folder.
_NAME = Path("<rows>")
_ROWS_AT_ONCE = 1024


def read_rows(rows: Sequence[Mapping[Any, Any]]) -> TableSource:
    def numbered() -> Iterator[TableRow]:
        for number, row in enumerate(rows, 1):
            yield TableRow(
                number, {str(name): value for name, value in row.items()}, plain_value(row)
            )

    return TableSource(_NAME, "Python rows", numbered, "row", skim=lambda: rows)


def frame_source(native: Any) -> TableSource:
    frame = _wrapped(native)
    if any(getattr(getattr(native, "index", None), "names", ())):
        # A named index is a column like any other, unless it also is one.
        is_kept = set(native.index.names) & set(frame.columns)
        frame = frame if is_kept else _wrapped(native.reset_index())
    names = list(map(str, frame.columns))

    def rows() -> Iterator[TableRow]:
        for number, cells in enumerate(frame.iter_rows(named=True, buffer_size=_ROWS_AT_ONCE), 1):
            values = dict(zip(names, map(_without_na, cells.values()), strict=True))
            yield TableRow(number, values, plain_value(values))

    return TableSource(Path("<frame>"), "data frame", rows, "row", names)


def with_columns(native: Any, added: Sequence[NewColumn]) -> Any:
    """A new table of the same kind."""
    if isinstance(native, list | tuple):
        return [
            {**row, **{column.name: column.value(place) for column in added}}
            for place, row in enumerate(native)
        ]
    import narwhals

    frame = _wrapped(native)
    types = {str: narwhals.String, float: narwhals.Float64, bool: narwhals.Boolean}
    series = []
    for name, kind, value, *_ in added:
        values = list(map(value, range(len(frame))))
        # NumPy's booleans have no missing value.
        dtype = None if kind is bool and None in values else types[kind]
        series.append(narwhals.new_series(name, values, dtype, backend=frame.implementation))
    return frame.with_columns(*series).to_native()


def _wrapped(native: Any) -> Any:
    import narwhals

    try:
        return narwhals.from_native(native, eager_only=True)
    except narwhals.exceptions.DuplicateError:
        raise InputError("The frame has two columns of one name. Rename one.") from None
    except TypeError:
        raise InputError(
            f"A table cannot be a {type(native).__name__}. Give paths, a list of mappings, or a "
            "pandas, Polars or Arrow table. Collect a lazy frame first."
        ) from None


def _without_na(value: Any) -> Any:
    return None if type(value).__name__ in ("NAType", "NaTType") else value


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
    if isinstance(
        value, datetime.date | datetime.time | datetime.timedelta | decimal.Decimal | UUID
    ):
        return str(value)
    return os.fspath(value) if isinstance(value, os.PathLike) else value
