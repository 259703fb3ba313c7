"""Each row's nearest solved examples, the classes to offer it, and the examples' own vote."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice, product
from math import log
from typing import NamedTuple

from jevify.core.custom_prompt import EXAMPLES
from jevify.core.errors import InputError, missing_extra
from jevify.core.questions import Question, as_text
from jevify.jobs.evaluation.own_examples import written_example
from jevify.pipeline.stores.manifests import check_examples
from jevify.prompting.examples import Example, plain
from jevify.reading.estimate import Estimate
from jevify.suites import Item, select

MOST_CLASSES_OFFERED = 10  # past so many, only the neighbours' are

_SCORES_AT_ONCE = 2_000_000
_ROWS_TO_FIT_THE_VOTE = 500
# How much more a nearer example counts, and what a class gets that no example has.
_POWERS = (2, 4, 8, 16)
_FLOORS = (100, 10, 3, 1, 0.3, 0.1, 0.03, 0.01)


@dataclass(frozen=True)
class Shortlist:
    """A row's question as it is asked. `offered` are its options' places in the whole question."""

    state: str
    question: Question
    examples: tuple[Example, ...]  # the nearest last
    offered: tuple[int, ...]
    width: int
    vote: tuple[float, ...] = ()  # on those offered; none where the examples have other options

    def with_vote(self, model: Estimate) -> Estimate:
        return model.reweighted(self.vote) if self.vote else model

    def widened(self, values: Sequence[float], blank: float = 0.0) -> tuple[float, ...]:
        by_place = dict(zip(self.offered, values, strict=True))
        return tuple(by_place.get(place, blank) for place in range(self.width))


class _Found(NamedTuple):
    near: list[tuple[Example, float]]  # with their similarity, the nearest first
    offered: tuple[int, ...]


def check_shots(shots: int, nearest: bool, *, has_examples: bool, pack: bool = False) -> None:
    if shots < 1:
        raise InputError("`shots` must be 1 or more.")
    if nearest and not has_examples:
        raise InputError("`nearest` chooses among solved rows. Give them as `examples`.")
    if nearest and pack:
        raise InputError("With `nearest` each question has its own examples. Drop `pack`.")


class Neighbours:
    """TF-IDF on pieces of words, which needs no model and suits any language."""

    def __init__(self, pool: Sequence[Item], shots: int) -> None:
        try:
            from sklearn.feature_extraction.text import TfidfVectorizer
        except ImportError:
            raise missing_extra("nearest", "`nearest`") from None
        check_examples(pool)
        self.pool = tuple(Example(item.state, item.question, item.gold or 0) for item in pool)
        self._shots = shots
        first = pool[0].question
        if first.prompt and first.prompt.examples_by:
            raise first.prompt.error("examples_by", "it and `nearest` both choose. Drop one")
        self._shared = first if all(item.question == first for item in pool) else None
        self._texts = [self.text_of(item.state, item.question) for item in pool]
        if len(set(self._texts)) < 2 or (self._shared and len({i.gold for i in pool}) < 2):
            raise InputError("`nearest` needs examples that differ in their texts and answers.")
        self._vectorizer = TfidfVectorizer(
            analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True
        )
        self._index = self._vectorizer.fit_transform(self._texts).T.tocsr()
        self._weighing = self._fit_vote(pool) if self._shared else (0, 0)

    def text_of(self, state: str, question: Question) -> str:
        """What is compared: all that differs between the examples."""
        if own := self._shared and self._shared.prompt:
            values = json.loads(state)
            return plain(" ".join(as_text(values.get(name)) for name in own.names))
        is_shared = self._shared and self._shared.instructions == question.instructions
        return plain(state if is_shared else f"{state} {question.instructions}")

    def count_known(self, items: Sequence[Item]) -> int:
        known = set(self._texts)
        return sum(self.text_of(item.state, item.question) in known for item in items)

    def shortlists(self, items: Sequence[Item]) -> list[Shortlist]:
        return [self._shortlist(*pair) for pair in zip(items, self._search(items), strict=True)]

    def _shortlist(self, item: Item, found: _Found) -> Shortlist:
        question, state = item.question, item.state
        examples = tuple(example for example, _ in reversed(found.near))
        if own := question.prompt:
            shots = (written_example(own, one.state, question.names[one.gold]) for one in examples)
            state = as_text(json.loads(state) | {EXAMPLES: "".join(shots)})
        asked = replace(question, options=tuple(question.options[at] for at in found.offered))
        vote = _vote(found, *self._weighing) if self._votes_on(question) else ()
        return Shortlist(state, asked, examples, found.offered, len(question.options), vote)

    def _votes_on(self, question: Question) -> bool:
        return self._shared is not None and self._shared.names == question.names

    def _search(self, items: Sequence[Item]) -> Iterator[_Found]:
        step = max(1, _SCORES_AT_ONCE // len(self.pool))
        for start in range(0, len(items), step):
            batch = items[start : start + step]
            texts = [self.text_of(item.state, item.question) for item in batch]
            scores = (self._vectorizer.transform(texts) @ self._index).toarray()
            for item, text, row in zip(batch, texts, scores, strict=True):
                # A row is never its own example.
                fair = (at for at in (-row).argsort(kind="stable") if self._texts[at] != text)
                ranked = ((self.pool[at], float(row[at])) for at in fair)
                near = list(islice(ranked, self._shots))
                yield _Found(near, self._offered(item.question, near, ranked))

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

    def _fit_vote(self, pool: Sequence[Item]) -> tuple[float, float]:
        """Let the examples vote on one another. A vote that knows nothing comes out flat."""
        sample = select(pool, limit=_ROWS_TO_FIT_THE_VOTE, seed=0)
        pairs = zip(sample, self._search(sample), strict=True)
        cases = [(one, one.offered.index(i.gold)) for i, one in pairs if i.gold in one.offered]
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
