"""Solved examples to show before a question. None may give its answer away."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from jevify.core.questions import Question


class Example(NamedTuple):
    """A solved item that is shown before the question."""

    state: str
    question: Question
    gold: int

    def gives_away(self, state: str, question: Question) -> bool:
        """Whether it is this question, in whatever order, spacing or case."""
        is_alike = subject(self.state, self.question) == subject(state, question)
        return is_alike and plain(self.question.names[self.gold]) in map(plain, question.names)


class Examples(NamedTuple):
    """The first `shots` of the pool are shown. The rest stand in for one that must not be."""

    pool: tuple[Example, ...] = ()
    shots: int = 0
    nearest: Mapping[tuple[str, Question], tuple[Example, ...]] | None = None  # in their place

    def before(self, state: str, questions: Sequence[Question]) -> tuple[Example, ...]:
        if self.nearest is not None:
            return self.nearest[state, questions[0]]
        fair = (one for one in self.pool if not any(one.gives_away(state, q) for q in questions))
        return tuple(islice(fair, self.shots))


def subject(state: str, question: Question) -> str:
    return plain(f"{state} {question.instructions}")


@lru_cache(maxsize=256)
def plain(text: str) -> str:
    return " ".join(text.casefold().split())
