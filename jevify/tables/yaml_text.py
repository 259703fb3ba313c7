"""YAML, with every value as it was typed."""

from dataclasses import replace
from itertools import chain, repeat

import yaml

from jevify.core.documents import parse_yaml
from jevify.core.files import MIB
from jevify.tables.document import as_rows, entries_of, is_keyed_by_id, list_keys
from jevify.tables.source import TableSource
from jevify.tables.text import Text

# The parser needs several seconds and about 100 MB for each MiB.
MAX_YAML_BYTES = 4 * MIB


def read_yaml(text: Text, sheet: str | None) -> TableSource:
    text.content.check_size(MAX_YAML_BYTES, "Save YAML of this size as JSON Lines")
    content = text.whole()
    document = parse_yaml(content, str(text.path)) or []
    source = TableSource(text.path, "YAML", list, saved=replace(text.saved, sheet=sheet))
    keys = list_keys(source, document)
    is_one_item = isinstance(document, dict) and not keys and not is_keyed_by_id(document)
    lines = chain([] if is_one_item else _entry_lines(content, next(iter(keys), None)), repeat(1))
    rows = list(as_rows(source, zip(lines, entries_of(document, keys), strict=False)))
    return replace(source, rows=lambda: rows)


def _entry_lines(content: str, key: str | None) -> list[int]:
    try:
        node = yaml.compose(content, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    except yaml.YAMLError:  # The fast parser refuses a few escapes that the other took.
        node = yaml.compose(content, yaml.SafeLoader)
    if isinstance(node, yaml.MappingNode):
        if key is None:
            return [name.start_mark.line + 1 for name, _ in node.value]
        node = next((value for name, value in node.value if name.value == key), None)
    if isinstance(node, yaml.SequenceNode):
        return [entry.start_mark.line + 1 for entry in node.value]
    return []
