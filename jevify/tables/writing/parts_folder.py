"""The output as a folder of Parquet parts, which appears only once every row is in it."""

import hashlib
import posixpath
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath
from typing import Any
from uuid import uuid4

from jevify.core.errors import InputError
from jevify.core.files import Warn
from jevify.core.flags import flag
from jevify.core.writing import (
    RECORDS_FILE,
    WriteRecord,
    copy_paths,
    encode_records,
    kept_as,
    parse_records,
)
from jevify.tables.grid import Knows
from jevify.tables.locations import Location
from jevify.tables.parts import TableFile, TablePart
from jevify.tables.source import NewColumn
from jevify.tables.table import Table
from jevify.tables.writing import parquet

VERSION = 1

_OURS = re.compile(r"([\da-f]{32}/)?(part-\d{12}\.parquet|\.jevify-.*)")

# Does some work on each file, wherever that is quickest.
EachFile = Callable[[Callable[[Location], str], Sequence[Location]], list[str]]


def check_replaceable(out: Location) -> None:
    for folder in (out, unfinished(out)):
        for file in folder.files() if folder.is_folder else ():
            if not _OURS.fullmatch(file.path[len(folder.path) + 1 :]):
                raise InputError(
                    f"{folder} holds {file.name}, which is no part of an earlier run, and would be "
                    f"deleted. Choose another {flag('out')}."
                )


def unfinished(out: Location) -> Location:
    return out.beside(".unfinished")


def column_types(file: TableFile) -> dict[str, Any]:
    return parquet.infer_types(Table([file.source()]))


def joined_schema(types: Sequence[Mapping[str, Any]], warn: Warn) -> Any:
    """One for all parts, so that they read as one table."""
    names = dict.fromkeys(name for own in types for name in own)
    kinds = {name: [own[name] for own in types if name in own] for name in names}
    return parquet.schema_of({name: parquet.joined_type(own) for name, own in kinds.items()}, warn)


@dataclass(frozen=True)
class PartsFolder:
    """`place_column` holds each row's place in the input, from 0."""

    out: Location
    schema: Any
    passes_through: bool  # whether the input's batches have that schema
    place_column: str
    # An object store has no lock, so two runs could else write parts of one output.
    run: str = field(default_factory=lambda: uuid4().hex)

    def write(self, part: TablePart, added: Sequence[NewColumn], first: int) -> None:
        """`first` is the part's first place in `added`. A part done twice replaces itself."""
        import pyarrow
        from pyarrow.parquet import write_table

        start, places = part.file.start + part.start, range(first, first + part.rows)
        with parquet.fitting_arrow():
            table = parquet.with_added(
                pyarrow.Table.from_batches(self._batches(part)), added, places
            )
        table = table.append_column(
            self.place_column, pyarrow.array(range(start, start + part.rows), pyarrow.int64())
        )
        metadata = (self.schema.metadata or {}) | {b"jevify_parts": str(VERSION).encode()}
        sink = pyarrow.BufferOutputStream()
        write_table(table.replace_schema_metadata(metadata), sink)
        (unfinished(self.out) / self.run / _name(start)).write(sink.getvalue())

    def last_written(self) -> WriteRecord:
        return self._records().get(self.out.name, WriteRecord())

    def table(self, knows: Knows) -> Table:
        """What is at `out` now. It has no rows if that is no table."""
        with suppress(InputError):
            return Table([TableFile.open(one, knows).source() for one in _files(self.out)])
        return Table([])

    def publish(
        self, starts: Sequence[int], notes: Mapping[str, str], each: EachFile, warn: Warn
    ) -> None:
        """As the writer of files does, it keeps what is not as jevify last wrote it."""
        folder = unfinished(self.out) / self.run
        # A worker that was killed may have left a draft.
        for draft in (file for file in folder.files() if "/.jevify-" in file.path):
            (folder / draft.path[len(folder.path) + 1 :].partition("/")[0]).delete()
        if [file.name for file in folder.files()] != list(map(_name, sorted(starts))):
            raise InputError(
                f"{folder} does not hold the parts that the workers wrote. Use a path that every "
                "node has mounted and no other run writes to, then run the same job again."
            )
        check_replaceable(self.out)
        digest = _digest(folder, each)
        if _files(self.out) and _digest(self.out, each) not in (digest, self.last_written().digest):
            names = (str(one) for one in copy_paths(PurePosixPath(self.out.path)))
            copies = (replace(self.out, path=name) for name in names)
            self.out.move(copy := next(one for one in copies if not one.is_visible()))
            warn(kept_as(self.out, copy))
        self.out.delete()
        folder.move(self.out)
        records = self._records() | {self.out.name: WriteRecord(digest, notes)}
        self._records_file.write(encode_records(records))
        unfinished(self.out).delete()

    @property
    def _records_file(self) -> Location:
        return replace(self.out, path=posixpath.dirname(self.out.path)) / RECORDS_FILE

    def _records(self) -> dict[str, WriteRecord]:
        return parse_records(self._records_file.read()) if self._records_file.is_file else {}

    def _batches(self, part: TablePart) -> Any:
        if self.passes_through:
            return part.content
        return [parquet.as_batch([row.values for _, row in part.table().rows()], self.schema)]


def _files(out: Location) -> list[Location]:
    return [out] if out.is_file else out.files()


def _digest(out: Location, each: EachFile) -> str:
    """A single file's own, so that one which a run without Ray wrote is known."""
    digests = each(Location.digest, files := _files(out))
    if out.is_file:
        return digests[0]
    listing = (f"{file.name} {digest}\n" for file, digest in zip(files, digests, strict=True))
    return hashlib.sha256("".join(listing).encode()).hexdigest()


def _name(start: int) -> str:
    return f"part-{start:012}.parquet"
