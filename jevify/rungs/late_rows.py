"""Prompt rows from a given position on, so that the server's cache serves all before it."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from math import nan

from jevify.core.errors import (
    BoundaryError,
    CutPromptError,
    MissingRowsError,
    RefusedError,
    VerificationError,
)
from jevify.core.prompt import Prompt
from jevify.core.rows import Position, Row, Token, check_value, leads_each_row
from jevify.core.tasks import each
from jevify.rungs.channel import SEPARATOR, HttpRung
from jevify.rungs.protocol import (
    CHARACTERS_OF_CONTEXT,
    ExactRung,
    Pieces,
    Scored,
    TextRows,
    refuse_empty,
    tokenize_apart,
)
from jevify.wire import forms
from jevify.wire.replies import known_shape

_TOKENS_KEPT_FREE = 6  # of the context, by SGLang


class LateRows(HttpRung, ExactRung):
    """The tokens are sent as ids, so each row is verified by its id."""

    name = "prompt_logprobs"
    requests_a_row = 2
    reads_after_ids = True

    async def read(self, prompt: Prompt, spellings: Collection[str]) -> Row:
        return await self.top(prompt, max(self.proof.top_k, 2 * len(spellings)))

    async def text_rows(self, text: str, k: int) -> TextRows:
        tokens = await self._context(Prompt(text))
        positions = await self._rows(tokens[:1], [*tokens[1:], tokens[-1]], k)
        rows = [self.row_at(position, k, at) for at, position in enumerate(positions) if at]
        return TextRows([position.token for position in positions[:-1]], rows)

    async def top(self, prompt: Prompt, k: int) -> Row:
        return await self._row_after(await self._context(prompt), k)

    async def rows_after(
        self, prompt: Prompt, beginnings: Sequence[Pieces], spellings: Collection[str]
    ) -> list[Row]:
        context = await self._context(prompt)
        return [await self._row_after([*context, *one], self.proof.top_k) for one in beginnings]

    async def _row_after(self, context: Pieces, k: int) -> Row:
        # Any token serves, since its row does not depend on it.
        _, position = await self._rows(context, context[-1:], k)
        return self.row_at(position, k, len(context))

    async def score(self, prompt: Prompt, continuations: Sequence[str]) -> list[Scored]:
        refuse_empty(continuations)
        before = prompt.raw() if self.proof.mode == "raw" else SEPARATOR + prompt.reply
        tail = before[-CHARACTERS_OF_CONTEXT:]
        shared = await self.tokenize_text(tail)

        async def branch(text: str) -> Pieces:
            whole = await self.tokenize_text(tail + text)
            if whole[: len(shared)] != shared or not whole[len(shared) :]:
                raise BoundaryError(text)
            return _pieces(whole[len(shared) :])

        context, branches = await self._context(prompt), await each(branch, continuations)
        scored = await self.score_pieces(context, branches)
        return [one._replace(text=text) for one, text in zip(scored, continuations, strict=True)]

    async def split(self, context: str, text: str) -> tuple[Pieces, Pieces]:
        async def tokenize(whole: str) -> Pieces:
            return await self._context(Prompt(whole)) if whole else []

        return await tokenize_apart(tokenize, context, text)

    async def score_pieces(self, context: Pieces, branches: Sequence[Pieces]) -> list[Scored]:
        async def one(branch: Pieces) -> Scored:
            last, *positions = await self._rows(context, branch, 1)
            tokens = [position.token for position in positions]
            # The tokenizer route gives no text, so a text's first token is named only here.
            first = last.token.text if len(context) == 1 else ""
            return Scored("".join(t.text for t in tokens), tokens, leads_each_row(positions), first)

        # The first leaves the context in the cache.
        return [await one(branches[0]), *await each(one, branches[1:])]

    async def window(self) -> int:
        # A window has one token more than it scores, and a prompt must stay below the limit.
        return await self._input_limit() - 2

    async def _input_limit(self) -> int:
        """Only /server_info allows for a small cache. /tokenize gives the tokenizer's limit."""
        http = self.channel.http
        with suppress(RefusedError, VerificationError):
            body = await http.call_beside("/server_info")
            with known_shape(body):
                return int(body["max_req_input_len"])
        with known_shape(body := await http.call("models")):
            return int(body["data"][0]["max_model_len"]) - _TOKENS_KEPT_FREE

    async def _context(self, prompt: Prompt) -> Pieces:
        return _pieces(await self.tokenize(self.prompt_body(prompt)))

    async def _rows(self, context: Pieces, run: Pieces, k: int) -> list[Position]:
        """The context's last token, and each of `run` with its row."""
        ids = [token.id for token in (*context, *run)]
        # The first row that comes back has no value, so they begin one token early.
        reply = await self.ask_for_rows(forms.rows_from(ids, len(context) - 1, k))
        if reply.prompt_tokens != len(ids):
            raise CutPromptError(
                f"The server read {reply.prompt_tokens} of the prompt's {len(ids)} tokens"
            )
        if [position.token.id for position in reply.positions] != ids[len(context) - 1 :]:
            raise MissingRowsError(
                "The prompt rows that came back are not those of the tokens that were sent"
            )
        for position in reply.positions[1:]:
            check_value(position.token)
        return list(reply.positions)


def _pieces(tokens: Sequence[tuple[int, str]]) -> Pieces:
    return [Token(text, nan, id_) for id_, text in tokens]
