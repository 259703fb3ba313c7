"""What the user said about a suite's files."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from jevify.core.errors import InputError
from jevify.core.questions import Question
from jevify.suites.template import ItemTemplate
from jevify.tables.names import ANSWER_FIELDS, FIELDS, is_known, plain


@dataclass(frozen=True)
class SuiteSettings:
    """What the user said of how a suite is to be read."""

    question: str | None
    template: ItemTemplate | None
    columns: Mapping[str, str]
    options: Sequence[str]
    prompt: Question | None = None
    constants: Mapping[str, Any] | None = None  # values of its names that no column holds
    descriptions: Mapping[str, str] | None = None  # of the options
    ignore: Sequence[str] = ()
    sheet: str | None = None

    def __post_init__(self) -> None:
        if self.prompt and (self.question or self.template or self.options):
            raise InputError(
                "A `prompt` is complete. Leave out `question`, `template` and `options`."
            )
        for name in set(self.constants or ()) - set(self.names):
            raise InputError(f"`set` gives {name!r}, but no `prompt` has {{{name}}}.")
        for field in self.columns:
            if field not in (*FIELDS, *self.names):
                raise InputError(
                    f"`columns` names {field!r}: no such field. The fields are {', '.join(FIELDS)}."
                )
        if len(answers := [field for field in ANSWER_FIELDS if field in self.columns]) > 1:
            raise InputError(f"`columns` names both {answers[0]} and {answers[1]}. Keep one.")
        if self.question is not None and not self.question.strip():
            raise InputError("`question` is empty. Write the question to ask about each row.")

    @property
    def names(self) -> list[str]:
        """Those that the prompt has in braces."""
        return list(self.prompt.prompt.names) if self.prompt and self.prompt.prompt else []

    def ignores(self, column: str) -> bool:
        return any(plain(column) == plain(name) for name in self.ignored)

    @property
    def ignored(self) -> list[str]:
        return [part for names in self.ignore for part in (names, *names.split(","))]

    def knows(self, column: str) -> bool:
        """Whether a cell with this text is a column's name, and so a sign of the header."""
        named = [part for value in self.columns.values() for part in (value, *value.split(","))]
        named += self.template.names if self.template else self.names
        return bool(column) and (is_known(column) or plain(column) in map(plain, named))


def keyword(name: str, value: object) -> str:
    """How a message tells the user to give a setting."""
    # A backtick in the value would end the quotation.
    literal = json.dumps(value, ensure_ascii=False).replace("`", "\\u0060")
    return f"`{name}={literal}`"


def columns_keyword(field: str, column: str = "NAME") -> str:
    return keyword("group", column) if field == "group" else keyword("columns", {field: column})
