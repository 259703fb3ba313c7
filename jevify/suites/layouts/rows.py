"""A table's records become parsed rows, by the roles of its columns."""

import re
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from sys import intern
from typing import Any

from jevify.core.content import Content, Picture, Values, is_blank
from jevify.core.custom_prompt import no_value
from jevify.core.display import listed, quoted
from jevify.core.documents import as_text
from jevify.core.errors import InputError
from jevify.core.flags import flag
from jevify.core.picture_values import HERE, as_picture, is_meant_as_a_picture, is_picture
from jevify.core.places import check_numbers
from jevify.core.questions import Question, QuestionType
from jevify.suites.answers import folded, mark_of, truth
from jevify.suites.layouts.columns import is_filled, paragraphs_of, value_at
from jevify.suites.layouts.lettering import split_inline_options, split_question
from jevify.suites.layouts.options import read_descriptions, read_option_columns, read_options
from jevify.suites.layouts.pictures import read_images
from jevify.suites.layouts.right_first import shuffle_options
from jevify.suites.layouts.roles import SUBJECT, ColumnRoles
from jevify.suites.layouts.system_one import read_question, split_request
from jevify.suites.layouts.template import ItemTemplate
from jevify.suites.parsed_rows import ParsedRow
from jevify.suites.settings import SuiteSettings
from jevify.tables.cells import text_of
from jevify.tables.source import Fields, TableSource, Valueless

NO_STATE = "no state"
OPEN = "an open question"

_TYPES: dict[str, QuestionType] = {"choice": "choice", "noul": "noul", "score": "score"}
_SPLIT = re.compile(r"[_-](test|dev|val|validation|train)$")


class RowParser:
    """Gives a parsed row for each question that a record is asked."""

    def __init__(self, roles: ColumnRoles, settings: SuiteSettings, all_columns: list[str]) -> None:
        self.roles, self.settings, self.all_columns = roles, settings, all_columns
        self.shared_images: dict[str, Any] = {}  # by the index of the row that holds them
        self._template = None
        if settings.template is not None:
            self._template = ItemTemplate(settings.template, roles, settings)
            roles.in_template = self._template.used_columns
            roles.columns.reserve(roles.in_template)
            roles.show_as_pictures(roles.in_template)
            if roles.question and not self._template.shows_question:
                roles.idle.add(roles.question)
        if shown := [one for one in roles.answers.values() if roles.gives_away(one)]:
            raise InputError(
                f"{quoted(shown[0])} holds the gold, so the model cannot be shown it. Take it out "
                f"of the prompt, or name other golds with {flag('columns', {'answer': 'NAME'})}."
            )
        self._used = roles.uses()
        # The columns that say what a row is about.
        self._about = [*roles.state, *roles.values.values()]
        if not roles.question:
            self._about += roles.in_template

    def cleaned(self, fields: Fields) -> Fields:
        """Without what a data set's authors wrote for an empty cell."""
        gap = self.roles.published.gap
        return {name: value for name, value in fields.items() if value != gap} if gap else fields

    def parse(self, source: TableSource, line: int, fields: Fields) -> list[ParsedRow]:
        roles = self.roles
        id, state = as_text(value_at(fields, roles.id)), paragraphs_of(fields, roles.state)
        row = ParsedRow(line, id, state=state, pair=roles.pair)
        row.group = intern(as_text(value_at(fields, roles.group))) or None
        row.cluster = as_text(value_at(fields, roles.cluster)).strip() or None
        row.folders = _folders(source.folder, roles.published.image_folders, id, fields)
        images = self._images(row, fields)
        row.images = sum(images.values(), ())
        row.fault = self._fault(row, fields)
        if self.settings.prompt:
            self._read_values(row, fields, source)
        if self.settings.questions:
            rows = self._with_given_questions(row, fields)
        else:
            rows = self._with_own_questions(row, fields, source)
        for row in rows:
            if self._template:
                self._template.apply(row, fields, images)
            if row.images:
                _check_places(row, images)
        return rows

    def _images(self, row: ParsedRow, fields: Fields) -> dict[str, tuple[Picture, ...]]:
        """By column."""
        found = {}
        for column in self.roles.images:
            value = value_at(fields, column)
            if self.shared_images and isinstance(value, str | int):
                value = self.shared_images.get(as_text(value), value)
            found[column] = read_images(value, row.folders)
        return found

    def _fault(self, row: ParsedRow, fields: Fields) -> str:
        roles = self.roles
        if broken := {name: cell for name, cell in fields.items() if type(cell) is Valueless}:
            for name, cell in broken.items():
                if name in self._used and name not in self._about:
                    raise InputError(f"{quoted(name)} holds {cell.problem}. {cell.advice}")
            if about := [cell for name, cell in broken.items() if name in self._about]:
                return about[0].problem
        sides = [is_filled(value_at(fields, column)) for column in roles.pair_columns]
        if not all(sides):
            return "an empty side of the pair" if any(sides) else NO_STATE
        if row.images or any(is_filled(value_at(fields, name)) for name in self._about):
            return ""
        if roles.values:
            return "an empty " + " and ".join(f"{{{name}}}" for name in roles.values)
        return NO_STATE if self._about or (roles.images and not roles.question) else ""

    def _read_values(self, row: ParsedRow, fields: Fields, source: TableSource) -> None:
        columns, constants = self.roles.values, self.settings.constants
        prompt = self.settings.prompt
        assert prompt
        values: dict[str, Content] = {}
        for name, key in self.settings.names.items():
            if name in columns:
                value = value_at(fields, columns[name])
                is_one = name in self.roles.picture_values or is_picture(value, row.folders)
                values[name] = (read_images(value, row.folders) or "") if is_one else text_of(value)
            elif constants.get(name) is not None:
                value = constants[name]
                is_one = is_meant_as_a_picture(value)
                values[name] = (as_picture(value, [HERE]),) if is_one else text_of(value)
            elif name == SUBJECT and source.path.is_file():
                stem = Path(source.path.name.removesuffix(".gz")).stem
                values[name] = _SPLIT.sub("", stem).replace("_", " ")
            else:
                names = listed(self.roles.columns.names)
                raise prompt.error(key, f"{no_value(name)}. The columns are {names}")
        row.values = Values(values)
        row.blanks = tuple(name for name in columns if is_blank(values[name]))

    def _with_given_questions(self, row: ParsedRow, fields: Fields) -> list[ParsedRow]:
        questions, rows = self.settings.questions, list[ParsedRow]()
        for id, question in questions.items():
            own = row if len(questions) == 1 else replace(row, part=id, starts_row=not rows)
            own.answer = _answer_text(value_at(fields, self.roles.answers.get(id)))
            own.question = None if self._template else question
            own.type, own.instructions, own.options = question.type, question.text, question.options
            rows.append(own)
        return rows

    def _with_own_questions(
        self, row: ParsedRow, fields: Fields, source: TableSource
    ) -> list[ParsedRow]:
        roles, answer = self.roles, value_at(fields, self.roles.answer)
        if roles.requests:
            if isinstance(assets := fields.get("assets"), dict):
                row.images += read_images(list(assets.values()), [source.folder])
            return list(split_request(row, fields.get(roles.requests), answer, roles.answer or ""))
        row.answer = _answer_text(answer)
        row.type = _TYPES.get(str(value_at(fields, roles.type)), "choice")
        question = value_at(fields, roles.question)
        if isinstance(question, dict) and "type" in question:
            read_question(row, question)
            return [row]
        row.instructions = self.settings.wording or as_text(question)
        if roles.published.has_open_questions and _lacks_options(fields, roles):
            row.fault, row.answer = OPEN, None
            return [row]
        if not (roles.pair and row.fault):
            _read_own_options(row, fields, source, roles, self.settings)
        if roles.published.mend:
            roles.published.mend(row)
        if roles.pair and folded(row.answer or "") in (sides := [*map(folded, roles.pair)]):
            row.gold, row.answer = sides.index(folded(row.answer or "")), None
        if given := self.settings.options:
            _give_options(row, given)
        elif roles.question and not row.options:
            split_question(row)
            if not row.options and truth(row.answer or "") is None:
                split_inline_options(row)
            if row.options and roles.published.has_broken_rows and not _is_answerable(row):
                row.fault = "a list of options without its answer"
        return [row]


def _folders(top: Path, below: tuple[str, ...], id: str, fields: Fields) -> tuple[Path, ...]:
    if not below:
        return _alone(top)
    return (*(top / own.format(id=id, split=fields.get("split")) for own in below), top)


@lru_cache(maxsize=16)
def _alone(folder: Path) -> tuple[Path, ...]:
    return (folder,)


def _check_places(row: ParsedRow, images: dict[str, tuple[Picture, ...]]) -> None:
    check_numbers(row.contents, len(row.images))
    filled = list(map(bool, images.values()))
    if row.has_places and filled != sorted(filled, reverse=True):
        raise InputError(
            f"{quoted(list(images)[filled.index(False)])} is empty, so it is unclear which picture "
            "<image N> means. Fill the columns of pictures from the first on."
        )


def _lacks_options(fields: Fields, roles: ColumnRoles) -> bool:
    cells = [value_at(fields, column) for column in (roles.options, *roles.option_columns)]
    return roles.has_own_options and not any(is_filled(one) and one != "[]" for one in cells)


def _give_options(row: ParsedRow, given: Question) -> None:
    if not row.options:
        row.options = given.options
        row.type = row.type if given.type == "choice" else given.type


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
    row: ParsedRow, fields: Fields, source: TableSource, roles: ColumnRoles, settings: SuiteSettings
) -> None:
    options = value_at(fields, roles.options)
    if row.type == "noul" and (not options or isinstance(options, dict)):
        entry = {"type": "noul", "instructions": row.instructions, "criteria": options or None}
        read_question(row, entry)
    elif roles.options:
        answer = row.answer
        read_options(row, options, roles.options)
        if settings.named_gold_field:  # It wins over a mark among the options.
            row.gold, row.answer = None, answer
    elif roles.option_columns:
        # With no header, every row has the same columns, and all are options.
        keep_empty = source.format.endswith("no header")
        read_option_columns(row, fields, roles.option_columns, keep_empty=keep_empty)
        if roles.is_right_first:
            shuffle_options(row, fields, roles.option_columns)
        elif roles.answer in roles.option_columns and row.answer is not None:
            row.gold, row.answer = list(roles.option_columns).index(roles.answer), None
    if row.type == "noul" and [one.name.lower() for one in row.options] != ["yes", "no"]:
        raise InputError("a noul's options must be yes and no, in that order. Leave them out.")
    read_descriptions(row, value_at(fields, roles.descriptions))
