"""Options that are written out for a reader: with their own letters, or inside the question."""

import re
from string import ascii_uppercase

from jevify.suites.parsed_rows import ParsedRow, shared_option

_LETTERED = re.compile(r"\s*[(（]?([A-Za-z])[.):）．、]\s*(\S.*)", re.DOTALL)
_LISTED_LAST = re.compile(r"\nOptions: *\n((?:(?:\(?[A-Z][.)]|-) .*(?:\n|$))+)\s*\Z")
_LISTED_AGAIN = re.compile(r"(\s*Select from the following choices\.?)?\s*(\n\([A-Z]\) .*)+\s*\Z")
_MATHVISTA_HINT = re.compile(r"\AHint: Please answer the question and provide .*\nQuestion: ")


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


def split_inline_options(row: ParsedRow) -> None:
    """MMStar ends a question with `Options: A: x, B: y`, or with `Choices:` and a line for each."""
    question, found, listed = row.instructions.rpartition("\nOptions: A: ")
    mark = ", {}: "
    if not found:
        question, found, listed = row.instructions.rpartition("\nChoices:\n(A) ")
        mark = "\n({}) "
    if not found:
        return
    texts = []
    for letter in ascii_uppercase[1:]:
        text, found, listed = listed.partition(mark.format(letter))
        texts.append(text.strip())
        if not found:
            break
    while texts[2:] and texts[-1] == "nan":  # an empty cell of its source
        texts.pop()
    row.instructions = _MATHVISTA_HINT.sub("", question)
    row.options = tuple(shared_option(text, "") for text in texts)


def drop_listed_options(row: ParsedRow) -> None:
    """BLINK's prompt ends with the options once more."""
    row.instructions = _LISTED_AGAIN.sub("", row.instructions)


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
        if option.title or not match or match[1].upper() != letter:
            return []
        texts.append(match[2])
    return texts if len(texts) == len(row.options) else []
