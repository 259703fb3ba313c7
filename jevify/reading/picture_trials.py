"""Whether a server keeps a picture in its place, and how many it reads in one prompt.

Both prove the channel, and neither needs a model that answers well.
"""

import re
from functools import cache
from math import log
from typing import NamedTuple

from jevify.core.content import Part
from jevify.core.display import counted
from jevify.core.errors import RefusedError, TooLongError
from jevify.core.images import Image, load_image
from jevify.core.prompt import Prompt
from jevify.prompting.labels import letters
from jevify.reading.colours import solid
from jevify.reading.estimate import Estimate
from jevify.reading.reader import Reading, read_labels
from jevify.recipe.record import CANARY_FLOOR
from jevify.rungs.protocol import Rung
from jevify.rungs.sampled import Sampled
from jevify.wire.ledger import counting

MOVES_PICTURES = "most likely it moves each picture to the start or the end of its message"

_BEFORE_A, _BEFORE_B = "Which option is the blue picture?\nA. ", "\nB. "
_CLOSING = "\nAnswer with the letter."
_LABELS = letters(2)
# In nats. Half precision alone moves a logprob by up to the first, and never by the second.
_LEAST_CHANGE, _CLEAR_CHANGE = 0.3, 1.5
_LEAST_CHANGE_OF_A_SHARE = 0.4  # on `sampled`


class Capacity(NamedTuple):
    """How many pictures were shown to be read, and what happens to more, if that was seen."""

    proven: int
    beyond: str | None = None


class PictureTrials:
    """`prompt` gives the system message and the prefill."""

    def __init__(self, rung: Rung, prompt: Prompt) -> None:
        self._rung, self._prompt = rung, prompt
        self._tokens: dict[int, int] = {}  # by the count of pictures

    async def keeps_places(self) -> bool:
        """Two prompts differ only in a picture's place. To a server that moves it, they are one."""
        as_a = await self._read(_BEFORE_A, solid("blue"), _BEFORE_B)
        as_b = await self._read(_BEFORE_A, _BEFORE_B, solid("blue"))
        if self._rung.name == "sampled":
            return _shares_differ(as_a.estimate, as_b.estimate)
        if _change(as_a, as_b) <= _LEAST_CHANGE:
            return False
        # A quantised cache can make a prompt's second reading differ widely from its first.
        again = await self._read(_BEFORE_A, solid("blue"), _BEFORE_B)
        change, noise = min(_change(as_a, as_b), _change(again, as_b)), _change(as_a, again)
        return change > min(_CLEAR_CHANGE, _LEAST_CHANGE + 3 * noise)

    async def capacity(self, wanted: int) -> Capacity:
        """By the prompt's length. A server that reads all that are `wanted` is sent them once."""
        proven, fails, count, beyond = 1, wanted + 1, wanted, None
        while proven + 1 < fails:
            try:
                read = await self._count_read(count)
                problem = f"given {count} pictures, it silently drops {count - read}"
                if not self._tokens[count]:
                    return Capacity(1, "it counts no tokens, so a dropped picture would not show")
            except TooLongError:
                read, problem = count // 2, None
            except RefusedError as error:
                named = (int(digits) for digits in re.findall(r"\d{1,3}", error.words))
                read = next((n for n in named if proven <= n < count), (proven + count) // 2)
                problem = f"it refuses {counted(count, 'picture')} ({error.words or error.cause})"
            if read < count:
                fails, beyond, count = count, problem, max(read, proven + 1)
            elif fails <= wanted and beyond is None:
                return Capacity(count)  # The context ends first, which every request reports.
            else:
                proven, count = count, count + 1
        return Capacity(proven, beyond)

    async def _read(self, *parts: Part) -> Reading:
        reading = await read_labels(
            [self._rung], self._asking(*parts), _LABELS, is_enough=lambda tally: tally.mass > 0
        )
        self._tokens.setdefault(1, reading.ledger.prompt_tokens)
        return reading

    async def _count_read(self, count: int) -> int:
        for known in (0, 1, count):
            if known not in self._tokens:
                self._tokens[known] = await self._length(known)
        each, together = (self._tokens[one] - self._tokens[0] for one in (1, count))
        return min(count, max(1, round(together / each))) if each > 0 else 1

    async def _length(self, count: int) -> int:
        prompt = self._asking(_BEFORE_A, *map(_shade, range(count)), _BEFORE_B)
        with counting() as ledger:
            if isinstance(self._rung, Sampled):
                await self._rung.draw(prompt, _LABELS.spellings, 1)
            else:
                await self._rung.read(prompt, _LABELS.spellings)
        return ledger.prompt_tokens

    def _asking(self, *parts: Part) -> Prompt:
        # Texts that meet stay apart, so that every prompt here has the same text parts.
        return self._prompt.but(content=(*parts, _CLOSING))


def _shares_differ(one: Estimate, other: Estimate) -> bool:
    """Where few replies are labels, shares differ widely by chance. Their intervals show that."""
    are_apart = one.low[0] > other.high[0] or other.low[0] > one.high[0]
    change = abs(one.probabilities[0] - other.probabilities[0])
    return are_apart and change > _LEAST_CHANGE_OF_A_SHARE


def _change(one: Reading, other: Reading) -> float:
    first, second = _logprobs(one), _logprobs(other)
    return max((abs(first[name] - second[name]) for name in first.keys() & second), default=0)


def _logprobs(reading: Reading) -> dict[str, float]:
    masses = zip(_LABELS.names, reading.tally.option_masses, strict=True)
    values = {token.text: token.logprob for token in reading.row.tokens}
    values |= {f"label {name}": log(mass) for name, mass in masses if mass}
    return {name: max(value, CANARY_FLOOR) for name, value in values.items()}


@cache
def _shade(number: int) -> Image:
    """Each differs from the others, in case a server merges equal pictures."""
    import PIL.Image

    return load_image(PIL.Image.new("RGB", solid("blue").size, (10, 10, 229 - number)))
