"""Images are proven only if the answer follows the picture."""

from jevify.core.errors import RefusedError, VerificationError
from jevify.core.prompt import Prompt
from jevify.probing.behaviour import one_request
from jevify.probing.ladder import patiently, reason_for
from jevify.probing.local_trial import can_share
from jevify.probing.trial import Trial
from jevify.reading.colours import check_colours, colour_prompt, solid
from jevify.recipe.record import Proof, RungName
from jevify.rungs.protocol import Rung
from jevify.wire.decisions import form_named
from jevify.wire.ledger import counting


async def prove_images(
    trial: Trial, name: RungName, proof: Proof, prefill: str
) -> tuple[Proof, str | None]:
    """The proof with what it can do with images, and the reason for what it cannot."""
    if not form_named(proof.form).carries_images:
        return proof, f"the {proof.form} form carries no images"
    prompt = colour_prompt(trial.source.recipe.prompt.system, prefill)

    async def one(proof: Proof) -> Proof:
        await check_colours(trial.source.rung(name, proof), prompt, bool(trial.custom_question))
        if proof.shares_prefix:
            shares = await can_share(trial, proof, prompt.with_images(solid("blue")))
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


async def _check_count(rung: Rung, prompt: Prompt) -> None:
    """A second image must lengthen the prompt as the first did."""
    sizes = []
    for colours in ((), ("blue",), ("blue", "red")):
        with counting() as ledger:
            await one_request(rung, prompt.with_images(*map(solid, colours)))
        sizes.append(ledger.input_tokens)
    if sizes[2] - sizes[1] <= (sizes[1] - sizes[0]) / 2:
        raise VerificationError("A second image adds no tokens, so the server may be dropping it.")
