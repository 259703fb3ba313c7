"""The top k of the reply's first row."""

from collections.abc import Collection
from itertools import pairwise

from jevify.core.errors import DraftedTokenError
from jevify.core.prompt import Prompt
from jevify.core.rows import Row
from jevify.rungs.reply_rows import ReplyRowRung
from jevify.wire.replies import Reply

_USUAL_K = 100
# Each spelling that is not listed adds the smallest listed value to the bound. Up to this many,
# the usual list nearly always settles a question, and a longer one only costs time.
_FEW_SPELLINGS = 24


class ReplyLogprobs(ReplyRowRung):
    """The top k of the reply's row."""

    name = "reply_logprobs"

    @property
    def most_listed(self) -> int:
        # After reasoning, a second request need not reach the same row.
        return 0 if self.proof.thinks else self.proof.top_k

    async def read(self, prompt: Prompt, spellings: Collection[str]) -> Row:
        return await self.top(prompt, self._k_for(spellings))

    async def read_along(
        self, prompt: Prompt, spellings: Collection[str], tokens: int
    ) -> list[Row]:
        # Only at temperature 0 does the reply follow the likeliest tokens.
        if tokens > 1 and self.proof.temperature == 0 and "".join(spellings).isascii():
            k = self._k_for(spellings)
            reply = await self.begun_reply_to(prompt, self.form.top_logprobs(k), tokens)
            said, begun = reply.text.removeprefix(prompt.reply), ""
            # A token that is part of a character gets no row, and then the first row is another's.
            if said.isascii():
                rows = [self._first_row(reply, k)]
                for written, after in pairwise(reply.positions):
                    begun += written.token.text
                    is_led = [token.text for token in rows[-1].tokens[:1]] == [written.token.text]
                    if not (is_led and said.startswith(begun) and len(after.rivals) > 1):
                        break
                    rows.append(self.row_at(after, k, None))
                return rows
        return [await self.read(prompt, spellings)]

    async def draw_after(self, prompt: Prompt, tokens: int, *, likeliest: bool) -> dict[str, Row]:
        if self.proof.thinks or self.proof.temperature is None:
            return {}
        k = min(self.proof.top_k, _USUAL_K)
        sampling = {} if likeliest else {"temperature": 1.0}
        reply = await self.reply_to(prompt, self.form.top_logprobs(k) | sampling, tokens)
        said = reply.text.removeprefix(prompt.reply).lstrip()
        rows, begun = {}, ""
        for written, after in pairwise(reply.positions):
            # On MLX a row's own token need not be the one that was written.
            row = self.row_at(written, k, None)
            best = row.tokens[:1] if likeliest else ()
            texts = (begun + token.text for token in (*best, written.token))
            if not (begun := next((t for t in texts if said.startswith(t.lstrip())), "")):
                break
            if len(after.rivals) > 1 and begun.strip():
                rows[begun] = self.row_at(after, k, None)
        return rows

    async def top(self, prompt: Prompt, k: int) -> Row:
        return self._first_row(await self.begun_reply_to(prompt, self.form.top_logprobs(k)), k)

    def _k_for(self, spellings: Collection[str]) -> int:
        widest = self.proof.top_k
        return min(widest, _USUAL_K) if len(spellings) <= _FEW_SPELLINGS else widest

    def _first_row(self, reply: Reply, k: int) -> Row:
        position = self.answer_position(reply)
        if len(position.rivals) < min(k, 2):
            raise DraftedTokenError(
                f"The server listed no alternatives to {position.token.text!r}, as happens with "
                "speculative decoding",
                "That does not mean that the model is certain. Switch speculative decoding off.",
            )
        return self.row_at(position, k, None if self.proof.thinks else reply.prompt_tokens)
