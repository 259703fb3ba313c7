"""What the rungs that read the model's own reply have in common."""

from typing import Any

from jevify.core import reasoning
from jevify.core.errors import (
    EmptyReplyError,
    MissingRowsError,
    ThinkingError,
    VerificationError,
)
from jevify.core.prompt import Prompt
from jevify.core.rows import Position
from jevify.rungs.channel import HttpRung
from jevify.wire.replies import Reply

# The closing marker, a line break and the answer.
_TOKENS_AFTER_REASONING = 8
_MOST_TRIES = 5


def is_empty(prompt: Prompt, reply: Reply) -> bool:
    return not (reply.text.removeprefix(prompt.reply) or reply.has_reasoned or reply.positions)


class ReplyRowRung(HttpRung):
    """A rung that has the model reply, and reads where its answer begins."""

    def reads_after(self, prompt: Prompt, begun: str) -> bool:
        if begun != begun.rstrip():
            return False
        # A template may trim the reply's first space, or put one of its own before it.
        return self.proof.mode == "raw" or (
            self.proof.continues and bool(prompt.prefill or begun == begun.lstrip())
        )

    async def reply_to(self, prompt: Prompt, asked: dict[str, Any], tokens: int = 1) -> Reply:
        """A reply to the whole prompt that holds more than reasoning, or nothing at all."""
        if self.proof.thinks:
            tokens += self.channel.think_tokens + _TOKENS_AFTER_REASONING
        budget = {self.proof.budget_field: max(tokens, self.proof.budget)}
        reply = await self.send(prompt, "", asked | budget)
        await self.refuse_cut_prompt(prompt, "", reply.prompt_tokens)
        if self.proof.thinks:
            return reply
        for choice in reply.choices:
            said = choice.text.removeprefix(prompt.reply)
            if choice.has_reasoned or reasoning.OPENS.search(said):
                began = choice.reasoning or said
                raise ThinkingError(f"it began {began[:40]!r}" if began else "in hidden tokens")
        return reply

    async def begun_reply_to(self, prompt: Prompt, asked: dict[str, Any], tokens: int = 1) -> Reply:
        """A model that is sampled may end its turn at once, for which some servers give no row."""
        for _ in range(1 if self.proof.temperature == 0 else _MOST_TRIES):
            reply = await self.reply_to(prompt, asked, tokens)
            if not is_empty(prompt, reply):
                return reply
        raise EmptyReplyError(is_lost=reply.finish_reason not in ("stop", "eos"))

    def answer_position(self, reply: Reply) -> Position:
        positions = self._after_reasoning(reply) if self.proof.thinks else reply.positions
        if not positions:
            raise MissingRowsError(f"The reply ({self.quote(reply)}) came without logprobs")
        return positions[0]

    def answer_text(self, prompt: Prompt, reply: Reply) -> str:
        said = reply.text.removeprefix(prompt.reply)
        answer = reasoning.after(said)
        # A template may open the reasoning, so a reply with no marker can be all reasoning.
        has_ended = answer != said or reply.has_reasoned or reply.finish_reason in ("stop", "eos")
        if self.proof.thinks and (
            reasoning.is_left_open(said) or not (has_ended and answer.strip())
        ):
            raise ThinkingError(f"it was still reasoning after {self.channel.think_tokens} tokens")
        return answer

    def _after_reasoning(self, reply: Reply) -> tuple[Position, ...]:
        answer = self.answer_text(Prompt(""), reply).strip()
        positions = reply.positions
        said = "".join(position.token.text for position in positions)
        closings = list(reasoning.CLOSES.finditer(said))
        # Rows cover either all that was generated, or the answer alone.
        skipped = closings[-1].end() if closings else 0
        offset = 0
        for at, position in enumerate(positions):
            if offset >= skipped and position.token.text.strip():
                after = said[offset:].lstrip()
                if not (after.startswith(answer) or answer.startswith(after)):
                    raise VerificationError(
                        "The end of the reasoning cannot be found among the reply's rows, so the "
                        "answer row is unknown",
                        "Switch thinking off, or probe another rung.",
                    )
                return positions[at:]
            offset += len(position.token.text)
        return ()
