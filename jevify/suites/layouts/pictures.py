"""Which columns hold pictures, and the pictures of a record. None is opened."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from jevify.core.content import Picture
from jevify.core.documents import as_text
from jevify.core.picture_values import as_picture, is_embedded, is_picture, looks_like_a_path
from jevify.tables.cells import unpacked
from jevify.tables.source import Fields

_LONGEST_INDEX = 64


def entries_of(value: Any) -> list[Any]:
    """A cell holds one picture, or a list of them."""
    entries = unpacked(value)
    return [one for one in (entries if isinstance(entries, list) else [entries]) if one or one == 0]


def holds_pictures(value: Any, folders: Sequence[Path]) -> bool:
    return is_picture(value, folders) or any(is_picture(one, folders) for one in entries_of(value))


def embeds_pictures(value: Any) -> bool:
    return any(map(is_embedded, entries_of(value)))


def read_images(value: Any, folders: Sequence[Path]) -> tuple[Picture, ...]:
    return tuple(as_picture(entry, folders) for entry in entries_of(value))


def may_share_images(first: Any) -> bool:
    """From a column's first value, which spares other tables the passes of `shared_images`."""
    return isinstance(first, str | int) and not looks_like_a_path(first)


def shared_images(
    records: Callable[[], Iterable[Fields]], index: str, column: str
) -> dict[str, Any]:
    """VLMEvalKit stores a picture once. Other rows, earlier or later, give that row's index."""
    cells = (fields.get(column) for fields in records())
    named = {as_text(cell) for cell in cells if _may_be_an_index(cell)}
    if not named:
        return {}
    return {
        own: fields[column]
        for fields in records()
        if (own := as_text(fields.get(index))) in named and embeds_pictures(fields.get(column))
    }


def _may_be_an_index(cell: Any) -> bool:
    return isinstance(cell, int) or (isinstance(cell, str) and 0 < len(cell) <= _LONGEST_INDEX)
