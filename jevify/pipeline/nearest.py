"""Each item's nearest examples, the classes to offer it, and the examples' own vote."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice, product
from math import log
from typing import NamedTuple

from jevify.core import keys
from jevify.core.errors import InputError, missing_extra
from jevify.core.flags import flag
from jevify.core.questions import Example, Question, State
from jevify.pipeline.shortlist import Shortlist, plain
from jevify.suites import Item
from jevify.suites.selection import chosen_places

MOST_CLASSES_OFFERED = 10  # past so many, only the neighbours' are

_SCORES_AT_ONCE = 2_000_000
_ROWS_TO_FIT_THE_VOTE = 500
# How much more a nearer example counts, and what a class gets that no example has.
_POWERS = (2, 4, 8, 16)
_FLOORS = (100, 10, 3, 1, 0.3, 0.1, 0.03, 0.01)


class _Found(NamedTuple):
    near: list[tuple[Example, float]]  # with their similarity, the nearest first
    offered: tuple[int, ...]


class Neighbours:
    """TF-IDF on pieces of words, which needs no model and suits any language."""

    def __init__(self, pool: Sequence[Example], shots: int) -> None:
        try:
            from sklearn.feature_extraction.text import TfidfVectorizer
        except ImportError:
            raise missing_extra("nearest", flag("nearest")) from None
        self._pool, self._shots = pool, shots
        first = pool[0].question
        if first.prompt and first.prompt.examples_by:
            raise first.prompt.error(
                "examples_by", f"{flag('nearest')} also chooses the examples. Drop one of the two"
            )
        self._shared = first if all(one.question == first for one in pool) else None
        self._texts = [self._text_of(one.state, one.question) for one in pool]
        self._known = set(self._texts)
        if len(self._known) < 2 or (self._shared and len({one.gold for one in pool}) < 2):
            raise InputError(
                f"{flag('nearest')} needs examples that differ in their texts and answers."
            )
        self._vectorizer = TfidfVectorizer(
            analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True
        )
        self._index = self._vectorizer.fit_transform(self._texts).T.tocsr()
        self._weighing = self._fit_vote() if self._shared else (0, 0)

    def shortlists(self, items: Sequence[Item]) -> list[Shortlist]:
        found = self._search([(item.about, item.question) for item in items])
        return [self._shortlist(*pair) for pair in zip(items, found, strict=True)]

    def holds(self, item: Item) -> bool:
        return self._text_of(item.about, item.question) in self._known

    def run_digest(self, items: Iterable[Item]) -> str:
        return keys.of_examples(self._pool, nearest=self._shots)

    def _text_of(self, state: State, question: Question) -> str:
        """What is compared: all that differs between the examples."""
        if question.prompt and state.values is not None:
            texts = state.values.texts()
            return plain(" ".join(texts.get(name, "") for name in question.prompt.example_names))
        is_shared = self._shared and self._shared.instructions == question.instructions
        return plain(state.text if is_shared else f"{state.text} {question.text}")

    def _shortlist(self, item: Item, found: _Found) -> Shortlist:
        question = item.question
        asked = replace(question, options=tuple(question.options[at] for at in found.offered))
        vote = _vote(found, *self._weighing) if self._votes_on(question) else ()
        nearest_last = tuple(example for example, _ in reversed(found.near))
        return Shortlist(item.about, asked, (), found.offered, vote).showing(nearest_last)

    def _votes_on(self, question: Question) -> bool:
        shared = self._shared
        return bool(
            shared and (shared.names, shared.pictures) == (question.names, question.pictures)
        )

    def _search(self, asked: Sequence[tuple[State, Question]]) -> Iterator[_Found]:
        step = max(1, _SCORES_AT_ONCE // len(self._pool))
        for start in range(0, len(asked), step):
            batch = asked[start : start + step]
            texts = [self._text_of(state, question) for state, question in batch]
            scores = (self._vectorizer.transform(texts) @ self._index).toarray()
            for (_, question), text, row in zip(batch, texts, scores, strict=True):
                # A row is never its own example.
                fair = (at for at in (-row).argsort(kind="stable") if self._texts[at] != text)
                ranked = ((self._pool[at], float(row[at])) for at in fair)
                near = list(islice(ranked, self._shots))
                yield _Found(near, self._offered(question, near, ranked))

    def _offered(
        self,
        question: Question,
        near: list[tuple[Example, float]],
        farther: Iterator[tuple[Example, float]],
    ) -> tuple[int, ...]:
        every = tuple(range(len(question.options)))
        if question.prompt or len(every) <= MOST_CLASSES_OFFERED or not self._votes_on(question):
            return every
        classes = {example.gold for example, _ in near}
        while len(classes) < 2 and (following := next(farther, None)):
            classes.add(following[0].gold)
        return tuple(sorted(classes)) if len(classes) > 1 else every

    def _fit_vote(self) -> tuple[float, float]:
        """Let the examples vote on one another. A vote that knows nothing comes out flat."""
        sample = [self._pool[at] for at in chosen_places(len(self._pool), _ROWS_TO_FIT_THE_VOTE, 0)]
        pairs = zip(
            sample, self._search([(one.state, one.question) for one in sample]), strict=True
        )
        cases = [(one, one.offered.index(e.gold)) for e, one in pairs if e.gold in one.offered]
        return max(
            product(_POWERS, _FLOORS),
            key=lambda weighing: sum(log(_vote(one, *weighing)[gold]) for one, gold in cases),
        )


def _vote(found: _Found, power: float, floor: float) -> tuple[float, ...]:
    weights = dict.fromkeys(found.offered, floor)
    nearest = found.near[0][1] or 1.0
    for example, similarity in found.near:
        weights[example.gold] += (similarity / nearest) ** power
    total = sum(weights.values())
    return tuple(weight / total for weight in weights.values())
