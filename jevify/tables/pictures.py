"""The pictures of a sheet become the values of the cells that they lie over.

A picture is cropped and turned as it is shown. It belongs to the row or merged cell that holds two
thirds of its height. A taller one belongs to the row at whose top it starts, if each filled row
below that it covers has its own. Any other picture in the table is refused: one between rows, one
over a value or another picture, a linked one, and one from `IMAGE()` or `DISPIMG()`. A logo above
the table only gets a warning.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from heapq import merge
from itertools import groupby
from operator import itemgetter

from jevify.core.display import counted
from jevify.core.errors import InputError
from jevify.tables.grid import Header
from jevify.tables.sheets import EMPTY, Cell, CellRows, Sheet, SheetPicture
from jevify.tables.source import TableRow, TableSource, Valueless

_MOST_OF_A_PICTURE = 2 / 3
_STAND_IN = "(picture)"  # the cell's text, until its row is named
_WITHOUT = "To go without the pictures, save the sheet as CSV."

_Placed = dict[int, dict[int, SheetPicture]]  # by row, and then by column


class SheetPictures:
    """Making one refuses a picture that is in the table, and cannot be given to one row."""

    def __init__(self, sheet: Sheet, header: Header, where: str) -> None:
        self._sheet, self._header, self._where = sheet, header, where
        self._placed: _Placed = {}
        self._above = 0
        pictures = list(sheet.pictures())
        self._filled: dict[int, set[int]] = {}
        for number, cells in sheet.rows() if pictures else ():
            if filled := {at for at, cell in enumerate(cells) if _is_filled(cell)}:
                self._filled[number] = filled
        self._starts = {(picture.top, picture.column) for picture in pictures}
        self._columns = {one.column for one in pictures if one.top >= header.first_row}
        for picture in pictures:
            self._place(picture)
        self._refuse_strays()

    @property
    def sheet(self) -> Sheet:
        return replace(self._sheet, rows=self._rows) if self._placed else self._sheet

    @property
    def header(self) -> Header:
        """A column of pictures needs no name."""
        width = max((at + 1 for row in self._placed.values() for at in row), default=0)
        names = self._header.names
        return replace(self._header, names=[*names, *[""] * (width - len(names))])

    def shown_in(self, source: TableSource) -> TableSource:
        if self._above:
            source.omit(f"left out {counted(self._above, 'picture')} above the table.")
        if not (self._placed and source.every_row):
            return source
        return replace(
            source,
            rows=partial(_showing_pictures, source.rows),
            every_row=partial(_showing_pictures, source.every_row),
            saved=replace(source.saved, has_pictures=True),
        )

    def _place(self, picture: SheetPicture) -> None:
        row, share = max(picture.shares.items(), key=itemgetter(1))
        if share < _MOST_OF_A_PICTURE:
            row = picture.top
            if self._is_between_rows(picture):
                raise self._error(
                    row,
                    f"a picture lies over rows {row} to {max(picture.shares)}, so it is unclear "
                    "which it belongs to. Fit it into one cell, or merge the cells that share it.",
                )
        if row < self._header.first_row:
            self._above += 1
            return
        if picture.read is None:
            raise self._error(row, picture.why_unread)
        if picture.column in self._placed.get(row, ()):
            raise self._error(row, "two pictures lie over one cell. Give each its own column.")
        if picture.column in self._filled.get(row, ()) and not picture.is_in_cell:
            raise self._error(
                row, "a picture covers a cell that has a value. Move it to a column of its own."
            )
        self._placed.setdefault(row, {})[picture.column] = picture

    def _is_between_rows(self, picture: SheetPicture) -> bool:
        """One that is too tall still belongs to its first row, if the others have their own."""
        first_row, column = self._header.first_row, picture.column
        others = [row for row in picture.shares if row > picture.top and row in self._filled]
        if picture.top < first_row:
            # A logo may hang into the table, but not where the first row's picture is missing.
            is_missing = column in self._columns and (first_row, column) not in self._starts
            return bool(others) and is_missing and picture.top == first_row - 1
        is_claimed = all((row, column) in self._starts for row in others)
        return bool(others) and not (is_claimed and picture.starts_at_top)

    def _refuse_strays(self) -> None:
        """A picture in a row of its own may be meant for a row that has none."""
        bare = (row for row in self._filled if row >= self._header.first_row)
        alone = self._placed.keys() - self._filled.keys()
        covered = {
            number
            for row, own in self._placed.items()
            for number in range(row, row + max(picture.height for picture in own.values()))
        }
        if alone and not covered.issuperset(bare):
            raise self._error(
                min(alone),
                "a picture lies over an empty row, and other rows have none. Move it into the row "
                "that it belongs to, or above the table.",
            )

    def _rows(self) -> CellRows:
        with_pictures = ((number, list[Cell]()) for number in sorted(self._placed))
        rows = merge(self._sheet.rows(), with_pictures, key=itemgetter(0))
        for number, same in groupby(rows, itemgetter(0)):
            cells = list(next(same)[1])
            for at, picture in self._placed.get(number, {}).items():
                assert picture.read
                cells += [EMPTY] * (at + 1 - len(cells))
                cells[at] = Cell({"bytes": picture.read()}, _STAND_IN, picture.height)
            yield number, cells

    def _error(self, row: int, problem: str) -> InputError:
        return InputError(f"{self._where} {row}: {problem} {_WITHOUT}")


def _is_filled(cell: Cell) -> bool:
    return bool(cell.shown.strip()) or isinstance(cell.shown, Valueless)


def _showing_pictures(rows: Callable[[], Iterable[TableRow]]) -> Iterator[TableRow]:
    for row in rows():
        pictures = {name: one for name, one in row.values.items() if isinstance(one, dict)}
        yield row._replace(shown=row.shown and row.shown | pictures)
