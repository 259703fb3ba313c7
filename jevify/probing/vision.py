"""Images are proven only if the answer follows the picture."""

from collections.abc import Iterable
from time import monotonic
from typing import Any

from jevify.core.errors import RefusedError, VerificationError
from jevify.core.images import MAX_IMAGES
from jevify.probing.ladder import patiently, reason_for
from jevify.probing.local_trial import can_share
from jevify.probing.trial import Trial
from jevify.reading.colours import check_colours, colour_prompt, solid
from jevify.reading.picture_trials import PictureTrials
from jevify.recipe.record import Proof, RungName
from jevify.wire.decisions import form_named

# A slower server is shown only two. More are proven when a prompt first has them.
_SECONDS_FOR_TWO_PICTURES = 5


async def prove_images(
    trial: Trial, name: RungName, proof: Proof, prefill: str
) -> tuple[Proof, str | None]:
    """The proof with what it can do with images, and the reason for what it cannot."""
    if not (form := form_named(proof.form)).carries_images:
        return proof, f"this way of asking ({form.description}) carries no images"
    prompt = colour_prompt(trial.source.recipe.prompt.system, prefill)

    async def one(proof: Proof) -> Proof:
        await check_colours(trial.source.rung(name, proof), prompt, bool(trial.custom_question))
        if proof.shares_prefix:
            shares = await can_share(trial, proof, prompt.with_images(solid("blue")))
            proof = proof.but(shares_prefix=shares)
        return proof.but(images=True)

    async def further(proof: Proof) -> Proof:
        trials = PictureTrials(trial.source.rung(name, proof), prompt)
        is_quick = monotonic() - started < _SECONDS_FOR_TWO_PICTURES
        in_place = None if name == "native" else await trials.keeps_places()
        if trial.source.recipe.endpoint.is_local:  # Its processor fails on a picture too many.
            read, beyond = await trials.capacity(2)
            read = read if beyond else MAX_IMAGES
        else:
            read, beyond = await trials.capacity(MAX_IMAGES if is_quick else 2)
        return proof.but(
            several_images=read > 1,
            images_in_place=in_place,
            images_read=read,
            images_beyond=beyond,
        )

    started = monotonic()
    try:
        proof = await patiently(trial, one, proof)
        proof = await patiently(trial, further, proof)
    except (RefusedError, VerificationError) as symptom:
        return proof, reason_for(symptom)
    return proof, proof.images_beyond


def findings(proofs: Iterable[Proof]) -> dict[str, Any]:
    """The record's summary of the rungs in use."""
    if not (seeing := [proof for proof in proofs if proof.images]):
        return {"images": False}
    tried = [one.images_in_place for one in seeing if one.images_in_place is not None]
    best = max(seeing, key=lambda proof: proof.images_proven)
    return {
        "images": True,
        "images_in_place": any(tried) if tried else None,
        "max_images": best.images_proven if best.images_beyond else None,
    }
