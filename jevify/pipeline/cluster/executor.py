"""The runner on Ray: each actor holds one, and a job says what it does with a part of the rows."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Self, TypeVar

from jevify.core.progress import Progress
from jevify.pipeline.cluster.connecting import connected
from jevify.pipeline.cluster.nodes import check_nodes, key_variables
from jevify.pipeline.cluster.pool import pool_size, say_if_busy, spread
from jevify.pipeline.inputs import RunnerSettings
from jevify.pipeline.runner import Runner
from jevify.recipe.schema import Recipe
from jevify.tables.locations import Location

Source = TypeVar("Source")
Part = TypeVar("Part")
Result = TypeVar("Result")


class Cluster:
    """It is joined when it is first needed, and left with the `with` block."""

    def __init__(
        self, address: str, actors: int | None, recipes: Sequence[Recipe], progress: Progress
    ) -> None:
        self._address, self._actors, self._progress = address, actors, progress
        self._variables = [name for recipe in recipes for name in key_variables(recipe)]
        self._connection: ExitStack | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._connection:
            self._connection.close()

    def join(self, locations: Sequence[Location]) -> None:
        """Make sure that every node can do the job, and sees these."""
        if self._connection is None:
            self._connection = ExitStack()
            self._connection.enter_context(connected(self._address))
            say_if_busy("CPU", self._progress)
        check_nodes(self._variables, locations)

    def ask(
        self,
        settings: RunnerSettings,
        work: Callable[[Runner, Part], Result],
        sources: Sequence[Source],
        cut: Callable[[Source], Iterable[Part]],
        most_parts: int,
    ) -> Iterator[Result]:
        """Tasks `cut` the sources into parts. Each part's result is given as it comes."""
        size = pool_size(settings, self._actors, most_parts)
        return spread(sources, cut, partial(_with_a_runner, settings, work), size, self._progress)

    def map(
        self,
        work: Callable[[Part], Result],
        sources: Sequence[Source],
        cut: Callable[[Source], Iterable[Part]],
        most_parts: int,
    ) -> Iterator[Result]:
        """The same, for work that asks no model."""
        size = pool_size(None, self._actors, most_parts)
        return spread(sources, cut, lambda _: work, size, self._progress)


def _with_a_runner(
    settings: RunnerSettings, work: Callable[[Runner, Part], Result], progress: Progress
) -> Callable[[Part], Result]:
    return partial(work, settings.open(progress))
