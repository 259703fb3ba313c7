"""Parquet, as Hugging Face and pandas write it."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jevify.core.errors import InputError, missing_extra
from jevify.core.files import MIB
from jevify.suites.formats.objects import plain_value
from jevify.suites.records import MAX_ITEMS, Record, Source, reporting_damage
from jevify.suites.settings import Settings

MAX_UNPACKED_BYTES = 512 * MIB


def read_parquet(path: Path, data: bytes, settings: Settings) -> Source:
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError:
        raise missing_extra("tables", f"Reading {path}") from None
    with reporting_damage(path, "Parquet file"):
        file = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(data))
        groups = [file.metadata.row_group(n) for n in range(file.metadata.num_row_groups)]
        _check_size(path, file.metadata.num_rows, sum(group.total_byte_size for group in groups))
        schema = file.schema_arrow
    classes = _class_names(schema.metadata or {})

    def records() -> Iterator[Record]:
        number = unpacked = 0
        with reporting_damage(path, "Parquet file"):
            for batch in file.iter_batches(batch_size=128, use_threads=False):
                # A value stored once for many rows is larger than the file declares.
                unpacked += batch.nbytes
                _check_size(path, number, unpacked)
                for row in batch.to_pylist():
                    number += 1
                    yield number, {k: _value(v, classes.get(k)) for k, v in row.items()}

    return Source(path, "Parquet", records, "row", schema.names)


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
