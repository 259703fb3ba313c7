"""A prompt, and its two forms: chat messages and raw text."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple, Self

from jevify.core.content import (
    Content,
    Part,
    Picture,
    loaded,
    padded,
    parts_of,
    pictures_in,
    text_in,
)
from jevify.core.images import Image
from jevify.core.questions import Question


class Message(NamedTuple):
    """One turn of a conversation."""

    role: str
    content: Content


@dataclass(frozen=True)
class Prompt:
    """Everything that precedes the answer row. `content` is the message that asks."""

    content: Content
    system: str | None = None
    prefill: str = ""
    begun: str = ""  # the beginning of a label, to read on after
    later_turns: tuple[tuple[str, str], ...] = ()  # a reply, then the next question
    question: Question | None = None  # for the server to word; `content` is then the state
    # Only in a custom prompt:
    is_verbatim: bool = False
    earlier_turns: tuple[Message, ...] = ()
    role: str = "user"  # of `content`
    template_args: Mapping[str, Any] | None = None

    def but(self, **changes: Any) -> Self:
        return replace(self, **changes)

    @property
    def text(self) -> str:
        return text_in(self.content)

    @property
    def whole_text(self) -> str:
        return "\n".join([*(text_in(turn.content) for turn in self.earlier_turns), self.text])

    @property
    def pictures(self) -> tuple[Picture, ...]:
        """Those of every message, in order."""
        return sum((pictures_in(turn.content) for turn in self.turns()), ())

    @property
    def images(self) -> tuple[Image, ...]:
        """The same, once the session has loaded them."""
        return loaded(self.pictures)

    @property
    def has_placed_pictures(self) -> bool:
        """Whether a picture follows text in its message, where not every server leaves it."""
        runs = (parts_of(turn.content) for turn in self.turns())
        return any(
            isinstance(before, str) and not isinstance(part, str)
            for parts in runs
            for before, part in pairwise(parts)
        )

    @property
    def reply(self) -> str:
        """What the assistant has said so far."""
        return self.prefill + self.begun

    def with_images(self, *images: Picture) -> Self:
        """These pictures, before the text that asks."""
        return self.but(content=(*images, *parts_of(self.content))) if images else self

    def without_images(self, mark: str = "") -> Self:
        """With `mark` in the place of each."""

        def written(content: Content) -> str:
            return "".join(one if isinstance(one, str) else mark for one in parts_of(content))

        earlier = tuple(Message(role, written(content)) for role, content in self.earlier_turns)
        return self.but(content=written(self.content), earlier_turns=earlier)

    def turns(self, answer: str = "") -> list[Message]:
        turns = [Message("system", self.system)] if self.system else []
        turns += [*self.earlier_turns, Message(self.role, self.content)]
        for reply, question in self.later_turns:
            turns += [Message("assistant", reply), Message("user", question)]
        if self.reply + answer:
            turns.append(Message("assistant", self.reply + answer))
        return turns

    def messages(self, answer: str = "") -> list[dict[str, Any]]:
        """The turns as a chat request holds them."""
        return [
            {"role": role, "content": said if isinstance(said, str) else list(map(_as_json, said))}
            for role, said in self.turns(answer)
        ]

    def raw(self, answer: str = "") -> str:
        opening = f"{self.system}\n\n" if self.system else ""
        prefill = f"\n{self.prefill}" if self.prefill else ""
        return opening + self.text + prefill + self.begun + answer

    def padded(self, dots: int) -> Self:
        return self.but(content=padded(self.content, after=f"\n{' .' * dots}")) if dots else self

    def spaced(self, answer: str) -> str:
        """An answer as it is written after this prompt's prefill."""
        return f" {answer}" if self.prefill[-1:].strip() else answer


def _as_json(part: Part) -> dict[str, Any]:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    assert isinstance(part, Image), "The session loads each picture before it is sent."
    return {"type": "image_url", "image_url": {"url": part.data_url}}
