"""A template: an item's whole question, with {name} in place of a column or field."""

import re
from collections.abc import Mapping, Sequence
from itertools import count

from jevify.core.content import Picture, text_in
from jevify.core.custom_prompt import fill, has_a_stray_brace, names_in
from jevify.core.display import listed
from jevify.core.errors import InputError
from jevify.core.flags import flag
from jevify.core.places import place_of
from jevify.suites.layouts.columns import paragraphs_of, value_at
from jevify.suites.layouts.roles import ColumnRoles
from jevify.suites.parsed_rows import ParsedRow
from jevify.suites.settings import SuiteSettings
from jevify.tables.cells import text_of
from jevify.tables.source import Fields

_ESCAPES = {"\\n": "\n", "\\\\": "\\"}


class ItemTemplate:
    """A name means the file's own column, or else the item's field."""

    def __init__(self, typed: str, roles: ColumnRoles, settings: SuiteSettings) -> None:
        self._text = re.sub(r"\\[n\\]", lambda found: _ESCAPES[found[0]], typed)
        if has_a_stray_brace(self._text):
            raise InputError(
                f"{flag('template')} has a stray brace. Write a column as {{name}}, "
                "and a brace itself as {{ or }}."
            )
        if not names_in(self._text):
            raise InputError(
                f"{flag('template')} names no column, so every prompt would be the same. "
                "Name one, as in 'Question: {question}\\nAnswer:'."
            )
        offered = {
            "question": roles.question or roles.requests or settings.is_asked,
            "state": roles.state,
            "options": roles.has_own_options or settings.options or settings.questions,
            "id": roles.id,
            "group": roles.group,
        }
        self._fields = [name for name, source in offered.items() if source]
        self._columns = {name: roles.columns.find(name) for name in names_in(self._text)}
        for name, column in self._columns.items():
            if column is None and name not in self._fields:
                known = list(dict.fromkeys([*self._fields, *roles.columns.names]))
                raise InputError(
                    f"{flag('template')} uses {{{name}}}, but there is no such column or field. "
                    f"Choose from {listed(known)}."
                )
        self.used_columns = [column for column in self._columns.values() if column]
        self.shows_question = "question" in self._columns or roles.question in self.used_columns
        takes_state = "state" in self._columns and self._columns["state"] in (None, *roles.state)
        self._whole_fields = {"options", "state"} if takes_state else {"options"}
        self._state_left = [
            column for column in roles.state if not takes_state and column not in self.used_columns
        ]

    def apply(
        self, row: ParsedRow, fields: Fields, images: Mapping[str, Sequence[Picture]]
    ) -> None:
        """A column of `images` stands for the places of its pictures."""
        if "options" in self._columns and any(option.title for option in row.options):
            raise InputError(
                f"{flag('template')} cannot list options that are pictures. Drop {{options}}."
            )
        numbers = count(1)
        places = {
            name: "".join(place_of(next(numbers)) for _ in own) for name, own in images.items()
        }
        values = {
            name: places[column] if column in places else self._value(name, row, fields)
            for name, column in self._columns.items()
        }
        row.instructions = text_in(fill(self._text, values))
        row.state = paragraphs_of(fields, self._state_left)

    def _value(self, name: str, row: ParsedRow, fields: Fields) -> str:
        value = value_at(fields, self._columns[name])
        # A nested `question` and a list of `options` read better as the item has them.
        if name not in self._fields or (isinstance(value, str) and name not in self._whole_fields):
            return text_of(value)
        return {
            "question": row.instructions,
            "state": row.state,
            "options": "\n".join(option.name for option in row.options),
            "id": row.id,
            "group": row.group or "",
        }[name]
