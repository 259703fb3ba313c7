"""Telling a column of free text from one of ids, classes, names, dates or codes, in any script.

Free text is sentences, or phrases that do not repeat as classes do. Under a name such as `title` or
`notes`, single words that vary count too.
"""

import re
from dataclasses import dataclass, field

from jevify.tables import names

_FEW_ROWS = 20
_MOST_CLASSES = 200
_MOST_WORDS_OF_A_CLASS = 5
_MOST_WORDS_OF_A_DATE = 4
_CHARACTERS_LOOKED_AT = 200

# A word is about two letters of Chinese or Japanese, or four of Thai, Lao, Burmese or Khmer.
_UNSPACED_WORD = re.compile(
    "[\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\uff66-\uff9f]{2}|[\u0e00-\u109f\u1780-\u17ff]{4}"
)
_YEAR_OR_TIME = re.compile(r"(?<!\d)(19|20)\d\d(?!\d)|\d:\d\d")
_FULL_STOPS = tuple(".!…。！．।")
_SENTENCE_ENDS = (*_FULL_STOPS, *"?？؟")


def word_count(text: str) -> int:
    """Of a text's beginning. A code or an address is at most one word, and a date none."""
    text = text[:_CHARACTERS_LOOKED_AT]
    spaced, unspaced = _UNSPACED_WORD.subn(" ", text)
    words = (word for word in spaced.split() if not any(map(str.isdigit, word)))
    count = unspaced + sum(any(map(str.isalpha, word)) for word in words)
    return 0 if count <= _MOST_WORDS_OF_A_DATE and _YEAR_OR_TIME.search(text) else count


def is_statement(text: str) -> bool:
    """Unlike a column's name, which in a survey may well be a question."""
    return text.endswith(_FULL_STOPS) and word_count(text) > 1


@dataclass
class CellTexts:
    """What the cells of one column are like."""

    count: int = 0
    distinct: set[int] = field(default_factory=set)
    most_words: int = 0
    wordiest: str = ""
    has_sentence: bool = False

    def add(self, text: str) -> None:
        self.count += 1
        if len(self.distinct) <= _MOST_CLASSES:
            self.distinct.add(hash(text))
        words = word_count(text)
        # Ann Lee and New York City are names.
        if words <= 3 and text.istitle():
            words = min(words, 1)
        if words > self.most_words:
            self.most_words, self.wordiest = words, text[:_CHARACTERS_LOOKED_AT]
        self.has_sentence |= words > 1 and text.rstrip().endswith(_SENTENCE_ENDS)

    def is_free_text(self, name: str) -> bool:
        repeats = len(self.distinct) <= min(self.count / 2, _MOST_CLASSES)
        if names.ends_in(name, names.TAG_WORDS) or names.plain(name) == "labeltext":
            return self.has_sentence and not repeats
        if names.ends_in(name, names.FREE_TEXT_WORDS):
            return self.most_words > (1 if repeats or len(self.distinct) < 3 else 0)
        if self.has_sentence:
            return True
        if repeats and len(self.distinct) > 1:
            return self.most_words > _MOST_WORDS_OF_A_CLASS
        # In a few rows, even a class need not repeat.
        return self.most_words > (2 if len(self.distinct) <= _FEW_ROWS else 1)
