"""One model at several addresses. Each has its own checks, and takes work when it has room.

A row's questions stay on one replica, so that its cache serves them. A slow replica leaves the last
rows to the others.
"""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import asynccontextmanager
from math import inf
from time import monotonic
from typing import Any, Generic, Self

from jevify.core.errors import CutPromptError, InputError, JevifyError, QuotaError, ServerError
from jevify.core.flags import flag
from jevify.core.progress import Progress
from jevify.recipe.schema import Recipe
from jevify.session.run import CheckedRun, Done, Kept, ReadRequest, by_state
from jevify.session.session import Session
from jevify.wire.http import backoff

_SECONDS_FOR_A_LATE_FIRST_CHECK = 3.0
_WEIGHT_OF_THE_LATEST = 0.1

# It holds each result with its key, and None for an item that was handed to another replica.
_Run = CheckedRun[tuple[bytes, Kept] | None]


class Replicas(Session):
    """A session whose runs are spread over several addresses. All else is asked at the first."""

    def __init__(
        self, recipe: Recipe, urls: Sequence[str], progress: Progress, **settings: Any
    ) -> None:
        addresses = [recipe.at(url).endpoint.url for url in urls]
        if repeated := [url for url in addresses if addresses.count(url) > 1]:
            raise InputError(
                f"{flag('url')} names {repeated[0]} twice. "
                f"Name it once, and raise {flag('concurrency')}."
            )
        super().__init__(recipe, url=urls[0], **settings)
        self.servers = len(urls)
        self._replicas = [_Replica(Session(recipe, url=url, **settings), progress) for url in urls]
        self.watch = self._replicas[0].session.watch

    async def close(self) -> None:
        await super().close()
        for replica in self._replicas:
            await replica.session.close()

    def run(self, commit: Callable[[list[Kept]], None], *, images: bool) -> Any:
        """A `SharedRun`, which a job uses as it does a `CheckedRun`."""
        return SharedRun(self._replicas, commit).checked(images=images)

    async def check(self, *, images: bool) -> None:
        if not any(replica.session.watch.has_passed for replica in self._replicas):
            async with SharedRun[None](self._replicas, lambda _: None).checked(
                images=images
            ) as run:
                await run.wait_for_a_replica()


class _Replica:
    def __init__(self, session: Session, progress: Progress) -> None:
        self.session = session
        self.failure: JevifyError | None = None
        self.is_shut_out = False
        self.is_new = True
        self.seconds_an_item = 0.0
        self._has_refused = False
        self._progress = progress
        self._name = f"The replica {session.recipe.endpoint.url}"

    @property
    def lag(self) -> float:
        """The seconds from taking an item until a check can verify it."""
        return self.seconds_an_item + self.session.watch.last_seconds

    def note_passed(self) -> None:
        if self.failure:
            self._progress.warn(f"{self._name} is back, and has passed its check.")
        self.failure, self.is_new = None, False

    def note_failed(self, error: JevifyError) -> None:
        failed_check = self.session.watch.failure
        self.is_shut_out = isinstance(error, QuotaError) or not isinstance(
            failed_check, ServerError
        )
        if self.is_shut_out or not self.failure:
            fate = "is left out" if self.is_shut_out else "gets no work until it passes a check"
            self._progress.warn(f"{self._name} {fate}. {error}")
        self.failure, self.is_new = error, False

    def note_refused(self, error: JevifyError) -> None:
        if not self._has_refused:
            self._progress.warn(f"{self._name} failed on an item that another answered. {error}")
        self._has_refused = True

    def note_silent(self) -> None:
        self._progress.warn(f"{self._name} had not answered its first check, and got no work.")
        self.is_new = False


class SharedRun(Generic[Kept]):
    """A `CheckedRun` on each replica, and one queue. What no check verifies goes back into it."""

    def __init__(self, replicas: Sequence[_Replica], commit: Callable[[list[Kept]], None]) -> None:
        self._replicas, self._commit = replicas, commit
        self._runs: list[_Run[Kept]] = []
        self._waiting: deque[list[ReadRequest]] = deque()
        # What each replica that has passed its check holds, by key, with when it was taken.
        self._taken: dict[_Replica, dict[bytes, tuple[ReadRequest, float]]] = {}
        # A replica may fail on an item that another answers. By key, those that have, and how.
        self._refusals: dict[bytes, dict[_Replica, JevifyError]] = {}
        self._handed: dict[_Replica, deque[list[ReadRequest]]] = {one: deque() for one in replicas}
        self._failed = {replica for replica in replicas if replica.is_shut_out}
        self._stop: BaseException | None = None
        self._is_over = False
        self._changed = asyncio.Event()
        self._answered, self._began = 0, monotonic()
        self._ask: Callable[[_Replica, _Run[Kept]], Awaitable[None]]

    @property
    def item_requests(self) -> int:
        return sum(run.item_requests for run in self._runs)

    @asynccontextmanager
    async def checked(self, *, images: bool) -> AsyncIterator[Self]:
        tasks = [asyncio.create_task(self._serve(one, images)) for one in self._replicas]
        try:
            yield self
            await self._hear_from_all()
        finally:
            self._is_over = True
            for task in tasks:
                task.cancel()
            # Each checks what it still holds.
            await asyncio.gather(*tasks, return_exceptions=True)

    async def map(
        self,
        requests: Sequence[ReadRequest],
        convert: Callable[[Done], Awaitable[Kept]],
        *,
        patience: float = inf,
    ) -> None:
        """As `CheckedRun.map`, but it ends only once all are committed.

        A request that is handed back is converted again, and only the last result is committed.
        """

        async def ask(replica: _Replica, run: _Run[Kept]) -> None:
            async def timed(done: Done) -> tuple[bytes, Kept] | None:
                if self._hand_on(replica, done):
                    return None
                seconds = monotonic() - self._taken[replica][done.request.key][1]
                usual = replica.seconds_an_item or seconds
                replica.seconds_an_item = usual + _WEIGHT_OF_THE_LATEST * (seconds - usual)
                self._answered += 1
                return done.request.key, await convert(done)

            await run.map(requests, timed, patience=patience, share=self._share(replica, waiting))

        waiting = deque(by_state(requests))
        self._ask, self._waiting = ask, waiting
        self._changed.set()
        await self._unless_stopped(lambda: not self._has_work())

    async def finish(self) -> None:
        """Nothing is held once `map` has ended."""

    async def wait_for_a_replica(self) -> None:
        await self._unless_stopped(lambda: self._has_work() or bool(self._taken))

    async def _unless_stopped(self, holds: Callable[[], bool]) -> None:
        await self._until(lambda: bool(self._stop) or holds())
        if self._stop:
            raise self._stop

    def _has_work(self) -> bool:
        if len(self._failed) == len(self._replicas):
            raise _none_left(self._replicas)
        return bool(self._waiting) or any(self._taken.values()) or any(self._handed.values())

    def _hand_on(self, replica: _Replica, done: Done) -> bool:
        """Give an item that failed here to a replica that has not tried it, if there is one."""
        key, outcome = done.request.key, done.outcome
        refusals = self._refusals.pop(key, {})
        if not isinstance(outcome, ServerError | CutPromptError):
            if not isinstance(outcome, JevifyError):
                for other, error in refusals.items():
                    other.note_refused(error)
            return False
        refusals[replica] = outcome
        others = [one for one in self._replicas if one not in refusals and one not in self._failed]
        if others:
            self._refusals[key] = refusals
            del self._taken[replica][key]
            self._handed[min(others, key=lambda one: len(self._handed[one]))].append([done.request])
            self._changed.set()
        return bool(others)

    async def _serve(self, replica: _Replica, images: bool) -> None:
        tries = 0
        while not (replica.is_shut_out or self._stop):
            try:
                await self._work(replica, images)
            except Exception as error:
                if isinstance(error, JevifyError) and not isinstance(error, InputError):
                    replica.note_failed(error)
                    self._failed.add(replica)
                else:
                    self._stop = error
            unchecked = (request for request, _ in self._taken.pop(replica, {}).values())
            self._waiting.extendleft(reversed(by_state(unchecked)))
            self._waiting.extendleft(self._handed[replica])
            self._handed[replica].clear()
            self._changed.set()
            if self._is_over:
                return
            await asyncio.sleep(backoff(tries := min(tries + 1, 10)))

    async def _work(self, replica: _Replica, images: bool) -> None:
        def commit(held: list[tuple[bytes, Kept] | None]) -> None:
            results = list(filter(None, held))
            self._commit([kept for _, kept in results])
            for key, _ in results:
                del self._taken[replica][key]
            self._changed.set()

        async with replica.session.run(commit, images=images) as run:
            replica.note_passed()
            self._runs.append(run)
            self._failed.discard(replica)
            self._taken[replica] = {}
            while True:
                self._changed.set()
                await self._until(lambda: self._is_wanted(replica))
                await self._ask(replica, run)
                await run.finish()

    def _share(
        self, replica: _Replica, waiting: deque[list[ReadRequest]]
    ) -> Iterator[list[ReadRequest]]:
        while (queue := self._handed[replica] or waiting) and self._is_wanted(replica):
            group, now = queue.popleft(), monotonic()
            self._taken[replica] |= {request.key: (request, now) for request in group}
            yield group

    def _is_wanted(self, replica: _Replica) -> bool:
        """A slow replica leaves the last items to the others, who would else wait for it."""
        if self._handed[replica]:
            return True
        if not (self._waiting and self._answered):
            return bool(self._waiting)
        items_left = len(self._waiting) * len(self._waiting[0])
        seconds_left = items_left * (monotonic() - self._began) / self._answered
        return replica.lag - min(one.lag for one in self._taken) <= seconds_left

    async def _until(self, holds: Callable[[], bool]) -> None:
        while not holds():
            self._changed.clear()
            await self._changed.wait()

    async def _hear_from_all(self) -> None:
        """So that a short run still names a replica that is at fault."""
        try:
            async with asyncio.timeout(_SECONDS_FOR_A_LATE_FIRST_CHECK):
                await self._until(lambda: not any(one.is_new for one in self._replicas))
        except TimeoutError:
            for replica in (one for one in self._replicas if one.is_new):
                replica.note_silent()


def _none_left(replicas: Sequence[_Replica]) -> JevifyError:
    failures = (replica.failure for replica in replicas if replica.failure)
    worst = max(failures, key=lambda failure: failure.exit_code)
    return worst.within(f"None of the {len(replicas)} replicas is left.")
