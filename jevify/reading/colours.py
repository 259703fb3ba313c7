"""Solid images, which show whether the model sees what it is sent."""

from functools import cache

from jevify.core.errors import VerificationError
from jevify.core.images import Image, load_image
from jevify.core.prompt import Prompt
from jevify.prompting.labels import words
from jevify.reading.reader import read_labels
from jevify.rungs.protocol import Rung

# An open question: naming the colours in it sways small models towards the first.
_QUESTION = "What color is this image? Answer with one word."
_COLOURS = {"red": (230, 10, 10), "blue": (10, 10, 230)}
_LABELS = words((*_COLOURS, "green"))


async def check_colours(rung: Rung, prompt: Prompt, names_none: bool = False) -> None:
    """A model that `names_none`, such as a guard, must still tell the two apart."""
    if names_none:
        rows = [await rung.read(prompt.with_images(solid(c)), _LABELS.spellings) for c in _COLOURS]
        pairs = zip(rows[0].tokens[:5], rows[1].tokens[:5], strict=False)
        if not any(
            one.text != other.text or abs(one.logprob - other.logprob) > 0.05
            for one, other in pairs
        ):
            raise VerificationError(
                "Two images give the same row, so the server may be dropping them."
            )
        return
    for at, colour in enumerate(_COLOURS):
        reading = await read_labels([rung], prompt.with_images(solid(colour)), _LABELS)
        if not reading.has_an_answer or reading.estimate.probabilities[at] < 0.6:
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
