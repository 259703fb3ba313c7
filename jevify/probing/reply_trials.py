"""The trials of the rungs that read a reply. Each returns its proof, or raises the reason."""

from contextlib import suppress

from jevify.core.errors import RefusedError, VerificationError
from jevify.core.rows import Row
from jevify.probing.chat_template import on_a_short_question, read_alike, user_message_dropped
from jevify.probing.routing import require_the_named_model
from jevify.probing.trial import (
    CONTINUE,
    LABELS,
    OTHER_TEXT,
    Trial,
    gap,
    require_different,
)
from jevify.probing.workarounds import SWITCH_NAMES, THINKING_SWITCHES, with_fields
from jevify.reading.follow_up import LEAST_LABEL_MASS
from jevify.reading.tally import Tally
from jevify.recipe.record import Proof
from jevify.rungs.reply_logprobs import ReplyLogprobs
from jevify.rungs.reply_rows import ReplyRowRung
from jevify.rungs.sampled import Sampled
from jevify.rungs.token_ids import TokenIds
from jevify.wire.ledger import counting


async def try_reply_logprobs(trial: Trial, proof: Proof) -> Proof:
    with on_a_short_question(trial, proof.mode):
        row = await trial.rung(ReplyLogprobs, proof).top(trial.prompt(proof.mode), proof.top_k)
    row.refuse_thinking()
    row.refuse_nameless()
    if row.listed < proof.top_k and not row.lossy:
        proof = proof.but(top_k=row.listed)
    return await _finish(trial, ReplyLogprobs, proof, row)


async def try_token_ids(trial: Trial, proof: Proof) -> Proof:
    row = await trial.rung(TokenIds, proof).read(trial.prompt(proof.mode), LABELS.spellings)
    row.refuse_thinking()
    proof = await _finish(trial, TokenIds, proof, row)
    if proof.scores_by_id:
        await require_the_named_model(trial, trial.rung(TokenIds, proof))
    return proof


async def _finish(trial: Trial, kind: type[ReplyRowRung], proof: Proof, row: Row) -> Proof:
    prompt = trial.prompt(proof.mode)
    proof, row = await _look_for_unmarked_thinking(trial, kind, proof, row)
    if row.index is None and not proof.thinks:
        trial.note(
            "The server does not report how many tokens it read, so jevify cannot notice if it "
            "cuts a long prompt."
        )
    if proof.temperature == 0 and not proof.thinks:
        # Values taken after the sampler are left alone only by temperature 1 and top_p 1.
        neutral = proof.but(temperature=1.0)
        try:
            other = await trial.rung(kind, neutral).read(prompt, LABELS.spellings)
        except RefusedError:
            other = row
        if (gap(row, other) or 0) > 0.15 or len(row.tokens) < min(2, len(other.tokens)):
            proof, row = neutral, other
    if proof.temperature:
        trial.note(
            "This server's logprobs depend on the sampling settings, so jevify asks at temperature "
            "1 and top_p 1, which leave them unchanged."
        )
    row.refuse_nameless()
    if len(row.tokens) < 2:
        raise VerificationError(
            "One token has all the probability, so the server's sampling has removed the others."
        )
    other = await trial.rung(kind, proof).read(prompt.but(content=OTHER_TEXT), LABELS.spellings)
    if not (proof.mode == "chat" and read_alike(row, other)):
        require_different(row, other)
    elif not trial.custom_question:  # A prompt file may use other roles, and is proven by itself.
        raise user_message_dropped()
    return await find_continuation(trial, kind, proof, row.index)


async def _look_for_unmarked_thinking(
    trial: Trial, kind: type[ReplyRowRung], proof: Proof, row: Row
) -> tuple[Proof, Row]:
    """Where the template opens the reasoning, a reply shows no marker: only no label."""

    def has_labels(row: Row) -> bool:
        return Tally(LABELS, row).mass >= LEAST_LABEL_MASS

    if has_labels(row) or proof.mode == "raw" or proof.thinks or SWITCH_NAMES & proof.fields.keys():
        return proof, row
    candidates = [with_fields(proof, switch) for switch in THINKING_SWITCHES]
    if trial.source.recipe.prompt.think_tokens:
        candidates.insert(0, proof.but(thinks=True))
    for candidate in candidates:
        with suppress(RefusedError, VerificationError):
            other = await trial.rung(kind, candidate).read(trial.prompt("chat"), LABELS.spellings)
            if has_labels(other) or (other.index != row.index and not candidate.thinks):
                return candidate, other
    return proof, row


async def find_continuation(
    trial: Trial, kind: type[ReplyRowRung], proof: Proof, plain: int | None = None
) -> Proof:
    """A prefill is continued if one token of it makes the `plain` prompt one token longer."""
    if proof.mode == "raw" or proof.thinks:
        return proof.but(continues=proof.mode == "raw")
    plain = plain or await _prompt_tokens(trial, kind, proof, "")
    for flags in ({}, CONTINUE, {"continue_final_message": True}) if plain else ():
        flagged = proof.but(prefill_fields=flags, continues=True)
        if await _prompt_tokens(trial, kind, flagged, "A") == plain + 1:
            return flagged
    return proof


async def _prompt_tokens(trial: Trial, kind: type[ReplyRowRung], proof: Proof, prefill: str) -> int:
    rung, prompt = trial.rung(kind, proof), trial.prompt("chat").but(prefill=prefill)
    with counting() as ledger:
        try:
            if isinstance(rung, Sampled):
                await rung.send(prompt, "", {})
            else:
                await rung.read(prompt, LABELS.spellings)
        except (RefusedError, VerificationError):
            pass  # The count is all that matters, and a refusal leaves it at 0.
    return ledger.input_tokens
