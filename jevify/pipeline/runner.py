"""The one loop under every job: ask what the store lacks, once, and store what a check verifies."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager
from functools import lru_cache
from math import inf
from typing import Protocol

from jevify.core import blocking
from jevify.core.content import Picture
from jevify.core.errors import InputError, JevifyError, UnavailableError
from jevify.core.files import MIB
from jevify.core.flags import flag
from jevify.core.images import Image
from jevify.core.progress import Advance, Progress
from jevify.core.questions import Question
from jevify.pipeline.cost import CostOfWords
from jevify.pipeline.evidence import exchange_of
from jevify.pipeline.planning import PlannedItem, Planner, Reply
from jevify.prompting.rotations import UNKNOWN_LANGUAGE, is_in_unknown_language
from jevify.prompting.wording import Style
from jevify.reading.adjusting import Readout, near_misses
from jevify.session import CheckedRun, Done, ReadRequest
from jevify.session.run import LITTLE_PATIENCE, MUCH_PATIENCE
from jevify.suites import Item

_ROWS_AT_ONCE = 1000
_BYTES_AT_ONCE = 32 * MIB
_BATCHES_BETWEEN_CHECKS = 4  # at most, so that rows which only repeat one another do not pile up
_SHARE_MISTAKEN_FOR_UNKNOWN = 0.01  # terse items in a known language that may look like another

# Items that are about the same, and so are asked together.
Row = Sequence[Item]
Take = Callable[[PlannedItem], None]

FAILED_BEFORE = Reply(JevifyError("It failed in an earlier run."))


class Store(Protocol):
    """Where a job keeps its answers."""

    def find(self, batch: Sequence[PlannedItem]) -> dict[bytes, Reply]:
        """By key, what it holds of their requests. A failure is given as `FAILED_BEFORE`."""

    def keep(self, verified: Sequence[PlannedItem]) -> None:
        """Each has a reply to all of its requests, and a later check has passed."""


class Runner:
    """Asks one model. It knows nothing of any job.

    A job with a list of rows calls `run`, after `recall` if its store can give back answers. One
    that chooses its rows as it goes opens `asking`. One with nothing left to ask calls `verify`.
    """

    def __init__(self, planner: Planner, progress: Progress) -> None:
        self.planner, self.session, self.progress = planner, planner.session, progress
        self.requests = 0  # without the checks
        self.patience: float = LITTLE_PATIENCE
        self.cost_of_words = CostOfWords(progress.warn)
        self._has_warned_of_language = False

    def close(self) -> None:
        blocking.wait(self.session.close())

    def require(self, questions: Iterable[Question], items: Iterable[Item]) -> None:
        """Refuse what cannot work, and warn of what will surprise.

        Of the `items`, only their pictures matter, so one of each kind is enough.
        """
        setups, method = self.session.setups, self.planner.method
        if method == "cloze" and (setups.rotations or 1) > 1:
            raise InputError(
                f"{flag('rotations')} does not work with {flag('method', 'cloze')}. Drop one."
            )
        misses: set[str] = set()
        for at, question in enumerate(questions):
            if not at:
                self.session.require(question, method)
            if not setups.fits:
                break
            tuning = setups.of(question).tuning
            misses.update(near_misses(question, tuning, setups.fits, method == "packed"))
        self._require_pictures(items)
        self.progress.warn(*setups.notices, *sorted(misses))

    def _require_pictures(self, items: Iterable[Item]) -> None:
        in_examples = bool(self.planner.examples and self.planner.examples.have_pictures)
        for batch in self.batches([item] for item in items if in_examples or item.pictures):
            for planned in batch:
                try:
                    for request in planned.requests.values():
                        self.session.require_pictures(request)
                except InputError as error:
                    raise error.within(planned.item.where) from None

    def recall(self, store: Store, rows: Iterable[Row], take: Take) -> Iterator[PlannedItem]:
        """`take` the items that the store can answer, and give the others."""
        for batch in self.batches(rows):
            stored = store.find(batch)
            for planned in batch:
                found = {one.key: stored.get(one.key) for one in planned.requests.values()}
                planned.replies = {
                    k: one for k, one in found.items() if one and one != FAILED_BEFORE
                }
                if planned.is_read:
                    self.patience = MUCH_PATIENCE
                    take(planned)
                else:
                    yield planned

    def run(
        self,
        store: Store,
        rows: Iterable[Row],
        advance: Advance,
        *,
        images: bool,
        take: Take = lambda _: None,
        thumbnail: Callable[[Image], str] | None = None,
    ) -> None:
        """What `take` is given counts only if this returns. The store gets only what counts."""

        async def work() -> None:
            async with self.asking(store, images=images, thumbnail=thumbnail) as asking:
                for batch in self.batches(rows):
                    await asking.ask(batch, advance)
                    for planned in batch:
                        take(planned)
                    await asking.end_batch()
                    await asyncio.sleep(0)  # so that an interrupt is noticed

        blocking.wait(work(), self.progress.say_interrupted)

    @asynccontextmanager
    async def asking(
        self,
        store: Store,
        *,
        images: bool,
        thumbnail: Callable[[Image], str] | None = None,
        stops_at: Callable[[JevifyError], bool] | None = None,
    ) -> AsyncIterator["Asking"]:
        """For a job that chooses what to ask from the answers so far.

        With `stops_at`, the run ends at any such failure, and never for a streak of others.
        """
        asking = Asking(self, store, thumbnail, stops_at)
        async with self.session.run(asking.commit, images=images) as asking.run:
            yield asking
        self.requests += asking.run.item_requests

    def verify(self, *, images: bool, insist: bool = False) -> None:
        """Before stored answers are used with nothing left to ask: is this still their model?

        A server that is off cannot be another model. It must be on if the user named an address,
        or if a gate is to speak for it and so `insist`s.
        """
        try:
            blocking.wait(self.session.check(images=images))
        except UnavailableError:
            if insist or self.session.has_moved:
                raise
            self.progress.warn(
                f"{self.session.recipe.endpoint.url} does not answer, so these are only the stored "
                f"answers of the model that was probed on {self.session.record.date}. They say "
                "nothing of that server as it is now."
            )

    def plan(
        self, items: Sequence[Item], style: Style | None = None, rotations: int | None = None
    ) -> list[PlannedItem]:
        batch = self.planner.plan(items, style, rotations)
        if not self._has_warned_of_language:
            rotated = (one for one in batch if any(one.requests) and not one.item.pair)
            unknown = sum(is_in_unknown_language(one.item.question) for one in rotated)
            if unknown > _SHARE_MISTAKEN_FOR_UNKNOWN * len(batch):
                self._has_warned_of_language = True
                self.progress.warn(UNKNOWN_LANGUAGE)
        return batch

    def batches(self, rows: Iterable[Row]) -> Iterator[list[PlannedItem]]:
        items: list[Item] = []
        count = size = 0
        for row in filter(None, rows):
            items += row
            count += 1
            size += len(row[0].about.text) + sum(map(_size, row[0].pictures))
            if count >= _ROWS_AT_ONCE * self.session.servers or size >= _BYTES_AT_ONCE:
                yield self.plan(items)
                items, count, size = [], 0, 0
        if items:
            yield self.plan(items)


class Asking:
    """One checked run. Open it with `Runner.asking`."""

    run: CheckedRun[tuple[bytes, Reply]]

    def __init__(
        self,
        runner: Runner,
        store: Store,
        thumbnail: Callable[[Image], str] | None,
        stops_at: Callable[[JevifyError], bool] | None,
    ) -> None:
        self._runner, self._store, self._stops_at = runner, store, stops_at
        # The items of one state come together, and share its thumbnails.
        self._thumbnail = thumbnail and lru_cache(maxsize=16)(thumbnail)
        # By key, the items that want a reply which is not yet read, or not yet verified.
        self._waiting: dict[bytes, list[PlannedItem]] = {}
        self._failures: dict[bytes, Reply] = {}
        self._batches_held = 0

    async def ask(self, batch: Sequence[PlannedItem], advance: Advance) -> None:
        """Give each item a reply to each of its requests."""
        stored = self._store.find(batch)
        waves: dict[tuple[bool, int], list[ReadRequest]] = {}
        for planned in batch:
            for shift, request in planned.requests.items():
                if self._is_to_be_sent(planned, request.key, stored):
                    # Prompts that begin alike go together, so that a prefix cache serves them.
                    order = shift if request.style.layout == "question_first" else 0
                    waves.setdefault((request.key in stored, order), []).append(request)
            if planned.is_read:
                advance(planned.credit)
        self._store.keep([one for one in batch if not one.unverified and one.failure])
        for (failed_before, _), requests in sorted(waves.items()):
            # What failed in an earlier run may all fail again, and must not stop this one.
            patience = inf if failed_before or self._stops_at else self._runner.patience
            await self.run.map(requests, lambda done: self._note(done, advance), patience=patience)

    async def end_batch(self) -> None:
        self._batches_held += 1
        if self._batches_held >= _BATCHES_BETWEEN_CHECKS:
            await self.run.finish()

    async def finish(self) -> None:
        """Verify all that was read. What has failed is tried again if it comes up again."""
        await self.run.finish()
        self._failures.clear()

    def commit(self, verified: list[tuple[bytes, Reply]]) -> None:
        finished = []
        for key, reply in verified:
            if isinstance(reply.outcome, JevifyError):
                self._failures[key] = reply
            for planned in self._waiting.pop(key):
                planned.replies[key] = reply
                planned.unverified -= 1
                if not planned.unverified:
                    finished.append(planned)
        self._store.keep(finished)
        self._batches_held = 0

    def _is_to_be_sent(self, planned: PlannedItem, key: bytes, stored: dict[bytes, Reply]) -> bool:
        """If not, the item gets the reply that there is, or waits for its twin's."""
        twins = self._waiting.get(key)
        reply = twins[0].replies.get(key) if twins else self._failures.get(key) or stored.get(key)
        if reply and reply is not FAILED_BEFORE:
            planned.replies[key] = reply
        if twins or key not in planned.replies:
            self._waiting.setdefault(key, []).append(planned)
            planned.unverified += 1
        return not twins and key not in planned.replies

    async def _note(self, done: Done, advance: Advance) -> tuple[bytes, Reply]:
        """A replica may hand a request back, which is then noted again."""
        key, outcome = done.request.key, done.outcome
        if isinstance(outcome, Readout):
            self._runner.patience = MUCH_PATIENCE
        elif self._stops_at and self._stops_at(outcome):
            raise outcome
        self._runner.cost_of_words.note(done)
        reply = Reply(outcome)
        if save := self._thumbnail:
            names = [await asyncio.to_thread(save, image) for image in done.images]
            reply = Reply(outcome, tuple(names), exchange_of(done))
        self._waiting[key][0].costs[key] = done.cost.requests, done.cost.input_tokens
        for planned in self._waiting[key]:
            is_new = key not in planned.replies
            planned.replies[key] = reply
            if is_new and planned.is_read:
                advance(planned.credit)
        return key, reply


def _size(picture: Picture) -> int:
    return len(picture) if isinstance(picture, bytes) else 0
