"""What an answer column means, decided once from all its rows.

`2` can be an option's text, an index or a number counted from 1. A reading holds only if it
fits every row, and readings that hold must agree.
"""

import re
import unicodedata
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Literal

from jevify.core.errors import InputError
from jevify.suites.parsed_rows import Draft
from jevify.suites.settings import columns_keyword
from jevify.tables.source import TableSource, listed, quoted

Reading = Literal["label", "text", "letter", "index", "number", "truth", "amount"]

ANY_READING: tuple[Reading, ...] = ("label", "text", "letter", "index", "number")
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
_YES = ("yes", "true", "y", "t", "wahr", "vrai", "verdadero")
_NO = ("no", "false", "n", "f", "falsch", "faux", "falso")
_WHOLE_NUMBER = re.compile(r"([0-9]{1,9})(?:[.,]0+)?")
_AMOUNT = re.compile(r"-?[0-9]+(,[0-9]{3})*(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_MARKED = re.compile(r"(?:(?:option|choice|answer|ending)[ _]?)?\(?([a-z]|[0-9]{1,3})[.):]?")
_MARKED_TEXT = re.compile(r"\(?([a-z])[.):] (.+)")


def folded(text: str) -> str:
    """`text` without the differences that a typist does not mean."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def whole_number(text: str) -> int | None:
    # pandas writes 1.0 in a column that has gaps.
    match = _WHOLE_NUMBER.fullmatch(text.strip())
    return int(match[1]) if match else None


def truth(text: str) -> bool | None:
    word = folded(text)
    return True if word in _YES else False if word in _NO else None


def settle_answers(
    drafts: Sequence[Draft], readings: Sequence[Reading], column: str, source: TableSource
) -> str | None:
    """Set each draft's gold, and say what the answers were taken for."""
    answered = [draft for draft in drafts if draft.answer is not None]
    if not answered:
        return None
    golds = {reading: _golds(answered, reading) for reading in readings}
    fitting = [reading for reading in readings if len(golds[reading]) == len(answered)]
    # 2.5 and $2.50 are one value in two styles. Last, so that it makes nothing ambiguous.
    amounts = _golds(answered, "amount") if "text" in readings and not fitting else []
    if len(amounts) == len(answered):
        golds["amount"], fitting = amounts, ["amount"]
    if not fitting:
        if all(draft.answer == "-1" for draft in answered):  # A test split that hides its gold.
            return None
        raise _misfit(answered, golds, source)
    chosen = fitting[0]
    for other in fitting[1:] if chosen != "label" else ():
        for draft, one, two in zip(answered, golds[chosen], golds[other], strict=True):
            if draft.options[one] != draft.options[two]:
                raise _ambiguity(draft, fitting, column, source)
    for draft, gold in zip(answered, golds[chosen], strict=True):
        draft.gold = gold
    return _MEANINGS[chosen]


def _golds(drafts: Sequence[Draft], reading: Reading) -> list[int]:
    """The golds under one reading, as far as the first row that it does not fit."""
    golds = []
    for draft in drafts:
        gold = _read(draft, reading)
        if gold is None:
            break
        golds.append(gold)
    return golds


def _read(draft: Draft, reading: Reading) -> int | None:
    gold = _READERS[reading](draft.answer or "", draft)
    return gold if gold is not None and 0 <= gold < len(draft.options) else None


def _by_label(answer: str, draft: Draft) -> int | None:
    if answer in draft.labels:
        return draft.labels.index(answer)
    marks = [mark_of(label) for label in draft.labels]
    return marks.index(mark_of(answer)) if mark_of(answer) in marks else None


@lru_cache(maxsize=1024)
def mark_of(text: str) -> str:
    """The bare letter or number in `(B)`, `b.`, `Option 2` and the like."""
    if (number := whole_number(text)) is not None:
        return str(number)
    match = _MARKED.fullmatch(folded(text))
    return match[1] if match else folded(text)


def _by_text(answer: str, draft: Draft) -> int | None:
    names = [option.name for option in draft.options]
    if answer in names:
        return names.index(answer)
    for simplify in (str.strip, folded, whole_number):
        if (wanted := simplify(answer)) is None:
            continue
        if matches := [name for name in names if simplify(name) == wanted]:
            return names.index(matches[0]) if len(set(matches)) == 1 else None
    return None


def _by_amount(answer: str, draft: Draft) -> int | None:
    amounts = [_amount(option.name) for option in draft.options]
    if (wanted := _amount(answer)) is not None and amounts.count(wanted) == 1:
        return amounts.index(wanted)
    return _by_text(answer, draft)


def _amount(text: str) -> float | None:
    match = _AMOUNT.fullmatch(text.strip("$€£¥ "))
    return float(match[0].replace(",", "")) if match else None


def _by_letter(answer: str, draft: Draft) -> int | None:
    if len(mark := mark_of(answer)) == 1 and "a" <= mark <= "z":
        return ord(mark) - ord("a")
    if match := _MARKED_TEXT.fullmatch(folded(answer)):
        place = ord(match[1]) - ord("a")
        if place < len(draft.options) and folded(draft.options[place].name) == match[2]:
            return place
    return None


def _by_number(answer: str, draft: Draft) -> int | None:
    number = whole_number(answer)
    return None if number is None else number - 1


def _by_truth(answer: str, draft: Draft) -> int | None:
    number = whole_number(answer)
    is_yes = bool(number) if number in (0, 1) else truth(answer)
    return None if is_yes is None else 0 if is_yes else 1


_READERS: dict[Reading, Callable[[str, Draft], int | None]] = {
    "label": _by_label,
    "text": _by_text,
    "letter": _by_letter,
    "index": lambda answer, draft: whole_number(answer),
    "number": _by_number,
    "truth": _by_truth,
    "amount": _by_amount,
}


def _misfit(
    drafts: Sequence[Draft], golds: dict[Reading, list[int]], source: TableSource
) -> InputError:
    # Blame the row that breaks the reading which most rows follow.
    sample = drafts[:1000]
    fits = {r: sum(_read(draft, r) is not None for draft in sample) for r in golds}
    usual = max(golds, key=lambda reading: (fits[reading], len(golds[reading])))
    draft = drafts[len(golds[usual])]
    names = [option.name for option in draft.options]
    if usual != "text" and (fits[usual] or len(golds) == 1):
        cause = f"is not {_MEANINGS[usual]}" + (", as other answers are" if fits[usual] else "")
    else:
        cause = "names no option"
    return InputError(
        f"{source.where(draft.line)}: the answer {quoted(draft.answer or '')} {cause}. "
        f"The {len(names)} options are {listed(names, 6)}. Correct the answer, "
        'or name another column with `columns={"answer": "NAME"}`. Every row is read, whatever '
        "`limit` is."
    )


def _ambiguity(
    draft: Draft, readings: list[Reading], column: str, source: TableSource
) -> InputError:
    golds = {reading: _read(draft, reading) or 0 for reading in readings}
    meanings = " or ".join(
        f"{_MEANINGS[reading]} ({quoted(draft.options[gold].name)})"
        for reading, gold in golds.items()
    )
    choices = " or ".join(columns_keyword(FIELD_OF[reading], column) for reading in golds)
    return InputError(
        f"{source.where(draft.line)}: the answer {quoted(draft.answer or '')} is ambiguous. "
        f"It can be {meanings}, and every row fits each. Say which with {choices}."
    )
