"""Fixed questions whose logprobs stand for the weights. Recipes hold them: never reword one."""

from collections.abc import Mapping, Sequence
from math import exp, log

from jevify.core.errors import DriftError, RefusedError, VerificationError
from jevify.core.prompt import Prompt
from jevify.core.rows import FRAGMENT, LOW_LABEL_MASS
from jevify.prompting.labels import Labels, custom_labels, letters, words
from jevify.reading.colours import check_colours, colour_prompt
from jevify.reading.reader import Reading, read_labels
from jevify.recipe.record import CANARY_FLOOR, Canaries, Mode, Record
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


_TOKENS_OF_A_CANARY = 4
# Such a model is sure of itself, so only the unlikely tokens show other weights.
_TOKEN_FLOOR = -20.0


def worded(text: str, mode: Mode) -> str:
    question, _, closing = text.rpartition("\n")
    return f"{closing}\nQuestion: {question}" if mode == "raw" else text


async def read_canaries(
    rungs: Sequence[Rung], prefill: str, system: str | None, tokens: Mapping[str, list[str]] = {}
) -> list[Reading]:
    """With `tokens`, each canary counts those in place of its labels."""
    readings = []
    for name, (text, labels) in QUESTIONS.items():
        if name in tokens:
            labels = custom_labels(tuple(tokens[name]), tuple((token,) for token in tokens[name]))
        prompt = Prompt(worded(text, rungs[0].proof.mode), system=system, prefill=prefill)
        readings.append(await read_labels(rungs, prompt, labels))
    return readings


def likeliest_tokens(readings: Sequence[Reading], otherwise: list[str]) -> dict[str, list[str]]:
    """What a model that does not answer the canaries says to them instead."""
    found = {}
    for name, reading in zip(QUESTIONS, readings, strict=True):
        texts = (token.text for token in reading.row.tokens[:_TOKENS_OF_A_CANARY])
        found[name] = [
            t for t in dict.fromkeys(texts) if t.strip() and FRAGMENT not in t
        ] or otherwise
    return found


def as_logprobs(readings: Sequence[Reading]) -> Canaries:
    floor = exp(_TOKEN_FLOOR if readings[0].tally.labels.are_custom else CANARY_FLOOR)
    return {
        name: [round(log(max(mass, floor)), 4) for mass in reading.tally.option_masses]
        for name, reading in zip(QUESTIONS, readings, strict=True)
    }


async def check_canaries(
    rungs: Sequence[Rung], record: Record, system: str | None, *, images: bool = False
) -> None:
    try:
        readings = await read_canaries(rungs, record.prefill, system, record.canary_tokens)
        if images and (seeing := [rung for rung in rungs if rung.proof.images]):
            await check_colours(
                seeing[0], colour_prompt(system, record.prefill), bool(record.canary_tokens)
            )
    except (RefusedError, VerificationError) as error:
        is_shut_out = isinstance(error, RefusedError) and error.status in (403, 429)
        if is_shut_out or isinstance(error, DriftError):
            raise
        raise DriftError(f"A read that was proven now fails ({error.cause})") from None
    if moved := record.moved_canary(as_logprobs(readings)):
        raise DriftError(f"Other weights or another template answer under this name: {moved}")


def enough_mass(probed: float) -> float:
    """The label mass that a new prompt needs, where the probe's prompt has `probed`."""
    return min(LOW_LABEL_MASS, 0.9 * probed)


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
        return error.cause
    return None
