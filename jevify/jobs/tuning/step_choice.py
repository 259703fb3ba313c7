"""Choosing, for one prompt, the fewest steps that noise cannot explain.

Of the combinations that help, the cheapest that is not clearly beaten is taken. A position prior is
estimated from 30 rows in every rotation. It is also kept if it makes the rotations of unseen rows
agree better, and log loss is no more than one standard error worse.
"""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean, mode
from typing import NamedTuple

from jevify.core.positions import PositionTotals
from jevify.core.questions import QuestionType
from jevify.jobs.tuning.readings import Readings
from jevify.jobs.tuning.splitting import Case
from jevify.jobs.tuning.validation import (
    LEAST_GAIN,
    Gain,
    Losses,
    Steps,
    Validator,
    by_type,
    fullest_calibration,
    shared_options,
)
from jevify.prompting.rotations import can_rotate
from jevify.prompting.wording import Style
from jevify.reading.adjusting import by_position, flips
from jevify.recipe.tunings import Tuning

FEWEST_OF_A_TYPE = 30

_ROTATED_ROWS = 30
# A prior needs every rotation, which longer lists make too costly.
_MOST_ROTATIONS = 6
_ROTATIONS_OF_LONG_LISTS = 4


class Choice(NamedTuple):
    """The steps that were kept, as a tuning."""

    tuning: Tuning
    flip_rate: float | None  # of the rotated sample, before any step
    notes: tuple[str, ...]


def rotations_for(cases: Sequence[Case]) -> int:
    sizes = [len(c.item.question.options) for c in cases if can_rotate(c.item.question)]
    if len(sizes) < FEWEST_OF_A_TYPE:
        return 1
    return mode(sizes) if mode(sizes) <= _MOST_ROTATIONS else _ROTATIONS_OF_LONG_LISTS


def sample_to_rotate(cases: Sequence[Case]) -> list[Case]:
    rotatable = [case for case in cases if can_rotate(case.item.question)]
    return rotatable[:_ROTATED_ROWS] if len(rotatable) >= FEWEST_OF_A_TYPE else []


async def choose_steps(readings: Readings, style: Style, cases: Sequence[Case]) -> Choice:
    rotations = rotations_for(cases)
    sample = await readings.read(style, sample_to_rotate(cases), rotations)
    in_full = [case for case in sample if len(case.item.question.options) <= rotations]
    validator = Validator(readings, style, in_full)
    plan: dict[QuestionType, Steps] = {}
    for kind, own in by_type(cases).items():
        if len(own) < FEWEST_OF_A_TYPE:
            continue
        positions = [Steps()]
        if kind == "choice" and in_full:
            positions.append(Steps(position_prior=True))
        if kind == "choice" and sample and _rotations_promise(validator, sample, rotations):
            answered = await readings.read(style, own, rotations)
            if len(answered) == len(own):
                positions.append(Steps(rotations=rotations))
        options = [steps for position in positions for steps in _calibrations(position, own)]
        options.sort(key=_price)
        losses = {steps: validator.losses({kind: steps}, own) for steps in options}
        plan[kind] = _with_prior_if_steadier(validator, _cheapest(losses), losses)
    turns, totals = [readings.turns(style, case, rotations) for case in sample], PositionTotals()
    for read, mean in zip(turns, map(by_position, turns), strict=True):
        totals.add_item(mean.probabilities, len(read), mean.bound)
    flip_rate = fmean(map(flips, turns)) if turns else None
    return Choice(validator.fit(plan, cases), flip_rate, totals.warnings())


def _rotations_promise(validator: Validator, sample: Sequence[Case], rotations: int) -> bool:
    """Whether, on the sample, rotations do better than what costs nothing later."""
    steps = fullest_calibration(sample)["choice"]
    free = validator.losses({"choice": replace(steps, position_prior=True)}, sample)
    rotated = validator.losses({"choice": replace(steps, rotations=rotations)}, sample)
    return Gain.of(rotated, over=free).mean > LEAST_GAIN


def _with_prior_if_steadier(
    validator: Validator, chosen: Steps, losses: dict[Steps, Losses]
) -> Steps:
    """Golds are too noisy to show a modest bias for positions. Rotations show it without them."""
    with_prior = replace(chosen, position_prior=True)
    if with_prior == chosen or with_prior not in losses:
        return chosen
    gain = Gain.of(losses[with_prior], over=losses[chosen])
    does_no_harm = gain.mean > -gain.standard_error
    return with_prior if does_no_harm and validator.steadying().beats_noise() else chosen


def _calibrations(position: Steps, cases: Sequence[Case]) -> list[Steps]:
    plain = [position, replace(position, temperature=True)]
    # On a fixed list, a bias already does all that a prior does.
    if position.position_prior or not shared_options(cases):
        return plain
    return [*plain, *(replace(steps, bias=True) for steps in plain)]


def _price(steps: Steps) -> tuple[int, int, bool]:
    return steps.rotations, steps.position_prior + steps.temperature + steps.bias, steps.bias


def _cheapest(losses: dict[Steps, Losses]) -> Steps:
    """The first that clearly beats doing nothing, and is not clearly beaten by the best."""
    helpful = {
        steps: own for steps, own in losses.items() if Gain.of(own, losses[Steps()]).beats_noise()
    }
    if not helpful:
        return Steps()
    best = min(helpful.values(), key=lambda own: fmean(own.values()))
    return next(steps for steps, own in helpful.items() if not Gain.of(best, own).beats_noise())
