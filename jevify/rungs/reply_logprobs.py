"""The top k of the reply's first row."""

from collections.abc import Collection
from typing import Any

from jevify.core.errors import MissingRowsError
from jevify.core.prompt import Prompt
from jevify.core.rows import Row, top_row
from jevify.rungs.reply_rows import ReplyRowRung

_USUAL_K = 100


class ReplyLogprobs(ReplyRowRung):
    name = "reply_logprobs"

    async def read(self, prompt: Prompt, spellings: Collection[str]) -> Row:
        return await self.top(prompt, min(self.proof.top_k, max(_USUAL_K, 2 * len(spellings))))

    async def draw_behind(self, prompt: Prompt, *, likeliest: bool) -> tuple[str, Row] | None:
        if self.proof.thinks or self.proof.temperature is None:
            return None
        k = min(self.proof.top_k, _USUAL_K)
        sampling = {} if likeliest else {"temperature": 1.0}
        reply = await self.reply_to(prompt, self._asking_for(k) | sampling, tokens=2)
        if len(reply.positions) < 2 or len(reply.positions[1].rivals) < 2:
            return None
        begun, behind = reply.positions[0].token.text, top_row(reply.positions[1], k, None)
        # On MLX a row's own token need not be the one that was written.
        said = reply.text.removeprefix(prompt.reply).lstrip()
        return (begun, behind) if begun.strip() and said.startswith(begun.lstrip()) else None

    async def top(self, prompt: Prompt, k: int) -> Row:
        reply = await self.reply_to(prompt, self._asking_for(k))
        position = self.answer_position(reply)
        if len(position.rivals) < min(k, 2):
            raise MissingRowsError(
                f"The server listed no alternatives to {position.token.text!r}, as it may for a "
                "drafted token. That is not certainty. Switch speculative decoding off."
            )
        return top_row(position, k, None if self.proof.thinks else reply.prompt_tokens)

    def _asking_for(self, k: int) -> dict[str, Any]:
        return (
            {"logprobs": True, "top_logprobs": k} if self.proof.form == "chat" else {"logprobs": k}
        )
