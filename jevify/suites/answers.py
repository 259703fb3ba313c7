"""What an answer column means, decided once from all its rows.

`2` can be an option's text, an index or a number counted from 1. A reading holds only if it
fits every row, and readings that hold must agree.

Skipping bad rows never decides the meaning. One reading must still fit at least half of the
answers, and any reading that fits other rows must have three times as many misfits.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import Literal

from jevify.core.display import listed, quoted
from jevify.core.errors import InputError
from jevify.core.flags import flag
from jevify.core.questions import Option
from jevify.suites.parsed_rows import ParsedRow
from jevify.suites.settings import column_flag
from jevify.tables.source import TableSource

Reading = Literal["label", "text", "letter", "index", "number", "truth", "amount"]

ANY_READING: tuple[Reading, ...] = ("label", "text", "letter", "index", "number")
# Groups of readings, in order. The first group in which any fits every row decides.
Readings = Sequence[tuple[Reading, ...]]
Reject = Callable[[ParsedRow, InputError], None]
FIELD_OF: dict[Reading, str] = {
    "text": "answer_text",
    "letter": "answer_letter",
    "index": "gold",
    "number": "answer_number",
}

_MEANINGS: dict[Reading, str] = {
    "label": "an option's label",
    "text": "an option's text",
    "letter": "an option's letter",
    "index": "an index from 0",
    "number": "a number from 1",
    "truth": "yes or no",
    "amount": "an option's value",
}
# A reading is the file's, for all its misfits, only if any other has this many times as many.
_CLEAR_LEAD = 3
_YES = ("yes", "true", "y", "t", "wahr", "vrai", "verdadero")
_NO = ("no", "false", "n", "f", "falsch", "faux", "falso")
# pandas writes 1.0, or 1,0, in a column that has gaps. 1,000 is a thousand.
_WHOLE_NUMBER = re.compile(r"([0-9]{1,9})(?!,000$)(?:[.,]0+)?")
_AMOUNT = re.compile(r"-?[0-9]+(,[0-9]{3})*(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_MARKED = re.compile(r"(?:(?:option|choice|answer|ending)[ _]?)?\(?([a-z]|[0-9]{1,3})[.):]?")
_MARKED_TEXT = re.compile(r"\(?([a-z])[.):] (.+)")


def folded(text: str) -> str:
    """`text` without the differences that a typist does not mean."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def whole_number(text: str) -> int | None:
    match = _WHOLE_NUMBER.fullmatch(text.strip())
    return int(match[1]) if match else None


def truth(text: str) -> bool | None:
    word = folded(text)
    return True if word in _YES else False if word in _NO else None


def by_name_first(options: Iterable[Option]) -> Readings:
    """Where options are named by numbers, one stray 0 must not turn all golds into indexes."""
    has_numbers = any(whole_number(option.name) is not None for option in options)
    return [("text",), ("truth",), ("letter",) if has_numbers else ("letter", "index", "number")]


def settle_answers(
    rows: Sequence[ParsedRow],
    groups: Readings,
    column: str,
    source: TableSource,
    reject: Reject | None = None,
) -> str | None:
    """Set each row's gold, and say what the answers were taken for.

    `reject` is given each row whose answer does not read as the others do. It may raise,
    and without it the first such row is refused.
    """
    answered = [row for row in rows if row.answer is not None]
    if not answered:
        return None
    golds: dict[Reading, list[int]] = {}
    for readings in groups:
        golds |= {reading: _golds(answered, reading) for reading in readings}
        if fitting := [reading for reading in readings if len(golds[reading]) == len(answered)]:
            break
    # 2.5 and $2.50 are one value in two styles. Last, so that it makes nothing ambiguous.
    amounts = _golds(answered, "amount") if "text" in golds and not fitting else []
    if len(amounts) == len(answered):
        golds["amount"], fitting = amounts, ["amount"]
    if not fitting:
        if all(row.answer == "-1" for row in answered):  # A test split that hides its gold.
            return None
        fits = _without_misfits(answered, list(golds), source, reject)
        return settle_answers(fits, groups, column, source, reject)
    chosen = fitting[0]
    for other in fitting[1:] if chosen != "label" else ():
        for row, one, two in zip(answered, golds[chosen], golds[other], strict=True):
            if row.options[one] != row.options[two]:
                raise _ambiguity(row, fitting, column, source)
    for row, gold in zip(answered, golds[chosen], strict=True):
        row.gold = gold
    return _MEANINGS[chosen]


def _golds(rows: Sequence[ParsedRow], reading: Reading) -> list[int]:
    """The golds under one reading, as far as the first row that it does not fit."""
    golds = []
    for row in rows:
        gold = _read(row, reading)
        if gold is None:
            break
        golds.append(gold)
    return golds


def _read(row: ParsedRow, reading: Reading) -> int | None:
    gold = _READERS[reading](row.answer or "", row)
    return gold if gold is not None and 0 <= gold < len(row.options) else None


def _by_label(answer: str, row: ParsedRow) -> int | None:
    if answer in row.labels:
        return row.labels.index(answer)
    marks = [mark_of(label) for label in row.labels]
    return marks.index(mark_of(answer)) if mark_of(answer) in marks else None


@lru_cache(maxsize=1024)
def mark_of(text: str) -> str:
    """The bare letter or number in `(B)`, `b.`, `Option 2` and the like."""
    if (number := whole_number(text)) is not None:
        return str(number)
    match = _MARKED.fullmatch(folded(text))
    return match[1] if match else folded(text)


def _by_text(answer: str, row: ParsedRow) -> int | None:
    names = [option.name for option in row.options]
    if answer in names:
        return names.index(answer)
    for simplify in (str.strip, folded, whole_number):
        if (wanted := simplify(answer)) is None:
            continue
        if matches := [name for name in names if simplify(name) == wanted]:
            return names.index(matches[0]) if len(set(matches)) == 1 else None
    return None


def _by_amount(answer: str, row: ParsedRow) -> int | None:
    amounts = [_amount(option.name) for option in row.options]
    if (wanted := _amount(answer)) is not None and amounts.count(wanted) == 1:
        return amounts.index(wanted)
    return _by_text(answer, row)


def _amount(text: str) -> float | None:
    match = _AMOUNT.fullmatch(text.strip("$€£¥ "))
    return float(match[0].replace(",", "")) if match else None


def _by_letter(answer: str, row: ParsedRow) -> int | None:
    if len(mark := mark_of(answer)) == 1 and "a" <= mark <= "z":
        return ord(mark) - ord("a")
    if match := _MARKED_TEXT.fullmatch(folded(answer)):
        place = ord(match[1]) - ord("a")
        if place < len(row.options) and folded(row.options[place].name) == match[2]:
            return place
    return None


def _by_number(answer: str, row: ParsedRow) -> int | None:
    number = whole_number(answer)
    return None if number is None else number - 1


def _by_truth(answer: str, row: ParsedRow) -> int | None:
    number = whole_number(answer)
    is_yes = bool(number) if number in (0, 1) else truth(answer)
    sides = [truth(option.name) for option in row.options]
    return sides.index(is_yes) if is_yes is not None and set(sides) == {True, False} else None


_READERS: dict[Reading, Callable[[str, ParsedRow], int | None]] = {
    "label": _by_label,
    "text": _by_text,
    "letter": _by_letter,
    "index": lambda answer, row: whole_number(answer),
    "number": _by_number,
    "truth": _by_truth,
    "amount": _by_amount,
}


def _without_misfits(
    rows: Sequence[ParsedRow], readings: list[Reading], source: TableSource, reject: Reject | None
) -> list[ParsedRow]:
    """Those that follow the usual reading, provided that no other reading comes close to it."""
    misfits = {
        reading: {at for at, row in enumerate(rows) if _read(row, reading) is None}
        for reading in readings
    }
    usual = min(readings, key=lambda one: (len(misfits[one]), -min(misfits[one])))
    odd, is_alone = misfits[usual], len(readings) == 1
    errors = (
        (rows[at], _misfit(rows[at], usual, len(odd) < len(rows), is_alone, source))
        for at in sorted(odd)
    )
    is_close = any(len(own) < _CLEAR_LEAD * len(odd) and not own >= odd for own in misfits.values())
    if reject is None or is_close or 2 * len(odd) > len(rows):
        raise next(errors)[1]
    for row, error in errors:
        reject(row, error)
    return [row for at, row in enumerate(rows) if at not in odd]


def _misfit(
    row: ParsedRow, usual: Reading, has_followers: bool, is_alone: bool, source: TableSource
) -> InputError:
    names = [option.name for option in row.options]
    if usual != "text" and (has_followers or is_alone):
        cause = f"is not {_MEANINGS[usual]}" + (
            ", unlike the other answers" if has_followers else ""
        )
    else:
        cause = "names no option"
    return InputError(
        f"{source.where(row.line)}: the answer {quoted(row.answer or '')} {cause}. The "
        f"{len(names)} options are {listed(names, 6)}. Correct the answer, or name another column "
        f"with {flag('columns', {'answer': 'NAME'})}."
    )


def _ambiguity(
    row: ParsedRow, readings: list[Reading], column: str, source: TableSource
) -> InputError:
    golds = {reading: _read(row, reading) or 0 for reading in readings}
    meanings = " or ".join(
        f"{_MEANINGS[reading]} ({quoted(row.options[gold].name)})"
        for reading, gold in golds.items()
    )
    choices = " or ".join(column_flag(FIELD_OF[reading], column) for reading in golds)
    return InputError(
        f"{source.where(row.line)}: the answer {quoted(row.answer or '')} is ambiguous. "
        f"It can be {meanings}, and each meaning fits every row. Choose with {choices}."
    )
