"""An estimate of the row from many short replies, for servers with no logprobs."""

import re
from collections import Counter
from collections.abc import Collection
from math import log

from jevify.core.prompt import Prompt
from jevify.core.rows import Row, Token
from jevify.core.tasks import each
from jevify.rungs.reply_rows import ReplyRowRung


class Sampled(ReplyRowRung):
    name = "sampled"
    tolerance = 1.0

    async def read(self, prompt: Prompt, spellings: Collection[str]) -> Row:
        return await self.draw(prompt, spellings, self.channel.samples)

    async def draw(self, prompt: Prompt, spellings: Collection[str], samples: int) -> Row:
        # No token is shorter than a byte, and one more shows where the label ends.
        tokens = 1 + max((len(text.encode()) for text in spellings), default=8)

        async def one(_: int) -> str:
            said = self.answer_text(prompt, await self.reply_to(prompt, {}, tokens))
            if prompt.is_verbatim:
                return next(filter(said.startswith, spellings), said[:20] + "…")
            return _label_in(said, spellings) or said.strip()[:20] + "…"

        width = self.channel.http.endpoint.concurrency
        counts = Counter(await each(one, range(samples), width)).most_common()
        drawn = tuple(Token(text, log(count / samples)) for text, count in counts)
        return Row(drawn, 0.0, samples=samples)


def _label_in(said: str, spellings: Collection[str]) -> str | None:
    """The label that a reply begins with. "A dog" is a sentence, and not the letter A."""
    said = said.lstrip(" \n*\"'(")
    for text in spellings:
        ending = r"\W*$|[^\w ']" if len(text) == 1 else r"(?![\w'])"
        if said.startswith(text) and re.match(ending, said[len(text) :]):
            return text
    return None
