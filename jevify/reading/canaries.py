"""Fixed questions whose logprobs stand for the weights. Recipes hold them: never reword one."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from math import exp, log

from jevify.core.errors import DriftError, RefusedError, VerificationError
from jevify.core.prompt import Prompt
from jevify.core.rows import FRAGMENT, LOW_LABEL_MASS
from jevify.core.tasks import each
from jevify.prompting.labels import Labels, custom_labels, letters, words
from jevify.reading.colours import check_colours, colour_prompt, read_colour, require_colour
from jevify.reading.reader import Reading, read_labels
from jevify.reading.tally import Tally
from jevify.recipe.record import CANARY_FLOOR, PICTURES, Canaries, Mode, Record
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


class FailedReadError(DriftError):
    """A read that was proven now fails."""


def worded(text: str, mode: Mode) -> str:
    question, _, closing = text.rpartition("\n")
    return f"{closing}\nQuestion: {question}" if mode == "raw" else text


async def read_canaries(
    rungs: Sequence[Rung],
    prefill: str,
    system: str | None,
    tokens: Mapping[str, list[str]] = {},
    *,
    width: int = 1,
    record: Record | None = None,
) -> list[Reading]:
    """With `tokens`, each canary counts those in place of its labels.

    One request is enough for a canary whose first row agrees with the `record`.
    """

    async def read(name: str) -> Reading:
        text, labels = QUESTIONS[name]
        if name in tokens:
            labels = custom_labels(tuple(tokens[name]), tuple((token,) for token in tokens[name]))
        prompt = Prompt(worded(text, rungs[0].proof.mode), system=system, prefill=prefill)

        def is_as_recorded(tally: Tally) -> bool:
            if record is None or name not in record.canaries or not tally.mass:
                return False
            own = record.but(canaries={name: record.canaries[name]})
            return not own.moved_canary({name: _logprobs(tally)})

        return await read_labels(rungs, prompt, labels, is_enough=is_as_recorded)

    return await each(read, list(QUESTIONS), width)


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
    return {name: _logprobs(one.tally) for name, one in zip(QUESTIONS, readings, strict=True)}


def _logprobs(tally: Tally) -> list[float]:
    floor = exp(_TOKEN_FLOOR if tally.labels.are_custom else CANARY_FLOOR)
    return [round(log(max(mass, floor)), 4) for mass in tally.option_masses]


def token_counts(readings: Sequence[Reading]) -> dict[str, int]:
    return {name: one.ledger.prompt_tokens for name, one in zip(QUESTIONS, readings, strict=True)}


async def check_canaries(
    rungs: Sequence[Rung],
    record: Record,
    system: str | None,
    *,
    images: bool = False,
    width: int = 1,
    weights: bool = True,
) -> None:
    """Without `weights`, the canaries' logprobs are not compared, and only their lengths are."""
    counts: dict[str, int] = {}

    async def check_texts() -> None:
        readings = await read_canaries(
            rungs,
            record.prefill,
            system,
            record.canary_tokens,
            width=width,
            record=record,
        )
        counts.update(token_counts(readings))
        if weights and (moved := record.moved_canary(as_logprobs(readings))):
            raise DriftError(f"Other weights or another chat template are in use: {moved}")

    async def check_picture() -> None:
        if images and (seeing := [rung for rung in rungs if rung.proof.images]):
            prompt = colour_prompt(system, record.prefill)
            counts.update(await _check_picture(seeing[0], record, prompt))

    parts: list[Callable[[], Awaitable[None]]] = [check_texts, check_picture]
    try:
        await each(lambda part: part(), parts, width)
    except (RefusedError, VerificationError) as error:
        is_shut_out = isinstance(error, RefusedError) and error.status in (403, 429)
        if is_shut_out or isinstance(error, DriftError):
            raise
        raise FailedReadError(f"A test that the probe passed now fails ({error.cause})") from None
    if moved := record.moved_count(counts):
        raise DriftError(f"The template, the tokenizer or the reading of pictures changed: {moved}")


async def _check_picture(rung: Rung, record: Record, prompt: Prompt) -> dict[str, int]:
    """One picture is enough where its tokens are counted, which this gives. Else it shows two."""
    names_none = bool(record.canary_tokens)
    name = next((name for name in PICTURES if name in record.token_counts), None)
    if name:
        reading = await read_colour(rung, prompt, PICTURES[name])
        if not names_none:
            require_colour(reading, PICTURES[name])
        if reading.ledger.prompt_tokens:
            return {name: reading.ledger.prompt_tokens}
    await check_colours(rung, prompt, names_none)
    return {}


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
                return f"on {rung.name}, a test question has a label mass of only {mass:.2g}"
            if rung.proof.images:
                await check_colours(rung, colour_prompt(system, prefill))
    except DriftError:
        raise
    except (RefusedError, VerificationError) as error:
        return error.cause
    return None
