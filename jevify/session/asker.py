"""Questions about one state become answers. Whether they count is for the watch to say."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from functools import cached_property
from typing import NamedTuple, TypeVar

from jevify.core.answers import Answer
from jevify.core.custom_prompt import CustomPrompt
from jevify.core.errors import InputError
from jevify.core.images import ImageSource, load_image
from jevify.core.pdf import with_pdf_pages
from jevify.core.questions import Question, State, as_text
from jevify.core.rows import BOUND_THAT_MATTERS, LOW_LABEL_MASS
from jevify.core.tasks import each
from jevify.prompting import rotations
from jevify.prompting.wording import Style
from jevify.reading import adjusting
from jevify.reading.adjusting import RotatedReading
from jevify.reading.cloze import read_cloze
from jevify.reading.estimate import Estimate, moved_by
from jevify.reading.packing import read_packed
from jevify.reading.reader import Reading, read_question
from jevify.recipe.record import RungName
from jevify.recipe.schema import Recipe
from jevify.recipe.tunings import Tuning
from jevify.rungs import native
from jevify.rungs.protocol import ExactRung, Rung
from jevify.rungs.source import RungSource
from jevify.session.custom_prompts import prove_custom, rungs_for
from jevify.session.setups import Setup, Setups

MAX_IMAGES = 16

# Reading a shorter state again costs less than waiting for the cache.
_STATE_WORTH_CACHING = 200
_NATS_THAT_MATTER = 0.002

Job = TypeVar("Job")
Result = TypeVar("Result")


class Outcome(NamedTuple):
    """An answer, and the readings that it was made from."""

    answer: Answer
    estimate: Estimate
    readings: Sequence[Reading]


class Cloze(NamedTuple):
    """The summed logprob of each option's own text."""

    rung: RungName
    logprobs: list[float]


class Asker:
    """Turns a state and its questions into answers. The session decides if they count."""

    def __init__(self, recipe: Recipe, setups: Setups) -> None:
        self.recipe = recipe
        self.record = recipe.proven()
        self.setups = setups
        if self.record.rung == "native" and (setups.examples.pool or recipe.prompt.think_tokens):
            raise native.refusal("`examples` or think_tokens")
        self.source = RungSource(recipe, self.record)
        self.width = 1 if recipe.endpoint.is_local else recipe.endpoint.concurrency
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

    def rungs_of(self, own: CustomPrompt, images: int = 0) -> list[Rung]:
        """Those that an own prompt is read on, before it is proven."""
        if self.record.rung == "native":
            raise native.refusal("a prompt file")
        if images and not own.is_chat:
            raise own.error("text", "it cannot carry images. Use messages")
        mode = "chat" if own.is_chat else "raw"
        rungs = (
            self.rungs if mode == self.record.mode else [] if own.is_chat else self.raw_rungs[:1]
        )
        if not rungs:
            raise own.error(
                "messages" if own.is_chat else "text",
                f"this needs {mode} mode, which the recipe has not proven. "
                f"Probe with `mode={mode!r}`",
            )
        return rungs

    async def prove(self, question: Question, samples: Sequence[State]) -> None:
        """Once for each own prompt. jevify's wording was proven by the probe."""
        own = question.prompt
        if own is None:
            return
        rungs = self.rungs_of(own, max((len(state.images) for state in samples), default=0))
        async with self._proving:
            if own not in self._custom_rungs:
                checks = [await self.state(check.state, check.images) for check in own.checks]
                style = self.setups.style
                self._custom_rungs[own] = await prove_custom(
                    rungs, question, style, checks, samples
                )

    async def state(self, content: object, images: Sequence[ImageSource] = ()) -> State:
        images = images and await asyncio.to_thread(with_pdf_pages, images, MAX_IMAGES)
        self.require_images(len(images))
        edge = self.recipe.prompt.max_image_edge
        loaded = [await asyncio.to_thread(load_image, image, edge) for image in images]
        return State(as_text(content), tuple(loaded))

    def require_images(self, count: int) -> None:
        if count > MAX_IMAGES:
            raise InputError(f"{count} images are more than the limit of {MAX_IMAGES}.")
        proofs = self.record.rungs.values()
        reason = self.record.images_reason or "they were not tried"
        if count and not (self.record.images and any(proof.images for proof in proofs)):
            raise InputError(
                f"Images are not proven for this recipe: {reason}. "
                "Serve a vision model, then run jevify probe."
            )
        if count > 1 and not any(proof.several_images for proof in proofs):
            raise InputError(
                f"Only one image a question is proven for this recipe: {reason}. Send one."
            )

    async def answer_all(
        self, state: State, questions: Sequence[Question], *, pack: bool = False
    ) -> list[Outcome]:
        packed = await self._read_packed(state, questions) if pack else {}

        async def finish(at: int) -> Outcome:
            question = questions[at]
            if reading := packed.get(at):
                return self._outcome(question, self.setups.of(question), {0: reading}, packed=True)
            return await self.answer(state, question)

        return await self.on_one_state(finish, range(len(questions)), state)

    async def answer(self, state: State, question: Question, style: Style | None = None) -> Outcome:
        """In the question's own manner or, given a `style`, once and untuned."""
        setup = Setup(style) if style else self.setups.of(question)
        shown = self.setups.with_examples(setup.style, state.text, [question])
        shifts, rungs = (
            rotations.shifts(question, setup.rotations),
            self._rungs_for(state, question.prompt),
        )

        async def read(shift: int) -> Reading:
            return await read_question(rungs, state, rotations.rotated(question, shift), shown)

        readings = await self.on_one_state(read, shifts, state)
        return self._outcome(question, setup, dict(zip(shifts, readings, strict=True)))

    async def cloze(self, state: State, question: Question) -> Cloze:
        rung = self._exact_rung(self._rungs_for(state)) if state.images else self.cloze_rung
        style = self.setups.with_examples(self.setups.style, state.text, [question])
        return Cloze(rung.name, await read_cloze(rung, state, question, style))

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
        worth_caching = in_bulk or state.images or len(state.text) >= _STATE_WORTH_CACHING
        if len(jobs) == 1 or not (self.record.cache and worth_caching):
            return await each(work, jobs, self.width)
        first = await work(jobs[0])
        return [first, *await each(work, jobs[1:], self.width if self.record.fan_out else 1)]

    async def _read_packed(
        self, state: State, questions: Sequence[Question]
    ) -> dict[int, Reading | None]:
        """One conversation has one style, so questions are packed with those that share theirs."""
        by_style: dict[Style, list[int]] = {}
        for at, setup in enumerate(map(self.setups.of, questions)):
            if questions[at].prompt:
                continue
            if setup.rotations > 1 or setup.style.think_tokens:
                raise InputError("`pack` does not go with rotations or think_tokens. Drop one.")
            by_style.setdefault(setup.style, []).append(at)
        readings: dict[int, Reading | None] = {}
        for style, places in by_style.items():
            own = [questions[at] for at in places]
            shown = self.setups.with_examples(style, state.text, own)
            found = await read_packed(self._rungs_for(state), state, own, shown)
            readings.update(zip(places, found, strict=True))
        return readings

    def _rungs_for(self, state: State, own: CustomPrompt | None = None) -> list[Rung]:
        return rungs_for(self._custom_rungs[own] if own else self.rungs, len(state.images))

    def _advice_on_probing(self) -> str:
        return "It was probed before forced was tried: re-run the probe." * (
            "forced" not in self.record.rungs
        )

    def _exact_rung(self, among: Sequence[Rung]) -> ExactRung:
        for rung in among:
            if isinstance(rung, ExactRung) and not rung.proof.thinks:
                return rung
        proofs = self.record.rungs.values()
        in_raw_mode = any(p.proven and p.frame and p.mode != self.record.mode for p in proofs)
        advice = 'Probe with `mode="raw"`, or use' if in_raw_mode else "Use"
        raise InputError(
            "cloze needs prompt_logprobs, echo, forced or the embedded engine, and this recipe has "
            f'none of them proven. {advice} `method="labels"`. {self._advice_on_probing()}'.rstrip()
        )

    def _outcome(
        self, question: Question, setup: Setup, by_shift: dict[int, Reading], packed: bool = False
    ) -> Outcome:
        tuning, readings = setup.tuning, list(by_shift.values())
        labels = readings[0].tally.labels
        turns = [
            RotatedReading(shift, one.estimate, labels.are_letters)
            for shift, one in by_shift.items()
        ]
        estimate = adjusting.adjust(question, turns, tuning)
        mass = min(1.0, *(reading.tally.mass for reading in readings))
        answer = Answer(
            question=question,
            values=estimate.probabilities,
            raw_values=turns[0].estimate.probabilities if tuning or len(turns) > 1 else None,
            rung=readings[0].rung,
            labels=labels.kind,
            label_mass=None if readings[0].row.is_normalised else mass,
            error_bound=estimate.bound,
            noise=self._noise(question, estimate, tuning),
            unseen=tuple(at for at, value in enumerate(estimate.probabilities) if not value),
            abstained=None if packed else adjusting.abstains(question, estimate, tuning),
            flipped=adjusting.flips(turns) if len(turns) > 1 else None,
            packed=packed,
            warnings=_warnings(question, readings[0], mass, estimate.bound)
            + adjusting.near_misses(question, tuning, self.setups.fits, packed),
        )
        return Outcome(answer, estimate, readings)

    def _noise(self, question: Question, estimate: Estimate, tuning: Tuning | None) -> float:
        if (nats := self.record.imprecision) < _NATS_THAT_MATTER:
            return 0.0
        temperature = tuning.temperature.get(question.type, 1.0) if tuning else 1.0
        return moved_by(estimate.probabilities, nats / temperature)


def _warnings(question: Question, reading: Reading, mass: float, bound: float) -> tuple[str, ...]:
    found = [native.UNSEEN] * (reading.rung == "native")
    if mass < LOW_LABEL_MASS:
        found.append(
            f"Low label mass ({mass:.2g}): the model would rather say something else, such as "
            f"{reading.row.describe(3, without=reading.tally.labels.spellings)}."
        )
    if reading.row.samples:
        found.append(f"An estimate from {reading.row.samples} replies: within {bound:.2f} at 95%.")
    elif bound > BOUND_THAT_MATTERS:
        has_choice = question.type != "noul" and reading.tally.labels.kind == "words"
        found.append(
            f"Some spellings were not returned: a probability may be off by {bound:.2g}."
            + " Letters may do better: set prompt.labels: letters." * has_choice
        )
    return tuple(found)
