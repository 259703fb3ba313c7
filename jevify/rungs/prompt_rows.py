"""What the rungs that append an answer and read the prompt's own rows have in common."""

import re
from abc import abstractmethod
from collections.abc import Callable, Collection, Sequence
from math import nan
from typing import NamedTuple, Self

from jevify.core import reasoning
from jevify.core.errors import BoundaryError, DriftError, ThinkingError
from jevify.core.flags import flag
from jevify.core.prompt import Prompt
from jevify.core.rows import FRAGMENT, Position, Row, Token, check_value, leads_each_row
from jevify.core.tasks import each
from jevify.recipe.record import Frame
from jevify.rungs import framing
from jevify.rungs.channel import HttpRung
from jevify.rungs.protocol import ExactRung, Pieces, Scored, TextRows, refuse_empty
from jevify.wire import ledger

# One token in every vocabulary. The row before it does not depend on it.
ANSWERS = ("A", "B")
# Replies between packed questions that say neither yes nor no.
PLACEHOLDERS = ("?", "!")
# No tokenizer's token goes on before a space and a word, or from a letter into a line break or
# into the punctuation of a script that is written without spaces.
_WORD_START = re.compile(r"(?<=\S)(?= \w)|(?<=[^\W\d_])(?=[\r\n，。、；：！？])")
_WORDS_A_WINDOW = 1000


class PromptRows(NamedTuple):
    """A prompt's tokens, with the row that each stands in."""

    tokens: list[Token]
    position: Callable[[int], Position]  # with its rivals, which are parsed only when needed


class PromptRowRung(HttpRung, ExactRung):
    """A rung that appends an answer, and reads the prompt's row at it."""

    @abstractmethod
    async def rows_of(self, prompt: Prompt, answer: str, k: int) -> PromptRows:
        """One row for each token of the prompt with `answer` appended, as the server spells it."""

    async def fetch(self, prompt: Prompt, answer: str, k: int) -> PromptRows:
        rows = await self.rows_of(prompt, answer, k)
        later = (text for turn in prompt.later_turns for text in turn)
        sent = "".join([prompt.system or "", prompt.whole_text, *later, prompt.reply, answer])
        return (
            rows
            if sent.isascii()
            else rows._replace(tokens=framing.with_characters(rows.tokens, sent))
        )

    async def read(self, prompt: Prompt, spellings: Collection[str]) -> Row:
        if not self.proof.top_k:
            return Row((), 1.0)
        if prompt.is_verbatim:
            # It may end in any way, and only its own answers are sure to be tokens of their own.
            answer = next((text for text in spellings if self.can_append(prompt, text)), ANSWERS[0])
            rows, span, _ = await self._append(prompt, answer, self._k_for(spellings))
            return self.row_at(rows.position(span.start), self._k_for(spellings), span.start)
        return await self.top(prompt, self._k_for(spellings))

    async def top(self, prompt: Prompt, k: int, answer: str = ANSWERS[0]) -> Row:
        k = min(k, self.proof.top_k)
        rows, span, _ = await self._append(prompt, self._apart(prompt, answer), k)
        return self.row_at(rows.position(span.start), k, span.start)

    async def text_rows(self, text: str, k: int) -> TextRows:
        rows, span, _ = await self._append(Prompt(text), f" {ANSWERS[0]}", k)
        found = [self.row_at(rows.position(at), k, at) for at in range(1, span.start + 1)]
        return TextRows(rows.tokens[: span.start], found)

    def _apart(self, prompt: Prompt, answer: str) -> str:
        """The answer as a token of its own."""
        is_plain = self.proof.mode == "raw" and not prompt.prefill
        return f" {answer}" if is_plain else prompt.spaced(answer)

    async def score(self, prompt: Prompt, continuations: Sequence[str]) -> list[Scored]:
        return await self.complete(prompt, continuations)

    async def complete(
        self, prompt: Prompt, spellings: Sequence[str], *, with_rows: bool = False
    ) -> list[Scored]:
        k = self.proof.top_k if with_rows else 0

        async def one(text: str) -> Scored:
            rows, span, written = await self._append(prompt, text, k)
            tokens = rows.tokens[span.start : span.stop]
            for token in tokens:
                check_value(token)
            listed = [self.row_at(rows.position(at), k, at) for at in span] if k else []
            return Scored(written, tokens, rows=listed)

        return await each(one, spellings)

    async def split(self, context: str, text: str) -> tuple[Pieces, Pieces]:
        before, own = (
            [Token(word, nan) for word in _WORD_START.split(t) if word] for t in (context, text)
        )
        return before, own

    async def score_pieces(self, context: Pieces, branches: Sequence[Pieces]) -> list[Scored]:
        prompt, k = Prompt("".join(word.text for word in context)), min(self.proof.top_k, 1)

        async def one(branch: Pieces) -> Scored:
            text, skipped = "".join(word.text for word in branch), ""
            if context:
                rows, span, _ = await self._append(prompt, text, k)
            else:
                rows = await self.fetch(prompt, text, k)
                span, skipped = (
                    range(1, len(rows.tokens)),
                    framing.unscored_start(rows.tokens, text),
                )
            tokens = rows.tokens[span.start : span.stop]
            for token in tokens:
                check_value(token)
            # A row that lists no rival, although one was asked for, is led by its own token.
            listed = (
                p._replace(rivals=(p.token,)) if k and not p.rivals else p
                for p in map(rows.position, span)
            )
            return Scored(text, tokens, leads_each_row(listed), skipped)

        return await each(one, branches)

    async def window(self) -> int:
        return _WORDS_A_WINDOW

    async def with_frame_of(self, prompt: Prompt) -> Self:
        """This rung for a prompt whose roles and template arguments the probe never sent."""
        plain = prompt.without_images().but(
            content="Which one is it?", prefill="Answer:" if prompt.prefill else ""
        )
        first, second = [(await self.fetch(plain, plain.spaced(one), 0)).tokens for one in ANSWERS]
        frame = framing.measure_frame(plain, ANSWERS, first, second)
        if reasoning.is_left_open(frame.bridge):
            raise ThinkingError("the answer would stand inside a reasoning block")
        return type(self)(self.channel, self.proof.but(frame=frame.but(opening=""), lean_k=None))

    def can_append(self, prompt: Prompt, text: str) -> bool:
        # A template may trim the reply's first space, or put one of its own before it.
        return self.proof.mode == "raw" or bool(prompt.prefill) or text == text.lstrip()

    async def read_packed(self, prompts: Sequence[Prompt]) -> list[Row]:
        """The rows after several prompts, from one conversation that holds them all.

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
        bare = packed(first.but(content=first.text[-1:]), PLACEHOLDERS[1])
        twin = (await self.fetch(bare, first.spaced(PLACEHOLDERS[1]), 0)).tokens
        size = min(len(twin), len(rows.tokens))
        offset = len(rows.tokens) - size
        places = framing.differing(rows.tokens[offset:], twin[-size:])[-len(prompts) :]
        held = [
            (rows.tokens[offset + at].text.strip(), twin[at - size].text.strip()) for at in places
        ]
        if held != [PLACEHOLDERS] * len(prompts) or offset + places[-1] != span.start:
            raise DriftError(
                f"The packed answers' rows cannot be told apart. Asking without {flag('pack')} "
                "avoids this"
            )
        for at in places:
            before = "".join(token.text for token in rows.tokens[: offset + at][-200:])
            framing.check_bridge(before, first, self._frame)
        return [self.row_at(rows.position(offset + at), k, offset + at) for at in places]

    async def _append(self, prompt: Prompt, answer: str, k: int) -> tuple[PromptRows, range, str]:
        refuse_empty([answer])
        written = answer if prompt.prefill else self._frame.gap + answer
        rows = await self.fetch(prompt, answer, k)
        # Rows do not show whether every picture, space or fragment of a character is there.
        is_in_doubt = not framing.is_spelt_out(rows.tokens, prompt, self._frame)
        await self.refuse_cut_prompt(prompt, answer, len(rows.tokens), is_in_doubt=is_in_doubt)
        start = await self._start_among_fragments(rows.tokens, prompt, written)
        span = framing.find_answer(rows.tokens, prompt, written, self._frame, start)
        ledger.note_rendered("".join(token.text for token in rows.tokens[: span.start]))
        return rows, span, written

    async def _start_among_fragments(
        self, tokens: Pieces, prompt: Prompt, answer: str
    ) -> int | None:
        """Where fragments on both sides hide the answer's start, the prompt alone shows it."""
        if self.proof.mode != "raw" or prompt.raw()[-1:].isascii() or answer[0].isascii():
            return None
        if not any(FRAGMENT in token.text for token in tokens):
            return None
        alone = (await self.fetch(prompt, "", 0)).tokens
        if len(alone) >= len(tokens) or framing.differing(alone, tokens[: len(alone)]):
            raise BoundaryError(answer)
        return len(alone)

    @property
    def _frame(self) -> Frame:
        if self.proof.frame is None:
            raise DriftError(
                "The record does not say which tokens the template puts after the answer"
            )
        return self.proof.frame

    def _k_for(self, spellings: Collection[str]) -> int:
        """Every row of the prompt carries k entries, so ask for no more than is needed."""
        labels = len({text.strip().lower() for text in spellings})
        return min(self.proof.top_k, max(self.proof.lean_k or self.proof.top_k, 3 * labels))


def check_count(rows: int, tokens: int | None) -> None:
    if tokens is not None and rows != tokens:
        raise DriftError(f"The server gave {rows} rows for a prompt of {tokens} tokens")
