"""One question, in one order of its options, read to the end."""

from collections.abc import Sequence
from dataclasses import dataclass

from jevify.core.errors import VerificationError
from jevify.core.intervals import wilson
from jevify.core.prompt import Prompt
from jevify.core.questions import Question, State
from jevify.core.rows import BOUND_THAT_MATTERS, MAX_MASS, Row
from jevify.prompting import wording
from jevify.prompting.labels import Labels, choose_labels, letters
from jevify.prompting.wording import Style
from jevify.reading.climbing import LEAST_LABEL_MASS, Climb
from jevify.reading.estimate import Estimate
from jevify.reading.tally import Tally
from jevify.recipe.record import RungName
from jevify.rungs.protocol import Rung
from jevify.wire.ledger import Ledger, counting


@dataclass(frozen=True)
class Reading:
    prompt: Prompt
    row: Row
    tally: Tally
    rung: RungName
    ledger: Ledger
    completed_by: RungName | None = None

    @property
    def estimate(self) -> Estimate:
        estimate = self.tally.estimate()
        if not self.row.samples:
            return estimate
        hits = round(self.tally.mass * self.row.samples)
        low, high = zip(*(wilson(p * hits, hits) for p in estimate.probabilities), strict=True)
        return Estimate(estimate.probabilities, low, high)

    @property
    def has_an_answer(self) -> bool:
        return self.tally.mass >= LEAST_LABEL_MASS

    def require_an_answer(self) -> "Reading":
        if not self.has_an_answer:
            raise VerificationError(
                f"The model did not answer with a label: they hold {self.tally.mass:.2g} of the "
                f"row. It wanted to say {self.row.describe()}. Reword the question, or set "
                "prompt.prefill to its lead-in and probe again."
            )
        return self


async def read_question(
    rungs: Sequence[Rung], state: State, question: Question, style: Style
) -> Reading:
    """Ask with the options' own words where they serve, and else with letters."""
    labels = choose_labels(question, style.labels)
    reasoning = ""
    if style.think_tokens and not rungs[0].proof.thinks:
        invitation = wording.ask_to_reason(state, question, labels, style)
        reasoning = await rungs[0].reason(invitation, style.think_tokens)

    async def read(labels: Labels) -> Reading:
        prompt = wording.ask_for_label(state, question, labels, style, reasoning)
        return await read_labels(
            rungs, prompt, labels, may_draw=labels.are_letters or not may_switch
        )

    may_switch = style.labels == "auto" and question.type != "noul" and not labels.are_letters
    reading = await read(labels)
    if may_switch and _words_failed(reading):
        second = await read(letters(len(question.options)))
        if second.has_an_answer and (
            not reading.has_an_answer or second.estimate.bound < reading.estimate.bound
        ):
            reading = second
    return reading.require_an_answer()


async def read_labels(
    rungs: Sequence[Rung], prompt: Prompt, labels: Labels, *, may_draw: bool = False
) -> Reading:
    with counting() as ledger:
        row = await rungs[0].read(prompt, labels.spellings)
        row.refuse_thinking()
        tally = Tally(labels, row)
        climb = Climb(rungs, prompt, tally)
        await climb.run()
        if may_draw:
            await climb.draw()
    if tally.mass > MAX_MASS + 0.03:
        raise VerificationError(
            f"The labels add up to {tally.mass:.3g} over several reads, so those were not of one "
            "row. If this keeps happening, re-run the probe."
        )
    helper = climb.helped_by.name if climb.helped_by not in (None, rungs[0]) else None
    return Reading(prompt, row, tally, rungs[0].name, ledger, helper)


def _words_failed(reading: Reading) -> bool:
    if not reading.has_an_answer:
        return True
    on_beginnings = sum(doubt.weight for doubt in reading.tally.doubts if doubt.begun)
    return on_beginnings > BOUND_THAT_MATTERS * reading.tally.mass and (
        reading.estimate.bound > BOUND_THAT_MATTERS
    )
