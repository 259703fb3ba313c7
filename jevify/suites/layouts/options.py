"""The shapes in which a record gives its options."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

from jevify.core.display import quoted
from jevify.core.documents import as_text
from jevify.core.errors import InputError
from jevify.core.flags import flag
from jevify.core.picture_values import is_declared, which_are_pictures
from jevify.core.questions import Option
from jevify.suites.answers import mark_of, truth
from jevify.suites.layouts.columns import is_filled, value_at
from jevify.suites.parsed_rows import ParsedRow, shared_option
from jevify.tables.cells import unpacked
from jevify.tables.names import option_columns, plain
from jevify.tables.source import Fields

_TEXT_KEYS = ("text", "name", "value", "content", "option")
_FLAG_KEYS = ("correct", "is_correct", "isCorrect")


def read_option_columns(
    row: ParsedRow, fields: Fields, columns: Mapping[str, str], *, keep_empty: bool
) -> None:
    """One column for each option. Empty cells at the end are options that this row lacks."""
    texts = [_cell(value_at(fields, column)) for column in columns]
    labels = [label for label in columns.values() if label]
    named = mark_of(row.answer) if row.answer else None
    while len(texts) > 2 and not keep_empty and not is_filled(texts[-1]):
        if labels and labels[len(texts) - 1] == named:
            break
        texts.pop()
    if all(text in (None, "") for text in texts):
        raise InputError("this row has no options. Fill them in, or delete the row.")
    _set_options(row, texts, labels[: len(texts)])


def read_options(row: ParsedRow, value: Any, column: str) -> None:
    """All the options in one value."""
    value = unpacked(value)
    if isinstance(value, list) and value and all(isinstance(entry, dict) for entry in value):
        _read_objects(row, value)
    elif isinstance(value, list | tuple):
        _set_options(row, value)
    elif isinstance(value, dict):
        _read_map(row, value, column)
    else:
        found = quoted(as_text(value)) if value else "nothing"
        raise InputError(
            f'{quoted(column)} holds {found}, not a list of options. Write ["one", "two"] or '
            f"one|two, or name other columns with {flag('columns', {'options': 'NAME,NAME'})}."
        )


def read_descriptions(row: ParsedRow, value: Any) -> None:
    if not (descriptions := unpacked(value)):
        return
    if not isinstance(descriptions, list) or len(descriptions) != len(row.options):
        raise InputError("'descriptions' does not match the options. List one for each.")
    row.options = tuple(
        replace(option, description=as_text(description))
        for option, description in zip(row.options, descriptions, strict=True)
    )


def _read_objects(row: ParsedRow, entries: list[Fields]) -> None:
    pictures = [entry if is_declared(entry) else entry.get("image") for entry in entries]
    worded = [entry for entry, picture in zip(entries, pictures, strict=True) if not picture]
    key = next((key for key in _TEXT_KEYS if all(key in entry for entry in worded)), None)
    if key is None:
        raise InputError("an option is an object with no 'text'. Give each one its text.")
    pairs = list(zip(entries, pictures, strict=True))
    labels = [entry["label"] for entry in entries if "label" in entry]
    _set_options(row, [{"image": own} if own else entry[key] for entry, own in pairs], labels)
    # Beside a picture, the text is its caption.
    captions = [entry.get("description") or (own and entry.get("text")) for entry, own in pairs]
    read_descriptions(row, captions)
    for mark in _FLAG_KEYS:
        if any(mark in entry for entry in entries):
            _set_gold(row, [entry.get(mark) or 0 for entry in entries])


def _read_map(row: ParsedRow, value: Fields, column: str) -> None:
    if isinstance(value.get("text"), list):  # ARC and its kind, on Hugging Face
        _set_options(row, value["text"], _as_list(value.get("label")))
    elif isinstance(value.get("choices"), list):  # TruthfulQA, on Hugging Face
        _set_options(row, value["choices"])
        _set_gold(row, _as_list(value.get("labels")))
    elif plain(column) in ("mc1targets", "targetscores") or _are_scores(value):
        # Parquet gives every row the keys of all rows.
        scores = {text: score for text, score in value.items() if score is not None}
        _set_options(row, list(scores))
        _set_gold(row, list(scores.values()))
    elif plain(column) != "criteria" and len(option_columns(map(str, value))) == len(value):
        texts = {label: text for label, text in value.items() if text is not None}
        _set_options(row, list(texts.values()), list(texts))
    else:
        _set_options(row, list(value))
        read_descriptions(row, list(value.values()))


def _are_scores(value: Fields) -> bool:
    marks = [as_text(score) for score in value.values()]
    is_keyed_by_label = len(option_columns(map(str, value))) == len(value)
    return not is_keyed_by_label and set(marks) in ({"0", "1"}, {"true", "false"})


def _cell(value: Any) -> Any:
    is_written_out = isinstance(value, str) and value.startswith(('{"image"', "{'image'"))
    return unpacked(value) if is_written_out else value


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _set_options(row: ParsedRow, texts: Sequence[Any], labels: Sequence[Any] = ()) -> None:
    pairs = enumerate(zip(texts, which_are_pictures(texts, row.folders), strict=True))
    row.options = tuple(
        Option.of_picture(one, place, row.folders)
        if is_picture
        else shared_option(as_text(one), "")
        for place, (one, is_picture) in pairs
    )
    row.labels = _shared_labels(*map(as_text, labels))
    if labels and not len(labels) == len(set(row.labels)) == len(texts):
        raise InputError("the labels do not match the options. Give each option its own label.")


@lru_cache(maxsize=64)
def _shared_labels(*labels: str) -> tuple[str, ...]:
    return labels


def _set_gold(row: ParsedRow, scores: Sequence[Any]) -> None:
    if not scores:
        return
    values = [_score(as_text(score)) for score in scores]
    best = [place for place, value in enumerate(values) if value == max(values)]
    if len(best) != 1 or len(values) != len(row.options):
        raise InputError(
            f"{len(best)} of {len(row.options)} options have the best score, and an item "
            "takes one right answer. Mark exactly one, or delete the item."
        )
    row.gold, row.answer = best[0], None


def _score(text: str) -> float:
    if (is_right := truth(text)) is not None:
        return is_right
    try:
        return float(text)
    except ValueError:
        raise InputError(f"the score {quoted(text)} is not a number. Write 1 or 0.") from None
