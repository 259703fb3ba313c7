"""The top k of the reply's first row."""

from collections.abc import Collection
from itertools import pairwise

from jevify.core.errors import DraftedTokenError
from jevify.core.prompt import Prompt
from jevify.core.rows import Row
from jevify.rungs.reply_rows import ReplyRowRung

_USUAL_K = 100


class ReplyLogprobs(ReplyRowRung):
    """The top k of the reply's row."""

    name = "reply_logprobs"

    async def read(self, prompt: Prompt, spellings: Collection[str]) -> Row:
        return await self.top(prompt, min(self.proof.top_k, max(_USUAL_K, 2 * len(spellings))))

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
            best = self.row_at(written, k, None).tokens[:likeliest]
            texts = (begun + token.text for token in (*best, written.token))
            if not (begun := next((t for t in texts if said.startswith(t.lstrip())), "")):
                break
            if len(after.rivals) > 1 and begun.strip():
                rows[begun] = self.row_at(after, k, None)
        return rows

    async def top(self, prompt: Prompt, k: int) -> Row:
        reply = await self.begun_reply_to(prompt, self.form.top_logprobs(k))
        position = self.answer_position(reply)
        if len(position.rivals) < min(k, 2):
            raise DraftedTokenError(
                f"The server listed no alternatives to {position.token.text!r}, as it may for a "
                "drafted token",
                "That is not certainty. Switch speculative decoding off.",
            )
        return self.row_at(position, k, None if self.proof.thinks else reply.prompt_tokens)
