"""Readings become an answer, with any tuning applied. `jevify tune` fits with this same code."""

from collections.abc import Sequence
from math import exp
from typing import Literal, NamedTuple

from jevify.core.answers import Answer
from jevify.core.questions import Question
from jevify.reading.estimate import Estimate, moved_by
from jevify.recipe.tunings import Bias, Threshold, Tuning

_ANOTHER_QUESTION = (
    "The recipe's tuning is for another wording, other options or other descriptions, and is not "
    "applied. Tune this question, or add it to the tuning's applies_to."
)

_NATS_THAT_MATTER = 0.002


class Readout(NamedTuple):
    """What one prompt gave each option, in the order shown and before any tuning."""

    estimate: Estimate
    labels: Literal["words", "letters", "own"]
    label_mass: float | None
    rung: str = ""
    packed: bool = False
    logprobs: tuple[float, ...] = ()  # cloze: each option's sum

    def rotated_by(self, shift: int) -> "RotatedReading":
        return RotatedReading(shift, self.estimate, self.labels == "letters")


class RotatedReading(NamedTuple):
    """One reading of a question whose options were rotated by `shift`, in the order shown."""

    shift: int
    estimate: Estimate
    by_letters: bool

    @property
    def in_own_order(self) -> Estimate:
        return self.estimate.shifted(self.shift)


def answer_from(
    question: Question,
    readouts: Sequence[tuple[int, Readout]],
    tuning: Tuning | None,
    imprecision: float = 0.0,
) -> tuple[Answer, Estimate]:
    """`readouts` come with their shifts. `imprecision` is the server's, in nats."""
    turns, first = [readout.rotated_by(shift) for shift, readout in readouts], readouts[0][1]
    estimate = adjust(question, turns, tuning)
    masses = [readout.label_mass for _, readout in readouts if readout.label_mass is not None]
    noise = 0.0
    if imprecision >= _NATS_THAT_MATTER:
        temperature = tuning.temperature.get(question.type, 1.0) if tuning else 1.0
        noise = moved_by(estimate.probabilities, imprecision / temperature)
    abstained = None if first.packed else abstains(question, estimate, tuning)
    threshold = tuning.threshold if tuning and abstained is not None else None
    answer = Answer(
        question=question,
        values=estimate.probabilities,
        raw_values=turns[0].in_own_order.probabilities if tuning or len(turns) > 1 else None,
        rung=first.rung,
        labels=first.labels,
        label_mass=min(masses, default=None),
        error_bound=estimate.bound,
        noise=noise,
        unseen=tuple(at for at, value in enumerate(estimate.probabilities) if not value),
        abstained=abstained,
        max_error=threshold.max_error if threshold else None,
        flipped=flips(turns) if len(turns) > 1 else None,
        rotations=len(turns),
        by_position=by_position(turns).probabilities if len(turns) > 1 else None,
        packed=first.packed,
    )
    return answer, estimate


def adjust(question: Question, turns: Sequence[RotatedReading], tuning: Tuning | None) -> Estimate:
    """The mean over the turns, in the question's own order, with the tuning applied."""
    estimates = []
    for shift, estimate, by_letters in turns:
        if tuning and question.type == "choice":
            priors = tuning.position_prior if by_letters else tuning.word_position_prior
            if prior := priors.get(len(question.options)):
                estimate = estimate.reweighted([1 / favour for favour in prior])
        estimates.append(estimate.shifted(shift))
    mean = Estimate.mean(estimates)
    return _calibrate(question, mean, tuning) if tuning else mean


def abstains(question: Question, estimate: Estimate, tuning: Tuning | None) -> bool | None:
    """None where no threshold was set for this question."""
    if tuning and tuning.threshold and _covers(tuning.threshold, question):
        return max(estimate.probabilities) < tuning.threshold.probability
    return None


def near_misses(
    question: Question, tuning: Tuning | None, fits: Sequence[Tuning], packed: bool
) -> tuple[str, ...]:
    """Warnings for a question so like a tuned one that its asker will expect the tuning."""
    scopes = (scope for fit in fits for scope in fit.applies_to or ())
    if tuning is None:
        return (_ANOTHER_QUESTION,) if any(one.resembles(question) for one in scopes) else ()
    found, names, threshold = [], question.names, tuning.threshold
    if question.type == "choice" and any(
        bias.options.keys() == set(names) and not _is_for(bias, question) for bias in tuning.bias
    ):
        found.append(
            "The tuned bias is not applied, because it is for another wording, order or "
            "description of these options. Ask as the recipe lists them, or tune again."
        )
    is_elsewhere = bool(tuning.bias) and not any(_is_for(bias, question) for bias in tuning.bias)
    if tuning.applies_to is None and (
        is_elsewhere or (threshold and not _covers(threshold, question))
    ):
        found.append(
            "The tuning seems made for another question. List its questions under applies_to in "
            "the recipe, or tune again."
        )
    if threshold and _covers(threshold, question):
        if packed:
            found.append("The threshold is not applied, because it was tuned without packing.")
    elif threshold and (
        question.text.strip() in threshold.questions
        or (question.type != "noul" and set(names) in map(set, threshold.option_lists))
    ):
        found.append(
            "The threshold is not applied, because it is for another wording or other options. "
            "Ask as the recipe lists them, or tune again."
        )
    return tuple(found)


def by_position(turns: Sequence[RotatedReading]) -> Estimate:
    """The mean that each place got, whichever option stood there."""
    return Estimate.mean([turn.estimate for turn in turns])


def flips(turns: Sequence[RotatedReading]) -> bool:
    """Whether the top option depends on the order."""
    in_order = (turn.in_own_order.probabilities for turn in turns)
    return len({values.index(max(values)) for values in in_order}) > 1


def _calibrate(question: Question, estimate: Estimate, tuning: Tuning) -> Estimate:
    weights = [1.0] * len(question.options)
    fitted = tuning.temperature.get(question.type)
    for bias in tuning.bias:
        if _is_for(bias, question):
            weights, fitted = [exp(value) for value in bias.options.values()], fitted or 1.0
    return estimate.reweighted(weights, 1 / fitted) if fitted else estimate


def _is_for(bias: Bias, question: Question) -> bool:
    return (
        bias.type == question.type
        and tuple(bias.options) == question.names
        and bias.descriptions in (None, question.descriptions)
        and bias.question in (None, question.text.strip())
    )


def _covers(threshold: Threshold, question: Question) -> bool:
    return (
        question.type in threshold.types
        and (not threshold.questions or question.text.strip() in threshold.questions)
        and (not threshold.option_lists or list(question.names) in threshold.option_lists)
        and (not threshold.descriptions or question.descriptions in threshold.descriptions)
    )
