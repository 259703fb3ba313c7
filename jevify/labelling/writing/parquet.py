"""Parquet. From Parquet the columns pass through untouched; else their types are worked out."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, BinaryIO

from jevify.core.files import MIB, Warn
from jevify.labelling.answers import NewColumn
from jevify.labelling.table import Table
from jevify.labelling.writing.cells import as_cell_text
from jevify.suites.formats.content import Content
from jevify.suites.formats.objects import plain_value
from jevify.suites.formats.parquet import read_batches
from jevify.suites.records import Fields, listed

_ROWS_AT_ONCE = 1024
_BYTES_A_GROUP = 16 * MIB


def write_parquet(file: BinaryIO, table: Table, added: Sequence[NewColumn], warn: Warn) -> None:
    import pyarrow
    from pyarrow.parquet import ParquetWriter

    schema, batches = _as_arrow(table, warn)
    types = {str: pyarrow.string(), float: pyarrow.float64(), bool: pyarrow.bool_()}
    for column in added:
        schema = schema.append(pyarrow.field(column.name, types[column.kind]))
    with ParquetWriter(file, schema) as writer:
        start = 0
        for group in _groups(batches):
            whole = pyarrow.Table.from_batches(group)
            places = range(start, start := start + len(whole))
            new = [pyarrow.array(map(one.value, places), types[one.kind]) for one in added]
            writer.write_table(pyarrow.table([*whole.columns, *new], schema=schema))
        table.check_unchanged(start)


def _groups(batches: Iterator[Any]) -> Iterator[list[Any]]:
    group, size = [], 0
    for batch in batches:
        group.append(batch)
        if (size := size + batch.nbytes) >= _BYTES_A_GROUP:
            yield group
            group, size = [], 0
    yield from [group] * bool(group)


def _as_arrow(table: Table, warn: Warn) -> tuple[Any, Iterator[Any]]:
    import pyarrow

    schema = table.sources[0].saved.schema
    if schema and all(
        one.saved.schema and one.saved.schema.equals(schema) for one in table.sources
    ):
        table.check_unchanged()
        return schema, (batch for path in table.paths for batch in read_batches(Content(path)))
    types = infer_types(table)
    if mixed := [name for name, kind in types.items() if kind is None]:
        warn(f"these columns mix types, and were written as text: {listed(mixed)}.")
    schema = pyarrow.schema(
        {name: pyarrow.string() if kind is None else kind for name, kind in types.items()}
    )

    def values(chunk: list[Fields], name: str) -> list[Any]:
        cells = cells_of(chunk, name)
        return cells if name not in mixed else [c if c is None else as_cell_text(c) for c in cells]

    columns = ({name: values(chunk, name) for name in types} for chunk in _chunks(table))
    return schema, (pyarrow.RecordBatch.from_pydict(one, schema) for one in columns)


def infer_types(table: Table) -> dict[str, Any]:
    """None for a column that no one type holds."""
    import pyarrow

    def widened(kind: Any, cells: list[Any]) -> Any:
        try:
            found = pyarrow.array(cells).type
            # Arrow would take a flag among numbers for 1.
            if len({type(cell) is bool for cell in cells if cell is not None}) > 1:
                return None
            both = [pyarrow.schema({"": one}) for one in (kind, found)]
            return pyarrow.unify_schemas(both, promote_options="permissive").types[0]
        except (pyarrow.ArrowException, OverflowError, TypeError):
            return None

    types = dict.fromkeys(table.columns, pyarrow.null())
    for chunk in _chunks(table):
        types = {
            name: None if kind is None else widened(kind, cells_of(chunk, name))
            for name, kind in types.items()
        }
    # Parquet has no empty struct.
    return {name: None if "struct<>" in str(kind) else kind for name, kind in types.items()}


def cells_of(chunk: list[Fields], name: str) -> list[Any]:
    """pandas writes NaN in a column of text for an empty cell."""
    cells = (row.get(name) for row in chunk)
    return [plain_value(cell) if isinstance(cell, float) else cell for cell in cells]


def _chunks(table: Table) -> Iterator[list[Fields]]:
    rows = (row.values for _, row in table.rows())
    while chunk := list(islice(rows, _ROWS_AT_ONCE)):
        yield chunk
