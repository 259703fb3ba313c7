"""The lengths of a check's prompts, which show a changed template or a dropped picture."""

from collections.abc import Sequence
from contextlib import suppress

from jevify.core.errors import RefusedError, VerificationError
from jevify.core.prompt import Prompt
from jevify.probing.behaviour import Repeats, one_request
from jevify.reading import canaries, colours
from jevify.reading.reader import Reading, read_labels
from jevify.recipe.record import PICTURES
from jevify.rungs.framing import DATES
from jevify.rungs.protocol import Rung
from jevify.rungs.token_ids import TokenIds
from jevify.wire.ledger import counting

# "Wednesday, 30 September" against "Friday, 1 May", with a small vocabulary.
_TOKENS_THAT_A_DATE_MOVES = 6


async def count_tokens(
    rungs: Sequence[Rung], readings: Sequence[Reading], repeats: Repeats
) -> dict[str, int]:
    """None where the count leaves out what a cache held, since a restart would change it."""
    counts, last = canaries.token_counts(readings), readings[-1]
    are_whole = all(one.ledger.prompt_tokens >= len(one.prompt.text.split()) for one in readings)
    if not (repeats.keeps_its_length and are_whole):
        return {}
    if seeing := [rung for rung in rungs if rung.proof.images]:
        prompt = colours.colour_prompt(last.prompt.system, last.prompt.prefill)
        with suppress(RefusedError, VerificationError):
            counts |= await _count_a_picture(seeing[0], prompt)
    return counts


def slack(rung: Rung, rendered: str | None) -> int:
    """A template that cannot be seen may state a date."""
    is_undated = rung.proof.mode == "raw" or (rendered and not DATES.search(rendered))
    return 0 if is_undated else _TOKENS_THAT_A_DATE_MOVES


async def label_ids(rung: Rung, readings: Sequence[Reading]) -> dict[str, int]:
    """What spares a check its requests to the tokenizer."""
    if not isinstance(rung, TokenIds):
        return {}
    labels = [colours.LABELS, *(reading.tally.labels for reading in readings)]
    spellings = dict.fromkeys(text for one in labels for text in one.spellings)
    found = (await rung.first_tokens(spellings)).items()
    if rung.form.sends_ids:
        return {text: id_ for text, (id_, _) in found}
    return {piece: id_ for text, (id_, piece) in found if text.startswith(piece)}


async def _count_a_picture(rung: Rung, prompt: Prompt) -> dict[str, int]:
    """In the colour that the model is least likely to guess."""
    blind = await read_labels([rung], prompt, colours.LABELS, is_enough=lambda _: True)
    guesses = dict(zip(colours.LABELS.names, blind.tally.option_masses, strict=True))
    name = min(PICTURES, key=lambda name: guesses[PICTURES[name]])
    count = await _count(rung, prompt.with_images(colours.solid(PICTURES[name])))
    # Not every server counts a picture's tokens.
    return {name: count} if count > blind.ledger.prompt_tokens > 0 else {}


async def _count(rung: Rung, prompt: Prompt) -> int:
    try:
        with counting() as ledger:
            await one_request(rung, prompt)
    except (RefusedError, VerificationError):
        return 0
    return ledger.prompt_tokens
