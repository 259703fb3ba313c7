"""A file's records become rows, following its roles."""

from collections.abc import Callable
from pathlib import Path
from sys import intern
from typing import Any

from jevify.core.errors import InputError
from jevify.core.questions import QuestionType, as_text
from jevify.suites.answers import folded, mark_of
from jevify.suites.layouts.columns import is_filled, value_at
from jevify.suites.layouts.lettering import split_question
from jevify.suites.layouts.options import read_descriptions, read_option_columns, read_options
from jevify.suites.layouts.pictures import read_images
from jevify.suites.layouts.prompts import Prompter, joined
from jevify.suites.layouts.roles import ColumnRoles
from jevify.suites.layouts.system_one import read_question, split_request
from jevify.suites.layouts.values import read_values
from jevify.suites.parsed_rows import ParsedRow
from jevify.suites.settings import SuiteSettings
from jevify.tables.source import MAX_ITEMS, UNSAVED, Fields, TableSource, located, quoted, too_many

NO_STATE = "no state"
NO_VALUE = "a formula with no saved value"
SAVE_AGAIN = "Open the workbook in a spreadsheet program, and save it."

_TYPES: dict[str, QuestionType] = {"choice": "choice", "noul": "noul", "score": "score"}


class RowParser:
    """Makes rows of items from rows, by a layout."""

    def __init__(self, source: TableSource, roles: ColumnRoles, settings: SuiteSettings) -> None:
        self._source, self._roles, self._settings = source, roles, settings
        self._images_by_id: dict[str, tuple[Path | bytes, ...]] = {}
        with located(source.path):
            self._prompter = settings.template and Prompter(settings.template, roles, settings)
        if self._prompter:
            roles.in_template = self._prompter.used_columns
            roles.columns.reserve(roles.in_template)
            if roles.question and not self._prompter.shows_question:
                roles.idle.add(roles.question)
        for setting, used in (("template", roles.in_template), ("prompt", roles.values.values())):
            if roles.answer in used:
                source.warn(f"{source.path}: `{setting}` puts the answer in the prompt.")
        self._used = roles.uses()
        # The columns that say what a row is about.
        self._about = [*roles.state, *roles.values.values()]
        if not roles.question:
            self._about += roles.in_template

    def read(self, tally: Callable[[Fields], None]) -> list[ParsedRow]:
        rows: list[ParsedRow] = []
        for line, fields in self._source.records():
            if gap := self._roles.published.gap:
                fields = {name: value for name, value in fields.items() if value != gap}
            tally(fields)
            with located(self._source.where(line)):
                rows += self._parse(line, fields)
            if len(rows) > MAX_ITEMS:
                raise too_many(self._source.path)
        return rows

    def _parse(self, line: int, fields: Fields) -> list[ParsedRow]:
        roles = self._roles
        row = ParsedRow(
            line, as_text(value_at(fields, roles.id)), state=joined(fields, roles.state)
        )
        row.group = intern(as_text(value_at(fields, roles.group))) or None
        row.images = self._images(row.id, fields)
        row.fault = self._fault(row, fields)
        rows = _rows_of(row, fields, self._source, roles, self._settings)
        if self._prompter:
            for row in rows:
                self._prompter.apply(row, fields)
        return rows

    def _images(self, id: str, fields: Fields) -> tuple[Path | bytes, ...]:
        published, top = self._roles.published, self._source.folder
        images: tuple[Path | bytes, ...] = ()
        for column in self._roles.images:
            value, split = value_at(fields, column), fields.get("split")
            folders = [top / own.format(id=id, split=split) for own in published.image_folders]
            earlier = self._images_by_id.get(value) if isinstance(value, str) else None
            images += earlier or read_images(value, [*folders, top])
        if published.shares_images:
            self._images_by_id[id] = images
        return images

    def _fault(self, row: ParsedRow, fields: Fields) -> str:
        unsaved = [name for name, value in fields.items() if value is UNSAVED]
        for name in unsaved:
            if name in self._used and name not in self._about:
                raise InputError(f"{quoted(name)} holds {NO_VALUE}. {SAVE_AGAIN}")
        if set(unsaved).intersection(self._about):
            return NO_VALUE
        if row.images or any(is_filled(value_at(fields, name)) for name in self._about):
            return ""
        if self._roles.values:
            return "an empty " + " and ".join(f"{{{name}}}" for name in self._roles.values)
        return NO_STATE if self._about or (self._roles.images and not self._roles.question) else ""


def _rows_of(
    row: ParsedRow, fields: Fields, source: TableSource, roles: ColumnRoles, settings: SuiteSettings
) -> list[ParsedRow]:
    answer = value_at(fields, roles.answer)
    if roles.requests:
        if isinstance(assets := fields.get("assets"), dict):
            row.images += read_images(list(assets.values()), [source.folder])
        return list(split_request(row, fields.get(roles.requests), answer, roles.answer or ""))
    row.answer = _answer_text(answer)
    if settings.prompt:
        read_values(row, fields, source, roles, settings)
        return [row]
    row.type = _TYPES.get(str(value_at(fields, roles.type)), "choice")
    question = value_at(fields, roles.question)
    if isinstance(question, dict) and "type" in question:
        read_question(row, question)
        return [row]
    row.instructions = settings.question or as_text(question)
    _read_own_options(row, fields, source, roles)
    if roles.question and not (row.options or settings.options):
        split_question(row)
        if row.options and roles.published.has_broken_rows and not _is_answerable(row):
            row.fault = "a list of options without its answer"
    return [row]


def _is_answerable(row: ParsedRow) -> bool:
    names = [folded(option.name) for option in row.options]
    marks = [mark_of(name.partition(" ")[0]) for name in names]
    answer = folded(row.answer or "")
    is_named = any(name.endswith(answer) for name in names) or mark_of(answer) in marks
    return len(names) > 1 and is_named


def _answer_text(value: Any) -> str | None:
    if isinstance(value, list):
        if len(value) > 1:
            raise InputError(f"there are {len(value)} answers, and an item takes one. Keep one.")
        value = value[0] if value else None
    text = as_text(value)
    return intern(text) if text.strip() else None


def _read_own_options(
    row: ParsedRow, fields: Fields, source: TableSource, roles: ColumnRoles
) -> None:
    options = value_at(fields, roles.options)
    if row.type == "noul" and (not options or isinstance(options, dict)):
        entry = {"type": "noul", "instructions": row.instructions, "criteria": options or None}
        read_question(row, entry)
    elif roles.options:
        read_options(row, options, roles.options)
    elif roles.option_columns:
        # With no header, every row has the same columns, and all are options.
        keep_empty = source.format.endswith("no header")
        read_option_columns(row, fields, roles.option_columns, keep_empty=keep_empty)
    if row.type == "noul" and [o.name.lower() for o in row.options] != ["yes", "no"]:
        raise InputError("a noul's options are yes and no, in that order. Leave them out.")
    read_descriptions(row, value_at(fields, roles.descriptions))
