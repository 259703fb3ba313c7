"""From the rows of several files to items with unique ids, and to what is said of them all."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from jevify.core.display import listed, quoted
from jevify.core.errors import InputError
from jevify.core.flags import flag
from jevify.core.questions import is_open_question
from jevify.suites.classes import doubtful_warnings, found_classes, lookalike_warnings
from jevify.suites.column_usage import IGNORED
from jevify.suites.items import ColumnUse, Item, Suite
from jevify.suites.parsed_file import FileSummary
from jevify.suites.parsed_rows import ParsedRow
from jevify.suites.settings import SuiteSettings, column_flag
from jevify.suites.splits import check_one_split
from jevify.tables.names import plain
from jevify.tables.source import located

WARNINGS_OF_A_KIND = 20


class SuiteBuilder:
    """It is given the files in order, and holds no item. `answers` are those of all files."""

    def __init__(
        self, settings: SuiteSettings, paths: Sequence[Path], answers: Counter[str]
    ) -> None:
        self._settings, self._answers = settings, answers
        # From all files together, so that one which lacks a class still offers it.
        with located(", ".join(map(str, paths))):
            self.classes = found_classes(answers.elements())
        self._file_names = Counter(path.name for path in paths)
        self._rows = self._left_out = 0
        self._uses_of_id: dict[str, int] = {}
        self._oddities: Counter[str] = Counter()
        self._warnings: list[str] = []

    def file_name(self, file: FileSummary) -> str:
        path = file.source.path
        return path.name if path.name and self._file_names[path.name] == 1 else str(path)

    def items(self, rows: list[ParsedRow], file: FileSummary) -> Iterator[Item]:
        """Empties `rows`, so that they and the items are never both held."""
        name = self.file_name(file)
        rows.reverse()
        while rows:
            row = rows.pop()
            self._rows += row.starts_row
            self._left_out += bool(row.fault)
            if not row.fault:
                yield self._item(row, file.source.where(row.line), name)

    def suite(self, files: Sequence[FileSummary], items: tuple[Item, ...]) -> Suite:
        """Call it once every file's items have been made."""
        settings = self._settings
        check_one_split([(file.source, file.splits) for file in files], settings.sheet is not None)
        # A file is read more than once, and so says some things more than once.
        warnings = list(dict.fromkeys(one for file in files for one in file.source.warnings))
        omissions = list(dict.fromkeys(one for file in files for one in file.source.omissions))
        if unused := list(dict.fromkeys(name for file in files for name in file.unused_text)):
            omissions.append(f"The model does not see the text in {listed(unused, 40)}.")
            warnings.append(
                f"{omissions[-1]} To show a column to the model, use {flag('columns')}. To silence "
                f"this warning, use {flag('ignore')}."
            )
        columns = _all_columns(files)
        warnings += _idle_ignores(columns, settings)
        given = [*settings.questions.values(), *filter(None, [settings.options])]
        for question in given:
            warnings += lookalike_warnings(question.options)
        # Offered as two, they would share one class's probability and its golds.
        if not given and (alike := lookalike_warnings(self.classes)):
            raise InputError(f"{alike[0]} If not, name all the classes with {flag('options')}.")
        warnings += doubtful_warnings(self._answers.elements()) + self._warnings
        warnings += [
            f"{count - WARNINGS_OF_A_KIND} more items have {kind}."
            for kind, count in self._oddities.items()
            if count > WARNINGS_OF_A_KIND
        ]
        is_bare = not (self._answers or any(file.has_own_options for file in files))
        if is_bare and is_open_question(settings.wording or ""):
            raise InputError(
                f"{quoted(settings.wording or '')} has no options, and does not look like a yes/no "
                f"question. Give {flag('options')}, or the column of classes with "
                f"{column_flag('answer')}. For yes or no, give {flag('options', ['yes', 'no'])}."
            )
        if settings.wording and settings.guesses and is_bare and "answer" not in settings.columns:
            warnings.append(
                "No classes were found, so the question is asked as yes or no. For a choice, give "
                f"{flag('options')}, or the column of classes with {column_flag('answer')}."
            )
        layouts = tuple(file.layout for file in files)
        paths = tuple(file.source.path.absolute() for file in files)
        return Suite(
            items, tuple(warnings), layouts, columns, tuple(omissions), self._left_out, paths
        )

    def _item(self, row: ParsedRow, where: str, file: str) -> Item:
        # Counting through the suite keeps ids, and so the digest, free of file names.
        wanted = (row.id or str(self._rows)) + (f"/{row.part}" if row.part else "")
        id = self._unique(wanted)
        with located(where):
            item = row.as_item(id, file)
        options = item.question.options
        if id != wanted:
            self._note(where, id, "a repeated id", "It was renamed.")
        if len(set(options)) < len(options):
            self._note(where, id, "two options with the same text", "Both are kept.")
        if any(not (o.name.strip() or o.description) for o in options):
            self._note(where, id, "an empty option", "It is kept.")
        if not (row.instructions.strip() or row.state.strip() or row.images or row.values):
            self._note(where, id, "an empty question", "It is kept.")
        return item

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


def _all_columns(files: Sequence[FileSummary]) -> tuple[ColumnUse, ...]:
    """Files that use a column alike share its line."""
    columns: dict[tuple[str, str], ColumnUse] = {}
    for column in (column for file in files for column in file.columns):
        if not columns.setdefault((column.name, column.use), column).example:
            columns[column.name, column.use] = column
    return tuple(columns.values())


def _idle_ignores(columns: Sequence[ColumnUse], settings: SuiteSettings) -> list[str]:
    ignored = {plain(column.name) for column in columns if column.use == IGNORED}
    return [
        f"{flag('ignore')} names {quoted(given)}, but there is no such column."
        for given in settings.ignore
        if plain(given) not in ignored and not ignored.issuperset(map(plain, given.split(",")))
    ]
