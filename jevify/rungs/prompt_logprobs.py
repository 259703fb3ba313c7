"""Prompt rows in vLLM's shape: on a raw prompt, on messages, or on the chat route."""

from jevify.core.errors import MissingRowsError
from jevify.core.prompt import Prompt
from jevify.rungs.prompt_rows import PromptRowRung, PromptRows, check_count
from jevify.wire.replies import prompt_position


class PromptLogprobs(PromptRowRung):
    """Prompt rows from the `prompt_logprobs` field."""

    name = "prompt_logprobs"

    async def rows_of(self, prompt: Prompt, answer: str, k: int) -> PromptRows:
        reply = await self.send(prompt, answer, {"prompt_logprobs": k})
        rows = reply.prompt_rows
        if len(rows) < 2:
            raise MissingRowsError("prompt_logprobs is accepted, but no rows come back")
        # Only the first token has no row of its own. Any other gap is a row that was lost.
        check_count(1 + sum(map(bool, rows[1:])), reply.prompt_tokens or len(rows))
        check_count(len(rows), reply.prompt_tokens)
        tokens = [prompt_position(row, with_rivals=False).token for row in rows]
        return PromptRows(tokens, lambda at: prompt_position(rows[at], with_rivals=True))
