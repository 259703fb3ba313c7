"""A table in many files. Tasks read each with the table reader, and cut it into parts.

Ray's own readers guess types, so that `007` would be asked about as `7`.
"""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO, cast

from jevify.core.errors import InputError
from jevify.core.files import MIB, Warn
from jevify.distributed.locations import Location
from jevify.labelling.table import Table
from jevify.suites.formats import read_content
from jevify.suites.formats.content import Content
from jevify.suites.formats.grid import Knows
from jevify.suites.formats.parquet import arrow_rows, read_batches
from jevify.suites.records import SaveFormat, TableRow, TableSource, listed

_SUFFIXES = (".parquet", ".pq", ".jsonl", ".ndjson", ".json", ".csv", ".tsv")
_NOT_STREAMED = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"%PDF-")
# A part's size depends only on where it begins, so a rerun cuts a file alike, also one that has
# grown. Each part costs three checks on every replica, and a large file should make few.
FEWEST_ROWS, _MOST_ROWS, _GROWTH = 2_000, 10_000, 8
_MOST_BYTES = 64 * MIB


def find_files(given: Sequence[Location], warn: Warn) -> list[Location]:
    """A folder stands for the tables below it. Names that begin with . or _ are no data."""
    files = []
    for location in given:
        if location.is_file:
            files.append(location)
            continue
        if not location.is_folder:
            raise InputError(f"{location}: no such file or folder. Check the path.")
        below = _data_below(location)
        tables = list(filter(_is_table, below))
        if not tables:
            raise InputError(
                f"{location} holds no Parquet, JSON Lines or CSV file, as `ray` needs."
            )
        if others := sorted(set(below) - set(tables)):
            warn(f"{location}: these are no tables, and are left out: {listed(others, 3)}.")
        if any("=" in name.rpartition("/")[0] for name in tables):
            warn(f"{location}: a folder's name such as lang=en does not become a column.")
        files += [below[name] for name in tables]
    if len(set(map(str, files))) < len(files):
        raise InputError("A file is named twice. Name it once.")
    return files


def is_streamed(location: Location) -> bool:
    """Not a workbook, say, or a folder of images with a table among them."""
    names = list(_data_below(location)) if location.is_folder else [location.name]
    return bool(location.uri) or 2 * sum(map(_is_table, names)) >= len(names) > 0


def _data_below(folder: Location) -> dict[str, Location]:
    below = {one.path[len(folder.path) :]: one for one in folder.files()}
    return {name: one for name, one in below.items() if "/." not in name and "/_" not in name}


def _is_table(name: str) -> bool:
    return name.lower().removesuffix(".gz").endswith(_SUFFIXES)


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
    stamp: tuple[int, int | None]
    format: str
    unit: str
    columns: list[str]
    saved: SaveFormat
    warnings: list[str]
    start: int = 0

    @classmethod
    def open(cls, location: Location, knows: Knows) -> "TableFile":
        stamp, source = _stamp(location), open_table_file(location, knows)
        found = source.format, source.unit, source.find_columns(), source.saved, source.warnings
        return cls(location, knows, stamp, *found)

    def source(self) -> TableSource:
        """It opens the file only when rows are asked for."""
        return TableSource(
            Path(str(self.location)),
            self.format,
            self._rows,
            self.unit,
            self.columns,
            self.saved,
            top=lambda: open_table_file(self.location, self.knows).top(),
            warnings=self.warnings,
        )

    def parts(self) -> Iterator[TablePart]:
        start, rows, size, content = 0, 0, 0, []
        for piece in self._batches() if self.saved.schema else self._rows():
            content.append(piece)
            rows += 1 if isinstance(piece, TableRow) else len(piece)
            size += len(str(piece.values)) if isinstance(piece, TableRow) else piece.nbytes
            if rows >= min(max(start // _GROWTH, FEWEST_ROWS), _MOST_ROWS) or size >= _MOST_BYTES:
                yield TablePart(self, start, rows, content)
                start, rows, size, content = start + rows, 0, 0, []
        if rows:
            yield TablePart(self, start, rows, content)

    def _rows(self) -> Iterator[TableRow]:
        with self._unchanged():
            source = open_table_file(self.location, self.knows)
            yield from (source.every_row or source.rows)()

    def _batches(self) -> Iterator[Any]:
        with self._unchanged():
            yield from read_batches(_content(self.location))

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


def open_table_file(location: Location, knows: Knows) -> TableSource:
    if not location.is_file:
        raise InputError(f"A worker cannot see {location}. Use a path that every node has mounted.")
    content = _content(location)
    if content.start.startswith(_NOT_STREAMED):
        raise InputError(
            f"{location} cannot be streamed. Drop `ray`, or save it as CSV or Parquet."
        )
    return read_content(content, None, knows)


def _content(location: Location) -> Content:
    return _RemoteContent(location) if location.uri else Content(Path(location.path))


class _RemoteContent(Content):
    def __init__(self, location: Location) -> None:
        self._location = location
        super().__init__(Path(str(location)))

    def _read_a_pipe(self) -> None:
        return None

    def _open_bytes(self) -> BinaryIO:
        with self._location.reporting("read"):
            file = self._location.system.open_input_file(self._location.path)
        return cast(BinaryIO, io.BufferedReader(file, MIB))
