"""Layouts that give the right option a column of its own, such as `chosen` beside `rejected`."""

import re
from collections.abc import Iterable
from typing import Any

from jevify.core import keys
from jevify.core.display import quoted
from jevify.core.errors import InputError
from jevify.suites.answers import folded
from jevify.suites.layouts.options import read_option_columns
from jevify.suites.parsed_rows import ParsedRow
from jevify.tables.names import plain
from jevify.tables.source import Fields

# The right option's column, and a pattern for those of the wrong ones.
_LAYOUTS = {"correctanswer": r"(incorrectanswer|wronganswer|distractor)\d*", "chosen": "rejected"}


def right_and_wrong_columns(columns: Iterable[str]) -> list[str]:
    """The right option's column first. Empty where the table has no such layout."""
    names = {plain(column): column for column in columns}
    for right, pattern in _LAYOUTS.items():
        wrong = [names[name] for name in sorted(names) if re.fullmatch(pattern, name)]
        if right in names and wrong:
            return [names[right], *wrong]
    return []


def shuffle_options(row: ParsedRow, fields: Fields, columns: Iterable[str]) -> None:
    """The order depends on the row's content alone, so no sorting or sharding changes it."""
    cells = {column: fields.get(column) for column in columns}
    if not row.options[0].name.strip():
        raise InputError(f"{quoted(next(iter(cells)))} is empty. Fill it in, or delete the row.")
    for column, cell in cells.items():
        if isinstance(cell, list) and cell and all(isinstance(one, str) for one in cell):
            raise InputError(f"{quoted(column)} holds a list. Give each option its own column.")
    contents = list(map(_content, cells.values(), (option.name for option in row.options)))
    order = keys.shuffled_order(
        len(row.options), *map(folded, (row.instructions, row.state, *contents))
    )
    shuffled = [list(cells)[at] for at in order]
    read_option_columns(row, fields, dict.fromkeys(shuffled, ""), keep_empty=True)
    row.gold, row.option_columns = order.index(0), order


def _content(cell: Any, name: str) -> str:
    """Embedded pictures have the same names in every row."""
    data = cell.get("bytes") if isinstance(cell, dict) else None
    return keys.of_picture(data) if isinstance(data, bytes) else name
