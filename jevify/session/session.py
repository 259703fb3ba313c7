"""The one owner of what exactly is asked, and of whether the proof still holds."""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import replace
from functools import cache, partial
from math import inf
from typing import TYPE_CHECKING, Self

from jevify.core.answers import Response
from jevify.core.errors import InputError, VerificationError
from jevify.core.flags import flag, is_command_line
from jevify.core.images import ImageSource
from jevify.core.progress import Advance
from jevify.core.questions import Question, State
from jevify.core.tracing import because
from jevify.prompting.labels import LABELS_VERSION
from jevify.prompting.wording import Style, refuse_cloze_of_pictures
from jevify.reading import canaries
from jevify.recipe.record import RungName
from jevify.recipe.schema import Recipe
from jevify.rungs.protocol import Scored
from jevify.session.asker import Asker, Job, Outcome, Result
from jevify.session.pictures import PictureNeed
from jevify.session.run import WAITING_FOR_A_BATCH, CheckedRun, Kept, Method, ReadRequest
from jevify.session.setups import Setups
from jevify.session.watch import DriftWatch
from jevify.wire.ledger import Ledger, counting
from jevify.wire.restart_signals import RestartSignals

# What a plain question does not need is imported on use, so that `ask` starts quickly.
if TYPE_CHECKING:
    from jevify.session.whole_rows import WholeRows

CHECK_EVERY = 60.0


class Session:
    """An answer waits for a check if the last is older than `max_age` seconds, or in doubt.

    The first answer is checked too. With `trusts_probe` the probe stands for that check, at the
    address that was probed.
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
        trusts_probe: bool = False,
    ) -> None:
        if not max_age > 0:
            raise InputError(f"{flag('check_every')} must be a number of seconds above 0.")
        self.recipe = recipe = recipe if url is None else recipe.at(url)
        self.record = recipe.proven()
        self.record.refuse_if_outdated(recipe.probe_command)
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
        self._asker = Asker(recipe, self.setups, self.has_moved)
        source = self._asker.source
        self.model = source.recipe.endpoint.model or ""
        self.width = self._asker.width
        self.servers = 1
        self.is_waited_for = False  # whether each check holds up an answer, and so is sent at once
        self._max_age = inf if recipe.endpoint.is_local else max_age
        self._proven_here: set[bool] = set()
        self._read_whole = 0
        self._check_rungs = cache(partial(source.rungs_for_checks, self.record))
        self._has_checked_weights = False
        # A `jevify serve` checks its own model, and each of its replies says which that is.
        trusts_probe = trusts_probe or bool(self.record.proof.served_recipe)
        self.watch = DriftWatch(
            self._prove,
            source.channel.http.restart_signals if source.channel else RestartSignals(),
            recipe.named_in,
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
        seen = await self._asker.loader.state(state, list(questions.values()), images)
        has_images = False
        for question in questions.values():
            if question.prompt:
                question.prompt.checked(seen.values)
            elif len(seen.pictures) > len(seen.images) and seen.values:
                raise InputError(
                    "Only a prompt file takes a picture as a value. Give it among the images, "
                    "and write <image 1> where it belongs."
                )
            loaded = await self._asker.loader.question(question)
            self._asker.pictures.require(need := PictureNeed.of(seen, loaded, self.setups.style))
            has_images |= bool(need.images)

        async def read() -> list[Outcome]:
            for question in questions.values():
                await self._asker.prove(question, [seen])
            with counting(ledger):
                outcomes = await self._asker.answer_all(seen, list(questions.values()), pack=pack)
            if any(reading.is_certain for one in outcomes for reading in one.readings):
                self.watch.distrust_the_probe()
            return outcomes

        ledger = Ledger()
        # Another address sees no state before it has passed. Nor may a canary come between two
        # questions, where it would take the state's place in the cache.
        beside = not (self.has_moved or self.recipe.endpoint.is_local) and (
            self.record.fan_out or len(questions) == 1
        )
        if not self.has_moved:
            self.watch.hurry(images=has_images)
        outcomes = await self.watch.guarded(read, self._max_age, images=has_images, beside=beside)
        if caveat := self._left_unchecked():
            outcomes = [
                one._replace(answer=replace(one.answer, warnings=(*one.answer.warnings, caveat)))
                for one in outcomes
            ]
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
        keep: Callable[[int, list[Scored]], None] | None = None,
    ) -> list[list[Scored]]:
        """Each context's continuations, as plain text.

        A text with no context begins after `start`, or after the model's own start token if
        that is True. `keep` gets each job's place and result as soon as a check has verified it.
        """
        from jevify.reading.likelihood import read_texts

        rung = self._asker.text_rung
        before = await rung.start_token() if start is True else start or None
        return await self._each_checked(
            lambda job: read_texts(rung, *job, window, before), jobs, advance, keep
        )

    async def write(
        self,
        jobs: Sequence[tuple[str, int, Sequence[str], float]],
        advance: Advance,
        keep: Callable[[int, str], None],
    ) -> list[str]:
        """Continue each plain text for up to so many tokens, with its stops and temperature."""
        if not (rungs := self._asker.raw_rungs):
            raise InputError(
                "This needs prompts without the chat template, which the recipe has not proven. "
                f"Probe with {flag('mode', 'raw')}."
            )
        return await self._each_checked(lambda job: rungs[0].write(*job), jobs, advance, keep)

    @asynccontextmanager
    async def whole_rows(self) -> AsyncIterator["WholeRows"]:
        """What is read inside counts only if this ends without an error."""
        from jevify.session.whole_rows import WholeRows

        rows = WholeRows(self._asker)
        await self.watch.check(images=rows.reads_images)
        try:
            yield rows
        except VerificationError:
            # A server that has changed is the likelier cause, and the one to name.
            await self.watch.check()
            raise
        await self.watch.check(images=rows.reads_images)

    async def guarded(self, read: Callable[[], Awaitable[Result]]) -> Result:
        """One read of `whole_rows`, with a check at intervals and after any sign."""
        with counting() as ledger, because("audit"):
            result = await self.watch.guarded(read, self._max_age)
        self._read_whole += ledger.requests
        return result

    @property
    def requests(self) -> int:
        """All that `whole_rows` has sent, the checks' too."""
        return self._read_whole + self.watch.requests

    @property
    def text_rung(self) -> RungName:
        """The rung that scores plain text. Raises if there is none."""
        return self._asker.text_rung.name

    def require_pictures(self, request: ReadRequest) -> None:
        """Refuse up front what is known not to work. A run proves the rest before it asks."""
        _, state, question, style, method = request
        if method == "cloze":
            refuse_cloze_of_pictures(state, question)
        self._asker.pictures.require(PictureNeed.of(state, question, style))

    def require(self, question: Question, method: Method) -> None:
        """Refuse up front what the recipe has not proven."""
        is_rotated = (self.setups.rotations or 1) > 1
        if question.prompt:
            if method != "labels" or is_rotated:
                raise InputError(
                    f"A {flag('prompt')} is sent as it is. "
                    f"Drop {flag('method')}, {flag('pack')} and {flag('rotations')}."
                )
            self._asker.rungs_of(question.prompt)
        elif method == "cloze":
            _ = self._asker.cloze_rung
        elif method == "packed":
            from jevify.reading.packing import packing_rung

            packing_rung(self._asker.rungs)

    async def fault_of(self, style: Style) -> str | None:
        """Why a prompt that the probe never sent cannot be trusted, if it cannot."""
        return await canaries.fault_of(self._asker.rungs, self.record, style.prefill, style.system)

    async def _each_checked(
        self,
        work: Callable[[Job], Awaitable[Result]],
        jobs: Sequence[Job],
        advance: Advance,
        keep: Callable[[int, Result], None] | None,
    ) -> list[Result]:
        results: dict[int, Result] = {}

        async def numbered(at: int) -> tuple[int, Result]:
            result = await work(jobs[at])
            advance(None)
            return at, result

        def commit(verified: list[tuple[int, Result]]) -> None:
            results.update(verified)
            if keep:
                for at, result in verified:
                    keep(at, result)

        width = WAITING_FOR_A_BATCH if self.recipe.endpoint.is_local else self.width
        async with self.run(commit, images=False) as run:
            await run.each(numbered, range(len(jobs)), width)
        return [results[at] for at in range(len(jobs))]

    def _left_unchecked(self) -> str | None:
        if self._has_checked_weights or not self.watch.has_passed:
            return None
        how = f"run jevify probe {flag('check')}" if is_command_line() else "call check()"
        what = "weights" if self.record.token_counts else "weights and template"
        return (
            f"The server's {what} were not checked, because without logprobs that takes hundreds "
            f"of replies. To check them, {how}."
        )

    async def _prove(self, images: bool, hurried: bool) -> None:
        one_draw = hurried and self.record.rung == "sampled"
        if images not in self._proven_here:
            await canaries.check_canaries(
                self._check_rungs(one_draw=one_draw),
                self.record,
                self.recipe.prompt.system,
                images=images,
                width=self.width if hurried or self.is_waited_for else 1,
                weights=not one_draw,
            )
        self._has_checked_weights |= not one_draw
        if self.recipe.endpoint.is_local:
            # Weights in this process do not change.
            self._proven_here |= {False, images}
