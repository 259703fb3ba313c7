"""What the rungs that read the model's own reply have in common."""

from typing import Any

from jevify.errors import (
    EmptyReplyError,
    MissingRowsError,
    RefusedError,
    ThinkingError,
    VerificationError,
)
from jevify.prompting.prompt import Prompt
from jevify.rows import CLOSES_REASONING, OPENS_REASONING, Position
from jevify.rungs.channel import HttpRung
from jevify.wire.replies import Reply

# The closing marker, a line break and the answer.
_TOKENS_AFTER_REASONING = 8
_PADDING = "one two three four five six seven eight\n\n"


class ReplyRowRung(HttpRung):
    def reads_behind(self, prompt: Prompt, begun: str) -> bool:
        if begun != begun.rstrip():
            return False
        # A template may trim the reply's first space, or put one of its own before it.
        return self.proof.mode == "raw" or (
            self.proof.continues and bool(prompt.prefill or begun == begun.lstrip())
        )

    async def reply_to(self, prompt: Prompt, asked: dict[str, Any], tokens: int = 1) -> Reply:
        """A reply to the whole prompt that holds more than reasoning."""
        if self.proof.thinks:
            tokens += self.channel.think_tokens + _TOKENS_AFTER_REASONING
        budget = {self.proof.budget_field: max(tokens, self.proof.budget)}
        reply = await self.send(prompt, "", asked | budget)
        await self.refuse_cut_prompt(prompt, reply)
        said = reply.text.removeprefix(prompt.reply)
        if not self.proof.thinks and (reply.has_reasoned or OPENS_REASONING.search(said)):
            began = reply.reasoning or said
            raise ThinkingError(f"it began {began[:40]!r}" if began else "in hidden tokens")
        if not (said or reply.has_reasoned or reply.positions):
            raise EmptyReplyError(
                "The reply holds no token, as when a server drops the last batch of a reply. "
                "If this keeps happening, re-run the probe."
            )
        return reply

    def answer_position(self, reply: Reply) -> Position:
        positions = self._behind_reasoning(reply) if self.proof.thinks else reply.positions
        if not positions:
            raise MissingRowsError(
                f"The reply ({self.quote(reply)}) came without logprobs. "
                "If this keeps happening, re-run the probe."
            )
        return positions[0]

    def answer_text(self, prompt: Prompt, reply: Reply) -> str:
        parts = CLOSES_REASONING.split(reply.text.removeprefix(prompt.reply))
        unfinished = OPENS_REASONING.search(parts[-1]) or not parts[-1].strip()
        if self.proof.thinks and unfinished:
            raise ThinkingError(f"it was still reasoning after {self.channel.think_tokens} tokens")
        return parts[-1]

    async def refuse_cut_prompt(self, prompt: Prompt, reply: Reply) -> None:
        """Some servers cut a long prompt in silence. Then a longer one counts no more tokens."""
        count = reply.prompt_tokens
        if count is None:
            return
        is_round = count > 100 and ((count + 1) % 128 < 2 or count % 500 == 0)
        if not is_round and count >= max(len(prompt.text.split()), len(prompt.text) / 8):
            return
        try:
            longer = await self.send(prompt.but(text=_PADDING + prompt.text), "", {})
        except RefusedError:
            return
        if (longer.prompt_tokens or 0) <= count:
            raise VerificationError(
                f"The server cut the prompt to {count} tokens, so the model did not see all of it. "
                "Shorten the state, or start the server with a longer context."
            )

    def _behind_reasoning(self, reply: Reply) -> tuple[Position, ...]:
        answer = self.answer_text(Prompt(""), reply).strip()
        positions = reply.positions
        said = "".join(position.token.text for position in positions)
        closings = list(CLOSES_REASONING.finditer(said))
        # Rows cover either all that was generated, or the answer alone.
        skipped = closings[-1].end() if closings else 0
        offset = 0
        for at, position in enumerate(positions):
            if offset >= skipped and position.token.text.strip():
                behind = said[offset:].lstrip()
                if not (behind.startswith(answer) or answer.startswith(behind)):
                    raise VerificationError(
                        "The end of the reasoning cannot be found among the reply's rows, so the "
                        "answer row is unknown. Switch thinking off, or probe another rung."
                    )
                return positions[at:]
            offset += len(position.token.text)
        return ()
