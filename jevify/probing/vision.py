"""Images are proven only if the answer follows the picture."""

from functools import cache

from jevify.errors import RefusedError, VerificationError
from jevify.images import Image, load_image
from jevify.probing.behaviour import one_request
from jevify.probing.ladder import patiently, reason_for
from jevify.probing.local_trial import can_share
from jevify.probing.trial import Trial
from jevify.prompting.labels import words
from jevify.prompting.prompt import Prompt
from jevify.reading.reader import read_labels
from jevify.recipe.record import Proof, RungName
from jevify.rungs.protocol import Rung
from jevify.wire.ledger import counting

# An open question: naming the colours in it sways small models towards the first.
_QUESTION = "What color is this image? Answer with one word."
_COLOURS = {"red": (230, 10, 10), "blue": (10, 10, 230)}
_LABELS = words((*_COLOURS, "green"))


async def prove_images(
    trial: Trial, name: RungName, proof: Proof, prefill: str
) -> tuple[Proof, str | None]:
    """The proof with what it can do with images, and the reason for what it cannot."""
    if proof.form not in ("chat", "messages"):
        return proof, f"the {proof.form} form carries no images"
    prompt = colour_prompt(trial.source.recipe.prompt.system, prefill)

    async def one(proof: Proof) -> Proof:
        await check_colours(trial.source.rung(name, proof), prompt)
        if proof.shares_prefix:
            shares = await can_share(trial, proof, prompt.but(images=(_solid("blue"),)))
            proof = proof.but(shares_prefix=shares)
        return proof.but(images=True)

    async def several(proof: Proof) -> Proof:
        await _check_count(trial.source.rung(name, proof), prompt)
        return proof.but(several_images=True)

    try:
        proof = await patiently(trial, one, proof)
        return await patiently(trial, several, proof), None
    except (RefusedError, VerificationError) as symptom:
        return proof, reason_for(symptom)


async def check_colours(rung: Rung, prompt: Prompt) -> None:
    for at, colour in enumerate(_COLOURS):
        reading = await read_labels([rung], prompt.but(images=(_solid(colour),)), _LABELS)
        if not reading.has_an_answer or reading.estimate.probabilities[at] < 0.6:
            raise VerificationError(
                f"The answer does not follow the picture (a {colour} image gives "
                f"{reading.row.describe(2)}), so the server may be dropping it."
            )


def colour_prompt(system: str | None, prefill: str) -> Prompt:
    return Prompt(_QUESTION, system=system, prefill=prefill)


async def _check_count(rung: Rung, prompt: Prompt) -> None:
    """A second image must lengthen the prompt as the first did."""
    sizes = []
    for colours in ((), ("blue",), ("blue", "red")):
        with counting() as ledger:
            await one_request(rung, prompt.but(images=tuple(map(_solid, colours))))
        sizes.append(ledger.input_tokens)
    if sizes[2] - sizes[1] <= (sizes[1] - sizes[0]) / 2:
        raise VerificationError("A second image adds no tokens, so the server may be dropping it.")


@cache
def _solid(colour: str) -> Image:
    import PIL.Image

    return load_image(PIL.Image.new("RGB", (256, 256), _COLOURS[colour]))
