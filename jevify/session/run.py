"""Many items, in an order that a cache can serve. A result is held until a later check passes."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager, suppress
from itertools import islice
from math import inf
from typing import TYPE_CHECKING, Generic, Literal, NamedTuple, Self, TypeVar

from jevify.core.errors import InputError, JevifyError, QuotaError, TimedOutError, UnavailableError
from jevify.core.questions import Question, State
from jevify.core.tasks import drain
from jevify.prompting.wording import Style
from jevify.session.asker import Asker, Cloze, Outcome
from jevify.session.watch import DriftWatch
from jevify.wire.failures import LONGEST_WAIT
from jevify.wire.http import backoff
from jevify.wire.ledger import Ledger, counting

if TYPE_CHECKING:
    from jevify.suites import Item

Method = Literal["labels", "cloze"]
Kept = TypeVar("Kept")

# So many times a check's cost is spent between two checks, which leaves room in 2% for the first
# and the last. One comes early, so that a run which is cut off soon still keeps something.
_WORK_BETWEEN_CHECKS = 150
_WORK_BEFORE_THE_SECOND = 30
_SECONDS_BETWEEN_CHECKS = 60
_LEAST_TOKENS = 10  # what a request counts for if it was cached, or the server does not say
_FAILURES_BEFORE_A_CHECK = 10
_SAMPLES = 3
WAITING_FOR_A_BATCH = 32

# How many items may fail alike in a row: while none has been answered, and after that.
LITTLE_PATIENCE, MUCH_PATIENCE = 20, 100


class Done(NamedTuple):
    """An item that was asked, with its outcome or its failure."""

    item: "Item"
    state: State
    outcome: Outcome | Cloze | JevifyError
    cost: Ledger


class CheckedRun(Generic[Kept]):
    """Open one with `Session.run`. `commit` gets the results that a check has vouched for."""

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
                yield self
        except asyncio.CancelledError:
            with suppress(JevifyError):
                await self.finish()
            raise
        except JevifyError as error:
            if not (self._failure or isinstance(error, QuotaError)):
                await self.finish()
            raise
        await self.finish()

    async def map(
        self,
        items: Sequence["Item"],
        convert: Callable[[Done], Awaitable[Kept]],
        *,
        method: Method = "labels",
        pack: bool = False,
        style_of: Callable[["Item"], Style | None] = lambda _: None,
        patience: float = inf,
        share: Iterator[list["Item"]] | None = None,
    ) -> None:
        """Ask each item, and hold what `convert` makes of its outcome or its own failure.

        An item that `style_of` gives a style is asked in it, once and untuned. The run gives up
        once `patience` items in a row have failed alike. Given a `share` of the items, it asks
        only those, and takes each state's as it has room.
        """
        asker, groups, streak = self._asker, by_state(items), _Streak(patience)

        async def hold(done: Done) -> None:
            kept = await convert(done)
            self._held.append(kept)
            self._holds_images |= bool(done.state.images)
            # The canaries tell items that fail from a server that does.
            is_suspect = streak.add(done.outcome)
            if not self._checking.locked() and (is_suspect or self._is_due()):
                await self._check()

        async def ask_group(group: Sequence["Item"]) -> None:
            try:
                state = await asker.state(group[0].state, group[0].images)
            except InputError as error:
                for item in group:
                    await hold(Done(item, State(), error, Ledger()))
                return

            async def ask(item: "Item") -> None:
                await hold(await self._ask(state, item, method, style_of(item)))

            packed = await self._ask_packed(state, group) if pack and len(group) > 1 else []
            for done in packed:
                await hold(done)
            if not packed:
                await asker.on_one_state(ask, group, state, in_bulk=True)

        if not groups:
            return
        await self._prove(items)
        shares_a_prefix = self._shares_a_prefix(items[0], style_of(items[0]))
        width = self._width(groups, method, shares_a_prefix)
        queue = share or iter(groups)
        if asker.record.cache and shares_a_prefix:
            await drain(ask_group, islice(queue, 1), 1)
        await drain(ask_group, queue, min(width, len(groups)))

    async def finish(self) -> None:
        """Commit all that is held, once a check has passed."""
        if self._held:
            await self._check()

    async def _prove(self, items: Sequence["Item"]) -> None:
        """Each own prompt, on its first few items."""
        samples: dict[Question, list[State]] = {}
        for item in items:
            if (
                item.question.prompt
                and len(own := samples.setdefault(item.question, [])) < _SAMPLES
            ):
                with suppress(InputError):
                    own.append(await self._asker.state(item.state, item.images))
        for question, states in samples.items():
            await self._asker.prove(question, states)

    def _shares_a_prefix(self, item: "Item", style: Style | None) -> bool:
        setups = self._asker.setups
        style = style or setups.of(item.question).style
        style = setups.with_examples(style, item.state, [item.question])
        return not style.nearest and (bool(style.examples) or style.layout == "question_first")

    def _width(self, groups: list[list["Item"]], method: Method, shares_a_prefix: bool) -> int:
        """How many states to ask about at once."""
        asker = self._asker
        reuses = shares_a_prefix or any(len(group) > 1 for group in groups)
        if reuses and asker.record.cache and not asker.record.fan_out:
            # Each slot has its own cache: side by side, all compute the prefix or evict it.
            return 1
        if asker.recipe.endpoint.is_local and method == "cloze":
            return 1 if any(group[0].images for group in groups) else WAITING_FOR_A_BATCH
        return asker.width

    async def _ask(
        self, state: State, item: "Item", method: Method, style: Style | None, again: bool = False
    ) -> Done:
        outcome: Outcome | Cloze | JevifyError
        with counting() as cost:
            try:
                if method == "cloze":
                    outcome = await self._asker.cloze(state, item.question)
                else:
                    outcome = await self._asker.answer(state, item.question, style)
            except QuotaError:
                raise
            except JevifyError as error:
                self._watch.note_failure(error)
                outcome = error
        if isinstance(outcome, UnavailableError):
            await self._check(if_needed=True)
            if not (again or isinstance(outcome, TimedOutError)):
                return await self._ask(state, item, method, style, again=True)
        return Done(item, state, outcome, cost)

    async def _ask_packed(self, state: State, items: Sequence["Item"]) -> list[Done]:
        """Nothing if it failed. Asked one by one, only the items at fault will."""
        try:
            with counting() as cost:
                outcomes = await self._asker.answer_all(
                    state, [i.question for i in items], pack=True
                )
        except QuotaError:
            raise
        except JevifyError as error:
            self._watch.note_failure(error)
            return []
        pairs = zip(items, outcomes, strict=True)
        return [
            Done(i, state, outcome, cost if i is items[0] else Ledger()) for i, outcome in pairs
        ]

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
        """Other items go on meanwhile. The check vouches only for what was read before it."""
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
            outcome.args = (f"{self._length} items in a row failed alike. The last: {outcome}",)
            raise outcome
        return self._length % _FAILURES_BEFORE_A_CHECK == 0


def by_state(items: Iterable["Item"]) -> list[list["Item"]]:
    """Items that share a state stay together, so that the server's cache still holds it."""
    groups: dict[object, list[Item]] = {}
    for item in items:
        shared = (item.state, item.images) if item.state or item.images else item.id
        groups.setdefault(shared, []).append(item)
    return list(groups.values())
