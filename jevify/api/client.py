"""The client and the probe, for asyncio."""

import asyncio
import warnings
from collections.abc import AsyncGenerator, Iterable, Mapping, Sequence
from contextlib import closing
from functools import cached_property
from typing import Any, Literal, Self
from weakref import WeakSet

from jevify.api.states import as_state, listed, paired
from jevify.core.answers import Response
from jevify.core.images import ImageSource
from jevify.core.prompt_files import PromptSource, as_question
from jevify.core.questions import Question, State, parse_questions
from jevify.core.tasks import look_ahead
from jevify.core.tracing import in_steps
from jevify.recipe.record import RungName
from jevify.recipe.storage import RecipeName, block_data, load_recipe, locate, other_url
from jevify.session.session import CHECK_EVERY, Session

Questions = Question | Mapping[str, Question | Mapping[str, Any]]


class AsyncClient:
    """Asks questions through a proven recipe: a path, or the name of a shipped one."""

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
        self._settings: dict[str, Any] = {
            "recipe": load_recipe(recipe),
            "url": other_url(url),
            "tuned": tuned,
            "rotations": rotations,
            "max_age": check_every,
            "trusts_probe": not check,
        }
        for notice in self._session.setups.notices:
            warnings.warn(notice, stacklevel=2)

    def __getstate__(self) -> dict[str, Any]:
        # Nobody knows how long a copy has been on its way, so it checks before it answers.
        state = vars(self) | {"_settings": self._settings | {"trusts_probe": False}}
        state.pop("_session", None)
        return state

    @cached_property
    def _session(self) -> Session:
        """A copy opens it on use: an error while unpickling would kill a pool's worker."""
        return Session(**self._settings)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    @property
    def model(self) -> str:
        """The model's name."""
        return self._session.model

    async def ask(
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
        asked = {"answer": questions} if isinstance(questions, Question) else questions
        parsed, about = parse_questions(asked), as_state(state)
        return (await self._session.ask(parsed, about, listed(images), pack=pack))[0]

    async def ask_many(
        self,
        questions: Questions,
        states: Iterable[Any] | None = None,
        *,
        images: Iterable[Sequence[ImageSource]] | None = None,
        pack: bool = False,
    ) -> AsyncGenerator[Response, None]:
        """A response for each state, in order, asked side by side. `images` has a list for each."""
        tasks: WeakSet[asyncio.Task[Response]] = WeakSet()

        def start(pair: tuple[State, list[ImageSource]]) -> asyncio.Task[Response]:
            task = asyncio.create_task(self.ask(questions, pair[0], images=pair[1], pack=pack))
            tasks.add(task)
            return task

        try:
            with closing(
                look_ahead(map(start, paired(states, images)), self._session.width)
            ) as ahead:
                for task in ahead:
                    yield await task
        finally:
            await asyncio.gather(*tasks, return_exceptions=True)

    async def check(self) -> None:
        """Check the server now. Raises DriftError if it no longer matches the record."""
        await self._session.watch.check()

    async def close(self) -> None:
        """Close the connections."""
        if "_session" in vars(self):
            await self._session.close()


async def probe_async(
    url: str | None = None,
    *,
    recipe: RecipeName = None,
    model: str | None = None,
    api_key_env: str | None = None,
    mode: Literal["chat", "raw"] | None = None,
    rung: RungName | None = None,
    prompt: PromptSource | None = None,
    think_tokens: int | None = None,
    start_from: str | None = None,
    allow_estimate: bool = False,
    images: bool = True,
    force: bool = False,
) -> dict[str, Any]:
    """Probe an endpoint, write the recipe, and return its `probe` block."""
    from jevify.probing.drafting import Target, probe_into
    from jevify.probing.prober import ProbeOptions

    target = Target(url, model, api_key_env, think_tokens, start_from, force)
    chosen = ProbeOptions(
        mode, rung, allow_estimate, None if prompt is None else as_question(prompt), images
    )
    with in_steps("probe", lambda _: None) as progress:
        probed = await probe_into(locate(recipe), target, chosen, progress, warnings.warn)
    return block_data(probed.proven())
