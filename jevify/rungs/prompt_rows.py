"""What the rungs that append an answer and read the prompt's own rows have in common."""

from abc import abstractmethod
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from jevify.core.errors import DriftError, InputError
from jevify.core.prompt import Prompt
from jevify.core.rows import Position, Row, Token, check_value, top_row
from jevify.core.tasks import each
from jevify.recipe.record import Frame
from jevify.rungs import framing
from jevify.rungs.channel import HttpRung
from jevify.rungs.protocol import ExactRung, Scored
from jevify.wire import ledger

# One token in every vocabulary. The row before it does not depend on it.
ANSWERS = ("A", "B")
# Replies between packed questions that say neither yes nor no.
PLACEHOLDERS = ("?", "!")


class PromptRows(NamedTuple):
    tokens: list[Token]
    position: Callable[[int], Position]  # with its rivals, which are parsed only when needed


class PromptRowRung(HttpRung, ExactRung):
    @abstractmethod
    async def fetch(self, prompt: Prompt, answer: str, k: int) -> PromptRows:
        """One row for each token of the prompt with `answer` appended."""

    async def read(self, prompt: Prompt, spellings: Collection[str]) -> Row:
        if not self.proof.top_k:
            return Row((), 1.0)
        return await self.top(prompt, self._k_for(spellings))

    async def top(self, prompt: Prompt, k: int, answer: str = ANSWERS[0]) -> Row:
        rows, span, _ = await self._append(prompt, prompt.spaced(answer), k)
        return top_row(rows.position(span.start), k, span.start)

    async def score(self, prompt: Prompt, continuations: Sequence[str]) -> list[Scored]:
        async def one(text: str) -> Scored:
            rows, span, written = await self._append(prompt, text, 0)
            tokens = rows.tokens[span.start : span.stop]
            for token in tokens:
                check_value(token)
            return Scored(written, tokens)

        return await each(one, continuations)

    def can_append(self, prompt: Prompt, text: str) -> bool:
        # A template may trim the reply's first space, or put one of its own before it.
        return self.proof.mode == "raw" or bool(prompt.prefill) or text == text.lstrip()

    async def read_packed(self, prompts: Sequence[Prompt]) -> list[Row]:
        """The rows behind several prompts, from one conversation that holds them all.

        The first prompt carries the state. A cheap twin of the conversation, without the state
        and with another placeholder, differs from it at exactly the answers' rows.
        """
        first, k = prompts[0], self.proof.top_k

        def packed(opening: Prompt, placeholder: str) -> Prompt:
            reply = first.prefill + first.spaced(placeholder)
            return opening.but(later_turns=tuple((reply, later.text) for later in prompts[1:]))

        rows, span, _ = await self._append(
            packed(first, PLACEHOLDERS[0]), first.spaced(PLACEHOLDERS[0]), k
        )
        bare = packed(first.but(text=first.text[-1:], images=()), PLACEHOLDERS[1])
        twin = (await self.fetch(bare, first.spaced(PLACEHOLDERS[1]), 0)).tokens
        size = min(len(twin), len(rows.tokens))
        offset = len(rows.tokens) - size
        places = framing.differing(rows.tokens[offset:], twin[-size:])[-len(prompts) :]
        held = [
            (rows.tokens[offset + at].text.strip(), twin[at - size].text.strip()) for at in places
        ]
        if held != [PLACEHOLDERS] * len(prompts) or offset + places[-1] != span.start:
            raise DriftError("The packed answers' rows cannot be told apart; ask without `pack`")
        for at in places:
            before = "".join(token.text for token in rows.tokens[: offset + at][-200:])
            framing.check_bridge(before, first, self._frame)
        return [top_row(rows.position(offset + at), k, offset + at) for at in places]

    async def _append(self, prompt: Prompt, answer: str, k: int) -> tuple[PromptRows, range, str]:
        if not answer:
            raise InputError("An empty option has no tokens to score. Give it text.")
        written = answer if prompt.prefill else self._frame.gap + answer
        rows = await self.fetch(prompt, answer, k)
        span = framing.find_answer(rows.tokens, prompt, written, self._frame)
        if not prompt.text.isascii():
            # Fragments of characters do not show whether the whole text is there.
            await self.refuse_cut_prompt(prompt, answer, len(rows.tokens))
        ledger.note_rendered("".join(token.text for token in rows.tokens[: span.start]))
        return rows, span, written

    @property
    def _frame(self) -> Frame:
        if self.proof.frame is None:
            raise DriftError("The record does not say what follows the answer")
        return self.proof.frame

    def _k_for(self, spellings: Collection[str]) -> int:
        """Every row of the prompt carries k entries, so ask for no more than is needed."""
        labels = len({text.strip().lower() for text in spellings})
        return min(self.proof.top_k, max(self.proof.lean_k or self.proof.top_k, 3 * labels))


def check_count(rows: int, tokens: int | None) -> None:
    if tokens is not None and rows != tokens:
        raise DriftError(f"The server gave {rows} rows for a prompt of {tokens} tokens")
