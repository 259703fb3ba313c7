"""Files, rows or items in, one suite out."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Protocol, TypeAlias, Unpack

from jevify.core.errors import InputError
from jevify.core.flags import flag
from jevify.suites.answers import folded
from jevify.suites.building import SuiteBuilder
from jevify.suites.formats import suite_sources
from jevify.suites.items import Item, Suite, check_items
from jevify.suites.parsed_file import ParsedFile
from jevify.suites.settings import SuiteKeywords, SuiteSettings

# Raise it when some file comes to give other items, so that a run which cannot resume says why.
READER_VERSION = 5

SuiteSource: TypeAlias = str | os.PathLike[str] | Suite | Iterable[Any]


def load_suite(
    paths: SuiteSource, *, group: str | None = None, **keywords: Unpack[SuiteKeywords]
) -> Suite:
    """One suite from files or folders, from mappings or a data frame, or from items.

    Mappings are read as the rows of a JSON Lines file. Items, and a `Suite`, are only checked.
    Any fault is an InputError.
    """
    warnings: list[str] = []
    parsed = ParsedSuite(paths, grouped_by(SuiteSettings.of(keywords, warnings.append), group))
    suite = parsed.build(parsed.answers)
    return replace(suite, warnings=(*warnings, *suite.warnings)) if warnings else suite


def grouped_by(settings: SuiteSettings, column: str | None) -> SuiteSettings:
    if column is None:
        return settings
    return settings.but(columns={**settings.columns, "group": column})


class UnbuiltSuite(Protocol):
    """A `ParsedSuite`, or its like on a cluster."""

    answers: Counter[str]
    state_columns: Sequence[str]  # of its first file

    def build(self, answers: Counter[str]) -> Suite: ...


class ParsedSuite:
    """A suite whose files are read. Its classes may yet come from other files too."""

    def __init__(self, given: SuiteSource, settings: SuiteSettings) -> None:
        self._settings = settings
        entries = _entries(given)
        self._complete = _as_suite(given, entries, settings)
        sources = () if self._complete else suite_sources(entries, settings)
        self.files = [ParsedFile.read(source, settings) for source in sources]
        self.answers = sum((file.class_answers for file in self.files), Counter[str]())
        self.state_columns = self.files[0].state_columns if self.files else ()

    def build(self, answers: Counter[str]) -> Suite:
        """`answers` are those from which the classes are drawn."""
        if self._complete:
            return self._complete
        builder = SuiteBuilder(self._settings, [file.source.path for file in self.files], answers)
        summaries = [file.settle(builder.classes) for file in self.files]
        pairs = zip(self.files, summaries, strict=True)
        items = tuple(item for file, summary in pairs for item in builder.items(file.rows, summary))
        return builder.suite(summaries, items)


def with_classes_of_examples(answers: Counter[str], examples: Counter[str]) -> Counter[str]:
    """A class that only the examples have is offered too, unless they write theirs another way."""
    if answers and set(map(folded, answers)).isdisjoint(map(folded, examples)):
        return answers
    return answers + examples


def _entries(given: Any) -> Any:
    """A list, or a data frame as it is."""
    if hasattr(given, "columns") and not isinstance(given, Suite):
        return given
    if isinstance(given, Suite):
        given = given.items
    elif isinstance(given, str | os.PathLike):
        given = [given]
    # A mapping's keys would pass for paths.
    if isinstance(given, Mapping | bytes) or not isinstance(given, Iterable):
        raise InputError(
            f"A suite cannot be one {type(given).__name__}. "
            "Give a path, a data frame, or a list of paths, of mappings or of Items."
        )
    if not (entries := list(given)):
        raise InputError("The suite is empty. Give at least one file, row or item.")
    for kind in (str | os.PathLike, Mapping, Item):
        if all(isinstance(entry, kind) for entry in entries):
            return entries
    kinds = " and ".join(dict.fromkeys(type(entry).__name__ for entry in entries))
    raise InputError(f"A suite is all paths, all mappings or all Items, but this has {kinds}.")


def _as_suite(given: SuiteSource, entries: Any, settings: SuiteSettings) -> Suite | None:
    if not (isinstance(entries, list) and isinstance(entries[0], Item)):
        return None
    if settings != SuiteSettings() and not settings.holds_examples:
        raise InputError(
            "Items are complete as they are. Leave out what says how to read a file, such as "
            f"{', '.join(map(flag, ('question', 'options', 'template', 'columns', 'group')))}."
        )
    check_items(entries)
    return given if isinstance(given, Suite) else Suite(tuple(entries))
