"""Checks while nobody waits for one, and their verdict for /health.

Questions under way may put a check off by half the interval. /health accepts a check that is up to
5 s old, or ten times a check's duration if that is longer, but never older than the interval.
"""

import asyncio
from contextlib import suppress
from time import monotonic

from jevify.core.errors import JevifyError, UnavailableError
from jevify.session import Session

# The least seconds between two checks for /health, however many callers want one.
_REST = 5.0
# Load balancers do not wait for long.
_PATIENCE = 5.0


class Health:
    """Whether the upstream still matches its record."""

    def __init__(self, session: Session, every: float) -> None:
        self._watch = session.watch
        self._every = every
        self.asking = 0
        self.answered_at = monotonic()

    async def keep_checking(self) -> None:
        """A check that is recent spares the next question the wait for one."""
        while True:
            await asyncio.sleep(self._every if self._watch.failure else self._every / 10)
            # It takes a slot from questions under way, so they may put it off for a while.
            await self._verdict(self._every * (1.5 if self.asking else 1))

    async def report(self) -> JevifyError | None:
        """What is wrong with the upstream, if anything is."""
        max_age = min(self._every, max(_REST, 10 * self._watch.last_seconds))
        with suppress(TimeoutError):
            return await asyncio.wait_for(self._verdict(max_age), _PATIENCE)
        # A check also waits when the upstream is only busy, and then answers keep coming.
        if monotonic() - self.answered_at > self._every:
            return UnavailableError(f"The server did not answer a check in {_PATIENCE:g} s.")
        return self._watch.failure

    async def _verdict(self, max_age: float) -> JevifyError | None:
        try:
            await self._watch.ensure(max_age)
        except JevifyError as error:
            return error
        return None
