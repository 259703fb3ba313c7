"""JSON and JSON Lines, told apart by content."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import chain, islice, repeat
from typing import Any

from jevify.core.documents import parse_json
from jevify.core.errors import InputError
from jevify.core.files import MAX_TEXT_BYTES, MIB
from jevify.tables.document import as_rows, entries_of, is_keyed_by_id, list_keys
from jevify.tables.source import BadRows, TableRow, TableSource
from jevify.tables.text import Text

_SCANNER = json.JSONDecoder()
_SPACE = re.compile(r"[ \t\n]*")
_GAP = re.compile(r"[ \t\n]*[,:]?[ \t\n]*")
_FIRST_LIST = re.compile(r'\s*(?:\{[^\[{]{0,10000}":\s*)?\[')

Entries = Iterator[tuple[int, Any]]


def read_json(text: Text, sheet: str | None) -> TableSource:
    if _has_a_value_per_line(text):
        source = TableSource(
            text.path,
            "JSON Lines",
            lambda: as_rows(source, _by_line(text, source.bad_rows)),
            saved=text.saved,
            skim=lambda: filter(str.strip, text.lines()),
        )
        return source

    def rows() -> Iterator[TableRow]:
        return as_rows(source, document.entries(source))

    document = _Document(text)
    saved = replace(text.saved, sheet=sheet)
    source = TableSource(text.path, "JSON", rows, saved=saved, skim=lambda: _skim(text))
    return source


def _has_a_value_per_line(text: Text) -> bool:
    if not text.start.startswith("{"):
        return False
    first = list(islice(filter(str.strip, text.lines(MAX_TEXT_BYTES)), 3))
    are_objects = [line.strip()[0] + line.strip()[-1] == "{}" for line in first]
    # In a file that is named so, one of them may be broken.
    is_named_so = text.content.suffix in (".jsonl", ".ndjson")
    return sum(are_objects if is_named_so else are_objects[:2]) > 1


def _by_line(text: Text, bad_rows: BadRows) -> Entries:
    for number, line in enumerate(text.lines(), 1):
        if line := line.strip():
            try:
                yield number, parse_json(line, str(text.path), number, as_written=True)
            except InputError as error:
                bad_rows.add(number, error)


def _skim(text: Text) -> Iterator[object]:
    """The entries of a document's first list, a block at a time. Faults are left to the reader."""
    blocks = text.blocks()
    if not (opening := _FIRST_LIST.match(first := next(blocks))):
        return
    rest = ""
    for block in chain([first[opening.end() :]], blocks):
        rest, at = rest + block, 0
        with suppress(ValueError, RecursionError):
            while gap := _GAP.match(rest, at):
                entry, at = _SCANNER.raw_decode(rest, gap.end())
                yield entry
        if len(rest := rest[at:]) > 4 * MIB:
            return


class _Document:
    """Walks a document one item at a time, to know each one's line and to hold only one."""

    def __init__(self, text: Text) -> None:
        self._path = text.path
        self._file = text
        self._counted = 0
        self._line = 1
        self._reached = 0

    @cached_property
    def _text(self) -> str:
        return self._file.whole()

    def entries(self, source: TableSource) -> Entries:
        self._counted, self._line = 0, 1
        try:
            at = self._skip(_SPACE, 0)
            # Several values in a row are what `jq` prints.
            while at < len(self._text):
                if self._text[at] == "[" and source.saved.sheet is None:
                    yield from self._list_entries(at)
                else:
                    yield from self._object_entries(at, source)
                at = self._skip(_SPACE, self._reached)
        except json.JSONDecodeError as error:
            raise InputError(
                f"{self._path}, line {error.lineno}: not valid JSON: {error.msg} "
                f"(column {error.colno}). Mend it there."
            ) from None
        except (RecursionError, ValueError):
            raise InputError(
                f"{self._path}, line {self._line}: a value from here on is nested too deeply, "
                "or is a number too long to read. Simplify it."
            ) from None

    def _list_entries(self, opening: int) -> Entries:
        for start, end in self._members(opening):
            yield self._line_at(start), self._value(start, end)

    def _object_entries(self, opening: int, source: TableSource) -> Entries:
        end = self._end_of(opening)
        document = self._value(opening, end)
        keys = list_keys(source, document)
        starts: Iterator[int] = repeat(opening)
        if isinstance(document, dict) and (keys or is_keyed_by_id(document)):
            keys_and_values = [start for start, _ in self._members(opening)]
            starts = iter(keys_and_values[::2])
            if keys:
                lists = [keys_and_values[2 * list(document).index(key) + 1] for key in keys]
                starts = (start for one in lists for start, _ in self._members(one))
        for entry, start in zip(entries_of(document, keys), starts, strict=False):
            yield self._line_at(start), entry
        self._reached = end

    def _members(self, opening: int) -> Iterator[tuple[int, int]]:
        """The span of each element of a list, or of each key and value of an object."""
        at = self._skip(_SPACE, opening + 1)
        while not self._text.startswith(("]", "}"), at):
            end = self._end_of(at)
            yield at, end
            at = self._skip(_GAP, end)
        self._reached = at + 1

    def _value(self, start: int, end: int) -> Any:
        line = self._line_at(start)
        return parse_json(self._text[start:end], str(self._path), line, as_written=True)

    def _end_of(self, start: int) -> int:
        return _SCANNER.raw_decode(self._text, start)[1]

    def _skip(self, pattern: re.Pattern[str], at: int) -> int:
        match = pattern.match(self._text, at)
        return match.end() if match else at

    def _line_at(self, position: int) -> int:
        if position < self._counted:
            self._counted, self._line = 0, 1
        self._line += self._text.count("\n", self._counted, position)
        self._counted = position
        return self._line
