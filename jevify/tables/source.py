"""What every file format is read into: records of named values."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from jevify.core.display import listed, quoted
from jevify.core.errors import InputError

MAX_ITEMS = 1_000_000

Fields = dict[str, Any]
Record = tuple[int, Fields]
"""The number of a line or row, and its values by column."""


class Valueless(str):
    """Empty text for a cell that is not empty, and has nothing that may be asked about."""

    problem: str
    advice: str

    @classmethod
    def because(cls, problem: str, advice: str) -> "Valueless":
        made = cls()
        made.problem, made.advice = problem, advice
        return made


UNSAVED = Valueless.because(
    "a formula with no saved value", "Open the workbook in a spreadsheet program, and save it."
)
ERROR_VALUE = Valueless.because(
    "an error value such as #N/A or #VALUE!", "Correct the cell, or empty it."
)
ADVICE_ON_CELLS = {one.problem: one.advice for one in (UNSAVED, ERROR_VALUE)}


class TableRow(NamedTuple):
    """One row of a table, as it is stored and as it is shown."""

    number: int  # in the source's unit: a line, a row or a page
    values: Fields  # as they are stored, each with its type
    shown: Fields  # as a person sees them. Empty cells at the end of a row may be left out.


class NewColumn(NamedTuple):
    """A column that is added to a table as it is written."""

    name: str
    kind: type
    value: Callable[[int], Any]  # from a row's place
    choices: Sequence[str] = ()  # which a workbook offers as a drop-down
    question: str = ""  # which it shows beside that


@dataclass(frozen=True)
class SaveFormat:
    """What it takes to write a file of the same kind. Each format fills in what it has."""

    encoding: str | None = None
    mark: bytes = b""  # the byte-order mark
    newline: str = "\n"
    separator: str | None = None
    sheet: str | None = None
    header: tuple[str, ...] = ()  # as it was written, with any empty or repeated name
    header_row: int | None = None
    schema: Any = None  # Arrow's
    is_gzip: bool = False
    has_pictures: bool = False  # a workbook's, which its rows hold as values


@dataclass
class BadRows:
    """The rows that cannot be read. Unless they are skipped, the first is refused."""

    are_skipped: bool = False
    advice: str = ""  # which ends the refusal
    found: dict[tuple[int, str], None] = field(default_factory=dict)  # each number and message

    def add(self, number: int, error: InputError) -> None:
        if not self.are_skipped:
            raise InputError(f"{error} {self.advice}".rstrip(), code=error.code) from None
        self.found[number, str(error)] = None


@dataclass(frozen=True)
class TableSource:
    """An opened table. `rows` starts again on each call, so that none need be held."""

    path: Path
    format: str
    rows: Callable[[], Iterable[TableRow]]
    unit: str = "line"
    columns: Sequence[str] | None = None  # None where each row names its own
    saved: SaveFormat = SaveFormat()
    skim: Callable[[], Iterable[object]] | None = None  # a quicker way to count the rows
    # For a job that gives the table back. Blank rows and repeated headers are there, with nothing
    # `shown`, and values keep their padding. None where `rows` leaves nothing out.
    every_row: Callable[[], Iterable[TableRow]] | None = None
    top: Callable[[], list[Sequence[Any]]] = list  # the titles and the header, as they were written
    subheaders: Sequence[Sequence[str]] = ()  # the header's further rows, as surveys export them
    possible_header: str = ""  # the first row of a single column, which may as well be its name
    warnings: list[str] = field(default_factory=list)
    omissions: list[str] = field(default_factory=list)
    bad_rows: BadRows = field(default_factory=BadRows)

    @property
    def folder(self) -> Path:
        """Where relative image paths start."""
        return self.path if self.format == "folder" else self.path.parent

    def where(self, number: int) -> str:
        return f"{self.path}, {self.unit} {number}"

    def records(self) -> Iterator[Record]:
        return ((row.number, row.shown) for row in self.rows())

    def find_columns(self) -> list[str]:
        if self.columns is not None:
            return list(self.columns)
        return list(dict.fromkeys(name for row in self.rows() for name in row.values))

    def other_names(self) -> dict[str, str]:
        """Each column's name, by what the header's second row calls that column alone."""
        second = self.subheaders[0] if self.subheaders else ()
        pairs = zip(second, self.columns or (), strict=False)
        return {other: name for other, name in pairs if other and second.count(other) == 1}

    def warn(self, message: str) -> None:
        self.warnings.append(message)

    def omit(self, what: str, advice: str = "") -> None:
        """Warn of something in the file that no item holds. A run's report repeats `what`."""
        self.omissions.append(f"{self.path.name or self.path}: {what}")
        self.warn(f"{self.path}: {what} {advice}".rstrip())


class NoSuchSheetError(InputError):
    """The file has no sheet or list of that name."""


def too_many(path: Path) -> InputError:
    return InputError(f"{path} is over the limit of {MAX_ITEMS:,} items. Split it.")


def sheet_named(path: Path, wanted: str, names: Sequence[str]) -> str:
    alike = [name for name in names if name.strip().casefold() == wanted.strip().casefold()]
    if wanted not in names and not alike:
        raise NoSuchSheetError(
            f"{path} has no sheet {quoted(wanted)}. Choose from {listed(names)}."
        )
    return wanted if wanted in names else alike[0]


@contextmanager
def located(where: object) -> Iterator[None]:
    """Put a place in front of any InputError."""
    try:
        yield
    except InputError as error:
        raise error.within(f"{where}:") from None


@contextmanager
def reporting_damage(path: Path, kind: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # Arrow and the zip and XML readers raise many kinds.
        raise InputError(f"{path} is a damaged {kind} ({error}). Fetch or save it again.") from None
