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
        raise VerificationError(
            "It can be tested only against reply_logprobs, in the same mode and without thinking."
        )
    # It must render the prompt as the reply rung does.
    proof = witness.but(form=proof.form, top_k=0, failed_forms={})
    rung, prompt = trial.rung(Forced, proof), trial.prompt(proof.mode)
    context, _ = await rung.encode(prompt, [])
    await rung.read(prompt, LABELS.spellings)
    row = await trial.rung(ReplyLogprobs, witness).top(prompt, min(_LISTED, witness.top_k))
    if row.index != len(context):
        raise VerificationError(
            f"Its prompt has {len(context)} tokens, but the same prompt has {row.index} on "
            "reply_logprobs."
        )
    best, rare = _words(row)[0], _words(row)[-1]
    together = await rung.force(context, [rare, best], 1)
    (alone,) = await rung.force([*context, rare], [best], 1)
    for forced, seen in ((together[0].token, rare), (together[1].token, alone.token)):
        if not abs(forced.logprob - seen.logprob) <= AGREEMENT:
            raise VerificationError(
                f"Forcing a token changes its logprob: {seen.text!r} has {forced.logprob:.2f} "
                f"when it is forced, and {seen.logprob:.2f} otherwise."
            )
    return proof


async def try_late_rows(trial: Trial, proof: Proof) -> Proof:
    witness = trial.proofs.get("token_ids")
    if not (witness and witness.proven and witness.form == proof.form and witness.continues):
        raise VerificationError("It can be tested only against token_ids on the same route.")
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
                    f"The logprob of {token.text!r} is {scored.logprob:.2f} in the prompt, but "
                    f"{token.logprob:.2f} in a reply."
                )
    await rung.read(prompt, LABELS.spellings)
    await rung.window()
    return proof


def _words(row: Row) -> list[Token]:
    """The row's tokens that can be forced. The last must be far from certain."""
    found = [t for t in row.tokens if t.id is not None and t.text.strip().isalnum()]
    if len(found) < 2 or found[-1].probability > 0.5:
        raise VerificationError("The reply lists no unlikely token with an id to test forcing on.")
    return found
