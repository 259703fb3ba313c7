"""The texts of a file: all of it as it was saved, or each row's if it is a table."""

from collections.abc import Sequence
from pathlib import Path

from jevify.core.display import listed, quoted
from jevify.core.documents import as_text
from jevify.core.errors import InputError
from jevify.core.files import MAX_FILE_BYTES, MAX_TEXT_BYTES, Warn, decode_exactly
from jevify.core.flags import flag
from jevify.tables.content import Content
from jevify.tables.names import TEXT, is_known, plain
from jevify.tables.opening import read_content
from jevify.tables.source import TableSource

_TABLES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".parquet", ".xlsx", ".xls", ".ods")


def texts_to_score(
    paths: Sequence[Path], text: str | None, warn: Warn, encoding: str | None
) -> dict[str, str]:
    """Each text by its name."""
    if bool(paths) == (text is not None):
        raise InputError(f"Give either files or {flag('text')}.")
    if not paths:
        return {"The text": as_text(text)}
    texts: dict[str, str] = {}
    for path in paths:
        texts |= _texts_in(path, warn, encoding)
    return texts


def _texts_in(path: Path, warn: Warn, encoding: str | None) -> dict[str, str]:
    content = Content(path, MAX_FILE_BYTES)
    if content.suffix not in _TABLES:
        content.check_size(MAX_TEXT_BYTES)
        return {str(path): decode_exactly(content.whole(), str(path), warn, encoding)}
    source = read_content(content, None, is_known, encoding)
    column, texts, empty = _text_column(source), dict[str, str](), 0
    for row in (source.every_row or source.rows)():
        # What is stored has the spaces and the line ends that a shown cell has lost.
        stored, shown = row.values.get(column), row.shown.get(column)
        text = stored if isinstance(stored, str) else shown
        if not isinstance(text, str | None):
            raise InputError(
                f"{source.where(row.number)}: {quoted(column)} is not text. Correct that row."
            )
        if shown and text and text.strip():
            name = source.where(row.number)
            # A JSON document may have several rows on one line.
            texts[f"{name} (text {len(texts) + 1})" if name in texts else name] = text
        else:
            empty += bool(row.shown)
    if not texts:
        raise InputError(f"{path} has no text in {quoted(column)}, so there is nothing to score.")
    if empty:
        source.warn(f"{path}: {empty:,} of the rows have no text, and are not scored.")
    for warning in dict.fromkeys(source.warnings):
        warn(warning)
    return texts


def _text_column(source: TableSource) -> str:
    columns = source.find_columns()
    for names in (("text",), TEXT):
        if len(found := [column for column in columns if plain(column) in names]) == 1:
            return found[0]
    raise InputError(
        f"{source.path} is a table, and any of {listed(columns)} could hold the texts. "
        "Rename the right column to 'text'. To score the whole file as plain text, give it a name "
        "that ends in .txt."
    )
