"""Files, rows or items in, one suite out."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

from jevify.core.errors import InputError
from jevify.core.files import reading
from jevify.core.prompt_files import PromptSource, as_question
from jevify.core.questions import as_text
from jevify.suites.building import SuiteBuilder
from jevify.suites.given_options import Options, OptionsFile, given_options
from jevify.suites.items import Item, Suite, check_items
from jevify.suites.parsed_file import ParsedFile
from jevify.suites.settings import SuiteSettings
from jevify.suites.template import ItemTemplate
from jevify.tables.content import MAX_FILE_BYTES
from jevify.tables.objects import frame_rows, read_rows
from jevify.tables.opening import open_source
from jevify.tables.source import TableSource

# Raise it when some file comes to give other items, so that a run which cannot resume says why.
READER_VERSION = 2

SuiteSource: TypeAlias = str | os.PathLike[str] | Suite | Iterable[Any]


def load_suite(
    paths: SuiteSource,
    *,
    question: str | None = None,
    template: str | None = None,
    columns: Mapping[str, str] | None = None,
    group: str | None = None,
    options: Options = (),
    prompt: PromptSource | None = None,
    set: Mapping[str, Any] | None = None,
    options_file: OptionsFile = None,
    ignore: str | Sequence[str] = (),
    sheet: str | None = None,
) -> Suite:
    """One suite from files or folders, from mappings or a data frame, or from items.

    Mappings are read as the rows of a JSON Lines file. Items, and a `Suite`, are only checked.
    Any fault is an InputError.
    """
    warnings: list[str] = []
    settings = suite_settings(
        question=question,
        template=template,
        columns=columns,
        group=group,
        options=given_options(options, options_file, warnings.append),
        prompt=prompt,
        set=set,
        ignore=ignore,
        sheet=sheet,
    )
    entries = _entries(paths)
    if all(isinstance(entry, str | os.PathLike) for entry in entries):
        return _read(_opened([Path(entry) for entry in entries], settings), settings, warnings)
    if sheet is not None:
        raise InputError("Only a file has sheets. Leave out `sheet`.")
    if all(isinstance(entry, Mapping) for entry in entries):
        return _read([read_rows(entries)], settings, warnings)
    if not all(isinstance(entry, Item) for entry in entries):
        kinds = " and ".join(dict.fromkeys(type(entry).__name__ for entry in entries))
        raise InputError(f"A suite is all paths, all mappings or all Items, but this has {kinds}.")
    if question or template or settings.columns or settings.options or prompt or ignore:
        raise InputError(
            "Items are complete as they are. "
            "Leave out `question`, `template`, `columns`, `group`, "
            "`options`, `ignore` and `prompt`."
        )
    check_items(entries)
    return paths if isinstance(paths, Suite) else Suite(tuple(entries))


def suite_settings(
    *,
    question: str | None,
    template: str | None,
    columns: Mapping[str, str] | None,
    group: str | None,
    options: Mapping[str, str],
    prompt: PromptSource | None,
    set: Mapping[str, Any] | None,
    ignore: str | Sequence[str],
    sheet: str | None,
) -> SuiteSettings:
    return SuiteSettings(
        question=None if question is None else as_text(question),
        template=None if template is None else ItemTemplate(as_text(template)),
        columns={**(columns or {}), **({} if group is None else {"group": group})},
        options=list(options),
        prompt=None if prompt is None else as_question(prompt),
        constants=set,
        descriptions=options,
        ignore=[ignore] if isinstance(ignore, str) else ignore,
        sheet=sheet,
    )


def _entries(given: Any) -> list[Any]:
    if isinstance(given, Suite):
        given = given.items
    elif isinstance(given, str | os.PathLike):
        given = [given]
    elif hasattr(given, "columns") and hasattr(given, "to_dict"):
        given = frame_rows(given)
    # A mapping's keys would pass for paths.
    if isinstance(given, Mapping | bytes) or not isinstance(given, Iterable):
        raise InputError(
            f"A suite cannot be one {type(given).__name__}. "
            "Give a path, a data frame, or a list of paths, of mappings or of Items."
        )
    if not (entries := list(given)):
        raise InputError("The suite is empty. Give at least one file, row or item.")
    return entries


def _opened(paths: Sequence[Path], settings: SuiteSettings) -> Iterable[TableSource]:
    """One at a time, so that only one file's bytes are held."""
    for path, count in Counter(path.absolute() for path in paths).items():
        if count > 1:
            raise InputError(f"{path} is named {count} times. Name it once.")
    for path in paths:
        with reading(path):
            if path.is_dir() and not (settings.question or settings.template or settings.prompt):
                raise InputError(
                    f"{path} is a folder. Name the files in it, or give `question` to ask about "
                    "its images or texts."
                )
        yield open_source(path, sheet=settings.sheet, knows=settings.knows, limit=MAX_FILE_BYTES)


def _read(sources: Iterable[TableSource], settings: SuiteSettings, warnings: list[str]) -> Suite:
    files = list(map(partial(ParsedFile.read, given=settings), sources))
    answers = Counter(answer for file in files for answer in file.class_answers())
    builder = SuiteBuilder(settings, [file.source.path for file in files], answers)
    summaries = [file.settle(builder.classes) for file in files]
    pairs = zip(files, summaries, strict=True)
    items = tuple(item for file, summary in pairs for item in builder.items(file.rows, summary))
    suite = builder.suite(summaries, items)
    return replace(suite, warnings=(*warnings, *suite.warnings))
