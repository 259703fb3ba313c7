"""A user's own prompt: what is sent, with names in braces, and the texts that answer it."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from jevify.core.errors import InputError

BRACES = re.compile(r"\{\{|\}\}|\{([^{}]+)\}|[{}]")
EXAMPLES = "examples"  # the name that solved examples fill


class Check(NamedTuple):
    """A case whose answer is known."""

    state: str  # its values, as JSON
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
    example: str = ""  # how one solved example is written
    examples_by: str | None = None  # the name whose value an example must share with its item
    checks: tuple[Check, ...] = ()

    @property
    def is_chat(self) -> bool:
        return bool(self.turns[0][0])

    @cached_property
    def digest(self) -> str:
        """Of all that decides an answer. Tunings and runs hold it."""
        parts = (self.turns, self.spellings, self.prefill, self.template_args, self.images_at)
        return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:12]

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

    def texts(self) -> Iterator[tuple[str, str]]:
        for at, (role, content) in enumerate(self.turns):
            yield f"messages[{at}].content" if role else "text", content
        yield "prefill", self.prefill

    def values_in(self, state: str) -> dict[str, Any]:
        """A state is the map of each name to its value."""
        try:
            values = json.loads(state or "{}")
        except (ValueError, RecursionError):
            values = None
        if not isinstance(values, dict):
            raise self.error(
                "", f"the state must map each of its names to a value: {', '.join(self.names)}"
            )
        for name, key in self.names.items():
            if values.get(name) is None or values[name] != values[name]:
                raise self.error(key, no_value(name))
        return values

    def error(self, key: str, problem: str) -> InputError:
        return InputError(f"{self.source}{f', {key}' * bool(key)}: {problem}.")


def names_in(text: str) -> list[str]:
    return [name for name in BRACES.findall(text) if name]


def fill(text: str, values: Mapping[str, str]) -> str:
    """In one pass, so that braces in a value stay as they are."""
    return BRACES.sub(lambda found: values[found[1]] if found[1] else found[0][0], text)


def no_value(name: str) -> str:
    return f"{{{name}}} has no value. Give it one, or write a brace itself as {{{{ or }}}}"
