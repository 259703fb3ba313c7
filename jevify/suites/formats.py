"""A suite's files as tables: within a suite's limits, and with the columns that suites have."""

from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path

from jevify.core.errors import InputError
from jevify.core.files import MAX_FILE_BYTES, reading
from jevify.core.flags import flag
from jevify.suites.bad_rows import expect_bad_rows
from jevify.suites.settings import SuiteSettings
from jevify.suites.splits import sheet_or_split
from jevify.tables.opening import open_file, open_rows, paths_in
from jevify.tables.source import MAX_ITEMS, TableSource, too_many


def open_source(
    path: str | Path,
    sheet: str | None = None,
    *,
    settings: SuiteSettings = SuiteSettings(),  # noqa: B008 (immutable)
    limit: int | None = None,
) -> TableSource:
    """Open a file or a folder as a table. Its header is the row that names a suite's columns."""
    source = open_file(Path(path), sheet, settings.knows, limit, settings.encoding)
    return expect_bad_rows(source, settings) if settings.skips_bad_rows else source


def suite_sources(given: object, settings: SuiteSettings) -> Iterator[TableSource]:
    """One at a time, so that only one file's bytes are held."""
    if not (paths := paths_in(given)):
        yield sheet_or_split(partial(open_rows, given), settings)
    for path in paths:
        with reading(path):
            if path.is_dir() and not (settings.is_asked or settings.template):
                raise InputError(
                    f"{path} is a folder. Name the files in it, or give {flag('question')} to ask "
                    "about its images or texts."
                )
        opening = partial(open_source, path, settings=settings, limit=MAX_FILE_BYTES)
        yield sheet_or_split(opening, settings)


def check_length(source: TableSource) -> None:
    if any(True for _ in islice((source.skim or source.rows)(), MAX_ITEMS, None)):
        raise too_many(source.path)
    if next(iter(source.rows()), None) is None:
        raise InputError(f"{source.path} has no items. Add at least one, below any header.")
