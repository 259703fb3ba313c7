"""One item asked by one method, as a result."""

from dataclasses import replace
from math import exp
from typing import Literal

from jevify.core.errors import JevifyError, VerificationError
from jevify.core.questions import State
from jevify.core.rows import FLOOR
from jevify.runs import Result
from jevify.session.session import Asker, Outcome
from jevify.suites import Item

Method = Literal["labels", "cloze"]

# Enough to recognise an item in the report. The suite holds the rest.
_KEPT_CHARACTERS = 600


def describe(item: Item, thumbnails: tuple[str, ...] = ()) -> Result:
    """What a result says about its item, before there is an answer."""
    return Result(
        id=item.id,
        gold=item.gold,
        type=item.question.type,
        question=_clip(item.question.instructions),
        state=_clip(item.state),
        options=item.question.names,
        file=item.file,
        group=item.group,
        thumbnails=thumbnails,
    )


def with_labels(blank: Result, outcome: Outcome) -> Result:
    answer = outcome.answer
    gold = blank.gold if blank.gold in answer.unseen else None
    return replace(
        blank,
        probabilities=answer.values,
        raw_probabilities=answer.raw_values,
        label_mass=answer.label_mass,
        error_bound=answer.error_bound,
        unseen=answer.unseen,
        gold_upper=None if gold is None else outcome.estimate.high[gold],
        abstained=answer.abstained,
        flipped=answer.flipped,
        packed=answer.packed,
        rung=answer.rung,
    )


async def with_cloze(blank: Result, asker: Asker, state: State, item: Item) -> Result:
    rung, logprobs = await asker.cloze(state, item.question)
    top = max(logprobs)
    if top <= FLOOR:
        raise VerificationError("The server gave every option its floor value. Check its log.")
    weights = [exp(logprob - top) for logprob in logprobs]
    total = sum(weights)
    return replace(
        blank,
        probabilities=tuple(weight / total for weight in weights),
        logprobs=tuple(logprobs),
        lengths=tuple(map(len, item.question.names)),
        rung=rung,
    )


def with_error(blank: Result, error: JevifyError) -> Result:
    return replace(blank, error=str(error), exit_code=error.exit_code)


def _clip(text: str) -> str:
    return text if len(text) <= _KEPT_CHARACTERS else text[: _KEPT_CHARACTERS - 1] + "…"
