"""A template: text with {name} in place of a column or field."""

import re
from collections.abc import Mapping

from jevify.core.errors import InputError

_TOKEN = re.compile(r"\\[n\\]|\{\{|\}\}|\{([^{}]+)\}|[{}]")
_ESCAPES = {"\\n": "\n", "\\\\": "\\", "{{": "{", "}}": "}"}


class ItemTemplate:
    """Unlike `str.format`, it only looks names up: no attributes, indexes or conversions."""

    def __init__(self, text: str) -> None:
        self._text = text
        self.names: list[str] = []
        for token in _TOKEN.finditer(text):
            if token[1]:
                self.names.append(token[1])
            elif token[0] not in _ESCAPES:
                raise InputError(
                    f"`template` has a stray {token[0]!r}. Write a column as {{name}}, "
                    "and a brace itself as {{ or }}."
                )
        if not self.names:
            raise InputError(
                "`template` names no column, so every prompt would be the same. "
                "Name one, as in 'Question: {question}\\nAnswer:'."
            )

    def render(self, values: Mapping[str, str]) -> str:
        return _TOKEN.sub(
            lambda token: values[token[1]] if token[1] else _ESCAPES[token[0]], self._text
        )
