"""The top k of the reply's first row."""

from collections.abc import Collection

from jevify.errors import MissingRowsError
from jevify.prompting.prompt import Prompt
from jevify.rows import Row, top_row
from jevify.rungs.reply_rows import ReplyRowRung

_USUAL_K = 100


class ReplyLogprobs(ReplyRowRung):
    name = "reply_logprobs"

    async def read(self, prompt: Prompt, spellings: Collection[str]) -> Row:
        return await self.top(prompt, min(self.proof.top_k, max(_USUAL_K, 2 * len(spellings))))

    async def top(self, prompt: Prompt, k: int) -> Row:
        chat = self.proof.form == "chat"
        asked = {"logprobs": True, "top_logprobs": k} if chat else {"logprobs": k}
        reply = await self.reply_to(prompt, asked)
        position = self.answer_position(reply)
        if len(position.rivals) < min(k, 2):
            raise MissingRowsError(
                f"The server listed no alternatives to {position.token.text!r}, as it may for a "
                "drafted token. That is not certainty. Switch speculative decoding off."
            )
        return top_row(position, k, None if self.proof.thinks else reply.prompt_tokens)
