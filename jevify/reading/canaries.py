"""Fixed questions whose logprobs stand for the weights. Recipes hold them: never reword one."""

from collections.abc import Sequence
from math import exp, log

from jevify.core.errors import DriftError, RefusedError, VerificationError, first_sentence
from jevify.core.prompt import Prompt
from jevify.prompting.labels import Labels, letters, words
from jevify.reading.colours import check_colours, colour_prompt
from jevify.reading.reader import LOW_LABEL_MASS, Reading, read_labels
from jevify.recipe.record import CANARY_FLOOR, Canaries, Record
from jevify.rungs.protocol import Rung

# None has a clear answer, so that no model is certain and other weights show.
QUESTIONS: dict[str, tuple[str, Labels]] = {
    "words": (
        "Which colour suits a front door best?\nOptions: red, blue, green\nAnswer with one option.",
        words(("red", "blue", "green")),
    ),
    "letters": (
        "Which pet suits a small flat best?\nA. a cat\nB. a fish\nC. a bird\n"
        "Answer with the letter.",
        letters(3),
    ),
    "noul": ("Will it rain here tomorrow?\nAnswer yes or no.", words(("yes", "no"))),
}


async def read_canaries(rungs: Sequence[Rung], prefill: str, system: str | None) -> list[Reading]:
    readings = []
    for text, labels in QUESTIONS.values():
        if rungs[0].proof.mode == "raw":
            question, _, closing = text.rpartition("\n")
            text = f"{closing}\nQuestion: {question}"
        prompt = Prompt(text, system=system, prefill=prefill)
        readings.append(await read_labels(rungs, prompt, labels))
    return readings


def as_logprobs(readings: Sequence[Reading]) -> Canaries:
    floor = exp(CANARY_FLOOR)
    return {
        name: [round(log(max(mass, floor)), 4) for mass in reading.tally.option_masses]
        for name, reading in zip(QUESTIONS, readings, strict=True)
    }


async def check_canaries(
    rungs: Sequence[Rung], record: Record, system: str | None, *, images: bool = False
) -> None:
    try:
        readings = await read_canaries(rungs, record.prefill, system)
        for rung in [rung for rung in rungs if rung.proof.images][:1] if images else ():
            await check_colours(rung, colour_prompt(system, record.prefill))
    except (RefusedError, VerificationError) as error:
        is_shut_out = isinstance(error, RefusedError) and error.status in (403, 429)
        if is_shut_out or isinstance(error, DriftError):
            raise
        raise DriftError(f"A read that was proven now fails ({first_sentence(error)})") from None
    if moved := record.moved_canary(as_logprobs(readings)):
        raise DriftError(f"Other weights or another template are behind this name: {moved}")


def enough_mass(own: float) -> float:
    """The label mass that a new prompt needs, where the recipe's own prompt has `own`."""
    return min(LOW_LABEL_MASS, 0.9 * own)


async def fault_of(
    rungs: Sequence[Rung], record: Record, prefill: str, system: str | None
) -> str | None:
    """Why another prefill than the probe's cannot be trusted on every rung, if it cannot."""
    try:
        for rung in rungs:
            mass = min(one.tally.mass for one in await read_canaries([rung], prefill, system))
            if mass < enough_mass(record.label_mass):
                return f"on {rung.name}, the labels of a test question hold only {mass:.2g}"
            if rung.proof.images:
                await check_colours(rung, colour_prompt(system, prefill))
    except DriftError:
        raise
    except (RefusedError, VerificationError) as error:
        return first_sentence(error)
    return None
