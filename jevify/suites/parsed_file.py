"""One file between reading and its items: the decisions that need all of its rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

from jevify.core.errors import InputError
from jevify.core.questions import Option
from jevify.suites.answers import ANY_READING, Reading, settle_answers, truth, whole_number
from jevify.suites.classes import given_classes
from jevify.suites.column_usage import ColumnUsage, ColumnUse
from jevify.suites.layouts.lettering import remove_letters
from jevify.suites.layouts.published import recognise
from jevify.suites.layouts.roles import ColumnRoles, find_roles, unused_columns
from jevify.suites.layouts.rows import NO_STATE, NO_VALUE, SAVE_AGAIN, RowParser
from jevify.suites.parsed_rows import YES_NO, ParsedRow, is_yes_no
from jevify.suites.sampling import check_paths, sample_columns
from jevify.suites.settings import SuiteSettings, columns_keyword
from jevify.tables.names import OPTIONAL_STATE, plain
from jevify.tables.source import TableSource, listed, located, quoted

_INDEX_COLUMNS = ("gold", "answerindex", "answeridx")
_PLACES_NAMED = 5


@dataclass(frozen=True)
class FileSummary:
    """How a file was understood. Its `source` gives no rows."""

    source: TableSource
    layout: str
    columns: list[ColumnUse]
    unused_text: list[str]


@dataclass
class ParsedFile:
    """One file's rows as rows of items, whose golds are not yet settled."""

    source: TableSource
    roles: ColumnRoles
    settings: SuiteSettings
    usage: ColumnUsage
    rows: list[ParsedRow]

    @classmethod
    def read(cls, source: TableSource, given: SuiteSettings) -> Self:
        samples = sample_columns(source, given)
        kept = {name: value for name, value in samples.items() if not given.ignores(name)}
        published = recognise(list(samples))
        settings = published.completed(given, list(kept))
        with located(source.path):
            roles = find_roles(kept, published, settings)
            check_paths(source, roles.columns, kept, settings)
        if settings.question and not given.question:
            source.warn(
                f"{source.path} has no question, so {quoted(settings.question)} is asked. "
                "Give your own with `question`."
            )
        drafter = RowParser(source, roles, settings)
        usage = ColumnUsage(roles, list(samples), given)
        rows = drafter.read(usage.add)
        # Dropping the reader frees what it holds.
        rowless = replace(source, rows=list, skim=None, every_row=None, top=list)
        file = cls(rowless, roles, settings, usage, rows)
        file._leave_out_faulty()
        if not settings.prompt:
            remove_letters(file.asked)
        return file

    @property
    def asked(self) -> list[ParsedRow]:
        return [row for row in self.rows if not row.fault]

    @property
    def asks_each_row_its_own_question(self) -> bool:
        return self.roles.question is not None and not self.settings.options

    def class_answers(self) -> Iterator[str]:
        """The answers from which the suite's classes are drawn."""
        if not (self.asks_each_row_its_own_question or self.settings.options):
            yield from (d.answer for d in self.asked if d.answer and not d.options)

    def settle(self, classes: tuple[Option, ...]) -> FileSummary:
        """Give every row its options and gold, and say how the file was understood."""
        if self.settings.options:
            classes = given_classes(self.settings.options, self.settings.descriptions or {})
        if bare := [row for row in self.asked if not row.options]:
            self._give_options(bare, classes)
        with located(self.source.path):
            self.usage.check()
        kinds: dict[tuple[str, str, bool], list[ParsedRow]] = {}
        for row in self.asked:
            kinds.setdefault((row.part, row.type, bool(row.labels)), []).append(row)
        column = self.roles.answer or "gold"
        meanings = [
            settle_answers(rows, self._readings(rows), column, self.source)
            for rows in kinds.values()
        ]
        meaning = " or ".join(dict.fromkeys(filter(None, meanings)))
        self._warn_if_unscored()
        format = ", ".join(filter(None, (self.source.format, self.roles.published.name)))
        layout = f"{self.source.path}: {format}; {self.roles.describe()}"
        layout += f", as {meaning}" if meaning and self.roles.answer else ""
        return FileSummary(self.source, layout, self.usage.table(), self.usage.unused_text())

    def _leave_out_faulty(self) -> None:
        faulty: dict[str, list[ParsedRow]] = {}
        for row in self.rows:
            if row.fault:
                faulty.setdefault(row.fault, []).append(row)
        stateless = faulty.get(NO_STATE, [])
        is_own_question = self.roles.question or self.roles.requests
        is_optional = set(map(plain, self.roles.state)) <= set(OPTIONAL_STATE)
        is_usual = self._often_lacks_state()
        if stateless and is_own_question and (is_usual or is_optional or not self.asked):
            for row in faulty.pop(NO_STATE):
                row.fault = ""
            if not is_usual:
                self.source.warn(
                    f"{self.source.where(stateless[0].line)}: {listed(self.roles.state)} is empty. "
                    f"{len(stateless):,} of the {len(self.rows):,} items are asked with no state."
                )
        for fault, rows in faulty.items():
            advice = SAVE_AGAIN if fault == NO_VALUE else "Fill in what is missing."
            if fault == NO_STATE and is_own_question:
                advice += " If a row may go without, name the column 'context'."
            if len(rows) == len(self.rows):
                raise InputError(f"{self.source.path}: every row has {fault}. {advice}")
            count = f"{len(rows):,} of the {len(self.rows):,} items"
            places = ", ".join(str(row.line) for row in rows[:_PLACES_NAMED])
            more = " and on" if rows[_PLACES_NAMED:] else ""
            self.source.omit(
                f"not asked, for having {fault}: {count} ({self.source.unit} {places}{more}).",
                advice,
            )
        if not self.asked:
            raise InputError(f"{self.source.path}: every row has {' or '.join(faulty)}. Mend them.")

    def _often_lacks_state(self) -> bool:
        # Rows that name their own fields, as `jevify suite` prints them, may differ in kind.
        usual = {"hint", "state"} if self.source.columns is None else {"hint"}
        return (
            self.roles.published.has_optional_passage or set(map(plain, self.roles.state)) <= usual
        )

    def _give_options(self, bare: list[ParsedRow], classes: tuple[Option, ...]) -> None:
        if self.roles.has_own_options:
            raise InputError(f"{self.source.where(bare[0].line)}: no options. List at least two.")
        if self.asks_each_row_its_own_question:
            self._check_is_yes_or_no(bare)
            classes = YES_NO
        elif all(whole_number(option.name) is not None for option in classes):
            self._warn_of_bare_numbers(classes)
        for row in bare:
            row.options = classes
            if is_yes_no(classes):
                row.type = "noul"

    def _check_is_yes_or_no(self, bare: list[ParsedRow]) -> None:
        answers = [row.answer for row in bare if row.answer not in (None, "-1")]
        unused = unused_columns(self.roles)
        if answers:
            fits = sum(truth(a or "") is not None or a in ("0", "1") for a in answers)
            # A few misfits are reported with their lines later.
            is_noul = fits > len(answers) / 2 and not (
                len(unused) > 1 and self._may_be_indexes(bare)
            )
        else:
            is_noul = bool(self.roles.state or self.roles.images) or not unused
        if not is_noul:
            raise InputError(
                f"{self.source.where(bare[0].line)}: no options were found, and this is not a "
                f"yes/no file; the columns are {listed(self.roles.columns.names)}. Name the "
                'options with `columns={"options": "NAME,NAME"}` or `options`, or give '
                "`question` if the answers are classes."
            )

    def _may_be_indexes(self, rows: list[ParsedRow]) -> bool:
        """Whether the answers are 0 and 1 with no passage, as they are for two unknown options."""
        return not self.roles.state and _all_numbers(rows)

    def _readings(self, rows: list[ParsedRow]) -> tuple[Reading, ...]:
        roles, kind = self.roles, rows[0].type
        if roles.reading:
            return (roles.reading,)
        if self.settings.prompt:
            is_yes_or_no = [truth(name) for name in self.settings.prompt.names] == [True, False]
            return ("text", "truth") if is_yes_or_no else ("text",)
        if roles.requests:
            readings: dict[str, tuple[Reading, ...]] = {"noul": ("truth",)}
            return readings.get(kind, ("text", "index"))
        is_index = plain(roles.answer or "") in _INDEX_COLUMNS and _all_numbers(rows)
        if is_index and (roles.has_own_options or roles.type or self.settings.options):
            return ("index",)
        if kind == "noul":
            if is_index and any(row.answer for row in rows):
                raise InputError(
                    f"{self.source.path}: 0 and 1 in {quoted(roles.answer or '')} are ambiguous: "
                    "yes is option 0, but 1 means true. Write true and false, or give "
                    f"{columns_keyword('gold', roles.answer or '')} if 0 is yes."
                )
            return ("truth",)
        if not (roles.has_own_options or self.settings.options or roles.question):
            return ("text",)
        return ANY_READING

    def _warn_of_bare_numbers(self, classes: tuple[Option, ...]) -> None:
        if not self.settings.options:
            self.source.warnings.append(
                f"{self.source.path}: the classes are bare numbers "
                f"({listed([option.name for option in classes], 4)}). Unless `question` explains "
                'them, name each in order, as in `options=["no", "yes"]`.'
            )

    def _warn_if_unscored(self) -> None:
        asked = self.asked
        unscored = [row for row in asked if row.gold is None]
        unused = unused_columns(self.roles)
        declined = "answer" in self.settings.columns
        if 0 < len(unscored) < len(asked):
            self.source.warnings.append(
                f"{self.source.where(unscored[0].line)}: no answer. {len(unscored)} of the "
                f"{len(asked)} items have none, and will be asked but not scored."
            )
        elif unscored and not (self.roles.answer or self.roles.requests or declined) and unused:
            self.source.warnings.append(
                f"{self.source.path}: no column is known to hold answers, so nothing will be "
                f"scored. If one of {listed(unused)} does, give {columns_keyword('answer')}."
            )


def _all_numbers(rows: list[ParsedRow]) -> bool:
    return all(whole_number(d.answer.lstrip("-")) is not None for d in rows if d.answer)
