"""What every rung can do, and what the exact ones can do besides."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from typing import ClassVar, NamedTuple

from jevify.core.prompt import Prompt
from jevify.core.rows import BOUND_THAT_MATTERS, Row, Token
from jevify.recipe.record import Proof, RungName


class Scored(NamedTuple):
    text: str  # as it stands in the prompt, where a template may have put a space before it
    tokens: Sequence[Token]

    @property
    def logprob(self) -> float:
        return sum(token.logprob for token in self.tokens)


class Rung(ABC):
    name: ClassVar[RungName]
    tolerance: ClassVar[float] = BOUND_THAT_MATTERS  # read more while the bound is above this
    proof: Proof

    @abstractmethod
    async def read(self, prompt: Prompt, spellings: Collection[str]) -> Row:
        """The verified row that follows `prompt`. `spellings` are those that will be counted."""

    @abstractmethod
    async def reason(self, prompt: Prompt, tokens: int) -> str:
        """Let the model write."""

    def reads_behind(self, prompt: Prompt, begun: str) -> bool:
        """Whether the row behind the beginning of a label can be read."""
        return False

    async def draw_behind(self, prompt: Prompt, tokens: int, *, likeliest: bool) -> dict[str, Row]:
        """The row behind each beginning of a reply that the model writes, if the rung has them."""
        return {}


class ExactRung(Rung):
    """A rung that can give the probability of any text, however unlikely."""

    batch: ClassVar[int] = 1  # how many continuations cost about as much as one

    @abstractmethod
    async def score(self, prompt: Prompt, continuations: Sequence[str]) -> list[Scored]: ...

    def can_append(self, prompt: Prompt, text: str) -> bool:
        return True

    async def reply_gap(self, prompt: Prompt) -> str:
        """What must stand before a whole reply, where the rung does not put it there itself."""
        return ""
