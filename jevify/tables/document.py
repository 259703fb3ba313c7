"""Finding the items in a JSON or YAML document."""

from collections.abc import Iterable, Iterator
from typing import Any

from jevify.core.display import listed
from jevify.core.errors import InputError
from jevify.core.flags import flag
from jevify.tables.names import OPTIONS, STATE, is_known, plain
from jevify.tables.source import Fields, NoSuchSheetError, TableRow, TableSource, sheet_named

_LIST_NAMES = ("items", "examples", "questions", "data", "rows", "records")


def list_keys(source: TableSource, document: Any) -> list[str]:
    """The keys of the lists to read, in a document that wraps its items. Each list is a sheet."""
    wanted, keys = source.saved.sheet, _lists(document)
    if wanted is not None and not keys:
        raise NoSuchSheetError(
            f"{source.path} has no lists to choose from. Leave out {flag('sheet')}."
        )
    if wanted is not None:
        chosen = [sheet_named(source.path, wanted, keys)]
    elif "test" in keys and _is_pair(document["test"][0]):
        chosen = ["test"]
    else:
        chosen = [key for key in keys if plain(key) in _LIST_NAMES] or keys
    if len(chosen) > 1:
        raise InputError(
            f"{source.path} holds several lists: {listed(chosen)}. Choose one with {flag('sheet')}."
        )
    if not chosen:
        return []
    # CLINC keeps each split's out-of-scope requests apart.
    chosen += [key for key in keys if key == f"oos_{chosen[0]}"]
    read = [*chosen, *_shared_keys(document)]
    if rest := [k for k, v in document.items() if k not in read and v and not isinstance(v, int)]:
        advice = f"Choose another list with {flag('sheet')}." if set(rest) & set(keys) else ""
        source.omit(f"only {listed(read)} was read, not {listed(rest)}.", advice)
    return chosen


def _lists(document: Any) -> list[str]:
    if not isinstance(document, dict) or any(plain(key) in OPTIONS for key in document):
        return []
    return [
        key
        for key, value in document.items()
        if isinstance(value, list) and value and not is_known(key)
        if isinstance(value[0], dict) or (_is_pair(value[0]) and not any(map(is_known, document)))
    ]


def _is_pair(entry: Any) -> bool:
    return isinstance(entry, list) and len(entry) == 2 and isinstance(entry[0], str)


def _shared_keys(document: Fields) -> dict[str, str]:
    """What a document states once for all its items, each with the column that it becomes."""
    return {
        key: "state" if key == "task_prefix" else key  # BIG-bench's instructions
        for key, value in document.items()
        if value and (key == "task_prefix" or plain(key) in STATE)
    }


def is_keyed_by_id(document: Fields) -> bool:
    return all(
        isinstance(value, dict) and not is_known(key) and any(map(is_known, value))
        for key, value in document.items()
    )


def entries_of(document: Any, keys: list[str]) -> list[Any]:
    """The would-be items of a document, given its `list_keys`."""
    if keys:
        shared = {column: document[key] for key, column in _shared_keys(document).items()}
        entries = (entry for key in keys for entry in document[key])
        return [shared | entry if isinstance(entry, dict) else entry for entry in entries]
    if isinstance(document, dict):
        if is_keyed_by_id(document):
            return [{"id": name} | entry for name, entry in document.items()]
        return [document]
    return document if isinstance(document, list) else [document]


def as_rows(source: TableSource, entries: Iterable[tuple[int, Any]]) -> Iterator[TableRow]:
    for line, entry in entries:
        if isinstance(entry, str):
            entry = {"text": entry}
        elif _is_pair(entry):
            entry = {"text": entry[0], "intent": entry[1]}
        elif not isinstance(entry, dict):
            raise InputError(
                f"{source.where(line)}: this is not an item. Write each as an object, such as "
                '{"question": "...", "options": ["...", "..."], "gold": 0}.'
            )
        yield TableRow(line, entry, entry)
