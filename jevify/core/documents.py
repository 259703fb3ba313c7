"""Users' JSON and YAML, parsed within limits and with errors that name the line."""

import json
import math
import re
from collections import Counter
from collections.abc import Container, Mapping
from typing import Any

import yaml

from jevify.core.errors import InputError

MAX_DEPTH = 64
MAX_ALIASED_VALUES = 100_000

_NULL_TAG = "tag:yaml.org,2002:null"
_MERGE_TAG = "tag:yaml.org,2002:merge"
_FENCED = re.compile(r"(\s*)(```\w*[ \t]*)(\n.*\n)```\s*", re.DOTALL)
_ODD_SPACE = re.compile(r"^ *(?:-|(?:- )?[\w-]+:)?\xa0", re.MULTILINE)

# By the type of pydantic's error, whose own messages speak of Python's classes.
_MUST_BE = {
    "string_type": "text. Put it in quotes",
    "string_too_short": "text that is not empty",
    "float_parsing": "a number",
    "float_type": "a number",
    "int_parsing": "a whole number",
    "int_type": "a whole number",
    "list_type": "a list",
    "too_short": "a list that is not empty",
    "dict_type": "a mapping of keys to values",
    "model_type": "a mapping of keys to values",
    "literal_error": "{expected}",
    "greater_than": "above {gt:g}",
    "greater_than_equal": "at least {ge:g}",
    "less_than_equal": "at most {le:g}",
}


class Written(float):
    """A number that remembers how it was written: `2.50` is not shown as `2.5`."""

    text: str


def as_text(content: Any) -> str:
    """Text as it is, nothing for None, and anything else as JSON."""
    if content is None:
        return ""
    if isinstance(content, Written):
        return content.text
    try:
        text = content if isinstance(content, str) else json.dumps(content, ensure_ascii=False)
        text.encode()
    except UnicodeEncodeError:
        raise InputError("Some text holds bytes that are not UTF-8. Convert it to UTF-8.") from None
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"Expected text or JSON data: {error}.") from None
    return text


def parse_json(
    text: str, source: str, first_line: int | None = None, *, as_written: bool = False
) -> Any:
    """Strict JSON: no NaN, no repeated key, no lone surrogate, and bounded nesting."""
    # Some faults, such as a repeated key, come with no line of their own.
    where = f"{source}, line {first_line}" if first_line else source
    try:
        value = (_WRITTEN_DECODER if as_written else _DECODER).decode(text)
        if "\\ud" in text or "\\uD" in text:
            json.dumps(value, ensure_ascii=False).encode()
    except json.JSONDecodeError as error:
        line = (first_line or 1) + error.lineno - 1
        raise InputError(f"{source}, line {line}: not valid JSON: {error.msg}.") from None
    except UnicodeEncodeError:
        raise InputError(f"{where}: a \\u escape is half of a character. Correct it.") from None
    except ValueError as error:
        raise InputError(f"{where}: not valid JSON: {error}.") from None
    except RecursionError:
        raise _too_deep(source) from None
    if text.count("[") + text.count("{") > MAX_DEPTH:
        _check_depth(value, source)
    return value


def parse_yaml(text: str, source: str, *, typed: Container[str] = ()) -> Any:
    """One YAML document. Except under the keys in `typed`, a value stays the text that it was.

    YAML would turn `No` into False and `1.10` into 1.1. Only an empty value, `~` or `null`
    under a key becomes None; in a list they too are text.
    """
    try:
        loader = yaml.SafeLoader(text := without_fence(text))
        root = loader.get_single_node()
        return None if root is None else _Builder(loader, source, typed, len(text)).build(root, 0)
    except yaml.MarkedYAMLError as error:
        if odd := _ODD_SPACE.search(text):
            raise _odd_space(source, text.count("\n", 0, odd.end()) + 1) from None
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        hint = " Indent with spaces, not tabs." if "\\t" in str(error.problem) else ""
        raise InputError(f"{source}{line}: not valid YAML: {error.problem}.{hint}") from None
    except OverflowError:
        raise InputError(f"{source}: a \\U escape names no character. Correct it.") from None
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{source}: not valid YAML: {str(error).splitlines()[0]}.") from None
    except RecursionError:
        raise _too_deep(source) from None


def parse_json_or_yaml(text: str, source: str, *, typed: Container[str] = ()) -> Any:
    """JSON where the text is JSON (YAML refuses its tabs and some escapes), else YAML."""
    text = without_fence(text)
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        if not source.lower().endswith(".json"):
            return parse_yaml(text, source, typed=typed)
    return parse_json(text, source)


def without_fence(text: str) -> str:
    """Chat models write a Markdown code fence around a file. The text inside keeps its place."""
    fenced = _FENCED.fullmatch(text)
    return fenced[1] + " " * len(fenced[2]) + fenced[3] if fenced else text


def problem_of(error: Mapping[str, Any]) -> str:
    """What is wrong with a value that pydantic refused, to follow the name of its key."""
    if error["type"] == "missing":
        return "this is missing. Add it"
    if error["type"] == "value_error":
        return str(error["ctx"]["error"])
    if expected := _MUST_BE.get(error["type"]):
        return f"this must be {expected.format_map(error.get('ctx', {}))}"
    return str(error["msg"])


def _odd_space(source: str, line: int) -> InputError:
    return InputError(
        f"{source}, line {line}: there is a no-break space where YAML needs an ordinary one, as "
        "happens in text copied from a web page. Type that space again."
    )


class _Builder:
    """Plain values from YAML nodes, counting them so that aliases cannot multiply."""

    def __init__(
        self, loader: yaml.SafeLoader, source: str, typed: Container[str], size: int
    ) -> None:
        self._loader = loader
        self._source = source
        self._typed = typed
        self._values_left = size + MAX_ALIASED_VALUES

    def build(self, node: yaml.Node, depth: int, typed: bool = False) -> Any:
        self._values_left -= 1 + (len(node.value) // 64 if isinstance(node.value, str) else 0)
        if self._values_left < 0:
            raise InputError(
                f"{self._source}: its YAML aliases expand to too many values. Use fewer aliases."
            )
        if depth > MAX_DEPTH:
            raise _too_deep(self._source)
        if isinstance(node, yaml.SequenceNode):
            return [self.build(item, depth + 1, typed) for item in node.value]
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, depth, typed)
        if typed and not node.tag.endswith((":timestamp", ":binary", ":str")):
            try:
                return self._loader.construct_object(node)
            except LookupError:
                raise ValueError(f"{node.value!r} does not fit its tag") from None
        return _text_of(node)

    def _mapping(self, node: yaml.MappingNode, depth: int, typed: bool) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, child in node.value:
            where = f"{self._source}, line {key.start_mark.line + 1}"
            if key.start_mark.line < child.start_mark.line and _lost_its_key(child):
                raise _odd_space(self._source, child.start_mark.line + 1)
            has_types = typed or (isinstance(key.value, str) and key.value in self._typed)
            value = None if child.tag == _NULL_TAG else self.build(child, depth + 1, has_types)
            if key.tag == _MERGE_TAG:
                for base in value if isinstance(value, list) else [value]:
                    if not isinstance(base, dict):
                        raise InputError(f"{where}: '<<' must be followed by a mapping.")
                    merged = base | merged
            elif not isinstance(key, yaml.ScalarNode):
                raise InputError(f"{where}: a key must be text. Put it in quotes.")
            elif (name := _text_of(key)) in own:
                raise InputError(f"{where}: the key {name!r} is repeated. Keep one.")
            else:
                own[name] = value
        return merged | own


def _lost_its_key(node: yaml.Node) -> bool:
    """With a no-break space after its colon, YAML takes a key and its value for one text."""
    is_plain = isinstance(node, yaml.ScalarNode) and not node.style
    return is_plain and bool(_ODD_SPACE.match(node.value))


def _text_of(node: yaml.Node) -> str:
    # Quoted YAML spells a character outside the basic plane as two \u escapes.
    return str(node.value).encode("utf-16", "surrogatepass").decode("utf-16")


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {key!r} is repeated")
    return mapping


def _finite(text: str) -> float:
    number = float(text)
    if not math.isfinite(number):
        raise ValueError(f"{text} is not a finite number")
    return number


def _written(text: str) -> float:
    number = Written(_finite(text))
    number.text = text
    return number


_DECODER, _WRITTEN_DECODER = (
    json.JSONDecoder(object_pairs_hook=_unique_keys, parse_constant=_finite, parse_float=number)
    for number in (_finite, _written)
)


def _check_depth(value: Any, source: str) -> None:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        containers = [item for item in level if isinstance(item, list | dict)]
        if not containers:
            return
        level = [
            child
            for item in containers
            for child in (item.values() if isinstance(item, dict) else item)
        ]
    raise _too_deep(source)


def _too_deep(source: str) -> InputError:
    return InputError(f"{source} is nested deeper than {MAX_DEPTH} levels. Flatten it.")
