"""The trials of the rungs that score tokens by id. A reply's row is their witness."""

from jevify.core.errors import VerificationError
from jevify.core.rows import Row, Token
from jevify.probing.trial import AGREEMENT, LABELS, Trial
from jevify.recipe.record import Proof
from jevify.rungs.forced import Forced
from jevify.rungs.late_rows import LateRows
from jevify.rungs.reply_logprobs import ReplyLogprobs
from jevify.rungs.token_ids import TokenIds

_LISTED = 20


async def try_forced(trial: Trial, proof: Proof) -> Proof:
    witness = trial.proofs.get("reply_logprobs")
    if not (witness and witness.proven and witness.mode == proof.mode) or witness.thinks:
        raise VerificationError("No reply row is proven to hold its values against.")
    # It must render the prompt as the reply rung does.
    proof = witness.but(form=proof.form, top_k=0, failed_forms={})
    rung, prompt = trial.rung(Forced, proof), trial.prompt(proof.mode)
    context, _ = await rung.encode(prompt, [])
    await rung.read(prompt, LABELS.spellings)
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


async def try_late_rows(trial: Trial, proof: Proof) -> Proof:
    witness = trial.proofs.get("token_ids")
    if not (witness and witness.proven and witness.form == proof.form and witness.continues):
        raise VerificationError("token_ids is not proven on this route, to hold its rows against.")
    proof = witness.but(top_k=_LISTED, failed_forms={})
    rung, prompt = trial.rung(LateRows, proof), trial.prompt(proof.mode)
    seen = await trial.rung(TokenIds, witness).read(prompt, LABELS.spellings)
    named = [token for token in seen.tokens if token.text in LABELS.spellings][:2]
    # Twice, since a server may leave out the rows that its cache holds.
    for _ in range(2):
        for token, scored in zip(
            named, await rung.score(prompt, [t.text for t in named]), strict=True
        ):
            if not abs(scored.logprob - token.logprob) <= AGREEMENT:
                raise VerificationError(
                    f"{token.text!r} has {scored.logprob:.2f} in a prompt row, and "
                    f"{token.logprob:.2f} in the reply's."
                )
    await rung.read(prompt, LABELS.spellings)
    await rung.window()
    return proof


def _words(row: Row) -> list[Token]:
    """The row's tokens that can be forced. The last must be far from certain."""
    found = [t for t in row.tokens if t.id is not None and t.text.strip().isalnum()]
    if len(found) < 2 or found[-1].probability > 0.5:
        raise VerificationError("The reply row lists no token, by id, that would need forcing.")
    return found
