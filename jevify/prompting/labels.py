"""What the model is asked to say for each option, and the ways to spell it.

`auto` uses the options' own words if there are up to 12, each is one word of ASCII letters and
digits, and none begins another. Otherwise it uses letters. If the server continues no prefill and
scores no text, two options with the same first two letters also mean letters. No reply changes the
choice. A noul is always yes or no. Past 26 options, labels have two letters.
"""

import re
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import pairwise, product
from string import ascii_uppercase
from typing import Literal

from jevify.core.places import PLACE
from jevify.core.questions import Question
from jevify.core.rows import FRAGMENT, as_bytes
from jevify.recipe.record import LabelKind

MAX_WORD_OPTIONS = 12

# The version of the rules that choose labels and examples. Runs, stores and fits record theirs.
# In 1, `auto` took no account of what the server can read. Up to 2, examples ignored the classes.
LABELS_VERSION = 3

# Two variants of `auto`. `phrases` also takes options of several words, as tunings of version 1
# need. `distinct` is for servers that show only a reply's first token, so words must begin apart.
LabelRule = LabelKind | Literal["phrases", "distinct"]

# No tokenizer is at hand. Words that share fewer letters than this seldom share a first token.
_LETTERS_OF_A_TOKEN = 2

_FIT_FOR = {
    "auto": re.compile(r"[A-Za-z0-9]{1,24}"),
    "phrases": re.compile(r"(?=.{1,24}$)[A-Za-z0-9][\w'-]*( [\w'-]+){0,2}", re.ASCII),
}


@dataclass(frozen=True)
class Labels:
    """What the model is asked to say for each option, and the spellings that count."""

    names: tuple[str, ...]
    are_letters: bool
    spellings: dict[str, int]  # to the option's position, likeliest forms first
    are_custom: bool = False

    @property
    def kind(self) -> Literal["letters", "words", "own"]:
        return "own" if self.are_custom else "letters" if self.are_letters else "words"

    def beginning_with(self, text: str) -> set[str]:
        """The spellings that `text` begins. Half a character may begin any outside ASCII."""
        stem, fragment, _ = text.partition(FRAGMENT)
        found = self._by_beginning.get(stem, set())
        return {spelling for spelling in found if not spelling.isascii()} if fragment else found

    def recognised(self, begun: str, token: str) -> str:
        """`begun` and the token. Some servers give a token outside ASCII as its bytes."""
        text = begun + token
        if token.isascii() or text in self.spellings or text in self._by_beginning:
            return text
        raw = as_bytes(token)
        return text if raw is None else begun + raw.decode(errors="replace")

    @cached_property
    def _by_beginning(self) -> dict[str, set[str]]:
        index: dict[str, set[str]] = {}
        for spelling in self.spellings:
            for size in range(len(spelling)):
                index.setdefault(spelling[:size], set()).add(spelling)
        return index


@lru_cache(maxsize=64)
def choose_labels(question: Question, rule: LabelRule) -> Labels:
    """The options' own words where those can be told apart, else letters. No reply has a say."""
    names = question.names
    if question.prompt:
        return custom_labels(names, question.prompt.spellings)
    if question.type == "noul":
        return words(names)
    if question.pictures or (rule == "words" and any(map(PLACE.search, names))):
        return letters(len(names))
    if rule == "distinct":
        rule = "letters" if begin_alike(names) else "auto"
    if rule == "letters" or (rule != "words" and question.type == "score"):
        return letters(len(names))
    if rule == "words":
        fit = all(name and name == name.strip() and name.isprintable() for name in names)
    else:
        fit = len(names) <= MAX_WORD_OPTIONS and all(map(_FIT_FOR[rule].fullmatch, names))
    folded = sorted(name.casefold() for name in names) if fit else []
    if not fit or any(later.startswith(earlier) for earlier, later in pairwise(folded)):
        return letters(len(names))
    return words(names)


def once_had_phrases(question: Question) -> bool:
    """Whether `auto` gives letters where, before results recorded their labels, it gave words."""
    return choose_labels(question, "auto") != choose_labels(question, "phrases")


@lru_cache(maxsize=256)
def custom_labels(names: tuple[str, ...], spellings: tuple[tuple[str, ...], ...]) -> Labels:
    places = {text: at for at, texts in enumerate(spellings) for text in texts}
    return Labels(names, False, places, are_custom=True)


def begin_alike(names: tuple[str, ...]) -> bool:
    return len({name.casefold()[:_LETTERS_OF_A_TOKEN] for name in names}) < len(names)


def share_a_first_word(names: tuple[str, ...]) -> bool:
    return len({re.split("[ _'-]", name.casefold())[0] for name in names}) < len(names)


@lru_cache(maxsize=256)
def letters(count: int) -> Labels:
    # All of one length, so that none begins another.
    pairs = ("".join(pair) for pair in product(ascii_uppercase, repeat=2))
    names = tuple(ascii_uppercase if count <= len(ascii_uppercase) else pairs)[:count]
    spellings = {space + name: at for space in ("", " ") for at, name in enumerate(names)}
    return Labels(names, True, spellings)


@lru_cache(maxsize=256)
def words(names: tuple[str, ...]) -> Labels:
    spellings: dict[str, int] = {}
    cases = [(name, name.capitalize(), name.lower(), name.upper()) for name in names]
    for in_one_case, space in product(zip(*cases, strict=True), ("", " ")):
        for at, name in enumerate(in_one_case):
            spellings.setdefault(space + name, at)
    return Labels(names, False, spellings)
