"""What the user said about a table: what to ask, and which column holds what."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypedDict

from jevify.core.custom_prompt import EXAMPLES, CustomPrompt, names_in
from jevify.core.documents import as_text
from jevify.core.errors import InputError
from jevify.core.files import Warn, codec_name
from jevify.core.flags import flag
from jevify.core.prompt_files import PromptSource
from jevify.core.questions import Question
from jevify.suites.questions import (
    Options,
    OptionsFile,
    QuestionsSource,
    complete_questions,
    given_options,
)
from jevify.suites.tags import Tags
from jevify.tables.names import is_known, plain
from jevify.tables.source import TableSource

ANSWER_FIELDS = ("answer", "gold", "answer_text", "answer_letter", "answer_number")
FIELDS = ("id", "question", "options", *ANSWER_FIELDS, "state", "images", "group")


class SuiteKeywords(TypedDict, total=False):
    """The keywords that say what is asked about a table, and how it is read."""

    questions: QuestionsSource | None
    question: str | Question | None
    options: Options
    options_file: OptionsFile
    levels: Sequence[str]
    prompt: PromptSource | None
    set: Mapping[str, Any] | None
    name: str | None
    template: str | None
    columns: Mapping[str, str] | None
    ignore: str | Sequence[str]
    sheet: str | None
    encoding: str | None
    skip_bad_rows: bool


@dataclass(frozen=True, kw_only=True)
class SuiteSettings:
    """Make one with `of`. With no `questions`, the table supplies a part of the question."""

    questions: Mapping[str, Question] = field(default_factory=dict)  # complete, and by id
    tags: Tags = field(default_factory=dict)
    name: str = "answer"  # the id of a question that the table completes
    wording: str | None = None  # of that question, if the user gave it
    options: Question | None = None  # or its type and options, if the user gave those
    template: str | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    constants: Mapping[str, Any] = field(default_factory=dict)  # for names of the prompt
    ignore: Sequence[str] = ()
    cluster: str | None = None  # the column that says which items are related
    sheet: str | None = None
    prefers_train: bool = False  # whether only the train split is read, if there is one
    encoding: str | None = None
    skips_bad_rows: bool = False
    takes_any_text: bool = False  # whether a second column of text, or several splits, may pass
    # Whether a column may be taken for options, classes or golds by its name alone.
    guesses: bool = True
    # Whether a gold of 2 is the option that is named 2, and a state that is named is complete.
    is_literal: bool = False
    # For few-shot examples: the table's columns of state, which are theirs too if they have them.
    examples_of: Sequence[str] | None = None

    @classmethod
    def of(cls, given: SuiteKeywords, warn: Warn) -> Self:
        if unknown := sorted(given.keys() - SuiteKeywords.__optional_keys__):
            raise TypeError(f"There is no keyword {unknown[0]!r}.")
        question, levels, name = given.get("question"), given.get("levels"), given.get("name")
        encoding = None if (named := given.get("encoding")) is None else codec_name(named)
        options = given_options(
            given.get("options"), given.get("options_file"), levels, warn, encoding
        )
        questions, tags = complete_questions(
            given.get("questions"), question, given.get("prompt"), name, options, warn, encoding
        )
        template, ignore = given.get("template"), given.get("ignore") or ()
        columns = dict(given.get("columns") or {})
        settings = cls(
            questions=questions,
            tags=tags,
            name=name or "answer",
            wording=None if questions or question is None else as_text(question),
            options=None if questions else options,
            template=None if template is None else as_text(template),
            columns=columns,
            constants=dict(given.get("set") or {}),
            ignore=[ignore] if isinstance(ignore, str) else ignore,
            sheet=given.get("sheet"),
            encoding=encoding,
            skips_bad_rows=bool(given.get("skip_bad_rows")),
            is_literal=bool(levels or given.get("questions")),
        )
        if "text" in columns and not settings.prompt:
            columns["state"] = ",".join(filter(None, [columns.get("state"), columns.pop("text")]))
        settings._check()
        return settings

    def but(self, **changes: Any) -> Self:
        return replace(self, **changes)

    @property
    def ids(self) -> list[str]:
        return list(self.questions) or [self.name]

    @property
    def is_asked(self) -> bool:
        """Whether the user gave the question, so that a row is only what it is about."""
        return bool(self.questions) or self.wording is not None

    @property
    def prompt(self) -> CustomPrompt | None:
        return next((question.prompt for question in self.questions.values()), None)

    @property
    def names(self) -> Mapping[str, str]:
        """Those that a row must fill, each with the key of the prompt file that uses it."""
        if not (prompt := self.prompt):
            return {}
        return prompt.example_names if self.holds_examples else prompt.names

    @property
    def gold_fields(self) -> list[str]:
        """The fields of `columns` that name a column of golds."""
        named = list(map(gold_name, self.ids))
        return [*named, *ANSWER_FIELDS] if len(named) == 1 else named

    @property
    def named_gold_field(self) -> str | None:
        """The first of those for which the user has named a column."""
        return next((name for name in self.gold_fields if self.columns.get(name)), None)

    @property
    def ignored(self) -> list[str]:
        return [part for names in self.ignore for part in (names, *names.split(","))]

    def ignores(self, column: str) -> bool:
        return any(plain(column) == plain(name) for name in self.ignored)

    def knows(self, column: str) -> bool:
        """Whether a cell with this text is a column's name, and so a sign of the header."""
        named = [part for value in self.columns.values() for part in (value, *value.split(","))]
        named += [*names_in(self.template or ""), *self.names, *map(gold_name, self.ids)]
        return bool(column) and (is_known(column) or plain(column) in map(plain, named))

    def with_first_names(self, source: TableSource) -> Self:
        """A survey's column can be named by either row of its header."""
        own = set(map(plain, source.columns or ()))
        first = {plain(k): name for k, name in source.other_names().items() if plain(k) not in own}

        def renamed(given: str) -> str:
            parts = (first.get(plain(part), part) for part in given.split(","))
            return first.get(plain(given)) or ",".join(parts)

        columns = {field: renamed(given) for field, given in self.columns.items()}
        return self.but(columns=columns, ignore=list(map(renamed, self.ignore))) if first else self

    def with_room_for_examples(self) -> Self:
        if not (prompt := self.prompt):
            return self
        if not prompt.example:
            problem = f"it is missing, and {flag('examples')} needs it. Add it to the file"
            raise prompt.error("example", problem)
        return self.but(constants={**self.constants, EXAMPLES: ""})

    @property
    def holds_examples(self) -> bool:
        return self.examples_of is not None

    def for_examples(self, state: Sequence[str]) -> Self:
        """The same, for the few-shot examples of a table whose state is in these columns."""
        settings = self.but(examples_of=state, sheet=None, prefers_train=self.sheet is not None)
        unused = {"group", *self.names} - settings.names.keys() - set(self.gold_fields)
        columns = {name: one for name, one in self.columns.items() if name not in unused}
        return settings.but(columns=columns, cluster=None)

    def _check(self) -> None:
        if self.prompt and self.template:
            raise InputError(
                f"{flag('prompt')} already sets the whole prompt. Leave out {flag('template')}."
            )
        if strays := [name for name in self.constants if name not in self.names]:
            raise InputError(
                f"{flag('set')} gives {strays[0]!r}, but no {flag('prompt')} has {{{strays[0]}}}. "
                "Correct the name, or leave it out."
            )
        fields = [name for name in FIELDS if name not in ANSWER_FIELDS]
        fields += [*self.gold_fields, *self.names]
        if strays := [name for name in self.columns if name not in fields]:
            raise InputError(
                f"{flag('columns')} names {strays[0]!r}, but there is no such field. "
                f"The fields are {', '.join(fields)}."
            )
        golds = [name for name in self.gold_fields if name in self.columns]
        if len(self.ids) == 1 and len(golds) > 1:
            raise InputError(f"{flag('columns')} names both {golds[0]} and {golds[1]}. Keep one.")


def gold_name(id: str) -> str:
    return f"{id}_gold"


def column_flag(field: str, column: str = "NAME") -> str:
    """How a message tells the user to say where a field is."""
    return flag("group", column) if field == "group" else flag("columns", {field: column})
