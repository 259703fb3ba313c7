"""The output as a folder of Parquet parts, which appears only once every row is in it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from jevify.core.errors import InputError
from jevify.core.files import Warn
from jevify.distributed.corpus import TableFile, TablePart
from jevify.distributed.locations import Location
from jevify.labelling.answers import NewColumn
from jevify.labelling.table import Table
from jevify.labelling.writing.cells import as_cell_text
from jevify.labelling.writing.parquet import cells_of, infer_types
from jevify.suites.records import listed

VERSION = 1

_OURS = re.compile(r"(part-\d{12}\.parquet|\.jevify-.*)")


def check_replaceable(out: Location) -> None:
    for folder in (out, unfinished(out)):
        for file in folder.files() if folder.is_folder else ():
            if not _OURS.fullmatch(file.path[len(folder.path) + 1 :]):
                raise InputError(
                    f"{folder} holds {file.name}, which is no part of an earlier run, and would "
                    "be deleted. Choose another `out`."
                )


def unfinished(out: Location) -> Location:
    return out.beside(".unfinished")


def shared_schema(files: Sequence[TableFile]) -> Any:
    """That of Parquet files which agree. Else None, and each file's types must be found."""
    schema = files[0].saved.schema
    is_shared = schema and all(
        one.saved.schema and one.saved.schema.equals(schema) for one in files
    )
    return schema if is_shared else None


def column_types(file: TableFile) -> dict[str, Any]:
    return infer_types(Table([file.source()]))


def joined_schema(types: Sequence[Mapping[str, Any]], warn: Warn) -> Any:
    """One for all parts, so that they read as one table."""
    import pyarrow

    def joined(kinds: list[Any]) -> Any:
        try:
            schemas = [pyarrow.schema({"": kind}) for kind in set(kinds)]
            return pyarrow.unify_schemas(schemas, promote_options="permissive").types[0]
        except (pyarrow.ArrowException, TypeError):
            return None

    names = dict.fromkeys(name for own in types for name in own)
    found = {name: joined([own[name] for own in types if name in own]) for name in names}
    if mixed := [name for name, kind in found.items() if kind is None]:
        warn(f"These columns mix types, and are written as text: {listed(mixed)}.")
    return pyarrow.schema({name: kind or pyarrow.string() for name, kind in found.items()})


@dataclass(frozen=True)
class PartsFolder:
    """`place_column` holds each row's place in the input, from 0."""

    out: Location
    schema: Any
    passes_through: bool  # whether the input's batches have that schema
    place_column: str

    def write(self, part: TablePart, added: Sequence[NewColumn], first: int) -> None:
        """`first` is the part's first place in `added`. A part done twice replaces itself."""
        import pyarrow
        from pyarrow.parquet import write_table

        start, places = part.file.start + part.start, range(first, first + part.rows)
        table = self._as_arrow(part)
        types = {str: pyarrow.string(), float: pyarrow.float64(), bool: pyarrow.bool_()}
        for name, kind, value in added:
            table = table.append_column(name, pyarrow.array(map(value, places), types[kind]))
        table = table.append_column(
            self.place_column, pyarrow.array(range(start, start + part.rows), pyarrow.int64())
        )
        metadata = (self.schema.metadata or {}) | {b"jevify_parts": str(VERSION).encode()}
        sink = pyarrow.BufferOutputStream()
        write_table(table.replace_schema_metadata(metadata), sink)
        (unfinished(self.out) / _name(start)).write(sink.getvalue())

    def publish(self, starts: Sequence[int]) -> None:
        folder = unfinished(self.out)
        # A worker that was killed may have left a draft.
        for draft in (file for file in folder.files() if "/.jevify-" in file.path):
            (folder / draft.path[len(folder.path) + 1 :].partition("/")[0]).delete()
        if [file.name for file in folder.files()] != list(map(_name, sorted(starts))):
            raise InputError(
                f"{folder} does not hold the parts that the workers wrote. Use a path that every "
                "node has mounted and no other run writes to, then run the same job again."
            )
        check_replaceable(self.out)
        self.out.delete()
        folder.move_folder(self.out)

    def _as_arrow(self, part: TablePart) -> Any:
        import pyarrow

        if self.passes_through:
            return pyarrow.Table.from_batches(part.content)
        rows, columns = [row.values for _, row in part.table().rows()], {}
        for name, kind in zip(self.schema.names, self.schema.types, strict=True):
            columns[name] = cells_of(rows, name)
            if kind == pyarrow.string():
                columns[name] = [c if c is None else as_cell_text(c) for c in columns[name]]
        return pyarrow.Table.from_pydict(columns, self.schema)


def _name(start: int) -> str:
    return f"part-{start:012}.parquet"
