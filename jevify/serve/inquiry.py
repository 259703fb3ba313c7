"""A request as both contracts mean it, and its way through the session."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from jevify.core.answers import Answer, Response
from jevify.core.questions import Question, State
from jevify.session import Session


class Asked(NamedTuple):
    """One question of a request, with the images that it sees."""

    question: Question
    images: tuple[bytes, ...]  # never text, which the session would take for a path


@dataclass(frozen=True)
class Inquiry:
    """A request to either API, in one shape."""

    state: State
    questions: dict[str, Asked]
    to_reply: Callable[[Response], dict[str, Any]]

    async def answer(self, session: Session, *, pack: bool) -> dict[str, Any]:
        """Questions that see the same images are asked together."""
        groups: dict[tuple[bytes, ...], dict[str, Question]] = {}
        for key, (question, images) in self.questions.items():
            groups.setdefault(images, {})[key] = question
        responses = [
            (await session.ask(questions, self.state, images, pack=pack))[0]
            for images, questions in groups.items()
        ]
        answers: dict[str, Answer] = {}
        for response in responses:
            answers |= response.answers
        whole = Response(
            model=session.model,
            answers={key: answers[key] for key in self.questions},
            input_tokens=sum(response.input_tokens for response in responses),
            output_tokens=sum(response.output_tokens for response in responses),
            requests=sum(response.requests for response in responses),
        )
        return self.to_reply(whole)
