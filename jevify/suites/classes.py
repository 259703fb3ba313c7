"""The classes in a column of answers, as options for rows that have none of their own.

A class that has a single row, or looks like a gap or a total, gets a warning. Classes that differ
only in final punctuation are refused, unless the user names them as options.
"""

from collections import Counter
from collections.abc import Iterable

from jevify.core.display import listed
from jevify.core.errors import InputError
from jevify.core.flags import flag
from jevify.core.questions import MAX_OPTIONS, Option
from jevify.suites.answers import folded, truth, whole_number
from jevify.suites.parsed_rows import YES_NO

_GAPS = ("", "na", "nan", "null", "none", "nil", "tbd", "total", "subtotal", "grandtotal", "sum")


def found_classes(answers: Iterable[str]) -> tuple[Option, ...]:
    names = _distinct(answers)
    if names == ["-1"] or _are_yes_and_no(names):
        return YES_NO
    if not 2 <= len(names) <= MAX_OPTIONS:
        raise InputError(
            f"a choice needs 2 to {MAX_OPTIONS} classes, and the answers hold {len(names)}: "
            f"{listed(names, 4)}. List the classes with {flag('options')}, or name their column "
            f"with {flag('columns', {'answer': 'NAME'})}."
        )
    return tuple(map(Option, names))


def lookalike_warnings(classes: Iterable[Option]) -> list[str]:
    alike: dict[str, list[str]] = {}
    for option in classes:
        alike.setdefault(option.name.casefold().strip(".,;:!? "), []).append(option.name)
    return [
        f"The classes {listed(names)} are nearly the same. If they are one, spell them alike."
        for names in alike.values()
        if len(names) > 1
    ]


def doubtful_warnings(answers: Iterable[str]) -> list[str]:
    """Classes that may be no class: a gap, a total, a header or a slip of the pen."""
    counts = Counter(answer.strip() for answer in answers)
    rows: Counter[str] = Counter()
    for name, count in counts.items():
        rows[folded(name)] += count
    names = _distinct(counts.elements())
    gaps = [n for n in names if "".join(filter(str.isalnum, n)).casefold() in _GAPS or n[0] == "#"]
    # Where every class has one row, none stands out.
    singles = [n for n in names if rows[folded(n)] == 1 < max(rows.values()) and n not in gaps]
    if _are_yes_and_no(names) or names == ["-1"]:
        return []
    advice = "Each is offered to the model. If one is a mistake, correct or empty its cells."
    doubts = (("look like a missing value or a total", gaps), ("have one row each", singles))
    return [f"These classes {doubt}: {listed(found)}. {advice}" for doubt, found in doubts if found]


def _are_yes_and_no(names: list[str]) -> bool:
    if None in map(truth, names):
        return False
    # Alone, letters such as F and N may be any classes.
    return all(len(name) > 1 for name in names) or set(map(truth, names)) == {True, False}


def _distinct(answers: Iterable[str]) -> list[str]:
    """Sorted, and each in its commonest spelling where only case or spacing differs."""
    counts = Counter(answer.strip() for answer in answers)
    numbers = {name: whole_number(name) for name in counts}
    spellings: dict[str | int, str] = {}
    for name in sorted(counts, key=lambda name: (-counts[name], name)):
        number = numbers[name]
        spellings.setdefault(folded(name) if number is None else number, name)
    names = sorted(spellings.values())
    return names if None in numbers.values() else sorted(names, key=lambda n: numbers[n] or 0)
