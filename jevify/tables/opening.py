"""Opening a table. Each format turns a file into a `TableSource`."""

import os
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jevify.core.errors import InputError
from jevify.core.files import reading
from jevify.core.flags import flag
from jevify.core.pdf import TIFF_SIGNATURES
from jevify.tables.content import Content
from jevify.tables.delimited import read_delimited
from jevify.tables.folder import are_pictures, read_folder, read_pages, read_pictures
from jevify.tables.grid import Knows
from jevify.tables.json_text import read_json
from jevify.tables.objects import frame_source, read_rows
from jevify.tables.parquet import read_parquet
from jevify.tables.source import NoSuchSheetError, TableSource
from jevify.tables.table import Table
from jevify.tables.text import Text
from jevify.tables.workbook import read_workbook
from jevify.tables.yaml_text import read_yaml

_REFUSALS = {
    (b"\x28\xb5\x2f\xfd", b"\xfd7zXZ", b"BZh9", b"\x1f\x8b"): "is compressed. Unpack it first",
    (b"\x89PNG", b"\xff\xd8\xff"): "is an image, not a table. Name its folder, and give a question",
    (b"version https://git-lfs",): "is a Git LFS pointer, not the data. Run: git lfs pull",
}
_MARKUP = ("<!doctype", "<html", "<?xml", "<table")


def paths_in(given: Any) -> list[Path]:
    """The files or folders that are given, or none if it is rows."""
    names = given if isinstance(given, list | tuple) else [given]
    if not all(isinstance(name, str | os.PathLike) for name in names):
        return []
    for path, count in Counter(Path(name).absolute() for name in names).items():
        if count > 1:
            raise InputError(f"{path} is named {count} times. Name it once.")
    return list(map(Path, names))


def open_table(
    given: Any,
    sheet: str | None,
    knows: Knows,
    encoding: str | None = None,
    *,
    in_place: bool = False,
) -> Table:
    """From a path or several, a list of mappings, or a data frame."""
    if paths := paths_in(given):
        if are_pictures(paths) and sheet is None:
            return Table([read_pictures(paths, encoding)], in_place=in_place)
        sources = [open_file(path, sheet, knows, encoding=encoding) for path in paths]
        return Table(sources, in_place=in_place)
    return Table([open_rows(given, sheet)], given)


def open_rows(given: Any, sheet: str | None) -> TableSource:
    if sheet is not None:
        raise NoSuchSheetError(f"Only a file has sheets. Leave out {flag('sheet')}.")
    if isinstance(given, list | tuple) and all(isinstance(row, Mapping) for row in given):
        return read_rows(given)
    return frame_source(given)


def open_file(
    path: Path,
    sheet: str | None,
    knows: Knows,
    limit: int | None = None,
    encoding: str | None = None,
) -> TableSource:
    """Open a file or a folder as a table, going by its content, since files are often misnamed.

    CSV, JSON Lines and Parquet are streamed, and may be of any size unless `limit` gives the most
    bytes. `knows` says whether a text is a column's name, which tells a header from a title.
    """
    with reading(path):
        is_folder = path.is_dir()
    if is_folder:
        source = read_folder(path, encoding)
    else:
        source = read_content(Content(path, limit), sheet, knows, encoding)
    if sheet is not None and source.saved.sheet is None:
        raise NoSuchSheetError(
            f"{path} ({source.format}) has no sheets. Leave out {flag('sheet')}."
        )
    return source


def read_content(
    content: Content, sheet: str | None, knows: Knows, encoding: str | None
) -> TableSource:
    if content.start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return read_workbook(content, sheet, knows)
    if content.start.startswith(b"PAR1"):
        return read_parquet(content)
    if content.start.startswith((b"%PDF-", *TIFF_SIGNATURES)):
        return read_pages(content)
    for signatures, refusal in _REFUSALS.items():
        if content.start.startswith(signatures):
            raise InputError(f"{content.path} {refusal}.")
    text = Text(content, encoding)
    source = _read_text(text, sheet, knows)
    source.warnings.extend(text.warnings)
    return source


def _read_text(text: Text, sheet: str | None, knows: Knows) -> TableSource:
    suffix = text.content.suffix
    if not text.start:
        raise InputError(f"{text.path} is empty. Put at least one item in it.")
    if suffix != ".txt" and text.start.lower().startswith(_MARKUP):
        raise InputError(f"{text.path} is a web page or XML. Save its table as .xlsx or CSV.")
    if suffix in (".yaml", ".yml"):
        return read_yaml(text, sheet)
    looks_like_json = "".join(text.start.split()).startswith(('{"', '[{"'))
    if looks_like_json or suffix in (".json", ".jsonl", ".ndjson"):
        return read_json(text, sheet)
    return read_delimited(text, knows)
