"""Other orders of a question's options, to average out a bias for positions."""

import re
import unicodedata
from dataclasses import replace
from functools import lru_cache
from string import ascii_uppercase

from jevify.core.content import text_in
from jevify.core.keys import shuffled_order
from jevify.core.questions import Question
from jevify.prompting.languages import is_known_language, speaks_of_others

_KEPT_IN_ORDER = (
    "The options refer to one another, or the question lists them, so they were not rotated."
)
UNKNOWN_LANGUAGE = (
    "jevify does not know the language of these options, so it cannot tell whether one refers to "
    'the others, as "all of the above" does. Rotating the options changes the meaning of such an '
    "option. If there is one, ask without rotations."
)

_NAMES_LETTERS = re.compile(
    r"(?<![\w'])(\(?[A-H]\)?(,| and| or| nor| &|, and) \(?[A-H]\)?"
    r"|\(?[a-h]\)?( and| or| nor| &) \(?[a-h]\)?(?! \w)"
    r"|(?i:option|answer|choice)s? \(?[A-H]\)?)(?![\w'])"
)
# Words, where a change of script ends one too: AとB is three.
_WORD = re.compile(r"[A-Za-zÀ-ɏḀ-ỿ]+|[\u0400-\u04ff]+|\d+|[^\s!-ɏḀ-ỿ\u0400-\u04ff]+")
_MARK = re.compile(r"(?<![A-Za-z\u0400-\u04ff])([A-Za-z\u0400-\u04ff])([.):\]、])\s*")
_ALPHABETS = ("ABCDEFGHIJ", "abcdefghij", "АБВГДЕ", "абвгде")
_MOST_JOINING_WORDS = 4  # as in "sowohl A als auch B"


@lru_cache(maxsize=256)
def can_rotate(question: Question) -> bool:
    """Not levels, yes and no or a custom prompt, and not options whose order has a meaning."""
    if question.type != "choice" or question.prompt:
        return False
    count = len(question.options)
    return not _lists_its_options(question) and not any(
        _NAMES_LETTERS.search(text) or _joins_letters(text, count) or speaks_of_others(text)
        for text in _texts(question)
    )


@lru_cache(maxsize=256)
def is_in_unknown_language(question: Question) -> bool:
    """Whether `can_rotate` may have missed an option that speaks of the others."""
    return not is_known_language(question.text, " ".join(_texts(question)))


def warnings(question: Question) -> tuple[str, ...]:
    """For one question that was to be rotated."""
    if can_rotate(question):
        return (UNKNOWN_LANGUAGE,) if is_in_unknown_language(question) else ()
    return (_KEPT_IN_ORDER,) if question.type == "choice" and not question.prompt else ()


def shifts(question: Question, rotations: int) -> list[int]:
    """Evenly spaced shifts, the first being none."""
    size = len(question.options)
    count = min(rotations, size) if rotations > 1 and can_rotate(question) else 1
    return [step * size // count for step in range(count)]


def seeded_shift(question: Question, *seed: object) -> int:
    """For an item whose gold would otherwise always stand in one place."""
    return shuffled_order(len(question.options), question.text, *seed)[0]


def rotated(question: Question, shift: int) -> Question:
    if not shift:
        return question
    return replace(question, options=question.options[shift:] + question.options[:shift])


def _texts(question: Question) -> list[str]:
    texts = (text for one in question.options for text in (text_in(one.content), one.description))
    return [unicodedata.normalize("NFKC", text) for text in texts if text]


def _joins_letters(text: str, count: int) -> bool:
    """Whether it is just two or more options' letters, with joining words of any language."""
    words = _WORD.findall(text)
    for alphabet in _ALPHABETS:
        letters = [word for word in words if len(word) == 1 and word in alphabet[:count]]
        is_list = len(letters) > 1 and letters == sorted(set(letters))
        is_joined = text.split() != letters and len(words) <= len(letters) + _MOST_JOINING_WORDS
        if is_list and is_joined:
            return not re.search(r"[\d=<>*^\\]", text)  # A formula has letters too.
    return False


def _lists_its_options(question: Question) -> bool:
    """Whether the question, or the options themselves, already give each option a letter."""
    text = unicodedata.normalize("NFKC", question.text)
    names = [unicodedata.normalize("NFKC", text_in(o.content)).strip() for o in question.options]
    own = (re.match(r"\(?([A-Za-z])([.):、]|$)", name) for name in names)
    if "".join(match[1].upper() if match else "?" for match in own) in ascii_uppercase:
        return True
    marked = {
        mark[1]
        for mark in _MARK.finditer(text)
        # After a colon there may as well be what a speaker says.
        if mark[2] != ":" or text.startswith(tuple(names), mark.end())
    }
    return any(marked.issuperset(alphabet[: len(names)]) for alphabet in _ALPHABETS)
