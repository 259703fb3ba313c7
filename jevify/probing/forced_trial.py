"""The trial of forcing: a forced token must have the logprob that an unforced row lists."""

from jevify.core.errors import VerificationError
from jevify.core.rows import Row, Token
from jevify.probing.trial import AGREEMENT, Trial
from jevify.recipe.record import Proof
from jevify.rungs.forced import Forced
from jevify.rungs.reply_logprobs import ReplyLogprobs

_LISTED = 20


async def try_forced(trial: Trial, proof: Proof) -> Proof:
    witness = trial.proofs.get("reply_logprobs")
    if not (witness and witness.proven and witness.mode == proof.mode) or witness.thinks:
        raise VerificationError("No reply row is proven to hold its values against.")
    # It must render the prompt as the reply rung does.
    proof = witness.but(form=proof.form, top_k=0, failed_forms={})
    rung, prompt = trial.rung(Forced, proof), trial.prompt(proof.mode)
    context, _ = await rung.encode(prompt, [])
    await rung.window()
    row = await trial.rung(ReplyLogprobs, witness).top(prompt, min(_LISTED, witness.top_k))
    if row.index != len(context):
        raise VerificationError(
            f"Its prompt has {len(context)} tokens, and the reply's {row.index}."
        )
    best, rare = _words(row)[0], _words(row)[-1]
    together = await rung.force(context, [rare, best], 1)
    (alone,) = await rung.force([*context, rare], [best], 1)
    for forced, seen in ((together[0].token, rare), (together[1].token, alone.token)):
        if not abs(forced.logprob - seen.logprob) <= AGREEMENT:
            raise VerificationError(
                f"Forcing bends the values: {seen.text!r} has {forced.logprob:.2f} when it is "
                f"forced, and else {seen.logprob:.2f}."
            )
    return proof


def _words(row: Row) -> list[Token]:
    """The row's tokens that can be forced. The last must be far from certain."""
    found = [t for t in row.tokens if t.id is not None and t.text.strip().isalnum()]
    if len(found) < 2 or found[-1].probability > 0.5:
        raise VerificationError("The reply row lists no token, by id, that would need forcing.")
    return found
