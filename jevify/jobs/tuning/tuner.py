"""Tuning from start to end: labelled rows in, a tuning block and its evidence out."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple, TypeVar

from jevify.core.errors import InputError
from jevify.core.flags import flag
from jevify.core.keys import short_digest
from jevify.jobs.tuning import candidates, judging
from jevify.jobs.tuning.prompt_race import ROUNDS, PromptRace
from jevify.jobs.tuning.readings import Readings
from jevify.jobs.tuning.result import TuningResult
from jevify.jobs.tuning.splitting import Case, one_of_each_unit, split
from jevify.jobs.tuning.step_choice import (
    FEWEST_OF_A_TYPE,
    choose_steps,
    rotations_for,
    sample_to_rotate,
)
from jevify.jobs.tuning.threshold import Verdict, find_threshold
from jevify.jobs.tuning.validation import UNTUNED, Validator, by_type, shared_options
from jevify.prompting.rotations import shifts
from jevify.prompting.wording import Style
from jevify.recipe.tunings import MOST_FIXED, Threshold, Tuning, scopes_of
from jevify.session import Session
from jevify.suites import Item

# If more rows than this fail, the rest are no fair sample.
_MOST_FAILED = 0.1

_Part = TypeVar("_Part", str, tuple[str, ...])


@dataclass(frozen=True)
class TuneOptions:
    """What the user wants of a tuning."""

    max_error: float | None = None
    think_tokens: int = 0
    prefer_speed: bool = False

    def __post_init__(self) -> None:
        if self.max_error is not None and not 1e-9 < self.max_error < 1:
            raise InputError(f"{flag('max_error')} must be between 0 and 1, such as 0.05.")
        if self.think_tokens < 0:
            raise InputError(f"{flag('think_tokens')} cannot be negative.")


class ReadingsNeeded(NamedTuple):
    """In readings. Each is one request, unless it needs reasoning or a follow-up request."""

    least: int
    most: int


class Tuner:
    """`session` must be untuned. Making a Tuner refuses what cannot work, and sends nothing."""

    def __init__(self, session: Session, items: Sequence[Item], chosen: TuneOptions) -> None:
        if chosen.think_tokens and session.record.proof.thinks:
            raise InputError(
                f"This model already thinks before each answer. Drop {flag('think_tokens')}."
            )
        self._session = session
        self._chosen = chosen
        self._fitting, self._held_out = split(items, chosen.max_error)
        _refuse_one_class(self._fitting)
        self._rivals = candidates.rivals(session, self._fitting, chosen.think_tokens)
        self._questions = [case.item.question for case in (*self._fitting, *self._held_out)]
        self._notes: list[str] = []
        self._failed = 0

    @property
    def cost(self) -> ReadingsNeeded:
        fitting, held_out, rivals = self._fitting, self._held_out, len(self._rivals)
        rotations = rotations_for(fitting)

        def rotated(cases: Sequence[Case]) -> int:
            return sum(len(shifts(case.item.question, rotations)) - 1 for case in cases)

        first_round = rivals * ROUNDS[0][0]
        race = seen = 0
        for rows, places in (*ROUNDS, (len(fitting), 1)):
            race, seen, rivals = race + rivals * (rows - seen), rows, min(rivals, places)
        if self._rivals:
            has_twin = candidates.faster_layout(self._session, self._session.setups.style, fitting)
            race += len(held_out) + len(fitting) * bool(has_twin)
        own = len(fitting) + len(held_out)
        least = own + first_round + rotated(sample_to_rotate(fitting))
        return ReadingsNeeded(least, own + race + rotated(fitting) + rotated(held_out))

    async def run(self, readings: Readings) -> TuningResult:
        session = self._session
        style, race, is_rescue = await self._choose_prompt(readings)
        fitting = await self._answered(readings, style, race.cases)
        tuning, flip_rate, notes = await choose_steps(readings, style, fitting)
        self._notes += notes

        # Every choice is made. Only now are the held-out rows asked.
        judged = answered = await self._answered(readings, style, self._held_out, tuning.rotations)
        if not is_rescue:
            judged = await self._answered(readings, session.setups.style, answered)
        own, tuned = Validator(readings, session.setups.style), Validator(readings, style)
        before = None if is_rescue else [own.estimate(case, UNTUNED) for case in judged]
        after = [tuned.estimate(case, tuning) for case in judged]
        old, new = judging.score(judged, before) if before else None, judging.score(judged, after)
        has_losses = old and old.log_loss is not None and new.log_loss is not None
        change = judging.loss_change(judged, before, after) if before and has_losses else None
        return TuningResult(
            tuning=tuning.but(
                applies_to=scopes_of(self._questions),
                identity=short_digest(session.recipe.identity()),
                labels_version=2 if session.setups.auto == "distinct" else 1,
                canaries=session.record.canaries,
                examples=session.setups.examples,
                prompt=None if style == session.setups.style else candidates.as_tuned(style),
                threshold=self._threshold(tuned, tuning, fitting, answered),
                rows=len(fitting),
                date=date.today().isoformat(),
            ),
            style=style,
            standings=race.standings,
            flip_rate=flip_rate,
            fitted_on=len(fitting),
            judged_on=len(judged),
            failed=self._failed,
            before=old,
            after=new,
            log_loss_change=change,
            is_worse=before is not None and judging.is_clearly_worse(judged, before, after),
            max_error=self._chosen.max_error,
            has_custom_prompt=bool(self._questions[0].prompt),
            notes=self._notes,
        )

    async def _choose_prompt(self, readings: Readings) -> tuple[Style, PromptRace, bool]:
        """The prompt, its race, and whether it stands in for one that fails."""
        own = self._session.setups.style
        for cases in (self._fitting[: ROUNDS[0][0]], self._fitting):
            failed = len(cases) - len(await readings.read(own, cases))
            # A few rows may hold more than their share of failures, so they must hold twice it.
            if failed > _MOST_FAILED * len(cases) * (1 if cases is self._fitting else 2):
                race = PromptRace(readings, self._fitting, notes=self._notes)
                if rescuer := await race.rescue(self._rivals):
                    self._notes.append(
                        f"The recipe's own prompt failed on {failed} of {len(cases)} rows, so it "
                        "was replaced, and has no metrics."
                    )
                    return rescuer, race, True
                break
        race = PromptRace(readings, await self._answered(readings, own, cases), notes=self._notes)
        return await race.run(self._rivals, self._chosen.prefer_speed), race, False

    async def _answered(
        self, readings: Readings, style: Style, cases: Sequence[Case], rotations: int = 1
    ) -> list[Case]:
        answered = await readings.read(style, cases, rotations)
        failed = len(cases) - len(answered)
        for case in cases:
            if error := readings.failure(style, case, rotations):
                count = f"{failed} of {len(cases)} rows failed"
                if failed > _MOST_FAILED * len(cases):
                    raise error.within(f"{count}, too many to tune. Item {case.item.id}:")
                self._notes.append(f"{count} and are left out. Item {case.item.id}: {error}")
                break
        self._failed += failed
        return answered

    def _threshold(
        self, tuned: Validator, tuning: Tuning, fitting: Sequence[Case], answered: Sequence[Case]
    ) -> Threshold | None:
        max_error = self._chosen.max_error
        if max_error is None:
            return None

        def verdict(case: Case) -> Verdict:
            values = tuned.estimate(case, tuning).probabilities
            return Verdict(max(values), values.index(max(values)) != case.gold, case.unit)

        cut = find_threshold(list(map(verdict, fitting)), list(map(verdict, answered)), max_error)
        if cut is None:
            return None
        # A row that failed is a row without an answer.
        asked, rows = self._questions, one_of_each_unit(self._held_out)
        lists = _if_few({question.names for question in asked})
        descriptions = (
            _if_few({tuple(question.descriptions) for question in asked}) if lists else []
        )
        return Threshold(
            probability=cut.probability,
            max_error=max_error,
            coverage=round(cut.answered / len(rows), 4),
            rows=len(rows),
            answered=cut.answered,
            wrong=cut.wrong,
            types=sorted({case.item.question.type for case in rows}),
            questions=_if_few({question.text.strip() for question in asked}),
            option_lists=list(map(list, lists)),
            descriptions=list(map(list, descriptions)),
        )


def _refuse_one_class(cases: Sequence[Case]) -> None:
    """A fit would learn to give that answer whatever it is asked, and its test would agree."""
    for own in by_type(cases).values():
        names, golds = shared_options(own), {case.gold for case in own}
        if names and len(golds) == 1 and len(own) >= FEWEST_OF_A_TYPE:
            raise InputError(
                f"All {len(own):,} rows to fit on have the answer {names[golds.pop()]!r}, so a "
                "tuning would favour it everywhere. Tune on a random sample that holds the other "
                f"answers too, such as {flag('limit')} draws from a whole file."
            )


def _if_few(values: set[_Part]) -> list[_Part]:
    return sorted(values) if len(values) <= MOST_FIXED else []
