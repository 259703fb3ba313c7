"""The public API, blocking. Its loop runs on its own thread, so it works inside a notebook's."""

import asyncio
import os
import threading
import weakref
from collections import deque
from collections.abc import Coroutine, Generator, Iterable, Sequence
from concurrent.futures import Future
from functools import partial
from typing import Any, Literal, Self, TypeVar

from jevify.api.client import AsyncClient, Questions, paired, probe_async
from jevify.core.answers import Response
from jevify.core.images import ImageSource
from jevify.recipe.record import RungName
from jevify.recipe.storage import RecipeName, locate

Result = TypeVar("Result")

_LOOPS: dict[int, asyncio.AbstractEventLoop] = {}


class Client:
    """Asks questions through a proven recipe: a path, or the name of a shipped one."""

    def __init__(
        self, recipe: RecipeName = None, *, tuned: bool = True, rotations: int | None = None
    ) -> None:
        self._open = partial(
            AsyncClient, locate(recipe).absolute(), tuned=tuned, rotations=rotations
        )
        self._by_process = {os.getpid(): self._open()}
        weakref.finalize(self, _close_soon, self._by_process).atexit = False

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
    ) -> Generator[Response, None, None]:
        """A response for each state, in order, asked side by side. `images` has a list for each."""
        # Iterated here, since some iterables, such as a database cursor, belong to one thread.
        client = self._client
        ahead: deque[Future[Response]] = deque()
        try:
            for state, own in paired(states, images):
                ahead.append(_start(client.ask(questions, state, images=own, pack=pack)))
                if len(ahead) >= client._width:
                    yield _result(ahead.popleft())
            while ahead:
                yield _result(ahead.popleft())
        finally:
            for future in ahead:
                future.cancel()

    def check(self) -> None:
        """Read the recipe's canaries again. Raises DriftError if they have moved."""
        _wait(self._client.check())

    def close(self) -> None:
        _wait(self._client.close())

    @property
    def _client(self) -> AsyncClient:
        """A fork gets its own: on an inherited connection it could read its parent's reply."""
        process = os.getpid()
        if process not in self._by_process:
            self._by_process[process] = self._open()
        return self._by_process[process]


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


def _wait(work: Coroutine[Any, Any, Result]) -> Result:
    return _result(_start(work))


def _start(work: Coroutine[Any, Any, Result]) -> Future[Result]:
    return asyncio.run_coroutine_threadsafe(work, _loop())


def _result(future: Future[Result]) -> Result:
    try:
        return future.result()
    finally:
        # An interrupted wait stops the work too.
        future.cancel()


def _close_soon(by_process: dict[int, AsyncClient]) -> None:
    if client := by_process.get(os.getpid()):
        _start(client.close())


def _loop() -> asyncio.AbstractEventLoop:
    """One for each process: a fork does not inherit the thread."""
    process = os.getpid()
    if process not in _LOOPS:
        loop = asyncio.new_event_loop()
        # Of threads that come here together, one wins. A lock could be inherited while held.
        if _LOOPS.setdefault(process, loop) is loop:
            threading.Thread(target=loop.run_forever, name="jevify", daemon=True).start()
        else:
            loop.close()
    return _LOOPS[process]
