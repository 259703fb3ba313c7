"""Options that are written out for a reader: with their own letters, or inside the question."""

import re
from string import ascii_uppercase

from jevify.suites.parsed_rows import ParsedRow, shared_option

_LETTERED = re.compile(r"\s*[(（]?([A-Za-z])[.):）．、]\s*(\S.*)", re.DOTALL)
_LISTED_LAST = re.compile(r"\nOptions: *\n((?:(?:\(?[A-Z][.)]|-) .*(?:\n|$))+)\s*\Z")


def split_question(row: ParsedRow) -> None:
    """Take the options from a list that ends the question, as BIG-Bench Hard writes it."""
    if not (match := _LISTED_LAST.search(row.instructions)):
        return
    lines = [line.strip() for line in match[1].rstrip().split("\n")]
    texts = [line.removeprefix("- ") for line in lines]
    # A question that lists yes and no is asked as yes or no, as it stands.
    if sorted(map(str.lower, texts)) != ["no", "yes"]:
        row.instructions = row.instructions[: match.start()]
        row.options = tuple(shared_option(text, "") for text in texts)


def remove_letters(row: ParsedRow) -> None:
    if not (texts := without_letters(row)):
        return
    names = [option.name for option in row.options]
    if row.answer in names:
        row.gold, row.answer = names.index(row.answer), None
    row.labels = row.labels or tuple(ascii_uppercase[: len(texts)])
    pairs = zip(texts, row.options, strict=True)
    row.options = tuple(shared_option(text, option.description) for text, option in pairs)


def without_letters(row: ParsedRow) -> list[str]:
    """The options' texts, if each begins with its own letter."""
    texts = []
    for letter, option in zip(ascii_uppercase, row.options, strict=False):
        match = _LETTERED.fullmatch(option.name)
        if not match or match[1].upper() != letter:
            return []
        texts.append(match[2])
    return texts if len(texts) == len(row.options) else []
