"""The one owner of what exactly is asked, and of whether the proof still holds."""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from math import inf
from typing import Self

from jevify.core.answers import Response
from jevify.core.errors import InputError, VerificationError
from jevify.core.flags import flag
from jevify.core.images import ImageSource
from jevify.core.progress import Advance
from jevify.core.questions import Question, State
from jevify.core.tasks import each
from jevify.prompting.labels import LABELS_VERSION
from jevify.prompting.wording import Style
from jevify.reading import canaries
from jevify.reading.likelihood import read_texts
from jevify.reading.packing import packing_rung
from jevify.recipe.record import RungName
from jevify.recipe.schema import Recipe
from jevify.rungs.protocol import Scored
from jevify.session.asker import Asker, Job, Outcome, Result
from jevify.session.run import WAITING_FOR_A_BATCH, CheckedRun, Kept, Method
from jevify.session.setups import Setups
from jevify.session.watch import DriftWatch
from jevify.session.whole_rows import WholeRows
from jevify.wire.ledger import counting
from jevify.wire.restart_signals import RestartSignals

CHECK_EVERY = 60.0


class Session:
    """An answer waits for a check if the last is older than `max_age` seconds, or in doubt.

    At the address that was probed, the probe stands for the first check if `trusts_probe`.
    """

    def __init__(
        self,
        recipe: Recipe,
        *,
        url: str | None = None,
        tuned: bool = True,
        rotations: int | None = None,
        examples: str | None = None,
        same_model: bool = False,
        labels_version: int = LABELS_VERSION,
        max_age: float = CHECK_EVERY,
        trusts_probe: bool = True,
    ) -> None:
        if not max_age > 0:
            raise InputError(f"{flag('check_every')} is a number of seconds above 0.")
        self.recipe = recipe = recipe if url is None else recipe.at(url)
        self.record = recipe.proven()
        self.setups = Setups(
            recipe,
            tuned=tuned,
            rotations=rotations,
            examples=examples,
            same_model=same_model,
            labels_version=labels_version,
        )
        self.same_model = same_model
        self.has_moved = bool(url) or recipe.has_moved
        self._asker = Asker(recipe, self.setups)
        source = self._asker.source
        self.model = source.recipe.endpoint.model or ""
        self.width = self._asker.width
        self.servers = 1
        self._max_age = inf if recipe.endpoint.is_local else max_age
        self._proven_here: set[bool] = set()
        self._read_whole = 0
        self.watch = DriftWatch(
            self._prove,
            source.channel.http.restart_signals if source.channel else RestartSignals(),
            trusts_probe=trusts_probe and not self.has_moved,
        )

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self.watch.close()
        await self._asker.source.close()

    async def ask(
        self,
        questions: Mapping[str, Question],
        state: State,
        images: Sequence[ImageSource] = (),
        *,
        pack: bool = False,
    ) -> tuple[Response, list[Outcome]]:
        """Answer questions about one state."""
        seen = await self._asker.load(state, images)
        for own in filter(None, (question.prompt for question in questions.values())):
            own.checked(seen.values)
        async with self.watch.guarding(self._max_age, images=bool(images)):
            for question in questions.values():
                await self._asker.prove(question, [seen])
            with counting() as ledger:
                outcomes = await self._asker.answer_all(seen, list(questions.values()), pack=pack)
            if any(reading.is_certain for one in outcomes for reading in one.readings):
                self.watch.distrust_the_probe()
        response = Response(
            model=self.model,
            answers={key: one.answer for key, one in zip(questions, outcomes, strict=True)},
            input_tokens=ledger.input_tokens,
            output_tokens=ledger.output_tokens,
            requests=ledger.requests,
        )
        return response, outcomes

    def run(
        self, commit: Callable[[list[Kept]], None], *, images: bool
    ) -> AbstractAsyncContextManager[CheckedRun[Kept]]:
        """Ask many items, with a check at the start, at intervals, at any sign and at the end."""
        return CheckedRun(self._asker, self.watch, commit).checked(images=images)

    async def check(self, *, images: bool) -> None:
        """Pass a check, unless one has passed already."""
        if not self.watch.has_passed:
            await self.watch.check(images=images)

    async def prove(self, question: Question) -> None:
        """Prove a custom prompt now, on its checks alone, and not on its first use."""
        await self._asker.prove(question, [])

    async def likelihoods(
        self,
        jobs: Sequence[tuple[str, Sequence[str]]],
        advance: Advance,
        *,
        window: int | None = None,
        start: str | bool = False,
    ) -> list[list[Scored]]:
        """Each context's continuations, as plain text.

        A text with no context begins after `start`, or after the model's own start token if
        that is True.
        """
        rung = self._asker.text_rung
        before = await rung.start_token() if start is True else start or None
        return await self._each_checked(
            lambda job: read_texts(rung, *job, window, before), jobs, advance
        )

    async def write(
        self, jobs: Sequence[tuple[str, int, Sequence[str], float]], advance: Advance
    ) -> list[str]:
        """Continue each plain text for up to so many tokens, with its stops and temperature."""
        if not (rungs := self._asker.raw_rungs):
            raise InputError(
                f"The recipe has not proven plain text. Probe with {flag('mode', 'raw')}."
            )
        return await self._each_checked(lambda job: rungs[0].write(*job), jobs, advance)

    @asynccontextmanager
    async def whole_rows(self) -> AsyncIterator[WholeRows]:
        """What is read inside counts only if this ends without an error."""
        rows = WholeRows(self._asker)
        await self.watch.check(images=rows.reads_images)
        try:
            yield rows
        except VerificationError:
            # A server that has changed is the likelier cause, and the one to name.
            await self.watch.check()
            raise
        await self.watch.check(images=rows.reads_images)

    @asynccontextmanager
    async def guarding(self) -> AsyncIterator[None]:
        """Around one read of `whole_rows`: a check at intervals, and after any sign."""
        async with self.watch.guarding(self._max_age, images=False):
            with counting() as ledger:
                yield
            self._read_whole += ledger.requests

    @property
    def requests(self) -> int:
        """All that `whole_rows` has sent, the checks' too."""
        return self._read_whole + self.watch.requests

    @property
    def text_rung(self) -> RungName:
        """The rung that scores plain text. Raises if there is none."""
        return self._asker.text_rung.name

    def require(self, question: Question, images: int, method: Method) -> None:
        """Refuse up front what the recipe has not proven."""
        self._asker.require_images(images)
        is_rotated = (self.setups.rotations or 1) > 1
        if question.prompt:
            if method != "labels" or is_rotated:
                raise InputError(
                    f"A {flag('prompt')} is sent as it is. "
                    f"Drop {flag('method')}, {flag('pack')} and {flag('rotations')}."
                )
            self._asker.rungs_of(question.prompt, images)
        elif method == "cloze":
            _ = self._asker.cloze_rung
        elif method == "packed":
            packing_rung(self._asker.rungs)

    async def fault_of(self, style: Style) -> str | None:
        """Why a prompt that the probe never sent cannot be trusted, if it cannot."""
        return await canaries.fault_of(self._asker.rungs, self.record, style.prefill, style.system)

    def unchecked_origins(self) -> list[str]:
        """Warnings of replies from a provider or build that no check happened to reach."""
        return [
            f"Some replies name the {field} {value!r}, which answered no check. If the address "
            "spreads requests over several servers, pin one."
            for field, value in sorted(
                self.watch.restart_signals.origins - self.watch.restart_signals.checked_origins
            )
        ]

    async def _each_checked(
        self, work: Callable[[Job], Awaitable[Result]], jobs: Sequence[Job], advance: Advance
    ) -> list[Result]:
        """For results that count only all together."""

        async def guarded(job: Job) -> Result:
            async with self.watch.guarding(self._max_age, images=False):
                result = await work(job)
            advance(None)
            return result

        await self.watch.check()
        results = await each(
            guarded, jobs, WAITING_FOR_A_BATCH if self.recipe.endpoint.is_local else self.width
        )
        await self.watch.check()
        return results

    async def _prove(self, images: bool) -> None:
        if images not in self._proven_here:
            system = self.recipe.prompt.system
            await canaries.check_canaries(self._asker.rungs, self.record, system, images=images)
        if self.recipe.endpoint.is_local:
            # Weights in this process do not change.
            self._proven_here |= {False, images}
