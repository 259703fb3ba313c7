"""A file's records become drafts, following its plan."""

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
from jevify.suites.layouts.plan import ColumnRoles
from jevify.suites.layouts.prompts import Prompter, joined
from jevify.suites.layouts.system_one import read_question, split_request
from jevify.suites.layouts.values import read_values
from jevify.suites.parsed_rows import Draft
from jevify.suites.settings import SuiteSettings
from jevify.tables.source import MAX_ITEMS, UNSAVED, Fields, TableSource, located, quoted, too_many

NO_STATE = "no state"
NO_VALUE = "a formula with no saved value"
SAVE_AGAIN = "Open the workbook in a spreadsheet program, and save it."

_TYPES: dict[str, QuestionType] = {"choice": "choice", "noul": "noul", "score": "score"}


class Drafter:
    """Makes drafts of items from rows, by a layout."""

    def __init__(self, source: TableSource, plan: ColumnRoles, settings: SuiteSettings) -> None:
        self._source, self._plan, self._settings = source, plan, settings
        self._images_by_id: dict[str, tuple[Path | bytes, ...]] = {}
        with located(source.path):
            self._prompter = settings.template and Prompter(settings.template, plan, settings)
        if self._prompter:
            plan.in_template = self._prompter.used_columns
            plan.columns.reserve(plan.in_template)
            if plan.question and not self._prompter.shows_question:
                plan.idle.add(plan.question)
        for setting, used in (("template", plan.in_template), ("prompt", plan.values.values())):
            if plan.answer in used:
                source.warn(f"{source.path}: `{setting}` puts the answer in the prompt.")
        self._used = plan.uses()
        # The columns that say what a row is about.
        self._about = [*plan.state, *plan.values.values()]
        if not plan.question:
            self._about += plan.in_template

    def read(self, tally: Callable[[Fields], None]) -> list[Draft]:
        drafts: list[Draft] = []
        for line, fields in self._source.records():
            if gap := self._plan.published.gap:
                fields = {name: value for name, value in fields.items() if value != gap}
            tally(fields)
            with located(self._source.where(line)):
                drafts += self._drafts(line, fields)
            if len(drafts) > MAX_ITEMS:
                raise too_many(self._source.path)
        return drafts

    def _drafts(self, line: int, fields: Fields) -> list[Draft]:
        plan = self._plan
        draft = Draft(line, as_text(value_at(fields, plan.id)), state=joined(fields, plan.state))
        draft.group = intern(as_text(value_at(fields, plan.group))) or None
        draft.images = self._images(draft.id, fields)
        draft.fault = self._fault(draft, fields)
        drafts = _drafts_of(draft, fields, self._source, plan, self._settings)
        if self._prompter:
            for draft in drafts:
                self._prompter.apply(draft, fields)
        return drafts

    def _images(self, id: str, fields: Fields) -> tuple[Path | bytes, ...]:
        published, top = self._plan.published, self._source.folder
        images: tuple[Path | bytes, ...] = ()
        for column in self._plan.images:
            value, split = value_at(fields, column), fields.get("split")
            folders = [top / own.format(id=id, split=split) for own in published.image_folders]
            earlier = self._images_by_id.get(value) if isinstance(value, str) else None
            images += earlier or read_images(value, [*folders, top])
        if published.shares_images:
            self._images_by_id[id] = images
        return images

    def _fault(self, draft: Draft, fields: Fields) -> str:
        unsaved = [name for name, value in fields.items() if value is UNSAVED]
        for name in unsaved:
            if name in self._used and name not in self._about:
                raise InputError(f"{quoted(name)} holds {NO_VALUE}. {SAVE_AGAIN}")
        if set(unsaved).intersection(self._about):
            return NO_VALUE
        if draft.images or any(is_filled(value_at(fields, name)) for name in self._about):
            return ""
        if self._plan.values:
            return "an empty " + " and ".join(f"{{{name}}}" for name in self._plan.values)
        return NO_STATE if self._about or (self._plan.images and not self._plan.question) else ""


def _drafts_of(
    draft: Draft, fields: Fields, source: TableSource, plan: ColumnRoles, settings: SuiteSettings
) -> list[Draft]:
    answer = value_at(fields, plan.answer)
    if plan.requests:
        if isinstance(assets := fields.get("assets"), dict):
            draft.images += read_images(list(assets.values()), [source.folder])
        return list(split_request(draft, fields.get(plan.requests), answer, plan.answer or ""))
    draft.answer = _answer_text(answer)
    if settings.prompt:
        read_values(draft, fields, source, plan, settings)
        return [draft]
    draft.type = _TYPES.get(str(value_at(fields, plan.type)), "choice")
    question = value_at(fields, plan.question)
    if isinstance(question, dict) and "type" in question:
        read_question(draft, question)
        return [draft]
    draft.instructions = settings.question or as_text(question)
    _read_own_options(draft, fields, source, plan)
    if plan.question and not (draft.options or settings.options):
        split_question(draft)
        if draft.options and plan.published.has_broken_rows and not _is_answerable(draft):
            draft.fault = "a list of options without its answer"
    return [draft]


def _is_answerable(draft: Draft) -> bool:
    names = [folded(option.name) for option in draft.options]
    marks = [mark_of(name.partition(" ")[0]) for name in names]
    answer = folded(draft.answer or "")
    is_named = any(name.endswith(answer) for name in names) or mark_of(answer) in marks
    return len(names) > 1 and is_named


def _answer_text(value: Any) -> str | None:
    if isinstance(value, list):
        if len(value) > 1:
            raise InputError(f"there are {len(value)} answers, and an item takes one. Keep one.")
        value = value[0] if value else None
    text = as_text(value)
    return intern(text) if text.strip() else None


def _read_own_options(draft: Draft, fields: Fields, source: TableSource, plan: ColumnRoles) -> None:
    options = value_at(fields, plan.options)
    if draft.type == "noul" and (not options or isinstance(options, dict)):
        entry = {"type": "noul", "instructions": draft.instructions, "criteria": options or None}
        read_question(draft, entry)
    elif plan.options:
        read_options(draft, options, plan.options)
    elif plan.option_columns:
        # With no header, every row has the same columns, and all are options.
        keep_empty = source.format.endswith("no header")
        read_option_columns(draft, fields, plan.option_columns, keep_empty=keep_empty)
    if draft.type == "noul" and [o.name.lower() for o in draft.options] != ["yes", "no"]:
        raise InputError("a noul's options are yes and no, in that order. Leave them out.")
    read_descriptions(draft, value_at(fields, plan.descriptions))
