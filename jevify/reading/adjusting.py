"""Tuning's arithmetic, applied to readings. `jevify tune` fits with this same code."""

from collections.abc import Mapping, Sequence
from math import exp
from typing import NamedTuple

from jevify.questions import Question
from jevify.reading.estimate import Estimate
from jevify.recipe.record import Tuning


class Turn(NamedTuple):
    """One reading of a question whose options were rotated by `shift`, in the order shown."""

    shift: int
    estimate: Estimate
    by_letters: bool


def combine(
    question: Question, turns: Sequence[Turn], priors: Mapping[int, list[float]]
) -> Estimate:
    """The mean over the turns, in the question's own order, without the bias for positions."""
    prior = priors.get(len(question.options)) if question.type == "choice" else None
    estimates = []
    for shift, estimate, by_letters in turns:
        if prior and by_letters:
            estimate = estimate.reweighted([1 / favour for favour in prior])
        estimates.append(estimate.shifted(shift))
    return Estimate.mean(estimates)


def calibrate(question: Question, estimate: Estimate, tuning: Tuning) -> Estimate:
    weights = [1.0] * len(question.options)
    fitted = tuning.temperature.get(question.type)
    for bias in tuning.bias:
        if bias.type == question.type and tuple(bias.options) == question.names:
            weights, fitted = [exp(value) for value in bias.options.values()], fitted or 1.0
    return estimate.reweighted(weights, 1 / fitted) if fitted else estimate


def flips(turns: Sequence[Turn]) -> bool:
    """Whether the top option depends on the order."""
    in_order = (turn.estimate.shifted(turn.shift).probabilities for turn in turns)
    return len({values.index(max(values)) for values in in_order}) > 1
