"""Many prompts, in an order that a cache can serve. A result is held until a later check passes."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager, suppress
from itertools import chain, islice
from math import inf
from typing import Generic, Literal, NamedTuple, Protocol, Self, TypeVar

from jevify.core.content import Picture, loaded
from jevify.core.errors import InputError, JevifyError, QuotaError, TimedOutError, UnavailableError
from jevify.core.images import Image
from jevify.core.questions import Question, State
from jevify.core.rows import Row
from jevify.core.tasks import drain
from jevify.prompting.wording import Style
from jevify.reading.adjusting import Readout
from jevify.session.asker import Asker, Job, Result
from jevify.session.pictures import PictureNeed
from jevify.session.watch import DriftWatch, UncheckedOriginError
from jevify.wire.failures import LONGEST_WAIT
from jevify.wire.http import backoff
from jevify.wire.ledger import Ledger, counting

Method = Literal["labels", "packed", "cloze"]
Kept = TypeVar("Kept")

# So many times a check's cost is spent between two checks, which leaves room in 2% for the first
# and the last. One comes early, so that a run which is cut off soon still keeps something.
_WORK_BETWEEN_CHECKS = 150
_WORK_BEFORE_THE_SECOND = 30
_SECONDS_BETWEEN_CHECKS = 60
_LEAST_TOKENS = 10  # what a request counts for if it was cached, or the server does not say
_FAILURES_BEFORE_A_CHECK = 10
_SAMPLES = 3
# The signal may have reached the server too, which can hang as it shuts down.
_SECONDS_AFTER_AN_INTERRUPT = 60
NO_STATE = State()
WAITING_FOR_A_BATCH = 32

# How many items may fail alike in a row: while none has been answered, and after that.
LITTLE_PATIENCE, MUCH_PATIENCE = 20, 100


class ReadRequest(NamedTuple):
    """One prompt to read, once and untuned. Requests with one key are the same request."""

    key: bytes
    state: State
    question: Question
    style: Style
    method: Method = "labels"

    @property
    def subject(self) -> object:
        return self.key if self.state == NO_STATE else self.state

    @property
    def pictures(self) -> tuple[Picture, ...]:
        """Its own, without the examples'."""
        return self.state.pictures + self.question.pictures


class HasSubject(Protocol):
    """A request or an item. Those with equal subjects are about the same."""

    @property
    def subject(self) -> object: ...
    @property
    def pictures(self) -> tuple[Picture, ...]: ...


Asked = TypeVar("Asked", bound=HasSubject)


class Done(NamedTuple):
    """A request, its own pictures as they were sent, and its readout or its failure."""

    request: ReadRequest
    images: tuple[Image, ...]
    outcome: Readout | JevifyError
    cost: Ledger
    row: Row | None = None  # the answer row, where one was read


class CheckedRun(Generic[Kept]):
    """Open one with `Session.run`. `commit` gets the results that a later check has verified."""

    def __init__(
        self, asker: Asker, watch: DriftWatch, commit: Callable[[list[Kept]], None]
    ) -> None:
        self._asker = asker
        self._watch = watch
        self._commit = commit
        self._held: list[Kept] = []
        self._holds_images = False
        self._checking = asyncio.Lock()
        self._failure: JevifyError | None = None
        self._work_due = min(_WORK_BEFORE_THE_SECOND, _WORK_BETWEEN_CHECKS)
        self._spent = Ledger()
        self._spent_at_check = (0, 0)

    @property
    def requests(self) -> int:
        """All that were sent, the checks' too."""
        return self._spent.requests + self._watch.requests

    @property
    def item_requests(self) -> int:
        """Those that were sent for items, and not for checks."""
        return self._spent.requests

    @asynccontextmanager
    async def checked(self, *, images: bool) -> AsyncIterator[Self]:
        await self._watch.check(images=images)
        try:
            with counting() as self._spent:
                try:
                    yield self
                except JevifyError as error:
                    if not (self._failure or isinstance(error, QuotaError)):
                        await self.finish()
                    raise
                await self.finish()
        except asyncio.CancelledError:
            # Also in the middle of the last check, which is then made again.
            with suppress(JevifyError, TimeoutError):
                await asyncio.wait_for(self.finish(), _SECONDS_AFTER_AN_INTERRUPT)
            raise

    async def map(
        self,
        requests: Sequence[ReadRequest],
        convert: Callable[[Done], Awaitable[Kept]],
        *,
        patience: float = inf,
        share: Iterator[list[ReadRequest]] | None = None,
    ) -> None:
        """Read each, and hold what `convert` makes of its readout or its own failure.

        The run gives up once `patience` in a row have failed alike. Given a `share` of the
        requests, it reads only those, and takes each state's as it has room.
        """
        asker, groups, streak = self._asker, by_state(requests), _Streak(patience)

        async def hold(done: Done) -> None:
            self._held.append(await convert(done))
            self._holds_images |= bool(done.images) or any(
                one.pictures for one in done.request.style.examples
            )
            # The canaries tell items that fail from a server that does.
            is_suspect = streak.add(done.outcome)
            if not self._checking.locked() and (is_suspect or self._is_due()):
                await self._check()

        async def read_group(group: Sequence[ReadRequest]) -> None:
            try:
                state = await asker.loader.state(group[0].state, [one.question for one in group])
            except InputError as error:
                for request in group:
                    await hold(Done(request, (), error, Ledger()))
                return

            async def read(request: ReadRequest) -> None:
                await hold(await self._read(state, request))

            packed = await self._read_packed(state, group)
            for done in packed.values():
                await hold(done)
            if rest := [request for request in group if request.key not in packed]:
                await asker.on_one_state(read, rest, state, in_bulk=True)

        if not groups:
            return
        await self._prove(requests)
        shares_a_prefix = requests[0].style.shares_a_prefix
        queue = share or iter(groups)
        if asker.record.cache and shares_a_prefix:
            await drain(read_group, islice(queue, 1), 1)
        await drain(read_group, queue, min(self._width(groups, shares_a_prefix), len(groups)))

    async def each(
        self, work: Callable[[Job], Awaitable[Kept]], jobs: Sequence[Job], width: int
    ) -> None:
        """Hold what `work` makes of each job. The first failure ends the run."""

        async def hold(job: Job) -> None:
            outcome, _ = await self._attempt(lambda: work(job))
            if isinstance(outcome, JevifyError):
                raise outcome
            self._held.append(outcome)
            if not self._checking.locked() and self._is_due():
                await self._check()

        await drain(hold, jobs, min(width, len(jobs)))

    async def finish(self) -> None:
        """Commit all that is held, once a check has passed."""
        if self._held:
            await self._check()

    async def _prove(self, requests: Sequence[ReadRequest]) -> None:
        """What their pictures need, and each custom prompt on its first few states."""
        asker, most = self._asker, PictureNeed()
        for _, state, question, style, _ in requests:
            try:
                asker.pictures.require(need := PictureNeed.of(state, question, style))
            except InputError:
                continue  # It fails by itself.
            most = most.joined_with(need)
        await asker.pictures.able(asker.rungs, most)
        samples: dict[Question, list[State]] = {}
        for _, state, question, _, _ in requests:
            if question.prompt and len(own := samples.setdefault(question, [])) < _SAMPLES:
                with suppress(InputError):
                    own.append(await asker.loader.state(state, [question]))
        for question, states in samples.items():
            await asker.prove(question, states)

    def _width(self, groups: list[list[ReadRequest]], shares_a_prefix: bool) -> int:
        """How many states to ask about at once."""
        asker = self._asker
        reuses = shares_a_prefix or any(len(group) > 1 for group in groups)
        if reuses and asker.record.cache and not asker.record.fan_out:
            # Each slot has its own cache: side by side, all compute the prefix or evict it.
            return 1
        if asker.recipe.endpoint.is_local and groups[0][0].method == "cloze":
            return 1 if any(group[0].pictures for group in groups) else WAITING_FOR_A_BATCH
        return asker.width

    async def _read(self, state: State, request: ReadRequest, again: bool = False) -> Done:
        asker, question, style = self._asker, request.question, request.style
        images, row = state.pictures, None

        async def read() -> Readout:
            nonlocal images, row
            images = state.pictures + (await asker.loader.question(question)).pictures
            if request.method == "cloze":
                return await asker.cloze(state, question, style)
            reading = await asker.read(state, question, style)
            row = reading.row
            return reading.readout()

        outcome, cost = await self._attempt(read)
        if isinstance(outcome, UnavailableError):
            await self._check(if_needed=True)
            if not (again or isinstance(outcome, TimedOutError)):
                return await self._read(state, request, again=True)
        return Done(
            request, loaded(images), outcome, cost, row if isinstance(outcome, Readout) else None
        )

    async def _read_packed(self, state: State, group: Sequence[ReadRequest]) -> dict[bytes, Done]:
        """Nothing if it failed. Asked one by one, only the questions at fault will."""
        if len(packs := [request for request in group if request.method == "packed"]) < 2:
            return {}
        questions, styles = [one.question for one in packs], [one.style for one in packs]
        readings, cost = await self._attempt(
            lambda: self._asker.read_packed(state, questions, styles)
        )
        if isinstance(readings, JevifyError):
            return {}
        found = {}
        for at, reading in readings.items():
            readout = reading.readout(packed=True)
            found[packs[at].key] = Done(
                packs[at], loaded(state.pictures), readout, cost, reading.row
            )
            cost = Ledger(sent=cost.sent, rendered=cost.rendered)  # The first bears it all.
        return found

    async def _attempt(
        self, read: Callable[[], Awaitable[Result]]
    ) -> tuple[Result | JevifyError, Ledger]:
        """Raises only what must stop the run."""
        with counting() as cost:
            try:
                return await self._watch.from_checked_origins(read, self._check), cost
            except JevifyError as error:
                if isinstance(error, QuotaError) or error is self._failure:
                    raise
                if not isinstance(error, UncheckedOriginError):
                    self._watch.note_failure(error)
                return self._watch.named(error), cost

    def _is_due(self) -> bool:
        watch = self._watch
        if watch.needs_a_check or self._asker.recipe.endpoint.is_local:
            return True
        (tokens, requests), (tokens_then, requests_then) = self._work(), self._spent_at_check
        cost = watch.last_cost
        check_tokens = cost.input_tokens or _LEAST_TOKENS * cost.requests
        return tokens - tokens_then >= self._work_due * check_tokens and (
            requests - requests_then >= self._work_due * cost.requests
            or watch.age >= _SECONDS_BETWEEN_CHECKS
        )

    def _work(self) -> tuple[int, int]:
        spent = self._spent
        computed = spent.input_tokens - (spent.cached_tokens or 0)
        return max(computed, _LEAST_TOKENS * spent.requests), spent.requests

    async def _check(self, *, if_needed: bool = False) -> None:
        """Other items go on meanwhile. The check verifies only what was read before it."""
        async with self._checking:
            if self._failure:
                raise self._failure
            if if_needed and not self._watch.needs_a_check:
                return
            count, images = len(self._held), self._holds_images
            self._holds_images, self._spent_at_check = False, self._work()
            try:
                await self._wait_out_an_outage(images)
            except asyncio.CancelledError:
                self._holds_images |= images
                raise
            except JevifyError as error:
                self._failure = error
                raise
            self._work_due = _WORK_BETWEEN_CHECKS
            self._commit(self._held[:count])
            del self._held[:count]

    async def _wait_out_an_outage(self, images: bool) -> None:
        """What is held is lost with this check, so it outlasts a restart that one request won't."""
        for tries in range(1, self._asker.recipe.endpoint.retries + 1):
            try:
                return await self._watch.check(images=images)
            except UnavailableError as error:
                if isinstance(error, TimedOutError) or error.wait > LONGEST_WAIT:
                    raise
                await asyncio.sleep(error.wait + backoff(tries))
        return await self._watch.check(images=images)


class _Streak:
    """Items that fail alike, one after another."""

    def __init__(self, patience: float) -> None:
        self._patience = patience
        self._kind: type | None = None
        self._length = 0

    def add(self, outcome: object) -> bool:
        """Whether the streak is now worth a check. Raises if it is a lost cause."""
        if isinstance(outcome, InputError):
            return False
        self._length = self._length + 1 if type(outcome) is self._kind else 1
        self._kind = type(outcome)
        if not isinstance(outcome, JevifyError):
            self._patience = max(self._patience, MUCH_PATIENCE)
            return False
        if self._length >= self._patience:
            raise outcome.within(f"{self._length} items in a row failed in the same way. The last:")
        return self._length % _FAILURES_BEFORE_A_CHECK == 0


def by_state(asked: Iterable[Asked]) -> list[list[Asked]]:
    """A group for each state, and those that share their pictures one after another.

    The server's cache then still holds what they share, and so does ours.
    """
    groups: dict[object, list[Asked]] = {}
    for one in asked:
        groups.setdefault(one.subject, []).append(one)
    by_pictures: dict[object, list[list[Asked]]] = {}
    for place, group in enumerate(groups.values()):
        by_pictures.setdefault(frozenset(group[0].pictures) or place, []).append(group)
    return list(chain.from_iterable(by_pictures.values()))
