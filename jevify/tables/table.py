"""The user's table, with every row and column of its files, read as often as needed."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from jevify.core.errors import InputError
from jevify.tables.cells import begins_a_formula
from jevify.tables.source import TableRow, TableSource


class Table:
    """One or more files, or a data frame, as one stream of rows."""

    def __init__(
        self, sources: Sequence[TableSource], frame: Any = None, *, in_place: bool = False
    ) -> None:
        self.sources = sources
        self.in_place = in_place  # whether it is an earlier output, which is written again
        self.frame = frame  # the data frame or the list of mappings, if it is no file
        self.paths = [source.path for source in sources if frame is None]
        self.name = ", ".join(map(str, self.paths)) or "The table"
        self._stamps = self._stamp()
        self._length: int | None = None
        self.columns = list(dict.fromkeys(name for one in sources for name in one.find_columns()))

    def rows(self) -> Iterator[tuple[TableSource, TableRow]]:
        """Answers are joined to rows by their place, so each pass must give the same rows."""
        count = 0
        for source in self.sources:
            for row in (source.every_row or source.rows)():
                if count == self._length:
                    raise self._changed()
                count += 1
                yield source, _unguarded(row) if self.in_place and source.saved.separator else row
        self.check_unchanged(count)
        self._length = count

    def check_unchanged(self, length: int | None = None) -> None:
        if self._stamp() != self._stamps or len({length, self._length} - {None}) > 1:
            raise self._changed()

    def _stamp(self) -> list[tuple[int, int]]:
        with suppress(OSError):
            files = (path.stat() for path in self.paths if path.is_file())
            return [(file.st_size, file.st_mtime_ns) for file in files]
        return []

    def _changed(self) -> InputError:
        return InputError(
            f"{self.name} changed while it was being labelled, so nothing was written. "
            "Run it again: the answers are kept."
        )


def _unguarded(row: TableRow) -> TableRow:
    """The model is shown a text as it was before a CSV got a ' in front of it."""
    guarded = (name for name, cell in row.values.items() if str(cell).startswith("'"))
    texts = {name: row.values[name][1:] for name in guarded if name in row.shown}
    found = {name: text.strip() for name, text in texts.items() if begins_a_formula(text)}
    return row._replace(shown=row.shown | found)
