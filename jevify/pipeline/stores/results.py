"""An item's outcome, as a line of the run."""

from dataclasses import replace
from math import exp

from jevify.core.errors import JevifyError
from jevify.runs import Result
from jevify.session import Cloze, Done, Outcome


def as_result(done: Done, thumbnails: tuple[str, ...]) -> Result:
    item, outcome = done.item, done.outcome
    blank = Result(
        id=item.id,
        gold=item.gold,
        type=item.question.type,
        question=item.question.instructions,
        state=item.state,
        options=item.question.names,
        file=item.file,
        group=item.group,
        thumbnails=thumbnails,
        input_tokens=done.cost.input_tokens,
        requests=done.cost.requests,
    )
    if isinstance(outcome, JevifyError):
        return replace(blank, error=str(outcome), exit_code=outcome.exit_code)
    return (
        _with_cloze(blank, outcome) if isinstance(outcome, Cloze) else _with_labels(blank, outcome)
    )


def _with_labels(blank: Result, outcome: Outcome) -> Result:
    answer = outcome.answer
    gold = blank.gold if blank.gold in answer.unseen else None
    return replace(
        blank,
        probabilities=answer.values,
        raw_probabilities=answer.raw_values,
        labels=answer.labels,
        label_mass=answer.label_mass,
        error_bound=answer.error_bound,
        noise=answer.noise,
        unseen=answer.unseen,
        gold_upper=None if gold is None else outcome.estimate.high[gold],
        abstained=answer.abstained,
        flipped=answer.flipped,
        packed=answer.packed,
        rung=answer.rung,
    )


def _with_cloze(blank: Result, cloze: Cloze) -> Result:
    rung, logprobs = cloze
    top = max(logprobs)
    weights = [exp(logprob - top) for logprob in logprobs]
    total = sum(weights)
    return replace(
        blank,
        probabilities=tuple(weight / total for weight in weights),
        logprobs=tuple(logprobs),
        lengths=tuple(map(len, blank.options)),
        labels="own",
        rung=rung,
    )
