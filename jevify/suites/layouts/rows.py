"""A file's records become drafts, following its plan."""

from sys import intern
from typing import Any

from jevify.core.errors import InputError
from jevify.core.questions import QuestionType, as_text
from jevify.suites.drafts import Draft
from jevify.suites.layouts.columns import value_at
from jevify.suites.layouts.options import read_descriptions, read_option_columns, read_options
from jevify.suites.layouts.pictures import read_images
from jevify.suites.layouts.plan import Plan
from jevify.suites.layouts.prompts import Prompter, joined
from jevify.suites.layouts.system_one import read_question, split_request
from jevify.suites.layouts.values import read_values
from jevify.suites.records import MAX_ITEMS, Fields, Source, located
from jevify.suites.settings import Settings

_TYPES: dict[str, QuestionType] = {"choice": "choice", "noul": "noul", "score": "score"}


def read_drafts(source: Source, plan: Plan, settings: Settings) -> list[Draft]:
    with located(source.path):
        prompter = settings.template and Prompter(settings.template, plan, settings)
    if prompter:
        plan.columns.reserve(prompter.used_columns)
        if plan.answer in prompter.used_columns:
            source.warnings.append(f"{source.path}: `template` puts the answer in the prompt.")
    if plan.answer in plan.values.values():
        source.warnings.append(f"{source.path}: `prompt` puts the answer in the prompt.")
    drafts: list[Draft] = []
    for line, fields in source.records():
        with located(source.where(line)):
            for draft in _drafts_of(line, fields, source, plan, settings):
                if prompter:
                    prompter.apply(draft, fields)
                drafts.append(draft)
        if len(drafts) > MAX_ITEMS:
            raise InputError(f"{source.path} is over the limit of {MAX_ITEMS:,} items. Split it.")
    return drafts


def _drafts_of(
    line: int, fields: Fields, source: Source, plan: Plan, settings: Settings
) -> list[Draft]:
    draft = Draft(line, as_text(value_at(fields, plan.id)), state=joined(fields, plan.state))
    draft.group = intern(as_text(value_at(fields, plan.group))) or None
    for column in plan.images:
        draft.images += read_images(value_at(fields, column), source.folder)
    answer = value_at(fields, plan.answer)
    if plan.requests:
        if isinstance(assets := fields.get("assets"), dict):
            draft.images += read_images(list(assets.values()), source.folder)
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
    return [draft]


def _answer_text(value: Any) -> str | None:
    if isinstance(value, list):
        if len(value) > 1:
            raise InputError(f"there are {len(value)} answers, and an item takes one. Keep one.")
        value = value[0] if value else None
    text = as_text(value)
    return intern(text) if text.strip() else None


def _read_own_options(draft: Draft, fields: Fields, source: Source, plan: Plan) -> None:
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
