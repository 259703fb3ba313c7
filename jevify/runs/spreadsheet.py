"""A run's results as CSV that Excel opens, and in which no cell becomes a formula."""

import codecs
import csv
import io
from collections.abc import Iterable, Iterator
from pathlib import Path

from jevify.core.files import Warn
from jevify.core.writing import write_file
from jevify.runs.metrics import top_options
from jevify.runs.results import Result
from jevify.runs.run import Run
from jevify.tables.cells import inert

_Cell = str | float | None

_COLUMNS = (
    *("id", "file", "group", "type", "state", "question", "gold", "gold_option", "answer"),
    *("probability", "correct", "label_mass", "error_bound", "abstained", "flipped", "error"),
    *("gold_index", "answer_index"),
)


def write_csv(run: Run, path: Path, warn: Warn) -> None:
    write_file(path, _lines(run), warn)


def _lines(run: Run) -> Iterator[bytes]:
    width = max((len(probabilities) for _, probabilities in run.answered()), default=0)
    classes = run.shared_options()
    names = classes if classes and len(set(classes)) == width else range(width)
    # Without the mark, Excel reads UTF-8 as the system's own encoding.
    yield codecs.BOM_UTF8 + csv_line([*_COLUMNS, *(f"p_{name}" for name in names)])
    for result in run.with_texts(run.results):
        yield csv_line(_cells(result, width))


def _cells(result: Result, width: int) -> list[_Cell]:
    probabilities = result.probabilities or ()
    return [
        result.id,
        result.file,
        result.group,
        result.type,
        result.state,
        result.question,
        result.gold,
        None if result.gold is None else result.option_name(result.gold),
        result.answer,
        max(probabilities, default=None),
        result.correct,
        result.label_mass,
        result.error_bound if probabilities else None,
        result.abstained,
        result.flipped,
        result.error,
        result.gold,
        " | ".join(map(str, top_options(probabilities))) if probabilities else None,
        *probabilities,
        *[None] * (width - len(probabilities)),
    ]


def csv_line(cells: Iterable[_Cell]) -> bytes:
    buffer = io.StringIO()
    csv.writer(buffer).writerow(inert(cell) if isinstance(cell, str) else cell for cell in cells)
    return buffer.getvalue().encode()
