"""The options that the user gives for rows with none of their own, each with its description."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from jevify.core.documents import parse_json_or_yaml
from jevify.core.errors import InputError
from jevify.core.files import Warn, read_text
from jevify.core.questions import Question, as_text
from jevify.tables.names import plain
from jevify.tables.opening import open_source
from jevify.tables.source import Fields, listed, located

Options: TypeAlias = Sequence[str] | Mapping[str, str]
OptionsFile: TypeAlias = str | os.PathLike[str] | None

_NAMES = ("name", "option", "label", "class", "category", "intent")
_DESCRIPTIONS = ("description", "definition", "meaning")


def given_options(options: Options, file: OptionsFile, warn: Warn) -> dict[str, str]:
    if file is not None and options:
        raise InputError("Give either `options` or `options_file`.")
    if file is None and not options:
        return {}
    pairs = None if file is None else _read(Path(file), warn)
    with located("`options`" if file is None else file):
        if pairs is not None:
            Question.choice("", [name for name, _ in pairs])  # refuses a repeat
        made = Question.choice("", options if pairs is None else dict(pairs)).options
    return {option.name: option.description for option in made}


def _read(path: Path, warn: Warn) -> list[tuple[str, str]]:
    if path.suffix.lower() == ".txt":
        lines = [line.strip() for line in read_text(path, warn).split("\n") if line.strip()]
        # A colon in only some lines may be part of a name.
        mark = "\t" if any("\t" in line for line in lines) else ": "
        if mark == ": " and not all(mark in line for line in lines):
            return [(line, "") for line in lines]
        return [(a.strip(), b.strip()) for a, _, b in (line.partition(mark) for line in lines)]
    if path.suffix.lower() in (".json", ".yaml", ".yml"):
        entries = parse_json_or_yaml(read_text(path, warn), str(path))
        if isinstance(entries, dict):
            return [(name, as_text(description)) for name, description in entries.items()]
        return [_pair(entry, path) for entry in (entries if isinstance(entries, list) else [])]
    source = open_source(path, knows=lambda name: plain(name) in (*_NAMES, *_DESCRIPTIONS))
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
    if not name or fields.keys() - {"id"}:
        raise InputError(
            f"{path} has the columns {listed(list(entry))}. Give it a header row with 'name' and, "
            "if you like, 'description', and fill in every name."
        )
    return name, description
