"""A column `split` that holds train and test: a suite is one of them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from jevify.core.display import listed, quoted
from jevify.core.errors import InputError
from jevify.core.flags import flag
from jevify.suites.layouts.roles import ColumnRoles
from jevify.suites.settings import SuiteSettings
from jevify.tables.names import plain
from jevify.tables.source import Fields, NoSuchSheetError, TableRow, TableSource

_SPLIT = "split"


def split_of(fields: Fields, column: str) -> str:
    return str(fields.get(column) or "").strip().casefold()


def is_split(name: str) -> bool:
    return name.startswith(("train", "test", "dev", "val", "eval", "holdout"))


def unsettled_split_column(roles: ColumnRoles, given: SuiteSettings) -> str | None:
    """Unless the user has given it a part, or set it aside."""
    if given.holds_examples or given.takes_any_text:
        return None
    column = roles.columns.find(_SPLIT)
    return None if column in roles.uses() else column


def check_one_split(files: Sequence[tuple[TableSource, set[str]]], has_sheet: bool) -> None:
    found = sorted({name for _, splits in files for name in splits})
    if len(found) < 2:
        return
    source, own = max(files, key=lambda file: len(file[1]))
    if len(own) < 2:
        where, fix = "The files", "Name only the files of one"
    elif has_sheet:
        where, fix = f"{source.path}", "Save this sheet as a file of its own and choose one"
    else:
        one = "test" if "test" in own else max(own)
        where, fix = f"{source.path}", f"Choose one, as with {flag('sheet', one)}"
    raise InputError(
        f"{where}: the column 'split' holds {listed(found)}, which would be scored together. "
        f"{fix}, or take them all with {flag('ignore', _SPLIT)}."
    )


def sheet_or_split(
    opening: Callable[[str | None], TableSource], settings: SuiteSettings
) -> TableSource:
    """`sheet` names a sheet or a list. Where there is no such one, it names a split."""
    if (wanted := settings.sheet) is None:
        source = opening(None)
        has_train = settings.prefers_train and "train" in _splits(source)
        return _only(source, "train") if has_train else source
    try:
        source = opening(wanted)
        next(iter(source.rows()), None)  # JSON finds its lists only as it is read.
    except NoSuchSheetError as no_sheet:
        try:
            splits = _splits(source := opening(None))
        except InputError:
            raise no_sheet from None
        if not splits:
            raise
        if (name := wanted.strip().casefold()) not in splits:
            raise InputError(
                f"{source.path} has no split {quoted(wanted)}. Choose from {listed(splits)}."
            ) from None
        return _only(source, name)
    return source


def _column(source: TableSource) -> str:
    return next((name for name in source.find_columns() if plain(name) == _SPLIT), "")


def _splits(source: TableSource) -> list[str]:
    if not (column := _column(source)):
        return []
    return sorted({split_of(fields, column) for _, fields in source.records()} - {""})


def _only(source: TableSource, name: str) -> TableSource:
    column = _column(source)

    def rows() -> Iterator[TableRow]:
        return (row for row in source.rows() if split_of(row.shown, column) == name)

    source.omit(f"only the split {quoted(name)} was read.")
    return replace(source, rows=rows)
