"""The drift policy: whether the proof still holds. All callers share one check at a time."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from contextvars import Context
from copy import copy
from math import inf
from time import monotonic
from typing import NamedTuple

from jevify.core.errors import DriftError, JevifyError, blames_the_server
from jevify.wire.ledger import Ledger, counting
from jevify.wire.restart_signals import RestartSignals

# The seconds for which a failed check answers for the next.
_REST = 1.0


class Passed(NamedTuple):
    """A check that passed."""

    number: int  # counted from 1; 0 stands for the probe
    restart_signals: int  # how many had been seen when it began
    ended: float


class DriftWatch:
    """`prove` reads the canaries, with images or without, and raises if they have moved."""

    def __init__(
        self,
        prove: Callable[[bool], Awaitable[None]],
        restart_signals: RestartSignals,
        *,
        trusts_probe: bool,
    ) -> None:
        self.restart_signals = restart_signals
        self.failure: JevifyError | None = None
        self.on_change: Callable[[JevifyError | None], None] = lambda _: None
        self.requests = 0
        self.last_cost, self.last_seconds = Ledger(), 0.0
        self._prove = prove
        self._checks = 0
        self._ended = monotonic()
        # By whether it showed images. One that did also stands for text.
        self._passed = dict.fromkeys((False, True) * trusts_probe, Passed(0, 0, self._ended))
        self._wants_images = False
        self._last_drift: DriftError | None = None
        self._running: asyncio.Task[None] | None = None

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

    @asynccontextmanager
    async def guarding(self, max_age: float, *, images: bool) -> AsyncIterator[None]:
        """What is read inside counts only if this ends without an error."""
        await self.ensure(max_age, images=images)
        drift = self._last_drift
        try:
            yield
        except JevifyError as error:
            self.note_failure(error)
            raise
        if self._last_drift and self._last_drift is not drift:
            raise copy(self._last_drift)
        await self.ensure(inf, images=images)

    async def close(self) -> None:
        if self._running and self._running.cancel():
            await asyncio.wait([self._running])

    async def _check_until(self, is_enough: Callable[[Passed], bool], images: bool) -> None:
        while self.failure or images not in self._passed or not is_enough(self._passed[images]):
            self._wants_images |= images
            if self._running is None or self._running.done():
                # In a context of its own, so that no caller's usage counts its requests.
                self._running = asyncio.create_task(self._run(), context=Context())
            await asyncio.shield(self._running)
            if self.failure:
                raise copy(self.failure)

    async def _run(self) -> None:
        images, self._wants_images = self._wants_images, False
        had_no_signal = self.has_passed
        self._checks += 1
        began, restart_signals = monotonic(), self.restart_signals.count
        failure = await self._try(images)
        if (
            isinstance(failure, DriftError)
            and had_no_signal
            and restart_signals == self.restart_signals.count
        ):
            # Batching under load can move one reading. Other weights move every one.
            again = await self._try(images)
            failure = again if restart_signals == self.restart_signals.count else failure
        self._ended = monotonic()
        self.last_seconds = self._ended - began
        if failure:
            self._wants_images |= images
            self._last_drift = failure if isinstance(failure, DriftError) else self._last_drift
        else:
            self._passed |= dict.fromkeys(
                (False, images), Passed(self._checks, restart_signals, self._ended)
            )
            self.restart_signals.checked_origins |= self.last_cost.origins
        has_changed, self.failure = type(failure) is not type(self.failure), failure
        if has_changed:
            self.on_change(failure)

    async def _try(self, images: bool) -> JevifyError | None:
        with counting() as cost:
            try:
                await self._prove(images)
            except JevifyError as error:
                return error
            finally:
                self.requests += cost.requests
                self.last_cost = cost
        return None
