"""The values that a record gives to the names of a prompt file."""

import json
import re
from pathlib import Path

from jevify.core.custom_prompt import no_value
from jevify.suites.layouts.columns import value_at
from jevify.suites.layouts.roles import ColumnRoles
from jevify.suites.parsed_rows import ParsedRow
from jevify.suites.settings import SuiteSettings
from jevify.tables.cells import text_of
from jevify.tables.source import Fields, TableSource, listed

SUBJECT = "subject"  # without such a column, the file's name is the subject

_SPLIT = re.compile(r"[_-](test|dev|val|validation|train)$")


def read_values(
    row: ParsedRow, fields: Fields, source: TableSource, roles: ColumnRoles, settings: SuiteSettings
) -> None:
    question = settings.prompt
    assert question and question.prompt
    values = {}
    for name, key in question.prompt.names.items():
        value = (settings.constants or {}).get(name)
        if name in roles.values:
            value = value_at(fields, roles.values[name])
            # A table leaves out the empty cells at the end of a row.
            value = "" if value is None and roles.values[name] in (source.columns or ()) else value
        elif value is None and name == SUBJECT and source.path.is_file():
            value = _SPLIT.sub("", Path(source.path.name.removesuffix(".gz")).stem).replace(
                "_", " "
            )
        if value is None:
            raise question.prompt.error(
                key, f"{no_value(name)}. The columns are {listed(roles.columns.names)}"
            )
        values[name] = text_of(value)
    row.state = json.dumps(values, ensure_ascii=False)
    row.type, row.instructions, row.options = (
        question.type,
        question.instructions,
        question.options,
    )
    row.blanks = tuple(name for name in roles.values if not values[name].strip())
