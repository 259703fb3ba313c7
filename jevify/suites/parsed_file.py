"""One file between reading and its items: the decisions that need all of its rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

from jevify.core.errors import InputError
from jevify.core.questions import Option
from jevify.suites.answers import ANY_READING, Reading, settle_answers, truth, whole_number
from jevify.suites.classes import given_classes
from jevify.suites.column_usage import Accounts, ColumnUse
from jevify.suites.layouts.lettering import remove_letters
from jevify.suites.layouts.plan import ColumnRoles, make_plan, unused_columns
from jevify.suites.layouts.published import recognise
from jevify.suites.layouts.rows import NO_STATE, NO_VALUE, SAVE_AGAIN, Drafter
from jevify.suites.parsed_rows import YES_NO, Draft, is_yes_no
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
class DraftedFile:
    """One file's rows as drafts of items, whose golds are not yet settled."""

    source: TableSource
    plan: ColumnRoles
    settings: SuiteSettings
    accounts: Accounts
    drafts: list[Draft]

    @classmethod
    def read(cls, source: TableSource, given: SuiteSettings) -> Self:
        samples = sample_columns(source, given)
        kept = {name: value for name, value in samples.items() if not given.ignores(name)}
        published = recognise(list(samples))
        settings = published.completed(given, list(kept))
        with located(source.path):
            plan = make_plan(kept, published, settings)
            check_paths(source, plan.columns, kept, settings)
        if settings.question and not given.question:
            source.warn(
                f"{source.path} has no question, so {quoted(settings.question)} is asked. "
                "Give your own with `question`."
            )
        drafter = Drafter(source, plan, settings)
        accounts = Accounts(plan, list(samples), given)
        drafts = drafter.read(accounts.add)
        # Dropping the reader frees what it holds.
        rowless = replace(source, rows=list, skim=None, every_row=None, top=list)
        file = cls(rowless, plan, settings, accounts, drafts)
        file._leave_out_faulty()
        if not settings.prompt:
            remove_letters(file.asked)
        return file

    @property
    def asked(self) -> list[Draft]:
        return [draft for draft in self.drafts if not draft.fault]

    @property
    def asks_each_row_its_own_question(self) -> bool:
        return self.plan.question is not None and not self.settings.options

    def class_answers(self) -> Iterator[str]:
        """The answers from which the suite's classes are drawn."""
        if not (self.asks_each_row_its_own_question or self.settings.options):
            yield from (d.answer for d in self.asked if d.answer and not d.options)

    def settle(self, classes: tuple[Option, ...]) -> FileSummary:
        """Give every draft its options and gold, and say how the file was understood."""
        if self.settings.options:
            classes = given_classes(self.settings.options, self.settings.descriptions or {})
        if bare := [draft for draft in self.asked if not draft.options]:
            self._give_options(bare, classes)
        with located(self.source.path):
            self.accounts.check()
        kinds: dict[tuple[str, str, bool], list[Draft]] = {}
        for draft in self.asked:
            kinds.setdefault((draft.part, draft.type, bool(draft.labels)), []).append(draft)
        column = self.plan.answer or "gold"
        meanings = [
            settle_answers(drafts, self._readings(drafts), column, self.source)
            for drafts in kinds.values()
        ]
        meaning = " or ".join(dict.fromkeys(filter(None, meanings)))
        self._warn_if_unscored()
        format = ", ".join(filter(None, (self.source.format, self.plan.published.name)))
        layout = f"{self.source.path}: {format}; {self.plan.describe()}"
        layout += f", as {meaning}" if meaning and self.plan.answer else ""
        return FileSummary(self.source, layout, self.accounts.table(), self.accounts.unused_text())

    def _leave_out_faulty(self) -> None:
        faulty: dict[str, list[Draft]] = {}
        for draft in self.drafts:
            if draft.fault:
                faulty.setdefault(draft.fault, []).append(draft)
        stateless = faulty.get(NO_STATE, [])
        is_own_question = self.plan.question or self.plan.requests
        is_optional = set(map(plain, self.plan.state)) <= set(OPTIONAL_STATE)
        is_usual = self._often_lacks_state()
        if stateless and is_own_question and (is_usual or is_optional or not self.asked):
            for draft in faulty.pop(NO_STATE):
                draft.fault = ""
            if not is_usual:
                self.source.warn(
                    f"{self.source.where(stateless[0].line)}: {listed(self.plan.state)} is empty. "
                    f"{len(stateless):,} of the {len(self.drafts):,} items are asked with no state."
                )
        for fault, drafts in faulty.items():
            advice = SAVE_AGAIN if fault == NO_VALUE else "Fill in what is missing."
            if fault == NO_STATE and is_own_question:
                advice += " If a row may go without, name the column 'context'."
            if len(drafts) == len(self.drafts):
                raise InputError(f"{self.source.path}: every row has {fault}. {advice}")
            count = f"{len(drafts):,} of the {len(self.drafts):,} items"
            places = ", ".join(str(draft.line) for draft in drafts[:_PLACES_NAMED])
            more = " and on" if drafts[_PLACES_NAMED:] else ""
            self.source.omit(
                f"not asked, for having {fault}: {count} ({self.source.unit} {places}{more}).",
                advice,
            )
        if not self.asked:
            raise InputError(f"{self.source.path}: every row has {' or '.join(faulty)}. Mend them.")

    def _often_lacks_state(self) -> bool:
        # Rows that name their own fields, as `jevify suite` prints them, may differ in kind.
        usual = {"hint", "state"} if self.source.columns is None else {"hint"}
        return self.plan.published.has_optional_passage or set(map(plain, self.plan.state)) <= usual

    def _give_options(self, bare: list[Draft], classes: tuple[Option, ...]) -> None:
        if self.plan.has_own_options:
            raise InputError(f"{self.source.where(bare[0].line)}: no options. List at least two.")
        if self.asks_each_row_its_own_question:
            self._check_is_yes_or_no(bare)
            classes = YES_NO
        elif all(whole_number(option.name) is not None for option in classes):
            self._warn_of_bare_numbers(classes)
        for draft in bare:
            draft.options = classes
            if is_yes_no(classes):
                draft.type = "noul"

    def _check_is_yes_or_no(self, bare: list[Draft]) -> None:
        answers = [draft.answer for draft in bare if draft.answer not in (None, "-1")]
        unused = unused_columns(self.plan)
        if answers:
            fits = sum(truth(a or "") is not None or a in ("0", "1") for a in answers)
            # A few misfits are reported with their lines later.
            is_noul = fits > len(answers) / 2 and not (
                len(unused) > 1 and self._may_be_indexes(bare)
            )
        else:
            is_noul = bool(self.plan.state or self.plan.images) or not unused
        if not is_noul:
            raise InputError(
                f"{self.source.where(bare[0].line)}: no options were found, and this is not a "
                f"yes/no file; the columns are {listed(self.plan.columns.names)}. Name the "
                'options with `columns={"options": "NAME,NAME"}` or `options`, or give '
                "`question` if the answers are classes."
            )

    def _may_be_indexes(self, drafts: list[Draft]) -> bool:
        """Whether the answers are 0 and 1 with no passage, as they are for two unknown options."""
        return not self.plan.state and _all_numbers(drafts)

    def _readings(self, drafts: list[Draft]) -> tuple[Reading, ...]:
        plan, kind = self.plan, drafts[0].type
        if plan.reading:
            return (plan.reading,)
        if self.settings.prompt:
            is_yes_or_no = [truth(name) for name in self.settings.prompt.names] == [True, False]
            return ("text", "truth") if is_yes_or_no else ("text",)
        if plan.requests:
            readings: dict[str, tuple[Reading, ...]] = {"noul": ("truth",)}
            return readings.get(kind, ("text", "index"))
        is_index = plain(plan.answer or "") in _INDEX_COLUMNS and _all_numbers(drafts)
        if is_index and (plan.has_own_options or plan.type or self.settings.options):
            return ("index",)
        if kind == "noul":
            if is_index and any(draft.answer for draft in drafts):
                raise InputError(
                    f"{self.source.path}: 0 and 1 in {quoted(plan.answer or '')} are ambiguous: "
                    "yes is option 0, but 1 means true. Write true and false, or give "
                    f"{columns_keyword('gold', plan.answer or '')} if 0 is yes."
                )
            return ("truth",)
        if not (plan.has_own_options or self.settings.options or plan.question):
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
        unscored = [draft for draft in asked if draft.gold is None]
        unused = unused_columns(self.plan)
        declined = "answer" in self.settings.columns
        if 0 < len(unscored) < len(asked):
            self.source.warnings.append(
                f"{self.source.where(unscored[0].line)}: no answer. {len(unscored)} of the "
                f"{len(asked)} items have none, and will be asked but not scored."
            )
        elif unscored and not (self.plan.answer or self.plan.requests or declined) and unused:
            self.source.warnings.append(
                f"{self.source.path}: no column is known to hold answers, so nothing will be "
                f"scored. If one of {listed(unused)} does, give {columns_keyword('answer')}."
            )


def _all_numbers(drafts: list[Draft]) -> bool:
    return all(whole_number(d.answer.lstrip("-")) is not None for d in drafts if d.answer)
