"""A custom prompt: what is sent, with names in braces, and the texts that answer it."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from jevify.core.content import Content, Values, joined
from jevify.core.errors import InputError

BRACES = re.compile(r"\{\{|\}\}|\{([^{}]+)\}|[{}]")
ANSWER = "answer"  # in an example, the name of its gold option
EXAMPLES = "examples"  # the name that few-shot examples fill


class Check(NamedTuple):
    """A case whose answer is known."""

    values: Values
    gold: int
    images: tuple[Path, ...] = ()


@dataclass(frozen=True)
class CustomPrompt:
    """A user's prompt file, whose names in braces are not yet filled."""

    source: str = field(compare=False)
    turns: tuple[tuple[str, str], ...]  # role and content; plain text is one turn with no role
    spellings: tuple[tuple[str, ...], ...]  # for each option
    prefill: str = ""
    template_args: str = "{}"  # as JSON
    images_at: tuple[int, bool] = (0, False)  # their turn, and whether they follow its text
    example: str = ""  # how one few-shot example is written
    examples_by: str | None = None  # the name whose value an example must share with its item
    checks: tuple[Check, ...] = ()
    digest: str = ""  # by which tunings and runs know it

    @property
    def is_chat(self) -> bool:
        return bool(self.turns[0][0])

    @cached_property
    def names(self) -> dict[str, str]:
        """Each name in braces, with the first key of the file that uses it."""
        found: dict[str, str] = {}
        for key, text in self.texts():
            for name in names_in(text):
                found.setdefault(name, key)
        if self.examples_by:
            found.setdefault(self.examples_by, "examples_by")
        return found

    @cached_property
    def example_names(self) -> dict[str, str]:
        """Those that a few-shot example's row must fill."""
        found = {name: "example" for name in names_in(self.example) if name != ANSWER}
        if self.examples_by:
            found.setdefault(self.examples_by, "examples_by")
        return found

    def texts(self) -> Iterator[tuple[str, str]]:
        for at, (role, content) in enumerate(self.turns):
            yield f"messages[{at}].content" if role else "text", content
        yield "prefill", self.prefill

    def checked(self, values: Values | None) -> Values:
        """The values, if they fill every name."""
        if values is None and self.names:
            raise self.error(
                "", f"the state must map each of its names to a value: {', '.join(self.names)}"
            )
        for name, key in self.names.items():
            if name not in (values or ()):
                raise self.error(key, no_value(name))
        return values or Values({})

    def error(self, key: str, problem: str) -> InputError:
        place = f"{self.source}, {key}" if key else self.source
        return InputError(f"{place}: {problem}.")


def names_in(template: str) -> list[str]:
    return [name for name in BRACES.findall(template) if name]


def has_a_stray_brace(template: str) -> bool:
    return any(len(found[0]) == 1 for found in BRACES.finditer(template))


def fill(template: str, values: Mapping[str, Content]) -> Content:
    """In one pass, so that braces in a value stay as they are."""
    pieces: list[Content] = []
    end = 0
    for found in BRACES.finditer(template):
        pieces += [template[end : found.start()], values[found[1]] if found[1] else found[0][0]]
        end = found.end()
    return joined("", [*pieces, template[end:]])


def no_value(name: str) -> str:
    return f"{{{name}}} has no value. Give it one, or write {{{{ and }}}} for literal braces"
