"""An estimate of the row from many short replies, for servers with no logprobs."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from math import log

from jevify.core.errors import EmptyReplyError, InputError
from jevify.core.prompt import Prompt
from jevify.core.rows import Row, Token
from jevify.core.tasks import each
from jevify.rungs.reply_rows import ReplyRowRung, is_empty

PENALTY_SETTINGS = "REP_PEN=1 in colibri, repeat_penalty 1 in Ollama"

# A model may end its turn at once. When so many all do, they estimate nothing.
_TOO_MANY_EMPTY = 8
_FEW_REQUESTS = 4


class Sampled(ReplyRowRung):
    """A row estimated by counting many short replies."""

    name = "sampled"
    tolerance = 1.0

    async def read(self, prompt: Prompt, spellings: Collection[str]) -> Row:
        return await self.draw(prompt, spellings, self.channel.samples)

    async def draw(
        self, prompt: Prompt, spellings: Collection[str], samples: int, **sampling: float
    ) -> Row:
        def label(said: str) -> str:
            if prompt.is_verbatim:
                return next(filter(said.startswith, spellings), said[:20] + "…")
            return _label_in(said, spellings) or said.strip()[:20] + "…"

        # No token is shorter than a byte, and one more shows where the label ends.
        tokens = 1 + max((len(text.encode()) for text in spellings), default=8)
        counts = Counter(map(label, await self.texts(prompt, samples, tokens, sampling)))
        drawn = tuple(Token(text, log(count / samples)) for text, count in counts.most_common())
        return Row(drawn, 0.0, samples=samples, cut=self.proof.cut)

    async def texts(
        self, prompt: Prompt, count: int, tokens: int, sampling: Mapping[str, float]
    ) -> list[str]:
        if prompt.is_verbatim and self.proof.padding:
            raise InputError(
                "The probe found a repetition penalty, or could not rule one out. A penalty would "
                "distort the answers to a prompt file, whose text jevify cannot adjust. If the "
                f"server has one, switch it off ({PENALTY_SETTINGS}) and probe again."
            )
        prompt, most = prompt.padded(self.proof.padding), self.proof.choices

        async def some(size: int) -> list[str]:
            asked = {**sampling, "n": size} if size > 1 else dict(sampling)
            choices = (await self.reply_to(prompt, asked, tokens)).choices
            return ["" if is_empty(prompt, c) else self.answer_text(prompt, c) for c in choices]

        sizes = [min(most, count - done) for done in range(0, count, most)]
        # A server that counts each choice as a request gets no more at once than without `n`.
        width = max(1, self.channel.http.endpoint.concurrency // most)
        # Of many requests, one goes ahead: a prompt that fails then fails once.
        ahead = sizes[:1] if len(sizes) > _FEW_REQUESTS else []
        parts = [*await each(some, ahead), *await each(some, sizes[len(ahead) :], width)]
        texts = [text for part in parts for text in part]
        if count >= _TOO_MANY_EMPTY and not any(texts):
            raise EmptyReplyError(is_lost=False)
        return texts


def _label_in(said: str, spellings: Collection[str]) -> str | None:
    """The label that a reply begins with. "A dog" is a sentence, and not the letter A."""
    said = said.lstrip(" \n*\"'(")
    for text in spellings:
        ending = r"\W*$|[^\w ']" if len(text) == 1 else r"(?![\w'])"
        if said.startswith(text) and re.match(ending, said[len(text) :]):
            return text
    return None
