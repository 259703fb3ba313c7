"""Options for rows that have none of their own: those given, or the classes in the answers."""

from collections import Counter
from collections.abc import Iterable, Sequence

from jevify.core.errors import InputError
from jevify.core.questions import MAX_OPTIONS, Option
from jevify.suites.answers import folded, truth, whole_number
from jevify.suites.drafts import YES_NO
from jevify.suites.records import listed

_NOUL_NAMES = ({"yes", "no"}, {"true", "false"})


def class_options(answers: Iterable[str], given: Sequence[str]) -> tuple[Option, ...]:
    """The options that all such rows share. They are `YES_NO` itself for a noul."""
    if given:
        is_noul = len(given) == 2 and {folded(name) for name in given} in _NOUL_NAMES
        return YES_NO if is_noul else tuple(map(Option, given))
    names = _distinct(answers)
    if names == ["-1"] or _are_yes_and_no(names):
        return YES_NO
    if not 2 <= len(names) <= MAX_OPTIONS:
        raise InputError(
            f"a choice needs 2 to {MAX_OPTIONS} classes, and the answers hold {len(names)}: "
            f"{listed(names, 4)}. List the classes with `options`, or name their column with "
            '`columns={"answer": "NAME"}`.'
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
