"""Changes to a recipe's text that leave every other character as it was."""

import json
import re
from typing import Any

import yaml

from jevify.core.documents import without_fence


class _Dumper(yaml.SafeDumper):
    """Keeps each value on one line, and writes no anchors, which could clash with the user's."""

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, '"' if "\n" in value else style)


def put_block(text: str, name: str, block: dict[str, Any]) -> str:
    """Replace a top-level block, or add it at the end."""
    root = _root(text)
    entry = _entry(root, name)
    if root.flow_style:
        return _put(text, root, name, block)
    newline = _newline(text)
    lines = yaml.dump(
        {name: block}, Dumper=_Dumper, sort_keys=False, default_flow_style=None, width=10_000
    )
    margin = " " * root.start_mark.column
    written = lines.rstrip("\n").replace("\n", newline + margin)
    if entry:
        return text[: entry[0].start_mark.index] + written + text[_end(entry[1], text) :]
    # Not the end of the text, which may hold a `...` marker.
    end = root.end_mark.index
    gap = "" if text[:end].endswith(("\n", "\r")) else newline
    if gap and getattr(_last_value(root), "style", None) in ("|", ">"):
        # A line break after it would become part of its value.
        start = root.value[-1][0].start_mark.index
        return text[:start] + written + newline + margin + text[start:]
    return text[:end] + gap + margin + written + newline + text[end:]


def has_comments(text: str, name: str) -> bool:
    """Whether a person has written a comment inside a top-level block."""
    if not (entry := _entry(_root(text), name)):
        return False
    block = text[entry[0].start_mark.index : _end(entry[1], text)]
    tokens = yaml.scan(block.replace("\t", " "))
    return block.count("#") > sum(str(getattr(one, "value", "")).count("#") for one in tokens)


def put_setting(text: str, block: str, name: str, value: str | int) -> str:
    """Set one value under a top-level block."""
    root = _root(text)
    entry = _entry(root, block)
    if entry and isinstance(entry[1], yaml.MappingNode):
        return _put(text, entry[1], name, value)
    return put_block(text, block, {name: value})


def scalar(value: str | int) -> str:
    """A value as YAML that is safe in any position on a line."""
    plain = yaml.safe_dump([value], default_flow_style=False, width=10_000)[2:].rstrip("\n")
    return plain if plain == str(value) and not set(plain) & set(",[]{}") else json.dumps(value)


def _put(text: str, mapping: yaml.MappingNode, name: str, value: Any) -> str:
    written = json.dumps(value) if mapping.flow_style else scalar(value)
    label = json.dumps(name) if mapping.flow_style else name
    if entry := _entry(mapping, name):
        start, end = entry[0].start_mark.index, _end(entry[1], text)
        return f"{text[:start]}{label}: {written}{text[end:]}"
    if not mapping.value:
        start = mapping.end_mark.index - 1
        return f"{text[:start]}{label}: {written}{text[start:]}"
    key, first = mapping.value[0]
    end = _end(first, text)
    if mapping.flow_style:
        return f"{text[:end]}, {label}: {written}{text[end:]}"
    end += len(re.split("[\r\n]", text[end:])[0])
    line = f"{_newline(text)}{' ' * key.start_mark.column}{label}: {written}"
    return text[:end] + line + text[end:]


def _root(text: str) -> yaml.MappingNode:
    text = without_fence(text)
    # JSON may be indented with tabs, which YAML refuses.
    spaced = text.replace("\t", " ") if text.lstrip().startswith("{") else text
    root = yaml.compose(spaced, yaml.SafeLoader)
    assert isinstance(root, yaml.MappingNode)
    return root


def _entry(mapping: yaml.MappingNode, name: str) -> tuple[yaml.Node, yaml.Node] | None:
    return next((entry for entry in mapping.value if entry[0].value == name), None)


def _end(node: yaml.Node, text: str) -> int:
    """Where a value ends. The parser's own mark takes in the comments that follow a block."""
    return len(text[: _last_value(node).end_mark.index].rstrip("\r\n"))


def _last_value(node: yaml.Node) -> yaml.Node:
    while isinstance(node, yaml.CollectionNode) and not node.flow_style:
        last = node.value[-1]
        node = last[1] if isinstance(node, yaml.MappingNode) else last
    return node


def _newline(text: str) -> str:
    return next((end for end in ("\r\n", "\r") if end in text), "\n")
