"""Whether the upstream still is what was probed. All callers share one check and its verdict."""

import asyncio
from collections.abc import Awaitable, Callable
from time import monotonic

from jevify.core.errors import DriftError, JevifyError, UnavailableError

# The least seconds between two checks, however many callers want one.
_REST_IN_DOUBT = 1.0
_REST_IN_HEALTH = 5.0
# Load balancers do not wait for long.
_PATIENCE = 5.0


class Health:
    """Starts from a check that has just passed."""

    def __init__(
        self, check: Callable[[], Awaitable[None]], every: float, log: Callable[[str], None]
    ) -> None:
        self._check = check
        self._every = every
        self._log = log
        self._failure: JevifyError | None = None
        self._is_in_doubt = False
        self._checked_at = self._answered_at = monotonic()
        self._check_seconds = 0.0
        self._running: asyncio.Task[None] | None = None

    def note_answer(self) -> None:
        self._answered_at = monotonic()

    def note_failure(self) -> None:
        """A server that failed may come back with other weights."""
        self._is_in_doubt = True

    async def before_asking(self) -> JevifyError | None:
        """Why no question should be asked now, if there is a reason."""
        if self._is_due(2 * self._every):
            await asyncio.shield(self._start())
        elif self._is_due(self._every):
            # Under steady traffic, this check ends before anybody has to wait for it.
            self._start()
        return self._failure

    async def report(self) -> JevifyError | None:
        """What is wrong with the upstream, if anything is."""
        if self._is_due(min(self._every, max(_REST_IN_HEALTH, 10 * self._check_seconds))):
            finished, _ = await asyncio.wait([self._start()], timeout=_PATIENCE)
            # A check also waits when the upstream is only busy, and then answers keep coming.
            if not finished and monotonic() - self._answered_at > self._every:
                return UnavailableError(f"The server did not answer a check in {_PATIENCE:g} s.")
        return self._failure

    async def close(self) -> None:
        if self._running:
            self._running.cancel()
            await asyncio.wait([self._running])

    def _is_due(self, rest: float) -> bool:
        if self._is_in_doubt:
            rest = min(rest, _REST_IN_DOUBT)
        return monotonic() - self._checked_at >= rest

    def _start(self) -> asyncio.Task[None]:
        if self._running is None or self._running.done():
            self._running = asyncio.create_task(self._run())
        return self._running

    async def _run(self) -> None:
        began = monotonic()
        failure = await self._try()
        if isinstance(failure, DriftError) and not self._failure:
            # Batching under load can move one reading. Other weights move every one.
            failure = await self._try()
        if type(failure) is not type(self._failure):
            self._log(f"Check failed: {failure}" if failure else "Check passed again.")
        self._failure, self._is_in_doubt = failure, failure is not None
        self._checked_at = monotonic()
        self._check_seconds = self._checked_at - began

    async def _try(self) -> JevifyError | None:
        try:
            await self._check()
        except JevifyError as error:
            return error
        return None
