"""Every rung in turn, each in the forms that it may take."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from functools import partial

from jevify.core.errors import (
    RefusedError,
    ServerError,
    ThinkingError,
    UnavailableError,
    VerificationError,
)
from jevify.probing import reply_trials
from jevify.probing.behaviour import COARSEST, with_measured_rounding
from jevify.probing.id_trials import try_forced, try_late_rows
from jevify.probing.local_trial import try_local_logits
from jevify.probing.native_trial import try_native
from jevify.probing.prompt_row_trials import try_prompt_rows
from jevify.probing.sampled_trial import try_sampled
from jevify.probing.trial import CONTINUE, Trial
from jevify.probing.workarounds import (
    SWITCH_NAMES,
    THINKING_SWITCHES,
    Attempt,
    Search,
    Symptom,
    with_fields,
)
from jevify.recipe.record import FormName, Mode, Proof, RungName
from jevify.rungs.echo import Echo
from jevify.rungs.prompt_logprobs import PromptLogprobs
from jevify.wire import failures
from jevify.wire.showing import keeping_the_latest

TRIALS: dict[RungName, Callable[[Trial, Proof], Awaitable[Proof]]] = {
    "local_logits": try_local_logits,
    "token_ids": reply_trials.try_token_ids,
    "reply_logprobs": reply_trials.try_reply_logprobs,
    "prompt_logprobs": partial(try_prompt_rows, PromptLogprobs),
    "echo": partial(try_prompt_rows, Echo),
    "forced": try_forced,
    "sampled": try_sampled,
    "native": try_native,
}
FORMS_TO_TRY: dict[RungName, dict[Mode, tuple[FormName, ...]]] = {
    "local_logits": {"chat": ("chat",), "raw": ("raw",)},
    "token_ids": {"chat": ("chat", "chat_ids"), "raw": ("raw", "raw_ids")},
    "reply_logprobs": {"chat": ("chat", "chat_legacy", "responses"), "raw": ("raw",)},
    "prompt_logprobs": {"chat": ("messages", "chat", "chat_ids"), "raw": ("raw_ids", "raw")},
    "echo": {"chat": ("chat", "chat_legacy", "raw"), "raw": ("raw",)},
    "forced": {"chat": ("chat_grammar",), "raw": ("raw_grammar",)},
    "sampled": {"chat": ("chat",), "raw": ("raw",)},
    "native": {"chat": ("systemone", "decisions", "decisions_by_id"), "raw": ()},
}
_LONG_SHOTS = ("chat_legacy", "responses")
_FIRST_GUESSES: dict[RungName, dict[str, float]] = {
    "reply_logprobs": {"top_k": 1000},
    "prompt_logprobs": {"top_k": 20},
    "echo": {"top_k": 20},
    "sampled": {"temperature": 1.0},
}


async def prove(trial: Trial, name: RungName, mode: Mode) -> Proof:
    failed: dict[str, str] = {}
    for guess in _guesses(trial, name, mode):
        notes = list(trial.notes)
        try:
            return (await _search(trial, name, guess)).but(failed_forms=failed)
        except (RefusedError, VerificationError) as symptom:
            failed[guess.form] = reason_for(symptom)
            trial.notes = notes
            trial.keep_evidence(name, symptom.evidence)
            if name not in ("forced", "native"):
                trial.symptoms.append(symptom)
            if isinstance(symptom, ThinkingError) and name == "reply_logprobs":
                break  # The model's habit is the same on every route.
    # These are long shots, whose refusal says nothing that the first form's does not.
    told = {form: reason for form, reason in failed.items() if form not in _LONG_SHOTS} or failed
    if len(set(told.values())) <= 1:
        return Proof(proven=False, reason=next(iter(told.values()), "not available in raw mode"))
    return Proof(proven=False, reason="; ".join(": ".join(entry) for entry in told.items()))


def _guesses(trial: Trial, name: RungName, mode: Mode) -> Iterator[Proof]:
    """For each form that is worth a try, the settings to begin with."""
    proven = {one.form: one for one in trial.proofs.values() if one.proven}
    for form in FORMS_TO_TRY[name][mode]:
        guess = Proof(proven=True, form=form).but(**_FIRST_GUESSES.get(name, {}))
        if name == "echo" and guess.mode == "chat":
            # The chat route's echo needs whatever its reply rows do.
            reply = trial.proofs.get("reply_logprobs")
            if reply and reply is proven.get(form) and not reply.thinks:
                yield reply.but(top_k=min(reply.top_k, guess.top_k), failed_forms={})
        elif name == "prompt_logprobs" and guess.scores_by_id:
            if form in proven:
                yield guess
        elif (name, form) == ("prompt_logprobs", "chat"):
            yield guess.but(prefill_fields=CONTINUE)
        elif form == "responses":
            yield guess.but(budget_field="max_output_tokens")
        else:
            yield guess


def reason_for(symptom: Symptom) -> str:
    return symptom.cause[:1].lower() + symptom.cause[1:]


async def _search(trial: Trial, name: RungName, guess: Proof) -> Proof:
    is_late = name == "prompt_logprobs" and guess.scores_by_id
    attempt = partial(patiently, trial, partial(try_late_rows if is_late else TRIALS[name], trial))
    if is_late or name in ("forced", "native"):
        # It takes its settings from its witness, or has none, so no workaround applies.
        return await attempt(guess)
    if name in ("local_logits", "sampled"):
        return await _mend(trial, name, attempt, guess)
    proof = await _mend(trial, name, attempt, guess.but(rounding=COARSEST))
    return await patiently(trial, partial(with_measured_rounding, trial, name), proof)


async def _mend(trial: Trial, name: RungName, attempt: Attempt, guess: Proof) -> Proof:
    search = Search(name, attempt, trial.source.recipe.prompt.think_tokens > 0)
    proof = await search.run(guess)
    if proof.budget == 1 or not search.met_an_empty_reply:
        return proof
    # The reply may have been empty only because it began with hidden reasoning.
    is_known = SWITCH_NAMES & proof.fields.keys() or proof.thinks or proof.mode == "raw"
    for switch in ({},) if is_known else THINKING_SWITCHES:
        with suppress(RefusedError, VerificationError):
            return await attempt(with_fields(proof, switch).but(budget=1))
    trial.note(
        "The server loses the last tokens of each reply, so a reply of one token comes back empty. "
        f"jevify asks for {proof.budget} tokens instead."
    )
    return proof


async def patiently(trial: Trial, attempt: Attempt, proof: Proof) -> Proof:
    """Some servers refuse with a 500. It counts as a refusal only between two healthy replies."""
    for last in (False, True):
        try:
            with keeping_the_latest():
                return await attempt(proof)
        except UnavailableError as error:
            if error.status != 500 or not await is_healthy(trial):
                raise
            if last:
                refusal = failures.refusal(500, error.words)
                refusal.evidence = error.evidence
                raise refusal from None
    raise AssertionError


async def is_healthy(trial: Trial) -> bool:
    assert trial.source.channel
    http = trial.source.channel.http
    plain = {"model": http.endpoint.model, "max_tokens": 1}
    for route, body in (
        ("chat/completions", {"messages": [{"role": "user", "content": "Hi"}]}),
        ("completions", {"prompt": "Hi"}),
    ):
        with suppress(ServerError):
            await http.call(route, plain | body)
            return True
    return False
