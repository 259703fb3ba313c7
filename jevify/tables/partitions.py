"""The columns that a partitioned table keeps in its folders' names, such as `lang=en`.

They are read as text, so that `007` stays as it was written. A file's own column wins.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any
from urllib.parse import unquote

from jevify.tables.source import TableRow, TableSource

Partitions = Mapping[str, str | None]

_NULL = "__HIVE_DEFAULT_PARTITION__"


def partitions_in(path: str) -> Partitions:
    """`path` is a file's, from the folder that was named."""
    pairs = (folder.partition("=") for folder in path.split("/")[:-1])
    return {
        unquote(name): None if value == _NULL else unquote(value)
        for name, equals, value in pairs
        if name and equals
    }


def with_partitions(source: TableSource, partitions: Partitions) -> TableSource:
    if not (new := {k: v for k, v in partitions.items() if k not in (source.columns or ())}):
        return source

    def extended(row: TableRow) -> TableRow:
        if not row.shown:
            return row
        values, shown = (own | {k: v for k, v in new.items() if k not in own} for own in row[1:])
        return TableRow(row.number, values, shown)

    def every_row() -> Iterator[TableRow]:
        return map(extended, (source.every_row or source.rows)())

    def top() -> list[Sequence[Any]]:
        lines = source.top()
        return lines and [*lines[:-1], [*lines[-1][: len(source.columns or ())], *new]]

    saved = source.saved
    if saved.schema:
        saved = replace(saved, schema=batch_with(saved.schema.empty_table(), new).schema)
    return replace(
        source,
        rows=lambda: map(extended, source.rows()),
        every_row=every_row,
        top=top,
        columns=None if source.columns is None else [*source.columns, *new],
        saved=saved,
    )


def batch_with(batch: Any, partitions: Partitions) -> Any:
    import pyarrow

    for name, value in partitions.items():
        if name not in batch.schema.names:
            batch = batch.append_column(name, pyarrow.array([value] * len(batch), pyarrow.string()))
    return batch
