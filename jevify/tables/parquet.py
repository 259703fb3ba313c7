"""Parquet, as Hugging Face and pandas write it."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import accumulate
from pathlib import Path
from typing import Any

from jevify.core.display import listed
from jevify.core.errors import InputError, missing_extra
from jevify.core.files import MIB
from jevify.tables.arrow_values import python_values
from jevify.tables.content import Content
from jevify.tables.grid import distinct
from jevify.tables.objects import plain_value
from jevify.tables.source import MAX_ITEMS, SaveFormat, TableRow, TableSource, reporting_damage

MAX_UNPACKED_BYTES = 512 * MIB


def read_parquet(content: Content) -> TableSource:
    path = content.path
    with _opened(content) as file:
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
    return TableSource(path, "Parquet", rows, "row", distinct(schema.names, str(path)), saved, skim)


def arrow_rows(batches: Iterable[Any], schema: Any, rows_before: int = 0) -> Iterator[TableRow]:
    classes, names = _class_names(schema.metadata or {}), distinct(schema.names, "The table")
    rows = (row for one in batches for row in zip(*map(python_values, one.columns), strict=True))
    for number, cells in enumerate(rows, rows_before + 1):
        row = dict(zip(names, cells, strict=True))
        yield TableRow(number, row, {k: _value(v, classes.get(k)) for k, v in row.items()})


def read_batches(content: Content) -> Iterator[Any]:
    with _opened(content) as file:
        yield from file.iter_batches(batch_size=128, use_threads=False)


@contextmanager
def _opened(content: Content) -> Iterator[Any]:
    try:
        from pyarrow.parquet import ParquetFile
    except ImportError:
        raise missing_extra("tables", f"Reading {content.path}") from None
    with content.open() as stream, reporting_damage(content.path, "Parquet file"):

        def opened(unit: str) -> Any:
            return ParquetFile(
                stream, buffer_size=MIB, pre_buffer=False, coerce_int96_timestamp_unit=unit
            )

        file = opened("us")
        yield opened("ns") if _needs_nanoseconds(content.path, file, opened) else file


def _needs_nanoseconds(path: Path, file: Any, opened: Callable[[str], Any]) -> bool:
    """INT96, the time of Spark and Hive, has nanoseconds and any year. Arrow holds only one."""
    from pyarrow import compute

    int96 = {column.path for column in file.schema if column.physical_type == "INT96"}
    if not (columns := [name for name in file.schema_arrow.names if name in int96]):
        return False
    has_nanoseconds = is_far = False
    both = (one.iter_batches(columns=columns, use_threads=False) for one in (file, opened("ns")))
    for batches in zip(*both, strict=True):
        for pair in zip(*(batch.columns for batch in batches), strict=True):
            micro, nano = (column.cast("int64") for column in pair)
            has_nanoseconds |= not compute.multiply(micro, 1000).equals(nano)  # Both wrap alike.
            is_far |= (compute.max(compute.abs(micro)).as_py() or 0) * 1000 >= 2**63
    if has_nanoseconds and is_far:
        raise InputError(
            f"{path}: the INT96 times in {listed(columns)} have both nanoseconds and years outside "
            "1677 to 2262, so they cannot be read exactly. Save them as microseconds, or as text."
        )
    return has_nanoseconds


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
    return plain_value(value)
