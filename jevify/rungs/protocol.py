"""What every rung can do, and what the exact ones can do besides."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Collection, Sequence
from typing import ClassVar, NamedTuple

from jevify.core.errors import BoundaryError, InputError
from jevify.core.prompt import Prompt
from jevify.core.rows import BOUND_THAT_MATTERS, Row, Token
from jevify.recipe.record import Proof, RungName
from jevify.wire.ledger import counting

Pieces = Sequence[Token]  # whose logprobs are yet to be read
CHARACTERS_OF_CONTEXT = 256  # enough to tokenize what follows as the whole text would be


class Scored(NamedTuple):
    """A continuation, with the logprob of each of its tokens."""

    text: str  # as it stands in the prompt, where a template may have put a space before it
    tokens: Sequence[Token]
    is_greedy: bool | None = None  # whether each token led its row; None if that is not known
    skipped: str = ""  # the beginning of a text that nothing preceded, and so has no row
    rows: Sequence[Row] = ()  # the row that each token stands in, where those were listed

    @property
    def logprob(self) -> float:
        return sum(token.logprob for token in self.tokens)


class TextRows(NamedTuple):
    """A text's tokens, and the rows that were read along it."""

    tokens: Pieces
    rows: list[Row]  # each with its index; the last follows the whole text


class Rung(ABC):
    """One way to get the answer's row."""

    name: ClassVar[RungName]
    tolerance: ClassVar[float] = BOUND_THAT_MATTERS  # read more while the bound is above this
    requests_a_row: ClassVar[int] = 1  # with those for the template and the tokenizer
    proof: Proof

    @abstractmethod
    async def read(self, prompt: Prompt, spellings: Collection[str]) -> Row:
        """The verified row that follows `prompt`. `spellings` are those that will be counted."""

    @abstractmethod
    async def reason(self, prompt: Prompt, tokens: int) -> str:
        """Let the model write."""

    @abstractmethod
    async def write(self, text: str, tokens: int, stop: Sequence[str], temperature: float) -> str:
        """The model's continuation of a plain text. It may run on past a `stop`."""

    async def top(self, prompt: Prompt, k: int) -> Row:
        """The row that follows `prompt`, with its `k` likeliest tokens."""
        raise NotImplementedError

    @property
    def most_listed(self) -> int:
        """The `k` with which `top` is asked again, where a row leaves too much unlisted."""
        return 0

    async def read_along(
        self, prompt: Prompt, spellings: Collection[str], tokens: int
    ) -> list[Row]:
        """`read`'s row, and those of the model's likeliest `tokens` if one request gives them."""
        return [await self.read(prompt, spellings)]

    async def text_rows(self, text: str, k: int) -> TextRows:
        """As many of a plain text's rows as the rung gives for the price of one."""
        return TextRows((), [await self.top(Prompt(text), k)])

    def reads_after(self, prompt: Prompt, begun: str) -> bool:
        """Whether the row after the beginning of a label can be read."""
        return False

    async def draw_after(self, prompt: Prompt, tokens: int, *, likeliest: bool) -> dict[str, Row]:
        """The row after each beginning of a reply that the model writes, if the rung has them."""
        return {}


class ExactRung(Rung):
    """A rung that can give the probability of any text, however unlikely."""

    reads_after_ids: ClassVar[bool] = False  # whether it has `rows_after`
    batch: ClassVar[int] = 1  # how many continuations cost about as much as one
    fills_batches: ClassVar[bool] = False  # a batch has room for spellings that may not matter

    @abstractmethod
    async def score(self, prompt: Prompt, continuations: Sequence[str]) -> list[Scored]: ...

    async def complete(
        self, prompt: Prompt, spellings: Sequence[str], *, with_rows: bool = False
    ) -> list[Scored]:
        """`score`, for a prompt that the server has only just read."""
        return await self.score(prompt, spellings)

    async def rows_after(
        self, prompt: Prompt, beginnings: Sequence[Pieces], spellings: Collection[str]
    ) -> list[Row]:
        """The row after each beginning of a reply, in exactly these tokens."""
        raise NotImplementedError

    async def rendered(self, prompt: Prompt) -> str | None:
        """The prompt as the model sees it, if the rung shows that."""
        with counting() as ledger:
            await self.top(prompt, 1)
        return ledger.rendered

    def can_append(self, prompt: Prompt, text: str) -> bool:
        return True

    async def reply_gap(self, prompt: Prompt) -> str:
        """What must stand before a whole reply, where the rung does not put it there itself."""
        return ""

    # Plain text, in raw mode. A piece is a token or, where the rung has no tokenizer, a word.

    @abstractmethod
    async def split(self, context: str, text: str) -> tuple[Pieces, Pieces]:
        """The pieces before the text, the tokenizer's own first token among them, and its own."""

    @abstractmethod
    async def score_pieces(self, context: Pieces, branches: Sequence[Pieces]) -> list[Scored]:
        """Each branch as a continuation of the context."""

    @abstractmethod
    async def window(self) -> int:
        """How many pieces the model can read at once."""

    async def start_token(self) -> str | None:
        """What the model has before a document, if that can be known."""
        return None


async def tokenize_apart(
    tokenize: Callable[[str], Awaitable[Pieces]], context: str, text: str
) -> tuple[Pieces, Pieces]:
    """The context's tokens and the text's. No token spans both, so no context is ever scored."""
    before = await tokenize(context)
    # After a line break, a tokenizer puts no space and no start token of its own before the text.
    for opening in (context, "\n"):
        known = before if opening == context else await tokenize(opening)
        whole = await tokenize(opening + text)
        if [token.id for token in whole[: len(known)]] == [token.id for token in known]:
            return before, whole[len(known) :]
    raise BoundaryError(text)


def refuse_empty(continuations: Sequence[str]) -> None:
    if not all(continuations):
        raise InputError("An empty option has no tokens to score. Give it text.")


def beginnings_of(spelling: str) -> list[str]:
    """A model may write a word in other tokens than its tokenizer would. Each is one of these."""
    return [spelling[:size] for size in range(1, len(spelling))] if spelling.isascii() else []
