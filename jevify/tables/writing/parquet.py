"""Parquet. From Parquet the columns pass through untouched; else their types are worked out."""

import datetime
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice
from types import NoneType
from typing import Any, BinaryIO

from jevify.core.display import listed
from jevify.core.errors import InputError
from jevify.core.files import MIB, Warn
from jevify.core.flags import flag
from jevify.tables.content import Content
from jevify.tables.objects import plain_value
from jevify.tables.parquet import read_batches
from jevify.tables.source import Fields, NewColumn, SaveFormat
from jevify.tables.table import Table
from jevify.tables.writing.cells import as_cell_text

_ROWS_AT_ONCE = 1024
_BYTES_A_GROUP = 16 * MIB


def write_parquet(file: BinaryIO, table: Table, added: Sequence[NewColumn], warn: Warn) -> None:
    import pyarrow
    from pyarrow.parquet import ParquetWriter

    with fitting_arrow():
        schema, batches = _as_arrow(table, warn)
        shape = with_added(schema.empty_table(), added, range(0)).schema
        with ParquetWriter(file, shape) as writer:
            start = 0
            for group in _groups(batches):
                whole = pyarrow.Table.from_batches(group, schema)
                places = range(start, start := start + len(whole))
                writer.write_table(with_added(whole, added, places))
            table.check_unchanged(start)


@contextmanager
def fitting_arrow() -> Iterator[None]:
    """Arrow refuses half a character, and a whole number too large for a column of floats."""
    try:
        yield
    except ValueError as error:
        raise InputError(
            f"A value does not fit in Parquet: {error}. The answers are kept: choose an "
            f"{flag('out')} that ends in .jsonl, with the same {flag('store')}."
        ) from None


def with_added(table: Any, added: Sequence[NewColumn], places: range) -> Any:
    import pyarrow

    types = {str: pyarrow.string(), float: pyarrow.float64(), bool: pyarrow.bool_()}
    for name, kind, value, *_ in added:
        cells, at = (
            pyarrow.array(map(value, places), types[kind]),
            table.schema.get_field_index(name),
        )
        table = table.append_column(name, cells) if at < 0 else table.set_column(at, name, cells)
    return table


def shared_schema(formats: Sequence[SaveFormat]) -> Any:
    """That of Parquet files which agree. Else None, and the types must be found."""
    first = formats[0].schema
    return first if first and all(f.schema and f.schema.equals(first) for f in formats) else None


def joined_type(kinds: Iterable[Any]) -> Any:
    """One that holds them all, or None."""
    import pyarrow

    try:
        schemas = [pyarrow.schema({"": kind}) for kind in set(kinds)]
        return pyarrow.unify_schemas(schemas, promote_options="permissive").types[0]
    except (pyarrow.ArrowException, TypeError):
        return None


def schema_of(types: Mapping[str, Any], warn: Warn) -> Any:
    import pyarrow

    if mixed := [name for name, kind in types.items() if kind is None]:
        warn(f"These columns mix types, and are written as text: {listed(mixed)}.")
    return pyarrow.schema({name: kind or pyarrow.string() for name, kind in types.items()})


def as_batch(rows: list[Fields], schema: Any) -> Any:
    import pyarrow

    def column(name: str, kind: Any) -> list[Any]:
        cells = _cells(rows, name)
        return [c if c is None else as_cell_text(c) for c in cells] if kind == "string" else cells

    return pyarrow.RecordBatch.from_pydict({f.name: column(f.name, f.type) for f in schema}, schema)


def _groups(batches: Iterator[Any]) -> Iterator[list[Any]]:
    group, size = [], 0
    for batch in batches:
        group.append(batch)
        if (size := size + batch.nbytes) >= _BYTES_A_GROUP:
            yield group
            group, size = [], 0
    if group:
        yield group


def _as_arrow(table: Table, warn: Warn) -> tuple[Any, Iterator[Any]]:
    if schema := shared_schema([source.saved for source in table.sources]):
        table.check_unchanged()
        return schema, (batch for path in table.paths for batch in read_batches(Content(path)))
    schema = schema_of(infer_types(table), warn)
    return schema, (as_batch(chunk, schema) for chunk in _chunks(table))


def infer_types(table: Table) -> dict[str, Any]:
    """None for a column that no one type holds."""
    import pyarrow

    def widened(kind: Any, cells: list[Any]) -> Any:
        try:
            found = pyarrow.array(cells).type
            # Arrow would take a flag among numbers for 1, and cut the time off among dates.
            if len(own := set(map(type, cells)) - {NoneType}) > 1 and own & {bool, datetime.date}:
                return None
            return joined_type([kind, found])
        except (pyarrow.ArrowException, OverflowError, TypeError):
            return None

    types = dict.fromkeys(table.columns, pyarrow.null())
    too_long: set[str] = set()
    for chunk in _chunks(table):
        cells = (cell for row in chunk for cell in row.items())
        too_long |= {name for name, cell in cells if _is_too_long_for_a_float(cell)}
        types = {
            name: None if kind is None else widened(kind, _cells(chunk, name))
            for name, kind in types.items()
        }
    types |= {name: None for name in too_long if "double" in str(types[name])}
    # Parquet has no empty struct.
    return {name: None if "struct<>" in str(kind) else kind for name, kind in types.items()}


def _is_too_long_for_a_float(cell: Any) -> bool:
    if isinstance(cell, list | dict):
        return any(map(_is_too_long_for_a_float, cell.values() if isinstance(cell, dict) else cell))
    return isinstance(cell, int) and abs(cell) > 2**53


def _cells(chunk: list[Fields], name: str) -> list[Any]:
    """pandas writes NaN in a column of text for an empty cell."""
    cells = (row.get(name) for row in chunk)
    return [plain_value(cell) if isinstance(cell, float) else cell for cell in cells]


def _chunks(table: Table) -> Iterator[list[Fields]]:
    rows = (row.values for _, row in table.rows())
    while chunk := list(islice(rows, _ROWS_AT_ONCE)):
        yield chunk
