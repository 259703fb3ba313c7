"""CSV as its input was saved, and JSON Lines."""

import codecs
import csv
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, BinaryIO

from jevify.core.display import counted, printable_json
from jevify.core.files import Warn
from jevify.tables.cells import begins_a_formula, inert, text_of
from jevify.tables.source import Fields, NewColumn, SaveFormat
from jevify.tables.table import Table
from jevify.tables.writing.cells import all_columns, as_cell_text, as_json_value, filled_rows


def write_jsonl(file: BinaryIO, table: Table, added: Sequence[NewColumn], _: Warn) -> None:
    file.writelines(map(json_line, filled_rows(table, added)))


def json_line(row: Fields) -> bytes:
    return printable_json(text_of(as_json_value(row))).encode() + b"\n"


def write_tsv(file: BinaryIO, table: Table, added: Sequence[NewColumn], warn: Warn) -> None:
    write_csv(file, table, added, warn, "\t")


def write_csv(
    file: BinaryIO, table: Table, added: Sequence[NewColumn], warn: Warn, separator: str = ""
) -> None:
    first, saved = table.sources[0], _how_to_save(table, added)
    lines = _Lines(file, saved)
    writer = csv.writer(lines, delimiter=separator or saved.separator or ",")
    names, new = all_columns(table, added), {one.name for one in added}
    # A formula that a person put in the file itself stays one.
    kept = {at for at, name in enumerate(names) if table.in_place and name not in new}
    guarded = 0

    def write(values: Iterable[Any]) -> None:
        nonlocal guarded
        cells = list(map(as_cell_text, values))
        for at, cell in enumerate(cells):
            if begins_a_formula(cell) and at not in kept:
                cells[at] = "'" + cell
                guarded += 1
        writer.writerow(cells)

    *titles, header = (first.top() if saved.separator else []) or [[]]
    own = len(first.columns or ()) if header else 0
    for line in (*titles, [*header[:own], *names[own:]]):
        write(line)
    for line in first.subheaders:
        write([*line, *[""] * (len(names) - len(line))])
    errors = [one.name for one in added if one.name.endswith("_error")]
    for row in filled_rows(table, added):
        # A server's words get the stricter guard, which the user's own text is spared.
        write(map((row | {name: inert(row[name]) for name in errors if row[name]}).get, names))
    if guarded:
        warn(
            f"{counted(guarded, 'cell')} began like a formula, and got a ' in front. "
            "The other formats keep such text as it is."
        )


def _how_to_save(table: Table, added: Sequence[NewColumn]) -> SaveFormat:
    saved = table.sources[0].saved
    is_code_page = not (saved.encoding or "utf").startswith("utf")
    # The file may truly be in another code page. Written back in this one, it keeps its bytes.
    if table.in_place and is_code_page and _is_ascii(table, added):
        return saved
    # A code page may lack an option's letters. Without the mark, Excel misreads UTF-8.
    if is_code_page or (saved.header and not saved.separator):
        return replace(saved, encoding="utf_8", mark=codecs.BOM_UTF8)
    return saved if saved.separator else SaveFormat()


def _is_ascii(table: Table, added: Sequence[NewColumn]) -> bool:
    places = range(sum(1 for _ in table.rows()))
    return all(f"{one.name}{one.value(place)}".isascii() for one in added for place in places)


class _Lines:
    """csv quotes only the line ends that it writes, so it writes CRLF and that is changed here."""

    def __init__(self, file: BinaryIO, saved: SaveFormat) -> None:
        self._file, self._saved = file, saved
        file.write(saved.mark)

    def write(self, line: str) -> None:
        text = line.removesuffix("\r\n") + self._saved.newline
        self._file.write(text.encode(self._saved.encoding or "utf_8", "backslashreplace"))
