"""What the fake server needs from a model, toy or real."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from jevify.fake.pictures import Picture

THINKING_OPENS = ("<think>", "<|content_thinking|>")
THINKING_CLOSES = ("</think>", "<|content_text|>")


@dataclass(frozen=True)
class Message:
    """One turn of a conversation."""

    role: str
    parts: tuple[str | Picture, ...]

    @property
    def text(self) -> str:
        return "".join(part for part in self.parts if isinstance(part, str))


@dataclass(frozen=True)
class Conversation:
    """A conversation, and how its end is to be rendered."""

    messages: tuple[Message, ...]
    thinking: bool = True
    continue_final: bool = False
    generation_prompt: bool = True
    # The toy template of the model family that the dialect is known for.
    family: str = "chatml"

    @property
    def pictures(self) -> tuple[Picture, ...]:
        parts = (part for message in self.messages for part in message.parts)
        return tuple(part for part in parts if isinstance(part, Picture))


@dataclass(frozen=True)
class EncodedPrompt:
    """Token ids, and the pictures that their image placeholders stand for."""

    ids: tuple[int, ...]
    pictures: tuple[Picture, ...] = ()


class Distribution(Protocol):
    """A distribution over the next token."""

    def logprob(self, token: int) -> float: ...

    def rank(self, token: int) -> int:
        """The token's place, counted from 1."""

    def top(self, count: int) -> list[tuple[int, float]]:
        """The likeliest tokens with their logprobs, best first."""

    def candidates(self) -> list[tuple[int, float]]:
        """Enough of the top to sample from."""


class Model(Protocol):
    """What the fake server needs of a model, toy or real."""

    name: str
    vision: bool
    vocabulary_size: int
    start_id: int
    end_ids: frozenset[int]

    @property
    def image_id(self) -> int | None: ...

    def render(self, chat: Conversation) -> str: ...

    def encode(self, text: str, pictures: Sequence[Picture] = ()) -> EncodedPrompt: ...

    def piece(self, token: int) -> bytes: ...

    def rows(self, prompt: EncodedPrompt, start: int) -> list[Distribution]:
        """The rows that predict positions `start` (1 or more) to one past the prompt's end."""
