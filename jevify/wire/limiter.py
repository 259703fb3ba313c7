"""How many requests may be in flight."""

import asyncio
from collections import deque

_SLOW_STEP = 0.05


class Limiter:
    """A limit on requests in flight, which halves under overload and creeps back."""

    def __init__(self, most: int) -> None:
        self.width = float(most)
        self._most = most
        self._in_flight = 0
        self._era = 0
        self._step = 1.0
        self._waiting: deque[asyncio.Future[None]] = deque()

    async def enter(self) -> int:
        """Wait for a place. Hand the result to `narrow` if the server is overloaded."""
        turn = asyncio.get_running_loop().create_future()
        self._waiting.append(turn)
        self._admit()
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():
                self.leave()
            raise
        return self._era

    def leave(self) -> None:
        self._in_flight -= 1
        self._admit()

    def narrow(self, era: int, *, for_long: bool = False) -> None:
        """`for_long` is for an overload that wastes work, and so should seldom be met again."""
        # Requests that set out together meet one overload, which counts once.
        if era == self._era:
            self._era += 1
            self.width = max(1.0, min(self.width, self._in_flight) / 2)
            self._step = _SLOW_STEP if for_long else 1.0

    def widen(self) -> None:
        self.width = min(float(self._most), self.width + self._step / self.width)

    def _admit(self) -> None:
        while self._waiting and self._in_flight < int(self.width):
            turn = self._waiting.popleft()
            if not turn.done():
                self._in_flight += 1
                turn.set_result(None)
