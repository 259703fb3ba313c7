"""A file's columns, looked up as loosely as people name them."""

from collections.abc import Mapping, Sequence
from typing import Any

from jevify.core.display import listed
from jevify.core.errors import InputError
from jevify.suites.settings import column_flag
from jevify.tables.cells import text_of
from jevify.tables.names import plain
from jevify.tables.source import Fields


class Columns:
    """A table's columns, each of which can be taken for one field."""

    def __init__(self, names: Sequence[str], mapping: Mapping[str, str]) -> None:
        self.names = names
        self._mapping = mapping
        self._by_plain_name: dict[str, list[str]] = {}
        for name in names:
            self._by_plain_name.setdefault(plain(name), []).append(name)
        self._taken = {name for field in mapping if field != "group" for name in self.mapped(field)}

    def find(self, name: str) -> str | None:
        if name in self.names:
            return name
        matches = self._by_plain_name.get(plain(name), [])
        return matches[0] if len(matches) == 1 else None

    def find_nested(self, name: str) -> str | None:
        outer, dot, inner = name.partition(".")
        column = self.find(outer) if dot else None
        return self.find(name) or (column and f"{column}.{inner}")

    def mapped(self, field: str) -> list[str]:
        """The columns that the user gave for a field: `a`, `a,b`, the nested `a.b`, or none."""
        if not (given := self._mapping.get(field)):
            return []
        if column := self.find(given):
            return [column]
        return [self._require(name.strip(), field) for name in given.split(",")]

    def take(self, field: str, usual_names: Sequence[str]) -> list[str]:
        """A field's columns: the user's, else the first of its usual names that is free."""
        if field in self._mapping:
            return self.mapped(field)
        for name in usual_names:
            matches = [n for n in self._by_plain_name.get(name, []) if n not in self._taken]
            if len(matches) > 1:
                raise InputError(
                    f"the columns {listed(matches)} could each be the {field}. "
                    f"Spell them alike, or choose with {column_flag(field)}."
                )
            if matches:
                self._taken.update(matches)
                return matches
        return []

    def take_one(self, field: str, usual_names: Sequence[str]) -> str | None:
        columns = self.take(field, usual_names)
        if len(columns) > 1:
            raise InputError(f"the {field} takes one column, not {listed(columns)}. Name one.")
        return columns[0] if columns else None

    def reserve(self, names: Sequence[str]) -> None:
        self._taken.update(names)

    def free(self) -> list[str]:
        return [name for name in self.names if name not in self._taken]

    def _require(self, name: str, field: str) -> str:
        if column := self.find_nested(name):
            return column
        raise InputError(
            f"{column_flag(field, name)} names no column. Choose from {listed(self.names)}."
        )


def is_filled(value: Any) -> bool:
    return bool(value.strip()) if isinstance(value, str) else value not in (None, [], {})


def value_at(fields: Fields, column: str | None) -> Any:
    """A column's value in a record; `a.b` reaches into an object, and `a.0` into a list."""
    if column is None:
        return None
    if column in fields or "." not in column:
        return fields.get(column)
    # A name may itself hold a dot.
    outer = max((name for name in fields if column.startswith(f"{name}.")), key=len, default="")
    inner, nested = column[len(outer) + 1 :], fields.get(outer)
    if isinstance(nested, list):
        nested = {str(at): entry for at, entry in enumerate(nested)}
    return value_at(nested, inner) if isinstance(nested, dict) else None


def paragraphs_of(fields: Fields, columns: list[str]) -> str:
    """Several columns as one text, a paragraph each."""
    paragraphs: list[str] = []
    for column in columns:
        value = value_at(fields, column)
        is_split = isinstance(value, list) and plain(column).endswith("contexts")
        paragraphs += map(text_of, value) if is_split else [text_of(value)]
    return "\n\n".join(filter(None, paragraphs))
