"""Questions about one state become answers. Whether they count is for the watch to say."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple, TypeVar

from jevify.core.answers import Answer
from jevify.core.custom_prompt import CustomPrompt
from jevify.core.errors import InputError
from jevify.core.flags import flag
from jevify.core.positions import PositionTotals
from jevify.core.questions import Question, State
from jevify.core.rows import BOUND_THAT_MATTERS, LOW_LABEL_MASS, UNVERIFIED
from jevify.core.tasks import each
from jevify.core.tracing import because
from jevify.prompting import rotations
from jevify.prompting.wording import Style
from jevify.reading import adjusting
from jevify.reading.adjusting import Readout
from jevify.reading.reader import Reading, read_cloze, read_question
from jevify.recipe.schema import Recipe
from jevify.rungs import native
from jevify.rungs.protocol import ExactRung, Rung
from jevify.rungs.source import RungSource
from jevify.session.pictures import PictureLoader, PictureNeed, PictureSupport
from jevify.session.setups import Setups

# Reading a shorter state again costs less than waiting for the cache.
_STATE_WORTH_CACHING = 200

Job = TypeVar("Job")
Result = TypeVar("Result")


class Outcome(NamedTuple):
    """An answer, and the readings that it was made from."""

    answer: Answer
    readings: Sequence[Reading]


class Asker:
    """Turns a state and its questions into answers. The session decides if they count."""

    def __init__(self, recipe: Recipe, setups: Setups, has_moved: bool) -> None:
        self.recipe = recipe
        self.record = recipe.proven()
        self.setups = setups
        if self.record.rung == "native" and (setups.examples or recipe.prompt.think_tokens):
            raise native.refusal(f"{flag('examples')} or prompt.think_tokens")
        self.source = RungSource(recipe, self.record)
        self.width = 1 if recipe.endpoint.is_local else recipe.endpoint.concurrency
        self.loader = PictureLoader(recipe.prompt.max_image_edge)
        self.pictures = PictureSupport(recipe, self.record, has_moved)
        self._custom_rungs: dict[CustomPrompt, list[Rung]] = {}
        self._proving = asyncio.Lock()

    @cached_property
    def rungs(self) -> list[Rung]:
        return self.source.proven_rungs(self.record)

    @cached_property
    def raw_rungs(self) -> list[Rung]:
        return self.source.raw_rungs(self.record)

    @cached_property
    def text_rung(self) -> ExactRung:
        for rung in self.raw_rungs:
            if isinstance(rung, ExactRung) and not rung.proof.thinks:
                return rung
        raise InputError(
            "Scoring a text needs prompt_logprobs, echo, forced or the embedded engine, and this "
            f"recipe has none of them proven on plain text. {self._advice_on_probing()}".rstrip()
        )

    def rungs_of(self, own: CustomPrompt) -> list[Rung]:
        """Those that a custom prompt is read on, before it is proven."""
        if self.record.rung == "native":
            raise native.refusal("a prompt file")
        mode = "chat" if own.is_chat else "raw"
        if mode == self.record.mode:
            return self.rungs
        if mode == "raw" and self.raw_rungs:
            return self.raw_rungs[:1]
        raise own.error(
            "messages" if own.is_chat else "text",
            f"this needs {mode} mode, which the recipe has not proven. "
            f"Probe with {flag('mode', mode)}",
        )

    async def prove(self, question: Question, samples: Sequence[State]) -> None:
        """Once for each custom prompt. jevify's wording was proven by the probe."""
        own = question.prompt
        if own is None:
            return
        from jevify.session.custom_prompts import prove_custom

        rungs = self.rungs_of(own)
        async with self._proving:
            if own not in self._custom_rungs:
                checks = [
                    await self.loader.state(State("", one.images, one.values), [question])
                    for one in own.checks
                ]
                style = self.setups.style
                with because("proof of the prompt file"):
                    self._custom_rungs[own] = await prove_custom(
                        rungs, question, style, checks, samples, self.pictures.able
                    )

    async def answer_all(
        self, state: State, questions: Sequence[Question], *, pack: bool = False
    ) -> list[Outcome]:
        """Each in its own style and rotations, with its tuning."""
        setups = list(map(self.setups.of, questions))
        packed: dict[int, Reading] = {}
        if pack:
            worded = [one for one, asked in zip(setups, questions, strict=True) if not asked.prompt]
            if any(one.rotations > 1 or one.style.think_tokens for one in worded):
                raise InputError(
                    f"{flag('pack')} does not go with rotations or think_tokens. Drop one."
                )
            packed = await self.read_packed(state, questions, [one.style for one in setups])

        async def answer(at: int) -> Outcome:
            question, (style, count, tuning) = questions[at], setups[at]
            shifts = rotations.shifts(question, count)

            async def read(shift: int) -> Reading:
                turned = rotations.rotated(question, shift)
                return packed.get(at) or await self.read(state, turned, style)

            readings = await self.on_one_state(read, shifts, state)
            readouts = [reading.readout(packed=at in packed) for reading in readings]
            found, _ = adjusting.answer_from(
                question, list(zip(shifts, readouts, strict=True)), tuning, self.record.imprecision
            )
            misses = self.setups.warnings(question, packed=at in packed)
            if (served := readings[0].row.served) and found.raw_values is None:
                found = replace(
                    found,
                    noise=served.noise,
                    abstained=served.abstained,
                    max_error=served.max_error,
                    flipped=served.flipped,
                )
            if count > 1:
                misses += rotations.warnings(question)
            return Outcome(replace(found, warnings=_warnings(found, readings) + misses), readings)

        return await self.on_one_state(answer, range(len(questions)), state)

    async def read(self, state: State, question: Question, style: Style) -> Reading:
        """`state` is loaded."""
        question, style = await self.loader.question(question), await self.loader.style(style)
        rungs = await self._rungs_for(state, question, style)
        reading = await read_question(rungs, state, question, style)
        wants_it_raw = not self.setups.is_tuned or (self.setups.rotations or 1) > 1
        if wants_it_raw and reading.row.served and reading.row.served.is_tuned:
            raise InputError(
                "The server is a jevify serve, which applies its own tuning and rotations. To ask "
                f"in another way, start it with {flag('tuned', False)}, or use the recipe that it "
                "serves."
            )
        return reading

    async def read_packed(
        self, state: State, questions: Sequence[Question], styles: Sequence[Style]
    ) -> dict[int, Reading]:
        """By place, those that one conversation could answer. It has one style."""
        from jevify.reading.packing import read_packed

        by_style: dict[Style, list[int]] = {}
        for at, style in enumerate(styles):
            if not questions[at].prompt:
                by_style.setdefault(style, []).append(at)
        readings: dict[int, Reading] = {}
        for style, places in by_style.items():
            own = [questions[at] for at in places]
            style = await self.loader.style(style)
            found = await read_packed(
                await self._rungs_for(state, own[0], style), state, own, style
            )
            readings |= {at: one for at, one in zip(places, found, strict=True) if one}
        return readings

    async def cloze(self, state: State, question: Question, style: Style) -> Readout:
        style, rung = await self.loader.style(style), self.cloze_rung
        if PictureNeed.of(state, question, style).images:
            rung = self._exact_rung(await self._rungs_for(state, question, style))
        return await read_cloze(rung, state, question, style)

    @cached_property
    def cloze_rung(self) -> ExactRung:
        """Cloze mixes no rows, so on text any proven exact rung of the recipe's mode serves."""
        proofs = self.record.rungs.items()
        others = [
            self.source.rung(n, p)
            for n, p in proofs
            if (p.frame or (p.proven and p.scores_by_id)) and p.mode == self.record.mode
        ]
        return self._exact_rung([*self.rungs, *others])

    async def on_one_state(
        self,
        work: Callable[[Job], Awaitable[Result]],
        jobs: Sequence[Job],
        state: State,
        *,
        in_bulk: bool = False,
    ) -> list[Result]:
        """The first job warms the cache. The rest fan out only where the cache survives that.

        `in_bulk`, nobody waits for this one state, so even a short one is computed once.
        """
        worth_caching = in_bulk or state.pictures or len(state.text) >= _STATE_WORTH_CACHING
        if len(jobs) == 1 or not (self.record.cache and worth_caching):
            return await each(work, jobs, self.width)
        first = await work(jobs[0])
        return [first, *await each(work, jobs[1:], self.width if self.record.fan_out else 1)]

    async def _rungs_for(self, state: State, question: Question, style: Style) -> list[Rung]:
        rungs = self._custom_rungs[question.prompt] if question.prompt else self.rungs
        return await self.pictures.able(rungs, PictureNeed.of(state, question, style))

    def _advice_on_probing(self) -> str:
        if "forced" in self.record.rungs:
            return ""
        return "An older jevify probed it, and did not try forced: re-run the probe."

    def _exact_rung(self, among: Sequence[Rung]) -> ExactRung:
        for rung in among:
            if isinstance(rung, ExactRung) and not rung.proof.thinks:
                return rung
        proofs = self.record.rungs.values()
        in_raw_mode = any(p.proven and p.frame and p.mode != self.record.mode for p in proofs)
        advice = f"Probe with {flag('mode', 'raw')}, or use" if in_raw_mode else "Use"
        raise InputError(
            "cloze needs prompt_logprobs, echo, forced or the embedded engine, and this recipe has "
            f"none of them proven. {advice} {flag('method', 'labels')}. "
            f"{self._advice_on_probing()}".rstrip()
        )


def _warnings(answer: Answer, readings: Sequence[Reading]) -> tuple[str, ...]:
    reading, bound, found = readings[0], answer.error_bound, []
    if reading.row.served:
        return tuple(
            dict.fromkeys(
                text for one in readings if one.row.served for text in one.row.served.warnings
            )
        )
    if reading.rung == "native":
        found.append(UNVERIFIED)
    if answer.label_mass is not None and answer.label_mass < LOW_LABEL_MASS:
        found.append(
            f"Low label mass ({answer.label_mass:.2g}): the model would rather say something else, "
            f"such as {reading.row.describe(3, without=reading.tally.labels.spellings)}."
        )
    if reading.row.samples:
        found.append(
            f"An estimate from {reading.row.samples} replies: with 95% confidence, each "
            f"probability is off by at most {bound:.2f}."
        )
    elif bound > BOUND_THAT_MATTERS:
        found.append(
            "The server did not list every spelling of the options, so a probability may be off "
            f"by {bound:.2g}."
        )
        if answer.type != "noul" and answer.labels == "words":
            found[-1] += " Letters may do better: set prompt.labels: letters in the recipe."
    positions = PositionTotals()
    positions.add(answer)
    return (*found, *positions.warnings())
