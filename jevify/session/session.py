"""The one owner of what exactly is asked, and of whether the proof still holds."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from math import inf
from typing import Self

from jevify.core.answers import Response
from jevify.core.errors import InputError
from jevify.core.images import ImageSource
from jevify.core.questions import Question
from jevify.prompting.examples import Examples
from jevify.prompting.wording import Style
from jevify.reading import canaries
from jevify.reading.packing import packing_rung
from jevify.recipe.schema import Recipe
from jevify.session.asker import Asker, Outcome
from jevify.session.manner import Manners
from jevify.session.run import Kept, Method, Run
from jevify.session.watch import Watch
from jevify.wire.ledger import counting
from jevify.wire.signs import Signs

CHECK_EVERY = 60.0


class Session:
    """An answer waits for a check if the last is older than `max_age` seconds, or in doubt.

    At the address that was probed, the probe stands for the first check if `trusts_probe`.
    """

    def __init__(
        self,
        recipe: Recipe,
        *,
        url: str | None = None,
        tuned: bool = True,
        rotations: int | None = None,
        examples: Examples = Examples(),  # noqa: B008 (immutable)
        max_age: float = CHECK_EVERY,
        trusts_probe: bool = True,
    ) -> None:
        if not max_age > 0:
            raise InputError("`check_every` is a number of seconds above 0.")
        self.recipe = recipe = recipe if url is None else recipe.at(url)
        self.record = recipe.proven()
        self.manners = Manners(recipe, tuned=tuned, rotations=rotations, examples=examples)
        self._asker = Asker(recipe, self.manners)
        source = self._asker.source
        self.model = source.recipe.endpoint.model or ""
        self.width = self._asker.width
        self._max_age = inf if recipe.endpoint.is_local else max_age
        self._proven_here: set[bool] = set()
        self.watch = Watch(
            self._prove,
            source.channel.http.signs if source.channel else Signs(),
            trusts_probe=trusts_probe and not (url or recipe.has_moved),
        )

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self.watch.close()
        await self._asker.source.close()

    async def ask(
        self,
        questions: Mapping[str, Question],
        state: object = None,
        images: Sequence[ImageSource] = (),
        *,
        pack: bool = False,
    ) -> tuple[Response, list[Outcome]]:
        """Answer questions about one state."""
        seen = await self._asker.state(state, images)
        async with self.watch.guarding(self._max_age, images=bool(images)):
            with counting() as ledger:
                outcomes = await self._asker.answer_all(seen, list(questions.values()), pack=pack)
            if any(reading.is_certain for one in outcomes for reading in one.readings):
                self.watch.doubt_the_probe()
        response = Response(
            model=self.model,
            answers={key: one.answer for key, one in zip(questions, outcomes, strict=True)},
            input_tokens=ledger.input_tokens,
            output_tokens=ledger.output_tokens,
            requests=ledger.requests,
        )
        return response, outcomes

    def run(
        self, commit: Callable[[list[Kept]], None], *, images: bool
    ) -> AbstractAsyncContextManager[Run[Kept]]:
        """Ask many items, with a check at the start, at intervals, at any sign and at the end."""
        return Run(self._asker, self.watch, commit).checked(images=images)

    def require(self, *, images: int = 0, method: Method = "labels", pack: bool = False) -> None:
        """Refuse up front what the recipe has not proven."""
        self._asker.require_images(images)
        if method == "cloze":
            _ = self._asker.cloze_rung
        elif pack:
            packing_rung(self._asker.rungs)

    async def fault_of(self, style: Style) -> str | None:
        """Why a prompt that the probe never sent cannot be trusted, if it cannot."""
        return await canaries.fault_of(self._asker.rungs, self.record, style.prefill, style.system)

    def unchecked_origins(self) -> list[str]:
        """Warnings of replies from a provider or build that no check happened to reach."""
        return [
            f"Some replies name the {field} {value!r}, which answered no check. If the address "
            "spreads requests over several servers, pin one."
            for field, value in sorted(self.watch.signs.origins - self.watch.signs.checked_origins)
        ]

    async def _prove(self, images: bool) -> None:
        if images not in self._proven_here:
            system = self.recipe.prompt.system
            await canaries.check_canaries(self._asker.rungs, self.record, system, images=images)
        if self.recipe.endpoint.is_local:
            # Weights in this process do not change.
            self._proven_here |= {False, images}
