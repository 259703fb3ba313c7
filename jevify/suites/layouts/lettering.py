"""Options that are written out for a reader: with their own letters, or inside the question."""

import re
from collections.abc import Sequence
from string import ascii_uppercase

from jevify.suites.parsed_rows import Draft, shared_option

_LETTERED = re.compile(r"\s*[(（]?([A-Za-z])[.):）．、]\s*(\S.*)", re.DOTALL)
_LISTED_LAST = re.compile(r"\nOptions: *\n((?:(?:\(?[A-Z][.)]|-) .*(?:\n|$))+)\s*\Z")


def split_question(draft: Draft) -> None:
    """Take the options from a list that ends the question, as BIG-Bench Hard writes it."""
    if not (match := _LISTED_LAST.search(draft.instructions)):
        return
    lines = [line.strip() for line in match[1].rstrip().split("\n")]
    texts = [line.removeprefix("- ") for line in lines]
    # A question that lists yes and no is asked as yes or no, as it stands.
    if sorted(map(str.lower, texts)) != ["no", "yes"]:
        draft.instructions = draft.instructions[: match.start()]
        draft.options = tuple(shared_option(text, "") for text in texts)


def remove_letters(drafts: Sequence[Draft]) -> None:
    """Only where most rows have them: in a single row, `A. thaliana, B. subtilis` are names."""
    lettered = [(draft, texts) for draft in drafts if (texts := _without_letters(draft))]
    if 2 * len(lettered) <= sum(bool(draft.options) for draft in drafts):
        return
    for draft, texts in lettered:
        names = [option.name for option in draft.options]
        if draft.answer in names:
            draft.gold, draft.answer = names.index(draft.answer), None
        draft.labels = draft.labels or tuple(ascii_uppercase[: len(texts)])
        draft.options = tuple(
            shared_option(text, option.description)
            for text, option in zip(texts, draft.options, strict=True)
        )


def _without_letters(draft: Draft) -> list[str]:
    texts = []
    for letter, option in zip(ascii_uppercase, draft.options, strict=False):
        match = _LETTERED.fullmatch(option.name)
        if not match or match[1].upper() != letter:
            return []
        texts.append(match[2])
    return texts if len(texts) == len(draft.options) else []
