"""Prompt rows from `echo`, which run on into the reply."""

from jevify.core.errors import MissingRowsError
from jevify.core.prompt import Prompt
from jevify.rungs.prompt_rows import PromptRowRung, PromptRows, check_count


class Echo(PromptRowRung):
    """Prompt rows from the arrays of a legacy `echo`."""

    name = "echo"

    async def rows_of(self, prompt: Prompt, answer: str, k: int) -> PromptRows:
        # To several servers, 0 means off.
        reply = await self.send(prompt, answer, {"echo": True} | self.form.top_logprobs(max(k, 1)))
        positions, generated = reply.positions, reply.completion_tokens
        if generated is None or len(positions) <= max(generated, 1):
            raise MissingRowsError(
                "echo is accepted, but the prompt's rows or their count do not come back"
            )
        if len(positions) != reply.prompt_tokens:
            positions = positions[: len(positions) - generated]
        check_count(len(positions), reply.prompt_tokens)
        return PromptRows([position.token for position in positions], positions.__getitem__)
