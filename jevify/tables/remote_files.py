"""Finding the tables that Ray streams, and opening one on any file system."""

import io
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO, cast

from jevify.core.display import listed
from jevify.core.errors import InputError
from jevify.core.files import MIB, Warn
from jevify.core.flags import flag
from jevify.core.pdf import TIFF_SIGNATURES
from jevify.tables.content import Content
from jevify.tables.folder import is_row
from jevify.tables.grid import Knows
from jevify.tables.locations import Location
from jevify.tables.opening import read_content
from jevify.tables.partitions import partitions_in, with_partitions
from jevify.tables.source import TableSource

_SUFFIXES = (".parquet", ".pq", ".jsonl", ".ndjson", ".json", ".csv", ".tsv")
_ABOUT_THE_DATA = re.compile(r"/(readme|licen[cs]e)[^/]*$", re.IGNORECASE)
_TABLE_FORMATS = {
    "a Delta": "/_delta_log/",
    "an Iceberg": r"/metadata/[^/]+\.metadata\.json$",
    "a Hudi": r"/\.hoodie/",
}
_NOT_STREAMED = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"%PDF-", *TIFF_SIGNATURES)


def find_files(given: Sequence[Location], omit: Warn) -> list[Location]:
    """A folder stands for the tables below it. Names that begin with . or _ are no data."""
    files = []
    for location in given:
        if location.is_file:
            files.append(location)
            continue
        if not location.is_folder:
            raise InputError(f"{location}: no such file or folder. Check the path.")
        _refuse_table_formats(location)
        below = _data_below(location)
        tables = list(filter(_is_table, below))
        if not tables:
            raise InputError(
                f"{location} holds no Parquet, JSON Lines or CSV file, and {flag('ray')} reads "
                "only those. Check the path."
            )
        if others := sorted(set(below) - set(tables)):
            omit(f"{location}: these files are not tables, and were left out: {listed(others, 3)}.")
        files += [replace(below[name], partitions=partitions_in(name)) for name in tables]
    if len(set(map(str, files))) < len(files):
        raise InputError("A file is named twice. Name it once.")
    return files


def is_streamed(location: Location) -> bool:
    """Not a workbook, say, or a folder whose images or texts one process would ask about."""
    names = list(_data_below(location)) if location.is_folder else [location.name]
    rows = (name for name in names if is_row(name) and not _ABOUT_THE_DATA.search(name))
    return bool(location.uri) or (any(map(_is_table, names)) and not any(rows))


def _refuse_table_formats(folder: Location) -> None:
    """Their folders also hold the files of deleted and replaced rows, which only a log tells."""
    root = replace(folder, path=re.sub(r"(/data)?(/[^/]+=[^/]*)*$", "", folder.path))
    marks = [file.path for file in folder.files()]
    marks += [f"/{name}/" for name in ("_delta_log", ".hoodie") if (root / name).is_visible()]
    marks += [file.path for file in (root / "metadata").files()] if root != folder else []
    for kind, mark in _TABLE_FORMATS.items():
        if any(re.search(mark, path.removeprefix(folder.path)) for path in marks):
            raise InputError(
                f"{folder} holds {kind} table, whose files include rows that were deleted or "
                "replaced. Export its current rows as plain Parquet, and name those."
            )


def _data_below(folder: Location) -> dict[str, Location]:
    below = {one.path[len(folder.path) :]: one for one in folder.files()}
    return {name: one for name, one in below.items() if "/." not in name and "/_" not in name}


def _is_table(name: str) -> bool:
    return name.lower().removesuffix(".gz").endswith(_SUFFIXES)


def open_table_file(location: Location, knows: Knows, encoding: str | None) -> TableSource:
    if not location.is_file:
        raise InputError(f"A worker cannot see {location}. Use a path that every node has mounted.")
    content = content_of(location)
    if content.start.startswith(_NOT_STREAMED):
        raise InputError(
            f"{location} is in a format that {flag('ray')} cannot read. Save it as CSV or "
            f"Parquet, or leave out {flag('ray')}."
        )
    return with_partitions(read_content(content, None, knows, encoding), location.partitions)


def content_of(location: Location) -> Content:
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
