"""The trial of sampling: the draws must come from the model's own row, and not a sampler's."""

import re
from contextlib import suppress
from dataclasses import dataclass
from math import sqrt
from typing import Any

from jevify.core.errors import RefusedError, UnavailableError, VerificationError
from jevify.core.prompt import Prompt
from jevify.core.rows import Row
from jevify.probing.chat_template import on_a_short_question
from jevify.probing.reply_trials import find_continuation
from jevify.probing.trial import LABELS, OTHER_LABELS, OTHER_TEXT, TEXT, Trial
from jevify.prompting.wording import RAW_PREFILL
from jevify.reading.canaries import worded
from jevify.reading.tally import Tally
from jevify.recipe.record import Proof
from jevify.rungs.sampled import PENALTY_SETTINGS, Sampled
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
_PENALTIES = ("repetition_penalty", "repeat_penalty")
_CHOICES = (32, 8, 4, 2)
_DRAWS = 16

_TAIL_WORDS = 12  # more than min_p or top_p leave of a yes/no question's row
_MOST_CUT = 0.1  # by a top_p of 0.9, the lowest default that servers have

_PADDING = 300  # tokens; penalties look back on 64, 128 or 256
_DRAWS_A_PROMPT = 40
_LEAST_HITS = 20
_ALARMS = (1.8, 3.0)  # in standard errors, at the first look and the second
_CONCLUSIVE = 3.5


@dataclass
class _Share:
    """Of the draws that were labels, those of the label that the prompt had named."""

    named: float = 0.0
    labelled: float = 0.0

    def add(self, row: Row, named: int) -> None:
        masses = Tally(LABELS, row).option_masses
        self.named += masses[named] * row.samples
        self.labelled += sum(masses) * row.samples

    def z_above(self, other: "_Share") -> float:
        pooled = (self.named + other.named + 1) / (self.labelled + other.labelled + 2)
        error = sqrt(pooled * (1 - pooled) * (1 / self.labelled + 1 / other.labelled))
        return (self.named / self.labelled - other.named / other.labelled) / error


async def try_sampled(trial: Trial, proof: Proof) -> Proof:
    with on_a_short_question(trial, proof.mode):
        await trial.rung(Sampled, proof).draw(trial.prompt(proof.mode), LABELS.spellings, 1)
    if proof.temperature is None:
        raise VerificationError("Its temperature cannot be set, so the draws may be bent.")
    proof = await _switch_samplers_off(trial, proof)
    prompt = await _find_variety(trial, proof)
    proof = await _find_choices(trial, proof, prompt)
    proof = await find_continuation(trial, Sampled, proof)
    rung = trial.rung(Sampled, proof)
    if proof.thinks:
        trial.note("After reasoning, a sampler that ignores its field cannot be tested for.")
        return proof
    if not await _is_greedy_at(rung, prompt, temperature=0.0):
        raise VerificationError("It ignores the temperature, so the draws may be bent.")
    if not (await _is_greedy_at(rung, prompt, top_p=0.01) and await _has_a_tail(trial, rung)):
        trial.note(
            "The server may cut unlikely tokens off, and could not be told not to. Every interval "
            f"is widened for {_MOST_CUT:g} of the row."
        )
        proof = proof.but(cut=_MOST_CUT)
    return proof if await _obeys_a_penalty(trial, rung) else await _escape_a_penalty(trial, proof)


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
        raise VerificationError("Its replies never vary, so they estimate nothing.")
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


async def _obeys_a_penalty(trial: Trial, rung: Sampled) -> bool:
    """If the field can switch a repetition penalty on, it has also switched it off."""
    heavy = {name: 2.0 for name in _PENALTIES if name in rung.proof.samplers}
    prompt = _mentioning(trial, rung.proof, *LABELS.names)
    with suppress(RefusedError):
        if heavy:
            plain, again, penalised = [
                await rung.texts(prompt, 1, 8, {"temperature": 0.0} | more)
                for more in ({}, {}, heavy)
            ]
            return plain == again != penalised
    return False


async def _escape_a_penalty(trial: Trial, proof: Proof) -> Proof:
    """A penalty lowers a label that has just been named, and no longer once dots follow."""

    near, far = _Share(), _Share()
    # A false alarm costs every later request, so one is looked at a second time.
    for least_z in _ALARMS:
        for share, padding in ((near, 0), (far, _PADDING)):
            rung = trial.rung(Sampled, proof.but(padding=padding))
            for at, name in enumerate(LABELS.names[:2]):
                prompt = _mentioning(trial, proof, name)
                share.add(await rung.draw(prompt, LABELS.spellings, _DRAWS_A_PROMPT), at)
        if far.labelled < _LEAST_HITS:
            raise VerificationError(
                "It may have a repetition penalty that no field switches off, and the model does "
                f"not answer a prompt that would escape one; set {PENALTY_SETTINGS}."
            )
        if near.labelled < _LEAST_HITS or (z := far.z_above(near)) > _CONCLUSIVE:
            break
        if z <= least_z:
            return proof
    trial.note(
        f"A repetition penalty seems to bend the draws, so {_PADDING} dots follow each question "
        f"and keep its labels out of reach. To do without, switch it off: {PENALTY_SETTINGS}."
    )
    return proof.but(padding=_PADDING)


def _mentioning(trial: Trial, proof: Proof, *names: str) -> Prompt:
    """The test question, after the spellings of some labels."""
    lines = (f"{name}\n{name.title()} {name} {name.title()}" for name in names)
    text = "\n".join(lines) + "\n\n" + worded(TEXT, proof.mode)
    return trial.prompt(proof.mode, text).but(prefill=RAW_PREFILL if proof.continues else "")
