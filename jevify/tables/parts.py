"""A table in many files. Tasks read each with the table reader, and cut it into parts.

Ray's own readers guess types, so that `007` would be asked about as `7`.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from jevify.core.errors import InputError
from jevify.core.files import MIB
from jevify.tables.grid import Knows
from jevify.tables.locations import Location
from jevify.tables.parquet import arrow_rows, read_batches
from jevify.tables.partitions import batch_with
from jevify.tables.remote_files import content_of, open_table_file
from jevify.tables.source import SaveFormat, TableRow, TableSource
from jevify.tables.table import Table

# A part's size depends only on where it begins, so a rerun cuts a file alike, also one that has
# grown. Each part costs three checks on every replica, and a large file should make few.
FEWEST_ROWS, _MOST_ROWS, _GROWTH = 2_000, 10_000, 8
_MOST_BYTES = 64 * MIB


@dataclass(frozen=True)
class TablePart:
    """Some rows of one file: Arrow's batches for Parquet, and else rows."""

    file: "TableFile"
    start: int  # the first row's place in its file
    rows: int
    content: list[Any]

    def table(self) -> Table:
        def rows() -> Iterator[TableRow]:
            schema = self.file.saved.schema
            return arrow_rows(self.content, schema, self.start) if schema else iter(self.content)

        return Table([replace(self.file.source(), rows=rows, top=list)], frame=self)


@dataclass(frozen=True)
class TableFile:
    """What a first look at a file found. `start` is its first row's place in the whole table."""

    location: Location
    knows: Knows
    encoding: str | None
    stamp: tuple[int, int | None]
    format: str
    unit: str
    columns: list[str]
    saved: SaveFormat
    warnings: list[str]
    possible_header: str
    subheaders: Sequence[Sequence[str]]
    start: int = 0

    @classmethod
    def open(cls, location: Location, knows: Knows, encoding: str | None = None) -> "TableFile":
        stamp, source = _stamp(location), open_table_file(location, knows, encoding)
        found = source.format, source.unit, source.find_columns(), source.saved, source.warnings
        return cls(
            location, knows, encoding, stamp, *found, source.possible_header, source.subheaders
        )

    def source(self) -> TableSource:
        """It opens the file only when rows are asked for."""
        return TableSource(
            Path(str(self.location)),
            self.format,
            self._rows,
            self.unit,
            self.columns,
            self.saved,
            top=lambda: open_table_file(self.location, self.knows, self.encoding).top(),
            warnings=self.warnings,
            subheaders=self.subheaders,
            possible_header=self.possible_header,
        )

    def parts(self) -> Iterator[TablePart]:
        start, rows, size, content = 0, 0, 0, []
        for piece in self._batches() if self.saved.schema else self._rows():
            content.append(piece)
            rows += 1 if isinstance(piece, TableRow) else len(piece)
            size += self._size(piece)
            if rows >= min(max(start // _GROWTH, FEWEST_ROWS), _MOST_ROWS) or size >= _MOST_BYTES:
                yield TablePart(self, start, rows, content)
                start, rows, size, content = start + rows, 0, 0, []
        if rows:
            yield TablePart(self, start, rows, content)

    def _size(self, piece: Any) -> int:
        """Without the partitions, so that the parts are those that stores have been named by."""
        added = self.location.partitions
        if isinstance(piece, TableRow):
            return len(str({k: value for k, value in piece.values.items() if k not in added}))
        return int((piece.drop_columns(list(added)) if added else piece).nbytes)

    def _rows(self) -> Iterator[TableRow]:
        with self._unchanged():
            source = open_table_file(self.location, self.knows, self.encoding)
            yield from (source.every_row or source.rows)()

    def _batches(self) -> Iterator[Any]:
        with self._unchanged():
            for batch in read_batches(content_of(self.location)):
                yield batch_with(batch, self.location.partitions)

    @contextmanager
    def _unchanged(self) -> Iterator[None]:
        """Answers are joined to rows by their place."""
        yield
        if _stamp(self.location) != self.stamp:
            raise InputError(
                f"{self.location} changed while it was being labelled, or differs between the "
                "nodes, so nothing was written. Run it again: the answers are kept."
            )


def _stamp(location: Location) -> tuple[int, int | None]:
    info = location.info()
    return info.size, info.mtime_ns
