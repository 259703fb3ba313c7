"""What reading a file costs, and refusing one that is past a limit."""

import gzip
import json
import multiprocessing
import sys
import zipfile
from argparse import Namespace
from functools import partial
from pathlib import Path

from harness import JEVIFY, race, run

COLUMNS = ("question", "A", "B", "answer")
FORMATS = ("csv", "jsonl", "json", "csv.gz", "parquet", "xlsx")
LOAD = "import sys; from jevify.suites import load_suite; load_suite(sys.argv[1])"
STREAM = """
import pathlib, sys; from jevify.suites.formats import open_source
for row in open_source(pathlib.Path(sys.argv[1])).rows(): pass
"""


def files(options: Namespace) -> None:
    for format in FORMATS:
        paths = [_apart(_table, rows, format) for rows in (10_000, 100_000)]
        loads = {path: partial(run, sys.executable, "-c", LOAD, path) for path in paths}
        race(f"Loading {format}", dict(loads), options.rounds)
    for format in ("csv", "jsonl", "parquet"):
        paths = [f"100000.{format}", _apart(_table, 1_000_001, format)]
        streams = {path: partial(run, sys.executable, "-c", STREAM, path) for path in paths}
        race(f"Streaming {format}", dict(streams), 1)


def refusals(options: Namespace) -> None:
    paths = [_apart(_table, 1_000_001, format) for format in FORMATS[:-1]]
    paths += [_apart(_blanks), _apart(_dense_workbook)]
    contenders = {"one row, loaded": partial(run, *JEVIFY, "suite", _apart(_table, 1, "csv"))}
    contenders |= {path: partial(run, *JEVIFY, "suite", path, fine=(2,)) for path in paths}
    race("Refusing a file past a limit", dict(contenders), options.rounds)


def _apart(write, *arguments: object) -> str:
    """In another process, since a child's peak memory starts from its parent's."""
    with multiprocessing.Pool(1) as pool:
        return pool.apply(write, arguments)


def _table(count: int, format: str) -> str:
    path = Path(f"{count}.{format}")
    rows = [(f"Which suits {n}?", "red", "blue", "AB"[n % 2]) for n in range(count)]
    records = (dict(zip(COLUMNS, row, strict=True)) for row in rows)
    if format == "parquet":
        import pyarrow.parquet

        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(list(records)), path)
    elif format == "xlsx":
        import openpyxl

        book = openpyxl.Workbook()
        for row in (COLUMNS, *rows):
            book.active.append(row)
        book.save(path)
    elif format == "json":
        path.write_text(json.dumps(list(records)))
    else:
        lines = map(json.dumps, records) if format == "jsonl" else map(",".join, (COLUMNS, *rows))
        data = "\n".join(lines).encode()
        path.write_bytes(gzip.compress(data, 1) if format.endswith("gz") else data)
    return str(path)


def _blanks() -> str:
    Path("1GiB.csv.gz").write_bytes(gzip.compress(b" " * 2**24) * 64)
    return "1GiB.csv.gz"


def _dense_workbook() -> str:
    cells = b"<row>" + b"<c><v>1</v></c>" * 1000 + b"</row>"
    with (
        zipfile.ZipFile(_table(1, "xlsx")) as small,
        zipfile.ZipFile("dense.xlsx", "w", zipfile.ZIP_DEFLATED) as dense,
    ):
        for name in small.namelist():
            dense.writestr(
                name, small.read(name).replace(b"</sheetData>", cells * 6000 + b"</sheetData>")
            )
    return "dense.xlsx"
