"""Solid images, which show whether the model sees what it is sent."""

from functools import cache

from jevify.core.errors import VerificationError
from jevify.core.images import Image, load_image
from jevify.core.prompt import Prompt
from jevify.prompting.labels import words
from jevify.reading.reader import Reading, read_labels
from jevify.rungs.protocol import Rung

# An open question: naming the colours in it sways small models towards the first.
_QUESTION = "What color is this image? Answer with one word."
_COLOURS = {"red": (230, 10, 10), "blue": (10, 10, 230)}
LABELS = words((*_COLOURS, "green"))
_LEAST_SHARE = 0.6


async def check_colours(rung: Rung, prompt: Prompt, names_none: bool = False) -> None:
    """A model that `names_none`, such as a guard, must still tell the two apart."""
    if names_none:
        rows = [await rung.read(prompt.with_images(solid(c)), LABELS.spellings) for c in _COLOURS]
        pairs = zip(rows[0].tokens[:5], rows[1].tokens[:5], strict=False)
        if not any(
            one.text != other.text or abs(one.logprob - other.logprob) > 0.05
            for one, other in pairs
        ):
            raise VerificationError(
                "Two different images get the same logprobs, so the server may be dropping them."
            )
        return
    for colour in _COLOURS:
        require_colour(await read_colour(rung, prompt, colour), colour)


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
