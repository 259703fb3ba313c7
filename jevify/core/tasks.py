"""The scheduler: work side by side, within a width, so that a failure leaves none behind."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Generator, Iterable, Sequence
from concurrent.futures import Future
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
Started = TypeVar("Started", bound=Future[Any] | asyncio.Future[Any])


async def each(
    work: Callable[[Item], Awaitable[Result]], items: Sequence[Item], width: int | None = None
) -> list[Result]:
    """The results in order, with at most `width` under way. The first failure is raised."""
    results: dict[int, Result] = {}

    async def keep(numbered: tuple[int, Item]) -> None:
        results[numbered[0]] = await work(numbered[1])

    await drain(keep, enumerate(items), min(width or len(items), len(items)))
    return [results[number] for number in range(len(items))]


async def drain(work: Callable[[Item], Awaitable[None]], items: Iterable[Item], width: int) -> None:
    """Take items only as fast as `width` workers finish them."""
    queue = iter(items)

    async def worker() -> None:
        for item in queue:
            await work(item)

    if width <= 1:
        return await worker()
    try:
        async with asyncio.TaskGroup() as group:
            for _ in range(width):
                group.create_task(worker())
    except BaseExceptionGroup as failures:
        raise failures.exceptions[0] from None


def look_ahead(started: Iterable[Started], width: int) -> Generator[Started, None, None]:
    """For a caller that takes results one by one: each in order, with `width` under way."""
    ahead: deque[Started] = deque()
    try:
        failure = None
        try:
            for work in started:
                ahead.append(work)
                if len(ahead) >= width:
                    yield ahead.popleft()
        except Exception as error:  # An item that cannot be started fails in its turn.
            failure = error
        while ahead:
            yield ahead.popleft()
        if failure:
            raise failure
    finally:
        for work in ahead:
            work.cancel()
