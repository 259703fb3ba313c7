"""A cell as text: the lists and maps that it may hold, and what a spreadsheet would run."""

import ast
import re
import warnings
from contextlib import suppress
from typing import Any

from jevify.core.display import printable
from jevify.core.documents import as_text, parse_json
from jevify.core.errors import InputError

_STRING = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_STRINGS_WITHOUT_COMMAS = re.compile(rf"\[(?:\s*(?:{_STRING}))+\s*\]")
_LONGEST_LITERAL = 100_000
MAX_CELL_CHARACTERS = 32_767
# Where Excel expects semicolons or tabs, it starts a cell after each, and after a line break.
_FORMULA_START = re.compile(r'(^|[;\t\n])(?=(?:[^\S\t\n]|")*+[=+\-@＝＋－＠])')
_PLAIN_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?")
_NUMBER_OR_DASH = re.compile(r"\s*[+-][$€£]?[0-9.,]*([eE][+-]?[0-9]+)? ?[%€]?\s*")


def text_of(value: Any) -> str:
    """As `as_text`, but a number inside a list or an object also stays as it was written."""
    return _as_json(value) if isinstance(value, list | dict) else as_text(value)


def _as_json(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_as_json, value))}]"
    if isinstance(value, dict):
        members = (f"{_as_json(str(key))}: {_as_json(part)}" for key, part in value.items())
        return f"{{{', '.join(members)}}}"
    return as_text(value) if isinstance(value, float) else as_text([value])[1:-1]


def unpacked(value: Any) -> Any:
    """The list or map in a cell: as JSON, as pandas or NumPy prints it, or split by `|`."""
    if not isinstance(value, str):
        return value
    if value.startswith(("[", "{")):
        with suppress(InputError):
            return parse_json(value, "", as_written=True)
        if len(value) <= _LONGEST_LITERAL:
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                return _python_literal(value)
    return [part.strip() for part in value.split("|")] if "|" in value else value


def _python_literal(text: str) -> Any:
    if _STRINGS_WITHOUT_COMMAS.fullmatch(text):  # Python would join NumPy's strings into one.
        text = f"[{','.join(re.findall(_STRING, text))}]"
    with warnings.catch_warnings(action="ignore"):
        return ast.literal_eval(text)


def begins_a_formula(text: str) -> bool:
    return bool(_FORMULA_START.match(text)) and not _NUMBER_OR_DASH.fullmatch(text)


def inert(text: str) -> str:
    """Text in which no spreadsheet finds a formula, whatever separator it expects."""
    if _PLAIN_NUMBER.fullmatch(text):
        return text
    marked = _FORMULA_START.sub(lambda match: match.group() + "'", printable(text))
    is_long = len(marked) > MAX_CELL_CHARACTERS
    return marked[: MAX_CELL_CHARACTERS - 1] + "…" if is_long else marked
