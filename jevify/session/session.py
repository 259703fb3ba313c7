"""A proven recipe and questions in, answers out. Everything that asks goes through here."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple, Self, TypeVar

from jevify.core.answers import Answer, Response
from jevify.core.errors import InputError
from jevify.core.images import ImageSource, load_image
from jevify.core.questions import Question, State, as_text
from jevify.core.rows import BOUND_THAT_MATTERS
from jevify.core.tasks import each
from jevify.prompting import rotations
from jevify.prompting.wording import Example, Style
from jevify.reading import adjusting, canaries
from jevify.reading.adjusting import Turn
from jevify.reading.cloze import read_cloze
from jevify.reading.estimate import Estimate
from jevify.reading.packing import read_packed
from jevify.reading.reader import Reading, read_question
from jevify.recipe.record import RungName
from jevify.recipe.schema import Recipe
from jevify.rungs.protocol import ExactRung, Rung
from jevify.rungs.source import Source
from jevify.wire.ledger import counting

LOW_LABEL_MASS = 0.5
MAX_IMAGES = 16

# Reading a shorter state again costs less than waiting for the cache.
_STATE_WORTH_CACHING = 200

Job = TypeVar("Job")
Done = TypeVar("Done")


class Outcome(NamedTuple):
    answer: Answer
    estimate: Estimate
    readings: Sequence[Reading]


class Asker:
    def __init__(
        self,
        recipe: Recipe,
        *,
        tuned: bool = True,
        rotations: int | None = None,
        examples: Sequence[Example] = (),
    ) -> None:
        if rotations is not None and rotations < 1:
            raise InputError("rotations must be 1 or more.")
        self.recipe = recipe
        self.record = recipe.proven()
        self.tuning = recipe.valid_tuning() if tuned else None
        self.notices: list[str] = []
        if tuned and recipe.tuning and not self.tuning:
            self.notices.append(
                "The recipe's tuning was made for other settings or weights, and is not applied. "
                "Run jevify tune again."
            )
        if self.tuning and (examples or rotations not in (None, self.tuning.rotations)):
            self.notices.append(
                "The tuning was fitted without these examples or rotations, and is not applied."
            )
            self.tuning = None
        self.rotations = rotations or (self.tuning.rotations if self.tuning else 1)
        self.style = self._style(tuple(examples))
        self._source = Source(recipe, self.record)
        self._has_moved = recipe.has_moved
        self._has_checked = False
        self._checking = asyncio.Lock()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._source.close()

    @property
    def model(self) -> str:
        return self._source.recipe.endpoint.model or ""

    @property
    def width(self) -> int:
        """How many states to work on at once."""
        return 1 if self.recipe.endpoint.is_local else self.recipe.endpoint.concurrency

    @cached_property
    def rungs(self) -> list[Rung]:
        return self._source.proven_rungs(self.record)

    async def state(self, content: object, images: Sequence[ImageSource] = ()) -> State:
        if not images:
            return State(as_text(content))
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

    async def check(self, *, images: bool = False) -> None:
        """Make sure that the weights are those that were probed, and that images are seen."""
        await canaries.check_canaries(self.rungs, self.record, self.style.system, images=images)
        self._has_checked = True

    async def ask(
        self, state: State, questions: Mapping[str, Question], *, pack: bool = False
    ) -> tuple[Response, list[Outcome]]:
        with counting() as ledger:
            outcomes = await self.answer_all(state, list(questions.values()), pack=pack)
        response = Response(
            model=self.model,
            answers={key: one.answer for key, one in zip(questions, outcomes, strict=True)},
            input_tokens=ledger.input_tokens,
            output_tokens=ledger.output_tokens,
            requests=ledger.requests,
        )
        return response, outcomes

    async def answer_all(
        self, state: State, questions: Sequence[Question], *, pack: bool = False
    ) -> list[Outcome]:
        packed: Sequence[Reading | None] = [None] * len(questions)
        if pack:
            if self.rotations > 1 or self.style.think_tokens:
                raise InputError("--pack does not go with rotations or think_tokens. Drop one.")
            packed = await read_packed(await self._rungs_for(state), state, questions, self.style)

        async def finish(at: int) -> Outcome:
            if reading := packed[at]:
                return self._outcome(questions[at], [0], [reading], packed=True)
            return await self.answer(state, questions[at])

        return await self.on_one_state(finish, range(len(questions)), state)

    async def answer(self, state: State, question: Question) -> Outcome:
        shifts = rotations.shifts(question, self.rotations)

        async def read(shift: int) -> Reading:
            return await self.read(state, rotations.rotated(question, shift), self.style)

        return self._outcome(question, shifts, await self.on_one_state(read, shifts, state))

    async def read(self, state: State, question: Question, style: Style) -> Reading:
        reading = await read_question(await self._rungs_for(state), state, question, style)
        if not reading.row.samples and [token.logprob for token in reading.row.tokens] == [0]:
            # One token above floors is certainty, or a sampler that has begun to cut rows.
            await self._check_once()
        return reading

    async def cloze(self, state: State, question: Question) -> tuple[RungName, list[float]]:
        rungs = await self._rungs_for(state)
        rung = self.exact_rung(rungs) if state.images else self.cloze_rung
        return rung.name, await read_cloze(rung, state, question, self.style)

    @cached_property
    def cloze_rung(self) -> ExactRung:
        """Cloze mixes no rows, so on text any proven exact rung of the recipe's mode serves."""
        proofs = self.record.rungs.items()
        others = [
            self._source.rung(n, p) for n, p in proofs if p.frame and p.mode == self.record.mode
        ]
        return self.exact_rung([*self.rungs, *others])

    def exact_rung(self, among: Sequence[Rung]) -> ExactRung:
        for rung in among:
            if isinstance(rung, ExactRung) and not rung.proof.thinks:
                return rung
        proofs = self.record.rungs.values()
        in_raw_mode = any(p.proven and p.frame and p.mode != self.record.mode for p in proofs)
        raise InputError(
            "cloze needs prompt_logprobs, echo or the embedded engine, and this recipe has none "
            f"of them proven. {'Probe with --mode raw, or use' if in_raw_mode else 'Use'} "
            "--method labels."
        )

    async def on_one_state(
        self, work: Callable[[Job], Awaitable[Done]], jobs: Sequence[Job], state: State
    ) -> list[Done]:
        """The first job warms the cache. The rest fan out only where the cache survives that."""
        worth_caching = state.images or len(state.text) >= _STATE_WORTH_CACHING
        if len(jobs) == 1 or not (self.record.cache and worth_caching):
            return await each(work, jobs, self.width)
        first = await work(jobs[0])
        return [first, *await each(work, jobs[1:], self.width if self.record.fan_out else 1)]

    async def _rungs_for(self, state: State) -> list[Rung]:
        if self._has_moved:
            await self._check_once(images=bool(state.images))
        if not state.images:
            return self.rungs
        self.require_images(len(state.images))
        several = len(state.images) > 1
        return [r for r in self.rungs if (r.proof.several_images if several else r.proof.images)]

    async def _check_once(self, *, images: bool = False) -> None:
        async with self._checking:
            if not self._has_checked:
                await self.check(images=images)

    def _style(self, examples: tuple[Example, ...]) -> Style:
        prompt = self.recipe.prompt
        style = Style(
            self.record.mode,
            prompt.labels,
            self.record.prefill,
            prompt.system,
            prompt.layout,
            prompt.think_tokens,
            examples,
        )
        chosen = self.tuning and self.tuning.prompt
        return style.but(**chosen.model_dump()) if chosen else style

    def _outcome(
        self, question: Question, shifts: list[int], readings: list[Reading], packed: bool = False
    ) -> Outcome:
        tuning = self.tuning
        turns = [
            Turn(shift, reading.estimate, reading.tally.labels.are_letters)
            for shift, reading in zip(shifts, readings, strict=True)
        ]
        estimate = adjusting.adjust(question, turns, tuning)
        abstained = None if packed else adjusting.abstains(question, estimate, tuning)
        mass = min(1.0, *(reading.tally.mass for reading in readings))
        unseen = tuple(at for at, value in enumerate(estimate.probabilities) if not value)
        answer = Answer(
            question=question,
            values=estimate.probabilities,
            raw_values=turns[0].estimate.probabilities if tuning or len(turns) > 1 else None,
            rung=readings[0].rung,
            label_mass=mass,
            error_bound=estimate.bound,
            unseen=unseen,
            abstained=abstained,
            flipped=adjusting.flips(turns) if len(turns) > 1 else None,
            packed=packed,
            warnings=_warnings(readings[0], mass, estimate.bound)
            + adjusting.near_misses(question, tuning, packed),
        )
        return Outcome(answer, estimate, readings)


def _warnings(reading: Reading, mass: float, bound: float) -> tuple[str, ...]:
    found = []
    if mass < LOW_LABEL_MASS:
        found.append(
            f"Low label mass ({mass:.2g}): the model would rather say {reading.row.describe(3)}."
        )
    if reading.row.samples:
        found.append(f"An estimate from {reading.row.samples} replies: within {bound:.2f} at 95%.")
    elif bound > BOUND_THAT_MATTERS:
        found.append(f"Some spellings were not returned: a probability may be off by {bound:.2g}.")
    return tuple(found)
