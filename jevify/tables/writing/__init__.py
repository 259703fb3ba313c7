"""The table with its new columns, in the format of the file's name, whole or not at all.

- In xlsx, text is never a formula, and times with a zone become text. The new columns are visible,
  and inside the sheet's table and filter. Other sheets are copied byte for byte.
- In Parquet, a column of mixed types becomes text.
- A workbook's pictures stay pictures in xlsx, and become bytes in other formats.
- A number that its style makes a code, such as 00123, stays that text in other formats.
- A formula with no saved value is refused, unless the output extends the same xlsx.
- A survey's further header rows are kept only in CSV and xlsx.
"""

import os
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from jevify.core.display import quoted
from jevify.core.errors import InputError, UnwritableError, missing_extra
from jevify.core.files import Warn
from jevify.core.writing import writing
from jevify.tables.source import UNSAVED, NewColumn, TableRow, TableSource
from jevify.tables.table import Table
from jevify.tables.writing import parquet, text, workbook
from jevify.tables.writing.sheet_xml import can_extend, extend_workbook

# Each with the library that it needs.
_WRITERS = {
    ".csv": (text.write_csv, "csv"),
    ".tsv": (text.write_tsv, "csv"),
    ".jsonl": (text.write_jsonl, "json"),
    ".ndjson": (text.write_jsonl, "json"),
    ".parquet": (parquet.write_parquet, "pyarrow"),
    ".xlsx": (workbook.write_workbook, "openpyxl"),
}
_HALF_A_CHARACTER = re.compile("[\ud800-\udfff]")


class Output:
    """The file that a labelled table goes to."""

    def __init__(self, path: Path, table: Table) -> None:
        self.path, self.table = path, table
        suffix = path.suffix.lower()
        if suffix not in _WRITERS or os.path.isdir(path):  # noqa: PTH112 (never raises)
            raise InputError(f"An output is a file that ends in {', '.join(_WRITERS)}, not {path}.")
        self._write, library = _WRITERS[suffix]
        if find_spec(library) is None:
            raise missing_extra("tables", f"Writing {path}")
        self._is_workbook = suffix == ".xlsx"
        if self._is_workbook and not self.extends_its_input:
            workbook.refuse_to_lose_pictures(table)

    @property
    def keeps_sheets(self) -> bool:
        """Whether it is a workbook with all the sheets of its input."""
        return self._is_workbook and workbook.is_one_book(self.table)

    @property
    def extends_its_input(self) -> bool:
        """Whether it can also hold new columns on those other sheets."""
        return self.keeps_sheets and can_extend(self.table)

    def row_check(self) -> Callable[[TableSource, TableRow], None]:
        """It refuses a row that could not be written as it is. It holds no table, to be sent."""
        return partial(_check_row, self._is_workbook, self.extends_its_input)

    def check_size(self, rows: int, new_columns: int) -> None:
        if self._is_workbook:
            workbook.check_size(rows, len(self.table.columns) + new_columns)

    def write(
        self,
        added: Sequence[NewColumn],
        warn: Warn,
        *,
        notes: Mapping[str, str] = {},
        known: Collection[str] = (),
        other_sheets: Sequence[tuple[Table, Sequence[NewColumn]]] = (),
    ) -> None:
        """`notes` and `known` are the writer's."""
        path, table = self.path, self.table

        def warn_of_the_file(message: str) -> None:
            warn(f"{path}: {message}")

        advice = "then run the same job again: it writes the answers that are kept."
        # Only Windows refuses by itself. Elsewhere the program would later save over the answers.
        for lock in map(path.with_name, (f"~${path.name}", f".~lock.{path.name}#")):
            if os.path.exists(lock):  # noqa: PTH110
                raise InputError(
                    f"{path} is open in another program. Close it (or delete {lock}, if it is "
                    f"closed), {advice}"
                )
        try:
            with writing(path, warn, notes=None if table.in_place else notes, known=known) as file:
                if self.extends_its_input:
                    extend_workbook(file, [(table, added), *other_sheets], warn_of_the_file)
                else:
                    self._write(file, table, added, warn_of_the_file)
        except UnwritableError as error:
            raise InputError(
                str(error), f"Close it if it is open, or make room, {advice}"
            ) from None


def _check_row(to_workbook: bool, is_kept: bool, source: TableSource, row: TableRow) -> None:
    if is_kept:
        return
    for name, cell in row.values.items():
        if type(cell) is str and not cell.isascii() and _HALF_A_CHARACTER.search(cell):
            raise InputError(
                f"{source.where(row.number)}: {quoted(name)} holds half of a character, which no "
                "file can. Mend it."
            )
    if to_workbook:
        workbook.check_cells(source, row)
    for name, cell in row.shown.items():
        if cell is UNSAVED:
            raise InputError(
                f"{source.where(row.number)}: {quoted(name)} holds a formula with no saved value, "
                "and would be empty in the output. Open the workbook in a spreadsheet program, and "
                "save it."
            )
