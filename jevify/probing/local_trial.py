"""The trial of the embedded engine."""

from jevify.core.errors import RefusedError
from jevify.core.prompt import Prompt
from jevify.probing.trial import LABELS, OTHER_TEXT, Trial, require_different
from jevify.recipe.record import Proof
from jevify.rungs.local_logits import LocalLogits

_BRANCHES = (" the red one, I think", " blue or else green", " no")


async def try_local_logits(trial: Trial, proof: Proof) -> Proof:
    rung, prompt = trial.rung(LocalLogits, proof), trial.prompt(proof.mode)
    row = await rung.read(prompt, LABELS.spellings)
    row.refuse_thinking()
    require_different(row, await rung.read(prompt.but(content=OTHER_TEXT), LABELS.spellings))
    return proof.but(continues=True, shares_prefix=await can_share(trial, proof, prompt))


async def can_share(trial: Trial, proof: Proof, prompt: Prompt) -> bool:
    """Whether this model gives the same values from a kept prefix and batched branches."""
    plain, sharing = (trial.rung(LocalLogits, proof.but(shares_prefix=on)) for on in (False, True))
    expected = await plain.score(prompt, _BRANCHES[1:2])
    try:
        await sharing.score(prompt.but(content=prompt.text + " Be brief."), _BRANCHES)
        shared = await sharing.score(prompt, _BRANCHES)
    except RefusedError:
        return False
    pairs = zip(expected[0].tokens, shared[1].tokens, strict=True)
    tolerance = trial.source.engine.rounding
    return all(abs(one.logprob - other.logprob) <= tolerance for one, other in pairs)
