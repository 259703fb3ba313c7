"""Every rung in turn, each in the forms that it may take."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

from jevify.core.errors import (
    RefusedError,
    ServerError,
    UnavailableError,
    VerificationError,
    first_sentence,
)
from jevify.probing import reply_trials
from jevify.probing.forced_trial import try_forced
from jevify.probing.local_trial import try_local_logits
from jevify.probing.prompt_row_trials import try_prompt_rows
from jevify.probing.remedies import SWITCH_NAMES, THINKING_SWITCHES, Search, Symptom, with_fields
from jevify.probing.trial import CONTINUE, Trial
from jevify.recipe.record import FormName, Mode, Proof, RungName
from jevify.rungs.echo import Echo
from jevify.rungs.prompt_logprobs import PromptLogprobs

TRIALS: dict[RungName, Callable[[Trial, Proof], Awaitable[Proof]]] = {
    "local_logits": try_local_logits,
    "token_ids": reply_trials.try_token_ids,
    "reply_logprobs": reply_trials.try_reply_logprobs,
    "prompt_logprobs": partial(try_prompt_rows, PromptLogprobs),
    "echo": partial(try_prompt_rows, Echo),
    "forced": try_forced,
    "sampled": reply_trials.try_sampled,
}
FORMS_TO_TRY: dict[RungName, dict[Mode, tuple[FormName, ...]]] = {
    "local_logits": {"chat": ("chat",), "raw": ("raw",)},
    "token_ids": {"chat": ("chat", "chat_ids"), "raw": ("raw", "raw_ids")},
    "reply_logprobs": {"chat": ("chat",), "raw": ("raw",)},
    "prompt_logprobs": {"chat": ("messages", "chat"), "raw": ("raw",)},
    "echo": {"chat": ("raw",), "raw": ("raw",)},
    "forced": {"chat": ("chat_grammar",), "raw": ("raw_grammar",)},
    "sampled": {"chat": ("chat",), "raw": ("raw",)},
}
_FIRST_GUESSES: dict[RungName, dict[str, float]] = {
    "reply_logprobs": {"top_k": 1000},
    "prompt_logprobs": {"top_k": 20},
    "echo": {"top_k": 20},
    "sampled": {"temperature": 1.0},
}


async def prove(trial: Trial, name: RungName, mode: Mode) -> Proof:
    failed: dict[str, str] = {}
    for form in FORMS_TO_TRY[name][mode]:
        guess = Proof(proven=True, form=form).but(**_FIRST_GUESSES.get(name, {}))
        if (name, form) == ("prompt_logprobs", "chat"):
            guess = guess.but(prefill_fields=CONTINUE)
        notes = list(trial.notes)
        try:
            return (await _search(trial, name, guess)).but(failed_forms=failed)
        except (RefusedError, VerificationError) as symptom:
            failed[form] = reason_for(symptom)
            trial.notes = notes
            trial.symptoms += [symptom] * (name != "forced")
    if len(set(failed.values())) == 1:
        return Proof(proven=False, reason=failed[form])
    return Proof(proven=False, reason="; ".join(": ".join(entry) for entry in failed.items()))


def reason_for(symptom: Symptom) -> str:
    reason = first_sentence(symptom)
    return reason[:1].lower() + reason[1:]


async def _search(trial: Trial, name: RungName, guess: Proof) -> Proof:
    attempt = partial(patiently, trial, partial(TRIALS[name], trial))
    if name == "forced":
        # It takes its settings from the reply rung, so no remedy applies.
        return await attempt(guess)
    may_think = trial.source.recipe.prompt.think_tokens > 0
    proof = await Search(name, attempt, may_think).run(guess)
    if proof.budget == 1:
        return proof
    # The reply may have been empty only because it began with hidden reasoning.
    is_known = SWITCH_NAMES & proof.fields.keys() or proof.thinks or proof.mode == "raw"
    for switch in ({},) if is_known else THINKING_SWITCHES:
        with suppress(RefusedError, VerificationError):
            return await attempt(with_fields(proof, switch).but(budget=1))
    trial.note(
        "The server loses the last batch of a reply, so a one-token reply is empty. "
        f"Reads ask for {proof.budget} tokens to get round it."
    )
    return proof


async def patiently(
    trial: Trial, attempt: Callable[[Proof], Awaitable[Proof]], proof: Proof
) -> Proof:
    """Some servers refuse with a 500. It counts as a refusal only between two healthy replies."""
    for last in (False, True):
        try:
            return await attempt(proof)
        except UnavailableError as error:
            if error.status != 500 or not await _is_healthy(trial):
                raise
            if last:
                raise RefusedError(error.cause, 500) from None
    raise AssertionError


async def _is_healthy(trial: Trial) -> bool:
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
