"""Solid images, which show whether the model sees what it is sent."""

from functools import cache
from math import inf

from jevify.core.errors import VerificationError
from jevify.core.images import Image, load_image
from jevify.core.prompt import Prompt
from jevify.core.rows import Row
from jevify.prompting.labels import words
from jevify.reading.reader import Reading, read_labels
from jevify.rungs.protocol import Rung
from jevify.wire.ledger import counting

# An open question: naming the colours in it sways small models towards the first.
_QUESTION = "What color is this image? Answer with one word."
_COLOURS = {"red": (230, 10, 10), "blue": (10, 10, 230)}
LABELS = words((*_COLOURS, "green"))
_LEAST_SHARE = 0.6
_LEAST_CHANGE = 0.05  # in nats


async def check_colours(rung: Rung, prompt: Prompt, names_none: bool = False) -> None:
    """Of a model that `names_none`, such as a guard, only the server's handling is tested."""
    if not names_none:
        for colour in _COLOURS:
            require_colour(await read_colour(rung, prompt, colour), colour)
    elif rung.name == "sampled":
        await _require_a_longer_prompt(rung, prompt)
    else:
        await _require_different_rows(rung, prompt)


async def _require_a_longer_prompt(rung: Rung, prompt: Prompt) -> None:
    """For rows that differ by chance, and so cannot show that a picture was read."""
    lengths = []
    for one in (prompt, prompt.with_images(solid("red"))):
        with counting() as ledger:
            await rung.read(one, LABELS.spellings)
        lengths.append(ledger.prompt_tokens)
    if lengths[1] <= lengths[0]:
        raise VerificationError(
            "An image adds no tokens to the prompt, so the server may be dropping it."
        )


async def _require_different_rows(rung: Rung, prompt: Prompt) -> None:
    """To a server that drops pictures, the three prompts are one, and differ only by noise."""
    red, blue, red_again = [
        await rung.read(prompt.with_images(solid(colour)), LABELS.spellings)
        for colour in ("red", "blue", "red")
    ]
    change, noise = min(_gap(red, blue), _gap(red_again, blue)), _gap(red, red_again)
    if change <= _LEAST_CHANGE:
        raise VerificationError(
            "Two different images get the same logprobs, so the server may be dropping them."
        )
    if change <= _LEAST_CHANGE + 3 * noise:
        await _require_a_longer_prompt(rung, prompt)


def _gap(one: Row, other: Row) -> float:
    """Between their likeliest tokens, in nats. A sure model shows a change only below the first."""
    ours, theirs = ({t.text: t.logprob for t in reversed(row.tokens[:5])} for row in (one, other))
    return max((abs(ours[text] - theirs[text]) for text in ours.keys() & theirs), default=inf)


async def read_colour(rung: Rung, prompt: Prompt, colour: str) -> Reading:
    at = LABELS.names.index(colour)
    return await read_labels(
        [rung],
        prompt.with_images(solid(colour)),
        LABELS,
        is_enough=lambda tally: tally.option_masses[at] >= _LEAST_SHARE,
    )


def require_colour(reading: Reading, colour: str) -> None:
    at = LABELS.names.index(colour)
    if not reading.has_an_answer or reading.estimate.probabilities[at] < _LEAST_SHARE:
        raise VerificationError(
            f"The answer does not follow the picture (a {colour} image gives "
            f"{reading.row.describe(2)}), so the server may be dropping it."
        )


def colour_prompt(system: str | None, prefill: str) -> Prompt:
    return Prompt(_QUESTION, system=system, prefill=prefill)


@cache
def solid(colour: str) -> Image:
    import PIL.Image

    return load_image(PIL.Image.new("RGB", (256, 256), _COLOURS[colour]))
