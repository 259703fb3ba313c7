"""Parquet, as Hugging Face and pandas write it."""

import json
from collections.abc import Iterable, Iterator
from itertools import accumulate
from pathlib import Path
from typing import Any

from jevify.core.errors import InputError, missing_extra
from jevify.core.files import MIB
from jevify.tables.content import Content
from jevify.tables.objects import plain_value
from jevify.tables.source import MAX_ITEMS, SaveFormat, TableRow, TableSource, reporting_damage

MAX_UNPACKED_BYTES = 512 * MIB


def read_parquet(content: Content) -> TableSource:
    path = content.path
    try:
        from pyarrow.parquet import ParquetFile
    except ImportError:
        raise missing_extra("tables", f"Reading {path}") from None
    with content.open() as stream, reporting_damage(path, "Parquet file"):
        file = ParquetFile(stream)
        metadata, schema = file.metadata, file.schema_arrow

    def rows() -> Iterator[TableRow]:
        with reporting_damage(path, "Parquet file"):
            yield from arrow_rows(read_batches(content), schema)

    def skim() -> range:
        groups = map(metadata.row_group, range(metadata.num_row_groups))
        _check_size(path, metadata.num_rows, sum(group.total_byte_size for group in groups))
        # A value stored once for many rows is larger than the file declares.
        for unpacked in accumulate(batch.nbytes for batch in read_batches(content)):
            _check_size(path, 0, unpacked)
        return range(metadata.num_rows)

    saved = SaveFormat(schema=schema, is_gzip=content.is_gzip)
    return TableSource(path, "Parquet", rows, "row", schema.names, saved, skim)


def arrow_rows(batches: Iterable[Any], schema: Any, rows_before: int = 0) -> Iterator[TableRow]:
    classes = _class_names(schema.metadata or {})
    for number, row in enumerate((r for one in batches for r in one.to_pylist()), rows_before + 1):
        yield TableRow(number, row, {k: _value(v, classes.get(k)) for k, v in row.items()})


def read_batches(content: Content) -> Iterator[Any]:
    from pyarrow.parquet import ParquetFile

    with content.open() as stream, reporting_damage(content.path, "Parquet file"):
        file = ParquetFile(stream, buffer_size=MIB, pre_buffer=False)
        yield from file.iter_batches(batch_size=128, use_threads=False)


def _check_size(path: Path, rows: int, unpacked: int) -> None:
    if rows > MAX_ITEMS or unpacked > MAX_UNPACKED_BYTES:
        raise InputError(
            f"{path} is over the limit of {MAX_ITEMS:,} rows or {MAX_UNPACKED_BYTES // MIB} MiB "
            "unpacked. Split it."
        )


def _class_names(metadata: dict[bytes, bytes]) -> dict[str, list[str]]:
    """Hugging Face stores a class as a number, and the names in the schema."""
    try:
        features = json.loads(metadata[b"huggingface"])["info"]["features"]
        return {
            column: list(feature["names"])
            for column, feature in features.items()
            if isinstance(feature, dict) and "names" in feature
        }
    except (KeyError, ValueError, TypeError, AttributeError):
        return {}


def _value(value: Any, classes: list[str] | None = None) -> Any:
    if classes and isinstance(value, int) and value < len(classes):
        return classes[value] if value >= 0 else None
    if isinstance(value, list):
        if value and isinstance(value[0], tuple):  # Arrow's maps come as pairs.
            return {str(key): _value(entry) for key, entry in value}
        return [_value(entry) for entry in value]
    return value if isinstance(value, dict) else plain_value(value)
