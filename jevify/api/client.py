"""The public API, async."""

import asyncio
import warnings
from collections import deque
from collections.abc import AsyncGenerator, Iterable, Iterator, Mapping, Sequence
from itertools import repeat, zip_longest
from typing import Any, Literal, Self

from jevify.core.answers import Response
from jevify.core.errors import InputError
from jevify.core.images import MAX_IMAGE_PIXELS, ImageSource
from jevify.core.questions import Question, as_text, parse_questions
from jevify.recipe.record import RungName
from jevify.recipe.storage import RecipeName, block_data, load_recipe, locate
from jevify.session.session import Asker

Questions = Question | Mapping[str, Question | Mapping[str, Any]]

_MISSING: Any = object()


class AsyncClient:
    """Asks questions through a proven recipe: a path, or the name of a shipped one."""

    def __init__(
        self, recipe: RecipeName = None, *, tuned: bool = True, rotations: int | None = None
    ) -> None:
        self._asker = Asker(load_recipe(recipe), tuned=tuned, rotations=rotations)
        self._width = self._asker.width
        for notice in self._asker.notices:
            warnings.warn(notice, stacklevel=2)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    @property
    def model(self) -> str:
        return self._asker.model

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
        parsed = parse_questions(asked)
        seen = await self._asker.state(state, _listed(images))
        return (await self._asker.ask(seen, parsed, pack=pack))[0]

    async def ask_many(
        self,
        questions: Questions,
        states: Iterable[Any] | None = None,
        *,
        images: Iterable[Sequence[ImageSource]] | None = None,
        pack: bool = False,
    ) -> AsyncGenerator[Response, None]:
        """A response for each state, in order, asked side by side. `images` has a list for each."""
        ahead: deque[asyncio.Task[Response]] = deque()
        try:
            for state, own in paired(states, images):
                ahead.append(asyncio.create_task(self.ask(questions, state, images=own, pack=pack)))
                if len(ahead) >= self._width:
                    yield await ahead.popleft()
            while ahead:
                yield await ahead.popleft()
        finally:
            for task in ahead:
                task.cancel()
            await asyncio.gather(*ahead, return_exceptions=True)

    async def check(self) -> None:
        """Read the recipe's canaries again. Raises DriftError if they have moved."""
        await self._asker.check()

    async def close(self) -> None:
        await self._asker.close()


async def probe_async(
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
    from jevify.probing.drafting import Target, probe_into
    from jevify.probing.prober import Wishes

    target = Target(url, model, api_key_env, force=force)
    wishes = Wishes(mode, rung, allow_estimate)
    return block_data((await probe_into(locate(recipe), target, wishes, lambda _: None)).proven())


def paired(
    states: Iterable[Any] | None, images: Iterable[Sequence[ImageSource]] | None
) -> Iterator[tuple[str, list[ImageSource]]]:
    """Each state with its images, copied: a generator may change one object and yield it again."""
    if isinstance(states, str | bytes | Mapping) or (states is None and images is None):
        raise InputError("ask_many takes a list of states, of image lists, or of both.")
    pairs: Iterable[tuple[Any, Any]]
    if states is None or images is None:
        texts = repeat(None) if states is None else states
        pairs = zip(texts, repeat(()) if images is None else images, strict=False)
    else:
        pairs = zip_longest(states, images, fillvalue=_MISSING)
    for state, own in pairs:
        if state is _MISSING or own is _MISSING:
            raise InputError(
                "states and images differ in length. Give each state a list of images."
            )
        yield as_text(state), [_as_it_is_now(image) for image in _listed(own)]


def _listed(images: Sequence[ImageSource]) -> Sequence[ImageSource]:
    if not isinstance(images, list | tuple):
        raise InputError("Give the images as a list, even if there is only one.")
    return images


def _as_it_is_now(image: ImageSource) -> ImageSource:
    import PIL.Image

    if not isinstance(image, PIL.Image.Image) or image.width * image.height > MAX_IMAGE_PIXELS:
        return image
    try:
        copy = image.copy()
    except Exception as error:  # Pillow's decoders raise many kinds on a damaged file.
        raise InputError(f"The image cannot be read ({error}). Open it again.") from None
    copy.format = image.format
    return copy
