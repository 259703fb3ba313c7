"""YAML, with every value as it was typed."""

from itertools import chain, repeat

import yaml

from jevify.core.documents import parse_yaml
from jevify.core.errors import InputError
from jevify.core.files import MIB
from jevify.suites.formats.document import as_records, entries_of, is_keyed_by_id, list_key
from jevify.suites.formats.text import Text
from jevify.suites.records import Source

# The parser needs several seconds and about 100 MB for each MiB.
MAX_YAML_BYTES = 4 * MIB


def read_yaml(text: Text) -> Source:
    if text.size > MAX_YAML_BYTES:
        raise InputError(
            f"{text.path} is larger than the limit of {MAX_YAML_BYTES // MIB} MiB for YAML. "
            "Save it as JSON Lines."
        )
    content = text.whole()
    document = parse_yaml(content, str(text.path)) or []
    key = list_key(text.path, document) if isinstance(document, dict) else None
    is_one_item = isinstance(document, dict) and key is None and not is_keyed_by_id(document)
    lines = chain([] if is_one_item else _entry_lines(content, key), repeat(1))
    records = list(as_records(text.path, zip(lines, entries_of(document, key), strict=False)))
    return Source(text.path, "YAML", lambda: records)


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
