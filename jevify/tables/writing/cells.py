"""Values of any type, for formats that have fewer types."""

import base64
import math
import re
from collections.abc import Iterator, Sequence
from typing import Any

from jevify.tables.cells import text_of
from jevify.tables.objects import plain_value
from jevify.tables.source import Fields, NewColumn
from jevify.tables.table import Table

_NOT_XML = re.compile(r"[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


def escaped(text: str) -> str:
    """As Excel writes the characters that XML cannot hold."""
    return _NOT_XML.sub(lambda found: f"_x{ord(found[0]):04X}_", text)


def all_columns(table: Table, added: Sequence[NewColumn]) -> list[str]:
    """A column that the table has is written again where it stands."""
    return list(dict.fromkeys([*table.columns, *(column.name for column in added)]))


def filled_rows(table: Table, added: Sequence[NewColumn]) -> Iterator[Fields]:
    for place, (_, row) in enumerate(table.rows()):
        yield row.values | {column.name: column.value(place) for column in added}


def as_json_value(value: Any) -> Any:
    """Bytes become base64, which the table reader takes for an image again."""
    value = value if type(value) is str else plain_value(value)
    if isinstance(value, dict):
        return {key: as_json_value(entry) for key, entry in value.items()}
    if isinstance(value, list):
        return list(map(as_json_value, value))
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    is_plain = isinstance(value, str | int | None) or (
        isinstance(value, float) and math.isfinite(value)
    )
    return value if is_plain else str(value)


def as_cell_text(value: Any) -> str:
    if value is None or type(value) in (str, int, float):  # nearly every cell
        return "" if value is None else str(value)
    return text_of(as_json_value(value))
