"""One question, in one order of its options, read to the end."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import exp

from jevify.core.errors import EmptyReplyError, MissingRowsError, VerificationError
from jevify.core.intervals import wilson
from jevify.core.places import places_in, with_options_as_places
from jevify.core.prompt import Prompt
from jevify.core.questions import Question, State
from jevify.core.rows import FLOOR, Row, most_mass
from jevify.core.tracing import WHY, because
from jevify.prompting import wording
from jevify.prompting.labels import Labels, choose_labels, custom_labels
from jevify.prompting.wording import Style
from jevify.reading.adjusting import Readout
from jevify.reading.estimate import Estimate
from jevify.reading.follow_up import LEAST_LABEL_MASS, FollowUp
from jevify.reading.tally import Tally
from jevify.recipe.record import RungName
from jevify.rungs import native
from jevify.rungs.forced import for_split_characters
from jevify.rungs.protocol import ExactRung, Rung
from jevify.wire.ledger import Ledger, counting


@dataclass(frozen=True)
class Reading:
    """One prompt's row, and the mass that was found for each label."""

    prompt: Prompt
    row: Row
    tally: Tally
    rung: RungName
    ledger: Ledger
    completed_by: RungName | None = None

    @property
    def estimate(self) -> Estimate:
        estimate = self.tally.estimate()
        if served := self.row.served:
            return estimate.widened(served.error_bound)
        if not self.row.samples:
            return estimate
        hits = round(self.tally.mass * self.row.samples)
        low, high = zip(*(wilson(p * hits, hits) for p in estimate.probabilities), strict=True)
        # What a sampler cut off may all be one label's.
        hidden = self.row.cut / (self.row.cut + self.tally.mass or 1)
        return Estimate(
            estimate.probabilities,
            tuple(value * (1 - hidden) for value in low),
            tuple(value + (1 - value) * hidden for value in high),
        )

    def readout(self, *, packed: bool = False) -> Readout:
        mass = None if self.row.is_normalised else min(self.tally.mass, 1.0)
        if served := self.row.served:
            return Readout(self.estimate, served.labels, mass, served.rung, packed)
        return Readout(self.estimate, self.tally.labels.kind, mass, self.rung, packed)

    @property
    def has_an_answer(self) -> bool:
        return self.tally.mass >= LEAST_LABEL_MASS

    @property
    def is_certain(self) -> bool:
        """One token above floors: certainty, or a sampler that has begun to cut rows."""
        is_a_row = self.rung not in ("sampled", "native")
        return is_a_row and [token.logprob for token in self.row.tokens] == [0]


async def read_question(
    rungs: Sequence[Rung], state: State, question: Question, style: Style
) -> Reading:
    if rungs[0].name == "native":
        return await _read_natively(rungs, state, question, style)
    labels = choose_labels(question, style.labels)
    reasoning = ""
    if style.think_tokens and not (rungs[0].proof.thinks or question.prompt):
        invitation = wording.ask_to_reason(state, question, labels, style)
        reasoning = await rungs[0].reason(invitation, style.think_tokens)
    prompt = wording.ask_for_label(state, question, labels, style, reasoning)
    reading = await read_labels(rungs, prompt, labels, may_draw=True)
    if reading.tally.most_mass > 1.1 * reading.tally.mass:
        reading.row.refuse_nameless()
    if not reading.has_an_answer:
        may_use_letters = question.type != "noul" and not labels.are_letters
        letters = "try prompt.labels: letters, " if may_use_letters else ""
        advice = (
            f"Reword the question, {letters}or set prompt.prefill to the words that it begins "
            "with and probe again"
        )
        if question.prompt:
            advice = f"Change the answers or the prefill in {question.prompt.source}"
        raise VerificationError(
            "The model did not answer with a label: all labels together have a probability of only "
            f"{reading.tally.mass:.2g}",
            f"It wanted to say {reading.row.describe()}. {advice}.",
        )
    return reading


async def read_cloze(rung: ExactRung, state: State, question: Question, style: Style) -> Readout:
    """Each option's own tokens, summed over verified rows."""
    prompt, continuations = wording.ask_for_cloze(state, question, style)
    gap = await rung.reply_gap(prompt)
    sums = [one.logprob for one in await rung.score(prompt, [gap + text for text in continuations])]
    if (top := max(sums)) <= FLOOR:
        raise VerificationError(
            f"The server gave a placeholder ({FLOOR:g} or less) in place of every option's logprob",
            "Check the server's log.",
        )
    total = sum(weights := [exp(logprob - top) for logprob in sums])
    values = tuple(weight / total for weight in weights)
    return Readout(Estimate(values, values, values), "own", None, rung.name, logprobs=tuple(sums))


async def _read_natively(
    rungs: Sequence[Rung], state: State, question: Question, style: Style
) -> Reading:
    places = tuple((str(at),) for at in range(len(question.options)))
    if rungs[0].proof.served_recipe:
        state, question = with_options_as_places(state, question)
    elif question.pictures or places_in(state, question):
        raise native.refusal("a picture inside its text or as an option")
    prompt = Prompt(state.content, style.system, style.prefill, question=question)
    prompt = prompt.with_images(*state.images)
    reading = await read_labels(rungs, prompt, custom_labels(question.names, places))
    if not reading.has_an_answer:
        raise VerificationError(
            "The server says that all options together have a probability of only "
            f"{reading.tally.mass:.2g}",
            "Reword the question.",
        )
    return reading


async def read_labels(
    rungs: Sequence[Rung],
    prompt: Prompt,
    labels: Labels,
    *,
    may_draw: bool = False,
    is_enough: Callable[[Tally], bool] = lambda _: False,
) -> Reading:
    """No more is read after a first row that `is_enough`."""
    with counting() as ledger:
        rungs, row = await _first_row(rungs, prompt, labels)
        row.refuse_thinking()
        tally = Tally(labels, row)
        follow_up = FollowUp(rungs, prompt, tally, row.index)
        with because(f"{WHY.get()}, follow-up"):
            if not is_enough(tally):
                await follow_up.run()
            if may_draw:
                await follow_up.draw()
    if tally.mass > most_mass(row.rounding) + 0.03:
        raise VerificationError(
            f"The labels' probabilities add up to {tally.mass:.3g}, which is more than 1, so the "
            "server's replies contradict each other",
            "If this keeps happening, re-run the probe.",
        )
    helper = follow_up.helped_by.name if follow_up.helped_by else None
    return Reading(prompt, row, tally, rungs[0].name, ledger, helper)


async def _first_row(
    rungs: Sequence[Rung], prompt: Prompt, labels: Labels
) -> tuple[Sequence[Rung], Row]:
    """The row, and the rungs from the one that gave it."""
    try:
        return rungs, await rungs[0].read(prompt, labels.spellings)
    except (EmptyReplyError, MissingRowsError):
        forced = for_split_characters(rungs[1:], prompt.whole_text + "".join(labels.spellings))
        if not forced:
            raise
    return forced, await forced[0].read(prompt, labels.spellings)
