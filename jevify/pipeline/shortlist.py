"""An item as it is asked, once its few-shot examples are chosen."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from jevify.core.answers import Answer
from jevify.core.content import joined
from jevify.core.custom_prompt import ANSWER, EXAMPLES, fill
from jevify.core.places import illustrated, no_places
from jevify.core.questions import Example, Question, State
from jevify.reading.estimate import Estimate


@dataclass(frozen=True, slots=True)
class Shortlist:
    """With nearest examples, the question may offer only some of the item's options."""

    state: State
    question: Question
    examples: tuple[Example, ...] = ()  # for jevify's wording to write
    offered: tuple[int, ...] = ()  # with nearest examples: its options' places among the item's
    vote: tuple[float, ...] = ()  # on those; none where the examples have other options

    def showing(self, examples: tuple[Example, ...]) -> "Shortlist":
        """A custom prompt takes them as a value, written as its file says."""
        if not (prompt := self.question.prompt):
            return replace(self, examples=examples)
        assert self.state.values is not None
        shots = [
            illustrated(
                fill(prompt.example, {**(one.state.values or {}), ANSWER: one.answer}),
                one.state.images,
            )
            for one in examples
        ]
        written = joined("", shots)
        # A place that is left in an example is its text, and must not take the item's picture.
        values = self.state.values | {
            EXAMPLES: no_places(written) if self.state.images else written
        }
        return replace(self, state=replace(self.state, values=values))

    def widened(self, values: Sequence[float], width: int, blank: float = 0.0) -> tuple[float, ...]:
        """From one value for each offered option to one for each of the item's."""
        if not self.offered:
            return tuple(values)
        by_place = dict(zip(self.offered, values, strict=True))
        return tuple(by_place.get(place, blank) for place in range(width))

    def with_vote(
        self, answer: Answer, model: Estimate, whole: Question
    ) -> tuple[Answer, Estimate]:
        """The answer to the item's whole question, with the examples' vote counted in."""
        voted = model.reweighted(self.vote) if self.vote else model
        parts = (voted.probabilities, voted.low, voted.high)
        estimate = Estimate(*(self.widened(part, len(whole.options)) for part in parts))
        answer = replace(
            answer,
            question=whole,
            values=estimate.probabilities,
            raw_values=None,
            error_bound=estimate.bound,
            unseen=tuple(self.offered[at] for at in answer.unseen),
        )
        return answer, estimate


def plain(text: str) -> str:
    """Without the differences in case and spacing that do not make another text."""
    return " ".join(text.casefold().split())
