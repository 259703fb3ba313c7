"""Filling a template from a file's records."""

from jevify.core.errors import InputError
from jevify.suites.layouts.columns import value_at
from jevify.suites.layouts.roles import ColumnRoles
from jevify.suites.parsed_rows import ParsedRow
from jevify.suites.settings import SuiteSettings
from jevify.suites.template import ItemTemplate
from jevify.tables.cells import text_of
from jevify.tables.names import plain
from jevify.tables.source import Fields, listed


class Prompter:
    """A name means the file's own column, or else the item's field."""

    def __init__(self, template: ItemTemplate, roles: ColumnRoles, settings: SuiteSettings) -> None:
        self._template = template
        self._given_options = settings.options
        offered = {
            "question": roles.question or roles.requests or settings.question,
            "state": roles.state,
            "options": roles.has_own_options or settings.options,
            "id": roles.id,
            "group": roles.group,
        }
        self._fields = [name for name, source in offered.items() if source]
        self._columns = {name: roles.columns.find(name) for name in template.names}
        for name, column in self._columns.items():
            if column is None and name not in self._fields:
                known = list(dict.fromkeys([*self._fields, *roles.columns.names]))
                raise InputError(
                    f"`template` uses {{{name}}}, which is no column or field. "
                    f"Choose from {listed(known)}."
                )
        self.used_columns = [column for column in self._columns.values() if column]
        self.shows_question = "question" in self._columns or roles.question in self.used_columns
        takes_state = "state" in self._columns and self._columns["state"] in (None, *roles.state)
        self._whole_fields = {"options", "state"} if takes_state else {"options"}
        self._state_left = [
            column for column in roles.state if not takes_state and column not in self.used_columns
        ]

    def apply(self, row: ParsedRow, fields: Fields) -> None:
        values = {name: self._value(name, row, fields) for name in self._columns}
        row.instructions = self._template.render(values)
        row.state = joined(fields, self._state_left)

    def _value(self, name: str, row: ParsedRow, fields: Fields) -> str:
        value = value_at(fields, self._columns[name])
        # A nested `question` and a list of `options` read better as the item has them.
        if name not in self._fields or (isinstance(value, str) and name not in self._whole_fields):
            return text_of(value)
        names = [option.name for option in row.options] or self._given_options
        return {
            "question": row.instructions,
            "state": row.state,
            "options": "\n".join(names),
            "id": row.id,
            "group": row.group or "",
        }[name]


def joined(fields: Fields, columns: list[str]) -> str:
    """Several columns as one text, a paragraph each."""
    paragraphs: list[str] = []
    for column in columns:
        value = value_at(fields, column)
        is_split = isinstance(value, list) and plain(column).endswith("contexts")
        paragraphs += map(text_of, value) if is_split else [text_of(value)]
    return "\n\n".join(filter(None, paragraphs))
