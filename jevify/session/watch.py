"""The drift policy: whether the proof still holds. All callers share one check at a time."""

import asyncio
from collections.abc import Awaitable, Callable
from contextvars import Context
from copy import copy
from math import inf
from time import monotonic
from typing import NamedTuple, TypeVar

from jevify.core.errors import DriftError, JevifyError, ServerError, blames_the_server
from jevify.core.tracing import because
from jevify.reading.canaries import FailedReadError
from jevify.wire.ledger import Ledger, counting
from jevify.wire.restart_signals import Origin, RestartSignals

# The seconds for which a failed check answers for the next.
_REST = 1.0
# For a reply from an origin that no check has reached: how many checks may try to reach it, and
# how often the question is asked in all.
_CHECKS_AN_ORIGIN, _ASKS = 4, 4

Result = TypeVar("Result")


class UncheckedOriginError(DriftError):
    """A reply came from a server that no check has reached."""


class Passed(NamedTuple):
    """A check that passed."""

    number: int  # counted from 1; 0 stands for the probe
    restart_signals: int  # how many had been seen when it began
    ended: float


class DriftWatch:
    """`prove(images, hurried)` reads the canaries, and raises if they have moved.

    A check is hurried when somebody is waiting for a first answer. `named` makes an error say
    which recipe and address it is about.
    """

    def __init__(
        self,
        prove: Callable[[bool, bool], Awaitable[None]],
        restart_signals: RestartSignals,
        named: Callable[[JevifyError], JevifyError] = lambda error: error,
        *,
        trusts_probe: bool = False,
    ) -> None:
        self.restart_signals = restart_signals
        self.failure: JevifyError | None = None
        self.on_change: Callable[[JevifyError | None], None] = lambda _: None
        self.requests = 0
        self.last_cost, self.last_seconds = Ledger(), 0.0
        self._prove = prove
        self.named = named
        self._checks = 0
        self._ended = monotonic()
        # By whether it showed images. One that did also stands for text.
        self._passed: dict[bool, Passed] = {}
        if trusts_probe:
            self._passed = dict.fromkeys((False, True), Passed(0, 0, self._ended))
        self._wants_images = False
        self._last_drift: DriftError | None = None
        self._running: asyncio.Task[None] | None = None
        self._first_met: dict[Origin, int] = {}  # an unchecked origin, and the checks until then

    @property
    def needs_a_check(self) -> bool:
        passed = self._passed.get(False)
        return passed is None or passed.restart_signals < self.restart_signals.count

    @property
    def has_passed(self) -> bool:
        """Whether the server has been checked, and passed the last time."""
        return bool(self._checks) and not (self.failure or self.needs_a_check)

    @property
    def age(self) -> float:
        """The seconds since the last check ended."""
        return monotonic() - self._ended

    def distrust_the_probe(self) -> None:
        if not self._checks:
            self.restart_signals.note()

    def note_failure(self, error: JevifyError) -> None:
        """A server that fails may come back as another."""
        if blames_the_server(error):
            self.restart_signals.note()

    async def check(self, *, images: bool = False) -> None:
        """Pass a check that begins after this call, or raise."""
        begun = self._checks
        await self._check_until(lambda passed: passed.number > begun, images)

    async def ensure(self, max_age: float, *, images: bool = False) -> None:
        """Check, unless one has passed since the last signal and within `max_age` seconds."""
        if self.failure and self.age < min(_REST, max_age):
            raise copy(self.failure)
        restart_signals, oldest = self.restart_signals.count, monotonic() - max_age
        await self._check_until(
            lambda p: p.restart_signals >= restart_signals and p.ended >= oldest, images
        )

    async def guarded(
        self,
        read: Callable[[], Awaitable[Result]],
        max_age: float,
        *,
        images: bool = False,
        beside: bool = False,
    ) -> Result:
        """What `read` gives, once it counts. With `beside`, a first check is not waited for."""
        drift = self._last_drift
        is_beside = beside and self.hurry(images=images)
        if not is_beside:
            await self.ensure(max_age, images=images)
            drift = self._last_drift

        async def checked() -> Result:
            try:
                result = await read()
            except JevifyError as error:
                if is_beside and self._running and not isinstance(error, ServerError):
                    await asyncio.shield(self._running)
                self.note_failure(error)
                # Other weights are the likelier cause, and the one to name.
                has_changed = self._last_drift is not drift
                if not has_changed or isinstance(self._last_drift, FailedReadError):
                    raise self.named(error) from None
            if self._last_drift and self._last_drift is not drift:
                raise copy(self._last_drift)
            await self.ensure(inf, images=images)
            return result

        return await self.from_checked_origins(checked, self.check)

    def hurry(self, *, images: bool) -> bool:
        """Begin the check for the first answer of its kind, if this is one."""
        is_first = images not in self._passed and not self.failure
        if is_first:
            self._begin(images, hurried=True)
        return is_first

    async def from_checked_origins(
        self, read: Callable[[], Awaitable[Result]], check: Callable[[], Awaitable[None]]
    ) -> Result:
        """A balancer may send a prompt to a server that it sends no canary to."""
        for _ in range(_ASKS):
            with counting() as cost:
                result = await read()
            while unchecked := self._unchecked(cost):
                if self._last_passed >= _CHECKS_AN_ORIGIN + self._first_met[unchecked[0]]:
                    break
                await check()
            else:
                return result
        field, value = unchecked[0]
        raise self.named(
            UncheckedOriginError(
                f"The reply came from {field} {value!r}, which no check can reach, so it may have "
                "other weights. If the address spreads requests over several servers, pin one"
            )
        )

    async def close(self) -> None:
        if self._running and self._running.cancel():
            await asyncio.wait([self._running])

    @property
    def _last_passed(self) -> int:
        return self._passed[False].number

    def _unchecked(self, cost: Ledger) -> list[Origin]:
        # Each reply's model is compared with the record's.
        named = (origin for origin in cost.origins if origin[0] != "model")
        unchecked = self.restart_signals.unchecked(named) if self._checks else []
        for origin in unchecked:
            self._first_met.setdefault(origin, self._last_passed)
        return unchecked

    async def _check_until(self, is_enough: Callable[[Passed], bool], images: bool) -> None:
        while self.failure or images not in self._passed or not is_enough(self._passed[images]):
            await asyncio.shield(self._begin(images))
            if self.failure:
                raise copy(self.failure)

    def _begin(self, images: bool, *, hurried: bool = False) -> asyncio.Task[None]:
        self._wants_images |= images
        if self._running is None or self._running.done():
            # In a context of its own, so that no caller's usage counts its requests.
            self._running = asyncio.create_task(self._run(hurried), context=Context())
        return self._running

    async def _run(self, hurried: bool) -> None:
        images = self._wants_images
        had_no_signal = self.has_passed or hurried
        self._checks += 1
        began, restart_signals = monotonic(), self.restart_signals.count
        failure = await self._try(images, hurried)
        if (
            isinstance(failure, DriftError)
            and had_no_signal
            and restart_signals == self.restart_signals.count
        ):
            # Batching under load can move one reading. Other weights move every one.
            again = await self._try(images, hurried)
            failure = again if restart_signals == self.restart_signals.count else failure
        self._ended = monotonic()
        self.last_seconds = self._ended - began
        if failure:
            self._last_drift = failure if isinstance(failure, DriftError) else self._last_drift
        else:
            self._passed |= dict.fromkeys(
                (False, images), Passed(self._checks, restart_signals, self._ended)
            )
            self.restart_signals.note_checked(self.last_cost.origins)
            if images:
                self._wants_images = False
        has_changed, self.failure = type(failure) is not type(self.failure), failure
        if has_changed:
            self.on_change(failure)

    async def _try(self, images: bool, hurried: bool) -> JevifyError | None:
        with counting() as cost, because("check"):
            try:
                await self._prove(images, hurried)
            except JevifyError as error:
                return self.named(error)
            finally:
                self.requests += cost.requests
                self.last_cost = cost
        return None
