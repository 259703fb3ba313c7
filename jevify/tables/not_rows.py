"""Lines below a table's header that are no rows of it: more of the header, and totals."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from math import isclose
from typing import Any

from jevify.tables.names import plain
from jevify.tables.source import UNSAVED

_QUALTRICS = ("startdate", "recordeddate", "responseid")
_TOTAL = re.compile(
    r"((grand )?totals?|sum|summe|gesamt\w*|ergebnis|totale|totaal|suma|итого|合计|合計|总计):?",
    re.IGNORECASE,
)
_WORD = re.compile(r"[^\W\d_]{4}|[^\x00-\u2fff]")
_NUMBER = re.compile(r"[$€£¥]? ?(-?\d[\d.,]*?)(?:\.(\d+)|,(\d\d?))?\s?[$€£%]?")


def subheader_rows(names: list[str], below: list[list[str]]) -> int:
    """How many rows below `names` belong to the header, as Qualtrics and SurveyMonkey export it."""
    for count, cells in enumerate(below, 1):
        is_import_id = [cell.startswith('{"ImportId":') for cell in cells if cell]
        if is_import_id and all(is_import_id):
            return count
    second = below[0] if below else []
    pairs = [(plain(name), plain(cell)) for name, cell in zip(names, second, strict=False)]
    is_qualtrics = any(cell in _QUALTRICS and name in (cell, "v1") for name, cell in pairs)
    has_no_respondent = ("respondentid", "") in pairs and "Collector ID" in names
    return int(is_qualtrics or has_no_respondent or "Open-Ended Response" in second)


def repeats_header(cells: list[str], folded_names: list[str]) -> bool:
    """As files do that were joined. Once labelled, such a line has errors in place of answers."""
    if len(cells) < 2 or cells[0].casefold() != folded_names[0]:
        return False
    pairs = list(zip(map(str.casefold, cells), folded_names, strict=False))
    own = [cell == name for cell, name in pairs if cell and not name.endswith("_error")]
    has_error = any(cell and name.endswith("_error") for cell, name in pairs)
    is_whole = [*map(str.casefold, cells)] == folded_names
    return is_whole or (has_error and len(own) > 1 and all(own))


def totals_among(
    lines: Iterable[tuple[int, list[str], Sequence[Any]]], names: list[str]
) -> set[int]:
    """The lines that may be totals, and hold the sum, the mean or the count of a column.

    The name alone does not tell: Total is also a company.
    """
    sums: dict[int, float] = defaultdict(float)
    counts: Counter[int] = Counter()
    found = set()
    for number, cells, values in lines:
        filled = {at: _number(cell, values[at]) for at, cell in enumerate(cells) if cell}
        adds_up = (
            isclose(value, wanted, rel_tol=1e-6, abs_tol=0.005)
            for at, value in filled.items()
            if value is not None and counts[at] > 1
            for wanted in (sums[at], sums[at] / counts[at], counts[at])
        )
        if may_be_totals(cells, names) and (any(cell is UNSAVED for cell in cells) or any(adds_up)):
            found.add(number)
            continue
        counts.update(filled.keys())
        for at, value in filled.items():
            sums[at] += value or 0
    return found


def may_be_totals(cells: list[str], names: list[str]) -> bool:
    if len(cells) < 2 or not _TOTAL.fullmatch(cells[0]):
        return False
    others = zip(cells[1:], names[1:], strict=False)
    return not any(_WORD.search(cell) for cell, name in others if not name.endswith("_error"))


def _number(shown: str, value: Any) -> float | None:
    if isinstance(value, int | float):
        return value
    match = _NUMBER.fullmatch(shown)
    return float(f"{re.sub('[.,]', '', match[1])}.{match[2] or match[3] or 0}") if match else None
