"""The questions and options that the user gives, for rows that have none of their own."""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

from jevify.core.display import listed
from jevify.core.documents import as_text, parse_json_or_yaml
from jevify.core.errors import InputError
from jevify.core.files import Warn, read_text
from jevify.core.flags import flag
from jevify.core.prompt_files import PromptSource, as_question
from jevify.core.questions import Question, as_yes_or_no, parse_questions
from jevify.suites.tags import Tags, with_tags_spelled_out
from jevify.tables.names import plain
from jevify.tables.opening import open_file
from jevify.tables.source import Fields, located

Options: TypeAlias = Sequence[str] | Mapping[str, str]
OptionsFile: TypeAlias = str | os.PathLike[str] | None
QuestionsSource: TypeAlias = str | os.PathLike[str] | Mapping[str, Any]

_NAMES = ("name", "option", "label", "class", "category", "intent")
_DESCRIPTIONS = ("description", "definition", "meaning")


def complete_questions(
    many: QuestionsSource | None,
    one: str | Question | None,
    prompt: PromptSource | None,
    name: str | None,
    options: Question | None,
    warn: Warn,
    encoding: str | None,
) -> tuple[dict[str, Question], Tags]:
    """By id, those that need nothing from the table. Words with no options are not yet one."""
    is_wording = one is not None and not isinstance(one, Question)
    given = [source for source in (many, one, prompt) if source is not None]
    if len(given) > 1:
        raise InputError(
            f"Give only one of {flag('question')}, {flag('questions')} and {flag('prompt')}."
        )
    if given and options and not is_wording:
        raise InputError(
            f"That question already has its options. Leave out {flag('options')} and "
            f"{flag('levels')}, which go only with the text of a {flag('question')}."
        )
    if name is not None and many is not None:
        raise InputError(
            f"Each question in {flag('questions')} has its own id. Leave out {flag('name')}."
        )
    if name is not None and not name.strip():
        raise InputError(f"{flag('name')} is empty. Give an id for the question, or leave it out.")
    if is_wording and not as_text(one).strip():
        raise InputError(f"{flag('question')} is empty. Write the question to ask about each row.")
    if many is not None:
        return _several(many, warn, encoding)
    if prompt is not None:
        one = as_question(prompt, warn, encoding)
    elif is_wording and options:
        one = replace(options, instructions=as_text(one))
    return ({name or "answer": one} if isinstance(one, Question) else {}), {}


def _several(
    given: QuestionsSource, warn: Warn, encoding: str | None
) -> tuple[dict[str, Question], Tags]:
    is_file = isinstance(given, str | os.PathLike)
    entries: Any = given
    if isinstance(given, str | os.PathLike):
        entries = parse_json_or_yaml(read_text(Path(given), warn, encoding), str(given))
    with located(given) if is_file else nullcontext():
        entries, tags = with_tags_spelled_out(entries)
        questions = parse_questions(entries)
    if len(questions) > 1 and any(question.prompt for question in questions.values()):
        raise InputError(
            f"A prompt file cannot be one of several questions. Give it alone, as {flag('prompt')}."
        )
    return questions, tags


def given_options(
    options: Options | None,
    file: OptionsFile,
    levels: Sequence[str] | None,
    warn: Warn,
    encoding: str | None,
) -> Question | None:
    """As a question that has no words yet."""
    if sum(map(bool, (options, file is not None, levels))) > 1:
        raise InputError(
            f"Give only one of {flag('options')}, {flag('options_file')} and {flag('levels')}."
        )
    if levels:
        with located(flag("levels")):
            return Question.score("", levels)
    if file is not None:
        pairs = _read(Path(file), warn, encoding)
        with located(file):
            Question.choice("", [name for name, _ in pairs], Path(file).parent)  # refuses a repeat
            described = dict(pairs) if any(about for _, about in pairs) else list(dict(pairs))
            return as_yes_or_no(Question.choice("", described, Path(file).parent))
    with located(flag("options")):
        return as_yes_or_no(Question.choice("", options)) if options else None


def _read(path: Path, warn: Warn, encoding: str | None) -> list[tuple[str, str]]:
    if path.suffix.lower() == ".txt":
        text = read_text(path, warn, encoding)
        lines = [line.strip() for line in text.split("\n") if line.strip()]
        # A colon in only some lines may be part of a name.
        mark = "\t" if any("\t" in line for line in lines) else r":\s"
        parts = [re.split(mark, line, maxsplit=1) for line in lines]
        if mark != "\t" and not all(own[1:] for own in parts):
            return [(line, "") for line in lines]
        return [(name.strip(), "".join(rest).strip()) for name, *rest in parts]
    if path.suffix.lower() in (".json", ".yaml", ".yml"):
        entries = parse_json_or_yaml(read_text(path, warn, encoding), str(path))
        if isinstance(entries, dict):
            return [(name, as_text(description)) for name, description in entries.items()]
        return [_pair(entry, path) for entry in (entries if isinstance(entries, list) else [])]
    source = open_file(
        path, None, lambda name: plain(name) in (*_NAMES, *_DESCRIPTIONS), encoding=encoding
    )
    rows = [_pair(fields, path) for _, fields in source.records()]
    for warning in source.warnings:
        warn(warning)
    return rows


def _pair(entry: Any, path: Path) -> tuple[str, str]:
    if not isinstance(entry, dict):
        return as_text(entry), ""
    fields: Fields = {plain(key): value for key, value in entry.items() if as_text(value)}
    name, description = (
        next((as_text(fields.pop(key)) for key in keys if key in fields), "")
        for keys in (_NAMES, _DESCRIPTIONS)
    )
    if fields.keys() - {"id"}:
        raise InputError(
            f"{path} has the columns {listed(list(entry))}, which are not those of a table of "
            "options. Give it a header row with 'name' and, if you like, 'description'."
        )
    if not name:
        raise InputError(f"{path} has an option with no name. Fill in the column 'name'.")
    return name, description
