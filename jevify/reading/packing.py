"""Many questions in one conversation, so that the server reads the state and images once."""

from collections.abc import Sequence

from jevify.core.errors import InputError
from jevify.core.flags import flag
from jevify.core.places import places_in
from jevify.core.questions import Question, State
from jevify.core.rows import BOUND_THAT_MATTERS
from jevify.prompting import wording
from jevify.prompting.labels import choose_labels
from jevify.prompting.wording import Style
from jevify.reading.reader import Reading
from jevify.reading.tally import Tally
from jevify.rungs.prompt_rows import PromptRowRung
from jevify.rungs.protocol import Rung
from jevify.wire.ledger import counting

QUESTIONS_A_PACK = 32
# After some turns a small model starts to repeat the placeholder. Those questions are packed anew.
_LEAST_MASS = 0.5


def packing_rung(rungs: Sequence[Rung]) -> PromptRowRung:
    for rung in rungs:
        if isinstance(rung, PromptRowRung) and rung.proof.mode == "chat" and rung.proof.top_k:
            return rung
    raise InputError(
        f"{flag('pack')} needs prompt_logprobs on chat messages, and this recipe has not proven "
        "that. Ask without it."
    )


async def read_packed(
    rungs: Sequence[Rung], state: State, questions: Sequence[Question], style: Style
) -> list[Reading | None]:
    """A reading for each question, or None for one that is better asked on its own."""
    rung = packing_rung(rungs)
    readings: list[Reading | None] = [None] * len(questions)
    # Only the first turn of a pack holds pictures.
    left = [at for at, one in enumerate(questions) if not (one.pictures or places_in(state, one))]
    while len(left) > 1:
        pack = left[:QUESTIONS_A_PACK]
        found = await _read(rung, state, [questions[at] for at in pack], style)
        for at, reading in zip(pack, found, strict=True):
            readings[at] = reading
        if sum(reading is not None for reading in found) < 2:
            break
        left = [at for at in left if readings[at] is None]
    return readings


async def _read(
    rung: PromptRowRung, state: State, questions: Sequence[Question], style: Style
) -> list[Reading | None]:
    labels = [choose_labels(question, style.labels) for question in questions]
    prompts = [wording.ask_for_label(state, questions[0], labels[0], style)]
    for question, own in zip(questions[1:], labels[1:], strict=True):
        prompts.append(wording.ask_for_label(State(), question, own, style.but(examples=())))
    with counting() as ledger:
        rows = await rung.read_packed(prompts)
    readings = [
        Reading(prompt, row, Tally(own, row), rung.name, ledger)
        for prompt, row, own in zip(prompts, rows, labels, strict=True)
    ]
    return [
        reading
        if reading.tally.mass >= _LEAST_MASS and reading.estimate.bound <= BOUND_THAT_MATTERS
        else None
        for reading in readings
    ]
