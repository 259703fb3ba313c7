"""The public API, blocking. Its loop runs on its own thread, so it works inside a notebook's."""

import asyncio
import os
import threading
import weakref
from collections.abc import Awaitable, Iterable, Iterator, Sequence
from functools import cache
from typing import Any, Literal, Self, TypeVar

from jevify.answers import Response
from jevify.client import AsyncClient, Questions, probe_async
from jevify.images import ImageSource
from jevify.recipe.record import RungName
from jevify.recipe.storage import RecipeName

Result = TypeVar("Result")


class Client:
    """Asks questions through a proven recipe: a path, or the name of a shipped one."""

    def __init__(
        self, recipe: RecipeName = None, *, tuned: bool = True, rotations: int | None = None
    ) -> None:
        self._client = AsyncClient(recipe, tuned=tuned, rotations=rotations)
        weakref.finalize(self, _close_soon, self._client, _loop(os.getpid())).atexit = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def model(self) -> str:
        return self._client.model

    def ask(
        self,
        questions: Questions,
        state: Any = None,
        *,
        images: Sequence[ImageSource] = (),
        pack: bool = False,
    ) -> Response:
        """Answer a question, whose id is "answer", or a map of id to question.

        The state is text or JSON data. An image is a path, bytes or a Pillow image.
        """
        return _wait(self._client.ask(questions, state, images=images, pack=pack))

    def ask_many(
        self,
        questions: Questions,
        states: Iterable[Any] | None = None,
        *,
        images: Iterable[Sequence[ImageSource]] | None = None,
        pack: bool = False,
    ) -> Iterator[Response]:
        """A response for each state, in order, asked side by side. `images` has a list for each."""
        # Listed here, since some iterables, such as a database cursor, belong to one thread.
        if isinstance(states, Iterator):
            states = list(states)
        responses = self._client.ask_many(questions, states, images=images, pack=pack)
        while response := _wait(anext(responses, None)):
            yield response

    def check(self) -> None:
        """Read the recipe's canaries again. Raises DriftError if they have moved."""
        _wait(self._client.check())

    def close(self) -> None:
        _wait(self._client.close())


def probe(
    url: str | None = None,
    *,
    recipe: RecipeName = None,
    model: str | None = None,
    api_key_env: str | None = None,
    mode: Literal["chat", "raw"] | None = None,
    rung: RungName | None = None,
    allow_estimate: bool = False,
    force: bool = False,
) -> dict[str, Any]:
    """Probe an endpoint, write the recipe, and return its `probe` block."""
    return _wait(
        probe_async(
            url,
            recipe=recipe,
            model=model,
            api_key_env=api_key_env,
            mode=mode,
            rung=rung,
            allow_estimate=allow_estimate,
            force=force,
        )
    )


def _wait(work: Awaitable[Result]) -> Result:
    async def run() -> Result:
        return await work

    future = asyncio.run_coroutine_threadsafe(run(), _loop(os.getpid()))
    try:
        return future.result()
    finally:
        future.cancel()


def _close_soon(client: AsyncClient, loop: asyncio.AbstractEventLoop) -> None:
    asyncio.run_coroutine_threadsafe(client.close(), loop)


@cache
def _loop(process: int) -> asyncio.AbstractEventLoop:
    """One for each process: a fork does not inherit the thread."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="jevify", daemon=True).start()
    return loop
