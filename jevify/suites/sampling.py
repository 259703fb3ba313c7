"""A first look at a file, before any item is made: its size, its columns and what they hold."""

from itertools import islice

from jevify.core.errors import InputError
from jevify.suites.layouts.columns import Columns, is_filled, value_at
from jevify.suites.settings import SuiteSettings, columns_keyword
from jevify.tables.source import MAX_ITEMS, Fields, TableSource, listed, quoted, too_many

_ROWS_SAMPLED = 1000
_RESULT_COLUMNS = {"gold_option", "label_mass", "error_bound"}


def sample_columns(source: TableSource, settings: SuiteSettings) -> Fields:
    """Every column with its first value, or None where it has none."""
    if any(True for _ in islice((source.skim or source.rows)(), MAX_ITEMS, None)):
        raise too_many(source.path)
    samples: Fields = dict.fromkeys(source.columns or ())
    items = 0
    for _, fields in source.records():
        questions = fields.get("questions")
        items += max(len(questions), 1) if isinstance(questions, dict) else 1
        if items > MAX_ITEMS:
            raise too_many(source.path)
        for name, value in fields.items():
            if samples.get(name) is None:
                samples[name] = value if is_filled(value) else None
        if source.columns and (items >= _ROWS_SAMPLED or None not in samples.values()):
            break
    if not items:
        raise InputError(f"{source.path} has no items. Add at least one, below any header.")
    if samples.keys() >= _RESULT_COLUMNS and not (settings.prompt or "state" in settings.columns):
        raise InputError(
            f"{source.path} holds a run's results, which lack the options. Name the file that "
            f"the run read. To ask something new, give `question` and "
            f"{columns_keyword('state', 'state')}."
        )
    return samples


def check_paths(
    source: TableSource, columns: Columns, samples: Fields, settings: SuiteSettings
) -> None:
    """A path such as `doc.text` must reach a value in some row."""
    for field in settings.columns:
        for path in columns.mapped(field):
            values = (value_at(fields, path) for _, fields in source.records())
            if path not in samples and all(value is None for value in values):
                raise InputError(
                    f"{columns_keyword(field, path)} reaches nothing in any row. "
                    f"{_what_is_there(samples, path)}"
                )


def _what_is_there(samples: Fields, path: str) -> str:
    while "." in path and value_at(samples, path) is None:
        path = path.rpartition(".")[0]
    found = value_at(samples, path)
    if not isinstance(found, dict | list):
        return f"{quoted(path)} holds no object or list."
    keys = found if isinstance(found, dict) else range(len(found))
    return f"Choose from {listed([f'{path}.{key}' for key in keys])}."
