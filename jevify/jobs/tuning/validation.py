"""Fitting some steps on rows, and their loss on rows that the fit left out."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, stdev
from typing import NamedTuple

from jevify.core.questions import QuestionType
from jevify.jobs.tuning.fitting import fit_position_prior, fit_scaling
from jevify.jobs.tuning.readings import Readings
from jevify.jobs.tuning.splitting import Case
from jevify.prompting.wording import Style
from jevify.reading import adjusting
from jevify.reading.estimate import Estimate
from jevify.recipe.tunings import Bias, Tuning
from jevify.runs.metrics import log_loss

FOLDS = 5
# In nats. Less than this is not worth a change, however sure it is.
LEAST_GAIN = 0.005

UNTUNED = Tuning(identity="", canaries={})

_ONE_SIDED_95 = 1.645
_FEWEST_FOR_A_PRIOR = 4

Losses = dict[int, float]  # by unit


@dataclass(frozen=True)
class Steps:
    """What is done to the readings of one type of question."""

    rotations: int = 1
    position_prior: bool = False
    temperature: bool = False
    bias: bool = False


class Gain(NamedTuple):
    """How much lower one log loss is than another on the same rows."""

    mean: float
    standard_error: float

    @classmethod
    def of(cls, new: Losses, over: Losses) -> "Gain":
        gains = [over[unit] - loss for unit, loss in new.items()]
        spread = stdev(gains) / math.sqrt(len(gains)) if len(gains) > 1 else math.inf
        return cls(fmean(gains), spread)

    def beats_noise(self, z: float = _ONE_SIDED_95) -> bool:
        return self.mean > max(LEAST_GAIN, z * self.standard_error)


@dataclass(frozen=True)
class Validator:
    """The readings of one prompt. The rows in `rotated` were read in every rotation."""

    readings: Readings
    style: Style
    rotated: Sequence[Case] = ()

    def estimate(self, case: Case, tuning: Tuning) -> Estimate:
        """Exactly what `ask` gives under this tuning."""
        turns = self.readings.turns(self.style, case, tuning.rotations)
        return adjusting.adjust(case.item.question, turns, tuning)

    def fit(self, plan: Mapping[QuestionType, Steps], cases: Sequence[Case]) -> Tuning:
        tuning = UNTUNED
        for kind, own in by_type(cases).items():
            tuning = self._add(tuning, plan.get(kind, Steps()), own)
        return tuning

    def losses(self, plan: Mapping[QuestionType, Steps], cases: Sequence[Case]) -> Losses:
        """Each unit's loss under a fit that never saw it."""
        found: dict[int, list[float]] = defaultdict(list)
        rotations = plan.get("choice", Steps()).rotations
        for fold in range(FOLDS):
            tuning = self.fit(plan, [case for case in cases if case.unit % FOLDS != fold])
            tuning = tuning.but(rotations=rotations)
            for case in cases:
                if case.unit % FOLDS == fold:
                    found[case.unit].append(loss_of(self.estimate(case, tuning), case.gold))
        return {unit: fmean(values) for unit, values in found.items()}

    def steadying(self) -> Gain:
        """How much closer a prior brings the rotations of rows that it was not fitted on."""
        with_prior: Losses = {}
        without: Losses = {}
        for fold in range(FOLDS):
            others = [case for case in self.rotated if case.unit % FOLDS != fold]
            tuning = self.fit({"choice": Steps(position_prior=True)}, others)
            for case in self.rotated:
                if case.unit % FOLDS == fold:
                    with_prior[case.unit] = self._disagreement(case, tuning)
                    without[case.unit] = self._disagreement(case, UNTUNED)
        return Gain.of(with_prior, over=without)

    def _disagreement(self, case: Case, tuning: Tuning) -> float:
        """The Jensen-Shannon divergence of a row's rotations, in nats."""
        question = case.item.question
        turns = self.readings.turns(self.style, case, len(question.options))
        each = [adjusting.adjust(question, [turn], tuning) for turn in turns]
        return _entropy(Estimate.mean(each)) - fmean(map(_entropy, each))

    def _add(self, tuning: Tuning, steps: Steps, cases: Sequence[Case]) -> Tuning:
        question = cases[0].item.question
        if steps.rotations > 1:
            tuning = tuning.but(rotations=steps.rotations)
        if steps.position_prior:
            tuning = tuning.but(
                position_prior=self._priors(cases, by_letters=True),
                word_position_prior=self._priors(cases, by_letters=False),
            )
        if not (steps.temperature or steps.bias):
            return tuning
        answers = [(self.estimate(case, tuning), case.gold) for case in cases]
        scaling = fit_scaling(answers, temperature=steps.temperature, bias=steps.bias)
        if steps.temperature:
            tuning = tuning.but(
                temperature=tuning.temperature | {question.type: scaling.temperature}
            )
        if steps.bias:
            bias = Bias(
                type=question.type,
                options=dict(zip(question.names, scaling.bias, strict=True)),
                # Every noul has the same options, so they do not say what the bias is about.
                question=shared_instructions(cases) if question.type == "noul" else None,
                descriptions=question.descriptions if _are_described_alike(cases) else None,
            )
            tuning = tuning.but(bias=[*tuning.bias, bias])
        return tuning

    def _priors(self, cases: Sequence[Case], by_letters: bool) -> dict[int, list[float]]:
        units = {case.unit for case in cases}
        by_size: dict[int, list[Estimate]] = defaultdict(list)
        for case in self.rotated:
            size = len(case.item.question.options)
            turns = self.readings.turns(self.style, case, size)
            if case.unit in units and all(turn.by_letters == by_letters for turn in turns):
                by_size[size] += [turn.estimate for turn in turns]
        return {
            size: fit_position_prior(estimates)
            for size, estimates in sorted(by_size.items())
            if len(estimates) >= _FEWEST_FOR_A_PRIOR * size
        }


def loss_of(estimate: Estimate, gold: int) -> float:
    return log_loss(estimate.probabilities[gold] or estimate.high[gold])


def _entropy(estimate: Estimate) -> float:
    return -sum(p * math.log(p) for p in estimate.probabilities if p)


def by_type(cases: Sequence[Case]) -> dict[QuestionType, list[Case]]:
    groups: dict[QuestionType, list[Case]] = defaultdict(list)
    for case in cases:
        groups[case.item.question.type].append(case)
    return groups


def shared_options(cases: Sequence[Case]) -> tuple[str, ...] | None:
    """The option list, if every row has the same one and its names differ."""
    first, *others = {case.item.question.names for case in cases}
    return None if others or len(set(first)) < len(first) else first


def shared_instructions(cases: Sequence[Case]) -> str | None:
    first, *others = {case.item.question.text.strip() for case in cases}
    return None if others else first


def _are_described_alike(cases: Sequence[Case]) -> bool:
    return len({case.item.question.options for case in cases}) == 1


def fullest_calibration(cases: Sequence[Case]) -> dict[QuestionType, Steps]:
    """Prompts and rotations are compared after this, or mere timidity would win."""
    return {
        kind: Steps(temperature=True, bias=bool(shared_options(own)))
        for kind, own in by_type(cases).items()
    }
