"""Standard input as rows: a text on each line, or JSON Lines. Each is given as soon as it comes."""

import re
import sys
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from jevify.core.documents import parse_json
from jevify.core.errors import InputError
from jevify.core.files import MAX_TEXT_BYTES, MIB
from jevify.core.flags import flag
from jevify.tables.source import TableRow, TableSource
from jevify.tables.table import Table

STANDARD_STREAM = Path("-")

# Stands where a file's name would, so that image paths start from the current folder.
_NAME = Path("standard input")
_OPENS_AN_OBJECT = re.compile(r'\s*\{\s*["}]')
_NOT_TEXT = re.compile("[\0\udc80-\udcff]")


class Line(NamedTuple):
    """A line as a row. One that cannot be read is kept as `text`, with its `error`."""

    row: TableRow
    size: int
    error: InputError | None = None


def read_lines(encoding: str | None, *, is_json: bool = False) -> Iterator[Line]:
    """Unless `is_json`, the first line that holds anything decides."""
    is_decided = is_json
    for number, text in enumerate(_texts(encoding or "utf_8"), 1):
        if not is_decided and text.strip():
            is_decided, is_json = True, bool(_OPENS_AN_OBJECT.match(text))
        if text.strip() or (is_decided and not is_json):
            try:
                yield Line(_row(number, text, is_json), len(text))
            except InputError as error:
                kept = {"text": _NOT_TEXT.sub("\ufffd", text)}
                yield Line(TableRow(number, kept, {}), len(text), error)
        elif not is_decided:
            yield Line(TableRow(number, {"text": text}, {}), len(text))


def table_of(lines: Iterable[Line]) -> Table:
    rows = []
    for line in lines:
        if line.error:
            raise line.error
        rows.append(line.row)
    if not rows:
        raise InputError("Standard input is empty. Pipe in lines of text, or JSON Lines.")
    return Table([TableSource(_NAME, "lines", lambda: rows)])


def _where(line: int) -> str:
    return f"{_NAME}, line {line}"


def _texts(encoding: str) -> Iterator[str]:
    # Not sys.stdin, whose lock a waiting thread would hold as the process ends. Only \n ends a
    # line, so that the output lines up with the input as the other filters in a pipe count it.
    with open(
        sys.stdin.fileno(), encoding=encoding, errors="surrogateescape", newline="\n", closefd=False
    ) as file:
        read_line = partial(file.readline, MAX_TEXT_BYTES + 1)
        try:
            for number, text in enumerate(iter(read_line, "")):
                rest = text
                while len(rest) > MAX_TEXT_BYTES and not rest.endswith("\n"):
                    rest = read_line()
                if number == 0 and not rest.endswith("\n") and "\r" in text.strip():
                    raise InputError(
                        "The lines of standard input end in a carriage return alone, so they "
                        "would be read as one. Name the file instead, or pipe it through "
                        "tr '\\r' '\\n'."
                    )
                yield text.removesuffix("\n").removesuffix("\r").removeprefix("\ufeff")
        except UnicodeError:
            raise InputError(f"Standard input is not {encoding}. {_name_it()}") from None


def _row(number: int, text: str, is_json: bool) -> TableRow:
    if len(text) > MAX_TEXT_BYTES:
        raise InputError(
            f"{_where(number)}: this line is over the limit of {MAX_TEXT_BYTES // MIB} MiB."
        )
    if _NOT_TEXT.search(text):
        raise InputError(f"{_where(number)}: this line has bytes that are not text. {_name_it()}")
    if not is_json:
        return TableRow(number, {"text": text}, {"text": text.strip()})
    fields = parse_json(text, str(_NAME), number, as_written=True)
    if not isinstance(fields, dict):
        raise InputError(
            f"{_where(number)}: this line is not a JSON object. Write each line as one, such "
            'as {"text": "..."}.'
        )
    return TableRow(number, fields, fields)


def _name_it() -> str:
    return f"Name the encoding with {flag('encoding')}."
