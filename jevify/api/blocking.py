"""The client and the probe, blocking."""

import os
import weakref
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from copy import copy
from typing import Any, Self

from jevify.api.client import AsyncClient, Questions, probe_async
from jevify.api.states import paired
from jevify.core import blocking
from jevify.core.answers import Response
from jevify.core.images import ImageSource
from jevify.core.tasks import look_ahead
from jevify.recipe.storage import RecipeName
from jevify.session.session import CHECK_EVERY


class Client:
    """Asks questions through a proven recipe: a path, or the name of a shipped one.

    It can be pickled. The copy holds the recipe, and reads keys from its own environment.
    """

    def __init__(
        self,
        recipe: RecipeName = None,
        *,
        url: str | None = None,
        tuned: bool = True,
        rotations: int | None = None,
        check: bool = True,
        check_every: float = CHECK_EVERY,
    ) -> None:
        first = AsyncClient(
            recipe, url=url, tuned=tuned, rotations=rotations, check=check, check_every=check_every
        )
        self.__setstate__({"_first": first})

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_first": copy(self._first), "_by_process": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._first: AsyncClient = state["_first"]
        self._by_process: dict[int, AsyncClient] = {os.getpid(): self._first}
        weakref.finalize(self, _close_soon, self._by_process).atexit = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def model(self) -> str:
        """The model's name."""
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
        return blocking.wait(self._client.ask(questions, state, images=images, pack=pack))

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
        asked = (
            client.ask(questions, s, images=own, pack=pack) for s, own in paired(states, images)
        )
        with closing(look_ahead(map(blocking.start, asked), client._session.width)) as started:
            yield from map(blocking.result, started)

    def check(self) -> None:
        """Check the server now. Raises DriftError if it no longer matches the record."""
        blocking.wait(self._client.check())

    def close(self) -> None:
        """Close the connections."""
        blocking.wait(self._client.close())

    @property
    def _client(self) -> AsyncClient:
        """A fork gets its own: on an inherited connection it could read its parent's reply."""
        process = os.getpid()
        if process not in self._by_process:
            self._by_process[process] = copy(self._first)
        return self._by_process[process]


probe = blocking.blocking(probe_async, "probe")


def _close_soon(by_process: dict[int, AsyncClient]) -> None:
    if client := by_process.get(os.getpid()):
        blocking.start(client.close())
