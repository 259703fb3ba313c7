"""Files, rows or items in, one suite out."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, TypeAlias

from jevify.core.errors import InputError
from jevify.core.files import reading
from jevify.core.prompt_files import PromptSource, as_question
from jevify.core.questions import Option, Question, as_text
from jevify.suites.accounts import IGNORED, ColumnUse
from jevify.suites.classes import doubtful_warnings, found_classes, lookalike_warnings
from jevify.suites.drafted_file import DraftedFile
from jevify.suites.drafts import Draft
from jevify.suites.formats import open_source
from jevify.suites.formats.content import MAX_FILE_BYTES
from jevify.suites.formats.objects import frame_rows, read_rows
from jevify.suites.given_options import Options, OptionsFile, given_options
from jevify.suites.items import Item, Suite, check_items
from jevify.suites.names import plain
from jevify.suites.records import TableSource, listed, located, quoted
from jevify.suites.settings import SuiteSettings
from jevify.suites.template import ItemTemplate

WARNINGS_OF_A_KIND = 20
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
    described = given_options(options, options_file, warnings.append)
    settings = SuiteSettings(
        question=None if question is None else as_text(question),
        template=None if template is None else ItemTemplate(as_text(template)),
        columns={**(columns or {}), **({} if group is None else {"group": group})},
        options=list(described),
        prompt=None if prompt is None else as_question(prompt),
        constants=set,
        descriptions=described,
        ignore=[ignore] if isinstance(ignore, str) else ignore,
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
    if question or template or settings.columns or described or prompt or ignore:
        raise InputError(
            "Items are complete as they are. "
            "Leave out `question`, `template`, `columns`, `group`, "
            "`options`, `ignore` and `prompt`."
        )
    check_items(entries)
    return paths if isinstance(paths, Suite) else Suite(tuple(entries))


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
    files = list(map(partial(DraftedFile.read, given=settings), sources))
    paths = [file.source.path for file in files]
    # From all files together, so that one which lacks a class still offers it.
    answers = [answer for file in files for answer in file.class_answers()]
    with located(", ".join(map(str, paths))):
        classes = found_classes(answers)
    layouts = tuple(file.settle(classes) for file in files)
    builder = _ItemBuilder(settings.prompt)
    file_names = Counter(path.name for path in paths)
    for path, file in zip(paths, files, strict=True):
        is_clear = path.name and file_names[path.name] == 1
        builder.add(file.drafts, file.source, path.name if is_clear else str(path))
    # A file is read more than once, and so says some things more than once.
    warnings += dict.fromkeys(warning for file in files for warning in file.source.warnings)
    omissions = list(dict.fromkeys(one for file in files for one in file.source.omissions))
    if unused := list(dict.fromkeys(n for file in files for n in file.accounts.unused_text())):
        omissions.append(f"These columns hold text, and were not used: {listed(unused, 40)}.")
        warnings.append(f"{omissions[-1]} Use one with `columns`, or set it aside with `ignore`.")
    columns = _all_columns(files)
    warnings += _idle_ignores(columns, settings)
    warnings += lookalike_warnings(map(Option, settings.options) if settings.options else classes)
    warnings += doubtful_warnings(answers) + builder.warnings()
    if (
        settings.question
        and "answer" not in settings.columns
        and all(i.question.type == "noul" and i.gold is None for i in builder.items)
    ):
        warnings.append(
            "No classes were found, so the question is asked as yes or no. For a choice, give "
            '`options`, or the column of classes with `columns={"answer": "NAME"}`.'
        )
    return Suite(tuple(builder.items), tuple(warnings), layouts, columns, tuple(omissions))


def _all_columns(files: Sequence[DraftedFile]) -> tuple[ColumnUse, ...]:
    """Files that use a column alike share its line."""
    columns: dict[tuple[str, str], ColumnUse] = {}
    for column in (column for file in files for column in file.accounts.table()):
        if not columns.setdefault((column.name, column.use), column).example:
            columns[column.name, column.use] = column
    return tuple(columns.values())


def _idle_ignores(columns: Sequence[ColumnUse], settings: SuiteSettings) -> list[str]:
    ignored = {plain(column.name) for column in columns if column.use == IGNORED}
    return [
        f"`ignore` names {quoted(given)}, which is no column."
        for given in settings.ignore
        if plain(given) not in ignored and not ignored.issuperset(map(plain, given.split(",")))
    ]


class _ItemBuilder:
    """Turns drafts into items with unique ids, noting what is odd in them."""

    def __init__(self, own: Question | None) -> None:
        self._own = own
        self.items: list[Item] = []
        self._rows = 0
        self._uses_of_id: dict[str, int] = {}
        self._oddities: Counter[str] = Counter()
        self._warnings: list[str] = []
        self._shared_question = lru_cache(maxsize=1024)(Question)

    def add(self, drafts: list[Draft], source: TableSource, file: str) -> None:
        """Empties `drafts`, so that they and the items are never both held."""
        drafts.reverse()
        while drafts:
            draft = drafts.pop()
            self._rows += draft.starts_row
            if not draft.fault:
                self.items.append(self._item(draft, source.where(draft.line), file))

    def warnings(self) -> list[str]:
        return self._warnings + [
            f"{count - WARNINGS_OF_A_KIND} more items have {kind}."
            for kind, count in self._oddities.items()
            if count > WARNINGS_OF_A_KIND
        ]

    def _item(self, draft: Draft, where: str, file: str) -> Item:
        with located(where):
            question = self._own or self._shared_question(
                draft.type, draft.instructions, draft.options
            )
        # Counting through the suite keeps ids, and so the digest, free of file names.
        wanted = (draft.id or str(self._rows)) + (f"/{draft.part}" if draft.part else "")
        id = self._unique(wanted)
        if id != wanted:
            self._note(where, id, "a repeated id", "It was renamed.")
        if len(set(question.options)) < len(question.options):
            self._note(where, id, "two options with the same text", "Both are kept.")
        if any(not (o.name.strip() or o.description) for o in question.options):
            self._note(where, id, "an empty option", "It is kept.")
        if not (draft.instructions.strip() or draft.state.strip() or draft.images):
            self._note(where, id, "an empty question", "It is kept.")
        for name in draft.blanks:
            self._note(where, id, f"an empty {{{name}}}", "It is kept.")
        return Item(id, question, draft.gold, draft.state, draft.images, file, draft.group)

    def _unique(self, wanted: str) -> str:
        id = wanted
        while id in self._uses_of_id:
            self._uses_of_id[wanted] += 1
            id = f"{wanted}#{self._uses_of_id[wanted]}"
        self._uses_of_id[id] = 1
        return id

    def _note(self, where: str, id: str, kind: str, outcome: str) -> None:
        self._oddities[kind] += 1
        if self._oddities[kind] <= WARNINGS_OF_A_KIND:
            self._warnings.append(f"{where}: item {quoted(id)} has {kind}. {outcome}")
