"""One file between reading and its items: the decisions that need all of its rows."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

from jevify.core.content import Picture
from jevify.core.display import listed, quoted
from jevify.core.errors import InputError
from jevify.core.flags import flag
from jevify.core.questions import Option
from jevify.suites.answers import (
    ANY_READING,
    Readings,
    by_name_first,
    settle_answers,
    truth,
    whole_number,
)
from jevify.suites.bad_rows import (
    SKIPPED,
    by_record,
    expect_bad_rows,
    list_skipped,
    places_of,
    stand_ins,
)
from jevify.suites.column_usage import ColumnUsage
from jevify.suites.formats import check_length
from jevify.suites.free_text import is_statement
from jevify.suites.items import ColumnUse, check_own_pictures
from jevify.suites.layouts.columns import Columns, is_filled, value_at
from jevify.suites.layouts.lettering import remove_letters, without_letters
from jevify.suites.layouts.pictures import may_share_images, shared_images
from jevify.suites.layouts.published import recognise
from jevify.suites.layouts.roles import find_roles, unused_columns
from jevify.suites.layouts.rows import NO_STATE, OPEN, RowParser
from jevify.suites.parsed_rows import YES_NO, ParsedRow
from jevify.suites.settings import SuiteSettings, column_flag
from jevify.suites.splits import is_split, split_of, unsettled_split_column
from jevify.tables.names import OPTIONAL_STATE, plain
from jevify.tables.source import (
    ADVICE_ON_CELLS,
    MAX_ITEMS,
    Fields,
    Record,
    TableSource,
    located,
    too_many,
)

_INDEX_COLUMNS = ("gold", "answerindex", "answeridx")
_RESULT_COLUMNS = {"gold_option", "label_mass", "error_bound"}
_ROWS_SAMPLED = 1000
_PLACES_NAMED = 5


@dataclass(frozen=True)
class Conventions:
    """What holds for every row of a file, and no one row can tell."""

    classes: tuple[Option, ...]  # for the rows that have no options
    has_letters: bool  # whether options begin with their own letters
    may_lack_state: bool

    def apply(self, row: ParsedRow) -> None:
        if self.may_lack_state and row.fault == NO_STATE:
            row.fault = ""
        if self.has_letters:
            remove_letters(row)
        if not row.options:
            row.options = self.classes
            row.type = "noul" if self.classes == YES_NO else row.type


@dataclass(frozen=True)
class FileSummary:
    """How a file was understood. Its `source` gives no rows."""

    source: TableSource
    layout: str
    columns: list[ColumnUse]
    unused_text: list[str]
    conventions: Conventions
    has_own_options: bool
    splits: set[str]


def parser_for(
    sources: Sequence[TableSource], given: SuiteSettings, columns: Sequence[str] | None
) -> RowParser:
    """For files that are one table, from a first look at what their columns hold."""
    for source in sources:
        _check_first_line(source, given)
    samples = _first_values((record for one in sources for record in one.records()), columns)
    kept = {name: value for name, value in samples.items() if not given.ignores(name)}
    published = recognise(list(samples))
    settings = published.completed(given, list(kept))
    if settings.holds_examples:
        settings = without_absent_golds(settings, list(kept))
        if (state := settings.examples_of) and kept.keys() >= set(state):
            settings = settings.but(columns={"state": ",".join(state), **settings.columns})
    with located(sources[0].path):
        if samples.keys() >= _RESULT_COLUMNS and not (given.prompt or "state" in given.columns):
            raise InputError(
                "it holds a run's results, which lack the options. Name the file that the run "
                f"read. To ask something new, give {flag('question')} and "
                f"{column_flag('state', 'state')}."
            )
        roles = find_roles(kept, published, settings, sources[0].folder)
        _check_paths(sources, roles.columns, kept, settings)
        parser = RowParser(roles, settings, list(samples))
        if "index" in kept and "image" in roles.images and may_share_images(kept["image"]):
            parser.shared_images = shared_images(
                lambda: (fields for one in sources for _, fields in one.records()), "index", "image"
            )
    if settings.wording and not given.wording:
        sources[0].warn(
            f"{sources[0].path} has no question, so {quoted(settings.wording)} is asked. "
            f"Give your own with {flag('question')}."
        )
    return parser


def _check_first_line(source: TableSource, given: SuiteSettings) -> None:
    if not (first := source.possible_header) or "text" in given.columns.values():
        return
    as_header = f"If it is the header, give {column_flag('state', first)}."
    if not is_statement(first):
        raise InputError(
            f"{source.path}: {quoted(first)} could be the header or the first row. {as_header} "
            f"If it is a row, give {column_flag('state', 'text')}."
        )
    source.warn(f"{source.path}: {quoted(first)} was taken for an item. {as_header}")


def without_absent_golds(settings: SuiteSettings, names: Sequence[str]) -> SuiteSettings:
    """One mapping serves a table and its examples, and only one of them need have golds."""
    find = Columns(names, {}).find_nested
    absent = [one for one in settings.gold_fields if not find(settings.columns.get(one, ""))]
    columns = {one: name for one, name in settings.columns.items() if one not in absent or not name}
    return settings.but(columns=columns)


class ParsedFile:
    """Takes a file's records one by one, and then settles their options and golds."""

    def __init__(self, source: TableSource, parser: RowParser, given: SuiteSettings) -> None:
        """`given` are the user's own settings, without what a published layout adds."""
        # Dropping the reader frees what it holds.
        self.source = replace(source, rows=list, skim=None, every_row=None, top=list)
        self.rows: list[ParsedRow] = []
        self.class_answers: Counter[str] = Counter()  # from which the classes are drawn
        self._splits: set[str] = set()
        self._parser, self._roles, self._settings = parser, parser.roles, parser.settings
        usage_settings = parser.settings if given.holds_examples else given
        self._usage = ColumnUsage(parser.roles, parser.all_columns, usage_settings)
        may_guess = given.guesses or given.holds_examples
        self._draws_classes = may_guess and not parser.roles.question
        self._is_whole = True
        self._with_options = self._with_letters = 0
        self._blanks: dict[str, tuple[int, int]] = {}  # for each name: the first line, the count

    @property
    def state_columns(self) -> Sequence[str]:
        return self._roles.state

    @classmethod
    def read(cls, source: TableSource, given: SuiteSettings) -> Self:
        check_length(expect_bad_rows(source, given))
        given = given.with_first_names(source)
        file = cls(source, parser_for([source], given, source.columns), given)
        split, unparsed = unsettled_split_column(file._roles, given), set()
        for line, fields in source.records():
            if split and is_split(name := split_of(fields, split)):
                file._splits.add(name)
            try:
                with located(source.where(line)):
                    file.rows += file.parse(line, fields)
            except InputError as error:
                source.bad_rows.add(line, error)
                file.rows += stand_ins(line, given)
                unparsed.add(line)
            if len(file.rows) > MAX_ITEMS:
                raise too_many(source.path)
        if unread := {line for line, _ in source.bad_rows.found} - unparsed:
            file.rows += (row for line in unread for row in stand_ins(line, given))
            file.rows.sort(key=lambda row: row.line)
        return file

    def parse(self, line: int, fields: Fields) -> list[ParsedRow]:
        """A record's rows. Those that need a gold or an option are for the caller to keep."""
        self._usage.add(fields := self._parser.cleaned(fields))
        rows = self._parser.parse(self.source, line, fields)
        for row in rows:
            if row.options and not (self._settings.questions or self._settings.options):
                self._with_options += 1
                self._with_letters += bool(without_letters(row))
            elif row.answer and self._draws_classes and not (row.options or row.fault):
                self.class_answers[row.answer] += 1
        for name in () if rows[0].fault else rows[0].blanks:
            first, count = self._blanks.get(name, (line, 0))
            self._blanks[name] = first, count + 1
        return rows

    def settle(self, classes: tuple[Option, ...], *, is_whole: bool = True) -> FileSummary:
        """Give every row its options and gold. Unless `is_whole`, `rows` are only a sample."""
        is_judged = self._roles.pair and self._settings.is_literal
        conventions = Conventions(
            classes=YES_NO if self._roles.question else classes,
            # Only where most rows have them: in a single row, `A. thaliana, B. subtilis` are names.
            has_letters=2 * self._with_letters > self._with_options and not is_judged,
            may_lack_state=self._may_lack_state(),
        )
        self._is_whole = is_whole
        if is_whole:
            self._report_faults(conventions)
        faults = ("", NO_STATE) if conventions.may_lack_state else ("",)
        asked = [row for row in self.rows if row.fault in faults]
        if bare := [row for row in asked if not row.options]:
            self._check_bare(bare, classes, has_others=len(bare) < len(asked))
        with located(self.source.path):
            self._usage.check()
        kinds: dict[tuple[str, str, bool], list[ParsedRow]] = {}
        for row in asked:
            conventions.apply(row)
        if is_whole:
            self._check_items(asked)
        for row in (row for row in asked if not row.fault):
            kinds.setdefault((row.part, row.type, bool(row.labels)), []).append(row)
        meanings = dict.fromkeys(map(self._settle_golds, kinds.values()))
        self._skip_whole_records()
        if is_whole and not self._settings.holds_examples:
            self._warn_if_unscored([row for row in asked if not row.fault])
        for name, (line, count) in self._blanks.items():
            self.source.warn(
                f"{self.source.where(line)}: this row has an empty {{{name}}}. Such rows are "
                f"still asked ({count:,} in all)."
            )
        usage, has_own_options = self._usage, self._roles.has_own_options
        layout = self._layout(" or ".join(filter(None, meanings)))
        return FileSummary(
            self.source,
            layout,
            usage.table(),
            usage.unused_text(),
            conventions,
            has_own_options,
            self._splits,
        )

    def _reject(self, row: ParsedRow, error: InputError) -> None:
        """A sample's row stands for others that are asked all the same, and loses only its gold."""
        self.source.bad_rows.add(row.line, error)
        row.fault = SKIPPED if self._is_whole else row.fault

    def _check_items(self, rows: list[ParsedRow]) -> None:
        """Pictures take time, so unless bad rows are skipped they wait until some are chosen."""
        checked: set[Picture] = set()
        for row in (row for row in rows if not row.fault):
            try:
                if len(row.options) < 2 or self._settings.skips_bad_rows:
                    check_own_pictures(row.as_item(""), checked)
            except InputError as error:
                self._reject(row, error.within(f"{self.source.where(row.line)}:"))

    def _skip_whole_records(self) -> None:
        if not (found := self.source.bad_rows.found):
            return
        list_skipped(self.source, "row" if self._is_whole else "gold")
        for rows in by_record(self.rows) if self._is_whole else ():
            if any(row.fault == SKIPPED for row in rows):
                for row in rows:
                    row.fault = SKIPPED
        if self._is_whole and all(row.fault for row in self.rows):
            raise InputError(f"No row of {self.source.path} can be asked. {min(found)[1]}")

    def _layout(self, meaning: str) -> str:
        format = ", ".join(filter(None, (self.source.format, self._roles.published.name)))
        layout = f"{self.source.path}: {format}; {self._roles.describe()}"
        return f"{layout}, as {meaning}" if meaning and self._roles.answer else layout

    def _may_lack_state(self) -> bool:
        roles = self._roles
        is_optional = set(map(plain, roles.state)) <= set(OPTIONAL_STATE)
        is_never_there = all(row.fault for row in self.rows)
        has_own_question = bool(roles.question or roles.requests)
        return has_own_question and (self._often_lacks_state() or is_optional or is_never_there)

    def _often_lacks_state(self) -> bool:
        # Rows that name their own fields, as `jevify suite` prints them, may differ in kind.
        usual = {"hint", "state"} if self.source.columns is None else {"hint"}
        roles = self._roles
        return roles.published.has_optional_passage or set(map(plain, roles.state)) <= usual

    def _report_faults(self, conventions: Conventions) -> None:
        source, faulty = self.source, dict[str, list[ParsedRow]]()
        for row in self.rows:
            if row.fault and row.fault != SKIPPED:
                faulty.setdefault(row.fault, []).append(row)
        stateless = faulty.pop(NO_STATE, []) if conventions.may_lack_state else []
        if stateless and not self._often_lacks_state():
            source.warn(
                f"{source.where(stateless[0].line)}: {listed(self._roles.state)} is empty. "
                f"{len(stateless):,} of the {len(self.rows):,} items are asked with no state."
            )
        for fault, rows in faulty.items():
            advice = ADVICE_ON_CELLS.get(fault, "Fill in what is missing.")
            if fault == OPEN:
                advice = "jevify asks only questions that have options."
            if fault == NO_STATE and (self._roles.question or self._roles.requests):
                advice += " If the state is optional, rename its column to 'context'."
            if len(rows) == len(self.rows):
                raise InputError(f"{source.path}: every row has {fault}. {advice}")
            count = f"{len(rows):,} of the {len(self.rows):,}"
            places = places_of(source, (row.line for row in rows), _PLACES_NAMED)
            source.omit(f"items that have {fault} are not asked: {count} ({places}).", advice)
        if sum(map(len, faulty.values())) == len(self.rows):
            raise InputError(f"{source.path}: every row has {' or '.join(faulty)}. Mend them.")

    def _check_bare(
        self, bare: list[ParsedRow], classes: tuple[Option, ...], *, has_others: bool
    ) -> None:
        """Rows with no options get the classes, or yes and no."""
        roles, where = self._roles, self.source.where
        if roles.has_own_options or (roles.question and not self._is_yes_or_no(bare)):
            if not (roles.has_own_options or has_others):
                raise InputError(
                    f"{where(bare[0].line)}: no options were found, and this is not a yes/no file; "
                    f"the columns are {listed(roles.columns.names)}. Name the options with "
                    f"{column_flag('options', 'NAME,NAME')} or {flag('options')}, or give "
                    f"{flag('question')} if the answers are classes."
                )
            for row in bare:
                error = InputError(
                    f"{where(row.line)}: this row has no options. List at least two."
                )
                if not self._is_whole:
                    raise error
                self._reject(row, error)
            return
        if not self._roles.question and all(whole_number(one.name) is not None for one in classes):
            self.source.warn(
                f"{self.source.path}: the classes are bare numbers "
                f"({listed([option.name for option in classes], 4)}). Unless {flag('question')} "
                f"explains them, name them in order, as in {flag('options', ['no', 'yes'])}."
            )

    def _is_yes_or_no(self, bare: list[ParsedRow]) -> bool:
        roles = self._roles
        unused = unused_columns(roles)
        if not (answers := [row.answer for row in bare if row.answer not in (None, "-1")]):
            return bool(roles.state or roles.images) or not unused
        # With no passage, 0 and 1 may as well be the indexes of two unknown options.
        if len(unused) > 1 and not roles.state and _all_numbers(bare):
            return False
        # A few misfits are reported with their lines later.
        fits = sum(truth(answer or "") is not None or answer in ("0", "1") for answer in answers)
        return fits > len(answers) / 2

    def _settle_golds(self, rows: list[ParsedRow]) -> str | None:
        column = self._roles.answers.get(rows[0].part) or self._roles.answer or "gold"
        return settle_answers(rows, self._readings(rows, column), column, self.source, self._reject)

    def _readings(self, rows: list[ParsedRow], column: str) -> Readings:
        roles, settings, kind = self._roles, self._settings, rows[0].type
        if roles.reading and roles.reading != "index":
            return [(roles.reading,)]
        if roles.requests and not roles.reading:
            return [("truth",) if kind == "noul" else ("text", "index")]
        is_index = roles.reading or (plain(column) in _INDEX_COLUMNS and not settings.prompt)
        if kind == "noul" and "answer" in settings.columns and not roles.has_own_options:
            is_index = False
        has_numbers = any(row.answer for row in rows) and _all_numbers(rows)
        if is_index and has_numbers and (found := self._readings_of_an_index(kind, column)):
            return found
        if settings.prompt or kind == "noul":
            return [("text",), ("truth",)]
        if not (roles.has_own_options or roles.question or settings.options or settings.questions):
            # The classes were drawn from these very answers, unless those are the examples'.
            return by_name_first(rows[0].options) if settings.holds_examples else [("text",)]
        is_by_name = settings.is_literal and not roles.has_own_options
        return by_name_first(rows[0].options) if is_by_name else [ANY_READING]

    def _readings_of_an_index(self, kind: str, column: str) -> Readings:
        """For whole numbers in a column that is called, or said to be, an index."""
        roles, settings = self._roles, self._settings
        if roles.has_own_options or roles.type:
            return [("index",)]
        if kind == "noul" and (settings.is_literal or not roles.reading):
            raise InputError(
                f"{self.source.path}: 0 and 1 in {quoted(column)} are ambiguous: yes is option 0, "
                "but 1 means true. Write true and false, or give "
                f"{column_flag('answer', column)} if 1 is yes."
            )
        if not settings.is_literal and (roles.reading or settings.options or settings.questions):
            return [("index",), ("text",)]
        return []

    def _warn_if_unscored(self, asked: list[ParsedRow]) -> None:
        roles, path = self._roles, self.source.path
        unscored, unused = [row for row in asked if row.gold is None], unused_columns(roles)
        declined = "answer" in self._settings.columns
        field = self._settings.gold_fields[0] if self._settings.ids[1:] else "answer"
        if 0 < len(unscored) < len(asked):
            self.source.warn(
                f"{self.source.where(unscored[0].line)}: this row has no answer. Items without "
                f"one are asked but not scored ({len(unscored):,} of the {len(asked):,})."
            )
        elif unscored and not (roles.answer or roles.requests or declined) and unused:
            self.source.warn(
                f"{path}: no column is known to hold answers, so nothing will be scored. If one "
                f"of {listed(unused)} does, give {column_flag(field)}."
            )


def _all_numbers(rows: Iterable[ParsedRow]) -> bool:
    return all(whole_number(row.answer.lstrip("-")) is not None for row in rows if row.answer)


def _first_values(records: Iterable[Record], columns: Sequence[str] | None) -> Fields:
    """Every column with its first value, or None. Unless they are known, every record is read."""
    samples: Fields = dict.fromkeys(columns or ())
    for count, (_, fields) in enumerate(records, 1):
        for name, value in fields.items():
            if samples.get(name) is None:
                samples[name] = value if is_filled(value) else None
        if columns and (count >= _ROWS_SAMPLED or None not in samples.values()):
            break
    return samples


def _check_paths(
    sources: Sequence[TableSource], columns: Columns, samples: Fields, settings: SuiteSettings
) -> None:
    """A path such as `doc.text` must reach a value in some row."""
    for field in settings.columns:
        for path in columns.mapped(field):
            values = (value_at(fields, path) for one in sources for _, fields in one.records())
            if path not in samples and all(value is None for value in values):
                raise InputError(
                    f"{column_flag(field, path)} matches no value in any row. "
                    f"{_what_is_there(samples, path)}"
                )


def _what_is_there(samples: Fields, path: str) -> str:
    while "." in path and value_at(samples, path) is None:
        path = path.rpartition(".")[0]
    found = value_at(samples, path)
    if not isinstance(found, dict | list):
        return f"{quoted(path)} holds no object or list."
    keys = found if isinstance(found, dict) else range(len(found))
    return f"Choose from {listed([f'{path}.{key}' for key in keys])}."
