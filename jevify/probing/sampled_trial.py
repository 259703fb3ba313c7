"""The trial of sampling: the draws must come from the model's own row, and not a sampler's."""

import re
from contextlib import suppress
from typing import Any

from jevify.core.errors import RefusedError, UnavailableError, VerificationError
from jevify.core.prompt import Prompt
from jevify.probing.chat_template import on_a_short_question
from jevify.probing.penalties import escape_any_penalty, rule_out_a_penalty
from jevify.probing.reply_trials import find_continuation
from jevify.probing.trial import LABELS, OTHER_LABELS, OTHER_TEXT, TEXT, Trial
from jevify.recipe.record import Proof
from jevify.rungs.sampled import Sampled
from jevify.wire.ledger import counting

# Each sampler that some server has on by default, and the values that may switch it off.
_OFF: dict[str, tuple[float, ...]] = {
    "top_k": (0, -1),
    "min_p": (0.0,),
    "typical_p": (1.0,),
    "top_n_sigma": (-1.0,),
    "top_a": (0.0,),
    "xtc_probability": (0.0,),
    "dynatemp_range": (0.0,),
    "mirostat": (0,),
    "dry_multiplier": (0.0,),
    "repetition_penalty": (1.0,),
    "repeat_penalty": (1.0,),
    "presence_penalty": (0.0,),
    "frequency_penalty": (0.0,),
}
_CHOICES = (32, 8, 4, 2)
_DRAWS = 16

_TAIL_WORDS = 12  # more than min_p or top_p leave of a yes/no question's row
_MOST_CUT = 0.1  # by a top_p of 0.9, the lowest default that servers have


async def try_sampled(trial: Trial, proof: Proof) -> Proof:
    with on_a_short_question(trial, proof.mode):
        await trial.rung(Sampled, proof).draw(trial.prompt(proof.mode), LABELS.spellings, 1)
        await _require_a_token(trial.rung(Sampled, proof), trial.prompt(proof.mode))
    if proof.temperature is None:
        raise VerificationError("The temperature cannot be set, so estimates could be biased.")
    proof = await _switch_samplers_off(trial, proof)
    prompt = await _find_variety(trial, proof)
    proof = await _find_choices(trial, proof, prompt)
    proof = await find_continuation(trial, Sampled, proof)
    rung = trial.rung(Sampled, proof)
    if proof.thinks:
        trial.note(
            "This model reasons first, so the probe cannot test that the server obeys temperature "
            "and top_p. If it ignores them, the estimates are biased."
        )
        return await rule_out_a_penalty(trial, proof)
    if not await _is_greedy_at(rung, prompt, temperature=0.0):
        raise VerificationError("The server ignores the temperature, so estimates could be biased.")
    if not (await _is_greedy_at(rung, prompt, top_p=0.01) and await _has_a_tail(trial, rung)):
        trial.note(
            "The server may never sample unlikely tokens, and jevify could not switch that off. "
            f"Every interval is widened to allow for {_MOST_CUT:.0%} of missing probability."
        )
        proof = proof.but(cut=_MOST_CUT)
    return await escape_any_penalty(trial, proof)


async def _require_a_token(rung: Sampled, prompt: Prompt) -> None:
    """With a budget of one token, a lost batch is told from a model that ends at once."""
    if not rung.proof.thinks:
        await rung.begun_reply_to(prompt, {})


async def _switch_samplers_off(trial: Trial, proof: Proof) -> Proof:
    async def accepts(samplers: dict[str, float]) -> bool:
        with suppress(RefusedError):
            rung = trial.rung(Sampled, proof.but(samplers=samplers))
            await rung.send(trial.prompt(proof.mode), "", {})
            return True
        return False

    samplers = {name: values[0] for name, values in _OFF.items()}
    if not await accepts(samplers):
        samplers = {}
        for name, values in _OFF.items():
            for value in values:
                if name not in samplers and await accepts({name: value}):
                    samplers[name] = value
    return proof.but(samplers=samplers)


async def _find_variety(trial: Trial, proof: Proof) -> Prompt:
    """A prompt whose replies differ, and if possible often."""
    rung, found = trial.rung(Sampled, proof), {}
    for text, labels in ((TEXT, LABELS), (OTHER_TEXT, OTHER_LABELS), ("Pick a number.", LABELS)):
        row = await rung.draw(trial.prompt(proof.mode, text), labels.spellings, _DRAWS)
        found[text] = row.tokens[0].probability
        if found[text] <= 0.7:
            break
    if min(found.values()) == 1:
        raise VerificationError("The replies never vary, so no probability can be estimated.")
    return trial.prompt(proof.mode, min(found, key=found.__getitem__))


async def _find_choices(trial: Trial, proof: Proof, prompt: Prompt) -> Proof:
    """The most replies that one request gives, if they are drawn apart and share one prompt."""
    with counting() as single:
        await trial.rung(Sampled, proof).texts(prompt, 1, 1, {})
    for size in _CHOICES:
        rung = trial.rung(Sampled, proof.but(choices=size))
        with suppress(RefusedError, VerificationError, UnavailableError):
            for _ in range(max(1, _DRAWS // size)):
                with counting() as batch:
                    texts = await rung.texts(prompt, size, 4, {})
                if batch.input_tokens != single.input_tokens:
                    return proof
                if len(set(texts)) > 1:
                    return rung.proof
            return proof
    return proof


async def _is_greedy_at(rung: Sampled, prompt: Prompt, **sampling: Any) -> bool:
    """A server that refuses the value has read the field, too."""
    try:
        row = await rung.draw(prompt, LABELS.spellings, _DRAWS, **sampling)
    except RefusedError:
        return True
    # Batching can flip a near tie.
    return round(row.tokens[0].probability * _DRAWS) >= _DRAWS - 1


async def _has_a_tail(trial: Trial, rung: Sampled) -> bool:
    """At a high temperature, the unlikely tokens come up unless they are cut off."""
    prompt, words = trial.prompt(rung.proof.mode, OTHER_TEXT), set()
    with suppress(RefusedError, VerificationError, UnavailableError):
        for _ in range(8):
            texts = await rung.texts(prompt, 2 * _DRAWS, 1, {"temperature": 2.0})
            words |= {re.split(r"(?<=\w)\W", text.strip())[0] for text in texts}
            if len(words) >= _TAIL_WORDS:
                return True
    return False
