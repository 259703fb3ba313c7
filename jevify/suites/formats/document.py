"""Finding the items in a JSON or YAML document."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from jevify.core.errors import InputError
from jevify.suites.names import OPTIONS, is_known, plain
from jevify.suites.records import Fields, Record, listed

_LIST_NAMES = ("items", "examples", "questions", "data", "rows", "records")


def list_key(path: Path, document: Fields) -> str | None:
    """The key of the list of items, in a document that wraps one."""
    if any(plain(key) in OPTIONS for key in document):
        return None
    keys = [
        key
        for key, value in document.items()
        if isinstance(value, list) and value and isinstance(value[0], dict) and not is_known(key)
    ]
    keys = [key for key in keys if plain(key) in _LIST_NAMES] or keys
    if len(keys) > 1:
        raise InputError(f"{path} holds several lists: {listed(keys)}. Save one as its own file.")
    return keys[0] if keys else None


def is_keyed_by_id(document: Fields) -> bool:
    return all(
        isinstance(value, dict) and not is_known(key) and any(map(is_known, value))
        for key, value in document.items()
    )


def entries_of(document: Any, key: str | None) -> list[Any]:
    """The would-be items of a document, given its `list_key`."""
    if key is not None:
        # BIG-bench states a task's instructions once, above its examples.
        shared = {"state": prefix} if (prefix := document.get("task_prefix")) else {}
        return [shared | entry if isinstance(entry, dict) else entry for entry in document[key]]
    if isinstance(document, dict):
        if is_keyed_by_id(document):
            return [{"id": name} | entry for name, entry in document.items()]
        return [document]
    return document if isinstance(document, list) else [document]


def as_records(path: Path, entries: Iterable[tuple[int, Any]]) -> Iterator[Record]:
    for line, entry in entries:
        if isinstance(entry, str):
            yield line, {"text": entry}
        elif isinstance(entry, dict):
            yield line, entry
        else:
            raise InputError(
                f"{path}, line {line}: this is not an item. Write each as an object, such as "
                '{"question": "...", "options": ["...", "..."], "gold": 0}.'
            )
