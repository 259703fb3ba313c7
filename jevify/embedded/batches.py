"""The engine's one thread, and short jobs gathered into one pass while they wait for it."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass
from typing import TypeVar

from jevify.core.rows import Position
from jevify.embedded.engine import Continuations, Engine

Result = TypeVar("Result")

# On a CPU a pass of 50 tokens takes twice as long a token as one of 400.
_TOKENS_A_PASS = 400
# A longer context may share a prefix with the last one, which saves more than a batch.
_SHORT_CONTEXT = 128

# One thread for all models: each keeps state between passes, and uses every core.
_WORKER = ThreadPoolExecutor(1, "jevify-engine")


async def in_turn(work: Callable[[], Result]) -> Result:
    return await asyncio.get_running_loop().run_in_executor(_WORKER, copy_context().run, work)


@dataclass(eq=False)
class _Waiting:
    job: Continuations
    scored: list[list[Position]] | None = None

    @property
    def is_short(self) -> bool:
        return not self.job.context.images and len(self.job.context.ids) < _SHORT_CONTEXT


class Batches:
    """Gathers texts that wait to be scored into shared forward passes."""

    def __init__(self, engine: Engine, share: bool) -> None:
        self._engine = engine
        self._share = share
        self._waiting: list[_Waiting] = []

    async def score(self, job: Continuations) -> list[list[Position]]:
        own = _Waiting(job)
        self._waiting.append(own)
        try:
            return await in_turn(lambda: own.scored or self._compute(own))
        finally:
            self._waiting.remove(own)

    def _compute(self, own: _Waiting) -> list[list[Position]]:
        batch, tokens = [own], own.job.tokens
        for other in tuple(self._waiting) if own.is_short and self._share else ():
            if other is not own and other.is_short and not other.scored and tokens < _TOKENS_A_PASS:
                batch.append(other)
                tokens += other.job.tokens
        found = self._engine.score([one.job for one in batch], share=self._share)
        for one, scored in zip(batch, found, strict=True):
            one.scored = scored
        return found[0]
