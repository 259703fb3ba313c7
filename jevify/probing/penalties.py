"""A repetition penalty lowers the tokens that end the prompt, and a question's labels are there.

Dots after the question put them out of its reach. They are left out only where the probe has shown
that there is no penalty.
"""

from contextlib import suppress
from math import log, sqrt

from jevify.core.errors import RefusedError, VerificationError
from jevify.core.prompt import Prompt
from jevify.core.rows import Row
from jevify.probing.prefill import NoLabelError
from jevify.probing.trial import Trial
from jevify.probing.workarounds import THINKING_SWITCHES, with_fields
from jevify.prompting.wording import RAW_PREFILL
from jevify.reading.canaries import QUESTIONS, worded
from jevify.reading.tally import Tally
from jevify.recipe.record import Penalty, Proof
from jevify.rungs.sampled import PENALTY_SETTINGS, Sampled

_FIELDS = ("repetition_penalty", "repeat_penalty")
_PADDING = 300  # tokens; penalties look back on 64, 128 or 256
_QUESTION = QUESTIONS["noul"][0]
_NAMED = "Yes Yes\nNo No\n"  # with and without a space, and as the question does not spell them
_FLOOD = 7 * f"{_NAMED}{_NAMED.lower()}"  # with the question, it fits in 128 tokens

_HOT = 2.0  # a temperature at which even a confident model often says something else
_USUAL_PENALTY = 1.5  # in nats: what a penalty of 1.1 takes from a logit of 16
_DRAWS_A_LOOK, _LOOKS = 64, 6
_CONCLUSIVE = 2.5  # in standard errors
_DRAWS_FOR_A_LABEL = 16


async def escape_any_penalty(trial: Trial, proof: Proof) -> Proof:
    proof = proof.but(penalty=await _find_penalty(trial, proof))
    if proof.penalty == "none":
        return proof
    await _require_labels(trial, proof)
    workaround = f"To keep it from the options, jevify adds {_PADDING} dots after each question."
    if proof.penalty == "found":
        trial.note(
            f"The server has a repetition penalty, which lowers recently used words. {workaround} "
            f"To save those tokens, switch the penalty off: {PENALTY_SETTINGS}."
        )
    else:
        trial.note(
            "A repetition penalty, which lowers recently used words, could not be ruled out. "
            + workaround
        )
    return proof.but(padding=_PADDING)


async def rule_out_a_penalty(trial: Trial, proof: Proof) -> Proof:
    """No dots can follow a model's own reasoning. The test is made with its thinking off."""
    for switch in THINKING_SWITCHES:
        plain = with_fields(proof.but(thinks=False), switch)
        try:
            await trial.rung(Sampled, plain).texts(trial.prompt(proof.mode), 1, 2, {})
        except (RefusedError, VerificationError):
            continue
        if await _find_penalty(trial, plain) != "none":
            raise VerificationError(
                "A repetition penalty may distort the answers that follow the model's reasoning."
            )
        return proof.but(penalty="none")
    return proof.but(penalty="unknown")


async def _find_penalty(trial: Trial, proof: Proof) -> Penalty:
    rung = trial.rung(Sampled, proof)
    if await _obeys_its_field(trial, rung):
        return "none"
    # One that counts each mention overturns any answer, however sure the model is.
    flooded = _after(trial, proof, _FLOOD)
    if not await _says_yes_or_no(rung, flooded):
        return "found" if await _says_yes_or_no(rung, flooded.padded(_PADDING)) else "unknown"
    with suppress(RefusedError):
        return await _compare_near_and_far(trial, rung, _HOT)
    return await _compare_near_and_far(trial, rung, 1.0)


async def _obeys_its_field(trial: Trial, rung: Sampled) -> bool:
    """If the field can switch a repetition penalty on, it has also switched it off."""
    heavy = {name: 2.0 for name in _FIELDS if name in rung.proof.samplers}
    prompt = _after(trial, rung.proof, _NAMED + _NAMED.lower())
    with suppress(RefusedError):
        if heavy:
            plain, again, penalised = [
                await rung.texts(prompt, 1, 8, {"temperature": 0.0} | more)
                for more in ({}, {}, heavy)
            ]
            return plain == again != penalised
    return False


async def _says_yes_or_no(rung: Sampled, prompt: Prompt) -> bool:
    (text,) = await rung.texts(prompt, 1, 1, {"temperature": 0.0})
    return text.lstrip().startswith(tuple(_FLOOD.split()))


async def _compare_near_and_far(trial: Trial, rung: Sampled, temperature: float) -> Penalty:
    """Words are named just before the question, or far before. Are they then drawn less often?"""
    dots = " ." * _PADDING + "\n"
    prompts = [_after(trial, rung.proof, text) for text in (dots + _NAMED, _NAMED + dots)]
    hits = [0, 0]
    for look in range(1, _LOOKS + 1):
        for at, prompt in enumerate(prompts):
            texts = await rung.texts(prompt, _DRAWS_A_LOOK, 1, {"temperature": temperature})
            hits[at] += sum(text.lstrip().startswith(tuple(_NAMED.split())) for text in texts)
        near, far = ((count + 0.5, look * _DRAWS_A_LOOK - count + 0.5) for count in hits)
        lost = log(far[0] / far[1]) - log(near[0] / near[1])
        margin = _CONCLUSIVE * sqrt(sum(1 / count for count in (*near, *far)))
        if lost > margin:
            return "found"
        if lost + margin < _USUAL_PENALTY / temperature:
            return "none"
        if min(far) < 1:
            break  # The draws do not vary, so more would show no more.
    return "unknown"


async def _require_labels(trial: Trial, proof: Proof) -> None:
    """The model must answer in spite of the dots."""
    if (said := await _instead_of_a_label(trial, proof.but(padding=_PADDING))) is None:
        return
    if plainly := await _instead_of_a_label(trial, proof):
        closed = "" if proof.continues else ", and the server does not continue a prefill"
        raise NoLabelError(
            f"The model does not answer with an option{closed}; it says {plainly.describe(3)}."
        )
    says = (
        "the dots that jevify adds to avoid it stop the model from answering (it says "
        f"{said.describe(3)})"
    )
    raise VerificationError(
        f"The server has a repetition penalty, and {says}; set {PENALTY_SETTINGS}."
        if proof.penalty == "found"
        else f"A repetition penalty cannot be ruled out, and {says}."
    )


async def _instead_of_a_label(trial: Trial, proof: Proof) -> Row | None:
    """What the model says, if it answers no test question with a label."""
    for text, labels in QUESTIONS.values():
        prompt = _asking(trial, proof, worded(text, proof.mode))
        row = await trial.rung(Sampled, proof).draw(prompt, labels.spellings, _DRAWS_FOR_A_LABEL)
        if Tally(labels, row).mass:
            return None
    return row


def _after(trial: Trial, proof: Proof, opening: str) -> Prompt:
    return _asking(trial, proof, f"{opening}\n{worded(_QUESTION, proof.mode)}")


def _asking(trial: Trial, proof: Proof, text: str) -> Prompt:
    return trial.prompt(proof.mode, text).but(prefill=RAW_PREFILL if proof.continues else "")
