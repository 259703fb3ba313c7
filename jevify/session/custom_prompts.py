"""A prompt that the probe never sent is proven on its first use."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import nullcontext, suppress

from jevify.core.content import Values, padded
from jevify.core.custom_prompt import CustomPrompt
from jevify.core.errors import (
    BoundaryError,
    CutPromptError,
    TooLongError,
    VerificationError,
)
from jevify.core.prompt import Message, Prompt
from jevify.core.questions import Question, State
from jevify.core.rows import BOUND_THAT_MATTERS
from jevify.prompting.labels import choose_labels
from jevify.prompting.wording import Style, fill_custom
from jevify.reading.reader import Reading, read_labels
from jevify.rungs.channel import HttpRung
from jevify.rungs.prompt_rows import PromptRowRung
from jevify.rungs.protocol import ExactRung, Rung
from jevify.session.pictures import PictureNeed
from jevify.wire.ledger import counting

_MORE = " one two three four"
_UNREAD_MASS = 0.1


async def prove_custom(
    rungs: Sequence[Rung],
    question: Question,
    style: Style,
    checks: Sequence[State],
    samples: Sequence[State],
    able: Callable[[Sequence[Rung], PictureNeed], Awaitable[list[Rung]]],
) -> list[Rung]:
    """The rungs as they must be for this prompt. `samples` are states that it will be asked on."""
    own = question.prompt
    assert own
    placeholders = State(values=Values(dict.fromkeys(own.names, "x")))
    prompts = [fill_custom(question, state, style) for state in (*checks, *samples)]
    bare = fill_custom(question, placeholders, style)
    if bare.prefill and not rungs[0].proof.continues:
        raise own.error("prefill", "this server does not continue a prefill. Leave it out")
    fitted: list[Rung] = [
        await rung.with_frame_of(bare) if isinstance(rung, PromptRowRung) and own.is_chat else rung
        for rung in rungs
    ]
    if own.is_chat and isinstance(fitted[0], HttpRung):
        await _check_rendering(fitted[0], own, bare)
    await _check_boundaries(fitted, question, bare)
    labels = choose_labels(question, "auto")
    readings = []
    for at, one in enumerate(prompts):
        # A sample that is too long fails by itself when it is asked.
        with suppress(TooLongError, CutPromptError) if at >= len(checks) else nullcontext():
            readings.append(
                await read_labels(
                    await able(fitted, PictureNeed.of_prompt(one)), one, labels, may_draw=True
                )
            )
    for reading in readings:
        _check_spellings(own, reading)
    for at, (check, reading) in enumerate(zip(own.checks, readings, strict=False)):
        values = reading.estimate.probabilities
        if not reading.has_an_answer:
            raise own.error(f"checks[{at}]", _no_answer(reading))
        if values[check.gold] <= max(v for place, v in enumerate(values) if place != check.gold):
            given = question.names[values.index(max(values))]
            raise own.error(
                f"checks[{at}]",
                f"the model answers {given!r} ({max(values):.2f}), not "
                f"{question.names[check.gold]!r}. Improve the prompt, or use a better model",
            )
    if readings and not any(reading.has_an_answer for reading in readings):
        raise VerificationError(f"{own.source}, answers: {_no_answer(readings[0])}.")
    return fitted


async def _check_rendering(rung: HttpRung, own: CustomPrompt, prompt: Prompt) -> None:
    """A reply shows no prompt, but its count of tokens shows what the template lets through."""
    if isinstance(rung, PromptRowRung) or rung.proof.thinks:
        return

    async def count(changed: Prompt) -> int:
        with counting() as ledger:
            await rung.send(changed, "", {})
        return ledger.input_tokens

    plain = prompt.but(prefill="")
    if not (base := await count(plain)):
        return
    turns = list(plain.earlier_turns)
    for at in {role: at for at, (role, _) in reversed(list(enumerate(turns)))}.values():
        longer = [
            *turns[:at],
            Message(turns[at].role, padded(turns[at].content, after=_MORE)),
            *turns[at + 1 :],
        ]
        if await count(plain.but(earlier_turns=tuple(longer))) <= base:
            raise own.error(
                f"messages[{at}]", f"the server's template drops a {turns[at].role} message"
            )
    if await count(plain.but(content=padded(plain.content, after=_MORE))) <= base:
        raise own.error(
            f"messages[{len(turns)}]", f"the server's template drops a {plain.role} message"
        )
    if prompt.prefill and await count(plain.but(prefill="A")) != base + 1:
        raise own.error("prefill", "with these messages, the server does not continue a prefill")
    trimmed = prompt.but(prefill=prompt.prefill.rstrip())
    if trimmed != prompt and await count(trimmed) == await count(prompt):
        raise own.error(
            "prefill",
            "the server's template trims the space at its end. Move that space to the start of "
            "each answer",
        )


async def _check_boundaries(rungs: Sequence[Rung], question: Question, prompt: Prompt) -> None:
    """Where the rung scores texts, each must begin with a token of its own."""
    rung, own = rungs[0], question.prompt
    if not (own and isinstance(rung, ExactRung)):
        return
    for name, texts in zip(question.names, own.spellings, strict=True):
        try:
            if appended := [text for text in texts if rung.can_append(prompt, text)]:
                await rung.score(prompt, appended)
        except BoundaryError as error:
            raise own.error(f"answers.{name}", error.cause) from None


def _check_spellings(own: CustomPrompt, reading: Reading) -> None:
    tally = reading.tally
    begun = [part for part in tally.unresolved if part.begun and part.weight > _UNREAD_MASS]
    if begun and (not reading.has_an_answer or reading.estimate.bound > BOUND_THAT_MATTERS):
        text = min(max(begun, key=lambda part: part.weight).spellings)
        raise own.error(
            f"answers.{tally.labels.names[tally.labels.spellings[text]]}",
            f"{text!r} is several tokens, and {reading.rung} cannot read past the first on this "
            "server. List a spelling of one token",
        )


def _no_answer(reading: Reading) -> str:
    return (
        f"the answers have a probability of only {reading.tally.mass:.2g}. The model wanted to say "
        f"{reading.row.describe()}. Change the answers or the prefill"
    )
