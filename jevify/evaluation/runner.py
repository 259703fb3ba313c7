"""The run itself: results are kept as they come, and a lost cause is stopped early."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import replace

from jevify.core.errors import DriftError, InputError, JevifyError, RefusedError, ServerError
from jevify.core.questions import State
from jevify.core.tasks import drain
from jevify.evaluation import scoring
from jevify.evaluation.plan import Plan, by_state
from jevify.runs import Result, RunFolder
from jevify.session.session import Asker
from jevify.suites import Item
from jevify.wire.ledger import Ledger, counting

_FAILURES_BEFORE_A_CHECK = 10
_DRIFTS_BEFORE_A_STOP = 3
_WAITING_FOR_A_BATCH = 32


class Runner:
    def __init__(
        self, asker: Asker, plan: Plan, folder: RunFolder, on_result: Callable[[Result], None]
    ) -> None:
        self._asker = asker
        self._plan = plan
        self._folder = folder
        self._on_result = on_result
        self._failures_in_a_row = 0

    async def run(self) -> None:
        """Ask for what the folder lacks. Raises if the server is gone or has changed."""
        asker = self._asker
        groups = by_state(item for item in self._plan.items if item.id not in self._folder.finished)
        if groups:
            await asker.check(images=any(group[0].images for group in groups))
            width = self._width(groups)
            if asker.record.cache and self._shares_a_prefix:
                await self._ask_group(groups.pop(0))
            await drain(self._ask_group, groups, min(width, len(groups)))
        self._folder.tidy(item.id for item in self._plan.items)

    @property
    def _shares_a_prefix(self) -> bool:
        style = self._asker.style
        return bool(style.examples) or style.layout == "question_first"

    def _width(self, groups: Sequence[Sequence[Item]]) -> int:
        """How many states to ask about at once."""
        asker = self._asker
        reuses = self._shares_a_prefix or any(len(group) > 1 for group in groups)
        if reuses and asker.record.cache and not asker.record.fan_out:
            # Each slot has its own cache: side by side, all compute the prefix or evict it.
            return 1
        if asker.recipe.endpoint.is_local and self._plan.method == "cloze":
            return 1 if any(group[0].images for group in groups) else _WAITING_FOR_A_BATCH
        return asker.width

    async def _ask_group(self, items: Sequence[Item]) -> None:
        try:
            state = await self._asker.state(items[0].state, items[0].images)
        except InputError as error:
            for item in items:
                self._keep(scoring.with_error(scoring.describe(item), error))
            return
        thumbnails = await asyncio.to_thread(self._thumbnails, state) if state.images else ()
        if self._plan.pack and len(items) > 1 and await self._ask_packed(state, items, thumbnails):
            return

        async def ask(item: Item) -> None:
            await self._ask(state, item, scoring.describe(item, thumbnails))

        await self._asker.on_one_state(ask, items, state)

    async def _ask(self, state: State, item: Item, blank: Result) -> None:
        try:
            with counting() as ledger:
                if self._plan.method == "cloze":
                    result = await scoring.with_cloze(blank, self._asker, state, item)
                else:
                    outcome = await self._asker.answer(state, item.question)
                    result = scoring.with_labels(blank, outcome)
        except JevifyError as error:
            self._keep(scoring.with_error(blank, error))
            await self._stop_if_lost(error)
        else:
            self._failures_in_a_row = 0
            self._keep(_with_cost(result, ledger))

    async def _ask_packed(
        self, state: State, items: Sequence[Item], thumbnails: tuple[str, ...]
    ) -> bool:
        """False if it failed. Asked one by one, only the items at fault will."""
        try:
            with counting() as ledger:
                questions = [item.question for item in items]
                outcomes = await self._asker.answer_all(state, questions, pack=True)
        except JevifyError:
            return False
        for item, outcome in zip(items, outcomes, strict=True):
            result = scoring.with_labels(scoring.describe(item, thumbnails), outcome)
            self._keep(_with_cost(result, ledger) if item is items[0] else result)
        return True

    async def _stop_if_lost(self, error: JevifyError) -> None:
        """The canaries tell an item that fails from a server that does."""
        self._failures_in_a_row += 1
        if isinstance(error, DriftError) and self._failures_in_a_row >= _DRIFTS_BEFORE_A_STOP:
            raise error
        is_own_fault = isinstance(error, RefusedError) or not isinstance(
            error, ServerError | DriftError
        )
        if not is_own_fault or self._failures_in_a_row % _FAILURES_BEFORE_A_CHECK == 0:
            await self._asker.check()

    def _thumbnails(self, state: State) -> tuple[str, ...]:
        return tuple(self._folder.save_thumbnail(image.pixels()) for image in state.images)

    def _keep(self, result: Result) -> None:
        self._folder.append(result)
        self._on_result(result)


def _with_cost(result: Result, ledger: Ledger) -> Result:
    return replace(result, input_tokens=ledger.input_tokens, requests=ledger.requests)
