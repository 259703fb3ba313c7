"""Which columns hold the right answers, and what a cell in one means."""

from collections.abc import Mapping, Sequence

from jevify.core.errors import InputError
from jevify.suites.answers import folded, truth, whole_number
from jevify.suites.layouts.columns import Columns, value_at
from jevify.tables.cells import text_of
from jevify.tables.source import TableRow, TableSource, listed, quoted

ONE_QUESTION = ("answer", "gold")  # what stands in `columns` for the id of the only question


def gold_name(id: str) -> str:
    return f"{id}_gold"


def gold_columns(
    names: Sequence[str], ids: Sequence[str], mapping: Mapping[str, str]
) -> dict[str, str]:
    """A column is a gold only if it says so, since its rows must be a random sample."""
    columns, found = Columns(names, {}), {}
    for id in ids:
        aliases = ONE_QUESTION * (len(ids) == 1)
        if given := [field for field in (gold_name(id), *aliases) if field in mapping]:
            column = Columns(names, {given[0]: mapping[given[0]]}).take_one(given[0], ())
        else:
            column = columns.find(gold_name(id)) or (columns.find("gold") if aliases else None)
        if column:
            found[id] = column
    return found


class GoldReader:
    """Reads a column of known answers as places among the options."""

    def __init__(self, column: str, options: Sequence[str]) -> None:
        self._column, self._options = column, options
        self._places = {folded(name): at for at, name in enumerate(options)}
        self._places |= {name: at for at, name in enumerate(options)}
        self._sides = {truth(name): at for at, name in enumerate(options) if len(options) == 2}
        self._numbers = {whole_number(name): at for at, name in enumerate(options)}

    def read(self, source: TableSource, row: TableRow) -> int | None:
        if not (text := text_of(value_at(row.shown, self._column)).strip()):
            return None
        for spelling in (text, folded(text)):
            if spelling in self._places:
                return self._places[spelling]
        if (side := truth(text)) is not None and side in self._sides:
            return self._sides[side]
        if (number := whole_number(text)) is not None and number in self._numbers:
            return self._numbers[number]
        raise InputError(
            f"{source.where(row.number)}: {quoted(text)} in {quoted(self._column)} is no option. "
            f"Write one of {listed(self._options)}, or leave the cell empty."
        )
